"""Mean learning curves over many seeded learners."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from fastbp import _checks, _threads, limits
from fastbp._checks import Floats
from fastbp.files.characters import printable
from fastbp.online.adaptive_filter import AdaptiveFilter
from fastbp.online.gain import gain_db
from fastbp.online.learner import OnlineLearner
from fastbp.online.samples import as_signals
from fastbp.online.state import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_Stream: TypeAlias = tuple[Any, Any]  # x, and d or None

_ROUND = 4  # jobs for each thread whose errors are held at once
_BANK_CHANNELS, _BANK_SAMPLES = 32, 1 << 18  # the most in one job


@dataclass(frozen=True, eq=False, repr=False)
class LearningCurve:
    """`mse` is each sample's squared error, averaged over the learners and outputs.

    `gains` holds each learner's gain in dB over the second half of the stream.
    """

    mse: Floats
    gains: Floats
    label: str

    @property
    def db(self) -> Floats:
        with np.errstate(divide="ignore"):
            return 10 * np.log10(self.mse)

    def plot(self, ax: Axes | None = None, label: str | None = None) -> Axes:
        """Draw the curve in dB. Pass the axes that it returns to add another."""
        from fastbp.online.plots import plot_curve

        return plot_curve(self.mse, self.label if label is None else label, ax)

    def __repr__(self) -> str:
        low, middle, high = np.quantile(self.gains, [0, 0.5, 1], method="nearest")
        return printable(
            f"<LearningCurve of {len(self.gains):,} × {self.label} over {len(self.mse):,} samples: "
            f"median gain {middle:.1f} dB ({low:.1f} to {high:.1f})>"
        )


def run_learners(
    learner: OnlineLearner | AdaptiveFilter,
    x: ArrayLike | Callable[[np.random.Generator], Any],
    d: ArrayLike | None = None,
    n: int = 100,
    *,
    seed: int = 0,
    threads: int | None = None,
) -> LearningCurve:
    """Run `n` fresh learners with the settings of `learner`, which is left as it is.

    Learner i starts from the weights of (`seed`, `trial=i`). All get the stream `x`, `d`; or `x`
    is a function that draws a stream for each from a generator, and returns the tuple (x, d), or a
    signal to predict. The result does not depend on `threads`.
    """
    if not isinstance(learner, OnlineLearner | AdaptiveFilter):
        raise TypeError(f"learner must be an OnlineLearner or an AdaptiveFilter, not {learner!r}")
    n, seed = _checks.whole_number("n", n, 1, limits.MAX_TRIALS), _checks.seed_value(seed)
    if callable(x) and d is not None:
        raise TypeError("a function that draws the stream returns d too; pass n by name")

    def draw(trial: int) -> _Stream:
        stream: Any = x(np.random.default_rng([seed, trial])) if callable(x) else (x, d)
        inputs, targets = stream if isinstance(stream, tuple) else (stream, None)
        if targets is None and isinstance(learner, OnlineLearner):
            raise TypeError("an OnlineLearner needs the targets d")
        return inputs, None if targets is inputs and isinstance(
            learner, AdaptiveFilter
        ) else targets

    def run(trials: range) -> list[tuple[Floats, float]]:
        streams = [draw(trial) if trial else first_stream for trial in trials]
        return [
            _share_and_gain(np.asarray(inputs if targets is None else targets), e, n)
            for (inputs, targets), e in zip(
                streams, _errors(learner, streams, seed, trials), strict=True
            )
        ]

    workers, first_stream = min(_threads.thread_count(threads), n), draw(0)
    size = min(_bank_size(learner, first_stream), -(-n // workers))
    mse, gains = None, np.empty(n)
    with _threads.thread_pool(workers) as pool:
        for first in range(0, n, _ROUND * workers * size):
            starts = range(first, n, size)[: _ROUND * workers]
            jobs = _threads.in_order(pool, run, [range(at, min(at + size, n)) for at in starts])
            for trial, (share, gain) in enumerate(chain.from_iterable(jobs), first):
                if mse is not None and len(share) != len(mse):
                    raise ValueError(f"streams of {len(mse)} and {len(share)} samples were drawn")
                mse = share if mse is None else mse + share
                gains[trial] = gain
    return LearningCurve(np.asarray(mse), gains, str(learner.rule))


def _bank_size(learner: OnlineLearner | AdaptiveFilter, stream: _Stream) -> int:
    if isinstance(learner, OnlineLearner) or learner.channels:
        return 1
    return max(min(_BANK_SAMPLES // (as_signals("x", stream[0]).size + 1), _BANK_CHANNELS), 1)


def _errors(
    learner: OnlineLearner | AdaptiveFilter, streams: list[_Stream], seed: int, trials: range
) -> list[Array]:
    if isinstance(learner, AdaptiveFilter) and len(trials) > 1:
        with suppress(TypeError, ValueError):  # one by one, an error names its learner
            bank = learner._with_seed(seed, trials[0], len(trials))
            return list(bank.process(*map(_as_channels, zip(*streams, strict=True)))[1].T.copy())
    errors = []
    for trial, stream in zip(trials, streams, strict=True):
        try:
            errors.append(learner._with_seed(seed, trial).process(*stream)[1])
        except ValueError as error:
            raise ValueError(f"learner {trial}: {error}") from None
    return errors


def _as_channels(signals: tuple[Any, ...]) -> Any:
    if all(each is None for each in signals):
        return None
    arrays = [as_signals("x", each) for each in signals]
    return np.stack(arrays, axis=1, dtype=arrays[0].dtype, casting="no")


def _share_and_gain(d: Array, e: Array, n: int) -> tuple[Floats, float]:
    half = len(e) // 2
    gain = gain_db(d[half:], e[half:])
    with np.errstate(over="ignore"):
        return np.square(abs(e).reshape(len(e), -1), dtype=np.float64).mean(axis=1) / n, gain
