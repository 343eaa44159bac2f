"""The untuned fit for every group of a table."""

from __future__ import annotations

import contextlib
import math
import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastbp import _checks
from fastbp._checks import Floats, check_count
from fastbp._threads import as_they_end, pool_or
from fastbp.batch.scheduling import numerics, require_numerics
from fastbp.files.names import listing
from fastbp.fitting import line
from fastbp.fitting.conformal import calibrate
from fastbp.fitting.course import (
    Course,
    arranged,
    divergence,
    final_stopping,
    plan_course,
    workshop_for,
)
from fastbp.fitting.grouped import Batch, Grouped, no_group_fitted
from fastbp.fitting.options import FitOptions
from fastbp.fitting.scores import held_out_score
from fastbp.fitting.taming import calibrated, wild_rows, without_coded_targets
from fastbp.fitting.workshop import Job, Steps, Tables, Workshop
from fastbp.model.examples import ClassWeight, Examples, Hidden
from fastbp.model.experience import Experience
from fastbp.model.groups import Groups
from fastbp.model.intervals import Intervals
from fastbp.model.models import Models
from fastbp.model.network import Network
from fastbp.model.preparation import Preparation
from fastbp.model.region import Region
from fastbp.model.rows import Rows, check_magnitude
from fastbp.model.scaling import Scaling
from fastbp.rules import Rule

if TYPE_CHECKING:
    from concurrent.futures import Executor


class _Fitted(NamedTuple):
    """One group's result."""

    weights: Floats
    penalty: float
    score: float
    preparation: tuple[Floats, ...]
    experience: Experience

    @property
    def arrays(self) -> tuple[Any, ...]:
        return *self[:3], *self.preparation, *self.experience.arrays


def fit_many(
    X: Any,
    y: Any,
    task: str | None = None,
    *,
    by: Any,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    class_weight: ClassWeight = None,
    loss: str | None = None,
    quantile: float | None = None,
    hidden: Hidden | None = None,
    activation: str | None = None,
    rule: Rule | str | None = None,
    penalty: float | None = None,
    starts: int | None = None,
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
    """Give each group of rows the small network or the line that `fit` would.

    by: the name of a column of `X`, which is then no input; or a label for each row.
    threads, executor: as in `run_trials`. They change no result.
    progress: shows a bar, on a terminal.
    The other options are those of `fit`. The task, classes and categories are the whole table's.
    A group that cannot be fitted is named in a warning and in the result's `failures`.
    """
    options = FitOptions.among(locals())
    return fit_groups(
        Grouped.of(X, y, by, options.task(task), sample_weight, groups, time),
        options,
        class_weight,
        executor,
        progress,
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
    members = (options.starts or 1) if options.average else 1
    check_count("the models' weights", len(labels) * members * network.n_weights)
    examples = table.examples
    scalings = (Scaling.identity(size) for size in (network.n_inputs, network.n_outputs))
    plain = Preparation.plain(examples.columns, examples.targets, *scalings)
    blank = _Fitted(
        np.empty((members, network.n_weights)), 0.0, 0.0, plain.arrays, Experience.blank(plain)
    )
    fitted = [np.empty((len(labels), *a.shape), a.dtype) for a in map(np.asarray, blank.arrays)]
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
                        for whole, part in zip(fitted, result.arrays, strict=True):
                            whole[group] = part
                bar.update(len(results))
    if len(faults) == len(labels):
        raise no_group_fitted(labels, faults)
    return _assembled(table, network, plain, fitted, faults)


def _assembled(
    table: Grouped,
    network: Network,
    plain: Preparation,
    fitted: list[Floats],
    faults: dict[int, str],
) -> Models:
    good = np.delete(np.arange(len(table.labels)), list(faults))
    failures = {table.labels[k]: faults[k] for k in sorted(faults)}
    if failures:
        fitted = [array[good] for array in fitted]
        label, cause = next(iter(failures.items()))
        warnings.warn(
            f"no model for {len(failures):,} of {len(table.labels):,} groups: "
            f"{listing(list(failures), 5)}. In {label!r}: {cause}",
            stacklevel=4,
        )
    weights, penalties, scores, *arrays = fitted
    labels = [table.labels[k] for k in good.tolist()]
    groups = Groups(table.column, labels, failures, table.sizes[good], penalties, scores)
    count = len(plain.arrays)
    preparation, experience = (
        plain.with_arrays(*arrays[:count]),
        Experience.of_arrays(arrays[count:]),
    )
    return Models(network, weights, "float64", preparation, groups, experience)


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
    examples, mean_weight = arranged(examples.weighed(class_weight))
    penalty = None if options.penalty is None else options.penalty / mean_weight
    region, examples = Region.of(examples), without_coded_targets(examples)
    course, weights, outputs = yield from _train_group(examples, options, penalty, workshop)
    wild = wild_rows(course.preparation, course.examples, outputs, course.held, options)
    if wild is not None:
        examples = examples.without(course.examples.index[wild])
        course, weights, outputs = yield from _train_group(examples, options, penalty, workshop)
    examples, preparation, held, score = course.examples, course.preparation, course.held, math.nan
    if not course.is_line:
        preparation = calibrated(preparation, examples, outputs, held, options)
    intervals = None
    if held is not None:
        rows = examples.take(held.rows)
        score = held_out_score(rows, preparation.in_user_units(held.outputs), options)
        if rows.targets.classes is None:
            intervals = calibrate(preparation, rows, held.outputs, outputs[held.rows], options.loss)
    return _Fitted(
        weights,
        course.penalty * mean_weight,
        score,
        preparation.arrays,
        Experience(region, intervals or Intervals.blank(examples.targets)),
    )


def _train_group(
    examples: Examples, options: FitOptions, penalty: float | None, workshop: Workshop
) -> Steps[tuple[Course, Floats, Floats]]:
    """Its course, its members' weights, and their mean output for the course's rows."""
    course = yield from plan_course(examples, options, workshop, penalty, scored=True)
    if course.is_line:
        (weights,) = course.starts
        return (
            course,
            line.as_hidden_units(workshop.network, weights),
            line.outputs(weights, course.rows.X),
        )
    count = len(course.starts)

    def for_each_start(rows: Rows) -> Tables:
        copies = rows if count == 1 else rows.take(np.tile(np.arange(len(rows.X)), count))
        return Tables(copies, np.full(count, len(rows.X), np.int64))

    for values in course.watched[:2] if course.watched else ():
        check_magnitude("a scaled validation row", values, options.dtype)
    trained = yield Job(
        tables := for_each_start(course.rows),
        course.penalty,
        course.starts,
        np.ones((count, workshop.network.n_inputs)),
        final_stopping(options),
        tested=tables,
        watched=course.watched and for_each_start(course.watched),
    )
    if trained.diverged.any():
        raise divergence(workshop.rule)
    kept = slice(None) if options.average else [trained.errors.argmin()]
    return (
        course,
        trained.weights[kept],
        trained.outputs.reshape(count, len(course.rows.X), -1)[kept].mean(axis=0),
    )
