"""The small network's shape and rule, and its last training on all rows at once."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fastbp.data.dataset import Dataset
from fastbp.engine.records import Status
from fastbp.network.activations import UnitName
from fastbp.network.network import Network
from fastbp.network.rows import Rows, check_magnitude
from fastbp.rules import resolve_rule
from fastbp.tabular.full_batch.planning import Plan
from fastbp.tabular.options import FitOptions
from fastbp.tabular.problem import FitProblem
from fastbp.tabular.result import FitResult, curve_of
from fastbp.tabular.training.executor import (
    Job,
    JobExecutor,
    Steps,
    Stopping,
    Tables,
    divergence,
    watched_error,
)
from fastbp.training.options import TrainingOptions
from fastbp.training.run import Run, train

HIDDEN_UNITS = 32
_ACTIVATION: UnitName = "tanh"
_RULE = "lbfgs"


def small_network(dataset: Dataset, options: FitOptions) -> Network:
    """The shape that the options ask for, or else the default."""
    hidden = (HIDDEN_UNITS,) if options.hidden is None else options.hidden
    return dataset.network(hidden, options.activation or _ACTIVATION)


def executor_for(
    dataset: Dataset, options: FitOptions, network: Network | None = None, alone: bool = True
) -> JobExecutor:
    """An executor for the small network or the given one. If not `alone`, it serves many fits."""
    shared = TrainingOptions.checked(
        network or small_network(dataset, options),
        loss=options.loss_for(dataset.targets),
        quantile=options.quantile,
        init="glorot",
        dtype=options.dtype,
        **_final_stopping(options)._asdict(),
    )
    unused = alone and options.needs_minibatches  # whose rule may take no full batches
    rule = resolve_rule(_RULE if unused else options.rule or _RULE)
    return JobExecutor(shared, rule, options.seed, options.threads, traced=alone)


def train_plan(plan: Plan, problem: FitProblem) -> Steps[FitResult]:
    """The trained networks. A lone fit keeps its runs, and those of groups share the lanes."""
    if problem.executor.traced:
        return result_of_runs(plan, start_runs(plan, problem), problem.options)
    return (yield from _train_in_lanes(plan, problem))


def start_runs(plan: Plan, problem: FitProblem) -> list[Run]:
    """A run from each of the plan's starts."""
    executor = problem.executor
    rows = executor.problem(plan.rows, plan.penalty, plan.validation, plan.preprocessor)
    threads = problem.options.threads
    return [train(rows, executor.rule, weights=start, threads=threads) for start in plan.starts]


def result_of_runs(plan: Plan, runs: Sequence[Run], options: FitOptions) -> FitResult:
    """Their average, or the best of them, with the learning curve of the best."""
    if any(run.status is Status.DIVERGED for run in runs):
        raise divergence(runs[0].rule)
    best = min(runs, key=watched_error)
    earlier = plan.search_curves if best is runs[0] else ()
    curve = curve_of(np.concatenate([*earlier, best.history.error / plan.rows.weight.sum()]))
    if plan.validation and (errors := best.history.validation_error) is not None:
        curve[-len(errors) :, 2] = errors / plan.validation.weight.sum()
    return FitResult(
        plan.dataset,
        best.problem.network,
        np.array([run.weights for run in (runs if options.average else [best])]),
        plan.preprocessor,
        plan.held,
        curve,
        plan.penalty,
        best.rule.label,
        runs=runs,
    )


def _train_in_lanes(plan: Plan, problem: FitProblem) -> Steps[FitResult]:
    """The bits of `start_runs`, by one job for the executor, and without a learning curve."""
    executor = problem.executor
    count = len(plan.starts)
    if plan.validation:
        for values in (plan.validation.X, plan.validation.y):
            check_magnitude("a scaled validation row", values, problem.options.dtype)
    tables = _copies(plan.rows, count)
    trained = yield Job(
        tables,
        plan.penalty,
        plan.starts,
        np.ones((count, executor.network.n_inputs)),
        _final_stopping(problem.options),
        tested=tables,
        watched=plan.validation and _copies(plan.validation, count),
    )
    if trained.diverged.any():
        raise divergence(executor.rule)
    kept = slice(None) if problem.options.average else [trained.errors.argmin()]
    return FitResult(
        plan.dataset,
        executor.network,
        trained.weights[kept],
        plan.preprocessor,
        plan.held,
        np.empty((0, 3)),
        plan.penalty,
        executor.rule.label,
        known_outputs=trained.outputs.reshape(count, len(plan.dataset), -1)[kept].mean(axis=0),
    )


def _copies(rows: Rows, count: int) -> Tables:
    """So many tables, each of which holds those rows."""
    length = len(rows.X)
    repeated = rows if count == 1 else rows.take(np.tile(np.arange(length), count))
    return Tables(repeated, np.full(count, length, np.int64))


def _final_stopping(options: FitOptions) -> Stopping:
    # On tiles, since a lone fit's one network would fill a single lane.
    return Stopping(options.max_epochs, options.tolerance, options.patience, "tiles")
