"""From what trials have of their own to the runs of the engine, and what each of those reads."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastbp._checks import Floats
from fastbp.engine.records import Feed
from fastbp.training.options import TrainingOptions
from fastbp.training.setup import Variation

# Where a recipe for initial weights has the size of the first layer's, which the gain multiplies.
_FIRST_SIZE = 1


def feed_of(own: Variation, options: TrainingOptions) -> Feed:
    """The feed of trials that share their rows."""
    return Feed(
        numbers=own.numbers,
        settings=own.settings,
        penalties=_contiguous(own.penalties),
        first_sizes=None if own.gains is None else _first_sizes(options, own.gains),
        starts=_contiguous(own.starts),
    )


def groups_of_equals(columns: Sequence[NDArray[Any]]) -> list[NDArray[np.int64]]:
    """The rising places of each group of trials that are equal in all of those columns."""
    order = np.lexsort(columns).astype(np.int64)
    changes = np.any([np.diff(column[order]) != 0 for column in columns], axis=0)
    return np.split(order, np.flatnonzero(changes) + 1)


def _first_sizes(options: TrainingOptions, gains: Floats) -> Floats:
    """They are rounded as under an initialiser with each of those gains."""
    network = options.network
    ranges = np.zeros(network.n_inputs)  # which have no part in the size
    plain = replace(options.init, gain=1.0, output_gain=1.0)
    sizes = plain.recipes(network, ranges, ranges, options.dtype)[_FIRST_SIZE] * gains
    return np.asarray(sizes * options.init.output_gain if len(network.layers) == 1 else sizes)


def _contiguous(array: Floats | None) -> Floats | None:
    return None if array is None else np.ascontiguousarray(array, np.float64)
