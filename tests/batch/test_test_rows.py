"""Test rows score a trial, and touch nothing else."""

import pickle

import numpy as np
import pytest
import reference
from random_problems import assert_same_trials, random_problem
from sklearn import metrics

import fastbp as fb

RNG = np.random.default_rng(0)
X = RNG.normal(size=(80, 2)) * [1, 50]
Y = 7 + X[:, 0] + RNG.normal(size=80)


@pytest.mark.parametrize("layout", ["lanes", "tiles"])
def test_the_test_error_is_the_weighted_loss_without_the_penalty(layout):
    plain = random_problem([3, 4, 2], 20, weighted=True, max_epochs=30, layout=layout)
    held = random_problem([3, 4, 2], 11, weighted=True)
    problem = plain.replace(test=(held.X, held.y, held.sample_weight))
    trials = fb.run_trials(pickle.loads(pickle.dumps(problem)), "rprop", 9)
    assert_same_trials(trials, fb.run_trials(plain, "rprop", 9))
    for i in range(9):
        run = trials.replay(i)
        outputs = reference.predict(problem.network, run.weights, held.X)
        loss = held.sample_weight @ ((outputs - held.y) ** 2).sum(axis=1) / 2
        score = metrics.r2_score(held.y, outputs, sample_weight=held.sample_weight)
        assert (trials.test_error[i], trials.test_score[i]) == pytest.approx((loss, score))
        assert (run.test_error, run.test_score) == (trials.test_error[i], trials.test_score[i])


@pytest.mark.parametrize("classes", [2, 3])
def test_a_classifier_is_scored_by_accuracy(classes):
    labels = np.array(list("abc"))[np.digitize(Y, [7, 8][: classes - 1])]
    problem = fb.Problem.classification(
        X[:50], labels[:50], 3, test=(X[50:], labels[50:]), max_epochs=20
    )
    trials = fb.run_trials(problem, n=3)
    model = trials.replay(2).model
    assert trials.test_score[2] == pytest.approx(np.mean(model.predict(X[50:]) == labels[50:]))
    loss = metrics.log_loss(labels[50:], model.predict_proba(X[50:]), normalize=False)
    assert trials.test_error[2] == pytest.approx(loss)
    assert trials.summary()["test accuracy"] == np.median(trials.test_score)


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_r2_is_that_of_the_users_units(loss):
    problem = fb.Problem.regression(X[:50], Y[:50], test=(X[50:], Y[50:]), loss=loss)
    run = fb.train(problem, max_epochs=20)
    assert run.test_score == pytest.approx(metrics.r2_score(Y[50:], run.model.predict(X[50:])))


def test_a_fraction_is_set_aside_before_scaling_and_validation():
    problem = fb.Problem.regression(X, Y, test=0.25, validation=0.5)
    parts = problem.X, problem.validation.X, problem.test.X
    assert list(map(len, parts)) == [30, 30, 20]
    assert len(np.unique(np.vstack(parts), axis=0)) == 80
    np.testing.assert_allclose(problem.X.mean(axis=0), 0, atol=1e-12)

    bare, other = (fb.Problem(fb.Network([2, 1]), X, Y, test=0.25, split_seed=k) for k in (0, 1))
    assert sorted([*bare.y.ravel(), *bare.test.y.ravel()]) == sorted(Y)
    assert len(bare.replace(goal=1).y) == 60
    assert bare.fingerprint() == bare.replace().fingerprint() != other.fingerprint()


def test_a_checkpoint_keeps_the_test_figures_and_refuses_other_test_rows(tmp_path):
    problem = fb.Problem(fb.Network([2, 1]), X, Y, test=(X[:9], Y[:9]), max_epochs=5)
    fb.run_trials(problem, n=3, checkpoint=tmp_path)
    more = fb.run_trials(problem, n=5, checkpoint=tmp_path)
    assert more.to_frame().equals(fb.run_trials(problem, n=5).to_frame())
    for test in ((X[:9], -Y[:9]), None):
        with pytest.raises(ValueError, match="another problem"):
            fb.run_trials(problem.replace(test=test), n=3, checkpoint=tmp_path)


def test_an_overflow_on_the_test_rows_is_an_infinite_error():
    network = fb.Network([2, 1])
    problem = fb.Problem(network, X, Y * 1e9, test=(X[:9] * 1e15, Y[:9]), dtype="float32")
    assert np.isposinf(fb.run_trials(problem, "lm", 5).test_error).all()


@pytest.mark.parametrize(
    "build",
    [fb.Problem.regression, lambda *data, test: fb.Problem(fb.Network([2, 1]), *data, test=test)],
)
@pytest.mark.parametrize(
    ("test", "message"),
    [
        (1.0, "test fraction must be below 1"),
        (True, "test fraction must be a number"),
        (X, "test must be a fraction"),
        ((X,), "test must be a fraction"),
        ((X, Y[:5]), "has 80 rows"),
    ],
)
def test_bad_test_rows_are_refused(build, test, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build(X, Y, test=test)


def test_without_test_rows_there_is_no_test_error():
    with pytest.raises(AttributeError, match="no test rows"):
        _ = fb.run_trials(fb.problems.xor(), n=1).test_error


def test_the_notes_count_one_trial_and_one_row():
    notes = fb.run_trials(fb.problems.xor().replace(test=0.25), "bp", 1).table().notes
    assert notes[0].startswith("1 trial: ")
    assert "on 1 row apart from the 3 trained on" in notes[1]


def test_a_copy_refuses_a_seed_that_would_leave_its_split_as_it_is():
    whole = fb.problems.sincos()
    first, second = (whole.replace(test=0.3, split_seed=seed) for seed in (0, 1))
    assert not np.array_equal(first.test.X, second.test.X)
    with pytest.raises(ValueError, match="test rows are already drawn"):
        first.replace(split_seed=1)
