"""The last samples of a signal. Adding some costs the same however many are kept."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fastbp.online.samples import converted
from fastbp.online.state import Array

_LEAST_ROOM = 1024  # numbers: several short blocks, as moving to new memory slows a call


class DelayLine(NamedTuple):
    """`kept` samples that end at `end`, oldest first, with room after them.

    A longer line is a new tuple that may share the memory, and leaves this one's samples alone.
    """

    memory: Array
    end: int
    kept: int

    @classmethod
    def of(cls, past: Array) -> DelayLine:
        room = len(past) + _LEAST_ROOM // math.prod(past.shape[1:]) + 1
        memory = np.empty((len(past) + room, *past.shape[1:]), past.dtype)
        memory[: len(past)] = past
        return cls(memory, len(past), len(past))

    @property
    def past(self) -> Array:
        return self.memory[self.end - self.kept : self.end]

    def followed_by(self, signal: Array, start: int, stop: int) -> Array:
        """A stretch of the past followed by the signal. It may be a view of either."""
        memory, kept = self.memory, self.kept
        if stop <= kept:
            oldest = self.end - kept
            return memory[oldest + start : oldest + stop]
        if start >= kept:
            return converted(signal[start - kept : stop - kept], memory.dtype)
        return np.concatenate([self.past[start:], converted(signal[: stop - kept], memory.dtype)])

    def extended(self, signal: Array) -> DelayLine:
        memory = self.memory
        end = self.end + len(signal)
        if end >= len(memory):  # there is always room for one more
            return DelayLine.of(self.followed_by(signal, len(signal), len(signal) + self.kept))
        memory[self.end : end] = signal
        return DelayLine._make((memory, end, self.kept))  # quicker than the constructor
