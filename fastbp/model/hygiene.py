"""Faults that spreadsheets bring, and that training would otherwise learn from."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from fastbp._checks import Floats
from fastbp.files.names import cell_error, fold

if TYPE_CHECKING:
    import pandas as pd

_SUMMARY = re.compile(
    r"(grand |sub-?)?(totals?|totaal|totale|sum|summe|gesamt|somme|suma|average|mean|avg)\W*"
)
_FEWEST_UNLABELLED_ROWS = 6  # among fewer, one is the sum of the rest by chance


def refuse_summary_rows(columns: Iterable[pd.Series[Any]]) -> None:
    """Refuse a first or last row that sums the others, and any total that is labelled as one."""
    numeric, suspects = [], set[int]()
    for column in columns:
        if column.dtype.kind in "iuf":
            numeric.append(column)
        elif column.dtype.kind == "O":
            words = [v for v in column.unique() if _SUMMARY.fullmatch(fold(str(v)))]
            suspects.update(np.flatnonzero(column.isin(words))[:100].tolist() if words else ())
    rows = len(numeric[0]) if numeric else 0
    if rows < 3 or any(len(column) != rows for column in numeric):
        return
    values = [column.to_numpy(np.float64, na_value=np.nan) for column in numeric]
    after = 0
    for row in sorted(suspects):
        others = [np.r_[after:row] if row else np.r_[1:rows], np.r_[:row]]
        if any(_summarises(v[row], v[part], True) for v in values for part in others):
            raise _refusal(numeric[0], row)
        after = row + 1
    for row, others_ in ((rows - 1, slice(-1)), (0, slice(1, None))):
        if (
            rows >= _FEWEST_UNLABELLED_ROWS
            and len(values) > 1
            and all(_summarises(v[row], v[others_], False) for v in values)
        ):
            raise _refusal(numeric[0], row)


def _summarises(cell: float, others: Floats, or_mean: bool) -> bool:
    """Whether a cell is the sum of others, to the rounding with which they may be shown."""
    others = others[np.isfinite(others)]
    if np.count_nonzero(others) < 2:
        return False
    with np.errstate(over="ignore", invalid="ignore"):
        summaries = np.array([others.sum(), others.mean()][: 1 + or_mean])
        return bool(cell) and bool((abs(summaries - cell) <= 1e-3 * abs(cell)).any())


def _refusal(column: pd.Series[Any], row: int) -> ValueError:
    return ValueError(f"row {column.index[row]} is a total or mean of other rows: remove it")


def require_one_spelling(column: pd.Series[Any]) -> None:
    if column.dtype.kind != "O" or column.dtype.name == "category":
        return
    spellings: dict[str, str] = {}
    for value in column.dropna().unique():
        if isinstance(value, str) and spellings.setdefault(fold(value), value) != value:
            fault = "{} also occurs in another spelling; use one, or declare the column categorical"
            raise cell_error(column, column == value, fault)
