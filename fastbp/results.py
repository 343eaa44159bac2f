"""The plain records that training produces."""

import enum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastbp._checks import Floats


class Status(enum.StrEnum):
    """How a trial ended. Each member equals its text. The order is the engine's."""

    SOLVED = "solved"  # E reached the goal
    OUT_OF_EPOCHS = "out of epochs"
    STALLED = "stalled"  # the rule can make no further move
    DIVERGED = "diverged"  # E overflowed, or grew 1e30-fold
    CONVERGED = "converged"  # there is no goal, and the gains have ceased
    STOPPED = "stopped"  # by the callback

    def __repr__(self) -> str:
        return repr(self.value)


STATUSES = tuple(Status)


class History(NamedTuple):
    """One entry an epoch, after entry 0 for the start. Rejected steps are included."""

    error: Floats
    rate: Floats  # of the step taken from there
    restarts: NDArray[np.int32]  # so far
    validation_error: Floats | None


class Progress(NamedTuple):
    """What a callback is told after each epoch."""

    epoch: int
    error: float
    rate: float
    restarts: int
    validation_error: float | None
    best_weights: Floats


class Outcomes(NamedTuple):
    """The arrays that the engine fills, one entry a trial."""

    codes: NDArray[np.int8]  # indices into STATUSES
    epochs: NDArray[np.int32]
    restarts: NDArray[np.int32]
    error: Floats
    weights: Floats  # has no columns unless the weights are kept

    @classmethod
    def blank(cls, trials: int, kept_weights: int) -> "Outcomes":
        return cls(
            np.zeros(trials, np.int8),
            np.zeros(trials, np.int32),
            np.zeros(trials, np.int32),
            np.zeros(trials),
            np.zeros((trials, kept_weights)),
        )
