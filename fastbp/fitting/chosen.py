"""A trained model of any kind, with all that its report needs."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastbp._checks import Floats
from fastbp.batch.training import Run, train
from fastbp.engine.records import Status
from fastbp.fitting import course as courses
from fastbp.fitting import line
from fastbp.fitting.conformal import calibrate
from fastbp.fitting.course import Course
from fastbp.fitting.judge import HeldOut
from fastbp.fitting.options import FitOptions
from fastbp.fitting.recipe import Ensemble
from fastbp.fitting.taming import calibrated
from fastbp.fitting.workshop import Workshop, watched_error
from fastbp.model.examples import Examples
from fastbp.model.experience import Experience
from fastbp.model.intervals import Intervals
from fastbp.model.memory import Memory
from fastbp.model.model import Model
from fastbp.model.network import Network
from fastbp.model.preparation import Preparation
from fastbp.model.region import Region
from fastbp.model.report import Report

DENSE_VALUES = 1_000_000  # the most inputs of a large table that are written out at once


class Recalled(NamedTuple):
    memory: Memory
    held: HeldOut  # in the table's units, each with what other rows told of its value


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
    rule: str = ""  # how it was trained, in words; a line needs no training
    recalled: Recalled | None = None

    @property
    def is_line(self) -> bool:
        return not self.rule

    def model(self, report: Report | None = None, experience: Experience | None = None) -> Model:
        weights = self.weights[0] if len(self.weights) == 1 else self.weights
        memory = self.recalled.memory if self.recalled else None
        return Model(self.network, weights, "float64", self.preparation, report, experience, memory)

    def calibrated(self, options: FitOptions) -> Chosen:
        """A line stays as it is."""
        if self.examples.targets.classes is not None or self.is_line:
            return self
        preparation = calibrated(self.preparation, self.examples, self.outputs, self.held, options)
        return replace(self, preparation=preparation)

    def experience(self, given: Examples, options: FitOptions) -> Experience:
        """Of the `given` examples, it may have left some out to stop on."""
        held, intervals = self.held, Intervals.blank(given.targets)
        stopped = options.validation is not None and len(self.examples) < len(given)
        if given.targets.classes is None and (held or stopped):
            rows = self.examples.take(held.rows) if held else given.without(self.examples.index)
            seen = self.outputs_for(rows)
            unseen = held.outputs if held else seen
            intervals = calibrate(self.preparation, rows, unseen, seen, options.loss)
        return Experience(Region.of(given), intervals)

    @cached_property
    def outputs(self) -> Floats:
        return self.outputs_for(self.examples)

    def outputs_for(self, examples: Examples) -> Floats:
        """The networks' mean for those rows of its table, on their own scale."""
        if self.ensemble is None:
            bare, scaled = Model(self.network, self.weights), self.preparation.scaled_inputs
            blocks = examples.blocks(DENSE_VALUES)
            return np.concatenate([bare.outputs(scaled(block.rows.X)) for block in blocks])
        lesson = self.ensemble.lesson
        return np.asarray(
            np.mean([lesson.outputs(w, examples.index) for w in self.weights], axis=0)
        )


def of_line(course: Course) -> Chosen:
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
    return Chosen(
        course.examples, best.problem.network, weights, *parts, why, runs, rule=best.rule.label
    )


def of_ensemble(examples: Examples, ensemble: Ensemble, penalty: float | None, why: str) -> Chosen:
    parts = (
        ensemble.lesson.network,
        ensemble.weights,
        ensemble.lesson.preparation,
        ensemble.held,
        ensemble.curve,
    )
    rule = f"{ensemble.rule.label} for {ensemble.steps:,} batches of {ensemble.batch_size}"
    return Chosen(examples, *parts, penalty, why, ensemble=ensemble, rule=rule)
