"""A network on a tapped delay line."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastbp import _checks, limits
from fastbp.model.network import Network
from fastbp.online.base import Learner
from fastbp.online.delay_line import DelayLine
from fastbp.online.samples import as_samples, require_finite
from fastbp.online.state import Array, State, check_part
from fastbp.rules import Rule

_FINITE_IN_ANY_DTYPE = 1e38


class AdaptiveFilter(Learner):
    """An online learner whose inputs at time n are x[n − delay], x[n − delay − 1], … (`taps`).

    The delay line starts as zeros, and is kept between calls. Without `hidden` layers the filter
    is linear and by default has no `bias`, so `weights` is its impulse response. The other
    arguments are those of `Network` and `OnlineLearner`.
    """

    __module__ = "fastbp"  # the name that pickles carry
    _kind = "filter"
    _sliding = True
    _input_name = "x"

    def __init__(
        self,
        taps: int,
        hidden: Sequence[int] = (),
        delay: int = 0,
        rule: Rule | str = "nbp",
        *,
        activation: str = "tanh",
        output: str = "linear",
        bias: bool | None = None,
        seed: int = 0,
        trial: int = 0,
        weights: ArrayLike | None = None,
        dtype: DTypeLike = "float64",
    ) -> None:
        if np.ndim(hidden) != 1:
            raise TypeError(f"hidden must list the layers' sizes, such as (16,), not {hidden!r}")
        sizes = [_checks.whole_number("taps", taps, 1, limits.MAX_UNITS), *hidden, 1]
        network = Network(sizes, activation, output, len(hidden) > 0 if bias is None else bias)
        super().__init__(network, rule, seed, trial, weights, dtype)
        self._delay = _check_delay(delay)
        self._line = DelayLine.of(np.zeros(self._delay + self.taps - 1, self._dtype))

    @property
    def taps(self) -> int:
        return self._network.n_inputs

    @property
    def delay(self) -> int:
        return self._delay

    def process(
        self, x: ArrayLike, d: ArrayLike | None = None, *, step_sizes: bool = False
    ) -> tuple[Array, ...]:
        """Filter `x` to match `d`, or without `d` to predict `x` itself. Returns y and d − y.

        Each output is made before its target is seen. With `step_sizes`, a third array holds
        each sample's η in Δw = η·e·∇y.
        """
        if d is None and self._delay == 0:
            raise ValueError(
                "to predict a signal from its own past, make the filter with delay=1 or more; "
                "to match another signal, pass it as d"
            )
        signal = as_samples("x", x, 1)
        targets = signal if d is None else as_samples("d", d, 1)
        signal = signal.reshape(-1)
        with self._all_or_nothing():
            results = self._learn(signal, targets, partial(self._window, signal), step_sizes)
            self._line = self._line.extended(signal)
        return results

    def step(self, x: float, d: float | None = None) -> float:
        """`process` for one sample. Returns its output."""
        if (
            isinstance(x, float)
            and abs(x) < _FINITE_IN_ANY_DTYPE
            and (self._delay or d is not None)
        ):
            with self._lock:
                memory, end, kept = self._line
                memory[end] = x
                window = memory[end - kept : end + 1 - self._delay][::-1]
                if end + 1 < len(memory):
                    y = self._engine.step(window, x if d is None else d)
                    if y is not None:
                        self._line = DelayLine(memory, end + 1, kept)
                        return y
        return float(self.process([x], None if d is None else [d])[0].item())

    def _mark(self) -> None:
        super()._mark()
        self._marked_line = self._line

    def _undo(self) -> None:
        super()._undo()
        self._line = self._marked_line

    def _window(self, signal: Array, part: slice) -> Array:
        require_finite("x", signal, part, self._dtype)
        return self._line.followed_by(signal, part.start, part.stop + self.taps - 1)[::-1].copy()

    def _with_seed(self, seed: int, trial: int) -> AdaptiveFilter:
        network = self._network
        return AdaptiveFilter(
            self.taps,
            network.sizes[1:-1],
            self._delay,
            self._rule,
            activation=network.hidden,
            output=network.output,
            bias=network.bias,
            seed=seed,
            trial=trial,
            dtype=self._dtype,
        )

    def _header(self) -> dict[str, Any]:
        return super()._header() | {"delay": self._delay}

    def _state(self) -> State:
        with self._lock:
            return super()._state() | {"past": self._line.past.copy()}

    @classmethod
    def _restore(cls, header: dict[str, Any], state: State) -> Self:
        restored = super()._restore(header, state)
        if restored._network.n_outputs != 1:
            raise ValueError("a filter has one output")
        restored._delay = _check_delay(header["delay"])
        check_part("past", state["past"], (restored._delay + restored.taps - 1,), restored._dtype)
        restored._line = DelayLine.of(state["past"])
        return restored

    def __repr__(self) -> str:
        return f"<AdaptiveFilter of a {self._network} network, delay {self._delay}, {self._rule}>"


def _check_delay(delay: int) -> int:
    return _checks.whole_number("delay", delay, 0, limits.MAX_DELAY)
