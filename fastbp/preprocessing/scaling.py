"""The affine map between a user's units and the network's."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fastbp._checks import Floats
from fastbp.data.checks import checked_sizes

# A spread this small beside the values themselves is rounding noise, not signal.
_ROUNDING = 4 * np.finfo(np.float64).eps


@dataclass(frozen=True, eq=False)
class Scaling:
    """``(value - centre) / scale`` for each column. A scale of 0 marks a constant column."""

    centre: Floats
    scale: Floats

    @classmethod
    def identity(cls, shape: int | tuple[int, int]) -> Scaling:
        return cls(np.zeros(shape), np.ones(shape))

    @classmethod
    def standard(cls, values: Floats, weight: Floats) -> Scaling:
        """The scaling that gives each column a weighted mean of 0 and a variance of 1."""
        size = np.maximum(checked_sizes(values), np.finfo(np.float64).tiny)
        share = weight / weight.sum()
        # Relative to the largest value, so that squares neither overflow nor vanish.
        relative = values / size
        first = relative[0].copy()
        relative -= first
        # einsum, because the sums of a threaded BLAS depend on its thread count.
        mean = np.einsum("i,ij->j", share, relative)
        relative -= mean
        spread = np.sqrt(np.einsum("i,ij,ij->j", share, relative, relative))
        return cls((first + mean) * size, np.where(spread > _ROUNDING, spread * size, 0.0))

    @classmethod
    def for_inputs(cls, values: Floats, weight: Floats) -> Scaling:
        """As `standard`, but a two-valued column's values lie 1 apart: a rare one is no outlier.

        Missing values take no part.
        """
        missing = np.isnan(values)
        filled = values
        if missing.any():
            present = weight[:, None] * ~missing
            share = present / np.maximum(present.sum(axis=0), np.finfo(np.float64).tiny)
            filled = np.where(missing, np.einsum("ij,ij->j", share, np.nan_to_num(values)), values)
        standard = cls.standard(filled, weight)
        low = filled.min(axis=0)
        high = filled.max(axis=0)
        at_the_ends = ((values == low) | (values == high) | missing).all(axis=0)
        two_valued = at_the_ends & (standard.scale > 0)
        return cls(standard.centre, np.where(two_valued, high - low, standard.scale))

    @property
    def divisor(self) -> Floats:
        """The scale, with constant columns sent to 0 whatever they hold later."""
        return np.where(self.scale > 0, self.scale, np.inf)

    def apply(self, values: Floats) -> Floats:
        """The scaled values, in which a missing one stands at the centre."""
        with np.errstate(over="ignore", invalid="ignore"):  # Problem refuses what overflowed
            scaled = (values - self.centre) / self.divisor
        scaled[np.isnan(values)] = 0
        return scaled


def in_user_units(
    layers: list[tuple[Floats, Floats]], inputs: Scaling, outputs: Scaling | None
) -> list[tuple[Floats, Floats]]:
    """The result of `Network.unflatten`, with the scaling folded into its first and last layers."""
    folded = list(layers)
    matrix, biases = folded[0]
    matrix = np.divide(matrix, inputs.scale, out=np.zeros_like(matrix), where=inputs.scale > 0)
    folded[0] = matrix, biases - (matrix * inputs.centre).sum(axis=1)
    if outputs is not None:
        matrix, biases = folded[-1]
        folded[-1] = matrix * outputs.scale[:, None], biases * outputs.scale + outputs.centre
    return folded
