"""Plots of streams, on Matplotlib."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from fastbp._checks import Floats
from fastbp.reports.figures import new_panels, plain_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_POINTS = 1000  # a longer stream is drawn in this many stretches
_SMOOTHED_POINTS = 200
_POWER_RANGE_DB = 140  # digital silence lies far lower, and would flatten the rest


def plot_curve(mse: Floats, label: str, axes: Axes | None) -> Axes:
    axes = axes or new_panels([""])[1][0]
    _plot_power(axes, mse, _POINTS, 1, plain_text(label))
    axes.set(xlabel="sample", ylabel="mean squared error (dB)")
    axes.grid(True, alpha=0.3)
    axes.legend(fontsize="small")
    return axes


def plot_filtering(title: str, d: Floats, e: Floats, rate: int | None) -> Figure:
    """The signal and the error, and beside them the power of each."""
    figure, (waves, powers) = new_panels([title, "Power"])
    starts = _stretches(len(d), _POINTS)
    for label, values in {"signal": d, "error": e}.items():
        lows, highs = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
        times = np.repeat(starts, 2) / (rate or 1)
        waves.plot(times, np.column_stack([lows, highs]).ravel(), label=label, linewidth=0.7)
        with np.errstate(over="ignore"):
            _plot_power(powers, values**2, _SMOOTHED_POINTS, rate or 1, label)
    bottom, top = powers.get_ylim()
    if top - bottom > _POWER_RANGE_DB:
        peak = powers.dataLim.ymax
        powers.set_ylim(peak - _POWER_RANGE_DB + 5, peak + 5)
    for axes, unit in ((waves, "value"), (powers, "mean square (dB)")):
        axes.set(xlabel="seconds" if rate else "sample", ylabel=unit)
        axes.grid(alpha=0.3)
        axes.legend(fontsize="small", loc="upper right")
    return figure


def _stretches(count: int, most: int) -> np.typing.NDArray[np.intp]:
    return np.linspace(0, count, min(count, most), endpoint=False).astype(np.intp)


def _plot_power(axes: Axes, squares: Floats, points: int, rate: int, label: str) -> None:
    starts = _stretches(len(squares), points)
    lengths = np.diff(starts, append=len(squares))
    with np.errstate(divide="ignore"):
        power = 10 * np.log10(np.add.reduceat(squares, starts) / lengths)
    axes.plot((starts + (lengths - 1) / 2) / rate, power, label=label, linewidth=1)
