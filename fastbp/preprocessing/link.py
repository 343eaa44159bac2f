"""Link functions: targets that are learnt as logarithms, and limits on what is predicted.

A link is an array with a row for each output.
"""

import numpy as np

from fastbp._checks import Floats
from fastbp.engine import loader

# The columns of a link: whether the output is a logarithm, and the limits of a prediction.
LOGGED, LEAST, MOST = range(3)
# The row that changes nothing.
DIRECT = (0.0, -np.inf, np.inf)


def for_loss(outputs: int, loss: str | None) -> Floats:
    """The link without limits that a loss needs: the logarithm for Poisson's, and else none."""
    link = np.tile(DIRECT, (outputs, 1))
    link[:, LOGGED] = loss == "poisson"
    return link


def to_network(link: Floats, y: Floats) -> Floats:
    """The targets, ``(rows, outputs)``, with the logged ones as their logarithms."""
    logged = link[:, LOGGED] != 0
    return np.where(logged, log(np.where(logged, y, 1)), y) if logged.any() else y


def to_user(link: Floats, outputs: Floats) -> Floats:
    """The inverse of `to_network`, within the limits. There may be a link for each row."""
    if (logged := link[..., LOGGED] != 0).any():
        outputs = np.where(logged, exp(outputs), outputs)
    return np.minimum(np.maximum(outputs, link[..., LEAST]), link[..., MOST])


def slopes(link: Floats, values: Floats) -> Floats:
    """The derivative of `to_user`, where it gave these `values`. Each row may have a link."""
    within_limits = (link[..., LEAST] < values) & (values < link[..., MOST])
    return np.asarray(np.where(link[..., LOGGED] != 0, values, 1.0) * within_limits)


def exp(values: Floats) -> Floats:
    """The engine's exponential, since the last bits of NumPy's differ between CPUs."""
    return _apply("exp", values)


def log(values: Floats) -> Floats:
    """The logarithm by the engine, which is finite even for 0."""
    above_one = np.maximum(values, 1 / np.maximum(values, 1e-300))
    return np.copysign(_apply("log1p", above_one - 1), values - 1)


def _apply(function: str, values: Floats) -> Floats:
    result = np.empty(np.shape(values))
    loader.engine().apply(function, np.require(values, np.float64, ["C", "A"]), result)
    return result
