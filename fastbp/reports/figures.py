"""Making and saving figures, on Matplotlib."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from fastbp.files.characters import visible
from fastbp.files.inputs import extra
from fastbp.files.outputs import atomic_write, output_suffix

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


SUFFIXES = (".png", ".svg", ".pdf")

_MARGINS = 0.85, 0.25, 0.55, 0.35  # of a panel, in inches: left, right, below and above
_LEGEND_LINE, _LEGEND_HANDLE, _LEGEND_LETTER = 0.22, 0.7, 0.08
_MOST_TICKS = 7


def check_plot_path(path: str | os.PathLike[str]) -> str:
    """The format of a plot to be saved, checked so that a long run can refuse it beforehand."""
    extra("plot", "matplotlib")
    return output_suffix(path, SUFFIXES)[1:]


def new_panels(
    titles: Sequence[str], size: tuple[float, float] = (6, 4)
) -> tuple[Figure, list[Axes]]:
    """A figure with a panel of `size` inches for each title, in up to two columns."""
    extra("plot", "matplotlib")
    from matplotlib import pyplot

    columns, rows = min(len(titles), 2), math.ceil(len(titles) / 2)
    figure = pyplot.figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    return figure, [
        figure.add_subplot(rows, columns, index + 1, title=plain_text(title))
        for index, title in enumerate(titles)
    ]


def panels_with_legend(
    titles: Sequence[str],
    legend: Sequence[tuple[str, Mapping[str, Any]]],
    x_label: str,
    y_label: str,
) -> tuple[Figure, list[Axes]]:
    """A panel for each title, above one legend of labels and the styles of their lines.

    The margins are fixed, since to measure the text would mean drawing everything twice more.
    """
    extra("plot", "matplotlib")
    from matplotlib import pyplot
    from matplotlib.lines import Line2D

    columns = min(len(titles), 2 if len(titles) <= 6 else 4)
    rows = math.ceil(len(titles) / columns)
    wide, high = {1: (6.0, 4.0), 2: (4.8, 3.5), 4: (3.6, 2.7)}[columns]
    labels = [plain_text(label) for label, _ in legend]
    entry = _LEGEND_HANDLE + _LEGEND_LETTER * max(map(len, labels))
    wide = max(wide, min(entry, 20) / columns)
    lines = math.ceil(len(labels) / max(wide * columns // entry, 1))
    width, height = wide * columns, high * rows + _LEGEND_LINE * (lines + 0.5)
    figure, panels = pyplot.figure(figsize=(width, height), layout="none"), []
    left, right, below, above = _MARGINS
    for index, title in enumerate(titles):
        row, column = divmod(index, columns)
        corner = (column * wide + left) / width, 1 - ((row + 1) * high - below) / height
        size = (wide - left - right) / width, (high - below - above) / height
        axes = figure.add_axes((*corner, *size), xlabel=x_label, ylabel=y_label)
        axes.set_title(plain_text(title), y=1, fontsize="medium")
        axes.grid(alpha=0.3)
        panels.append(axes)
    handles = [Line2D([], [], **style) for _, style in legend]
    across = math.ceil(len(labels) / lines)
    anchor = {"bbox_to_anchor": (0.5, 0), "bbox_transform": figure.transFigure}
    _label(panels[0], handles, labels, loc="lower center", ncols=across, frameon=False, **anchor)
    return figure, panels


def log_scale(axes: Axes, side: str, low: float, high: float) -> None:
    """Make the "x" or "y" axis logarithmic, with few ticks in plain text: those draw quickly."""
    from matplotlib import ticker

    if high / low > 100:
        powers = range(math.ceil(math.log10(low)), math.floor(math.log10(high)) + 1)
        ticks = [10.0**power for power in powers[:: math.ceil(len(powers) / _MOST_TICKS)]]
    else:
        even = ticker.MaxNLocator(6, steps=[1, 2, 5, 10])
        locator = ticker.LogLocator(subs=(1, 2, 5)) if high / low > 5 else even
        ticks = [tick for tick in locator.tick_values(low, high) if low <= tick <= high]
    axes.set(**{f"{side}lim": (low, high)})
    axes.set(**{f"{side}scale": "log"})
    axis = getattr(axes, f"{side}axis")
    axis.set_minor_locator(ticker.NullLocator())
    axis.set_major_locator(ticker.FixedLocator(ticks))
    axis.set_major_formatter("{x:g}")


def save_plot(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Write the figure atomically as .png, .svg or .pdf, and close it."""
    from matplotlib import pyplot

    pyplot.close(figure)
    plot_format = check_plot_path(path)
    with atomic_write(path) as file:
        figure.savefig(file, format=plot_format, dpi=150)


def add_legend(axes: Axes, labels: Sequence[str], place: Any = "best") -> None:
    """Label the lines of `axes`, in their order."""
    _label(axes, axes.lines, list(map(plain_text, labels)), fontsize="small", loc=place)


def _label(axes: Axes, lines: Any, labels: Sequence[str], **options: Any) -> None:
    legend = axes.legend(lines, ["line"] * len(labels), **options)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)  # set afterwards, or a leading underscore would hide it


def plain_text(text: str) -> str:
    """Keep Matplotlib from reading a user's text as mathematics."""
    return visible(text).replace("$", r"\$")
