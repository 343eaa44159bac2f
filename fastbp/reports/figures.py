"""Making and saving figures, on Matplotlib."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from fastbp.files.characters import visible
from fastbp.files.inputs import extra
from fastbp.files.outputs import atomic_write, output_suffix

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


SUFFIXES = (".png", ".svg", ".pdf")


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


def save_plot(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Write the figure atomically as .png, .svg or .pdf, and close it."""
    from matplotlib import pyplot

    pyplot.close(figure)
    plot_format = check_plot_path(path)
    with atomic_write(path) as file:
        figure.savefig(file, format=plot_format, dpi=150)


def add_legend(axes: Axes, labels: Sequence[str], place: Any = "best") -> None:
    """Label the lines of `axes`, in their order."""
    legend = axes.legend(axes.lines, ["line"] * len(labels), fontsize="small", loc=place)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(plain_text(label))  # set afterwards, or a leading underscore would hide it


def plain_text(text: str) -> str:
    """Keep Matplotlib from reading a user's text as mathematics."""
    return visible(text).replace("$", r"\$")
