"""A network on tapped delay lines."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastbp import _checks
from fastbp.model.network import Network
from fastbp.online.base import Learner, check_seeding
from fastbp.online.delay_line import DelayLine
from fastbp.online.samples import as_signals, converted, require_finite
from fastbp.online.state import Array, State, check_part
from fastbp.online.wiring import Wiring, as_real
from fastbp.rules import Rule
from fastbp.rules.base import Lines

_FINITE_IN_ANY_DTYPE = 1e38
# The first call may wire the filter anew, and so replace even its engine.
_CHANGED_BY_A_CALL = (
    *("_line", "_fed_back", "_unsettled", "_wiring", "_sliding", "_lines"),
    *("_engine", "_network", "_rule", "_standardised"),
)


class AdaptiveFilter(Learner):
    """An online learner whose inputs at time n are x[n − delay], x[n − delay − 1], … (`taps`).

    With `feedback`, it also reads that many values d[n − 1], d[n − 2], … The delay lines start as
    zeros, and are kept between calls. The first signal settles how many references there are, and
    whether they are complex. Without `hidden` layers the filter is linear and by default has no
    `bias`, so `weights` is its impulse response. The other arguments are those of `Network` and
    `OnlineLearner`.
    """

    __module__ = "fastbp"  # the name that pickles carry
    _kind = "filter"
    _input_name = "x"

    def __init__(
        self,
        taps: int,
        hidden: Sequence[int] = (),
        delay: int = 0,
        rule: Rule | str = "auto",
        *,
        feedback: int = 0,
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
        wiring = Wiring(taps, delay, feedback)
        if weights is not None and not len(hidden) and not bias:
            wiring, weights = wiring.of_weights(np.asarray(weights))
        sizes = [wiring.inputs, *hidden, 1]
        network = Network(sizes, activation, output, len(hidden) > 0 if bias is None else bias)
        self._wire(wiring, _checks.float_dtype(dtype))
        super().__init__(network, rule, seed, trial, weights, dtype)
        # Until it has seen a signal, or unless its weights tell, it may yet be wired otherwise.
        self._unsettled = (seed, trial) if weights is None else None

    def _wire(self, wiring: Wiring, dtype: str) -> None:
        self._wiring, self._sliding = wiring, wiring.is_plain
        self._lines = Lines(wiring.filling, not wiring.is_complex)
        self._line = DelayLine.of(np.zeros(wiring.past_shape, dtype))
        self._fed_back = DelayLine.of(np.zeros(wiring.fed_back_shape, dtype))

    @property
    def taps(self) -> int:
        return self._wiring.taps

    @property
    def delay(self) -> int:
        return self._wiring.delay

    @property
    def feedback(self) -> int:
        return self._wiring.feedback

    @property
    def references(self) -> int:
        return self._wiring.references

    @property
    def weights(self) -> Array:
        """A copy of the flat weights. The inputs are each reference's taps, then the feedback."""
        weights = super().weights
        return weights.view(complex) if self._wiring.is_complex else weights

    def process(
        self,
        x: ArrayLike,
        d: ArrayLike | None = None,
        *,
        adapt: bool = True,
        step_sizes: bool = False,
    ) -> tuple[Array, ...]:
        """Filter `x` to match `d`, or without `d` to predict `x` itself. Returns y and d − y.

        Each output is made before its target is seen. Without `adapt`, the delay lines move and
        nothing is learnt. With `step_sizes`, a third array holds each sample's step.
        """
        if d is None and self.delay == 0:
            raise ValueError(
                "to predict a signal from its own past, make the filter with delay=1 or more; "
                "to match another signal, pass it as d"
            )
        signal = as_signals("x", x)
        targets = signal if d is None else as_signals("d", d)
        if targets.size != len(targets):
            raise ValueError(f"d must have shape (samples,), not {targets.shape}")
        if len(signal) != len(targets):
            raise ValueError(f"x has {len(signal)} samples but d has {len(targets)}")
        with self._all_or_nothing():
            wiring = self._settle(signal, targets)
            if not len(signal):  # whatever its kind
                signal, targets = np.zeros((0, wiring.references)), np.zeros(targets.shape)
            x_parts, d_parts = (wiring.parts(each) for each in (signal, targets))
            inputs_of = partial(self._inputs, x_parts, d_parts)
            real_targets = as_real(targets, wiring.is_complex)
            results = self._learn(x_parts, real_targets, inputs_of, step_sizes, adapt)
            self._line = self._line.extended(x_parts)
            if wiring.feedback:
                self._fed_back = self._fed_back.extended(d_parts)
        return wiring.shaped(results, targets.shape)

    def simulate(self, x: ArrayLike) -> Array:
        """The outputs for `x` from the present state, with its own outputs as the feedback.

        The filter stays as it is.
        """
        signal = as_signals("x", x)
        if self._wiring.is_complex and self.feedback:
            raise ValueError("only a real filter can be simulated on its own outputs")
        if not self.feedback:
            return self.copy().process(signal, np.zeros(len(signal)), adapt=False)[0]
        with self._lock:
            self._wiring.require(signal)
            y = np.zeros(len(signal), self._dtype)
            for part in self._blocks(len(y)):
                rows = self._inputs(self._wiring.parts(signal), y, part)
                if (done := self._engine.simulate(rows, self.feedback, y[part])) < len(rows):
                    raise ValueError(f"the simulation overflowed by sample {part.start + done}")
        return y

    def step(self, x: Any, d: Any = None) -> Any:
        """`process` for one sample. Returns its output."""
        delay = self._wiring.delay
        if (
            self._sliding
            and self._unsettled is None
            and isinstance(x, float)
            and abs(x) < _FINITE_IN_ANY_DTYPE
            and (delay or d is not None)
        ):
            with self._lock:
                memory, end, kept = self._line
                memory[end] = x
                window = memory[end - kept : end + 1 - delay][::-1]
                if end + 1 < len(memory):
                    y = self._engine.step(window, x if d is None else d)
                    if y is not None:
                        self._line = DelayLine(memory, end + 1, kept)
                        return y
        return self.process([x], None if d is None else [d])[0].item()

    def _settle(self, signal: Array, targets: Array) -> Wiring:
        if self._unsettled is not None and len(signal):
            if (wiring := self._wiring.of_signals(signal, targets)) != self._wiring:
                self._become(wiring, *self._unsettled)
            self._unsettled = None
        if len(signal):
            self._wiring.require(signal, targets)
        return self._wiring

    def _become(self, wiring: Wiring, seed: int, trial: int) -> None:
        network = self._network
        is_linear = len(network.layers) == 1 and network.output == "linear"
        if wiring.is_complex and (network.bias or not is_linear):
            raise ValueError("complex signals need a linear filter without a bias")
        sizes = [wiring.inputs, *network.sizes[1:]]
        self._wire(wiring, self._dtype)
        self._begin(Network(sizes, network.hidden, network.output, network.bias), seed, trial, None)

    def _mark(self) -> None:
        super()._mark()
        self._marked = {name: vars(self)[name] for name in _CHANGED_BY_A_CALL}

    def _undo(self) -> None:
        vars(self).update(self._marked)
        super()._undo()

    def _inputs(self, signal: Array, targets: Array, part: slice) -> Array:
        wiring = self._wiring
        part = wiring.samples_of(part)
        require_finite("x", signal, part, self._dtype)
        past = self._line.followed_by(signal, part.start, part.stop + wiring.taps - 1)
        if self._sliding:
            return past[::-1].copy()
        fed_back = self._fed_back.followed_by(targets, part.start, part.stop + wiring.feedback - 1)
        return converted(wiring.rows(past, fed_back), self._dtype)

    def _explain_failure(self, x: Array, d: Array, sample: int) -> Any:
        if self._wiring.is_complex:
            d, sample = d.reshape(-1, 2), sample // 2
        super()._explain_failure(x, d, sample)

    def _with_seed(self, seed: int, trial: int) -> AdaptiveFilter:
        network = self._network
        return AdaptiveFilter(
            self.taps,
            network.sizes[1:-1],
            self.delay,
            self._asked,
            feedback=self.feedback,
            activation=network.hidden,
            output=network.output,
            bias=network.bias,
            seed=seed,
            trial=trial,
            dtype=self._dtype,
        )

    def _header(self) -> dict[str, Any]:
        return super()._header() | vars(self._wiring) | {"unsettled": self._unsettled}

    def _state(self) -> State:
        with self._lock:
            lines = {"past": self._line.past.copy(), "fed_back": self._fed_back.past.copy()}
            return super()._state() | lines

    def _restore_own(self, header: dict[str, Any], state: State, network: Network) -> None:
        # Before format 3, a filter had one real reference and no feedback.
        stored: dict[str, Any] = {
            "taps": network.n_inputs,
            "feedback": 0,
            "references": 1,
            "is_complex": False,
        }
        wiring = Wiring(**{name: (stored | header)[name] for name in (*stored, "delay")})
        if (network.n_inputs, network.n_outputs) != (wiring.inputs, 1):
            raise ValueError("a filter has one output, and an input for each tap")
        dtype = _checks.float_dtype(header["dtype"])
        lines = state["past"], state.get("fed_back", np.zeros(0, dtype))
        check_part("past", lines[0], wiring.past_shape, dtype)
        check_part("fed_back", lines[1], wiring.fed_back_shape, dtype)
        self._wire(wiring, dtype)
        self._line, self._fed_back = map(DelayLine.of, lines)
        self._unsettled = None
        if unsettled := header.get("unsettled"):
            seed, trial = unsettled
            self._unsettled = check_seeding(seed, trial)

    def __repr__(self) -> str:
        return f"<AdaptiveFilter of a {self._network} network, delay {self.delay}, {self._rule}>"
