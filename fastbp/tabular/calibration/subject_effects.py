"""An effect for each recurring subject: a shrunk mean, like a mixed model's random intercept."""

from __future__ import annotations

import enum
import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastbp._checks import Floats
from fastbp.model.intervals import Intervals
from fastbp.model.subject_effects import SubjectEffects, with_effects
from fastbp.preprocessing.link import LOGGED
from fastbp.tabular.calibration.conformal import conformal_intervals
from fastbp.tabular.options import FitOptions
from fastbp.tabular.result import FitResult
from fastbp.tabular.scorer import HeldOut, Scorer

# The networks' prediction weighs as much as one of these numbers of a subject's rows.
_PRIORS = (0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 1000.0)


class FittedEffects(NamedTuple):
    effects: SubjectEffects
    # Predictions in the table's units, each with what the other rows told of its subject.
    held: HeldOut | None


class _Form(enum.Enum):
    """How a subject changes a prediction."""

    BLEND = "towards the mean of its targets"
    ADD = "by the mean of its residuals"
    MULTIPLY = "by the mean of its relative residuals"


def fit_subject_effects(result: FitResult, options: FitOptions) -> FittedEffects | None:
    """The effects whose form and shrinkage do best on held-out rows; None without subjects."""
    dataset = result.dataset
    columns = dataset.columns
    if columns.subjects is None:
        return None
    cell = columns.sources.index(columns.subjects)
    count = len(columns.categories[columns.subjects])
    codes = dataset.table[dataset.index, cell]
    subjects = np.where(codes >= 0, codes, count).astype(np.intp)  # the last stands for no subject
    weight = dataset.weight * (subjects < count)

    preprocessor = result.preprocessor
    held = result.held or HeldOut(np.arange(len(dataset)), result.outputs)
    predictions = preprocessor.in_user_units(held.outputs)
    scorer = Scorer(
        dataset, preprocessor.scaled_targets(dataset.y, options.loss), held.rows, options
    )
    totals = {}
    others = {}  # for each held-out row, the sums over the rows that may tell of it
    for form, values in _averaged_values(result).items():
        terms = weight[:, None] * np.column_stack([np.ones(len(dataset)), values])
        totals[form] = _sums(subjects, terms, count + 1)
        own = terms[held.rows]
        if dataset.times is not None and result.held:  # only the earlier rows are known
            own = _sums(subjects[held.rows], own, count + 1)[subjects[held.rows]]
        others[form] = totals[form][subjects[held.rows]] - own

    def corrected(form: _Form, prior: float) -> Floats:
        return with_effects(predictions, _effects(form, others[form], prior))

    def loss(choice: tuple[_Form, float]) -> float:
        return scorer.mean(scorer.losses(preprocessor.scaled_targets(corrected(*choice), None)))

    form, prior = min(itertools.product(totals, _PRIORS), key=loss)
    known = others[form][:, 0] > 1e-9
    if dataset.times is not None and not known.any():
        prior = _PRIORS[-1]  # all did alike, and the lightest would discard the networks' work
    outputs = corrected(form, prior)
    intervals = Intervals.blank(dataset.targets)
    if dataset.targets.classes is None and result.held and known.any():
        rows = dataset.take(held.rows[known])
        intervals = conformal_intervals(result, rows, outputs[None, known], options.loss)
    table = _effects(form, totals[form][:count], prior)
    effects = SubjectEffects(cell, np.arange(count, dtype=np.float64), table, intervals)
    return FittedEffects(effects, result.held and HeldOut(held.rows, outputs))


def _averaged_values(result: FitResult) -> dict[_Form, Floats]:
    """What each form averages, for the forms that keep a prediction in the targets' range."""
    y = result.dataset.y
    preprocessor = result.preprocessor
    values = {_Form.BLEND: y}
    if preprocessor.targets.classes is None and preprocessor.is_direct:
        values[_Form.ADD] = y - preprocessor.in_user_units(result.outputs)
    elif y.shape[1] == 1 and preprocessor.link[0, LOGGED]:
        predictions = np.maximum(preprocessor.in_user_units(result.outputs), 1e-300)
        values[_Form.MULTIPLY] = y / predictions - 1
    return values


def _sums(subjects: NDArray[np.intp], terms: Floats, count: int) -> Floats:
    """Each column's sum over the rows of each subject, as ``(count, columns)``."""
    return np.column_stack([np.bincount(subjects, column, count) for column in terms.T])


def _effects(form: _Form, sums: Floats, prior: float) -> Floats:
    """Rows of `SubjectEffects.effects`, from rows of a weight and then the weighted sums."""
    shrunk = sums / (sums[:, :1] + prior)
    share = shrunk[:, :1]
    means = shrunk[:, 1:]
    if form is _Form.MULTIPLY:
        return np.hstack([1 + means, np.zeros_like(means)])
    return np.hstack([1 - share if form is _Form.BLEND else np.ones_like(share), means])
