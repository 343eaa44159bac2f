"""All that a full-batch fit settles before its last training: transforms, penalty and starts."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastbp._checks import Floats
from fastbp.data.dataset import Dataset
from fastbp.data.duplicates import distinct
from fastbp.data.encoding import IDENTITY, UNIT, Kind
from fastbp.data.splits import Splits, make_folds, split
from fastbp.model.model import Model
from fastbp.network.initial import scale_inputs
from fastbp.network.rows import Rows
from fastbp.preprocessing.preprocessor import Preprocessor
from fastbp.preprocessing.transforms import is_skewed, transforms_for
from fastbp.tabular.problem import FitProblem
from fastbp.tabular.scorer import HeldOut
from fastbp.tabular.training.executor import Steps
from fastbp.tabular.training.folds import Folds, Validated
from fastbp.tabular.training.search import FIRST_PENALTY, PenaltySearch

# A regression of no more rows than this is not cross-validated.
_TINY_REGRESSION = 4
# With no more distinct rows than this, a table of classes is a truth table: it is to be learnt
# whole, and no row of it can be told from the others.
_TRUTH_TABLE_ROWS = 16
# The penalty for either.
_TINY_TABLE_PENALTY = 0.01
_FOLDS = 5
# A table of fewer rows than this has twice as many folds, so that each trains on more.
_FEW_ROWS = 50
# Only as many folds are used as hold out about so many rows, and so many groups.
_ENOUGH_HELD_ROWS = 600
_ENOUGH_HELD_GROUPS = 120
# Rows in order of time say less, so they get at least so many folds.
_FEWEST_FOLDS_IN_TIME = 3
# The standard errors by which skewed inputs must do better through an asinh, to get one.
_MARGIN_FOR_SKEW = 1.0


class Plan(NamedTuple):
    """The last training of a full-batch fit. The penalty is for rows of mean weight 1."""

    dataset: Dataset
    preprocessor: Preprocessor
    rows: Rows  # of the dataset, scaled
    validation: Rows | None  # to stop on, scaled; they are not in the dataset
    penalty: float
    starts: Floats  # (starts, n_weights)
    splits: Splits | None = None
    held: HeldOut | None = None
    search_curves: tuple[Floats, ...] = ()  # the mean errors on the way to the first start


def plan_training(
    problem: FitProblem, validate: bool = False, earlier: Model | None = None
) -> Steps[Plan]:
    """The plan, with the penalty that the options give or that cross-validation finds.

    `validate` cross-validates even a given penalty. An `earlier` model of the same shape gives the
    preprocessor and the starts.
    """
    options = problem.options
    dataset = problem.dataset
    validation = None
    if options.validation is not None:
        dataset, validation = split(dataset, options.validation, options.seed)
    preprocessors = [earlier.preparation] if earlier else preprocessors_for(dataset, problem)
    plan = Plan(
        dataset,
        preprocessors[0],
        preprocessors[0].scaled(dataset.rows, options.loss),
        None,
        _TINY_TABLE_PENALTY if problem.penalty is None else problem.penalty,
        np.atleast_2d(earlier.weights) if earlier else problem.executor.fresh(1),
    )
    if (problem.penalty is None or validate) and (splits := search_splits(dataset, options.seed)):
        folds = Folds(dataset, plan.rows, splits, options, problem.executor)
        if problem.penalty is None:
            plan = yield from _searched(plan, problem, folds, preprocessors[1:])
        else:
            found = yield from folds.fit_afresh(problem.penalty)
            plan = plan._replace(splits=splits, held=HeldOut(folds.held_rows, found.outputs))
    count = options.starts or 1
    starts = np.concatenate([plan.starts, problem.executor.fresh(count)[len(plan.starts) :]])
    scaled = None if validation is None else plan.preprocessor.scaled(validation.rows, options.loss)
    return plan._replace(starts=starts[:count], validation=scaled)


def _searched(
    plan: Plan, problem: FitProblem, folds: Folds, others: list[Preprocessor]
) -> Steps[Plan]:
    """The plan with the best preprocessor, penalty and relevance of the inputs, on those folds."""
    options = problem.options
    found = yield from folds.fit_afresh(FIRST_PENALTY)
    for preprocessor in others:
        rows = preprocessor.scaled(plan.dataset.rows, options.loss)
        other_folds = Folds(plan.dataset, rows, folds.splits, options, problem.executor)
        other = yield from other_folds.fit_afresh(FIRST_PENALTY)
        if folds.scorer.beats(other.losses, found.losses, _MARGIN_FOR_SKEW):
            plan = plan._replace(preprocessor=preprocessor, rows=rows)
            folds = other_folds
            found = other
    found = yield from PenaltySearch(folds).best(found, at_full_length=options.hidden is not None)

    first_fold_weight = plan.dataset.weight[folds.splits.training[0]].sum()
    plan = plan._replace(
        penalty=found.penalty,
        starts=found.weights[:1],
        splits=folds.splits,
        held=HeldOut(folds.held_rows, found.outputs),
        search_curves=tuple(curve / first_fold_weight for curve in found.curves),
    )
    if found.relevance is not folds.equal_relevance:
        plan = _with_relevance(plan, problem, found)
    if options.afresh:
        plan = plan._replace(starts=problem.executor.fresh(1), search_curves=())
    return plan


def _with_relevance(plan: Plan, problem: FitProblem, found: Validated) -> Plan:
    """The plan with the inputs' relevance in their scaling, and its starts changed to match."""
    relevance = np.sqrt(np.square(found.relevance).mean(axis=0))
    inputs = plan.preprocessor.inputs
    preprocessor = replace(
        plan.preprocessor, inputs=replace(inputs, scale=inputs.scale / relevance)
    )
    return plan._replace(
        preprocessor=preprocessor,
        rows=preprocessor.scaled(plan.dataset.rows, problem.options.loss),
        starts=scale_inputs(problem.executor.network, plan.starts, 1 / relevance),
    )


def preprocessors_for(dataset: Dataset, problem: FitProblem) -> list[Preprocessor]:
    """One that clips any outlying inputs; then, if an input is skewed, one that evens that out."""
    standard = problem.standard_preprocessor(dataset, problem.options.loss, problem.link)
    if problem.options.is_linear:
        return [standard]
    encoding = standard.encoding
    skewed = is_skewed(standard.inputs.apply(dataset.inputs))[encoding.kinds == Kind.NUMBER]
    if not skewed.any():
        return [standard]
    clipping = encoding.transforms.copy()
    evening = encoding.transforms.copy()
    for cell in encoding.cells_of(Kind.NUMBER)[skewed]:
        clipping[cell], evening[cell] = transforms_for(dataset.rows.X[:, cell])
    found = [standard]
    if (clipping != IDENTITY).any():
        found = [standard.with_transforms(clipping, dataset.rows)]
    if evening[:, UNIT].any():
        found.append(standard.with_transforms(evening, dataset.rows))
    return found


def search_splits(dataset: Dataset, seed: int) -> Splits | None:
    """The folds on which models are compared; None for a table too small to cross-validate."""
    if dataset.targets.classes is None:
        if len(dataset) <= _TINY_REGRESSION:
            return None
    elif len(distinct(dataset.inputs)[0]) <= _TRUTH_TABLE_ROWS:
        return None
    count = 2 * _FOLDS if len(dataset) < _FEW_ROWS else _FOLDS
    used = max(round(_ENOUGH_HELD_ROWS * count / len(dataset)), 1)
    if dataset.groups is not None:
        used = max(round(_ENOUGH_HELD_GROUPS * count / len(np.unique(dataset.groups))), used)
    elif dataset.times is not None:
        used = max(used, _FEWEST_FOLDS_IN_TIME)
    return make_folds(dataset, count, min(used, count), seed, dataset.companions)
