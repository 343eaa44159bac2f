"""Ridge regression, for the tables that a line fits as well as a network."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastbp._checks import Floats
from fastbp.model.network import Network
from fastbp.model.rows import Rows
from fastbp.model.splits import Splits

MOST_INPUTS = 400
_PENALTIES = np.array([1e-9, *10 ** np.arange(-2, 4.1, 0.5)])
_GENTLE = 1e-6  # a net input at which tanh is a line, to twelve digits


class Line(NamedTuple):
    weights: Floats  # flat, for a network without hidden layers
    penalty: float
    outputs: Floats  # for the held-out rows, fold by fold


def least_loss(rows: Rows, held: np.typing.NDArray[np.intp]) -> float:
    """The mean squared error of the best line through the held-out rows themselves."""
    X, y, weight = rows.take(held)
    X, root = np.column_stack([X, np.ones(len(X))]), np.sqrt(weight)[:, None]
    X, y = X * root, y * root
    gram = X.T @ X
    gram.flat[:: len(gram) + 1] += 1e-6
    return float(np.square(X @ np.linalg.solve(gram, X.T @ y) - y).sum() / weight.sum())


def fit_line(rows: Rows, splits: Splits) -> Line:
    """At the penalty of least squared error on the held-out rows."""
    found = []
    for training, held in zip(*splits, strict=True):
        slopes, offsets = _ridge(rows.take(training), _PENALTIES)
        found.append(rows.X[held] @ slopes + offsets[:, None])
    _, y, weight = rows.take(splits.held.nonzero()[1])
    tried = np.concatenate(found, axis=1)
    best = (np.square(tried - y).sum(axis=2) @ weight).astype(np.float32).argmin()
    (slopes,), (offsets,) = _ridge(rows, _PENALTIES[[best]])
    # Rounded, since the last bits differ between builds of LAPACK.
    weights = np.column_stack([slopes.T, offsets]).ravel().round(8)
    return Line(weights, float(_PENALTIES[best]), tried[best].round(8))


def _ridge(rows: Rows, penalties: Floats) -> tuple[Floats, Floats]:
    """The slopes and offsets for each penalty."""
    share = rows.weight / rows.weight.sum()
    X, y = rows.X - share @ rows.X, rows.y - share @ rows.y
    weighted = X.T * rows.weight
    values, vectors = np.linalg.eigh(weighted @ X)
    along = vectors.T @ (weighted @ y) * (values > 1e-11 * values[-1])[:, None]
    slopes = vectors @ (along / (abs(values) + penalties[:, None])[..., None])
    return slopes, share @ rows.y - share @ rows.X @ slopes


def outputs(line: Floats, X: Floats) -> Floats:
    slopes = line.reshape(-1, X.shape[1] + 1)
    return np.asarray(X @ slopes[:, :-1].T + slopes[:, -1])


def as_hidden_units(network: Network, line: Floats) -> Floats:
    """The line's weights for a network of one tanh layer, as the models of groups must share."""
    slopes, m = line.reshape(network.n_outputs, -1), network.n_outputs
    first, last = np.zeros((network.sizes[1], slopes.shape[1])), np.zeros((m, network.sizes[1] + 1))
    first[:m], last[:, :m] = _GENTLE * slopes, np.eye(m) / _GENTLE
    return np.concatenate([first.ravel(), last.ravel()])
