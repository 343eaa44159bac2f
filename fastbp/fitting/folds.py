"""Training a candidate on the folds of a table, and comparing candidates on the held-out rows."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fastbp._checks import Floats
from fastbp.fitting.workshop import Job, Steps, Stopping, Tables, Workshop
from fastbp.model.examples import Examples
from fastbp.model.rows import Rows

_ENOUGH_HELD_ROWS = 600
# Work is rows times weights. A fold trains for _FOLD_WORK, within these bounds on its epochs.
_FOLD_WORK, _FEWEST_EPOCHS, _MOST_EPOCHS = 30_000_000, 60, 300
_TOLERANCE, _PATIENCE = 2e-3, 10


class Candidate(NamedTuple):
    """A penalty, each fold's input factors and weights, and each held-out row's results."""

    penalty: float
    relevance: Floats
    weights: Floats
    outputs: Floats
    losses: Floats
    loss: float  # their mean


class Folds:
    """`scaled` holds the rows of `examples`, whose mean weight is 1."""

    def __init__(self, examples: Examples, scaled: Rows, workshop: Workshop) -> None:
        self.network, self._targets = workshop.network, examples.targets
        self.classifies = examples.targets.classes is not None
        n_folds = 10 if len(examples) < 50 else 5
        fold = examples.folds(n_folds, workshop.seed, examples.groups())
        # A large table says enough in fewer folds.
        used = min(max(round(_ENOUGH_HELD_ROWS * n_folds / len(fold)), 1), fold.max() + 1)
        held = fold == np.arange(used)[:, None]
        self._training, self._held = (
            Tables(scaled.take(part.nonzero()[1]), part.sum(axis=1, dtype=np.int64))
            for part in (~held, held)
        )
        self.fresh, self.even = workshop.fresh(used), np.ones((used, self.network.n_inputs))

        self._share = self._held.rows.weight / self._held.rows.weight.sum()
        self.null = self._losses(
            np.einsum("i,ij->j", scaled.weight, scaled.y) / scaled.weight.sum()
        )
        self.null_loss = self.mean(self.null)
        work = len(fold) * self.network.n_weights
        self.epochs = min(max(_FOLD_WORK // work, _FEWEST_EPOCHS), _MOST_EPOCHS)

    def fit(self, penalty: float, relevance: Floats, starts: Floats) -> Steps[Candidate]:
        stopping = Stopping(self.epochs, _TOLERANCE, _PATIENCE)
        weights, _, _, outputs = yield Job(
            self._training, penalty, starts, relevance, stopping, self._held
        )
        losses = self._losses(outputs)
        # Copies, so that a slow search does not keep the results of all the others alive.
        return Candidate(
            penalty, relevance, weights.copy(), outputs.copy(), losses, self.mean(losses)
        )

    def _losses(self, outputs: Floats) -> Floats:
        """Squared errors; for classes the Brier score, which no single row can dominate."""
        return np.asarray(np.add.reduce(np.square(outputs - self._held.rows.y), axis=1))

    def misses(self, candidate: Candidate) -> Floats:
        """1 for the rows whose Brier score is worse than that of a tie between two classes."""
        tie = 0.5 if self.network.output == "softmax" else 0.25
        return (candidate.losses > tie).astype(np.float64)

    def score(self, candidate: Candidate) -> float:
        """Accuracy, or R², which a constant target does not have."""
        if self.classifies:
            found, true = map(self._targets.class_indices, (candidate.outputs, self._held.rows.y))
            return self.mean((found == true).reshape(len(true), -1).mean(axis=1))
        return 1 - candidate.loss / self.null_loss if self.null_loss else math.nan

    def mean(self, values: Floats) -> float:
        return float(np.add.reduce(self._share * values))

    def beats(self, losses: Floats, others: Floats, standard_errors: float) -> bool:
        gains = others - losses
        if (gain := self.mean(gains)) <= 1e-5 * self.null_loss:
            return False
        error = math.sqrt(np.add.reduce(np.square(self._share * (gains - gain))))
        return gain > standard_errors * error

    def is_null(self, candidate: Candidate) -> bool:
        """Whether the penalty has left little but the mean."""
        return self.mean(np.abs(candidate.losses - self.null)) <= 0.1 * self.null_loss
