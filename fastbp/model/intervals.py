"""Conformal prediction intervals: the usual size of a row's residual, times a quantile."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastbp._checks import Floats
from fastbp.data.targets import Targets
from fastbp.preprocessing import link as links

# The levels at which the scores' quantiles are kept. Rounded, as a power's last bit varies.
LEVELS = np.r_[1 - (0.5 ** (np.arange(36) / 3)).round(9), 1]
# Of the model of heteroscedastic noise, for each output.
MOST_TERMS = 8
# The columns of a term.
SOURCE, START, END, WEIGHT = range(4)
# The columns of the sizes.
POWER, BELOW, ABOVE, ROWS, INDEPENDENT, NON_NEGATIVE = range(6)


class Intervals(NamedTuple):
    """Each array has an axis over the outputs; before it, those of many models have one over them.

    A residual is measured after `stabilised`, at the `POWER`. Its score is its size over the usual
    one: the mean `BELOW` or `ABOVE` the prediction, times the exponential of the weighted terms.
    `ROWS` counts the held-out rows, and `INDEPENDENT` how many independent ones they are worth.
    `NON_NEGATIVE` is 1 if no training target was below zero.
    """

    sizes: Floats  # (outputs, 6)
    terms: Floats  # (outputs, MOST_TERMS, 4); see `term_values`
    scores: Floats  # (outputs, len(LEVELS))

    @classmethod
    def blank(cls, targets: Targets) -> Intervals:
        """Those of a model without held-out rows."""
        outputs = targets.count if targets.classes is None else 0
        return cls(
            np.zeros((outputs, NON_NEGATIVE + 1)),
            np.zeros((outputs, MOST_TERMS, WEIGHT + 1)),
            np.zeros((outputs, len(LEVELS))),
        )

    @classmethod
    def of_arrays(cls, arrays: Sequence[Floats]) -> Intervals:
        """From a file's. Before version 5, the sizes ended before `NON_NEGATIVE`."""
        sizes, terms, scores = arrays
        if sizes.shape[-1:] == (NON_NEGATIVE,):
            sizes = np.concatenate([sizes, np.zeros((*sizes.shape[:-1], 1))], axis=-1)
        return cls(sizes, terms, scores)

    def around(
        self, outputs: Floats, cells: Floats, link: Floats, level: float
    ) -> tuple[Floats, Floats]:
        """The low and high ends, shaped like `outputs`. The arrays may be those of each row."""
        power = self.sizes[..., POWER]
        centres = stabilised(outputs, power)
        usual = np.ones_like(outputs)
        # An output with even noise has only terms of no weight.
        weighted = self.terms[..., WEIGHT].any(axis=-1).reshape(-1, outputs.shape[1])
        for j in np.flatnonzero(weighted.any(axis=0)):
            sources = np.column_stack([cells, centres[:, j]])
            usual[:, j] = usual_sizes(self.terms[..., j, :, :], sources)
        reach = self._quantiles(level) * usual
        floor = np.where(self.sizes[..., NON_NEGATIVE] > 0, 0, -np.inf)
        least = np.maximum(link[..., links.LEAST], floor)
        low = np.maximum(_unstabilised(centres - reach * self.sizes[..., BELOW], power), least)
        high = np.maximum(_unstabilised(centres + reach * self.sizes[..., ABOVE], power), least)
        return np.minimum(low, outputs, out=low), np.maximum(high, outputs, out=high)

    def _quantiles(self, level: float) -> Floats:
        """For each output, the score that a new row stays within at that level."""
        # A new row is one more among the held-out ones, and may take any rank.
        shares = level * (1 + 1 / self.sizes[..., INDEPENDENT])
        if (shares > 1 + 1e-9).any():
            warnings.warn(
                f"the held-out rows are so alike within groups or in time that a level of "
                f"{level:g} may not be reached",
                stacklevel=5,
            )
        steps = np.arange(len(LEVELS))
        place = np.interp(shares, LEVELS, steps)[..., None]
        interpolation = np.maximum(1 - abs(place - steps), 0)
        return np.asarray((self.scores * interpolation).sum(axis=-1))


def stabilised(values: Floats, power: Floats) -> Floats:
    """After a variance-stabilising transform: none (a `power` of 1), a root (½) or a log (0)."""
    if (power == 1).all():
        return values
    positive = np.maximum(values, 1e-300)
    return np.where(power == 1, values, np.where(power, np.sqrt(positive), links.log(positive)))


def _unstabilised(values: Floats, power: Floats) -> Floats:
    """The inverse of `stabilised`."""
    if (power == 1).all():
        return values
    squares = np.square(np.maximum(values, 0))
    return np.where(power == 1, values, np.where(power, squares, links.exp(values)))


def usual_sizes(terms: Floats, sources: Floats) -> Floats:
    """For each row, the factor by which the weighted terms scale its residual."""
    return links.exp((term_values(terms, sources) * terms[..., WEIGHT]).sum(axis=1))


def term_values(terms: Floats, sources: Floats) -> Floats:
    """The terms' values, ``(rows, terms)``. `sources` are a row's cells, then its prediction.

    A term rises from 0 to 1 as its source goes from `START` to `END`, and is ½ if that is missing.
    If the two are equal, it is whether the source has that value; if NaN, whether it is missing.
    """
    places = np.atleast_2d(terms[..., SOURCE]).astype(np.intp)
    values = sources[:, places[0]] if len(places) == 1 else np.take_along_axis(sources, places, 1)
    start = terms[..., START]
    end = terms[..., END]
    missing = np.isnan(values)
    rises = start < end
    found = (values.clip(start, end) - start) / np.where(rises, end - start, 1)
    found[missing] = 0.5
    if not rises.all():
        indicators = np.where(np.isnan(start), missing, values == start)
        found = np.where(rises, found, indicators)
    return np.asarray(found)
