"""Values that stand for "missing": those that a user names, and codes such as −9999."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastbp._checks import Floats

MissingValues: TypeAlias = tuple[float | str, ...]

_NINES = re.compile(r"-?9+(\.9+)?")
# Fewer rows than this have no usual range for a value to be far from.
_FEWEST_ROWS = 10
# From this many distinct values, a column is a measurement. With fewer it is a set of levels,
# such as prices or doses, which are often unevenly spaced.
_FEWEST_VALUES = 10
# How many times their range a value must lie from such levels to be distant.
_FAR_FROM_LEVELS = 10
# A negative among positives is distant if its gap is wider than this part of them: a tenth.
_NEAREST_PART = 10
# A value in fewer rows is a lone one, and may be a typing error rather than a code.
FEWEST_REPEATS = 3


def checked_missing(values: Any) -> MissingValues | None:
    """The `missing` argument as a tuple of floats and texts; None leaves codes to be found."""
    if values is None:
        return None
    if isinstance(values, Mapping):  # whose keys would be taken for the values
        raise TypeError("missing must list numbers or texts for all the columns, not be a dict")
    if isinstance(values, str) or not isinstance(values, Iterable):
        values = [values]
    checked: list[float | str] = []
    for value in values:
        if not isinstance(value, str | Real):
            raise TypeError(f"missing must list numbers or texts, not {value!r}")
        number = _as_number(value)
        if number is None:
            checked.append(value)  # type: ignore[arg-type]
        elif not np.isnan(number):
            checked.append(number)
    return tuple(checked)


def _as_number(value: Any) -> float | None:
    try:
        return float(value)
    except ValueError:
        return None


class DistantValue(NamedTuple):
    """The least or greatest value of a column, which lies apart from all its other values."""

    value: float
    rows: int
    looks_like_code: bool  # it is all nines, or the one negative among positives


def distant_values(values: Floats) -> list[DistantValue]:
    """Those of a column's two extremes that are distant. Zero never is."""
    if len(values) < _FEWEST_ROWS:
        return []
    found = []
    for extreme in (float(np.fmin.reduce(values)), float(np.fmax.reduce(values))):
        rows = int(np.count_nonzero(values == extreme))
        nines = abs(extreme) >= 9 and _NINES.fullmatch(f"{extreme:.15g}") is not None
        if extreme == 0 or not (nines or rows >= FEWEST_REPEATS):
            continue
        others = values[(values != extreme) & ~np.isnan(values)]
        if not len(others):
            continue
        negative = extreme < 0 <= others.min()
        # A fraction just below zero is a standardised measurement's floor, and no code.
        if _is_distant(extreme, others, nines, negative and (nines or extreme.is_integer())):
            found.append(DistantValue(extreme, rows, nines or bool(negative)))
    return found


def _is_distant(extreme: float, others: Floats, nines: bool, negative: bool) -> bool:
    """Whether the gap to the `others` is wide. Each sign of a code lets a narrower gap count."""
    low = float(others.min())
    high = float(others.max())
    gap = max(low - extreme, extreme - high)
    if low == high or not (negative or gap > high - low):
        return False
    levels = np.unique(others)
    if len(levels) < _FEWEST_VALUES:
        return gap > (1 if negative else _FAR_FROM_LEVELS) * (high - low)
    if negative:
        return nines or bool(gap > levels[len(levels) // _NEAREST_PART] - low)
    return True


def missing_code(values: Floats) -> float | None:
    """The value that stands for "missing" in a column of inputs, or None.

    No row is lost if this is wrong: a network has an input for whether a value is missing.
    """
    return next((each.value for each in distant_values(values) if each.looks_like_code), None)
