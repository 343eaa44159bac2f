"""Plots of streams, on Matplotlib."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fastbp._checks import Floats
from fastbp.reports.figures import add_legend, new_panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_POINTS = 1000  # a longer stream is drawn in this many stretches
_SMOOTHED_POINTS = 200
_POWER_RANGE_DB = 140  # digital silence lies far lower, and would flatten the rest


class Envelope:
    """The least, the greatest and the power of each stretch of a stream, as its blocks go by."""

    def __init__(self, length: int) -> None:
        self.starts = _stretches(length, _POINTS)
        self.lengths = np.diff(self.starts, append=length)
        self.lows, self.highs, self.squares = np.outer(
            [np.inf, -np.inf, 0], np.ones(len(self.starts))
        )
        self._done = 0

    def add(self, values: Floats) -> None:
        first, last = self.starts.searchsorted([self._done, self._done + len(values) - 1], "right")
        part = slice(first - 1, last)
        cuts = np.maximum(self.starts[part] - self._done, 0)
        self.lows[part] = np.minimum(self.lows[part], np.minimum.reduceat(values, cuts))
        self.highs[part] = np.maximum(self.highs[part], np.maximum.reduceat(values, cuts))
        with np.errstate(over="ignore"):
            self.squares[part] += np.add.reduceat(values**2, cuts)
        self._done += len(values)


def plot_curve(mse: Floats, label: str, axes: Axes | None) -> Axes:
    axes = axes or new_panels([""])[1][0]
    _plot_power(axes, mse, np.ones(len(mse), np.intp), _POINTS, 1, label)
    axes.set(xlabel="sample", ylabel="mean squared error (dB)")
    axes.grid(True, alpha=0.3)
    add_legend(axes, [str(line.get_label()) for line in axes.lines])
    return axes


def plot_filtering(title: str, envelopes: dict[str, Envelope], rate: int | None) -> Figure:
    """The signal and the error, and beside them the power of each."""
    figure, (waves, powers) = new_panels([title, "Power"])
    for label, each in envelopes.items():
        times = np.repeat(each.starts, 2) / (rate or 1)
        waves.plot(times, np.column_stack([each.lows, each.highs]).ravel(), linewidth=0.7)
        _plot_power(powers, each.squares, each.lengths, _SMOOTHED_POINTS, rate or 1, label)
    bottom, top = powers.get_ylim()
    if top - bottom > _POWER_RANGE_DB:
        peak = powers.dataLim.ymax
        powers.set_ylim(peak - _POWER_RANGE_DB + 5, peak + 5)
    for axes, unit in ((waves, "value"), (powers, "mean square (dB)")):
        axes.set(xlabel="seconds" if rate else "sample", ylabel=unit)
        axes.grid(alpha=0.3)
        add_legend(axes, list(envelopes), "upper right")
    return figure


def _stretches(count: int, most: int) -> NDArray[np.intp]:
    return np.linspace(0, count, min(count, most), endpoint=False).astype(np.intp)


def _plot_power(
    axes: Axes, squares: Floats, counts: NDArray[np.intp], points: int, rate: int, label: str
) -> None:
    """Each of `squares` is a sum over its count of samples."""
    cuts = _stretches(len(squares), points)
    lengths = np.add.reduceat(counts, cuts)
    with np.errstate(divide="ignore"):
        power = 10 * np.log10(np.add.reduceat(squares, cuts) / lengths)
    axes.plot((lengths.cumsum() - (lengths + 1) / 2) / rate, power, label=label, linewidth=1)
