"""All that a fit settles before its final training: scaling, penalty, relevance and starts."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastbp._checks import Floats
from fastbp.batch.problem import Problem
from fastbp.fitting.folds import Folds
from fastbp.fitting.options import FitOptions
from fastbp.fitting.search import Search
from fastbp.fitting.workshop import Steps, Stopping, Workshop
from fastbp.model.examples import Examples
from fastbp.model.initial import scale_inputs
from fastbp.model.model import Model
from fastbp.model.preparation import Preparation
from fastbp.model.rows import Rows
from fastbp.rules import Rule, resolve_rule

# With no more distinct rows than this, a table of classes is a truth table: it is to be learnt
# whole, and no row of it can be told from the others.
_TRUTH_TABLE_ROWS = 16
_SMALL_TABLE_PENALTY = 0.01


class Course(NamedTuple):
    """The rows are scaled, and their weights and the penalty are divided by `mean_weight`."""

    preparation: Preparation
    rows: Rows
    held: Rows | None
    mean_weight: float
    penalty: float
    starts: Floats
    score: float  # on held-out rows, or NaN


def workshop_for(examples: Examples, options: FitOptions) -> Workshop:
    network = examples.network(options.hidden, options.activation)
    pattern = Problem(
        network,
        np.zeros((1, network.n_inputs)),
        np.eye(1, network.n_outputs),
        loss=examples.targets.loss,
        init="glorot",
        dtype=options.dtype,
        **final_stopping(options)._asdict(),
    )
    return Workshop(pattern, resolve_rule(options.rule), options.seed, options.threads)


def final_stopping(options: FitOptions) -> Stopping:
    # On tiles, since a lone fit's one network would fill a single lane.
    return Stopping(options.max_epochs, options.tolerance, options.patience, "tiles")


def plan_course(
    examples: Examples,
    options: FitOptions,
    workshop: Workshop,
    earlier: Model | None = None,
    unit_penalty: float | None = None,
    scored: bool = False,
) -> Steps[Course]:
    """`scored` cross-validates even a given penalty. `fit_examples` explains the rest."""
    rows, held = examples.rows.merged(), None
    mean_weight = float(rows.weight.mean())
    examples = examples.with_rows(Rows(rows.X, rows.y, rows.weight / mean_weight))
    if options.validation is not None:
        examples, held = examples.split(options.validation, options.seed)
    preparation = examples.preparation() if earlier is None else earlier.preparation
    starts = [] if earlier is None else [member.weights for member in earlier.members]
    penalty, score = unit_penalty, math.nan
    if penalty is None and options.penalty is not None:
        penalty = options.penalty / mean_weight

    rows = preparation.scaled(examples.rows)
    if (penalty is None or scored) and _can_cross_validate(examples):
        folds = Folds(examples, rows, workshop)
        if penalty is None:
            found = yield from Search(folds).best()
            penalty, starts = found.penalty, [found.weights[0]]
            if found.relevance is not folds.even:
                relevance = np.sqrt(np.square(found.relevance).mean(axis=0))
                inputs = replace(preparation.inputs, scale=preparation.inputs.scale / relevance)
                preparation = replace(preparation, inputs=inputs)
                starts = [scale_inputs(workshop.network, starts[0], 1 / relevance)]
                rows = preparation.scaled(examples.rows)
        else:
            found = yield from folds.fit(penalty, folds.even, folds.fresh)
        score = folds.score(found)
    return Course(
        preparation,
        rows,
        None if held is None else preparation.scaled(held.rows),
        mean_weight,
        _SMALL_TABLE_PENALTY if penalty is None else penalty,
        np.array([*starts, *workshop.fresh(options.starts)[len(starts) :]][: options.starts]),
        score,
    )


def divergence(rule: Rule) -> ValueError:
    return ValueError(f"training with {rule.label} diverged: lower its rate")


def _can_cross_validate(examples: Examples) -> bool:
    groups = examples.groups()
    return len(examples) > 4 if groups is None else bool(groups.max() >= _TRUTH_TABLE_ROWS)
