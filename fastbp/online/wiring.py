"""How a filter's signals become its network's inputs.

A complex sample is two real ones: with w = a + ib, the real part of w·x is (a, b)·(Re x, −Im x),
and its imaginary part is (a, b)·(Im x, Re x).
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fastbp import _checks, limits
from fastbp.online.state import Array


@dataclass(frozen=True)
class Wiring:
    taps: int
    delay: int
    feedback: int
    references: int = 1
    is_complex: bool = False

    def __post_init__(self) -> None:
        vars(self).update(
            taps=_checks.whole_number("taps", self.taps, 1, limits.MAX_UNITS),
            delay=_checks.whole_number("delay", self.delay, 0, limits.MAX_DELAY),
            feedback=_checks.whole_number("feedback", self.feedback, 0, limits.MAX_UNITS),
            references=_checks.whole_number(
                "references", self.references, 1, limits.MAX_REFERENCES
            ),
            is_complex=_checks.flag("is_complex", self.is_complex),
        )

    def of_signals(self, x: Array, d: Array) -> Wiring:
        is_complex = "c" in (x.dtype.kind, d.dtype.kind)
        return replace(self, references=x.size // len(x), is_complex=is_complex)

    def of_weights(self, weights: Array) -> tuple[Wiring, Array]:
        """That of a linear filter with these weights, and the weights as real numbers."""
        references, left = divmod(weights.size - self.feedback, self.taps)
        is_complex = weights.dtype.kind == "c"
        wiring = replace(self, references=1 if left else max(references, 1), is_complex=is_complex)
        return wiring, as_real(weights, is_complex)

    def require(self, x: Array, d: Array | None = None) -> None:
        """Refuse signals of another kind than this. A complex filter also takes real ones."""
        if x.size != len(x) * self.references:
            wanted = "(samples,)" if self.references == 1 else f"(samples, {self.references})"
            raise ValueError(f"x must have shape {wanted}, not {x.shape}")
        if not self.is_complex and (np.iscomplexobj(x) or (d is not None and np.iscomplexobj(d))):
            raise TypeError("this filter is for real numbers, not complex ones")

    @property
    def is_plain(self) -> bool:
        """Whether the inputs are a window on one signal."""
        return (self.references, self.feedback, self.is_complex) == (1, 0, False)

    @property
    def inputs(self) -> int:
        return (self.references * self.taps + self.feedback) * (1 + self.is_complex)

    @property
    def filling(self) -> int:
        """How many real samples read some of the zeros with which the delay lines start."""
        return max(self.taps - 1, self.feedback) * (1 + self.is_complex)

    @property
    def past_shape(self) -> tuple[int, ...]:
        return self._shape(self.delay + self.taps - 1, self.references)

    @property
    def fed_back_shape(self) -> tuple[int, ...]:
        return self._shape(self.feedback, 1)

    def _shape(self, samples: int, signals: int) -> tuple[int, ...]:
        columns = signals * (1 + self.is_complex)
        return (samples,) if columns == 1 else (samples, columns)

    def parts(self, signals: Array) -> Array:
        """With a real column for each real or imaginary part, as the delay lines hold them."""
        shape = self._shape(len(signals), signals.shape[1] if signals.ndim == 2 else 1)
        return as_real(signals, self.is_complex).reshape(shape)

    def samples_of(self, real_samples: slice) -> slice:
        step = 1 + self.is_complex
        return slice(real_samples.start // step, real_samples.stop // step)

    def rows(self, past: Array, fed_back: Array) -> Array:
        """The inputs for each real sample, from stretches of the `parts` of x and d."""
        lines = [(past, self.taps), (fed_back, self.feedback)][: 1 + bool(self.feedback)]
        windows = [
            sliding_window_view(
                line.view(f"c{2 * line.itemsize}") if self.is_complex else line, n, 0
            )
            for line, n in lines
        ]
        rows = np.hstack([each[..., ::-1].reshape(len(each), -1) for each in windows])
        if self.is_complex:
            rows = np.stack([rows.conj(), 1j * rows.conj()], axis=1).view(past.dtype)
        return rows.reshape(-1, self.inputs)

    def shaped(self, results: tuple[Array, ...], shape: tuple[int, ...]) -> tuple[Array, ...]:
        """Outputs, errors and any steps of the real samples, for targets of that shape."""
        if not self.is_complex:
            return results
        y, e = (each.view(f"c{2 * each.itemsize}").reshape(shape) for each in results[:2])
        return y, e, *(steps[::2] for steps in results[2:])


def as_real(values: Array, is_complex: bool) -> Array:
    """Real and imaginary parts in turn, if `is_complex`."""
    if not is_complex:
        return values
    values = np.ascontiguousarray(values, np.result_type(values, np.complex64))
    return values.reshape(-1).view(values.real.dtype)
