"""Intervals and paired tests for batches of trials."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastbp.reports.text import format_value


class Estimate(NamedTuple):
    """A value and the ends of its confidence interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        middle, low, high = map(format_value, self)
        return middle if not math.isfinite(self.low) else f"{middle} ({low}–{high})"


class SignTest(NamedTuple):
    """The pairs in which the first and the second were lower, and the two-sided p-value."""

    first: int
    second: int
    p: float


def success_rate(success: NDArray[np.bool_], confidence: float) -> Estimate:
    """The share of successes, with Clopper and Pearson's exact interval."""
    from scipy import stats

    result = stats.binomtest(int(np.count_nonzero(success)), len(success))
    low, high = result.proportion_ci(confidence)
    return Estimate(float(result.statistic), float(low), float(high))


def cost_per_success(cost: NDArray[Any], success: NDArray[np.bool_], confidence: float) -> Estimate:
    """The cost of all trials over the successes: what starting afresh until one succeeds costs.

    The interval is the delta method's for the logarithm of a ratio of means.
    """
    from scipy import stats

    n, successes = len(cost), np.count_nonzero(success)
    if not successes:
        return Estimate(math.inf, math.nan, math.inf)
    value = float(cost.sum(dtype=np.float64) / successes)
    if n == 1 or value == 0:
        return Estimate(value, math.nan, math.nan)
    relative_error = stats.sem(cost - value * success) / cost.mean()
    factor = math.exp(min(stats.t.ppf(0.5 + confidence / 2, n - 1) * relative_error, 700))
    return Estimate(value, value / factor, value * factor)


def median(values: NDArray[Any], confidence: float) -> Estimate:
    """The interval lies between two of the values, and holds for any distribution of them."""
    from scipy import stats

    ordered, n = np.sort(values), len(values)
    beyond = int(stats.binom.ppf((1 - confidence) / 2, n, 0.5)) - 1  # values, on each side
    ends = (ordered[beyond], ordered[n - 1 - beyond]) if beyond >= 0 else (math.nan, math.nan)
    return Estimate(float(ordered[(n - 1) // 2] / 2 + ordered[n // 2] / 2), *map(float, ends))


def quartiles(values: NDArray[Any]) -> NDArray[np.float64]:
    """The three of each column. Each is one of its values, so an infinite one does no harm."""
    return np.asarray(np.percentile(values, [25, 50, 75], axis=0, method="nearest"))


def critical_difference(rules: int, problems: int, confidence: float) -> float:
    """Nemenyi's: among equal rules, no two mean ranks differ by more, with that confidence."""
    from scipy import stats

    spread = stats.studentized_range.ppf(confidence, rules, math.inf)
    return float(spread * math.sqrt(rules * (rules + 1) / (12 * problems)))


def sign_test(first: NDArray[Any], second: NDArray[Any]) -> SignTest:
    """The exact test that either of a pair is as often the lower. Ties count for neither.

    It needs only the order within each pair, so a failure can stand as infinity. On yes-or-no
    outcomes it is McNemar's exact test.
    """
    from scipy import special

    wins, losses = int(np.count_nonzero(first < second)), int(np.count_nonzero(second < first))
    p = min(2 * float(special.bdtr(min(wins, losses), wins + losses, 0.5)), 1.0)
    return SignTest(wins, losses, p)


def holm(p_values: ArrayLike) -> NDArray[np.float64]:
    """Holm's adjusted p-values: cut at α, the chance of any false finding is at most α."""
    p = np.asarray(p_values, dtype=np.float64)
    order = np.argsort(p)
    adjusted = np.empty_like(p)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(adjusted, 1.0)
