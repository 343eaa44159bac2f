"""A network on tapped delay lines."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastbp import _checks
from fastbp.network.activations import OutputName, UnitName
from fastbp.network.network import Network
from fastbp.online.base import Learner, check_seeding
from fastbp.online.delay_line import DelayLine
from fastbp.online.running_mean import RunningMean
from fastbp.online.samples import converted, require_finite
from fastbp.online.state import Array, State, check_part
from fastbp.online.wiring import Wiring
from fastbp.rules import Rule
from fastbp.rules.online import BlockKalman

_FINITE_IN_ANY_DTYPE = 1e38
_KEPT_ON_UNDO = ("_lock", "_in_call", "_marked")


class AdaptiveFilter(Learner):
    """An online learner whose inputs at time n are x[n − delay], x[n − delay − 1], … (`taps`).

    With `feedback`, it also reads that many values d[n − 1], d[n − 2], … The delay lines start as
    zeros, and are kept between calls. The first signal settles how many references there are,
    whether they are complex, and whether it predicts. Without `hidden` layers the filter is linear
    and by default has no `bias`, so `weights` is its impulse response. The other arguments are
    those of `Network` and `OnlineLearner`.

    With `channels`, it is a bank of independent filters, and signals and `weights` have an axis
    for those. Channel c starts from the weights of `trial` + c.

    With `keep_level`, the output has only what varies with the references. The target's own level
    stays in the error, as a sensor's reading must when its hum is removed.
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
        channels: int | None = None,
        keep_level: bool = False,
        activation: UnitName = "tanh",
        output: OutputName = "linear",
        bias: bool | None = None,
        seed: int = 0,
        trial: int = 0,
        weights: ArrayLike | None = None,
        dtype: DTypeLike = "float64",
    ) -> None:
        if np.ndim(hidden) != 1:
            raise TypeError(f"hidden must list the layers' sizes, such as (16,), not {hidden!r}")
        wiring = Wiring(taps, delay, feedback, channels=channels, keep_level=keep_level)
        if weights is not None and not len(hidden) and not bias:
            wiring, weights = wiring.of_weights(np.asarray(weights))
        sizes = [wiring.inputs, *hidden, 1]
        network = Network(sizes, activation, output, len(hidden) > 0 if bias is None else bias)
        self._wire(wiring, _checks.float_dtype(dtype))
        super().__init__(network, rule, seed, trial, weights, dtype)
        # Until it has seen a signal, or unless its weights tell, it may yet be wired otherwise.
        self._unsettled = (seed, trial) if weights is None else None

    def _wire(self, wiring: Wiring, dtype: str) -> None:
        self._wiring, self._lines, self._channels = wiring, wiring.lines, wiring.channels
        self._line = DelayLine.of(np.zeros(wiring.past_shape, dtype))
        self._fed_back = DelayLine.of(np.zeros(wiring.fed_back_shape, dtype))
        self._level_parts = wiring.level_parts
        # Copies, since reading a property slows a short call.
        self._reads_signal_as_it_is = wiring.reads_signal_as_it_is
        self._sample_shape = wiring.past_shape[1:]
        self._mean = RunningMean(np.zeros(self._sample_shape), 0)

    def _open(self, network: Network, rule: Rule, standardised: bool) -> None:
        super()._open(network, rule, standardised)
        self._sliding = self._wiring.is_plain and not isinstance(rule, BlockKalman)

    @property
    def channels(self) -> int | None:
        return self._channels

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
    def keep_level(self) -> bool:
        return self._wiring.keep_level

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
        if d is None and self.keep_level:
            raise ValueError("keep_level is for cancelling a reference: pass the signal as d")
        is_usual = adapt is True and step_sizes is False and type(x) is np.ndarray
        if is_usual and (usual := self._process_usual(x, x if d is None else d)):
            return usual
        signal, targets = self._wiring.signals(x, d)
        with self._all_or_nothing():
            wiring = self._settle(signal, targets)
            if not len(signal):  # whatever its kind
                signal, targets = np.zeros((*targets.shape, wiring.references)), targets.real
            x_parts, d_parts = (wiring.parts(each) for each in (signal, targets))
            if wiring.keep_level:  # or a reference's own level would pass into the output
                x_parts, self._mean = self._mean.centred(x_parts)
            inputs_of = partial(self._inputs, x_parts, d_parts)
            real_targets = wiring.real_targets(targets)
            results = self._learn(x_parts, real_targets, inputs_of, step_sizes, adapt)
            self._line = self._line.extended(x_parts)
            if wiring.feedback:
                self._fed_back = self._fed_back.extended(d_parts)
        return wiring.shaped(results, targets.shape)

    def _process_usual(self, x: Any, d: Any) -> tuple[Array, Array] | None:
        """A short block of real numbers. Does nothing and returns None in any rare case.

        The general path would cost a real-time caller more than the filtering.
        """
        with self._lock:
            engine, line, shape = self._engine, self._line, x.shape
            if not (
                self._unsettled is None
                and self._reads_signal_as_it_is
                and type(d) is np.ndarray
                and x.dtype.kind in "iuf"
                and d.dtype.kind in "iuf"
                and shape == d.shape != ()
                and shape[1:] == self._sample_shape
                and 0 < (samples := shape[0]) <= self._block_size
            ):
                return None
            dtype = line.memory.dtype
            x, d = converted(x, dtype), converted(d, dtype)
            if self._wiring.delay and np.count_nonzero(np.isfinite(x)) < x.size:
                return None  # the engine has yet to read the last samples, and would not notice
            earlier, recent = self._window(x, 0, samples)
            y, e = np.empty(shape, dtype), np.empty(shape, dtype)
            noticed = engine.noticed()
            self._marked = {"_line": line}
            engine.mark()
            self._in_call = True
            try:
                done = engine.run(earlier, recent, y, d, e)
                if done == d.size and engine.noticed() == noticed:
                    self._line, self._in_call = line.extended(x), False
                    return y, e
            finally:
                if self._in_call:
                    self._undo()
                    self._in_call = False
        return None

    def simulate(self, x: ArrayLike) -> Array:
        """The outputs for `x` from the present state, with its own outputs as the feedback.

        The filter stays as it is.
        """
        signal = self._wiring.references_in(x)
        y = np.zeros(self._wiring.shape_of(len(signal)), self._dtype)
        if self._wiring.is_complex and self.feedback:
            raise ValueError("only a real filter can be simulated on its own outputs")
        if not self.feedback:
            return self.copy().process(signal, y, adapt=False)[0]
        with self._lock:
            self._wiring.require(signal)
            signal, outputs = map(self._wiring.parts, (signal, y))
            for part in self._blocks(len(y)):
                _, rows = self._inputs(signal, outputs, part)
                if (done := self._engine.simulate(rows, self.feedback, y[part])) < len(rows):
                    sample = part.start + done // (self._channels or 1)
                    raise ValueError(f"the simulation overflowed by sample {sample}")
        return y

    def step(self, x: Any, d: Any = None) -> Any:
        """`process` for one sample. Returns its output, or a bank's array of them."""
        delay = self._wiring.delay
        if (
            self._reads_signal_as_it_is
            and self._channels is None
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
                    y = self._engine.step(
                        window if self._sliding else window[:1], x if d is None else d
                    )
                    if y is not None:
                        self._line = DelayLine(memory, end + 1, kept)
                        return y
        outputs = self.process([x], None if d is None else [d])[0]
        return outputs[0] if self._channels else outputs.item()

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
        # The first call may wire the filter anew, and so replace even its engine.
        self._marked = {name: it for name, it in vars(self).items() if name not in _KEPT_ON_UNDO}

    def _undo(self) -> None:
        vars(self).update(self._marked)
        super()._undo()

    def _inputs(self, signal: Array, targets: Array, part: slice) -> tuple[Array | None, Array]:
        wiring = self._wiring
        part = wiring.samples_of(part)
        if wiring.delay or not wiring.is_plain:  # or else the engine will notice
            require_finite("x", signal, part, self._dtype)
        if self._sliding or isinstance(self._rule, BlockKalman):
            return self._window(signal, part.start, part.stop)
        past = self._line.followed_by(signal, part.start, part.stop + wiring.taps - 1)
        fed_back = self._fed_back.followed_by(targets, part.start, part.stop + wiring.feedback - 1)
        return None, converted(wiring.rows(past, fed_back), self._dtype)

    def _window(self, signal: Array, start: int, stop: int) -> tuple[Array | None, Array]:
        """The samples that the taps hold before that stretch, and those that enter them in it.

        The first are None for `BlockKalman`, which keeps them itself.
        """
        line, held = self._line, self._wiring.taps - 1
        earlier = line.followed_by(signal, start, start + held) if self._sliding else None
        return earlier, line.followed_by(signal, start + held, stop + held)

    def _explain_failure(self, x: Array, d: Array, sample: int, channel: int) -> Any:
        if self._wiring.is_complex:
            d, sample = d.reshape(-1, 2, *d.shape[1:]).swapaxes(1, -1), sample // 2
        super()._explain_failure(x, d, sample, channel)

    def _with_seed(self, seed: int, trial: int, channels: int | None = None) -> AdaptiveFilter:
        """A fresh one, or a bank of so many from that trial on."""
        network = self._network
        return AdaptiveFilter(
            self.taps,
            network.sizes[1:-1],
            self.delay,
            self._asked,
            feedback=self.feedback,
            channels=channels or self._channels,
            keep_level=self.keep_level,
            activation=network.hidden,
            output=network.output,
            bias=network.bias,
            seed=seed,
            trial=trial * (self._channels or 1),
            dtype=self._dtype,
        )

    def _header(self) -> dict[str, Any]:
        return super()._header() | vars(self._wiring) | {"unsettled": self._unsettled}

    def _state(self) -> State:
        with self._lock:
            lines = {"past": self._line.past.copy(), "fed_back": self._fed_back.past.copy()}
            mean = {
                "reference_sums": self._mean.sums,
                "reference_samples": np.array(self._mean.samples),
            }
            return super()._state() | lines | (mean if self.keep_level else {})

    def _restore_own(self, header: dict[str, Any], state: State, network: Network) -> None:
        # Before format 3, a filter had one real reference and no feedback; before 4, no channels.
        stored: dict[str, Any] = {
            "taps": network.n_inputs,
            "feedback": 0,
            "references": 1,
            "is_complex": False,
            "channels": None,
            "predicts": False,
            "keep_level": False,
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
        if wiring.keep_level:
            sums = state["reference_sums"]
            check_part("reference_sums", sums, wiring.past_shape[1:], "float64")
            samples = state["reference_samples"].item()
            self._mean = RunningMean(sums, _checks.whole_number("samples", samples, 0, 2**62))
        self._unsettled = None
        if unsettled := header.get("unsettled"):
            seed, trial = unsettled
            self._unsettled = check_seeding(seed, trial)

    def __repr__(self) -> str:
        bank = f"{self._channels:,} channels of " if self._channels else ""
        shape = f"{bank}a {self._network} network"
        return f"<AdaptiveFilter of {shape}, delay {self.delay}, {self._rule}>"
