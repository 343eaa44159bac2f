"""How a filter's signals become its network's inputs.

A complex sample is two real ones: with w = a + ib, the real part of w·x is (a, b)·(Re x, −Im x),
and its imaginary part is (a, b)·(Im x, Re x).
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from fastbp import _checks, limits
from fastbp.online.samples import as_signals
from fastbp.online.state import Array
from fastbp.rules.base import Lines


@dataclass(frozen=True)
class Wiring:
    taps: int
    delay: int
    feedback: int
    references: int = 1
    is_complex: bool = False
    channels: int | None = None  # of a bank
    predicts: bool = False  # x from its own past
    keep_level: bool = False

    def __post_init__(self) -> None:
        vars(self).update(
            taps=_checks.whole_number("taps", self.taps, 1, limits.MAX_UNITS),
            delay=_checks.whole_number("delay", self.delay, 0, limits.MAX_DELAY),
            feedback=_checks.whole_number("feedback", self.feedback, 0, limits.MAX_UNITS),
            references=_checks.whole_number(
                "references", self.references, 1, limits.MAX_REFERENCES
            ),
            is_complex=_checks.flag("is_complex", self.is_complex),
            predicts=_checks.flag("predicts", self.predicts),
            keep_level=_checks.flag("keep_level", self.keep_level),
        )
        if self.keep_level and self.feedback:
            raise ValueError("keep_level cannot go with feedback, which would predict the level")
        if self.channels is not None:
            channels = _checks.whole_number("channels", self.channels, 1, limits.MAX_CHANNELS)
            vars(self)["channels"] = channels
        if (kept := math.prod(self.past_shape)) > limits.MAX_DELAYED_VALUES:
            raise ValueError(
                f"the delay lines would hold {kept:,} values; "
                f"the limit is {limits.MAX_DELAYED_VALUES:,}"
            )

    def signals(self, x: ArrayLike, d: ArrayLike | None) -> tuple[Array, Array]:
        """Checked arrays of the references and the targets, which without `d` are `x` itself."""
        signal = self.references_in(x)
        targets = signal if d is None or d is x else as_signals("d", d)
        if self.channels is None and (targets.size != len(targets) or targets.ndim > 2):
            hint = ": give channels= for a filter on each column" * (targets.ndim == 2)
            raise ValueError(f"d must have shape (samples,), not {targets.shape}{hint}")
        if self.channels and targets.shape[1:] != (self.channels,):
            raise ValueError(f"d must have shape (samples, {self.channels}), not {targets.shape}")
        if len(signal) != len(targets):
            raise ValueError(f"x has {len(signal)} samples but d has {len(targets)}")
        return signal, targets

    def references_in(self, x: ArrayLike) -> Array:
        """The channels of a bank may share theirs."""
        signal = as_signals("x", x)
        if self.channels is None:
            if signal.ndim > 2:
                raise ValueError(f"x must have shape (samples, references), not {signal.shape}")
        elif signal.shape[1:2] != (self.channels,):
            if signal.shape[1:2] not in ((), (1,)):
                raise ValueError(
                    f"x must have shape (samples, {self.channels}), not {signal.shape}"
                )
            column = signal[:, None] if signal.ndim == 1 else signal
            return np.broadcast_to(column, (len(signal), self.channels, *signal.shape[2:]))
        return signal

    def shape_of(self, samples: int) -> tuple[int, ...]:
        """Of so many targets."""
        return (samples, self.channels) if self.channels else (samples,)

    def of_signals(self, x: Array, d: Array) -> Wiring:
        is_complex = "c" in (x.dtype.kind, d.dtype.kind)
        return replace(self, references=x.size // d.size, is_complex=is_complex, predicts=x is d)

    def of_weights(self, weights: Array) -> tuple[Wiring, Array]:
        """That of a linear filter with these weights, and the weights as real numbers."""
        size = weights.shape[1] if self.channels and weights.ndim == 2 else weights.size
        references, left = divmod(size - self.feedback, self.taps)
        is_complex = weights.dtype.kind == "c"
        wiring = replace(
            self,
            references=1 if left else max(references, 1),
            is_complex=is_complex,
            predicts=self.delay > 0,
        )
        return wiring, as_real(weights, is_complex)

    def require(self, x: Array, d: Array | None = None) -> None:
        """Refuse signals of another kind than this. A complex filter also takes real ones."""
        if x.size != len(x) * (self.channels or 1) * self.references:
            sizes = [*self.shape_of(0)[1:], *[self.references] * (self.references > 1)]
            wanted = "".join(f", {size}" for size in sizes) or ","
            raise ValueError(f"x must have shape (samples{wanted}), not {x.shape}")
        if not self.is_complex and (np.iscomplexobj(x) or (d is not None and np.iscomplexobj(d))):
            raise TypeError("this filter is for real numbers, not complex ones")

    @property
    def is_plain(self) -> bool:
        """Whether the inputs are a window on one signal."""
        return (self.references, self.feedback, self.is_complex) == (1, 0, False)

    @property
    def reads_signal_as_it_is(self) -> bool:
        """Whether the inputs are a window on one signal, from which no level is taken."""
        return self.is_plain and not self.keep_level

    @property
    def level_parts(self) -> int:
        """The real numbers in the level that is kept."""
        return 1 + self.is_complex if self.keep_level else 0

    @property
    def inputs(self) -> int:
        return (self.references * self.taps + self.feedback) * (1 + self.is_complex)

    @property
    def lines(self) -> Lines:
        filling = max(self.taps - 1, self.feedback) * (1 + self.is_complex)
        return Lines(filling, not self.is_complex, 0 if self.feedback else self.taps, self.predicts)

    @property
    def past_shape(self) -> tuple[int, ...]:
        return self._shape(self.delay + self.taps - 1, self.references)

    @property
    def fed_back_shape(self) -> tuple[int, ...]:
        return self._shape(self.feedback, 1)

    def _shape(self, samples: int, signals: int) -> tuple[int, ...]:
        columns = (self.channels or 1) * signals * (1 + self.is_complex)
        return (samples,) if columns == 1 else (samples, columns)

    def parts(self, signals: Array) -> Array:
        """With a real column for each real or imaginary part, as the delay lines hold them."""
        shape = self._shape(len(signals), math.prod(signals.shape[1:]) // (self.channels or 1))
        return as_real(signals, self.is_complex).reshape(shape)

    def real_targets(self, targets: Array) -> Array:
        """With a row for each real sample."""
        if not self.is_complex:
            return targets
        parts = np.stack([targets.real, targets.imag], axis=1)
        return parts.reshape(self.shape_of(2 * len(targets)))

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
        count = self.channels or 1
        rows = np.dstack([each[..., ::-1].reshape(len(each), count, -1) for each in windows])
        if self.is_complex:
            rows = as_real(np.stack([rows.conj(), 1j * rows.conj()], axis=1), True)
        return rows.reshape(-1, self.inputs)

    def shaped(self, results: tuple[Array, ...], shape: tuple[int, ...]) -> tuple[Array, ...]:
        """Outputs, errors and any steps of the real samples, for targets of that shape."""
        if not self.is_complex:
            return results
        y, e = ((each[::2] + 1j * each[1::2]).reshape(shape) for each in results[:2])
        return y, e, *(steps[::2] for steps in results[2:])


def as_real(values: Array, is_complex: bool) -> Array:
    """Real and imaginary parts in turn, if `is_complex`."""
    if not is_complex:
        return values
    values = np.ascontiguousarray(values, np.result_type(values, np.complex64))
    return values.view(values.real.dtype)
