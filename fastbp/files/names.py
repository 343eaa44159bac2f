"""Matching columns by name, and naming columns and cells in messages."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pandas as pd


def fold(text: str) -> str:
    """The form in which names are compared: no case, and no stray spaces."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def find_columns(wanted: Iterable[str], names: Sequence[str]) -> list[int]:
    """Positions of the `wanted` names. An exact match wins over one by `fold`."""
    if not (wanted := list(wanted)):  # folding thousands of names is slow
        return []
    exact: dict[str, list[int]] = {}
    folded: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        exact.setdefault(name, []).append(position)
        folded.setdefault(fold(name), []).append(position)
    matches = [(name, exact.get(name) or folded.get(fold(name), [])) for name in wanted]
    if missing := [name for name, found in matches if not found]:
        raise ValueError(f"the table has no column {listing(missing)}; it has {listing(names)}")
    if repeated := {name: None for name, found in matches if len(found) > 1}:
        raise ValueError(f"the table has more than one column named {listing(list(repeated))}")
    positions = [found[0] for _, found in matches]
    if twice := [names[j] for j, uses in Counter(positions).items() if uses > 1]:
        raise ValueError(f"more than one name refers to column {listing(twice)}")
    return positions


def finder(names: Sequence[str]) -> Callable[[str], int]:
    """A function that gives a text's position among `names`, or -1.

    Without an exact match, it takes the one name that is equal by `fold`, if there is just one.
    """
    folded = list(map(fold, names))
    spellings = Counter(folded)
    index = {name: j for j, name in enumerate(folded) if spellings[name] == 1}
    index |= {name: j for j, name in enumerate(names)}
    return lambda text: index[text] if text in index else index.get(fold(text), -1)


def listing(values: Sequence[Any], most: int = 12) -> str:
    """The first values for a message, with a count of any others."""
    rest = f" and {len(values) - most} more" if len(values) > most else ""
    return ", ".join(repr(value) for value in values[:most]) + rest


def cell_error(column: pd.Series[Any], faulty: Any, fault: str) -> ValueError:
    """An error that names the first `faulty` cell; ``{}`` in `fault` stands for its value."""
    rows = np.flatnonzero(faulty)
    others = f" (and {len(rows) - 1} more in this column)" if len(rows) > 1 else ""
    value = repr(str(column.iloc[rows[0]])[:60])
    place = f"row {column.index[rows[0]]}, column {column.name!r}"
    return ValueError(f"{place}{others}: {fault.format(value)}")


def factorized(column: pd.Series[Any]) -> tuple[NDArray[np.intp], Any]:
    """Each row's position among the column's distinct values, or -1 for NaN; and those values."""
    try:
        return column.factorize()
    except (TypeError, NotImplementedError):  # the second is Arrow's
        fault = "holds lists or other nested values: flatten it, or leave it out (--ignore)"
        raise ValueError(f"column {column.name!r} {fault}") from None


def label_text(value: Any) -> str:
    """A value as the name of a category, in which 2.0 is "2"."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
