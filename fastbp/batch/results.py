"""What a single run tells of its epochs."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastbp._checks import Floats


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
