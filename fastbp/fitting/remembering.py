"""Finding a column whose recurring values tell more of the target than a network has learnt.

A network is smooth in a subject's number, and slow to learn a rare category. A mean for each value
is neither. docs/tables.md describes the method.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fastbp._checks import Floats
from fastbp.fitting.chosen import Chosen, Recalled
from fastbp.fitting.conformal import calibrate
from fastbp.fitting.judge import HeldOut, Judge
from fastbp.fitting.options import FitOptions
from fastbp.model.cells import FEW_CATEGORIES
from fastbp.model.examples import Examples
from fastbp.model.intervals import Intervals
from fastbp.model.memory import Memory, can_be_keys, with_effects

_MOST_DISTINCT = 0.8  # of the rows
_ROWS_FOR_A_VALUE, _FEWEST_VALUES = 40, 4  # with more rows, a network learns a few values itself
_FIRST_PRIOR, _PRIORS = 1.0, (0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)  # the network's worth, in rows
_LEAST_GAIN, _STANDARD_ERRORS = 0.01, 3.0  # as a share of a constant's loss
_GLANCE = 200  # rows


def with_memory(chosen: Chosen, options: FitOptions) -> Chosen:
    """With the memory that does best on the held-out rows, if that is clearly better than none."""
    examples, held, preparation = chosen.examples, chosen.held, chosen.preparation
    for_means = options.loss not in ("absolute", "quantile")
    if held is None or not (for_means and options.leaves_the_shape):
        return chosen
    if not (cells := list(_recurring_cells(examples))):
        return chosen
    judge = Judge(
        examples, preparation.scaled_targets(examples.y, options.loss), held.rows, options
    )
    unseen, own = preparation.in_user_units(held.outputs), judge.losses(held.outputs)
    if judge.mean(own) < _LEAST_GAIN * judge.null_loss:
        return chosen

    def losses(tally: _Tally, prior: float, blocks: NDArray[np.intp]) -> Floats:
        outputs = with_effects(
            unseen, _effects(tally.apart(held.rows, blocks), prior, tally.shifts)
        )
        return judge.losses(preparation.scaled_targets(outputs, None))

    # A held-out row is told by the others of its value; with `time`, by the earlier ones alone.
    blocks = np.arange(len(examples))
    if examples.times is not None:
        blocks[held.rows] = held.rows[0]
    may_shift = examples.targets.classes is None and preparation.is_direct
    misses = [examples.y - preparation.in_user_units(chosen.outputs)] if may_shift else []
    tallies = (_Tally(examples, j, of) for j in cells for of in (examples.y, *misses))
    tally = min(tallies, key=lambda each: judge.mean(losses(each, _FIRST_PRIOR, blocks)))
    prior = min(_PRIORS, key=lambda each: judge.mean(losses(tally, each, blocks)))
    found = losses(tally, prior, blocks)
    if judge.mean(own - found) < _LEAST_GAIN * judge.null_loss:
        return chosen
    if not judge.beats(found, own, _STANDARD_ERRORS):
        return chosen
    # A value that clumps merely share, such as an age, would mislead about new ones.
    if examples.subjects is not None:
        harm = judge.mean(losses(tally, prior, examples.subjects) - own)
        if harm > _LEAST_GAIN * judge.null_loss:
            return chosen

    sums = tally.apart(held.rows, blocks)
    outputs, known = with_effects(unseen, _effects(sums, prior, tally.shifts)), sums[:, 0] > 0
    intervals = Intervals.blank(examples.targets)
    if examples.targets.classes is None:
        scaled = preparation.scaled_targets(outputs[known], None)
        rows = examples.take(held.rows[known])
        intervals = calibrate(preparation, rows, scaled, scaled, options.loss)
    keys = tally.keys[~np.isnan(tally.keys)]
    effects = _effects(tally.totals[: len(keys)], prior, tally.shifts)
    memory = Memory(tally.cell, keys, effects, intervals)
    return replace(chosen, recalled=Recalled(memory, HeldOut(held.rows, outputs)))


def subjects_of(examples: Examples, cell: int) -> NDArray[np.intp]:
    return np.unique(_values(examples, cell), return_inverse=True)[1]


@dataclass(frozen=True, eq=False)
class _Tally:
    """For each value of a `cell`: its rows' weight, then their weighted sums `of` something."""

    examples: Examples
    cell: int
    of: Floats  # the targets, or else the network's misses

    @property
    def shifts(self) -> bool:
        return self.of is not self.examples.y

    @cached_property
    def _distinct(self) -> tuple[Floats, NDArray[np.intp]]:
        return np.unique(_values(self.examples, self.cell), return_inverse=True)

    @property
    def keys(self) -> Floats:
        return self._distinct[0]

    @cached_property
    def totals(self) -> Floats:
        return self._sums(self._distinct[1], slice(None))

    def apart(self, rows: NDArray[np.intp], blocks: NDArray[np.intp]) -> Floats:
        """For each of those rows, the totals of its value without its own block."""
        places = self._distinct[1]
        near = np.isin(blocks, blocks[rows]).nonzero()[0]
        pairs = np.unique(blocks[near] * len(self.keys) + places[near], return_inverse=True)[1]
        return self.totals[places[rows]] - self._sums(pairs, near)[pairs[near.searchsorted(rows)]]

    def _sums(self, places: NDArray[np.intp], rows: NDArray[np.intp] | slice) -> Floats:
        weight = self.examples.weight[rows] * ~np.isnan(self.keys)[self._distinct[1][rows]]
        columns = (weight * column for column in (1, *self.of[rows].T))
        return np.column_stack([np.bincount(places, column) for column in columns])


def _effects(sums: Floats, prior: float, shifts: bool) -> Floats:
    """A value's mean miss is added, or its mean target blended in; the more so, the more rows."""
    effects = sums / (sums[:, :1] + prior)
    effects[:, 0] = 1 if shifts else 1 - effects[:, 0]
    return effects


def _recurring_cells(examples: Examples) -> Iterator[int]:
    columns = examples.columns
    glance, rows = examples.table[examples.index[:_GLANCE]], len(examples)
    few = min(max(rows // _ROWS_FOR_A_VALUE, _FEWEST_VALUES), FEW_CATEGORIES)
    for cell, source in enumerate(columns.sources):
        if source not in columns.dates and can_be_keys(glance[:, cell]):
            values = np.unique(_values(examples, cell))
            if can_be_keys(values) and few < len(values) <= _MOST_DISTINCT * rows:
                yield cell


def _values(examples: Examples, cell: int) -> Floats:
    """NaN where missing, and for the categories that are too rare to be told apart."""
    values, columns = examples.table[examples.index, cell], examples.columns
    is_category = columns.sources[cell] in columns.categories
    return np.where(values < 0, np.nan, values) if is_category else values + 0.0
