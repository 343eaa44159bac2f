"""A table's cells as text, before any one form lays them out."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from fastbp.reports.text import format_value


class Cell(NamedTuple):
    """A figure that is already text, and is aligned as a number. Each form marks the `best`."""

    text: str
    best: bool = False


class Grid(NamedTuple):
    header: list[Cell]
    rows: list[list[Cell]]
    left: list[bool]  # the columns of text
    keys: int
    footer: int

    @classmethod
    def of(cls, rows: Sequence[Mapping[str, Any]], keys: int, footer: int) -> Grid:
        names = list(dict.fromkeys(name for row in rows for name in row))
        values = [[row.get(name) for name in names] for row in rows]
        left = [any(isinstance(v, str) and v for v in each) for each in zip(*values, strict=True)]
        cells = [list(map(_cell, row)) for row in values]
        return cls(list(map(_cell, names)), cells, left, keys, footer)


def blocks_that_fit(sizes: Sequence[float], keys: int, room: float) -> list[list[int]]:
    """The indices, cut into runs that each start with the first `keys` of them."""
    blocks = [list(range(min(keys, len(sizes))))]
    for index in range(keys, len(sizes)):
        if len(blocks[-1]) > keys and sum(sizes[k] for k in (*blocks[-1], index)) > room:
            blocks.append(list(range(keys)))
        blocks[-1].append(index)
    return blocks


def _cell(value: object) -> Cell:
    if isinstance(value, Cell):
        return value._replace(text=format_value(value.text))
    return Cell(format_value(value))
