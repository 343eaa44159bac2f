"""The plain records that cross between Python and the engine."""

import bisect
import enum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastbp._checks import Floats
from fastbp._pickles import public


class Layer(NamedTuple):
    inputs: int
    units: int
    activation: str
    offset: int  # of the layer in the flat weights
    columns: int  # weights of one unit: its inputs, then a bias if it has one

    @property
    def n_weights(self) -> int:
        return self.units * self.columns


class Plan(NamedTuple):
    """The engine's `Problem` explains the fields."""

    tiled: bool
    lone: bool
    block_rows: int
    shards: int
    strands: tuple[int, int]  # of the training and validation rows
    paired: tuple[bool, ...]


class Sets(NamedTuple):
    """Sets of rows, end to end. Sets may share their rows of any of the arrays."""

    X: Floats
    y: Floats
    weight: Floats  # a row that weighs nothing is absent
    spans: NDArray[np.int64]  # for each set: its first row in each array, then its count of rows


class Feed(NamedTuple):
    """What each trial has of its own, with an entry for each. They share whatever is None."""

    numbers: NDArray[np.int64]
    settings: dict[str, Floats]  # any of the kernel's
    penalties: Floats | None = None
    recipes: Floats | None = None
    first_sizes: Floats | None = None  # of the first layer's initial weights, for the recipe's
    starts: Floats | None = None
    training: Sets | None = None
    validation: Sets | None = None
    test: Sets | None = None  # for records


class Recording(NamedTuple):
    """What is recorded of each trial. Its row of records has each name's values in turn."""

    names: tuple[str, ...]
    epochs: NDArray[np.int32]  # rising
    test: Any = None  # for the engine: a lone `Objective` whose training rows are the test rows

    def widths(self, n_weights: int) -> list[int]:
        """How many numbers each name takes."""
        return [len(self.epochs) * (n_weights if name == "weights" else 1) for name in self.names]


class PlainEncoding(NamedTuple):
    """The encoding under which each cell is one input, as it stands."""

    parts: NDArray[np.int64]
    knots: Floats
    transforms: Floats
    n_cells: int
    plain: bool = True


class Units(NamedTuple):
    """What stands between a table's cells and a network; or several, with a row for each."""

    encoding: Any  # an `Encoding` or a `PlainEncoding`
    complete: bool  # whether a missing number is a fault
    input_centre: Floats
    input_scale: Floats
    output_centre: Floats
    output_scale: Floats

    @classmethod
    def identity(cls, inputs: int, outputs: int, models: int = 1) -> "Units":
        """Units that change no input or output of so many networks."""
        # engine/network/encoding.pxd explains a `Part` and a `Bend`.
        parts = np.array([(0, cell, 1, 0) for cell in range(inputs)], np.int64)
        transforms = np.tile([-np.inf, np.inf, 0.0, 0.0], (models, inputs, 1))
        return cls(
            encoding=PlainEncoding(parts, np.empty(0), transforms, inputs),
            complete=True,
            input_centre=np.zeros((models, inputs)),
            input_scale=np.ones((models, inputs)),
            output_centre=np.zeros((models, outputs)),
            output_scale=np.ones((models, outputs)),
        )


class Criteria(NamedTuple):
    """The engine's `Criteria` explains the fields."""

    goal: float
    max_epochs: float
    gain: float
    patience: float
    restarts: bool
    keeps_last: bool  # the weights, and not the best


@public
class Status(enum.StrEnum):
    """How a trial ended. Each member equals its text. The order is the engine's."""

    SOLVED = "solved"  # E reached the goal
    OUT_OF_EPOCHS = "out of epochs"
    STALLED = "stalled"  # the rule can make no further move
    DIVERGED = "diverged"  # E overflowed, or grew 1e30-fold
    CONVERGED = "converged"  # there is no goal, and the gains have ceased near the best error
    STOPPED = "stopped"  # by the callback

    def __repr__(self) -> str:
        return repr(self.value)


STATUSES = tuple(Status)


class Outcomes(NamedTuple):
    """The results of some trials, one entry a trial. The engine fills all but `test`."""

    codes: NDArray[np.int8]  # indices into STATUSES
    epochs: NDArray[np.int32]
    restarts: NDArray[np.int32]
    error: Floats  # E at the kept weights: the best, or the last
    weights: Floats  # has no columns unless the weights are kept
    test: Floats = np.empty((0, 2))  # the loss and the score; has no rows without test rows
    curves: Floats = np.empty((0, 0))  # of the first few trials, if any; NaN where not known
    records: Floats = np.empty((0, 0))  # as a `Recording` lays them out; has no rows without one

    @classmethod
    def blank(cls, trials: int, kept_weights: int) -> "Outcomes":
        return cls(
            np.zeros(trials, np.int8),
            np.zeros(trials, np.int32),
            np.zeros(trials, np.int32),
            np.zeros(trials),
            np.zeros((trials, kept_weights)),
        )

    def ended_as(self, status: Status) -> NDArray[np.bool_]:
        """Whether each trial has that status."""
        return np.equal(self.codes, STATUSES.index(status))

    def enter(self, places: range | NDArray[np.int64], part: "Outcomes") -> None:
        """Copy the entries of `part` to those rising places, as far as each array has room."""
        arrays: Any = zip(self, part, strict=True)
        for whole, values in arrays:
            count = min(bisect.bisect_left(places, len(whole)), len(values))
            if count and places[count - 1] - places[0] < count:  # a slice is far quicker
                whole[places[0] : places[0] + count] = values[:count]
            elif count:
                whole[places[:count]] = values[:count]
