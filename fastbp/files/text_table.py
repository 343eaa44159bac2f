"""Delimited text, which may be compressed. CleverCSV finds its separator, and pandas parses it."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice, pairwise
from pathlib import Path
from statistics import mode
from typing import Any

import clevercsv
import numpy as np
import pandas as pd

from fastbp.files.inputs import Source, block_rows, open_text, stretches
from fastbp.files.numerals import THOUSANDS_ONLY, is_number


def open_delimited(path: Path, separator: str | None, encoding: str) -> Source:
    lines = list(io.StringIO(next(stretches(path, encoding), "")))
    filled = list(islice((j for j, line in enumerate(lines) if line.strip(" \t\n,;")), 100))
    mark = separator or _find_separator([lines[j][:1000].strip(" \n") for j in filled[:40]])
    lines = lines[: max(filled, default=0) + 1]
    rows, quotes = _survey(stretches(path, encoding), mark, lines)
    if mark == " ":  # NumPy and gnuplot write a header behind "# "
        lines = [re.sub(r"^# +(\S+)", r'"# \1"', line.replace("\t", " ").strip()) for line in lines]
    top = list(csv.reader(lines, delimiter=mark, **quotes))
    options: dict[str, Any] = quotes | {
        "sep": r"\s+" if mark == " " else mark,
        "skip_blank_lines": False,
    }
    options |= {"keep_default_na": False, "na_values": [""], "low_memory": False}
    if np.lib.NumpyVersion(pd.__version__) < "3.1.0":  # later ones round correctly unasked
        options["float_precision"] = "round_trip"

    def blocks(first: int, width: int, as_text: set[int], decimal: str) -> Iterator[pd.DataFrame]:
        options.update(names=range(width), dtype=dict.fromkeys(as_text, object), decimal=decimal)
        with open_text(path, encoding) as file:
            list(islice(csv.reader(file, delimiter=mark, **quotes), first - 1))  # skiprows is slow
            try:
                for block in pd.read_csv(file, chunksize=block_rows(width), **options):
                    yield block.set_axis(block.index + first)
            except pd.errors.ParserError as error:  # it counts from the first row that it saw
                fault = re.sub(r"(?<=line )\d+", lambda n: str(int(n[0]) + first - 1), str(error))
                raise ValueError(fault) from error

    def hollow() -> Iterator[int]:
        with open_text(path, encoding) as file:
            cells = csv.reader((line.lstrip(" ") for line in file), delimiter=mark, **quotes)
            yield from (n for n, row in enumerate(cells, 1) if row and not "".join(row).strip())

    return Source(top, blocks, rows, hollow, mark, quoted="".join(lines[-1:]).startswith('"'))


def _find_separator(lines: list[str]) -> str:
    # It does not know these marks of thousands, and would try an apostrophe as a quote.
    sample = re.sub(f"[{THOUSANDS_ONLY}]", "", "\n".join(lines))
    dialect = clevercsv.Detector().detect(sample, delimiters=",;\t| ")
    mark = (dialect and dialect.delimiter) or ""
    # In a single column, commas and spaces belong to the numbers or to the name.
    numbers = [j for j, line in enumerate(lines) if is_number(line.strip('"'))]
    if numbers and 2 * len(numbers) >= len(lines):
        mark *= mark in lines[max(numbers[0] - 1, 0)] and mark in "".join(lines[numbers[0] :])
    return mark or "\x1f"


def _survey(texts: Iterator[str], mark: str, top: list[str]) -> tuple[int, dict[str, Any]]:
    """The count of rows, and the options for quotes and spaces."""
    rows, joins, spaced = 1, set(), False
    opening = re.compile(rf'(?:^|{re.escape(mark)}) *"(?:[^"]|"")*$')
    marks = mode([t.count(mark) for t in top if t.strip() and t.count('"') % 2 == 0] or [0])
    for text in texts:
        for pair in pairwise(text.split("\n") if '"' in text else ()):
            if pair[0].count('"') % 2 and opening.search(pair[0]):
                joins.add(all(line.count(mark) == marks > 0 for line in pair if line))
        spaced = spaced or (" " in text and (f"{mark} " in text or "\n " in f"\n{text}"))
        rows += text.count("\n")
    # Quotes that would only ever join whole rows are text. Skipping spaces slows pandas down.
    quoting = csv.QUOTE_NONE if joins == {True} else csv.QUOTE_MINIMAL
    return rows, {"quoting": quoting, "skipinitialspace": spaced}
