"""Finding a column whose recurring values tell more of the target than a network has learnt.

A network is smooth in a subject's number, and slow to learn a rare category. A mean for each value
is neither. docs/tables.md describes the method.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fastbp._checks import Floats
from fastbp.fitting.chosen import Chosen, Recalled
from fastbp.fitting.conformal import calibrate
from fastbp.fitting.judge import HeldOut, Judge
from fastbp.fitting.options import FitOptions
from fastbp.fitting.tally import Blocks, Places, Tally, Way
from fastbp.model.cells import FEW_CATEGORIES
from fastbp.model.examples import Examples
from fastbp.model.intervals import Intervals
from fastbp.model.link import LOGGED
from fastbp.model.memory import can_be_keys, with_effects

_MOST_DISTINCT = 0.8  # of the rows
_ROWS_FOR_A_VALUE, _FEWEST_VALUES = 40, 4  # with more rows, a network learns a few values itself
_FIRST_PRIOR, _PRIORS = 1.0, (0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
_LEAST_GAIN, _STANDARD_ERRORS = 0.01, 3.0  # as a share of a constant's loss
_GLANCE = 200  # rows


def with_memory(chosen: Chosen, options: FitOptions) -> Chosen:
    """With the memory that does best on the held-out rows, if that is clearly better than none."""
    examples, held, preparation = chosen.examples, chosen.held, chosen.preparation
    if held is None or options.loss in ("absolute", "quantile") or not options.leaves_the_shape:
        return chosen
    if not (cells := _whole_cells(examples)):
        return chosen
    y = preparation.scaled_targets(examples.y, options.loss)
    judge = Judge(examples, y, held.rows, options)
    own, least = judge.losses(held.outputs), _LEAST_GAIN * judge.null_loss
    if judge.mean(own) < least:
        return chosen

    # A held-out row is told by the others of its value; with `time`, by the earlier ones alone.
    numbers = np.arange(len(examples))
    if examples.times is not None:
        numbers[held.rows] = -1
    alone, unseen = Blocks.around(held.rows, numbers), preparation.in_user_units(held.outputs)

    def told(tally: Tally, prior: float, sums: Floats) -> Floats:
        return with_effects(unseen, tally.effects(sums, prior))

    def losses(outputs: Floats) -> Floats:
        return judge.losses(preparation.scaled_targets(outputs, None))

    def gain(outputs: Floats) -> float:
        return judge.mean(own - losses(outputs))

    def first_gain(tally: Tally) -> float:
        return gain(told(tally, _FIRST_PRIOR, tally.apart(alone)))

    if (tally := max(_tallies(chosen, cells), key=first_gain, default=None)) is None:
        return chosen
    sums = tally.apart(alone)
    prior = max(_PRIORS, key=lambda each: gain(told(tally, each, sums)))
    outputs = told(tally, prior, sums)
    if gain(outputs) < least or not judge.beats(losses(outputs), own, _STANDARD_ERRORS):
        return chosen
    # A value that clumps merely share, such as an age, would mislead about new ones.
    if examples.subjects is not None:
        strangers = tally.apart(Blocks.around(held.rows, examples.subjects))
        if gain(told(tally, prior, strangers)) < -least:
            return chosen

    intervals = Intervals.blank(examples.targets)
    if examples.targets.classes is None:
        known = sums[:, 0] > 0
        rows, scaled = held.rows[known], preparation.scaled_targets(outputs[known], None)
        intervals = calibrate(preparation, examples.take(rows), scaled, scaled, options.loss)
    recalled = Recalled(tally.memory(prior, intervals), HeldOut(held.rows, outputs))
    return replace(chosen, recalled=recalled)


def values_of(examples: Examples, cell: int) -> tuple[Floats, Places]:
    """The distinct ones, and each row's place. Categories too rare to be told apart are NaN."""
    values, columns = examples.table[examples.index, cell] + 0.0, examples.columns
    if columns.sources[cell] in columns.categories:
        values[values < 0] = np.nan
    return np.unique(values, return_inverse=True)


def _whole_cells(examples: Examples) -> list[int]:
    """At a glance."""
    columns, glance = examples.columns, examples.table[examples.index[:_GLANCE]]
    whole = can_be_keys(glance).nonzero()[0].tolist()
    return [cell for cell in whole if columns.sources[cell] not in columns.dates]


def _tallies(chosen: Chosen, cells: list[int]) -> Iterator[Tally]:
    examples, rows = chosen.examples, len(chosen.examples)
    few = min(max(rows // _ROWS_FOR_A_VALUE, _FEWEST_VALUES), FEW_CATEGORIES)
    ways: dict[Way, Floats] = {}
    for cell in cells:
        keys, places = values_of(examples, cell)
        if can_be_keys(keys) and few < len(keys) <= _MOST_DISTINCT * rows:
            ways = ways or _ways(chosen)
            yield from (Tally(cell, keys, places, examples.weight, *way) for way in ways.items())


def _ways(chosen: Chosen) -> dict[Way, Floats]:
    """Those that keep a prediction in the targets' range, with what each sums."""
    y, preparation = chosen.examples.y, chosen.preparation
    ways = {Way.BLEND: y}
    if preparation.targets.classes is None and preparation.is_direct:
        ways[Way.ADD] = y - preparation.in_user_units(chosen.outputs)
    elif y.shape[1] == 1 and preparation.link[0, LOGGED]:
        ways[Way.MULTIPLY] = y / np.maximum(preparation.in_user_units(chosen.outputs), 1e-300) - 1
    return ways
