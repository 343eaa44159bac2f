"""Faults that spreadsheets bring, and that training would otherwise learn from."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from fastbp._checks import Floats
from fastbp.data.identifiers import FEW_CATEGORIES
from fastbp.files.names import cell_error, factorized, fold
from fastbp.limits import MAX_TABLE_MAGNITUDE

if TYPE_CHECKING:
    import pandas as pd

_SUMMARY_WORD = re.compile(
    r"(grand |sub-?)?(totals?|totaal|totale|sum|summe|gesamt|somme|suma|average|mean|avg)\W*"
)
_FEWEST_ROWS = 3  # of a table with a total
_FEWEST_UNLABELLED_ROWS = 6  # among fewer, one is the sum of the rest by chance
_MOST_SUSPECTS = 100  # rows to test for each word
_ROUNDING = 1e-3  # relative, with which a total may be shown


def refuse_summary_rows(columns: Iterable[pd.Series[Any]]) -> None:
    """Refuse a first or last row that sums the others, and any total that is labelled as one."""
    numeric = []
    labelled = []
    for column in columns:
        if column.dtype.kind in "iuf":
            numeric.append(column)
        elif column.dtype.kind == "O":
            labelled += _rows_of_summary_words(column)
    rows = len(numeric[0]) if numeric else 0
    if rows < _FEWEST_ROWS or any(len(column) != rows for column in numeric):
        return
    values = [column.to_numpy(np.float64, na_value=np.nan) for column in numeric]
    for suspects in labelled:
        starts = [0, *(row + 1 for row in suspects[:-1])]
        pairs = zip(suspects, starts, strict=True)
        found = [row for row, start in pairs if _is_summary(values, row, start)]
        if 2 * len(found) > len(suspects):  # or the word is a category, such as the grade "Average"
            raise _refusal(numeric[0], found[0])
    if rows >= _FEWEST_UNLABELLED_ROWS and len(values) > 1:
        for row, others in ((rows - 1, slice(-1)), (0, slice(1, None))):
            if all(_summarises(column[row], column[others], np.sum) for column in values):
                raise _refusal(numeric[0], row)


def _rows_of_summary_words(column: pd.Series[Any]) -> list[list[int]]:
    """For each word such as "Total" in a column, the first rows that hold it."""
    try:
        codes, distinct = factorized(column)
    except ValueError:  # a column of lists, which the model may well not read
        return []
    words = [k for k, cell in enumerate(distinct) if _SUMMARY_WORD.fullmatch(fold(str(cell)))]
    return [np.flatnonzero(codes == k)[:_MOST_SUSPECTS].tolist() for k in words]


def _is_summary(values: list[Floats], row: int, start: int) -> bool:
    """Whether a row is the total or the mean of the rows from `start`, or of all before it.

    A first row may be that of all after it. One column's total is enough, but one column may be
    at its mean by chance, so half of them must be.
    """
    for part in (slice(start, row) if row else slice(1, None), slice(row)):
        totals = sum(_summarises(column[row], column[part], np.sum) for column in values)
        means = sum(_summarises(column[row], column[part], np.mean) for column in values)
        if totals or 2 * means >= len(values):
            return True
    return False


def _summarises(cell: float, others: Floats, summary: Callable[[Floats], Any]) -> bool:
    """Whether a cell is not zero, and is the `summary` of the `others`, to rounding."""
    others = others[np.isfinite(others)]
    if np.count_nonzero(others) < 2:
        return False
    with np.errstate(over="ignore", invalid="ignore"):
        return bool(cell) and bool(abs(summary(others) - cell) <= _ROUNDING * abs(cell))


def _refusal(column: pd.Series[Any], row: int) -> ValueError:
    return ValueError(f"row {column.index[row]} is a total or mean of other rows: remove it")


def require_one_spelling(labels: pd.Series[Any]) -> None:
    """Refuse labels such as "Yes" and "yes", which may be one class or group, or two."""
    if labels.dtype.kind != "O":
        return
    values = factorized(labels)[1]
    if len(values) > max(FEW_CATEGORIES, len(labels) / 2):  # names or free text
        return
    spellings: dict[str, str] = {}
    for value in values:
        if isinstance(value, str) and spellings.setdefault(fold(value), value) != value:
            fault = "{} also occurs in another spelling; use one, or declare the column categorical"
            raise cell_error(labels, labels == value, fault)


def checked_sizes(values: Floats) -> Floats:
    """The largest size in each column of a table, which must be within the limit."""
    sizes = np.asarray(np.abs(values).max(axis=0))
    if (size := sizes.max(initial=0)) > MAX_TABLE_MAGNITUDE:
        raise ValueError(f"a value of size {size:g} is past the limit, {MAX_TABLE_MAGNITUDE}")
    return sizes
