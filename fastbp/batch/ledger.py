"""The finished trials of a batch, in memory and in its checkpoint folder if it has one."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastbp.batch.checkpoint import Checkpoint
from fastbp.batch.scheduling import Part, numerics
from fastbp.batch.stepping import Setup
from fastbp.engine.records import STATUSES, Outcomes


class Ledger:
    def __init__(
        self, setup: Setup, n: int, kept_weights: int, folder: str | os.PathLike[str] | None
    ) -> None:
        self.outcomes = Outcomes.blank(n, kept_weights)
        self.seconds = 0.0
        self._done: list[range] = []
        self._checkpoint = None
        if folder is not None:
            # Without n: a trial does not depend on it, so a batch can be extended.
            identity = {
                "problem": setup.problem.fingerprint(),
                "rule": setup.rule.identity(),
                "seed": setup.seed,
                "restarts": setup.restarts,
                "keep_weights": bool(kept_weights),
                "numerics": numerics(),
            }
            self._checkpoint = Checkpoint(folder, identity)
            for first, arrays, seconds in self._checkpoint.parts():
                if not self._fits(arrays):
                    raise ValueError(f"the trials from {first} in {folder} are damaged")
                self._enter(Part(first, Outcomes(**arrays), seconds))

    def pending(self) -> list[range]:
        gaps, reached = [], 0
        for done in sorted(self._done, key=lambda trials: trials.start):
            gaps.append(range(reached, done.start))
            reached = max(reached, done.stop)
        return [gap for gap in [*gaps, range(reached, len(self.outcomes.codes))] if gap]

    def add(self, part: Part) -> None:
        if self._checkpoint is not None:
            self._checkpoint.add(part.first, part.outcomes._asdict(), part.seconds)
        self._enter(part)

    def _enter(self, part: Part) -> None:
        size = len(part.outcomes.codes)
        trials = range(len(self.outcomes.codes))[part.first : part.first + size]
        if trials:
            for name, whole in self.outcomes._asdict().items():
                whole[trials.start : trials.stop] = getattr(part.outcomes, name)[: len(trials)]
            self.seconds += part.seconds * len(trials) / size
            self._done.append(trials)

    def _fits(self, arrays: dict[str, NDArray[Any]]) -> bool:
        expected = self.outcomes._asdict()
        return (
            arrays.keys() == expected.keys()
            and all(
                arrays[key].dtype == like.dtype
                and arrays[key].shape == (arrays["codes"].size, *like.shape[1:])
                for key, like in expected.items()
            )
            and bool(np.isin(arrays["codes"], range(len(STATUSES))).all())
            and not np.isnan(arrays["error"]).any()
        )
