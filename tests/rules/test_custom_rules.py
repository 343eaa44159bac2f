import numpy as np
import pytest
from random_problems import assert_same_trials

import fastbp as fb

XOR = fb.problems.xor()


class HeavyBall(fb.CustomRule):
    def __init__(self, rate=0.1, momentum=0.8):
        self.rate, self.momentum = rate, momentum

    def start(self, weights):
        return {"step": np.zeros_like(weights), "rate": np.full(len(weights), self.rate)}

    def step(self, state, weights, error, gradient):
        state["step"] = self.momentum * state["step"] - self.rate * gradient
        return weights + state["step"]


@pytest.mark.parametrize("layout", ["lanes", "tiles"])
def test_a_numpy_rule_gets_the_engines_starts_and_gradients(target, layout):
    problem = XOR.replace(layout=layout, max_epochs=300)
    ours = fb.run_trials(problem, HeavyBall(momentum=0), 50)
    built_in = fb.run_trials(problem, fb.BP(rate=0.1), 50)
    np.testing.assert_array_equal(ours.epochs, built_in.epochs)
    np.testing.assert_allclose(ours.error, built_in.error, rtol=1e-9)


@pytest.mark.parametrize("rate", [0.1, 0.6])
def test_its_trials_restart_diverge_and_replay_like_any_other(rate):
    problem = XOR.replace(max_epochs=300)
    trials = fb.run_trials(problem, HeavyBall(rate), 40, restarts=True)
    assert trials.restarts.max() > 0
    assert_same_trials(trials, fb.run_trials(problem, HeavyBall(rate), 7, restarts=True), 7)
    run = trials.replay(int(trials.restarts.argmax()))
    assert (run.restarts, run.history.rate[0]) == (trials.restarts.max(), rate)


def test_a_wrong_shape_is_named():
    class Flat(HeavyBall):
        def step(self, state, weights, error, gradient):
            return weights[0]

    class Shared(HeavyBall):
        def start(self, weights):
            return {"step": 0.0}

    with pytest.raises(ValueError, match=r"Flat.step must return weights of shape \(3, 9\)"):
        fb.run_trials(XOR, Flat(), 3)
    with pytest.raises(ValueError, match=r"state\['step'\] of Shared must be an array"):
        fb.run_trials(XOR, Shared(), 3)


def test_a_checkpoint_refuses_an_edited_rule(tmp_path):
    class Edited(HeavyBall):
        name = "HeavyBall"

        def step(self, state, weights, error, gradient):
            return weights - 0.2 * gradient

    fb.run_trials(XOR, HeavyBall(), 3, checkpoint=tmp_path)
    with pytest.raises(ValueError, match="rule"):
        fb.run_trials(XOR, Edited(), 3, checkpoint=tmp_path)


def test_a_start_that_returns_no_dict_is_named():
    class Bare(fb.CustomRule):
        def start(self, weights):
            return np.zeros_like(weights)

        def step(self, state, weights, error, gradient):
            return weights

    with pytest.raises(TypeError, match=r"Bare\.start must return a dict of arrays, not ndarray"):
        fb.train(XOR, Bare())
