import numpy as np

import fastbp as fb

OBJECTIVES = [
    ("linear", "squared"),
    ("tanh", "squared"),
    ("logistic", "squared"),
    ("relu", "squared"),
    ("silu", "squared"),
    ("logistic", "cross-entropy"),
    ("softmax", "cross-entropy"),
]


def random_problem(
    sizes, rows, hidden="tanh", output="linear", bias=True, weighted=False, **options
):
    rng = np.random.default_rng([rows, *sizes])
    y = rng.uniform(0.05, 0.95, (rows, sizes[-1]))
    if output == "softmax":
        y /= y.sum(axis=1, keepdims=True)
    if weighted:
        options |= {"sample_weight": rng.uniform(0.2, 3, rows), "penalty": 0.3}
    network = fb.Network(sizes, hidden, output, bias)
    return fb.Problem(network, rng.normal(size=(rows, sizes[0])), y, **{"init": "glorot"} | options)


def assert_same_trials(first, second, n=None):
    for field in ("status", "epochs", "error", "restarts"):
        np.testing.assert_array_equal(getattr(first, field)[:n], getattr(second, field)[:n])
