"""Records at chosen epochs, and scoring the last weights."""

import itertools
import pickle
from functools import partial

import numpy as np
import pytest
import reference
from random_problems import assert_same_trials, random_problem

import fastbp as fb

ALL = ["weights", "error", "validation_error", "test_error", "gradient_norm", "rate"]
RANDOM = np.random.default_rng(0)
XOR = fb.problems.xor()


def with_held_out_rows(sizes, rows, **options):
    held = random_problem(sizes, 37)
    held_out = {"validation": (held.X[:7], held.y[:7]), "test": (held.X[7:], held.y[7:])}
    return random_problem(sizes, rows, weighted=True, **held_out, **options)


def loss_on(problem, rows, weights):
    alone = fb.Problem(problem.network, rows.X, rows.y, sample_weight=rows.weight)
    return reference.evaluate(alone, weights)[0]


@pytest.mark.parametrize("layout", ["lanes", "tiles"])
@pytest.mark.parametrize("rule", ["bbp", "adam", "lm"])
def test_records_match_the_reference(target, rule, layout):
    problem = with_held_out_rows([3, 4, 2], 30, layout=layout, max_epochs=9)
    at = [0, 1, 4, 9]
    trials = fb.run_trials(problem, rule, 11, record=ALL, at=at)
    assert_same_trials(trials, fb.run_trials(problem, rule, 11))
    assert trials.record_epochs.tolist() == at
    for k in (0, 10):
        path = getattr(reference, rule)(problem, problem.initial_weights(0, k))
        weights = np.array(list(itertools.islice(path, 10)))[at]
        errors, gradients = zip(*map(partial(reference.evaluate, problem), weights), strict=True)
        expected = {
            "weights": weights,
            "error": errors,
            "gradient_norm": np.linalg.norm(gradients, axis=1),
            "validation_error": [loss_on(problem, problem.validation, w) for w in weights],
            "test_error": [loss_on(problem, problem.test, w) for w in weights],
        }
        for name, values in expected.items():
            np.testing.assert_allclose(trials.records[name][k], values, rtol=1e-7, err_msg=name)
        np.testing.assert_array_equal(trials.records["rate"][k], trials.replay(k).history.rate[at])


class Halving(fb.CustomRule):
    def start(self, weights):
        return {"rate": 0.3 + 0.1 * np.tanh(weights[:, 0])}

    def step(self, state, weights, error, gradient):
        state["rate"] = 0.99 * state["rate"]
        return weights - state["rate"][:, None] * gradient


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("layout", ["lanes", "tiles"])
@pytest.mark.parametrize("rule", ["r-bbp", "lm", fb.BP(rate=0.45), Halving()], ids=str)
def test_they_are_the_history_and_nan_after_a_trials_last_epoch(rule, layout, dtype):
    problem = XOR.replace(layout=layout, dtype=dtype, max_epochs=60, goal=0.1)
    trials = fb.run_trials(problem, rule, 40, record=["error", "rate"])
    assert len(set(trials.epochs)) > 3
    for k in range(0, 40, 3):
        history = trials.replay(k).history
        for name in ("error", "rate"):
            found, after = np.split(trials.records[name][k], [len(history.error)])
            np.testing.assert_array_equal(found, getattr(history, name))
            assert np.isnan(after).all()


@pytest.mark.parametrize("test", ["own", 0.3])
@pytest.mark.parametrize("output", ["linear", "logistic"])
def test_a_stack_has_test_rows_and_records_as_its_sets_have_alone(output, test):
    def tables(*lengths):
        X = [RANDOM.normal(size=(rows, 2)) for rows in lengths]
        return X, [x[:, 0] > x[:, 1] ** 2 if output == "logistic" else x.prod(axis=1) for x in X]

    network, (X, y) = fb.Network([2, 3, 1], output=output), tables(10, 30, 11, 33)
    held = tables(6, 6, 50, 5000) if test == "own" else test
    options = {"max_epochs": 6, "penalty": 0.1, "split_seed": 3}
    stack = pickle.loads(pickle.dumps(fb.Problem.stacked(network, X, y, test=held, **options)))
    trials = fb.run_trials(stack, "bbp", 9, record=["test_error", "error"])
    for k in range(9):
        own = (held[0][k % 4], held[1][k % 4]) if test == "own" else test
        problem = fb.Problem(network, X[k % 4], y[k % 4], test=own, **options)
        alone = fb.run_trials(problem, "bbp", 9, record=["test_error", "error"])
        assert (trials.test_error[k], trials.test_score[k]) == (
            alone.test_error[k],
            alone.test_score[k],
        )
        for name, values in alone.records.items():
            np.testing.assert_array_equal(trials.records[name][k], values[k])
    assert trials.replay(5).test_error == trials.test_error[5]
    assert ("test accuracy" if output == "logistic" else "test R²") in str(trials)


def test_a_stacks_test_rows_take_no_part_in_tuning():
    X = RANDOM.normal(size=(3, 24, 2))

    def tuned(scale):
        test = X[:, :5], scale * X[:, :5, 1]
        stack = fb.Problem.stacked(fb.Network([2, 3, 1]), X, X[..., 0], test=test, max_epochs=9)
        return fb.tune(stack, "adam", n=12, budget=4)

    first, second = tuned(1), tuned(-9)
    assert first.costs == second.costs
    assert "cross-validation" in first.criterion
    assert (first.trials.test_error != second.trials.test_error).all()


@pytest.mark.parametrize("layout", ["lanes", "tiles"])
def test_the_last_weights_can_be_kept_and_scored(layout):
    best = with_held_out_rows([3, 4, 1], 20, layout=layout, max_epochs=25)
    last, rule = best.replace(select="last"), fb.Adam(0.3, weight_decay=0.5)
    assert (best.select, last.select) == ("best", "last")
    assert best.fingerprint() != last.fingerprint()
    trials = fb.run_trials(last, rule, 10, record=ALL, keep_weights=True, keep_curves=True)
    for name in ("error", "test_error", "weights"):
        np.testing.assert_array_equal(getattr(trials, name), trials.records[name][:, -1])
    np.testing.assert_array_equal(
        trials.curves.error, trials.records["error"][:, trials.curves.epochs]
    )
    assert (trials.error != fb.run_trials(best, rule, 10).error).any()
    resumed = fb.train(last, rule, trial=3, max_epochs=7).resume(18)
    np.testing.assert_array_equal(resumed.weights, trials.weights[3])
    for shown in (trials, resumed, fb.compare([last, last], [rule, "bp"], 3)):
        assert "the last weights" in str(shown)
        assert "best weights" not in str(shown)


def test_the_last_error_of_a_trial_that_overflowed_is_infinite(tmp_path):
    problem = XOR.replace(select="last", test=(XOR.X, XOR.y), dtype="float32")
    for _ in range(2):
        trials = fb.run_trials(problem, fb.BP(1e30), 3, checkpoint=tmp_path, record=ALL[:2])
        assert trials.diverged.all()
        assert np.isposinf([trials.error, trials.test_error, trials.records["error"][:, 1]]).all()
    assert trials.replay(0).error == np.inf


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"record": ["loss"]}, "unknown record 'loss'"),
        ({"record": 3}, "must be a list"),
        ({"record": "test_error"}, "give the problem test rows"),
        ({"record": "validation_error"}, "give the problem validation rows"),
        ({"at": [1]}, "needs something to record"),
        ({"record": "error", "at": []}, "one epoch or more"),
        ({"record": "error", "at": [3, 3]}, "must rise"),
        ({"record": "error", "at": [-1]}, "whole numbers from 0"),
        ({"record": "error", "at": [0.5]}, "whole numbers from 0"),
        ({"record": "weights", "n": 10**6}, "72 GB; the limit"),
    ],
)
def test_bad_records_are_refused_before_any_work(tmp_path, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fb.run_trials(XOR, checkpoint=tmp_path / "new", **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("values", [{1, 2}, {1: 2}, {1: 2}.keys(), iter([1, 2])])
def test_a_collection_that_is_no_array_is_refused_by_its_type(values):
    problem = fb.problems.xor()
    fault = f"must be a list or a dense array of real numbers, not {type(values).__name__}$"
    with pytest.raises(TypeError, match=f"^at {fault}"):
        fb.run_trials(problem, "bp", n=2, record="error", at=values)
    with pytest.raises(TypeError, match=f"^weights {fault}"):
        fb.train(problem, "bp", weights=values)
