import pickle

import numpy as np
import pytest
import reference
from random_problems import random_problem

import fastbp as fb
from fastbp.rules import RULES

XOR = fb.problems.xor()


def assert_same_run(first, second):
    assert (first.status, first.epochs, first.error) == (second.status, second.epochs, second.error)
    np.testing.assert_array_equal(first.weights, second.weights)
    np.testing.assert_equal(first.history, second.history)


@pytest.mark.parametrize("rule", RULES)
def test_every_rule_gives_one_kind_of_history_and_its_best_model(rule):
    problem = random_problem([3, 4, 2], 20, max_epochs=30)
    run = fb.train(problem, rule)
    assert {len(column) for column in run.history[:3]} == {run.epochs + 1}
    assert run.history.validation_error is None
    assert run.history.error[0] == pytest.approx(problem.evaluate(problem.initial_weights())[0])
    assert run.error == run.history.error.min() < run.history.error[0]
    assert run.error == pytest.approx(((run.model.predict(problem.X) - problem.y) ** 2).sum() / 2)


@pytest.mark.parametrize("rule", RULES)
def test_200_runs_of_one_epoch_equal_one_of_200(rule):
    problem = fb.problems.parity(goal=1e-9)
    run = fb.train(problem, rule, seed=2, max_epochs=1)
    for _ in range(199):
        run = run.resume(1)
    assert_same_run(run, fb.train(problem, rule, seed=2, max_epochs=200))


def test_a_run_can_be_resumed_twice_and_after_pickling():
    run, whole = (fb.train(fb.problems.sincos(), max_epochs=epochs) for epochs in (10, 30))
    for paused in (pickle.loads(pickle.dumps(run)), run, run):
        assert_same_run(paused.resume(20), whole)
    assert run.epochs == 10


def test_a_start_that_meets_the_goal_takes_no_epochs():
    run = fb.train(XOR, weights=fb.train(XOR).weights)
    assert (run.status, run.epochs) == ("solved", 0)


def test_a_start_stuck_at_three_patterns_is_never_solved_unless_it_restarts():
    start = [3, 3, -1, 3, 3, -1, 0.2, 0.2, 0.3]  # twin units, which stay twins
    stuck = fb.train(XOR, weights=start, restarts=False)
    assert stuck.status in ("stalled", "out of epochs")
    assert stuck.restarts == 0
    for rule, restarts in [("abb", None), ("r-bbp", None), ("rprop", True)]:
        run = fb.train(XOR, rule, weights=start, restarts=restarts)
        assert run.status == "solved"
        assert run.restarts == run.history.restarts[-1] >= 1


def test_restarts_need_a_goal():
    with pytest.raises(ValueError, match="restarts need a problem with a goal"):
        fb.train(XOR.replace(goal=None), restarts=True)
    assert fb.run_trials(XOR.replace(goal=None)).restarts.max() == 0


@pytest.mark.parametrize("goal", [0.01, None])
@pytest.mark.parametrize("layout", ["lanes", "tiles"])
def test_divergence_keeps_the_best_finite_weights(layout, goal):
    problem = XOR.replace(layout=layout, goal=goal)
    run = fb.train(problem, fb.BP(rate=0.5), seed=1)
    assert run.status == "diverged"
    assert run.error == problem.evaluate(run.weights)[0] == run.history.error.min()


def test_a_repeating_rejected_step_is_a_stall():
    run = fb.train(XOR, fb.MBP(rate=5))
    assert (run.status, run.epochs) == ("stalled", 1)


@pytest.mark.parametrize("rule", ["abb", "scg", "lbfgs", "lm", "rprop"])
def test_without_a_goal_training_converges_to_the_ridge_solution(rule):
    problem = random_problem([4, 1], 30, bias=False, penalty=2.0)
    run = fb.train(problem, rule)
    exact = np.linalg.solve(problem.X.T @ problem.X + 2 * np.eye(4), problem.X.T @ problem.y)
    assert run.status == "converged"
    np.testing.assert_allclose(run.weights, exact.ravel(), atol=1e-5)


@pytest.mark.parametrize("layout", ["lanes", "tiles"])
def test_validation_stopping_returns_the_weights_of_least_validation_loss(layout):
    held_out = random_problem([3, 12, 1], 121)
    problem = random_problem(
        [3, 12, 1], 15, validation=(held_out.X, held_out.y), patience=20, layout=layout
    )
    run = fb.train(problem)
    best = run.history.validation_error.argmin()
    assert (run.status, run.epochs) == ("converged", best + 20)
    assert run.error == run.history.error[best] > run.history.error.min()
    assert run.history.validation_error[best] == pytest.approx(
        reference.evaluate(held_out, run.weights)[0]
    )


def test_a_callback_sees_each_epoch_and_can_stop():
    seen = []
    run = fb.train(XOR, "bp", callback=lambda progress: seen.append(progress) or len(seen) == 7)
    assert (run.status, run.epochs) == ("stopped", 7)
    assert [(p.epoch, p.error) for p in seen] == list(enumerate(run.history.error))[1:]
    np.testing.assert_array_equal(seen[-1].best_weights, run.weights)
    assert_same_run(run.resume(993), fb.train(XOR, "bp"))


@pytest.mark.parametrize("rule", ["abb", "lm"])
def test_a_large_fit_is_the_same_on_any_number_of_threads(rule):
    problem = random_problem([10, 16, 2], 20_000, weighted=True, max_epochs=4)
    assert problem.compiled.plan("tiles").shards > 2
    one = fb.train(problem, rule, threads=1)
    for threads in (2, 3):
        assert_same_run(fb.train(problem, rule, threads=threads), one)
    assert fb.run_trials(problem, rule, 1).error[0] == one.error


def test_replacing_the_network_brings_the_loss_that_suits_it():
    problem = fb.Problem(fb.Network([1, 2]), [0, 1], np.eye(2))
    classes = problem.replace(network=fb.Network([1, 2], output="softmax"))
    assert classes.loss == "cross-entropy"
    assert classes.replace(network=problem.network).loss == "squared"
    with pytest.raises(ValueError, match="needs the cross-entropy"):
        problem.replace(network=classes.network, loss="squared")
