"""The untuned fit: from a table to a model in one call."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastbp import _checks
from fastbp._checks import Floats
from fastbp._threads import thread_count
from fastbp.columns import Columns
from fastbp.model import Model
from fastbp.problem import Problem
from fastbp.results import Status
from fastbp.rules import Rule, resolve_rule
from fastbp.search import Search, first_weights, scale_inputs
from fastbp.supervised import ClassWeight, Examples, Hidden
from fastbp.targets import Targets
from fastbp.training import Run, train

MAX_STARTS = 1000
# With no more distinct rows than this, a table of classes is a truth table: it is to be learnt
# whole, and no row of it can be told from the others.
_TRUTH_TABLE_ROWS = 16
_SMALL_TABLE_PENALTY = 0.01


@dataclass(frozen=True)
class Settings:
    """The options of `fit`.

    hidden, activation: the widths of the hidden layers, and their units.
    rule: a training rule or its name.
    penalty: λ in λ/2 · ‖W‖². None chooses it, and the inputs' relevance, by cross-validation.
    starts, average: train this many networks, then average them or keep the one of least error.
    max_epochs, tolerance, patience: when the final training stops, as in `Problem`.
    validation: a fraction of the rows to hold out and stop on.
    dtype: of training. Prediction is in float64.
    threads: by default all the usable cores. It changes no result.
    """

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
        _checks.whole_number("starts", self.starts, 1, MAX_STARTS)
        _checks.flag("average", self.average)
        _checks.seed_value(self.seed)
        thread_count(self.threads)
        if self.penalty is not None:
            _checks.real_number("penalty", self.penalty, at_least=0)


@dataclass(frozen=True, eq=False)
class Fit:
    """The final training runs of a fit, one for each start, and the model they make."""

    runs: list[Run]
    settings: Settings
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
        if self.settings.average and len(self.runs) > 1:
            weights = np.stack([run.weights for run in self.runs])
        return Model(problem.network, weights, preparation=problem.preparation)

    def resume(self, epochs: int) -> Fit:
        threads = self.settings.threads
        return replace(self, runs=[run.resume(epochs, threads=threads) for run in self.runs])


def fit(
    X: Any,
    y: Any,
    task: str | None = None,
    *,
    sample_weight: Any = None,
    class_weight: ClassWeight = None,
    **options: Any,
) -> Model:
    """Fit a network to raw data, with nothing to tune.

    `task` is "regression" or "classification"; by default `guess_task(y)`. The `options` are the
    fields of `Settings`.
    """
    settings = Settings(**options)
    examples = Examples.of(Columns.of(X), Targets.of(y, task), X, y, sample_weight, class_weight)
    return fit_examples(examples, settings).model


def fit_examples(examples: Examples, settings: Settings, earlier: Model | None = None) -> Fit:
    """Search, then train. An `earlier` model of the same shape gives the scaling and starts."""
    rule, seed, threads = resolve_rule(settings.rule), settings.seed, settings.threads
    examples, held = examples.merged(), None
    mean_weight = float(examples.weight.mean())
    examples = replace(examples, weight=examples.weight / mean_weight)
    if settings.validation is not None:
        examples, held = examples.split(settings.validation, seed)
    network = examples.network(settings.hidden, settings.activation)
    if earlier is not None and earlier.network != network:
        raise ValueError(f"a warm start cannot change the network from {earlier.network!r}")
    preparation = examples.preparation() if earlier is None else earlier.preparation
    problem = Problem(
        **examples.arguments(network, preparation),
        max_epochs=settings.max_epochs,
        tolerance=settings.tolerance,
        patience=settings.patience,
        init="glorot",
        dtype=settings.dtype,
        layout="tiles",  # one network at a time would fill a single lane
    )
    starts = [] if earlier is None else [member.weights for member in earlier.members]
    if settings.penalty is not None:
        penalty = settings.penalty / mean_weight
    elif _can_cross_validate(examples):
        found = Search(examples, problem, rule, seed, threads).best()
        relevance = np.sqrt(np.square(found.relevance).mean(axis=0))
        inputs = replace(preparation.inputs, scale=preparation.inputs.scale / relevance)
        penalty, preparation = found.penalty, replace(preparation, inputs=inputs)
        starts = [scale_inputs(network, found.weights[0], 1 / relevance)]
    else:
        penalty = _SMALL_TABLE_PENALTY
    starts += [first_weights(problem, seed, k) for k in range(len(starts), settings.starts)]
    problem = problem.replace(
        **examples.arguments(network, preparation),
        penalty=penalty,
        validation=None if held is None else held.scaled(preparation),
    )
    runs = [train(problem, rule, weights=w, threads=threads) for w in starts[: settings.starts]]
    return Fit(runs, settings, mean_weight)


def held_out_outputs(examples: Examples, settings: Settings, n_folds: int) -> Floats:
    """Each row's outputs from a whole fit, search included, that never saw the row."""
    encoded = replace(examples, columns=Columns(examples.columns.n_inputs))
    fold = examples.folds(n_folds, settings.seed)
    outputs = np.empty_like(examples.y)
    for k in np.unique(fold):
        model = fit_examples(encoded.take(fold != k), settings).model
        outputs[fold == k] = model.outputs(examples.X[fold == k])
    return outputs


def _can_cross_validate(examples: Examples) -> bool:
    too_few = 4 if examples.targets.classes is None else _TRUTH_TABLE_ROWS
    return bool(examples.groups().max() >= too_few)


def _watched_error(run: Run) -> float:
    watched = run.history.validation_error
    return run.error if watched is None else float(watched.min())
