"""The online learner of each build. Arrays are C-contiguous, in the build's dtype."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

from fastbp.engine.records import Layer

_Array: TypeAlias = NDArray[Any]

class Stream:
    def __init__(
        self, layers: tuple[Layer, ...], kernel: str, settings: dict[str, float], standardised: bool
    ) -> None:
        """The state starts as zeros."""
    @property
    def saw_unreachable(self) -> bool: ...
    @property
    def saw_overflow(self) -> bool: ...
    def state(self, shelved: bool) -> dict[str, _Array | float]:
        """A copy of the current state by name, or of the one put by when the input last dropped."""
    def restore(self, state: dict[str, _Array], shelved: bool) -> None: ...
    def load_weights(self, weights: _Array) -> None: ...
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
    def simulate(self, x: _Array, feedback: int, y: _Array) -> int:
        """Predict rows, whose last inputs become the outputs before them where there are any."""
    def step(self, x: object, d: object) -> float | None:
        """Learn from one sample of one output. Does nothing and returns None in any rare case."""
