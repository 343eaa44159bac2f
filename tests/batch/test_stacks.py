"""Each set of a stack gives the bits that it would alone."""

import pickle
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
from random_problems import assert_same_trials

import fastbp as fb

NETWORK = fb.Network([2, 3, 1])
SIZES = [1, 4, 5, 23, 24, 25, 60, 64, 65, 130, 600, 5000, 7, 7, 7, 33, 2, 61]
RULES = ["bp", "mbp", "abp", "bbp", "abb", "rprop", "adam", "scg", "lbfgs", "lm", "nbp"]


def tables(sizes=SIZES, seed=0, outputs=1):
    random = np.random.default_rng(seed)
    X = [random.normal(k, 1 + k % 3, (rows, 2)) / 9 for k, rows in enumerate(sizes)]
    return X, [np.sin(x @ random.normal(size=(2, outputs))) for x in X]


def assert_each_is_alone(trials, alone, rule, **options):
    for k in range(len(trials)):
        run = fb.train(alone[k % len(alone)], rule, trial=k, **options)
        assert (run.epochs, run.error) == (trials.epochs[k], trials.error[k]), k
        np.testing.assert_array_equal(run.weights, trials.weights[k])


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(("layout", "dtype"), [(None, "float32"), ("tiles", "float64")])
def test_unequal_sets_train_as_they_would_alone(target, rule, layout, dtype):
    X, y = tables()
    random = np.random.default_rng(1)
    weights = [np.r_[1, random.integers(0, 2 if rule == "nbp" else 4, n - 1)] for n in SIZES]
    penalties = np.arange(len(X)) % 3 * (rule != "nbp") / 10
    options = {"max_epochs": 12, "rate": 1e-4, "layout": layout, "dtype": dtype}
    stack = fb.Problem.stacked(NETWORK, X, y, sample_weight=weights, penalty=penalties, **options)
    alone = [
        fb.Problem(NETWORK, *rows, sample_weight=weight, penalty=penalty, **options)
        for *rows, weight, penalty in zip(X, y, weights, penalties, strict=True)
    ]
    assert_each_is_alone(fb.run_trials(stack, rule, 25, keep_weights=True), alone, rule)


@pytest.mark.parametrize("layout", ["lanes", "tiles"])
def test_validation_classes_and_restarts(layout):
    network, sizes = fb.Network([2, 4, 3, 3], output="softmax"), [9, 30, 31, 70] * 3
    (X, y), (held_X, held_y) = tables(sizes, 0, 3), tables(sizes[::-1], 1, 3)
    y, held_y = ([np.eye(3)[part.argmax(axis=1)] for part in parts] for parts in (y, held_y))
    for options in ({"patience": 5}, {"goal": 1e-9}):
        options |= {"max_epochs": 200, "layout": layout}
        stack = fb.Problem.stacked(network, X, y, validation=(held_X, held_y), **options)
        alone = [
            fb.Problem(network, X[k], y[k], validation=(held_X[k], held_y[k]), **options)
            for k in range(len(X))
        ]
        trials = fb.run_trials(stack, "abb", len(stack), seed=4, keep_weights=True)
        assert_each_is_alone(trials, alone, "abb", seed=4)
    assert trials.restarts.any()


class Descent(fb.CustomRule):
    def step(self, state, weights, error, gradient):
        return weights - 1e-4 * gradient


def test_a_custom_rule():
    stack = fb.Problem.stacked(NETWORK, *tables(), max_epochs=5)
    assert_each_is_alone(fb.run_trials(stack, Descent(), 40, keep_weights=True), stack, Descent())


def test_workers_and_checkpoints_change_nothing(tmp_path):
    stack = fb.Problem.stacked(NETWORK, *tables([5, 40, 90] * 40), max_epochs=30)
    expected = fb.run_trials(stack, "lbfgs", 300, threads=1)
    assert_same_trials(fb.run_trials(stack, "lbfgs", 300, threads=7), expected)
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        assert_same_trials(fb.run_trials(stack, "lbfgs", 300, executor=pool), expected)
    fb.run_trials(stack, "lbfgs", 77, checkpoint=tmp_path)
    assert_same_trials(fb.run_trials(stack, "lbfgs", 300, checkpoint=tmp_path), expected)
    assert pickle.loads(pickle.dumps(expected)).replay(250).error == expected.error[250]

    other = fb.Problem.stacked(NETWORK, *tables([5, 40, 90] * 40, seed=1), max_epochs=30)
    with pytest.raises(ValueError, match="checkpoint"):
        fb.run_trials(other, "lbfgs", 300, checkpoint=tmp_path)


def test_rules_are_compared_on_the_same_sets():
    stack = fb.Problem.stacked(NETWORK, *tables([20] * 10), max_epochs=20)
    comparison = fb.compare(stack, ["lbfgs", "adam"], n=20)
    assert "lbfgs" in str(comparison)
    errors = comparison["adam"].error
    np.testing.assert_array_equal(errors, fb.run_trials(stack, "adam", 20).error)


def test_shared_rows_are_stored_once_and_a_part_carries_only_its_own():
    (X,), (y,) = tables([500])
    counts = np.random.default_rng(0).poisson(size=(200, 500))
    stack = fb.Problem.stacked(NETWORK, X, y, sample_weight=counts)
    assert len(pickle.dumps(stack)) < 1.1 * 8 * counts.size
    part = stack.for_trials(range(398, 402))
    assert len(pickle.dumps(part)) < 0.05 * 8 * counts.size
    np.testing.assert_array_equal(part[2].sample_weight, counts[0])


def test_the_forms_of_the_arrays_agree():
    x, y, network = np.linspace(0, 1, 4), np.arange(4.0), fb.Network([1, 2, 1])
    forms = (x, x[:, None], [[v] for v in x], np.tile(x, (3, 1)), [x] * 3, [x[:, None]] * 3)
    for X in (*forms, np.broadcast_to(x[:, None], (3, 4, 1))):
        stack = fb.Problem.stacked(network, X, y, penalty=[0, 1, 2], validation=(X, y))
        alone = fb.Problem(network, x, y, penalty=2, validation=(x, y))
        assert (len(stack), stack[2].fingerprint()) == (3, alone.fingerprint())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": np.zeros((2, 5, 2))}, "X has 2 sets but y has 3"),
        ({"X": [np.zeros((n, 2)) for n in (5, 4, 5)]}, "set 1 has 4 rows of X but 5"),
        ({"X": np.zeros((3, 5, 4))}, r"\(sets, rows, 2\)"),
        ({"y": np.full((3, 5), np.nan)}, "y"),
        ({"y": []}, "y"),
        ({"sample_weight": np.eye(3, 5) * [[1], [0], [1]]}, "every row of set 1"),
        ({"sample_weight": -np.ones((3, 5))}, "negative"),
        ({"penalty": [1, 2]}, "each of the 3 sets"),
        ({"penalty": [1, -2, 3]}, "penalty"),
        ({"validation": (np.zeros((2, 5, 2)), np.zeros((2, 5)))}, "2 for validation"),
    ],
)
def test_bad_sets_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        fb.Problem.stacked(NETWORK, **{"X": np.zeros((3, 5, 2)), "y": np.zeros((3, 5))} | change)


def test_a_rule_refuses_a_set_that_is_not_the_first():
    weights = [np.ones(5), np.arange(1, 4)]
    stack = fb.Problem.stacked(NETWORK, *tables([5, 3]), sample_weight=weights)
    with pytest.raises(ValueError, match="nbp"):
        fb.run_trials(stack, "nbp", 2)
