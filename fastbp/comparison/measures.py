"""What a batch is judged by. Each measure is a cost: lower is better."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastbp.comparison.statistics import Estimate, cost_per_success, median
from fastbp.training.problem import Problem
from fastbp.training.stack import Stack
from fastbp.trials.trials import Trials, error_name

# A problem's verdict is by the first of these that it has.
MEASURES = TEST_ERROR, EPOCHS, TIME, ERROR = ("test error", "epochs", "time", "error")
_DESCRIPTIONS = {
    TEST_ERROR: "median test error",
    EPOCHS: "epochs per success",
    TIME: "milliseconds per success",
}

Batches = dict[str, dict[str, Trials]]  # by the labels of the problem and the rule


def measure_name(written: str) -> str:
    """The name as `MEASURES` spells it. Sweeps and records write it with an underscore."""
    return str(written).replace("_", " ")


def measures_of(problem: Problem | Stack) -> list[str]:
    """The one that gives the verdict comes first."""
    tested = [] if problem.test is None else [TEST_ERROR]
    return tested + ([ERROR] if problem.goal is None else [EPOCHS, TIME])


def description(measure: str, problems: Iterable[Problem | Stack]) -> str:
    """What a table calls that measure of those problems."""
    return f"median {error_name(problems)}" if measure == ERROR else _DESCRIPTIONS[measure]


def first_of(batches: Mapping[str, Trials]) -> Trials:
    """It stands for all the batches of a problem, in all but the rule."""
    return next(iter(batches.values()))


def estimate(trials: Trials, measure: str, confidence: float) -> Estimate:
    if measure == EPOCHS:
        return cost_per_success(trials.epochs, trials.success, confidence)
    if measure == TIME:
        solved = int(trials.success.sum())
        return Estimate(1e3 * trials.seconds / solved if solved else np.inf, np.nan, np.nan)
    return median(costs(trials, measure), confidence)


def costs(trials: Trials, measure: str) -> NDArray[Any]:
    """Start by start, for paired tests. Those also take "success" as a measure."""
    if measure == "success":
        return ~trials.success
    if measure == EPOCHS:
        return np.where(trials.success, trials.epochs, np.inf)
    return trials.unless_diverged(trials.test_error if measure == TEST_ERROR else trials.error)
