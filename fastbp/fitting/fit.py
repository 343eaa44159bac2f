"""The untuned fit: from a table to a model in one call."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastbp._checks import Floats
from fastbp.batch.training import Run, train
from fastbp.engine.records import Status
from fastbp.fitting.course import divergence, plan_course, workshop_for
from fastbp.fitting.options import FitOptions
from fastbp.fitting.workshop import watched_error
from fastbp.model.columns import Columns
from fastbp.model.examples import ClassWeight, Examples, Hidden
from fastbp.model.frames import as_pandas
from fastbp.model.model import Model
from fastbp.model.targets import Targets
from fastbp.rules import Rule


@dataclass(frozen=True, eq=False)
class Fit:
    """The final training runs of a fit, one for each start, and the model they make."""

    runs: list[Run]
    options: FitOptions
    mean_weight: float  # of the rows; the runs' problem has them divided by it

    def __post_init__(self) -> None:
        if any(run.status is Status.DIVERGED for run in self.runs):
            raise divergence(self.best.rule)

    @property
    def best(self) -> Run:
        return min(self.runs, key=watched_error)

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
    options = FitOptions.among(locals())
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
    workshop = workshop_for(examples, options)
    if earlier is not None and earlier.network != workshop.network:
        raise ValueError(f"a warm start cannot change the network from {earlier.network!r}")
    (course,) = workshop.complete([plan_course(examples, options, workshop, earlier, unit_penalty)])
    if isinstance(course, ValueError):
        raise course
    X, y, weight = course.rows
    problem = workshop.pattern.replace(
        X=X,
        y=y,
        sample_weight=None if (weight == 1).all() else weight,
        preparation=course.preparation,
        penalty=course.penalty,
        validation=course.held,
    )
    runs = [
        train(problem, workshop.rule, weights=w, threads=options.threads) for w in course.starts
    ]
    return Fit(runs, options, course.mean_weight)


def held_out_outputs(examples: Examples, options: FitOptions, n_folds: int) -> Floats:
    """Each row's outputs from a whole fit, search included, that never saw the row."""
    encoded = replace(examples, columns=Columns(examples.columns.n_inputs))
    fold = examples.folds(n_folds, options.seed)
    outputs = np.empty_like(examples.rows.y)
    for k in np.unique(fold):
        model = fit_examples(encoded.take(fold != k), options).model
        outputs[fold == k] = model.outputs(examples.rows.X[fold == k])
    return outputs
