"""The untuned fit for every group of a table."""

from __future__ import annotations

import contextlib
import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastbp import _checks
from fastbp._checks import Floats, check_count
from fastbp._threads import as_they_end, pool_or
from fastbp.batch.scheduling import numerics, require_numerics
from fastbp.files.names import listing
from fastbp.fitting.course import divergence, final_stopping, plan_course, workshop_for
from fastbp.fitting.grouped import Batch, Grouped, no_group_fitted
from fastbp.fitting.options import FitOptions
from fastbp.fitting.workshop import Job, Steps, Tables, Workshop
from fastbp.model.examples import ClassWeight, Examples, Hidden
from fastbp.model.groups import Groups
from fastbp.model.models import Models
from fastbp.model.network import Network
from fastbp.model.preparation import Preparation
from fastbp.model.rows import Rows, check_magnitude
from fastbp.model.scaling import Scaling
from fastbp.rules import Rule

if TYPE_CHECKING:
    from concurrent.futures import Executor


class _Fitted(NamedTuple):
    """One group's result; or many, with a row of each array a group."""

    weights: Floats
    input_centre: Floats
    input_scale: Floats
    output_centre: Floats
    output_scale: Floats
    penalty: Any
    score: Any


def fit_many(
    X: Any,
    y: Any,
    task: str | None = None,
    *,
    by: Any,
    sample_weight: Any = None,
    class_weight: ClassWeight = None,
    hidden: Hidden = FitOptions.hidden,
    activation: str = FitOptions.activation,
    rule: Rule | str = FitOptions.rule,
    penalty: float | None = FitOptions.penalty,
    starts: int = FitOptions.starts,
    average: bool = FitOptions.average,
    max_epochs: int = FitOptions.max_epochs,
    tolerance: float = FitOptions.tolerance,
    patience: int = FitOptions.patience,
    validation: float | None = FitOptions.validation,
    dtype: str = FitOptions.dtype,
    seed: int = FitOptions.seed,
    threads: int | None = FitOptions.threads,
    executor: Executor | None = None,
    progress: bool = True,
) -> Models:
    """Give each group of rows the model that `fit` would.

    by: the name of a column of `X`, which is then no input; or a label for each row.
    threads, executor: as in `run_trials`. They change no result.
    progress: shows a bar, on a terminal.
    The other options are those of `fit`. The task, classes and categories are the whole table's.
    A group that cannot be fitted is named in a warning and in the result's `failures`.
    """
    options = FitOptions.among(locals())
    return fit_groups(
        Grouped.of(X, y, by, task, sample_weight), options, class_weight, executor, progress
    )


def fit_groups(
    table: Grouped,
    options: FitOptions,
    class_weight: ClassWeight,
    executor: Executor | None = None,
    progress: bool = True,
) -> Models:
    from tqdm.auto import tqdm

    network, labels = workshop_for(table.examples, options).network, table.labels
    members = options.starts if options.average else 1
    check_count("the models' weights", len(labels) * members * network.n_weights)
    n, m = network.n_inputs, network.n_outputs
    shapes = (members, network.n_weights), (n,), (n,), (m,), (m,), (), ()
    fitted = _Fitted(*(np.empty((len(labels), *shape)) for shape in shapes))
    faults = dict(table.faults)
    hidden = None if _checks.flag("progress", progress) else True
    with (
        pool_or(executor, options.threads) as (pool, workers),
        tqdm(
            total=len(labels), initial=len(faults), unit="group", leave=False, disable=hidden
        ) as bar,
    ):
        shared = replace(options, threads=1), class_weight, numerics()
        calls = ((_fit_batch, batch, *shared) for batch in table.batches(workers))
        with contextlib.closing(as_they_end(pool, calls, workers + 1)) as batches:
            for results in batches:
                for group, result in results.items():
                    if isinstance(result, str):
                        faults[group] = result
                    else:
                        for whole, part in zip(fitted, result, strict=True):
                            whole[group] = part
                bar.update(len(results))
    if len(faults) == len(labels):
        raise no_group_fitted(labels, faults)
    return _assembled(table, network, fitted, faults)


def _assembled(table: Grouped, network: Network, fitted: _Fitted, faults: dict[int, str]) -> Models:
    good = np.delete(np.arange(len(table.labels)), list(faults))
    failures = {table.labels[k]: faults[k] for k in sorted(faults)}
    if failures:
        fitted = _Fitted(*(array[good] for array in fitted))
        label, cause = next(iter(failures.items()))
        warnings.warn(
            f"no model for {len(failures):,} of {len(table.labels):,} groups: "
            f"{listing(list(failures), 5)}. In {label!r}: {cause}",
            stacklevel=4,
        )
    preparation = Preparation(
        table.examples.columns,
        table.examples.targets,
        Scaling(fitted.input_centre, fitted.input_scale),
        Scaling(fitted.output_centre, fitted.output_scale),
    )
    labels = [table.labels[k] for k in good.tolist()]
    groups = Groups(table.column, labels, failures, table.sizes[good], fitted.penalty, fitted.score)
    return Models(network, fitted.weights, "float64", preparation, groups)


def _fit_batch(
    batch: Batch, options: FitOptions, class_weight: ClassWeight, expected_numerics: str
) -> dict[int, _Fitted | str]:
    """It may run in another process, or on another machine."""
    require_numerics(expected_numerics)
    workshop, ends = workshop_for(batch.examples, options), batch.lengths.cumsum().tolist()
    fits = [
        _fit_group(batch.examples.take(slice(start, end)), options, class_weight, workshop)
        for start, end in zip([0, *ends], ends, strict=False)
    ]
    results = (str(r) if isinstance(r, ValueError) else r for r in workshop.complete(fits))
    return dict(zip(batch.groups.tolist(), results, strict=True))


def _fit_group(
    examples: Examples, options: FitOptions, class_weight: ClassWeight, workshop: Workshop
) -> Steps[_Fitted]:
    course = yield from plan_course(examples.weighed(class_weight), options, workshop, scored=True)
    count = len(course.starts)

    def for_each_start(rows: Rows) -> Tables:
        copies = rows if count == 1 else rows.take(np.tile(np.arange(len(rows.X)), count))
        return Tables(copies, np.full(count, len(rows.X), np.int64))

    for values in course.held[:2] if course.held else ():
        check_magnitude("a scaled validation row", values, options.dtype)
    trained = yield Job(
        for_each_start(course.rows),
        course.penalty,
        course.starts,
        np.ones((count, workshop.network.n_inputs)),
        final_stopping(options),
        watched=course.held and for_each_start(course.held),
    )
    if trained.diverged.any():
        raise divergence(workshop.rule)
    weights = trained.weights if options.average else trained.weights[[trained.errors.argmin()]]
    inputs, outputs = course.preparation.inputs, course.preparation.outputs
    penalty = course.penalty * course.mean_weight
    return _Fitted(
        weights, inputs.centre, inputs.scale, outputs.centre, outputs.scale, penalty, course.score
    )
