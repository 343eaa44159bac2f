"""Tables in LaTeX that need only booktabs, and fit the page of the standard article class.

Sizes are estimated from the text. A table takes the largest type in which it fits, and is
otherwise cut into blocks of columns and of rows.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fastbp.reports.grid import Cell, Grid, blocks_that_fit
from fastbp.reports.text import as_latex

PREAMBLE_NOTE = r"% Needs \usepackage{booktabs}."

_WIDTH, _HEIGHT = 340, 480  # in points, like all that follows; without the caption
_RULES_HEIGHT = 25  # of a tabular's rules, with the gap below it
_NARROW, _WIDE = set("fijlrt.,:;()[]|!-' "), set("mw%=+<>#&@")


class _Type(NamedTuple):
    command: str
    digit: float
    line: float
    padding: float  # on each side of a cell


_TYPES = (
    _Type(r"\normalsize", 5.0, 12, 6),
    _Type(r"\small", 4.63, 11, 4),
    _Type(r"\footnotesize", 4.25, 9.5, 3),
    _Type(r"\scriptsize", 3.99, 8, 2),
)
_NOTE_TYPE = _TYPES[2]


def latex_table(grid: Grid, title: str, notes: Sequence[str]) -> str:
    """One `table` environment, or several that share a number."""
    digits = [max(map(_digits, column)) for column in zip(grid.header, *grid.rows, strict=True)]
    size = next(
        (s for s in _TYPES if s.digit * sum(digits) + 2 * s.padding * len(digits) <= _WIDTH),
        _TYPES[-1],
    )
    note = " ".join(notes)
    note_lines = math.ceil(_digits(Cell(note)) * _NOTE_TYPE.digit / _WIDTH)
    room = max(_HEIGHT - note_lines * _NOTE_TYPE.line, _HEIGHT / 3)
    pages: list[list[str]] = [[]]
    used = 0.0
    for tabular, height in _tabulars(grid, [size.digit * each for each in digits], size, room):
        if used and used + height > room:
            pages, used = [*pages, []], 0.0
        pages[-1].append(tabular + r"\par\medskip")
        used += height
    if note:
        pages[-1].append(rf"\parbox{{\linewidth}}{{{_NOTE_TYPE.command}\raggedright")
        pages[-1].append(as_latex(note) + "}")

    floats = []
    for number, page in enumerate(pages):
        lines = [r"\begin{table}[htbp]", r"\centering"]
        if title and number:
            lines.append(r"\addtocounter{table}{-1}\caption[]{(continued)}\smallskip")
        elif title:
            lines.append(rf"\caption{{{as_latex(title)}}}\smallskip")
        lines.append(rf"{size.command}\setlength{{\tabcolsep}}{{{size.padding}pt}}")
        floats.append("\n".join([*lines, *page, r"\end{table}"]))
    return "\n\n".join(floats)


def _digits(cell: Cell) -> float:
    """Its width, as so many digits."""
    widths = (
        0.7 if c in _NARROW else 1 if c.isdigit() else 1.6 if c in _WIDE or c.isupper() else 1.04
        for c in cell.text
    )
    return sum(widths) * (1.16 if cell.best else 1)


def _tabulars(
    grid: Grid, widths: list[float], size: _Type, room: float
) -> Iterator[tuple[str, float]]:
    """Each with its height."""
    if not grid.rows:
        return
    keys, gap = max(grid.keys, 1), 2 * size.padding
    fits = sum(widths) + gap * len(widths) <= _WIDTH
    widest = math.inf if fits else _WIDTH // (keys + 1) - gap  # wider text is broken into lines
    kinds = [
        f"p{{{widest}pt}}" if width > widest else "l" if left else "r"
        for width, left in zip(widths, grid.left, strict=True)
    ]
    for block in blocks_that_fit([min(width, widest) + gap for width in widths], keys, _WIDTH):
        texts, heights = [], []
        for row in (grid.header, *grid.rows):
            texts.append(" & ".join(_cell(row[j]) for j in block) + r" \\")
            longest = size.digit * max(_digits(row[j]) for j in block)
            heights.append(
                size.line * (math.ceil(1.5 * longest / widest) if longest > widest else 1)
            )
        top = [rf"\begin{{tabular}}{{{''.join(kinds[j] for j in block)}}}", r"\toprule", texts[0]]
        for rows in _runs(heights, room):
            lines = [*top]
            for k in rows:
                lines += [r"\midrule"] * (k in (rows[0], len(texts) - grid.footer)) + [texts[k]]
            height = _RULES_HEIGHT + sum(heights[k] for k in (0, *rows))
            yield "\n".join([*lines, r"\bottomrule", r"\end{tabular}"]), height


def _runs(heights: list[float], room: float) -> Iterator[list[int]]:
    """Rows are cut as columns are, with the header as the key."""
    return (rows[1:] for rows in blocks_that_fit(heights, 1, room - _RULES_HEIGHT))


def _cell(cell: Cell) -> str:
    text = r"$\infty$" if cell.text == "inf" else as_latex(cell.text)
    return rf"\textbf{{{text}}}" if cell.best else text
