"""Training a candidate on the folds of a table, and comparing candidates on the held-out rows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fastbp._checks import Floats
from fastbp._threads import map_in_threads, thread_count
from fastbp.batch.problem import Problem
from fastbp.batch.training import train
from fastbp.model.examples import Examples
from fastbp.model.initial import for_standardised_inputs, scale_inputs
from fastbp.model.model import Model
from fastbp.rules import Rule

_ENOUGH_HELD_ROWS = 600
# Work is rows times weights. A fold trains for _FOLD_WORK, within these bounds on its epochs.
_FOLD_WORK, _FEWEST_EPOCHS, _MOST_EPOCHS = 30_000_000, 60, 300
_WORK_WORTH_THREADS = 100_000


@dataclass(frozen=True, eq=False)
class Candidate:
    """A penalty, with each fold's input factors and weights, and each held-out row's loss."""

    penalty: float
    relevance: Sequence[Floats]
    weights: Sequence[Floats]
    losses: Floats


class Folds:
    """`problem` holds the scaled rows of `examples`, whose mean weight is 1."""

    def __init__(
        self, examples: Examples, problem: Problem, rule: Rule, seed: int, threads: int | None
    ) -> None:
        self.problem, self._rule = problem, rule
        self._weight = examples.rows.weight
        self.classifies = examples.targets.classes is not None
        n_folds = 10 if len(examples) < 50 else 5
        fold = examples.folds(n_folds, seed, examples.groups())
        # A large table says enough in fewer folds.
        used = min(max(round(_ENOUGH_HELD_ROWS * n_folds / len(fold)), 1), fold.max() + 1)
        self._held = [fold == k for k in range(used)]
        self.fresh = [fresh_weights(problem, seed, k) for k in range(used)]
        self.even = [np.ones(problem.network.n_inputs)] * used

        held_weight = np.concatenate([self._weight[held] for held in self._held])
        self._share = held_weight / held_weight.sum()
        mean = np.average(problem.y, axis=0, weights=self._weight)
        self.null = np.concatenate([self._losses(mean, k) for k in range(used)])
        work = len(fold) * problem.network.n_weights
        self._threads = thread_count(threads) if work > _WORK_WORTH_THREADS else 1
        self.epochs = min(max(_FOLD_WORK // work, _FEWEST_EPOCHS), _MOST_EPOCHS)

    def fit(
        self, penalty: float, relevance: Sequence[Floats], starts: Sequence[Floats]
    ) -> Candidate:
        train_fold = partial(self._train_fold, penalty, relevance, starts)
        folds = range(len(self._held))
        if len(folds) > 1 and self._threads > 1:
            results = map_in_threads(train_fold, folds, self._threads)
        else:
            results = [train_fold(k) for k in folds]
        weights, losses = zip(*results, strict=True)
        return Candidate(penalty, relevance, weights, np.concatenate(losses))

    def _train_fold(
        self, penalty: float, relevance: Sequence[Floats], starts: Sequence[Floats], k: int
    ) -> tuple[Floats, Floats]:
        """Starts and results are weights for the unshrunk inputs."""
        problem, network, held = self.problem, self.problem.network, self._held[k]
        fold = problem.replace(
            X=problem.X[~held] * relevance[k],
            y=problem.y[~held],
            sample_weight=None if problem.sample_weight is None else self._weight[~held],
            penalty=penalty,
            tolerance=2e-3,
            patience=10,
            max_epochs=self.epochs,
        )
        start = scale_inputs(network, starts[k], 1 / relevance[k])
        threads = self._threads if len(self._held) == 1 else 1
        run = train(fold, self._rule, weights=start, threads=threads)
        weights = scale_inputs(network, run.weights, relevance[k])
        return weights, self._losses(Model(network, weights).outputs(problem.X[held]), k)

    def _losses(self, outputs: Floats, k: int) -> Floats:
        """Squared errors; for classes the Brier score, which no single row can dominate."""
        return np.asarray(np.square(outputs - self.problem.y[self._held[k]]).sum(axis=1))

    def misses(self, candidate: Candidate) -> Floats:
        """1 for the rows whose Brier score is worse than that of a tie between two classes."""
        tie = 0.5 if self.problem.network.output == "softmax" else 0.25
        return (candidate.losses > tie).astype(np.float64)

    def mean(self, values: Floats) -> float:
        return float((self._share * values).sum())

    def beats(self, losses: Floats, others: Floats, standard_errors: float) -> bool:
        gain = self.mean(others - losses)
        error = math.sqrt(np.square(self._share * (others - losses - gain)).sum())
        return gain > max(standard_errors * error, 1e-5 * self.mean(self.null))

    def is_null(self, candidate: Candidate) -> bool:
        """Whether the penalty has left little but the mean."""
        return self.mean(np.abs(candidate.losses - self.null)) <= 0.1 * self.mean(self.null)


def fresh_weights(problem: Problem, seed: int, start: int) -> Floats:
    return for_standardised_inputs(problem.network, problem.initial_weights(seed, start))
