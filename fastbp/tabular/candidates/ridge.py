"""A line by ridge regression, for the tables that it fits as well as a network."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from fastbp._checks import Floats
from fastbp.data.dataset import Dataset
from fastbp.data.splits import Splits
from fastbp.network.network import Network
from fastbp.network.rows import Rows
from fastbp.preprocessing import link as links
from fastbp.preprocessing.neighbours import evenly
from fastbp.preprocessing.preprocessor import Preprocessor, output_scaling
from fastbp.tabular.candidates.base import Candidate, Contest, Proposal, no_steps
from fastbp.tabular.full_batch.runs import HIDDEN_UNITS
from fastbp.tabular.problem import FitProblem
from fastbp.tabular.result import DENSE_VALUES, FitResult
from fastbp.tabular.scorer import HeldOut
from fastbp.tabular.training.executor import Steps

# Its work grows with the cube of the inputs.
_MOST_INPUTS = 400
_PENALTIES = np.array([1e-9, *10 ** np.arange(-2, 4.1, 0.5)])
# A line does as well as a network if its R² is less than this behind...
_SHORTFALL = 0.001
# ...and the network's lead is within so many standard errors.
_MARGIN = 2.5
# A net input at which tanh is a line, to twelve digits.
_TINY_INPUT = 1e-6
# Results are rounded to so many decimals, since the last bits differ between builds of LAPACK.
_DECIMALS = 8


class Ridge(Candidate):
    """It is linear in the table's own numbers, without transforms or a link."""

    def applies(self, problem: FitProblem, best: Proposal | None) -> bool:
        return (
            best is not None
            and problem.loss == "squared"
            and problem.options.leaves_the_shape
            and problem.dataset.encoding.n_inputs <= _MOST_INPUTS
            and problem.dataset.targets.count <= HIDDEN_UNITS  # for `as_hidden_units`
        )

    def propose(self, problem: FitProblem, best: Proposal | None) -> Steps[Proposal | None]:
        assert best is not None
        return no_steps(_validated_line(problem, best))

    def wins(self, contest: Contest) -> bool:
        scorer = contest.scorer
        shortfall = scorer.mean(contest.losses - contest.rival_losses)
        if shortfall > _SHORTFALL * scorer.null_loss:
            return False
        return not scorer.beats(contest.rival_losses, contest.losses, _MARGIN)

    def reason(self, problem: FitProblem, contest: Contest | None) -> str:
        return "since no network did clearly better"


def _validated_line(problem: FitProblem, best: Proposal) -> Proposal | None:
    """A line on the folds of `best`, or None if it cannot win. A sample is enough to judge it."""
    assert best.splits is not None
    dataset = problem.dataset
    chosen = evenly(DENSE_VALUES // dataset.encoding.n_inputs, len(dataset))
    sample = dataset if len(chosen) == len(dataset) else dataset.take(chosen)
    splits = Splits(best.splits.training[:, chosen], best.splits.held[:, chosen])
    preprocessor = problem.standard_preprocessor(sample)
    if sample is not dataset:  # contests need the targets on the scale of all the rows
        scaling = output_scaling(dataset, None, preprocessor.link)
        preprocessor = replace(preprocessor, outputs=scaling)
    rows = preprocessor.scaled(sample.rows)
    if not splits.held.any():
        return None
    logged = problem.link[:, links.LOGGED] != 0
    penalty, outputs = _cross_validate(rows, splits)
    if (preprocessor.in_user_units(outputs)[:, logged] <= 0).any():
        return None
    held = HeldOut(chosen[splits.held.nonzero()[1]], outputs)

    def train() -> Steps[FitResult]:
        return no_steps(_fitted_line(dataset, preprocessor, penalty, held))

    return Proposal(preprocessor, best.splits, held, penalty, train)


def _cross_validate(rows: Rows, splits: Splits) -> tuple[float, Floats]:
    """The penalty of least squared error on the held-out rows, and their outputs under it."""
    left_out = np.array([_moments(rows.take(~training)) for training in splits.training])
    lines = _ridge(_moments(rows) - left_out, rows.X.shape[1], _PENALTIES)
    by_fold = [
        rows.X[held] @ slopes + intercepts[:, None]
        for held, slopes, intercepts in zip(splits.held, *lines, strict=True)
    ]
    outputs = np.concatenate(by_fold, axis=1)  # (penalties, held-out rows, targets)
    held_rows = rows.take(splits.held.nonzero()[1])
    losses = np.square(outputs - held_rows.y).sum(axis=2) @ held_rows.weight
    best = losses.astype(np.float32).argmin()
    return float(_PENALTIES[best]), outputs[best].round(_DECIMALS)


def _fitted_line(
    dataset: Dataset, preprocessor: Preprocessor, penalty: float, held: HeldOut
) -> FitResult:
    """The line through all the rows, as a network without hidden layers."""
    n = dataset.encoding.n_inputs
    blocks = dataset.blocks(DENSE_VALUES)
    sums = np.asarray(sum(_moments(preprocessor.scaled(block.rows)) for block in blocks))
    slopes, intercepts = _ridge(sums[None], n, np.array([penalty]))
    weights = np.column_stack([slopes[0, 0].T, intercepts[0, 0]]).round(_DECIMALS)
    residuals = np.hstack([weights, -np.eye(len(weights))])  # as combinations of the columns
    mean_loss = max(np.trace(residuals @ sums @ residuals.T), 0) / (2 * sums[n, n])
    return FitResult(
        dataset,
        dataset.network((), "linear"),
        weights.reshape(1, -1),
        preprocessor,
        held,
        np.array([[1, mean_loss, math.nan]]),
        penalty,
        "ridge regression",
    )


def _moments(rows: Rows) -> Floats:
    """The weighted products of the inputs, a 1 and the targets. Those of more rows add up."""
    columns = np.column_stack([rows.X, np.ones(len(rows.X)), rows.y])
    return np.asarray(columns.T @ (columns * rows.weight[:, None]))


def _ridge(sums: Floats, n: int, penalties: Floats) -> tuple[Floats, Floats]:
    """From each fold's `_moments`: slopes ``(folds, penalties, n, targets)``, and intercepts."""
    totals = sums[:, n, n, None]
    means = sums[:, n] / totals
    centred = sums - sums[:, n, :, None] * means[:, None]
    values, vectors = np.linalg.eigh(centred[:, :n, :n])
    varies = values > 1e-11 * totals
    along = vectors.swapaxes(1, 2) @ centred[:, :n, n + 1 :] * varies[..., None]
    divisors = abs(values)[:, None] + penalties[:, None]
    slopes = vectors[:, None] @ (along[:, None] / divisors[..., None])
    at_the_means = means[:, None, None, :n] @ slopes
    return slopes, means[:, None, n + 1 :] - at_the_means[:, :, 0]


def as_hidden_units(network: Network, line: Floats) -> Floats:
    """A line's weights for a network of one tanh layer, which the models of groups must share."""
    outputs = network.n_outputs
    units = network.sizes[1]
    first = np.zeros((units, network.n_inputs + 1))
    first[:outputs] = _TINY_INPUT * line.reshape(outputs, -1)
    last = np.eye(outputs, units + 1) / _TINY_INPUT
    return np.concatenate([first.ravel(), last.ravel()])[None]
