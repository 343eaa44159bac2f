"""Making and saving figures, on Matplotlib."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from fastbp.files.outputs import atomic_write, output_suffix

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


SUFFIXES = (".png", ".svg", ".pdf")


def check_plot_path(path: str | os.PathLike[str]) -> str:
    """The format of a plot to be saved, checked so that a long run can refuse it beforehand."""
    _require_matplotlib()
    return output_suffix(path, SUFFIXES)[1:]


def new_panels(
    titles: Sequence[str], size: tuple[float, float] = (6, 4)
) -> tuple[Figure, list[Axes]]:
    """A figure with a panel of `size` inches for each title, in up to two columns."""
    _require_matplotlib()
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


def _require_matplotlib() -> None:
    try:
        import matplotlib  # noqa: F401
    except ImportError as error:
        raise ImportError("plots need Matplotlib: install fastbp's `plot` extra") from error


def plain_text(text: str) -> str:
    """Keep Matplotlib from reading a user's text as mathematics."""
    return text.replace("$", r"\$")
