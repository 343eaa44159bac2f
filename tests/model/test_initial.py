import numpy as np
import pytest

import fastbp as fb


def draws(problem, n=300):
    return [problem.network.unflatten(problem.initial_weights(0, trial)) for trial in range(n)]


@pytest.mark.parametrize(("seed", "trial"), [(0, 0), (2**64 - 1, 123_456_789)])
def test_the_generator_is_philox(target, seed, trial):
    problem = fb.Problem(fb.Network([10, 1]), np.ones((1, 10)), [0])
    # NumPy steps its counter before the first draw.
    counter = ((trial << 128) - 1) % 2**256
    words = np.random.Philox(key=seed, counter=counter).random_raw(11)
    np.testing.assert_array_equal(
        problem.initial_weights(seed, trial), (words >> 11 | 1) / 2**52 - 1
    )


@pytest.mark.parametrize(("hidden", "factor"), [("tanh", 0.7), ("logistic", 2.8)])
def test_nguyen_widrow_spreads_units_over_the_inputs(hidden, factor):
    low, high = np.array([0, 100]), np.array([1, 500])
    problem = fb.Problem(fb.Network([2, 9, 1], hidden), [low, high], [0, 1])
    matrices, biases = map(np.array, zip(*(layers[0] for layers in draws(problem)), strict=True))
    np.testing.assert_allclose(np.linalg.norm(matrices * (high - low) / 2, axis=2), 3 * factor)
    at_centre = matrices @ (low + high) / 2 + biases
    assert np.abs(at_centre).max() == pytest.approx(3 * factor, rel=0.01)


@pytest.mark.parametrize(("init", "variance"), [("glorot", 2 / 30), ("he", 2 / 10)])
def test_glorot_and_he_have_their_variances(init, variance):
    problem = fb.Problem(fb.Network([10, 20, 1]), np.ones((1, 10)), [0], init=init)
    assert np.var([layers[0][0] for layers in draws(problem)]) == pytest.approx(variance, rel=0.02)


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("constant", [0, 1e-200, 5, 1e9])
def test_a_constant_input_saturates_nothing(constant, bias):
    X = np.array([[0, constant], [1, constant]])
    problem = fb.Problem(fb.Network([2, 4, 1], bias=bias), X, [0, 1])
    matrix, biases = draws(problem, 1)[0][0]
    assert np.abs(X @ matrix.T + biases).max() < 5


def test_the_font_starts_with_a_small_output_layer():
    problem = fb.problems.font()
    assert problem.X.shape == (26, 35)
    assert problem.X[8].reshape(7, 5)[3].tolist() == [0, 0, 1, 0, 0]  # the stem of I
    assert np.abs(draws(problem, 1)[0][1][0]).max() == pytest.approx(0.01, rel=0.02)
