"""Cuts a batch of trials into parts, and keeps a bounded number of them in flight."""

from __future__ import annotations

import contextlib
import math
import os
import time
from collections.abc import Callable, Generator, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastbp._checks import Floats
from fastbp._threads import as_they_end
from fastbp._version import NUMERICS
from fastbp.engine import loader
from fastbp.engine.records import Outcomes
from fastbp.training.problem import Problem
from fastbp.training.scores import on_test_rows
from fastbp.training.setup import Setup
from fastbp.training.stepping import Stepper

if TYPE_CHECKING:
    from concurrent.futures import Executor

# These three bound a part's memory.
_MOST_TRIALS_IN_A_PART = 2**18
_MOST_WEIGHTS_IN_A_PART = 2**19  # where all its trials' weights are held at once
_MOST_VALUES_IN_A_PART = 2**21  # of its trials' own sets and records
# A part has at least this many trials for each lane, since lanes fall idle as it ends.
_TRIALS_PER_LANE = 32
# A custom rule's part has at least this many, since NumPy is fast only on many at once.
_FEWEST_CUSTOM_TRIALS = 2048
# Towards the end of a batch, parts shrink to no less than this share of their usual time.
_SHORTEST_PART = 1 / 32
# The most that one part may lower the estimate of a trial's time, lest it was lucky.
_MOST_SPEED_UP = 4
# A part counts as taking at least this long, since the clock may not have ticked.
_CLOCK_SECONDS = 1e-4


class Part(NamedTuple):
    """Consecutive trials that have ended."""

    first: int
    outcomes: Outcomes
    seconds: float  # of CPU time in training, or of a GPU's launches


def numerics() -> str:
    """A text that is equal on machines whose trials are the same, bit for bit."""
    return f"version {NUMERICS} {loader.arithmetic()}"


def require_numerics(expected: str) -> None:
    """Raise ValueError if this worker's trials would differ from those of its batch."""
    if numerics() != expected:
        raise ValueError(
            f"this batch uses numerics {expected} but a worker has {numerics()}, whose "
            "trials differ. Install one release, and set FASTBP_TARGET alike, on every machine"
        )


def run_part(
    setup: Setup, trials: range, kept_weights: int, expected_numerics: str, call: str = ""
) -> Part:
    """Train these trials, and score them. It may run in another process, or on another machine.

    `call` differs between calls, since Dask answers equal arguments with its earlier result.
    """
    require_numerics(expected_numerics)
    return train_part(setup, trials, kept_weights)


def train_part(
    setup: Setup, trials: range, kept_weights: int, stepper: Callable[..., Any] = Stepper
) -> Part:
    """`run_part`, in the process of its batch. A GPU has another `stepper`."""
    problem = setup.problem
    needed = kept_weights if problem.test is None else problem.network.n_weights
    began = time.thread_time()
    if isinstance(problem, Problem) and setup.variation is None:
        outcomes = setup.blank_outcomes(trials, needed)
        test = problem.compiled_test if setup.records_test_rows else None
        stepper(
            setup, setup.workload, outcomes, problem.max_epochs, first_trial=trials.start, test=test
        ).finish()
    else:
        from fastbp.trials.varied_trials import run_varied

        outcomes = run_varied(setup, setup.variation_at(trials), needed, stepper)
    seconds = time.thread_time() - began
    if problem.test is not None:
        outcomes.test[:] = _test_figures(setup, trials, outcomes.weights)
        outcomes = outcomes._replace(weights=outcomes.weights[:, :kept_weights].copy())
    curves = outcomes.curves
    if curves.size:  # a trial that has ended keeps its last value
        np.copyto(curves, outcomes.error[: len(curves), None], where=np.isnan(curves))
    return Part(trials.start, outcomes, seconds)


def _test_figures(setup: Setup, trials: range, weights: Floats) -> Floats:
    """The loss and the score of those trials' weights on the test rows: (trials, 2)."""
    if isinstance(setup.problem, Problem):
        return on_test_rows(setup.problem, weights)
    from fastbp.trials.stacked_trials import on_test_sets

    return on_test_sets(setup.problem, setup.variation_at(trials).numbers, weights)


def _most_trials_in_a_part(setup: Setup, kept_weights: int) -> int:
    """As many as the bounds on a part's memory allow."""
    problem = setup.problem
    network = problem.network
    own = setup.variation
    most = _MOST_TRIALS_IN_A_PART
    own_starts = own is not None and own.starts is not None
    if kept_weights or own_starts or problem.test is not None or setup.rule.is_custom:
        most = 1 + _MOST_WEIGHTS_IN_A_PART // network.n_weights
    values: float = setup.record_width
    if not isinstance(problem, Problem):
        rows = problem.rows.mean() + (problem.test.spans[:, -1].mean() if problem.test else 0)
        values += rows * (network.n_inputs + network.n_outputs)
    elif problem.batch_size and setup.rule.is_custom:
        values += len(problem.X)  # the orders of all its trials are held at once
    return min(most, 1 + int(_MOST_VALUES_IN_A_PART / max(values, 1)))


def _fewest_trials_in_a_part(setup: Setup, trials_per_worker: int) -> int:
    """Enough to run at full speed, unless that would leave workers idle."""
    workload = setup.workload
    lanes = workload.compiled.objective(workload.layout).trials_per_vector
    if setup.rule.is_custom:
        fewest = _FEWEST_CUSTOM_TRIALS
    elif workload.layout == "lanes":
        fewest = _TRIALS_PER_LANE * lanes * workload.vectors
    else:
        fewest = 1
    return min(fewest, max(trials_per_worker, lanes))


class Schedule:
    """Parts last up to about `part_seconds`, and shrink towards the end so workers end together.

    This is guided self-scheduling (Polychronopoulos and Kuck, 1987).
    """

    def __init__(
        self,
        setup: Setup,
        pending: list[range],
        kept_weights: int,
        workers: int,
        part_seconds: float,
    ) -> None:
        self._setup = setup
        self._kept_weights = kept_weights
        self._workers = workers
        self._part_seconds = part_seconds
        self._pending = pending[::-1]  # the next trials come last
        self._left = sum(map(len, pending))
        self._trial_seconds = setup.trial_seconds
        self._most = _most_trials_in_a_part(setup, kept_weights)
        self._fewest = _fewest_trials_in_a_part(setup, math.ceil(self._left / workers))

    def _next_part(self) -> range:
        """Take the next part's trials from those pending."""
        in_time = self._part_seconds / self._trial_seconds
        # All that is left for a lone worker; for many, two thirds of an equal share.
        share = self._left / (1.5 * self._workers - 0.5)
        wanted = int(min(in_time, max(share, in_time * _SHORTEST_PART)))
        size = min(max(wanted, self._fewest), self._most)
        trials = self._pending.pop()
        if len(trials) > size:
            self._pending.append(trials[size:])
        self._left -= len(trials[:size])
        return trials[:size]

    def _calls(self) -> Iterator[tuple[Any, ...]]:
        """`run_part` and its arguments, for each part. Its size is chosen as it is asked for."""
        call = os.urandom(16).hex()
        while self._pending:
            trials = self._next_part()
            yield (
                run_part,
                self._setup.for_trials(trials),
                trials,
                self._kept_weights,
                numerics(),
                call,
            )

    def run(self, executor: Executor) -> Generator[Part, None, None]:
        """Yield the parts as they end."""
        with contextlib.closing(as_they_end(executor, self._calls(), 2 * self._workers)) as parts:
            for part in parts:
                measured = max(part.seconds, _CLOCK_SECONDS) / len(part.outcomes.codes)
                self._trial_seconds = max(measured, self._trial_seconds / _MOST_SPEED_UP)
                yield part
