"""The plan of a run's one allocation on a card, whose size is known before any of it is made."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

# Each array starts at a multiple of this, in bytes, so that a warp's reads fill whole lines.
_ALIGNMENT = 256


class Area(NamedTuple):
    """A place in the allocation."""

    offset: int
    size: int  # in bytes

    def address(self, start: int) -> int:
        return start + self.offset if self.size else 0


class Memory:
    """Hands out areas, and notes what is to be copied to and from them."""

    def __init__(self) -> None:
        self.size = 0
        self.inputs: list[tuple[Area, NDArray[Any]]] = []
        self.outputs: list[tuple[Area, NDArray[Any]]] = []

    def room(self, size: int) -> Area:
        area = Area(self.size, size)
        self.size += math.ceil(size / _ALIGNMENT) * _ALIGNMENT
        return area

    def input(self, values: ArrayLike | None, dtype: DTypeLike = np.float64) -> Area:
        """Room that starts with those values. None has the address 0."""
        array = np.ascontiguousarray(() if values is None else values, dtype)
        area = self.room(array.nbytes)
        if array.size:
            self.inputs.append((area, array))
        return area

    def output(self, array: NDArray[Any], area: Area | None = None) -> Area:
        """Room, or that area, which is copied to the contiguous `array` at the end."""
        area = area or self.room(array.nbytes)
        if array.size:
            self.outputs.append((area, array))
        return area


def with_addresses(member: Any, start: int) -> Any:
    """The same, with the address of each area in it, for an allocation at `start`."""
    if isinstance(member, Area):
        return member.address(start)
    if isinstance(member, dict):
        return {name: with_addresses(each, start) for name, each in member.items()}
    if isinstance(member, list):
        return [with_addresses(each, start) for each in member]
    return member
