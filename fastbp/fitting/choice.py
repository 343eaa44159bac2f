"""Which model a table gets: a line, the small smooth network, or the mini-batch recipe."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

import numpy as np

from fastbp._checks import Floats
from fastbp.batch.training import Run, train
from fastbp.engine.records import Status
from fastbp.fitting import course as courses
from fastbp.fitting import line
from fastbp.fitting.course import Course
from fastbp.fitting.judge import HeldOut, Judge
from fastbp.fitting.options import FitOptions
from fastbp.fitting.recipe import Ensemble, fit_recipe
from fastbp.fitting.taming import calibrated
from fastbp.fitting.workshop import Workshop, watched_error
from fastbp.model.examples import Examples
from fastbp.model.model import Model
from fastbp.model.neighbours import as_points, evenly, nearest
from fastbp.model.network import Network
from fastbp.model.preparation import Preparation
from fastbp.model.report import Report
from fastbp.model.scaling import Scaling
from fastbp.model.splits import Splits
from fastbp.model.tails import is_lopsided

# The small network is tried up to these; its work is rows times weights.
_MOST_ROWS, _MOST_WORK = 10_000, 5_000_000
# From the first, the recipe is tried if the table looks ragged; from the second, however it looks.
_FEWEST_ROWS, _MANY_ROWS = 250, 1200
_LITTLE_UNEXPLAINED, _FEW_MISTAKES = 0.01, 0.05
_FEWEST_SUBJECTS = 100
_FLATTERY = 0.99
_PATTERN = 3.5  # standard errors
_DENSE_VALUES = 1_000_000  # the most inputs of a large table that are written out at once


@dataclass(frozen=True, eq=False)
class Chosen:
    """A trained model. `held` refers to the `examples`."""

    examples: Examples
    network: Network
    weights: Floats  # a row for each member
    preparation: Preparation
    held: HeldOut | None
    curve: Floats
    penalty: float | None
    why: str
    runs: list[Run] = field(default_factory=list)  # of full-batch training
    ensemble: Ensemble | None = None

    def model(self, report: Report | None = None) -> Model:
        weights = self.weights[0] if len(self.weights) == 1 else self.weights
        return Model(self.network, weights, preparation=self.preparation, report=report)

    def calibrated(self, options: FitOptions, outputs: Floats | None = None) -> Chosen:
        """`outputs` are those for its examples, if they are at hand. A line stays as it is."""
        if self.examples.targets.classes is not None or not (self.runs or self.ensemble):
            return self
        outputs = self.outputs() if outputs is None else outputs
        return replace(
            self,
            preparation=calibrated(self.preparation, self.examples, outputs, self.held, options),
        )

    def outputs(self) -> Floats:
        """The networks' mean for its examples, on their own scale."""
        examples = self.examples
        if self.ensemble is None:
            bare, scaled = Model(self.network, self.weights), self.preparation.scaled_inputs
            blocks = examples.blocks(_DENSE_VALUES)
            return np.concatenate([bare.outputs(scaled(block.rows.X)) for block in blocks])
        lesson = self.ensemble.lesson
        return np.asarray(
            np.mean([lesson.outputs(w, examples.index) for w in self.weights], axis=0)
        )


def choose(
    examples: Examples, options: FitOptions, penalty: float | None, effort: float = 1.0
) -> Chosen:
    """For `arranged` examples. Less `effort` is for a fit that only serves a score."""
    rows = len(examples)
    work = rows * courses.small_network(examples, options).n_weights
    large = rows >= _FEWEST_ROWS and (work > _MOST_WORK * effort or rows > _MOST_ROWS * effort)
    if options.needs_minibatches or (large and not options.needs_full_batches):
        ensemble = fit_recipe(examples, options, penalty, effort)
        why = "as the options ask" if options.needs_minibatches else "since the table is large"
        return _line_instead(examples, options, ensemble) or _of_ensemble(
            examples, ensemble, penalty, why
        )

    workshop = courses.workshop_for(examples, options, traced=True)
    course = workshop.complete_one(courses.plan_course(examples, options, workshop, penalty))
    why = "as the options ask" if options.needs_full_batches else "since the table is small"
    free = not options.needs_full_batches and options.validation is None and effort == 1
    if free and _is_ragged(course, options):
        ensemble = fit_recipe(examples, options, penalty, effort)
        small, ramped, null = _common_losses(course, ensemble, options)
        # Its checkpoints were picked on those rows, which flatters it a little.
        if ramped < _FLATTERY * small - course.is_line * courses.LINE_SHORTFALL * null:
            why = f"which left {1 - ramped / small:.0%} less held-out loss than a smooth model"
            return _of_ensemble(examples, ensemble, penalty, why)
        why = "which did better on held-out rows than ReLU networks on ramps"
    if course.is_line:
        return _of_line(course)
    return of_runs(course, train_course(course, workshop, options), options, why)


def _of_line(course: Course) -> Chosen:
    X, y, weight = course.rows
    squares = np.square(line.outputs(course.starts[0], X) - y).sum(axis=1)
    curve = np.array([[1, np.average(squares, weights=weight) / 2, math.nan]])
    network, why = course.examples.network((), "linear"), "since no network did clearly better"
    parts = course.preparation, course.held, curve, course.penalty
    return Chosen(course.examples, network, course.starts, *parts, why)


def train_course(course: Course, workshop: Workshop, options: FitOptions) -> list[Run]:
    X, y, weight = course.rows
    problem = workshop.pattern.replace(
        X=X,
        y=y,
        sample_weight=None if (weight == 1).all() else weight,
        preparation=course.preparation,
        penalty=course.penalty,
        validation=course.watched,
    )
    return [
        train(problem, workshop.rule, weights=w, threads=options.threads) for w in course.starts
    ]


def of_runs(course: Course, runs: list[Run], options: FitOptions, why: str) -> Chosen:
    if any(run.status is Status.DIVERGED for run in runs):
        raise courses.divergence(runs[0].rule)
    best = min(runs, key=watched_error)
    lead_in = course.lead_in if best is runs[0] else ()
    errors = np.concatenate([*lead_in, best.history.error / course.rows.weight.sum()])
    curve = np.column_stack([np.arange(len(errors)), errors, np.full_like(errors, math.nan)])
    if course.watched and (watched := best.history.validation_error) is not None:
        curve[-len(watched) :, 2] = watched / course.watched.weight.sum()
    weights = np.array([run.weights for run in (runs if options.average else [best])])
    parts = course.preparation, course.held, curve, course.penalty
    return Chosen(course.examples, best.problem.network, weights, *parts, why, runs)


def _of_ensemble(examples: Examples, ensemble: Ensemble, penalty: float | None, why: str) -> Chosen:
    parts = (
        ensemble.lesson.network,
        ensemble.weights,
        ensemble.lesson.preparation,
        ensemble.held,
        ensemble.curve,
    )
    return Chosen(examples, *parts, penalty, why, ensemble=ensemble)


def _line_instead(examples: Examples, options: FitOptions, ensemble: Ensemble) -> Chosen | None:
    """On the ensemble's folds. A sample of the rows is enough to judge a line by."""
    inputs, preparation = examples.columns.encoding.n_inputs, ensemble.lesson.preparation
    if ensemble.held is None or not courses.may_be_a_line(examples, options):
        return None
    chosen = np.zeros(len(examples), bool)
    chosen[evenly(_DENSE_VALUES // inputs, len(examples))] = True
    some, splits = examples.take(chosen), Splits(*(part[:, chosen] for part in ensemble.splits))
    plain = replace(some.preparation(), outputs=preparation.outputs, link=preparation.link)
    rows = plain.scaled(some.rows)
    rival = HeldOut(splits.held.nonzero()[1], ensemble.held.outputs[chosen[ensemble.held.rows]])
    judge = Judge(some, rows.y, rival.rows, options)
    course = courses.line_course(some, options, plain, rows, splits, rival, judge)
    if course is None or course.held is None:
        return None
    blocks = (course.preparation.scaled(block.rows) for block in examples.blocks(_DENSE_VALUES))
    weights = line.line_weights(np.asarray(sum(map(line.moments, blocks))), inputs, course.penalty)
    held = HeldOut(chosen.nonzero()[0][course.held.rows], course.held.outputs)
    return _of_line(course._replace(examples=examples, starts=weights[None], held=held))


def _common_losses(course: Course, ensemble: Ensemble, options: FitOptions) -> list[float]:
    """The mean loss of each and of a constant, on the rows that both held out."""
    assert course.held is not None
    assert ensemble.held is not None
    examples, preparation = course.examples, ensemble.lesson.preparation
    rows, *places = np.intersect1d(course.held.rows, ensemble.held.rows, True, True)
    small = course.held.outputs[places[0]]
    if course.is_line:  # which has no link
        small = preparation.scaled_targets(course.preparation.in_user_units(small), None)
    judge = Judge(examples, preparation.scaled_targets(examples.y, options.loss), rows, options)
    both = small, ensemble.held.outputs[places[1]]
    return [*(judge.mean(judge.losses(each)) for each in both), judge.null_loss]


def _is_ragged(course: Course, options: FitOptions) -> bool:
    """Whether there is enough left to explain, and a sign that it can be."""
    examples, held = course.examples, course.held
    if held is None or len(examples) < _FEWEST_ROWS:
        return False
    if examples.subjects is not None and len(np.unique(examples.subjects)) < _FEWEST_SUBJECTS:
        return False
    classifies = examples.targets.classes is not None
    score = Judge(examples, course.rows.y, held.rows, options).score(held.outputs)
    if not 1 - score > (_FEW_MISTAKES if classifies else _LITTLE_UNEXPLAINED):
        return False
    X = Scaling.standard(course.rows.X, examples.weight).apply(course.rows.X)
    measured = X, course.rows.y[:, : 0 if classifies else None]
    is_regular = course.preparation.encoding.plain and not any(
        is_lopsided(v).any() for v in measured
    )
    if len(examples) >= _MANY_ROWS or not is_regular:
        return True
    # Rows that are next to each other, along one input or in all, miss alike.
    X, misses = X[held.rows], course.rows.y[held.rows] - held.outputs
    misses = misses.clip(*np.array([-2, 2])[:, None] * misses.std(axis=0))
    misses -= misses.mean(axis=0)
    order = X.argsort(axis=0, kind="stable")
    products = [(misses[order[:-1]] * misses[order[1:]]).sum(axis=2)]
    probes = evenly(300, len(X))
    products.append(
        (misses[probes] * misses[nearest(as_points(X), probes, 1)[:, 0]]).sum(axis=1)[:, None]
    )
    zs = [
        (each.sum(axis=0) / np.sqrt(np.square(each).sum(axis=0) + 1e-300)).max(initial=0)
        for each in products
    ]
    return bool(max(zs) > _PATTERN)
