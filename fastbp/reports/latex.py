"""Tables in LaTeX that need only booktabs, and fit the page of the standard article class.

Sizes are estimated from the text. A table takes the largest type in which it fits, and is
otherwise cut into blocks of columns and of rows.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fastbp.reports.grid import Cell, Grid, blocks_that_fit
from fastbp.reports.text import as_latex

_MOST_WAITING = 16  # floats; LaTeX fails when more than 18 may wait for a place
_WIDTH, _HEIGHT = 340, 480  # in points, like all that follows; without the caption
_RULES_HEIGHT = 25  # of a tabular's rules, with the gap below it
_NARROW, _WIDE = set("fijlrt.,:;()[]|!-' "), set("mw%=+<>#&@")


class _Type(NamedTuple):
    command: str
    digit: float
    line: float
    padding: float  # on each side of a cell
    stacks: bool = False  # long headings, on two lines


_TYPES = (
    _Type(r"\normalsize", 5.0, 12, 6),
    _Type(r"\small", 4.63, 11, 4),
    _Type(r"\footnotesize", 4.25, 9.5, 3),
    _Type(r"\footnotesize", 4.25, 9.5, 3, stacks=True),
    _Type(r"\scriptsize", 3.99, 8, 3, stacks=True),
    _Type(r"\scriptsize", 3.99, 8, 2, stacks=True),
)
_NOTE_TYPE = _TYPES[2]


def joined(floats: Sequence[str]) -> str:
    """What a paper can `\\input`."""
    parts = [r"% Needs \usepackage{booktabs}."]
    for number, text in enumerate(floats):
        parts += [r"\clearpage"] * (number > 0 and number % _MOST_WAITING == 0) + [text]
    return "\n\n".join(parts)


def latex_floats(grid: Grid, title: str, notes: Sequence[str]) -> list[str]:
    """One `table` environment, or several that share a number."""
    body = [max(map(_digits, column)) for column in zip(*grid.rows, strict=True)]
    for size in _TYPES:
        header = [
            _halves(cell.text) if size.stacks and _digits(cell) > width else [cell.text]
            for cell, width in zip(grid.header, body, strict=True)
        ]
        widths = [
            size.digit * max(width, *(_digits(Cell(line)) for line in lines))
            for width, lines in zip(body, header, strict=True)
        ]
        if sum(widths) + 2 * size.padding * len(widths) <= _WIDTH:
            break
    note = " ".join(notes)
    note_lines = math.ceil(_digits(Cell(note)) * _NOTE_TYPE.digit / _WIDTH)
    room = max(_HEIGHT - note_lines * _NOTE_TYPE.line, _HEIGHT / 3)
    pages: list[list[str]] = [[]]
    used = 0.0
    for tabular, height in _tabulars(grid, header, widths, size, room) if grid.rows else ():
        if used and used + height > room:
            pages, used = [*pages, []], 0.0
        pages[-1].append(tabular + r"\par\medskip")
        used += height
    if note:
        pages[-1].append(_paragraph(r"\linewidth", f"{_NOTE_TYPE.command} {as_latex(note)}"))

    floats = []
    for number, page in enumerate(pages):
        lines = [r"\begin{table}[htbp]", r"\centering"]
        if title and number:
            lines.append(r"\addtocounter{table}{-1}\caption[]{(continued)}\smallskip")
        elif title:
            lines.append(rf"\caption{{{as_latex(title)}}}\smallskip")
        lines.append(rf"{size.command}\setlength{{\tabcolsep}}{{{size.padding}pt}}")
        floats.append("\n".join([*lines, *page, r"\end{table}"]))
    return floats


def _digits(cell: Cell) -> float:
    """Its width, as so many digits."""
    widths = (
        0.7 if c in _NARROW else 1 if c.isdigit() else 1.6 if c in _WIDE or c.isupper() else 1.04
        for c in cell.text
    )
    return sum(widths) * (1.16 if cell.best else 1)


def _halves(text: str) -> list[str]:
    """On two lines, if it has a space."""
    spaces = [k for k, character in enumerate(text) if character == " "]
    cut = min(spaces, key=lambda k: abs(2 * k - len(text)), default=None)
    return [text] if cut is None else [text[:cut], text[cut + 1 :]]


def _tabulars(
    grid: Grid, header: list[list[str]], widths: list[float], size: _Type, room: float
) -> Iterator[tuple[str, float]]:
    """Each with its height."""
    keys, gap = max(grid.keys, 1), 2 * size.padding
    widest = _widest_text(widths, gap, keys)
    sides = ["l" if left else "r" for left in grid.left]

    def laid_out(cell: Cell) -> tuple[str, int]:
        text, share = _text(cell), size.digit * _digits(cell) / widest
        return (
            (text, 1) if share <= 1 else (_paragraph(f"{widest}pt", text), math.ceil(1.3 * share))
        )

    table = [
        [
            (_stack(lines, side), 2) if lines[1:] and width <= widest else laid_out(cell)
            for lines, side, width, cell in zip(header, sides, widths, grid.header, strict=True)
        ],
        *(list(map(laid_out, row)) for row in grid.rows),
    ]
    for block in blocks_that_fit([min(width, widest) + gap for width in widths], keys, _WIDTH):
        texts = [" & ".join(row[j][0] for j in block) + r" \\" for row in table]
        heights = [size.line * max(row[j][1] for j in block) for row in table]
        for rows in blocks_that_fit(heights, 1, room - _RULES_HEIGHT):
            lines = [rf"\begin{{tabular}}{{{''.join(sides[j] for j in block)}}}", r"\toprule"]
            for k in rows:
                lines += [r"\midrule"] * (k in (rows[1], len(table) - grid.footer)) + [texts[k]]
            height = _RULES_HEIGHT + sum(heights[k] for k in rows)
            yield "\n".join([*lines, r"\bottomrule", r"\end{tabular}"]), height


def _widest_text(widths: list[float], gap: float, keys: int) -> float:
    """Wider text is broken into lines: so that all the columns fit, or else a block of them."""
    excess = sum(widths) + gap * len(widths) - _WIDTH
    if excess <= 0:
        return math.inf
    *others, longest = sorted(widths)
    if longest - excess >= max([_WIDTH / 7, *others]):
        return math.floor(longest - excess)
    return _WIDTH // (keys + 1) - gap


def _text(cell: Cell) -> str:
    text = r"$\infty$" if cell.text == "inf" else as_latex(cell.text)
    return rf"\textbf{{{text}}}" if cell.best else text


def _stack(lines: list[str], side: str) -> str:
    top, bottom = map(as_latex, lines)
    return rf"\shortstack[{side}]{{{top}\\\smash{{{bottom}}}\vphantom{{l}}}}"


def _paragraph(width: str, text: str) -> str:
    return rf"\parbox[t]{{{width}}}{{\raggedright {text}\strut\par}}"
