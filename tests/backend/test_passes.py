import pickle

import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st

import fastbp as fb
from fastbp.network.activations import ACTIVATIONS, UNITS


def arguments(network, nets, rows, own, dtype="float64"):
    rng = np.random.default_rng([nets, rows])
    weights = rng.normal(0, 0.4, (nets, network.n_weights))
    X = rng.normal(size=(nets, rows, network.n_inputs) if own else (rows, network.n_inputs))
    cotangent = rng.normal(size=(nets, rows, network.n_outputs))
    return weights.astype(dtype), X.astype(dtype), cotangent.astype(dtype)


def reference_vjp(network, weights, X, cotangent):
    net = reference.forward(network, weights, X)[1][-1]
    if network.output == "softmax":
        p = reference.FUNCTIONS["softmax"](net)
        delta = np.einsum("rk,rku->ru", cotangent * p, np.eye(p.shape[1]) - p[:, None])
    else:
        delta = cotangent * reference.SLOPES[network.output](net)
    return reference.row_gradients(network, weights, X, delta).sum(axis=0)


def assert_matches_reference(network, nets, rows, own, dtype):
    weights, X, cotangent = arguments(network, nets, rows, own, dtype)
    outputs = network.forward(weights, X)
    gradients = network.vjp(weights, X, cotangent)
    assert (outputs.shape, outputs.dtype) == (cotangent.shape, dtype)
    assert (gradients.shape, gradients.dtype) == (weights.shape, dtype)
    tolerance = 300 * np.finfo(dtype).eps
    for k in {0, nets // 2, nets - 1}:
        single = weights[k], X[k] if own else X
        double = [array.astype(float) for array in single]
        for found, expected in (
            (outputs[k], reference.predict(network, *double)),
            (gradients[k], reference_vjp(network, *double, cotangent[k])),
        ):
            np.testing.assert_allclose(
                found, expected, atol=tolerance * max(abs(expected).max(), 1)
            )
        np.testing.assert_array_equal(network.forward(*single), outputs[k])
        np.testing.assert_array_equal(network.vjp(*single, cotangent[k]), gradients[k])
        np.testing.assert_array_equal(network.forward(single[0], single[1][-1]), outputs[k, -1])


@pytest.mark.parametrize("output", ACTIVATIONS)
@pytest.mark.parametrize("hidden", UNITS)
def test_every_activation_in_each_layout(target, hidden, output):
    network = fb.Network([3, 5, 4, 2], hidden, output)
    for rows in (1, 6, 170):
        assert_matches_reference(network, 19, rows, own=rows < 100, dtype="float64")
    weights, X, cotangent = arguments(network, 1, 6, own=False)
    steps = 1e-6 * np.eye(network.n_weights)
    changes = network.forward(weights + steps, X) - network.forward(weights - steps, X)
    expected = (changes * cotangent).sum(axis=(1, 2)) / 2e-6
    np.testing.assert_allclose(network.vjp(weights, X, cotangent)[0], expected, atol=1e-7)


@pytest.mark.parametrize("own", [False, True])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("rows", [1, 3, 17, 161, 700])
@pytest.mark.parametrize("sizes", [[1, 1], [2, 2, 1], [9, 17, 3], [33, 70, 19]])
def test_shapes_that_fill_no_vector(target, sizes, rows, dtype, own):
    assert_matches_reference(fb.Network(sizes), 35, rows, own, dtype)


@given(
    sizes=st.lists(st.integers(2, 24), min_size=2, max_size=4),
    hidden=st.sampled_from(["tanh", "silu"]),
    output=st.sampled_from(["linear", "silu", "softmax"]),
    bias=st.booleans(),
    nets=st.integers(1, 40),
    rows=st.integers(1, 5) | st.integers(1, 400),
    own=st.booleans(),
    dtype=st.sampled_from(["float64", "float32"]),
)
def test_any_shape(sizes, hidden, output, bias, nets, rows, own, dtype):
    assert_matches_reference(fb.Network(sizes, hidden, output, bias), nets, rows, own, dtype)


@pytest.mark.parametrize(
    ("nets", "rows", "own"), [(3000, 30, False), (3000, 30, True), (2, 40_000, True)]
)
def test_large_calls_give_the_same_bits_on_any_threads(nets, rows, own):
    network = fb.Network([10, 50, 3])
    assert_matches_reference(network, nets, rows, own, "float64")
    weights, X, cotangent = arguments(network, nets, rows, own)
    for call, given_ in ((network.forward, (weights, X)), (network.vjp, (weights, X, cotangent))):
        np.testing.assert_array_equal(call(*given_, threads=1), call(*given_, threads=3))
    X[-1, -1] = np.nan
    with pytest.raises(ValueError, match=r"X\[.*\] is NaN"):
        network.forward(weights, X, threads=2)


def test_vectors_stacks_and_nothing():
    network = fb.Network([2, 3, 4])
    weights, X, cotangent = arguments(network, 5, 7, own=True)
    assert network.forward(weights[0].tolist(), [1, 2]).shape == (4,)
    assert network.forward(weights, X[0, 0]).shape == (5, 4)
    repeated = weights[[0] * 5]
    np.testing.assert_array_equal(network.forward(weights[0], X), network.forward(repeated, X))
    summed = network.vjp(repeated, X, cotangent).sum(axis=0)
    np.testing.assert_allclose(network.vjp(weights[0], X, cotangent), summed)
    assert network.forward(weights[:0], X[0]).shape == (0, 7, 4)
    assert network.vjp(weights[0], X[0, :0], cotangent[0, :0]).tolist() == [0] * network.n_weights
    assert network.forward(weights.astype("float32"), X).dtype == np.float64
    expected = network.forward(weights, X)
    np.testing.assert_array_equal(network.forward(weights.astype(">f8"), X.T.copy().T), expected)
    assert pickle.loads(pickle.dumps(network)) == network


def test_out_may_have_gaps_or_be_an_argument():
    network = fb.Network([3, 4, 3])
    weights, X, cotangent = arguments(network, 20, 200, own=True)
    outputs = network.forward(weights, X)
    gradients = network.vjp(weights, X, cotangent)
    copy = X.copy()
    for out in (np.empty_like(X), np.empty((20, 200, 6))[..., ::2], copy):
        assert network.forward(weights, copy, out=out) is out
        np.testing.assert_array_equal(out, outputs)
    assert network.vjp(weights, X, cotangent, out=weights) is weights
    np.testing.assert_array_equal(weights, gradients)


@pytest.mark.parametrize("rows", [1, 3, 200])
@pytest.mark.parametrize("name", ["weights", "X", "cotangent"])
def test_a_value_that_is_not_finite_is_named(target, name, rows):
    network = fb.Network([2, 3, 1])
    arrays = dict(
        zip(["weights", "X", "cotangent"], arguments(network, 40, rows, True), strict=True)
    )
    arrays[name][21].flat[0] = np.inf  # which tanh would hide
    with pytest.raises(ValueError, match=rf"{name}\[21, 0.*\] is infinite"):
        network.vjp(**arrays)


@pytest.mark.parametrize("rows", [1, 3, 200])
def test_a_network_that_overflows_spoils_no_other(rows):
    network = fb.Network([2, 3, 1], "linear")
    weights, X, cotangent = arguments(network, 20, rows, own=False)
    before = network.vjp(weights, X, cotangent)
    weights[0] = 1e200
    assert not np.isfinite(network.forward(weights, X)[0]).any()
    np.testing.assert_array_equal(network.vjp(weights, X, cotangent)[1:], before[1:])


XOR = fb.Network([2, 2, 1])
W = np.zeros((3, 9))
X4 = np.zeros((4, 2))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: XOR.forward(W[:, 1:], X4), "has 9 weights"),
        (lambda: XOR.forward(W[None], X4), "has 9 weights"),
        (lambda: XOR.forward(W, X4.T), r"X must have shape \(rows, 2\)"),
        (lambda: XOR.forward(W, 1.0), "X must have shape"),
        (lambda: XOR.forward(W, X4[None]), "weights for 3 networks, but X for 1"),
        (lambda: XOR.forward(W, [["a", "b"]]), "not text"),
        (lambda: XOR.vjp(W, X4, np.zeros((4, 1))), r"shape of the outputs, \(3, 4, 1\)"),
        (lambda: XOR.forward(W, X4, out=np.zeros((3, 4))), r"out must have shape \(3, 4, 1\)"),
        (lambda: XOR.forward(W, X4, out=np.zeros((3, 4, 1), "f4")), "of float64, not float32"),
        (lambda: XOR.forward(W, X4, out=np.broadcast_to(0.0, (3, 4, 1))), "read-only"),
        (lambda: XOR.forward(W, X4, threads=0), "threads"),
        (lambda: XOR.forward(np.zeros((10**5, 9)), np.zeros((10**5, 2))), "the limit"),
    ],
)
def test_bad_arguments(call, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        call()


@pytest.mark.parametrize("bias", [False, True])
def test_unflatten_takes_a_matrix(bias):
    network = fb.Network([2, 3, 1], bias=bias)
    weights = arguments(network, 5, 1, own=False)[0]
    pairs = network.unflatten(weights)
    for together, alone in zip(pairs, network.unflatten(weights[3]), strict=True):
        np.testing.assert_array_equal(together[0][3], alone[0])
        np.testing.assert_array_equal(together[1][3], alone[1])
    np.testing.assert_array_equal(network.flatten(pairs), weights)


def test_flatten_names_what_does_not_fit():
    first, last = XOR.unflatten(W[0])
    with pytest.raises(ValueError, match="for each layer: 2, not 1"):
        XOR.flatten([first])
    with pytest.raises(ValueError, match=r"biases of shape \(2,\), not \(1,\)"):
        XOR.flatten([(first[0], last[1]), last])
