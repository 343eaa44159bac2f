import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from random_problems import OBJECTIVES, random_problem

import fastbp as fb

HIDDEN = ["tanh", "logistic", "relu", "silu", "linear"]
layouts = pytest.mark.parametrize("layout", ["lanes", "tiles"])


def assert_matches_reference(problem, count=3):
    tolerance = 1e-12 if problem.dtype == "float64" else 2e-5
    points = np.array([problem.initial_weights(1, trial) for trial in range(count)])
    for weights, error, gradient in zip(points, *problem.evaluate(points), strict=True):
        right_error, right_gradient = reference.evaluate(problem, weights)
        assert error == pytest.approx(right_error, rel=tolerance, abs=tolerance)
        scale = max(np.abs(right_gradient).max(), 1)
        np.testing.assert_allclose(gradient, right_gradient, rtol=0, atol=tolerance * scale)


@layouts
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("output", "loss"), OBJECTIVES)
@pytest.mark.parametrize("hidden", HIDDEN)
def test_gradient_matches_central_differences(target, layout, hidden, output, loss, weighted):
    problem = random_problem(
        [3, 5, 2, 3], 11, hidden, output, True, weighted, loss=loss, layout=layout
    )
    weights = problem.initial_weights()
    steps = 1e-6 * np.eye(len(weights))
    differences = problem.evaluate(weights + steps)[0] - problem.evaluate(weights - steps)[0]
    np.testing.assert_allclose(problem.evaluate(weights)[1], differences / 2e-6, atol=1e-7)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@layouts
@pytest.mark.parametrize(
    ("sizes", "rows"),
    [
        ([1, 1], 1),
        ([2, 2, 1], 4),
        ([5, 3], 7),
        ([35, 30, 26], 26),
        ([7, 13, 1], 97),
        ([3, 9, 17, 5, 2], 211),
        ([67, 53, 11], 403),
        ([130, 47, 3], 1601),
    ],
)
def test_shapes_that_fill_no_vector_or_tile(target, sizes, rows, layout, dtype):
    count = 19 if rows < 100 else 2
    problem = random_problem(sizes, rows, weighted=True, layout=layout, dtype=dtype)
    assert_matches_reference(problem, count)


@pytest.mark.parametrize("inputs", [1, 2, 3, 4])
@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("output", ["linear", "logistic"])
@pytest.mark.parametrize("hidden", ["tanh", "logistic"])
def test_each_lane_kernel_for_one_output(target, hidden, output, bias, inputs):
    assert_matches_reference(
        random_problem([inputs, 3, 1], 9, hidden, output, bias, weighted=True, layout="lanes")
    )


@given(
    sizes=st.lists(st.integers(2, 40), min_size=2, max_size=5),
    rows=st.integers(1, 300),
    hidden=st.sampled_from(HIDDEN),
    objective=st.sampled_from(OBJECTIVES),
    bias=st.booleans(),
    weighted=st.booleans(),
    layout=st.sampled_from(["lanes", "tiles"]),
)
def test_any_shape_matches_the_reference(sizes, rows, hidden, objective, bias, weighted, layout):
    output, loss = objective
    assert_matches_reference(
        random_problem(sizes, rows, hidden, output, bias, weighted, loss=loss, layout=layout)
    )


def test_float32_keeps_a_long_sum(target):
    problem = random_problem([2, 3, 1], 1_000_000)
    weights = problem.initial_weights().astype(np.float32)
    error, gradient = problem.evaluate(weights)
    single_error, single_gradient = problem.replace(dtype="float32").evaluate(weights)
    assert single_error == pytest.approx(error, rel=1e-6)
    np.testing.assert_allclose(single_gradient, gradient, atol=1e-5 * np.abs(gradient).max())


def test_float32_keeps_the_bb_products_of_many_weights(target):
    problem = random_problem([1000, 1000, 1], 8, max_epochs=1)
    rates = [
        fb.train(problem.replace(dtype=dtype), fb.BBP(max_growth=1e9, first_rate=1e-3)).history.rate
        for dtype in ("float64", "float32")
    ]
    np.testing.assert_allclose(*rates, rtol=1e-5)


@layouts
@pytest.mark.parametrize("output", ["logistic", "softmax"])
def test_cross_entropy_survives_huge_net_inputs(target, layout, output):
    network = fb.Network([1, 2], output=output, bias=False)
    problem = fb.Problem(network, [1], [[0, 1]], loss="cross-entropy", layout=layout)
    error, gradient = problem.evaluate([5000, -5000])
    assert (error, gradient.tolist()) == (10_000, [1, -1])
    assert problem.evaluate([-5000, 5000])[0] == 0


def test_weights_2_and_0_repeat_and_drop_rows():
    plain = random_problem([2, 3, 1], 6)
    weighted = plain.replace(sample_weight=[2, 0, 1, 1, 1, 1], init="nguyen-widrow")
    rows = [0, 0, 2, 3, 4, 5]
    repeated = weighted.replace(X=plain.X[rows], y=plain.y[rows], sample_weight=None)
    runs = [fb.train(problem, "bbp", max_epochs=10) for problem in (weighted, repeated)]
    np.testing.assert_allclose(runs[0].weights, runs[1].weights, rtol=1e-9)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("output", ["linear", "tanh", "logistic", "relu", "silu", "softmax"])
@pytest.mark.parametrize(("sizes", "bias"), [([3, 2], False), ([9, 35, 17, 3], True)])
def test_predictions_match_the_reference(target, sizes, bias, output, dtype):
    problem = random_problem(sizes, 53, output=output, bias=bias, dtype=dtype)
    model = fb.train(problem, max_epochs=3).model
    expected = reference.predict(problem.network, model.weights, problem.X)
    got = model.predict(problem.X)
    np.testing.assert_allclose(got, expected, atol=100 * np.finfo(dtype).eps)
    np.testing.assert_array_equal(model.predict(problem.X[30:31]), got[30:31])


@layouts
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize(
    ("loss", "quantile"), [("absolute", None), ("quantile", 0.8), ("poisson", None)]
)
def test_the_losses_of_a_regression(target, layout, dtype, outputs, loss, quantile):
    options = {"loss": loss, "quantile": quantile, "layout": layout, "dtype": dtype}
    problem = random_problem([3, 5, outputs], 150, weighted=True, **options)
    assert_matches_reference(problem.replace(y=np.floor(4 * problem.y) / 2))


@pytest.mark.parametrize("rule", ["lbfgs", "lm"])
def test_a_constant_finds_the_median_the_quantile_and_the_log_of_the_mean(rule):
    y = np.random.default_rng(0).exponential(size=1001)
    for options, expected in [
        ({"loss": "absolute"}, np.median(y)),
        ({"loss": "quantile", "quantile": 0.9}, np.quantile(y, 0.9)),
        ({"loss": "poisson"}, np.log(y.mean())),
    ]:
        run = fb.train(fb.Problem(fb.Network([1, 1]), 0 * y, y, **options), rule)
        assert run.weights[1] == pytest.approx(expected, abs=0.01)
