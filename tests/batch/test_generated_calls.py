"""Any call ends in a sound result or a clear error, whatever its shapes, scales and settings."""

import dataclasses
import re
from functools import partial

import numpy as np
from hypothesis import event, given
from hypothesis import strategies as st
from random_problems import OBJECTIVES

import fastbp as fb
from fastbp.rules import RULES

EXTREMES = [0.0, -1.0, 5e-324, 1e-300, 1e-30, 1e-9, 1e9, 1e17, 1e30, 1e149, 1e308, np.inf, np.nan]
FORMS = [
    np.asarray,
    np.asfortranarray,
    lambda array: array.tolist(),
    lambda array: np.repeat(array, 2, axis=0)[::2],
    lambda array: array[::-1],
    lambda array: array > 0.5,
    lambda array: np.clip(np.nan_to_num(array), -100, 100).astype(np.int8),
    lambda array: array.astype(np.float32),
    lambda array: array.astype(">f8"),
    lambda array: array.astype(object),
    lambda array: np.frombuffer(b"\0" + array.tobytes(), offset=1).reshape(array.shape),
]


@np.errstate(all="ignore")
def make_arguments(rng, sizes, rows, extreme):
    """Mostly ordinary values, so that each odd one reaches the engine instead of the next check."""

    def pick(*options):
        return options[rng.integers(len(options))]

    def number(usual, chance=0.1):
        return pick(*EXTREMES) if extreme and rng.random() < chance else usual

    def data(rows):
        X = rng.normal(size=(rows, sizes[0])) * number(1, 0.3) + number(0)
        X[:, 0] *= number(1)
        y = rng.dirichlet(np.ones(sizes[-1] + (output != "softmax")), rows)[:, : sizes[-1]]
        y = pick(*FORMS)(y * number(1, 0.3)) if output == "linear" else y
        return pick(*FORMS)(X), y, pick(None, rng.integers(3, size=rows) * number(1))

    output, loss = pick(*OBJECTIVES, *[("linear", "squared")] * 3)
    hidden = pick("tanh", "logistic", "relu", "silu", "linear")
    X, y, sample_weight = data(rows)
    network = {"sizes": sizes, "hidden": hidden, "output": output, "bias": pick(True, False)}
    problem = {
        "X": X,
        "y": y,
        "sample_weight": sample_weight,
        "validation": pick(None, None, data(rng.integers(1, 30))),
        "loss": loss,
        "goal": pick(None, number(0.01)),
        "max_epochs": pick(0, 1, 10, 70),
        "penalty": number(pick(0, 0, 0.1)),
        "patience": pick(1, 5, 50),
        "init": pick("nguyen-widrow", "glorot", "he"),
        "dtype": pick("float64", "float32"),
        "layout": pick(None, "lanes", "tiles"),
    }
    kind = pick(*RULES.values())
    fields = [field for field in dataclasses.fields(kind) if "bounds" in field.metadata]
    settings = {field.name: number(field.default, 0.15) for field in fields}
    return network, problem, kind, settings, number(1, 0.5)


# What may be refused: an extreme value, or one of a few combinations of ordinary ones.
UNFIT = r"softmax output needs two|nbp (minimises|cannot)|sample_weight is zero for every row"
EXTREME = (
    r"^\w+ must be (finite|above|below|at least|at most)|must lie between|\] is (NaN|inf|negative)"
    r"|too large (to square in|for) float|overflows float|its prediction overflows"
)


def attempt(extreme, function, *args, **kwargs):
    """The result, or None after a refusal for a cause that these arguments can have."""
    try:
        return function(*args, **kwargs)
    except ValueError as error:
        refusal = str(error)
    assert re.search(f"{UNFIT}|{EXTREME}" if extreme else UNFIT, refusal), refusal
    event(f"{function.__name__} refused")
    return None


@given(
    seed=st.integers(0, 2**64 - 1),
    sizes=st.lists(st.integers(1, 9), min_size=2, max_size=4),
    rows=st.integers(1, 40) | st.integers(150, 340),
    extreme=st.booleans(),
)
def test_batch_training(seed, sizes, rows, extreme):
    call = partial(attempt, extreme)
    rng = np.random.default_rng([seed, rows, *sizes])
    shape, options, kind, settings, weight_scale = make_arguments(rng, sizes, rows, extreme)
    network, rule = call(fb.Network, **shape), call(kind, **settings)
    problem = network and call(fb.Problem, network, **options)
    if problem is None or rule is None:
        return
    with np.errstate(all="ignore"):
        weights = rng.normal(size=network.n_weights) * weight_scale
    restarts = bool(seed % 2) and problem.goal is not None

    if evaluated := call(problem.evaluate, weights):
        assert not np.isnan(np.hstack(evaluated)).any()
    runs = [call(fb.train, problem, rule, weights=weights, restarts=restarts)]
    if trials := call(fb.run_trials, problem, rule, 3, seed=seed, restarts=restarts, threads=1):
        assert not np.isnan([value or 0 for value in trials.summary().values()]).any()
        runs.append(trials.replay(2))
    for run in filter(None, runs):
        assert np.isfinite(run.weights).all()
        assert np.isfinite(run.error) or run.status in ("diverged", "out of epochs")
        assert not any(np.isnan(column).any() for column in run.history if column is not None)
        assert run.epochs <= problem.max_epochs
        assert run.success == (problem.goal is not None and run.error <= problem.goal)
        predictions = call(run.model.predict, problem.X)
        assert predictions is None or np.isfinite(predictions).all()
