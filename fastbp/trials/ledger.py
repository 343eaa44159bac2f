"""The finished trials of a batch."""

from typing import Any

import numpy as np

from fastbp._version import __version__
from fastbp.training.setup import Setup
from fastbp.trials.scheduling import Part


class Ledger:
    """Gathers the parts of a batch of `n` trials, in whatever order they end."""

    def __init__(self, setup: Setup, n: int, kept_weights: int) -> None:
        self.outcomes = setup.blank_outcomes(range(n), kept_weights)
        self.seconds = 0.0  # as `Trials.seconds`
        self.version = __version__  # of the release that ran the trials
        self._done = np.zeros(n, bool)

    def pending(self) -> list[range]:
        """The trials still to be run, in order."""
        edges = np.flatnonzero(np.diff(self._done, prepend=True, append=True))
        return [range(start, stop) for start, stop in edges.reshape(-1, 2).tolist()]

    def add(self, part: Part) -> None:
        """Enter the part's trials, but for any beyond `n`."""
        size = len(part.outcomes.codes)
        if part.first == 0 and all(map(_may_replace, part.outcomes, self.outcomes)):
            self.outcomes = part.outcomes  # a copy could take as long as a GPU's training
        else:
            self.outcomes.enter(range(part.first, part.first + size), part.outcomes)
        # Parts overlap where two runs have shared a checkpoint. A trial's time counts once.
        done = self._done[part.first : part.first + size]
        self.seconds += part.seconds * int(np.count_nonzero(~done)) / max(size, 1)
        done[:] = True


def _may_replace(new: Any, old: Any) -> bool:
    """Whether one array can stand for the other."""
    return (new.shape, new.dtype) == (old.shape, old.dtype) and bool(new.flags.writeable)
