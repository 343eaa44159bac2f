"""Runs some trials on a card, in launches short enough for Ctrl-C and for a screen."""

from __future__ import annotations

import math
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from fastbp._threads import stop_if_abandoned
from fastbp.engine import loader
from fastbp.engine.records import Feed, Outcomes
from fastbp.gpu import job
from fastbp.gpu.card import Card, CardMemoryError
from fastbp.gpu.memory import Memory, with_addresses
from fastbp.gpu.refusals import require_lanes, require_room_in_a_thread, require_test_lanes
from fastbp.gpu.source import BLOCK_THREADS, KernelSource
from fastbp.training.compiled import CompiledProblem
from fastbp.training.setup import Setup, Workload
from fastbp.training.stepping import SLICE_SECONDS

# The most that a launch may grow over the one before. The first has one evaluation.
_MOST_LAUNCH_GROWTH = 8
# The most evaluations in one, which a thread counts in 32 bits.
_MOST_BUDGET = 2**30
# The share of the card's free memory that a run may take.
_USABLE_SHARE = 0.9
# From this size on, the page faults of an array of results cost more than a thread.
_LARGE_OUTPUT_BYTES = 2**20
# The place of the count of finished trials; see engine/gpu/job.pxd.
_FINISHED = 1


@dataclass
class Stopwatch:
    """The time of some launches, which leaves out that of compiling."""

    seconds: float = 0.0


class CardStepper:
    """As `Stepper`, on a card. It keeps no history."""

    def __init__(
        self,
        card: Card,
        stopwatch: Stopwatch,
        setup: Setup,
        workload: Workload,
        outcomes: Outcomes,
        max_epochs: float,
        *,
        first_trial: int = 0,
        feed: Feed | None = None,
        test: CompiledProblem | None = None,
    ) -> None:
        require_lanes(workload, setup.rule.name)
        if test:
            require_test_lanes(test)
        source = KernelSource.of(
            workload,
            feed,
            keeps_weights=outcomes.weights.size > 0,
            records=setup.recording is not None,
            test=test,
        )
        require_room_in_a_thread(source)
        compiled = workload.compiled
        self._card = card
        self._stopwatch = stopwatch
        self._engine = loader.engine(compiled.dtype)
        self._kernel = card.load(source)
        self._count = len(outcomes.codes)
        self._threads = min(self._count, self._kernel.resident_threads)
        self._counters = np.zeros(2, np.int64)
        self._memory = memory = Memory()
        self._job = {
            "count": self._count,
            "threads": self._threads,
            "first_trial": first_trial,
            "counters": memory.input(self._counters, np.int64),
            "slots": memory.input(np.full(self._threads, -1), np.int64),
            "saved": memory.room(self._threads * source.saved_bytes),
            **job.shared_rows(memory, source, compiled, test),
            **job.training(memory, setup, compiled, max_epochs),
            **job.settings(memory, workload, feed, source.setting_names),
            **job.own_data(memory, feed),
            **job.results(memory, setup, outcomes),
            **job.records(memory, setup, outcomes),
        }

    def finish(self, log: None = None) -> None:
        """Run all the trials to their ends. Raises CardMemoryError first, if they do not fit."""
        card = self._card
        self._require_memory()
        start = card.allocate(self._memory.size)
        try:
            for area, array in self._memory.inputs:
                card.upload(array, area.address(start))
            with ThreadPoolExecutor(1) as pool:
                # The first write to new memory takes far longer than a download, so it is made
                # while the card works.
                for _, array in self._memory.outputs:
                    if array.nbytes >= _LARGE_OUTPUT_BYTES:
                        pool.submit(array.fill, 0)
                self._launch_until_done(start)
            for area, array in self._memory.outputs:
                card.download(area.address(start), array)
        finally:
            card.release(start)

    def _require_memory(self) -> None:
        card = self._card
        more_each = max(self._kernel.thread_bytes - card.reserved_thread_bytes, 0)
        needed = self._memory.size + more_each * card.most_threads
        free = card.free_bytes()
        if needed > _USABLE_SHARE * free:
            raise CardMemoryError(
                f"the GPU has {free / 1e6:,.1f} MB free, and running {self._count:,} of these "
                f"trials needs {needed / _USABLE_SHARE / 1e6:,.1f} MB. End other work on it, "
                'choose a smaller problem, or use device="cpu"'
            )

    def _launch_until_done(self, start: int) -> None:
        """`start` is the address of the run's memory."""
        card = self._card
        members = with_addresses(self._job, start)
        rows = members.pop("blocks")
        blocks = math.ceil(self._threads / BLOCK_THREADS)
        budget = 1
        while self._counters[_FINISHED] < self._count:
            stop_if_abandoned()
            packed = self._engine.pack_job(members | {"budget": budget})
            began = time.perf_counter()
            card.launch(self._kernel, blocks, packed, rows)
            seconds = max(time.perf_counter() - began, 1e-9)
            self._stopwatch.seconds += seconds
            card.reserved_thread_bytes = max(card.reserved_thread_bytes, self._kernel.thread_bytes)
            card.download(members["counters"], self._counters)
            growth = min(SLICE_SECONDS / seconds, _MOST_LAUNCH_GROWTH)
            budget = min(1 + int(budget * growth), _MOST_BUDGET)
