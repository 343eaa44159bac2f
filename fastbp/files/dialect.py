"""Finding the separator, the header and the style of numbers in a table's first rows."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

from fastbp import limits
from fastbp.files.names import fold

SAMPLE_ROWS = 100
WHITESPACE = " "


def _number_pattern(point: str, thousands: str) -> str:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands} \xa0\u202f'][0-9]{{3}})+)"
    return rf"[-+−]?(?:{whole}(?:[{point}][0-9]*)?|[{point}][0-9]+)(?:[eE][-+]?[0-9]+)?"


# A number, by its decimal mark.
NUMBER = {".": re.compile(_number_pattern(".", ",")), ",": re.compile(_number_pattern(",", "."))}


@dataclass(frozen=True)
class Dialect:
    """Where a table stands in its file."""

    separator: str
    first_row: int  # of data, counted from 1
    width: int  # cells in a row, with any empty ones at its end
    names: list[str]  # empty for a column without one
    sample: list[list[str]]  # the first data rows


def find_dialect(
    lines: Sequence[str], separator: str | None, header_row: int | None, expect: Sequence[str]
) -> Dialect:
    """Take the likeliest separator under which the first `lines` form a table."""
    if separator is not None:
        return _dialect(_split(lines, separator), separator, header_row, expect)
    splits = {mark: _split(lines, mark) for mark in ("\t", ";", ",", "|", WHITESPACE)}
    marks = [mark for mark, rows in splits.items() if _commonest(map(len, rows.values())) > 1]
    marks.sort(key=lambda mark: (mark == WHITESPACE, -_digits_read(splits[mark].values())))
    if not marks or _digits_read(splits["|"].values()):
        marks.append("|")  # a single column, whose commas are decimal
    errors = []
    for mark in marks:
        try:
            return _dialect(splits[mark], mark, header_row, expect)
        except ValueError as error:
            errors.append(error)
    raise errors[0]


def decimal_mark(found: Dialect, columns: Iterable[int]) -> str:
    """The decimal mark that the numbers in `columns` agree on."""
    readings: dict[str, str] = {}
    for j in columns:
        cells = [row[j] for row in found.sample if j < len(row)]
        if 2 * sum(map(is_number, cells)) < sum(map(bool, cells)):
            continue
        for cell in cells:
            marks = "".join(mark for mark, pattern in NUMBER.items() if pattern.fullmatch(cell))
            if len(marks) == 1:
                readings.setdefault(marks, f"{cell!r} in column {found.names[j]!r}")
            elif marks and "," in cell:
                readings.setdefault("either", f"{cell!r} in column {found.names[j]!r}")
    fix = "state the decimal mark (--decimal)"
    if "." in readings and "," in readings:
        raise ValueError(f"{readings['.']} has a decimal point, {readings[',']} a comma: {fix}")
    if "," in readings or (list(readings) == ["either"] and found.separator == ";"):
        return ","
    if list(readings) == ["either"]:
        raise ValueError(f"the comma of {readings['either']} may mark decimals or thousands: {fix}")
    return "."


def is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in NUMBER.values())


def _split(lines: Sequence[str], separator: str) -> dict[int, list[str]]:
    """The first rows that hold anything, by row number."""
    if separator == WHITESPACE:
        lines = [line.replace("\t", " ").strip() + "\n" for line in lines]
    rows = {}
    for number, row in enumerate(csv.reader(lines, delimiter=separator, skipinitialspace=True), 1):
        cells = [cell.strip() for cell in row]
        if len(cells) > limits.MAX_COLUMNS:
            raise ValueError(
                f"row {number} has {len(cells)} cells; the limit is {limits.MAX_COLUMNS}"
            )
        if separator == WHITESPACE and cells[:1] == ["#"]:
            cells[:2] = [" ".join(cells[:2])]
        if any(cells):
            rows[number] = cells
    return rows


def _trimmed(row: list[str]) -> list[str]:
    return row[: max(j for j, cell in enumerate(row) if cell) + 1]


def _usual_width(rows: Iterable[list[str]]) -> int:
    return _commonest(len(_trimmed(row)) for row in rows)


def _commonest(widths: Iterable[int]) -> int:
    counts = Counter(widths)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _digits_read(rows: Iterable[list[str]]) -> int:
    return sum(len(cell) for row in islice(rows, 20) for cell in row if is_number(cell))


def _dialect(
    rows: dict[int, list[str]], separator: str, header_row: int | None, expect: Sequence[str]
) -> Dialect:
    if not rows:
        raise ValueError("the table is empty")
    if header_row is None:
        header_row = _find_header(rows, expect)
    elif header_row and header_row not in rows:
        raise ValueError(f"row {header_row} is empty or too far down to be the header")
    body = {n: row for n, row in rows.items() if n > header_row}
    while not header_row and body and body[min(body)][0].startswith("#"):
        del body[min(body)]
    if not body:
        raise ValueError("the table has a header but no rows")
    if header_row:
        names = _uncommented(rows[header_row])
    else:
        names = [f"column{j + 1}" for j in range(_usual_width(body.values()))]
    width = max(len(names), *map(len, body.values())) + 1  # later rows may end in a separator
    return Dialect(separator, min(body), width, names, list(body.values()))


def _uncommented(row: list[str]) -> list[str]:
    """A header as NumPy and gnuplot write it, behind "# "."""
    return [row[0].removeprefix("# "), *row[1:]]


def _find_header(rows: dict[int, list[str]], expect: Sequence[str]) -> int:
    width = _usual_width(rows.values())
    # The first cell may be empty: pandas and R leave it so above their row numbers.
    full = [
        n
        for n, row in rows.items()
        if len(_trimmed(row)) >= width and sum(map(bool, row[1:])) >= 0.75 * (width - 1)
    ]
    wanted = set(map(fold, expect))
    for n in full if wanted else ():
        if wanted <= set(map(fold, _uncommented(rows[n]))):
            return n

    numbers = {n: {j for j, cell in enumerate(row) if is_number(cell)} for n, row in rows.items()}
    later = list(numbers.values())[len(rows) // 2 :]
    counts = Counter(j for found in later for j in found)
    numeric = {j for j, count in counts.items() if 2 * count > len(later)}
    start = next((n for n in full if 2 * len(numbers[n] & numeric) > len(numeric)), max(rows) + 1)
    above = [n for n in full if n < start and not numbers[n]]
    fix = "give the header's row (--header-row), or 0 for none"
    if not above:
        if unexplained := [n for n, row in rows.items() if n < start and row[0][:1] != "#"]:
            raise ValueError(
                f"row {unexplained[0]} is neither a header nor data for the {width} columns below: "
                f"check the separator and quote any decimal commas, or {fix}"
            )
        return 0
    if not numeric:
        return above[0]
    if above[-1] - 1 in above:
        raise ValueError(f"rows {above[-1] - 1} and {above[-1]} both look like a header: {fix}")
    return above[-1]
