"""The untuned fit: from a table to a model in one call."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from fastbp import _checks, limits
from fastbp._checks import Floats
from fastbp._threads import check_threads
from fastbp.batch.problem import Problem
from fastbp.batch.scaled import scaled_arguments
from fastbp.batch.training import Run, train
from fastbp.engine.records import Status
from fastbp.fitting.folds import Folds, fresh_weights
from fastbp.fitting.search import Search
from fastbp.model.columns import Columns
from fastbp.model.examples import ClassWeight, Examples, Hidden
from fastbp.model.frames import as_pandas
from fastbp.model.initial import scale_inputs
from fastbp.model.model import Model
from fastbp.model.targets import Targets
from fastbp.rules import Rule, resolve_rule

# With no more distinct rows than this, a table of classes is a truth table: it is to be learnt
# whole, and no row of it can be told from the others.
_TRUTH_TABLE_ROWS = 16
_SMALL_TABLE_PENALTY = 0.01


@dataclass(frozen=True)
class FitOptions:
    """The options of `fit`, which explains them."""

    hidden: Hidden = (32,)
    activation: str = "tanh"
    rule: Rule | str = "lbfgs"
    penalty: float | None = None
    starts: int = 1
    average: bool = True
    max_epochs: int = 1000
    tolerance: float = 1e-3
    patience: int = 20
    validation: float | None = None
    dtype: str = "float32"
    seed: int = 0
    threads: int | None = None

    def __post_init__(self) -> None:
        _checks.whole_number("starts", self.starts, 1, limits.MAX_STARTS)
        _checks.flag("average", self.average)
        _checks.seed_value(self.seed)
        check_threads(self.threads)
        if self.penalty is not None:
            _checks.real_number("penalty", self.penalty, at_least=0)


@dataclass(frozen=True, eq=False)
class Fit:
    """The final training runs of a fit, one for each start, and the model they make."""

    runs: list[Run]
    options: FitOptions
    mean_weight: float  # of the rows; the runs' problem has them divided by it

    def __post_init__(self) -> None:
        if any(run.status is Status.DIVERGED for run in self.runs):
            raise ValueError(f"training with {self.best.rule.label} diverged: lower its rate")

    @property
    def best(self) -> Run:
        return min(self.runs, key=_watched_error)

    @property
    def penalty(self) -> float:
        return self.best.problem.penalty * self.mean_weight

    @property
    def model(self) -> Model:
        problem, weights = self.best.problem, self.best.weights
        if self.options.average and len(self.runs) > 1:
            weights = np.stack([run.weights for run in self.runs])
        return Model(problem.network, weights, preparation=problem.preparation)

    def resume(self, epochs: int) -> Fit:
        threads = self.options.threads
        return replace(self, runs=[run.resume(epochs, threads=threads) for run in self.runs])

    def bookmark(self) -> tuple[Model, float, int]:
        """The `earlier`, `unit_penalty` and `max_epochs` with which the same data gets this far."""
        problem, starts = self.best.problem, np.array([run._start for run in self.runs])
        earlier = Model(problem.network, starts, preparation=problem.preparation)
        return earlier, problem.penalty, max(run.epochs for run in self.runs)


def fit(
    X: Any,
    y: Any,
    task: str | None = None,
    *,
    sample_weight: Any = None,
    class_weight: ClassWeight = None,
    hidden: Hidden = FitOptions.hidden,
    activation: str = FitOptions.activation,
    rule: Rule | str = FitOptions.rule,
    penalty: float | None = FitOptions.penalty,
    starts: int = FitOptions.starts,
    average: bool = FitOptions.average,
    max_epochs: int = FitOptions.max_epochs,
    tolerance: float = FitOptions.tolerance,
    patience: int = FitOptions.patience,
    validation: float | None = FitOptions.validation,
    dtype: str = FitOptions.dtype,
    seed: int = FitOptions.seed,
    threads: int | None = FitOptions.threads,
) -> Model:
    """Fit a network to raw data, with nothing to tune.

    task: "regression" or "classification"; by default judged from `y`.
    sample_weight, class_weight: a weight for each row; "balanced", or a dict by label.
    hidden, activation: the widths of the hidden layers, and their units.
    rule: a training rule or its name.
    penalty: λ in λ/2 · ‖W‖². None chooses it, and the inputs' relevance, by cross-validation.
    starts, average: train this many networks, then average them or keep the one of least error.
    max_epochs, tolerance, patience: when the final training stops, as in `Problem`.
    validation: a fraction of the rows to hold out and stop on.
    dtype: of training. Prediction is in float64.
    threads: by default all the usable cores. It changes no result.
    """
    given = locals()
    options = FitOptions(**{each.name: given[each.name] for each in fields(FitOptions)})
    X, y = as_pandas(X), as_pandas(y)
    examples = Examples.of(Columns.of(X), Targets.of(y, task), X, y, sample_weight, class_weight)
    return fit_examples(examples, options).model


def fit_examples(
    examples: Examples,
    options: FitOptions,
    earlier: Model | None = None,
    unit_penalty: float | None = None,
) -> Fit:
    """Search, then train. An `earlier` model of the same shape gives the scaling and starts.

    `unit_penalty` overrides the options' penalty, and is for rows of mean weight 1.
    """
    rule, seed, threads = resolve_rule(options.rule), options.seed, options.threads
    rows, held = examples.rows.merged(), None
    mean_weight = float(rows.weight.mean())
    examples = replace(examples, rows=rows._replace(weight=rows.weight / mean_weight))
    if options.validation is not None:
        examples, held = examples.split(options.validation, seed)
    network = examples.network(options.hidden, options.activation)
    if earlier is not None and earlier.network != network:
        raise ValueError(f"a warm start cannot change the network from {earlier.network!r}")
    preparation = examples.preparation() if earlier is None else earlier.preparation
    problem = Problem(
        **scaled_arguments(examples, network, preparation),
        max_epochs=options.max_epochs,
        tolerance=options.tolerance,
        patience=options.patience,
        init="glorot",
        dtype=options.dtype,
        layout="tiles",  # one network at a time would fill a single lane
    )
    starts = [] if earlier is None else [member.weights for member in earlier.members]
    if unit_penalty is not None:
        penalty = unit_penalty
    elif options.penalty is not None:
        penalty = options.penalty / mean_weight
    elif _can_cross_validate(examples):
        found = Search(Folds(examples, problem, rule, seed, threads)).best()
        relevance = np.sqrt(np.square(found.relevance).mean(axis=0))
        inputs = replace(preparation.inputs, scale=preparation.inputs.scale / relevance)
        penalty, preparation = found.penalty, replace(preparation, inputs=inputs)
        starts = [scale_inputs(network, found.weights[0], 1 / relevance)]
    else:
        penalty = _SMALL_TABLE_PENALTY
    starts += [fresh_weights(problem, seed, k) for k in range(len(starts), options.starts)]
    problem = problem.replace(
        **scaled_arguments(examples, network, preparation),
        penalty=penalty,
        validation=None if held is None else preparation.scaled(held.rows),
    )
    runs = [train(problem, rule, weights=w, threads=threads) for w in starts[: options.starts]]
    return Fit(runs, options, mean_weight)


def held_out_outputs(examples: Examples, options: FitOptions, n_folds: int) -> Floats:
    """Each row's outputs from a whole fit, search included, that never saw the row."""
    encoded = replace(examples, columns=Columns(examples.columns.n_inputs))
    fold = examples.folds(n_folds, options.seed)
    outputs = np.empty_like(examples.rows.y)
    for k in np.unique(fold):
        model = fit_examples(encoded.take(fold != k), options).model
        outputs[fold == k] = model.outputs(examples.rows.X[fold == k])
    return outputs


def _can_cross_validate(examples: Examples) -> bool:
    too_few = 4 if examples.targets.classes is None else _TRUTH_TABLE_ROWS
    return bool(examples.groups().max() >= too_few)


def _watched_error(run: Run) -> float:
    watched = run.history.validation_error
    return run.error if watched is None else float(watched.min())
