"""The online learner of each compiled target. Arrays are C-contiguous, in the target's dtype."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from numpy.typing import NDArray

from fastbp.network import Network

_Array: TypeAlias = NDArray[Any]

class Stream:
    def __init__(self, network: Network, settings: _Array) -> None:
        """`settings` are those of fastbp/engine/online/learner.pxd. The state starts as zeros."""
    @property
    def saw_unreachable(self) -> bool: ...
    @property
    def saw_overflow(self) -> bool: ...
    def exchange(self, state: Mapping[str, _Array], load: bool) -> None:
        """Copy the state from the arrays if `load`, and otherwise to them.

        Each holds the current state's part, then the shelved one's.
        """
    def mark(self) -> None: ...
    def undo(self) -> None:
        """Return to the state at the last `mark`."""
    def run(
        self,
        x: _Array,
        sliding: bool,
        y: _Array,
        d: _Array | None = None,
        e: _Array | None = None,
        steps: _Array | None = None,
    ) -> int:
        """Learn from a block or, without `d`, predict it. Returns how many samples went well.

        `x` has a row for each sample or, if `sliding`, is a signal with its newest value first.
        After a block that was cut short, `undo`.
        """
    def step(self, x: object, d: object) -> float | None:
        """Learn from one sample of one output. Does nothing and returns None in any rare case."""
