"""Linear extrapolation: beyond their training range, networks are held and a line goes on."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastbp._checks import Floats
from fastbp.data.encoding import ORIGIN, UNIT
from fastbp.data.groups import Which

TREND_NAMES = ("trend_edges", "trend_slopes")
BELOW, ABOVE = range(2)


class Trend(NamedTuple):
    """The networks read each cell clipped to its `edges`. What is cut off counts by the `slopes`.

    A slope is in the target's units before its link, for each unit of the cell after any asinh.
    The arrays of many models have a first axis over them. The engine's `add_trend` predicts by it.
    """

    edges: Floats  # (cells, 2): below and above
    slopes: Floats  # (cells, 2, outputs)

    @classmethod
    def blank(cls, cells: int, outputs: int) -> Trend:
        """One that changes no prediction."""
        return cls(np.tile([-np.inf, np.inf], (cells, 1)), np.zeros((cells, 2, outputs)))

    def check(self, transforms: Floats, outputs: int) -> None:
        """Raise ValueError unless it fits an encoding with those `transforms`."""
        shape = (*transforms.shape[:-1], 2)
        if not (
            (self.edges.shape, self.slopes.shape) == (shape, (*shape, outputs))
            and self.edges.dtype == self.slopes.dtype == np.float64
            and self.edges.flags.c_contiguous
            and self.slopes.flags.c_contiguous
            and (self.edges[..., BELOW] <= self.edges[..., ABOVE]).all()
            and np.isfinite(self.slopes).all()
        ):
            raise ValueError("the trend does not fit the columns and targets")

    def clipped(self, cells: Floats, which: Which = None) -> Floats:
        """The cells as the networks read them."""
        edges = self.edges if which is None else self.edges[which]
        return np.asarray(cells.clip(edges[..., BELOW], edges[..., ABOVE]), order="C")

    def set_derivatives(
        self, jacobian: Floats, cells: Floats, transforms: Floats, which: Which = None
    ) -> None:
        """Write the slopes into a ``(rows, outputs, cells)`` array, where cells are beyond."""
        rows, columns, sides = _cut_off(cells, self.clipped(cells, which))
        own = (columns,) if which is None else (which[rows], columns)
        factors = transform_slopes(cells[rows, columns], transforms[own])
        jacobian[rows, :, columns] = self.slopes[(*own, sides)] * factors[:, None]

    def set_second_derivatives(self, hessian: Floats, cells: Floats, transforms: Floats) -> None:
        """Likewise for ``(rows, outputs, cells, cells)``. Beyond, only a cell's own asinh bends."""
        rows, columns, sides = _cut_off(cells, self.clipped(cells))
        values, own = cells[rows, columns], transforms[columns]
        factors = -(values - own[:, ORIGIN]) * transform_slopes(values, own) ** 3
        factors[own[:, UNIT] == 0] = 0
        hessian[rows, :, columns, :] = 0
        hessian[rows, :, :, columns] = 0
        hessian[rows, :, columns, columns] = self.slopes[columns, sides] * factors[:, None]


def _cut_off(cells: Floats, clipped: Floats) -> tuple[NDArray[np.intp], ...]:
    """The row, the column and the side of each cell that was clipped."""
    above = cells > clipped
    rows, columns = np.nonzero(above | (cells < clipped))
    return rows, columns, above[rows, columns].astype(np.intp)


def transform_slopes(values: Floats, transforms: Floats) -> Floats:
    """The derivative of the asinh of each value's transform; 1 where that has none."""
    unit = np.where(transforms[..., UNIT] > 0, transforms[..., UNIT], 1)
    with np.errstate(over="ignore"):
        slopes = 1 / (unit * np.sqrt(1 + np.square((values - transforms[..., ORIGIN]) / unit)))
    return np.where(transforms[..., UNIT] > 0, slopes, 1)
