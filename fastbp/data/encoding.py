"""How a row's cells become a network's inputs. The arithmetic is in engine/network/encoding.pxd."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastbp._checks import Floats, check_count
from fastbp.engine import loader


class Kind(enum.IntEnum):
    """What a part of an encoding makes of its cell."""

    NUMBER = 0  # one input: the cell, transformed
    MISSING = 1  # one input: whether the cell is missing
    CATEGORY = 2  # one-hot: an input for each code from 0
    RAMPS = 3  # piecewise linear: an input for each pair of knots, which rises from 0 to 1


# The columns of a part.
KIND, CELL, INPUTS, FIRST_KNOT = range(4)
# The columns of a transform. A number is clipped to LOW and HIGH. Unless UNIT is 0, it then
# becomes asinh((x − ORIGIN) / UNIT).
LOW, HIGH, ORIGIN, UNIT = range(4)
# The transform that changes nothing.
IDENTITY = (-np.inf, np.inf, 0.0, 0.0)


@dataclass(frozen=True, eq=False)
class Encoding:
    """Each part turns one cell into some inputs. Many models each have their own transforms."""

    parts: NDArray[np.int64]  # (parts, 4)
    knots: Floats  # of all the parts with ramps, end to end
    transforms: Floats  # (cells, 4)

    @classmethod
    def of_levels(cls, levels: Sequence[int], missing: Sequence[int] = ()) -> Encoding:
        """The plain encoding. `levels` counts each cell's categories, with 0 for a number.

        The cells listed in `missing` also get an input for whether they are missing.
        """
        parts = [(Kind.CATEGORY if n else Kind.NUMBER, j, n or 1, 0) for j, n in enumerate(levels)]
        parts += [(Kind.MISSING, j, 1, 0) for j in missing]
        transforms = np.tile(IDENTITY, (len(levels), 1))
        return cls(np.array(parts, np.int64).reshape(-1, 4), np.empty(0), transforms)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Pickles of releases up to 0.4.0 call the transforms bends."""
        transforms = state["bends" if "bends" in state else "transforms"]
        vars(self).update(parts=state["parts"], knots=state["knots"], transforms=transforms)

    def only(self, kept: NDArray[np.bool_]) -> Encoding:
        """A copy with just the parts that are marked."""
        return replace(self, parts=self.parts[kept])

    def without_categories_of(self, cell: int) -> Encoding:
        """A copy whose only input for that cell is whether it is missing."""
        parts = self.parts.copy()
        parts[parts[:, CELL] == cell] = Kind.MISSING, cell, 1, 0
        return replace(self, parts=parts)

    def with_ramps(self, knots: dict[int, Floats]) -> Encoding:
        """A copy with ramps for some cells. Its parts are sorted by kind, as mini-batches need."""
        parts = list(self.parts[self.parts[:, KIND].argsort(kind="stable")])
        first_knot = 0
        for cell, own in knots.items():
            parts.append((Kind.RAMPS, cell, len(own) - 1, first_knot))
            first_knot += len(own)
        all_knots = np.concatenate([[], *knots.values()])
        return Encoding(np.array(parts, np.int64), all_knots, self.transforms)

    @property
    def n_cells(self) -> int:
        return int(self.transforms.shape[-2])

    @cached_property
    def n_inputs(self) -> int:
        return int(self.parts[:, INPUTS].sum())

    @cached_property
    def kinds(self) -> NDArray[np.int64]:
        """The kind of each input."""
        return self.parts[:, KIND].repeat(self.parts[:, INPUTS])

    def cells_of(self, kind: Kind) -> NDArray[np.int64]:
        """The cell of each part of that kind."""
        return self._cells_by_kind[kind]

    @cached_property
    def _cells_by_kind(self) -> list[NDArray[np.int64]]:
        # NumPy compares with a plain number several times faster than with an enum.
        return [self.parts[self.parts[:, KIND] == kind.value, CELL] for kind in Kind]

    @cached_property
    def plain(self) -> bool:
        """Whether the inputs are the cells."""
        return (
            len(self.parts) == self.n_cells
            and np.array_equal(self.cells_of(Kind.NUMBER), np.arange(self.n_cells))
            and bool((self.transforms == IDENTITY).all())
        )

    def expand(self, cells: Floats) -> Floats:
        """The inputs, ``(rows, n_inputs)``, unscaled and with NaN for a missing number."""
        if self.plain:
            return cells
        check_count("the encoded X", len(cells) * self.n_inputs)
        inputs = np.empty((len(cells), self.n_inputs))
        centre = np.zeros(self.n_inputs)
        scale = np.ones(self.n_inputs)
        loader.engine().expand(self, centre, scale, np.require(cells, None, ["C", "A"]), inputs)
        return inputs
