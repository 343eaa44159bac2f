"""The recipe for larger or ragged tables: ReLU networks on ramps, trained on mini-batches.

docs/tables.md describes the method. Its constants were chosen on public tables.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastbp._checks import Floats, check_count
from fastbp._threads import map_in_threads
from fastbp.batch.minibatches import Descent, Lesson
from fastbp.fitting.course import divergence
from fastbp.fitting.judge import HeldOut, Judge
from fastbp.fitting.options import FitOptions
from fastbp.fitting.ramps import Q, Ramps, say_after
from fastbp.model.examples import Examples
from fastbp.model.initial import for_minibatches
from fastbp.model.preparation import Preparation
from fastbp.model.splits import Splits, deal, split_rows
from fastbp.rules import Rule, resolve_any_rule
from fastbp.rules.minibatch import stride_of

P = Q
P.update(
    budget=45,
    base=1200,
    pilot=0.27,
    epochs=40,
    least=1000,
    members=5,
    decay=0.1,
    mu=1,
    w1=80,
    w2=112,
    gap=1.6,
)

_CHECKPOINTS, _WARM_UP = 20, 100
_FEWEST_ROWS = 20  # of which some are held out
_USUAL_BATCH = 128
_AVERAGING = 0.02


class Lap(NamedTuple):
    """One network's training, and its state at the checkpoint of least held-out loss."""

    weights: Floats
    steps: int
    outputs: Floats  # for the held-out rows
    losses: list[float]  # of those, at each checkpoint
    scores: list[float]
    curve: Floats


class Ensemble(NamedTuple):
    lesson: Lesson
    weights: Floats  # a row for each member
    held: HeldOut | None
    splits: Splits
    curve: Floats
    scores: list[float]  # at each point of the curve
    rule: Rule
    batch_size: int
    steps: int


def fit_recipe(
    examples: Examples, options: FitOptions, penalty: float | None, effort: float = 1.0
) -> Ensemble:
    """For `arranged` examples. A short pilot weighs the inputs, and finds how long to train."""
    rows, ramps = len(examples), Ramps(examples, options)
    usual = _USUAL_BATCH * (1 if rows < 80_000 else 2 if rows < 200_000 else 4)
    batch_size = min(options.batch_size or usual, rows)
    epoch, rule = rows / batch_size, resolve_any_rule(options.rule or "nbp")
    # In steps, for all the networks together. Other batches see as many rows, within limits.
    budget = (P["budget"] * math.sqrt(rows) + P["base"]) * np.clip(
        _USUAL_BATCH / batch_size, 1 / 4, 8
    )
    budget = effort * max(budget, 3 * epoch)
    longest = min(
        max(P["epochs"] * epoch, P["least"]), budget / (1 + P["pilot"]), options.max_epochs * epoch
    )
    splits = _splits(examples, options, options.starts or P["members"])

    def school(preparation: Preparation) -> _School:
        hidden = (
            (P["w1"] if rows < 10_000 else P["w2"],) * 2
            if options.hidden is None
            else options.hidden
        )
        network = examples.network(
            hidden, options.activation or "relu", preparation.encoding.n_inputs
        )
        check_count("the networks' weights", (options.starts or 1) * network.n_weights)
        loss = options.loss_for(examples.targets)
        lesson = Lesson.of(examples, network, preparation, loss, options.quantile, options.dtype)
        return _School(examples, options, lesson, rule, batch_size, penalty)

    first, planned = school(ramps.preparation()), math.ceil(P["pilot"] * longest)
    (pilot,) = first.train(splits, 1, planned)
    steps = math.ceil(_length(pilot, planned, longest))
    moves = pilot.weights - first.start(0)
    say = say_after(first.lesson.network, first.lesson.preparation.encoding, moves)
    main = school(ramps.preparation(say))
    affordable = int((budget - planned) / max(steps, 1) + 0.2) if options.average else 1
    count = options.starts or min(max(affordable, 1), len(splits.held))

    in_time = examples.times is not None and options.validation is None
    laps = main.train(splits, 1 if in_time else count, steps)
    used, shown = min(len(laps), len(splits.held)), laps[0]
    splits = Splits(splits.training[:used], splits.held[:used])
    held = HeldOut(splits.held.nonzero()[1], np.concatenate([lap.outputs for lap in laps[:used]]))
    if in_time:  # the latest rows matter most, so they are learnt too
        laps = main.train(_no_split(rows), count, laps[0].steps)
    if not options.average:
        laps = [min(laps, key=lambda lap: min(lap.losses, default=0))]
    weights, found = np.array([lap.weights for lap in laps]), held if len(held.rows) else None
    return Ensemble(
        main.lesson,
        weights,
        found,
        splits,
        shown.curve,
        shown.scores,
        rule,
        batch_size,
        laps[0].steps,
    )


def _length(pilot: Lap, planned: int, longest: float) -> float:
    """Where the pilot overfits, several short trainings do better than a long one."""
    if pilot.losses and pilot.steps < 0.7 * planned and pilot.losses[-1] > 1.02 * min(pilot.losses):
        return min(longest, max(3 * pilot.steps, 0.4 * planned))
    return longest


def _splits(examples: Examples, options: FitOptions, most: int) -> Splits:
    rows = len(examples)
    if options.validation is not None:
        return split_rows(examples, options.validation, options.seed)
    if rows < _FEWEST_ROWS:
        return _no_split(rows)
    # Multiples of five, so that the small network holds the first fold's rows out too.
    count = 5 if rows < 2000 else 10 if rows < 20_000 else 5 * max(4, rows // 100_000)
    return deal(examples, count, min(most, count), options.seed, examples.subjects)


def _no_split(rows: int) -> Splits:
    return Splits(np.ones((1, rows), bool), np.zeros((1, rows), bool))


@dataclass(frozen=True, eq=False)
class _School:
    """Trains networks of one shape on the folds of one table."""

    examples: Examples
    options: FitOptions
    lesson: Lesson
    rule: Rule
    batch_size: int
    penalty: float | None

    def start(self, member: int) -> Floats:
        network, encoding = self.lesson.network, self.lesson.preparation.encoding
        return for_minibatches(network, encoding, self.options.seed, member)

    def train(self, splits: Splits, count: int, steps: int) -> list[Lap]:
        """Threads share out the members, or else the batches of the only one."""
        threads = self.options.threads
        if count == 1:
            return [self._lap(splits, 0, steps, threads)]
        return map_in_threads(lambda k: self._lap(splits, k, steps, 1), range(count), threads)

    def _lap(self, splits: Splits, member: int, steps: int, threads: int | None) -> Lap:
        examples, options = self.examples, self.options
        training, held = (part[member % len(part)].nonzero()[0] for part in splits)
        stride = stride_of(self.rule)._replace(averaging=min(max(_AVERAGING, 20 / (steps + 1)), 1))
        stride = stride._replace(rate=stride.rate * P["mu"])
        if self.penalty is not None:
            stride = stride._replace(penalty=self.penalty / len(training))
        elif stride.scaled:
            stride = stride._replace(decay=P["decay"])
        rows, tested = examples.index[training], examples.index[held]
        descent = Descent(
            self.lesson, rows, self.batch_size, stride, self.start(member), options.seed + member
        )
        judge = len(held) and Judge(examples, self.lesson.table.y[examples.index], held, options)

        # The rate rises, holds, and falls to nothing over the second half.
        done = np.arange(steps)
        rising, falling = (done + 1) / min(_WARM_UP, steps / 10 + 1), 2 - 2 * done / max(steps, 1)
        factors = np.minimum(rising, falling).clip(max=1)
        best, losses, scores, curve = (descent.weights, 0, descent.test(tested)[0]), [], [], []
        for part in np.array_split(factors, min(_CHECKPOINTS, steps)) if steps else ():
            training_loss = descent.advance(part, threads)
            outputs, held_loss = descent.test(tested)
            if not math.isfinite(training_loss + outputs.sum()):
                raise divergence(self.rule)
            curve.append((descent.steps / descent.epoch_steps, training_loss, held_loss))
            if judge:
                losses.append(judge.mean(judge.losses(outputs)))
                scores.append(judge.score(outputs))
            if not judge or losses[-1] == min(losses):
                best = descent.weights, descent.steps, outputs
        return Lap(*best, losses, scores, np.reshape(curve, (-1, 3)))
