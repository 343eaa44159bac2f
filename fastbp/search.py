"""Choosing the penalty, and the relevance of each input, by cross-validation.

docs/tables.md describes the method. Its constants were chosen on public and generated tables.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fastbp._checks import Floats
from fastbp._threads import map_in_threads
from fastbp.model import Model
from fastbp.network import Network
from fastbp.problem import Problem
from fastbp.rules import Rule
from fastbp.supervised import Examples
from fastbp.training import train

# Penalties, for rows of mean weight 1.
_FIRST, _LIGHT, _LIGHTEST, _HEAVIEST = 3.0, 0.03, 1e-4, 1e3
_STEP = math.sqrt(10)
# The standard errors by which a candidate must win: for a lighter penalty, for uneven inputs,
# and to count as a finding.
_SLIGHTLY, _FIRMLY, _CLEARLY = 0.5, 1.5, 2.0

_ENOUGH_HELD_ROWS = 600
_RELEVANCE_ROUNDS = 3
_LEAST_RELEVANCE = 0.02
# Work is rows times weights. A fold trains for _FOLD_WORK, within these bounds on its epochs.
_FOLD_WORK, _FEWEST_EPOCHS, _MOST_EPOCHS = 30_000_000, 60, 300
_THOROUGH_EPOCHS = 1000
_WORK_WORTH_THREADS = 100_000


@dataclass(frozen=True, eq=False)
class Candidate:
    """A penalty, with each fold's input factors and weights, and each held-out row's loss."""

    penalty: float
    relevance: Sequence[Floats]
    weights: Sequence[Floats]
    losses: Floats


class Search:
    """A walk over penalties, in which each fold's network carries on from its last weights.

    `problem` holds the scaled rows of `examples`, whose mean weight is 1.
    """

    def __init__(
        self, examples: Examples, problem: Problem, rule: Rule, seed: int, threads: int | None
    ) -> None:
        self._problem, self._rule, self._threads = problem, rule, threads
        self._weight = examples.weight
        self._classifies = examples.targets.classes is not None
        n_folds = 10 if len(examples) < 50 else 5
        fold = examples.folds(n_folds, seed, examples.groups())
        # A large table says enough in fewer folds.
        used = min(max(round(_ENOUGH_HELD_ROWS * n_folds / len(fold)), 1), fold.max() + 1)
        self._held = [fold == k for k in range(used)]
        self._fresh = [first_weights(problem, seed, k) for k in range(used)]
        self._even = [np.ones(problem.network.n_inputs)] * used

        held_weight = np.concatenate([self._weight[held] for held in self._held])
        self._share = held_weight / held_weight.sum()
        mean = np.average(problem.y, axis=0, weights=self._weight)
        self._null = np.concatenate([self._losses(mean, k) for k in range(used)])
        self._work = len(fold) * problem.network.n_weights
        self._epochs = min(max(_FOLD_WORK // self._work, _FEWEST_EPOCHS), _MOST_EPOCHS)

    def best(self) -> Candidate:
        best = self._walk(self._try(_FIRST, self._even, self._fresh))
        if best.penalty > 3 * _LIGHT and self._mean(best.losses) > self._mean(self._null) / 2:
            best = self._seek_detail(best)
        return self._focus(best) if self._problem.network.n_inputs > 1 else best

    def _walk(self, first: Candidate) -> Candidate:
        """Lighten the penalty while that helps; if it never clearly did, try heavier ones."""
        tried = [first]
        while tried[-1].penalty > _LIGHTEST:
            tried.append(self._step(tried[-1], 1 / _STEP))
            if not self._beats(tried[-1].losses, tried[-2].losses, _SLIGHTLY):
                break
        heaviest = first
        while heaviest.penalty < _HEAVIEST and not self._is_null(heaviest):
            best = self._smoothest(tried)
            if best is not heaviest and self._beats(best.losses, self._null, _CLEARLY):
                break
            heaviest = self._step(heaviest, _STEP)
            tried.append(heaviest)
        return self._smoothest(tried)

    def _smoothest(self, tried: list[Candidate]) -> Candidate:
        """The heaviest penalty that cross-validation cannot tell from the best."""
        if self._classifies:  # a faint signal barely moves the loss, yet it decides labels
            tried = [each for each in tried if not self._is_null(each)] or tried
        best = min(tried, key=lambda each: self._mean(each.losses))
        close = [each for each in tried if not self._beats(best.losses, each.losses, _SLIGHTLY)]
        return max(close, key=lambda each: each.penalty)

    def _seek_detail(self, smooth: Candidate) -> Candidate:
        """Jump to a light penalty: waves and spirals lie beyond a plateau that ends the walk."""
        usual = self._epochs
        if not self._beats(smooth.losses, self._null, _CLEARLY):
            self._epochs = _THOROUGH_EPOCHS
        light = self._try(_LIGHT, self._even, self._fresh)
        if self._beats(light.losses, smooth.losses, _CLEARLY):
            return self._walk(light)
        if self._classifies and self._beats(self._misses(light), self._misses(smooth), _CLEARLY):
            return light
        self._epochs = usual
        return smooth

    def _focus(self, best: Candidate) -> Candidate:
        """Shrink the inputs that the network makes little use of, while that helps."""
        for _ in range(_RELEVANCE_ROUNDS):
            relevance = [_relevance(self._problem.network, weights) for weights in best.weights]
            focused = self._try(best.penalty, relevance, best.weights)
            if not self._beats(focused.losses, best.losses, _FIRMLY):
                break
            best = focused
        return best

    def _step(self, last: Candidate, factor: float) -> Candidate:
        # A share of the first weights revives the units that the last penalty silenced.
        starts = [old + 0.1 * new for old, new in zip(last.weights, self._fresh, strict=True)]
        return self._try(last.penalty * factor, last.relevance, starts)

    def _try(
        self, penalty: float, relevance: Sequence[Floats], starts: Sequence[Floats]
    ) -> Candidate:
        train_fold = partial(self._train_fold, penalty, relevance, starts)
        folds = range(len(self._held))
        if len(folds) > 1 and self._work > _WORK_WORTH_THREADS and self._threads != 1:
            results = map_in_threads(train_fold, folds, self._threads)
        else:
            results = [train_fold(k) for k in folds]
        weights, losses = zip(*results, strict=True)
        return Candidate(penalty, relevance, weights, np.concatenate(losses))

    def _train_fold(
        self, penalty: float, relevance: Sequence[Floats], starts: Sequence[Floats], k: int
    ) -> tuple[Floats, Floats]:
        """Starts and results are weights for the unshrunk inputs."""
        problem, network, held = self._problem, self._problem.network, self._held[k]
        fold = problem.replace(
            X=problem.X[~held] * relevance[k],
            y=problem.y[~held],
            sample_weight=None if problem.sample_weight is None else self._weight[~held],
            penalty=penalty,
            tolerance=2e-3,
            patience=10,
            max_epochs=self._epochs,
        )
        start = scale_inputs(network, starts[k], 1 / relevance[k])
        threads = self._threads if len(self._held) == 1 else 1
        run = train(fold, self._rule, weights=start, threads=threads)
        weights = scale_inputs(network, run.weights, relevance[k])
        return weights, self._losses(Model(network, weights).outputs(problem.X[held]), k)

    def _losses(self, outputs: Floats, k: int) -> Floats:
        """Squared errors; for classes the Brier score, which no single row can dominate."""
        return np.asarray(np.square(outputs - self._problem.y[self._held[k]]).sum(axis=1))

    def _misses(self, candidate: Candidate) -> Floats:
        """1 for the rows whose Brier score is worse than that of a tie between two classes."""
        tie = 0.5 if self._problem.network.output == "softmax" else 0.25
        return (candidate.losses > tie).astype(np.float64)

    def _mean(self, values: Floats) -> float:
        return float((self._share * values).sum())

    def _beats(self, losses: Floats, others: Floats, standard_errors: float) -> bool:
        gain = self._mean(others - losses)
        error = math.sqrt(np.square(self._share * (others - losses - gain)).sum())
        return gain > max(standard_errors * error, 1e-5 * self._mean(self._null))

    def _is_null(self, candidate: Candidate) -> bool:
        """Whether the penalty has left little but the mean."""
        return self._mean(np.abs(candidate.losses - self._null)) <= 0.1 * self._mean(self._null)


def first_weights(problem: Problem, seed: int, start: int) -> Floats:
    """The problem's Glorot weights, with the first layer sized for standardised inputs.

    It is steeper where few inputs must carry all the detail, and its biases are wide enough to
    give the units even as well as odd shapes.
    """
    weights, layer = problem.initial_weights(seed, start), problem.network.layers[0]
    spread = 0.7 * max(1 / math.sqrt(layer.inputs), 2 / layer.inputs)
    bias_spread = max(spread, 0.7)
    weights[: layer.n_weights] *= bias_spread * math.sqrt((layer.inputs + layer.units) / 2)
    return scale_inputs(problem.network, weights, spread / bias_spread)


def scale_inputs(network: Network, weights: Floats, factors: Floats | float) -> Floats:
    """The weights, with those on each input multiplied by its factor."""
    layer, scaled = network.layers[0], weights.copy()
    scaled[: layer.n_weights].reshape(layer.units, -1)[:, : layer.inputs] *= factors
    return scaled


def _relevance(network: Network, weights: Floats) -> Floats:
    """A factor for each input, of mean square about 1, that follows the weights on it."""
    squares = np.square(network.unflatten(weights)[0][0]).sum(axis=0)
    return np.asarray(np.sqrt(squares / (squares.mean() or 1)) + _LEAST_RELEVANCE)
