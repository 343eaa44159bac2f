"""A column's cells as categories."""

from __future__ import annotations

import math
import re
import warnings
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from fastbp._checks import Floats
from fastbp.data.cells import is_declared_categorical, require_complete
from fastbp.files.names import cell_error, factorized, finder, fold, label_text
from fastbp.files.numerals import MISSING, to_number

if TYPE_CHECKING:
    import pandas as pd

_TRUTHS = {"false": 0.0, "true": 1.0}
_WHOLE_FLOAT = re.compile(r"(-?[0-9]+)\.0")  # as pandas writes a whole number beside a missing one


def rows_by_spelling(column: pd.Series[Any]) -> Counter[str]:
    """The count of rows of each value, by its text. Blank text is missing, and not counted."""
    codes, values = factorized(column)
    rows = np.bincount(codes + 1, minlength=len(values) + 1)[1:]
    counts = Counter[str]()
    for name, count in zip(map(label_text, values.tolist()), rows.tolist(), strict=True):
        if name.strip():
            counts[name] += count
    return counts


def rows_by_category(column: pd.Series[Any]) -> Counter[str]:
    """The count of rows of each category, by its commonest spelling.

    "Paris" and "paris" are one category, unless the column is declared categorical, or letter
    case is all that its values differ in, as with the genotypes AA, Aa and aa.
    """
    spellings = rows_by_spelling(column)
    if is_declared_categorical(column) or len(set(map(fold, spellings))) in (1, len(spellings)):
        return spellings
    commonest: dict[str, str] = {}
    counts = Counter[str]()
    for spelling in sorted(spellings, key=lambda name: (-spellings[name], name)):
        counts[commonest.setdefault(fold(spelling), spelling)] += spellings[spelling]
    return counts


def warn_of_spellings(column: pd.Series[Any], categories: tuple[str, ...]) -> None:
    """Count the cells that are read as a category of another letter case."""
    find = finder(categories)
    respelt = {
        name: rows
        for name, rows in sorted(rows_by_spelling(column).items())
        if (position := find(name)) >= 0 and categories[position].split() != name.split()
    }
    if respelt:
        first = next(iter(respelt))
        warnings.warn(
            f"in {sum(respelt.values()):,} of {len(column):,} rows, text in column {column.name!r} "
            f"is read in another spelling, such as {first!r} as {categories[find(first)]!r}; "
            "declare the column categorical to keep them apart",
            stacklevel=2,
        )


def category_codes(
    column: pd.Series[Any], categories: tuple[str, ...], complete: bool, by_text_only: bool = False
) -> Floats:
    """Each row's position in `categories`: -1 for any other value, and NaN for a missing one.

    A value whose text is no category's may be one in another type, or a word such as "NA" for a
    missing value. Neither is tried `by_text_only`.
    """
    codes, distinct = factorized(column)
    values = distinct.tolist()
    find = finder(categories)
    positions = np.array([*(find(label_text(value)) for value in values), np.nan])
    if not by_text_only and len(unknown := np.flatnonzero(positions < 0)):
        find_again = _finder_across_types(categories, find)
        positions[unknown] = [find_again(values[k]) for k in unknown]
    found = np.asarray(positions[codes])
    if complete:
        require_complete(column)
        if (absent := ~(found >= 0)).any():
            raise cell_error(column, absent, "the category {} was not in the training data")
    return found


def _finder_across_types(
    categories: tuple[str, ...], find: Callable[[str], int]
) -> Callable[[Any], float]:
    """Gives the position of a value that a file or a frame has retyped: 1 for "01", "2.0" for 2.

    It gives NaN for a word that means "missing", and otherwise -1.
    """
    numbers = [_TRUTHS.get(name.lower(), to_number(name, ".")) for name in categories]
    spellings = Counter(numbers)
    by_number = {number: k for k, number in enumerate(numbers) if spellings[number] == 1}

    def find_again(value: Any) -> float:
        if not isinstance(value, str):
            return by_number.get(value, -1)
        if value.strip() in MISSING:
            return math.nan
        whole = _WHOLE_FLOAT.fullmatch(value)
        return find(whole[1]) if whole else -1

    return find_again
