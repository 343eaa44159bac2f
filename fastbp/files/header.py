"""Finding the header among a table's first rows."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import multimode

from fastbp.files.inputs import Source, check_size
from fastbp.files.names import fold
from fastbp.files.numerals import MISSING, is_number

_Rows = dict[int, list[str]]  # those that hold anything, by number, without their empty ends
_FIX = "give the header's row (--header-row), or 0 for none"


def find_header(source: Source, row: int | None, expect: Sequence[str]) -> tuple[list[str], _Rows]:
    """The columns' names, empty where there is none, and the first rows of data."""
    rows: _Rows = {}
    for number, cells in enumerate(source.top, 1):
        check_size(columns=len(cells))
        if filled := [j for j, cell in enumerate(cells) if cell.strip()]:
            rows[number] = [cell.strip() for cell in cells[: filled[-1] + 1]]
    if not rows or (row and row not in rows):
        raise ValueError(f"row {row} is empty, or too far down" if rows else "the table is empty")
    width = max(multimode(map(len, rows.values())))
    row = _header_row(rows, width, expect, source.quoted) if row is None else row
    body = {n: cells for n, cells in rows.items() if n > row and (row or cells[0][:1] != "#")}
    if not body:
        raise ValueError("the table has a header but no rows")
    names = rows[row] if row else [f"column{j + 1}" for j in range(width)]
    corner = [""] * _lacks_a_corner(rows, row, source.quoted)
    return [*corner, names[0].removeprefix("# "), *names[1:]], body


def _lacks_a_corner(rows: _Rows, row: int, quoted: bool) -> bool:
    """R writes no name above its row labels. They differ, and are quoted, words, or a count."""
    body = [cells for n, cells in rows.items() if n > row]
    if row + 1 not in rows or row not in rows or max(map(len, body)) != len(rows[row]) + 1:
        return False
    labels = [cells[0] for cells in body]
    marked = quoted or all(v == str(k) or not is_number(v) for k, v in enumerate(labels, 1))
    return marked and len(set(labels)) == len(labels)


def _header_row(rows: _Rows, width: int, expect: Sequence[str], quoted: bool) -> int:
    """The first row that is as wide as the table, unless it is a title or data."""
    wide = [n for n in rows if len(rows[n]) >= width and rows[n][1:width].count("") <= width / 4]
    for n in rows if expect else ():
        names = {fold(cell.removeprefix("# ")) for cell in rows[n]}
        if names >= set(map(fold, expect)) and (n in wide or _lacks_a_corner(rows, n, quoted)):
            return n
    later = [rows[n] for n in wide[len(wide) // 2 :][:9]]
    numeric = [j for j in range(width) if 2 * sum(is_number(r[j]) for r in later) > len(later)]
    start = next((n for n in wide if any(is_number(rows[n][j]) for j in numeric)), max(rows) + 1)
    above = [n for n in wide if n < start and not set(rows[n]) <= set(MISSING)]
    if not above:
        if _lacks_a_corner(rows, start - 1, quoted):
            return start - 1
        if start in rows and _numbers_its_columns(rows, start, numeric):
            return start
        if stray := [n for n in rows if n < start and rows[n][0][:1] != "#"]:
            fault = f"row {stray[0]} is neither a header nor data for the {width} columns below"
            raise ValueError(f"{fault}: check the separator, quote any decimal commas, or {_FIX}")
        return 0
    last = above[-1]
    if len(above) > 1 and numeric and not set(rows[last]) & set(MISSING):
        spaced = last + 1 not in rows and start + 1 not in rows  # as every row is
        if rows[above[-2]][0][:1] == "#" or (last - 1 not in above and not spaced):
            return last
        if len(numeric) > 1 or (spaced and width == 1):
            raise ValueError(f"rows {above[-2]} and {last} both look like a header: {_FIX}")
    return above[0]


def _numbers_its_columns(rows: _Rows, row: int, numeric: list[int]) -> bool:
    """Whether a first row such as 0, 1, 2 or 2019, 2020 is the header."""
    cells = [rows[row][j] for j in numeric]
    below = [c for n in rows if n > row for c in rows[n][numeric[0] :] if is_number(c)]
    terms = [int(cell[:9]) for cell in cells if cell.isdecimal()]
    steps = {b - a for a, b in pairwise(terms)}
    even = len(terms) == len(cells) and len(steps) < 2 and 0 not in steps and len(rows[row]) > 1
    years = even and 1800 <= terms[0] <= 2200
    years &= not any(c.isdecimal() and 1800 <= int(c[:9]) <= 2200 for c in below[: len(cells)])
    counts, whole = even and terms[:2] == [0, 1], all(c.lstrip("-").isdecimal() for c in below)
    if (years and steps) or (counts and len(terms) > 2 and not whole):
        return True
    named = any(cell not in MISSING and not is_number(cell) for cell in cells)
    if years or counts or named or (even and len(terms) > 2 and not whole):
        raise ValueError(
            f"row {row} may be data, or may name the columns: check the separator, or {_FIX}"
        )
    return False
