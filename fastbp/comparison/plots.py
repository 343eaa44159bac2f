"""Plots of trials. Each function draws on the axes that it is given."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from fastbp.batch.training import Run
from fastbp.batch.trials import Trials
from fastbp.reports.figures import add_legend

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CURVE_TRIALS = 100  # replayed for each band of learning curves
_POINTS = 400


def plot_solved(axes: Axes, batches: Mapping[str, Trials]) -> None:
    """The share of all trials solved within each number of epochs."""
    for index, trials in enumerate(batches.values()):
        epochs, counts = np.unique(trials.epochs[trials.success], return_counts=True)
        solved = 100 * np.cumsum([0, *counts, 0]) / len(trials.success)
        ends = np.maximum([1, *epochs, trials.problem.max_epochs], 1)
        axes.step(ends, solved, _style(index), where="post")
    axes.set(xscale="log", xlabel="epochs", ylabel="trials solved (%)", ylim=(-2, 102))
    _finish(axes, list(batches))


def plot_curves(axes: Axes, batches: Mapping[str, Trials]) -> None:
    """The median and quartiles of the lowest error so far, over the first trials of each batch.

    A trial that has ended keeps its last value, so that the band always covers the same trials.
    """
    last = max(int(trials.epochs[:CURVE_TRIALS].max()) for trials in batches.values())
    epochs = np.unique(np.geomspace(1, max(last, 1), _POINTS).round().astype(int))
    for index, trials in enumerate(batches.values()):
        runs = map(trials.replay, range(min(len(trials.epochs), CURVE_TRIALS)))
        curves = [np.fmin.accumulate(run.history.error).take(epochs, mode="clip") for run in runs]
        low, median, high = np.percentile(curves, [25, 50, 75], axis=0, method="nearest")
        axes.plot(epochs, median, _style(index))
        axes.fill_between(epochs, low, high, color=f"C{index}", alpha=0.15, linewidth=0)
    labels = list(batches)
    if goal := trials.problem.goal:
        axes.axhline(goal, color="black", linestyle=":", linewidth=1)
        labels.append("goal")
    axes.set(xscale="log", yscale="log", xlabel="epochs", ylabel="lowest E (median and quartiles)")
    _finish(axes, labels)


def plot_rates(axes: Axes, runs: Mapping[str, Run]) -> None:
    """The rate of each run against the epoch. BB rates span decades and may be negative."""
    for index, run in enumerate(runs.values()):
        axes.plot(run.history.rate[:-1], _style(index), linewidth=1)
    sizes = np.abs(np.concatenate([run.history.rate for run in runs.values()]))
    small = np.percentile(sizes[sizes > 0], 5) if sizes.any() else 1
    axes.set_yscale("symlog", linthresh=10 ** max(math.floor(math.log10(small)), -12))
    axes.set(xlabel="epoch", ylabel="rate")
    _finish(axes, list(runs))


def _style(index: int) -> str:
    return f"C{index % 10}" + ("-", "--", "-.")[index // 10 % 3]


def _finish(axes: Axes, labels: Sequence[str]) -> None:
    axes.grid(alpha=0.3)
    add_legend(axes, labels)
