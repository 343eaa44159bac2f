"""The members of the kernel's `Job` (engine/gpu/job.pxd), with an area in place of each address."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from fastbp.engine import loader
from fastbp.engine.records import Feed, Outcomes, Recording, Sets
from fastbp.gpu.memory import Area, Memory
from fastbp.gpu.source import KernelSource
from fastbp.training.compiled import CompiledProblem
from fastbp.training.setup import Setup, Workload

Members: TypeAlias = dict[str, Any]

_NO_FEED = Feed(np.empty(0, np.int64), {})
_NO_RECORDING = Recording((), np.empty(0, np.int32))


def shared_rows(
    memory: Memory, source: KernelSource, compiled: CompiledProblem, test: CompiledProblem | None
) -> Members:
    """The rows, unless each trial has its own. "blocks" is not a member, but an argument."""
    dtype = compiled.options.dtype
    engine = loader.engine(dtype)

    def copied(copy: Callable[..., None], problem: CompiledProblem | None, size: str) -> Area:
        rows = np.zeros(0 if source.constants["OWN_ROWS"] else source.constants[size], dtype)
        if problem and rows.size:
            copy(problem.objective("lanes"), rows)
        return memory.input(rows, dtype)

    return {
        "blocks": copied(engine.copy_packed_rows, compiled, "ROW_VECS"),
        "test_blocks": copied(engine.copy_packed_rows, test, "TEST_VECS"),
        "table": copied(engine.copy_table, compiled, "TABLE_REALS"),
        "training_rows": len(compiled.training.X),
        "validation_rows": len(compiled.validation.X) if compiled.validation else 0,
        "test_rows": len(test.training.X) if test else 0,
    }


def training(memory: Memory, setup: Setup, compiled: CompiledProblem, max_epochs: float) -> Members:
    """How trials start, what they minimise, and when they end."""
    criteria = setup.criteria(max_epochs)._asdict()
    criteria["may_restart"] = criteria.pop("restarts")
    return criteria | {
        "seed": setup.seed,
        "batch_size": compiled.batch_size or 0,
        "quantile": compiled.options.quantile or 0.5,
        "penalty": compiled.penalty,
        "recipe": memory.input(compiled.recipe()),
    }


def settings(
    memory: Memory, workload: Workload, feed: Feed | None, names: tuple[str, ...]
) -> Members:
    room = loader.engine(workload.compiled.dtype).most_rule_settings
    padding = [0] * (room - len(names))
    own = [memory.input((feed or _NO_FEED).settings.get(name)) for name in names]
    shared = [workload.kernel.settings[name] for name in names]
    return {"settings": [*shared, *padding], "own_settings": [*own, *padding]}


def own_data(memory: Memory, feed: Feed | None) -> Members:
    feed = feed or _NO_FEED
    return {
        "numbers": memory.input(feed.numbers, np.int64),
        "penalties": memory.input(feed.penalties),
        "recipes": memory.input(feed.recipes),
        "first_sizes": memory.input(feed.first_sizes),
        "starts": memory.input(feed.starts),
        "training": _sets(memory, feed.training),
        "validation": _sets(memory, feed.validation),
        "test": _sets(memory, feed.test),
    }


def _sets(memory: Memory, sets: Sets | None) -> dict[str, Area]:
    X, y, weight, spans = sets or (None, None, None, None)
    return {
        "x": memory.input(X),
        "y": memory.input(y),
        "weights": memory.input(weight),
        "spans": memory.input(spans, np.int64),
    }


def results(memory: Memory, setup: Setup, outcomes: Outcomes) -> Members:
    curves = outcomes.curves  # a trial leaves the points that it does not reach as they are
    return {
        "status": memory.output(outcomes.codes),
        "epochs": memory.output(outcomes.epochs),
        "restarts": memory.output(outcomes.restarts),
        "error": memory.output(outcomes.error),
        "weights": memory.output(outcomes.weights),
        "curves": memory.output(curves, memory.input(curves)),
        "curve_epochs": memory.input(setup.curve_epochs if curves.size else None, np.int32),
        "curve_trials": len(curves),
        "curve_points": curves.shape[1],
    }


def records(memory: Memory, setup: Setup, outcomes: Outcomes) -> Members:
    problem = setup.problem
    recording = setup.recording or _NO_RECORDING
    engine = loader.engine(problem.dtype)
    columns, width = engine.record_columns(recording, problem.network.n_weights)
    return {
        "records": memory.output(outcomes.records),
        "record_epochs": memory.input(np.append(recording.epochs, np.inf), problem.dtype),
        "record_width": width,
        "columns": columns,
    }
