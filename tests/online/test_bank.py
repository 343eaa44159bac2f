"""A bank's channels are filters of their own, bit for bit, in lanes or not."""

import pickle

import numpy as np
import pytest
from scipy.signal import lfilter

import fastbp as fb

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(900, 37)) * np.geomspace(1e-3, 1e3, 37)
D = lfilter([0.5, -0.3, 0.1], 1, X, axis=0) * (1 + 0.01 * RANDOM.normal(size=X.shape))


def awkward():
    """Each of the rarer guards acts on some channel."""
    x, d = X.copy(), D.copy()
    x[300:500, 1] = x[:, 2] = d[:, 3] = 0
    x[:200, 4] *= 1e-5
    x[100:, 5] *= 1e-3
    x[100:850, 34] *= 1e-3
    d[100:850, 34] *= -1e-3
    d[::50, 6] *= 1e4
    return x, d


def assert_like_lone_filters(x, d, cuts=(0, 1, 7, 330), **options):
    channels = x.shape[1]
    bank = fb.AdaptiveFilter(channels=channels, trial=5, **options)
    parts = []
    for start, stop in zip(cuts, (*cuts[1:], None), strict=True):
        parts.append(bank.process(x[start:stop], d[start:stop], step_sizes=True))
        bank = pickle.loads(pickle.dumps(bank))
    results = [np.concatenate(each) for each in zip(*parts, strict=True)]
    for c in range(channels):
        lone = fb.AdaptiveFilter(trial=5 + c, **options)
        for ours, theirs in zip(
            results, lone.process(x[:, c], d[:, c], step_sizes=True), strict=True
        ):
            np.testing.assert_array_equal(ours[:, c], theirs)
        np.testing.assert_array_equal(bank.weights[c], lone.weights)
    return bank


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("rule", [fb.NBP(), fb.NBP.plain(0.5, 1e-9)], ids=str)
@pytest.mark.parametrize("taps", [2, 16, 21, 64])
def test_in_lanes(target, taps, rule, dtype):
    assert_like_lone_filters(*awkward(), taps=taps, rule=rule, dtype=dtype)


@pytest.mark.parametrize(
    "options",
    [
        {"taps": 1, "rule": "nbp"},
        {"taps": 4},
        {"taps": 200},
        {"taps": 3, "hidden": (5,)},
        {"taps": 3, "delay": 40, "rule": "nbp"},
        {"taps": 2, "feedback": 2},
    ],
    ids=str,
)
def test_any_filter(options):
    x, d = awkward()
    assert_like_lone_filters(x[:, :7], d[:, :7], **options)


def test_complex_subbands_and_several_references():
    z = X[:, 15:18] + 1j * X[:, 18:21]
    bank = assert_like_lone_filters(z, lfilter([1j, 0.5], 1, z, axis=0), taps=2)
    np.testing.assert_allclose(bank.weights, [[1j, 0.5]] * 3, atol=1e-5)
    for taps in (3, 130):
        assert_like_lone_filters(X[:, :6].reshape(-1, 3, 2), D[:, :6:2], taps=taps)


def test_channels_may_share_a_reference():
    gains = np.array([1.0, -2, 3])
    bank = fb.AdaptiveFilter(2, channels=3)
    bank.process(X[:, 0], np.outer(X[:, 0], gains))
    np.testing.assert_allclose(bank.weights, np.c_[gains, 0 * gains], atol=1e-5)
    np.testing.assert_allclose(bank.step(1e-3, 1e-3 * gains), 1e-3 * gains, rtol=1e-4)


def test_given_weights_predict_and_simulate():
    bank = fb.AdaptiveFilter(1, feedback=1, channels=2, weights=[[1, 0.5], [2, -0.9]])
    expected = np.c_[lfilter([1], [1, -0.5], X[:, 0]), lfilter([2], [1, 0.9], X[:, 1])]
    np.testing.assert_allclose(bank.simulate(X[:, :2]), expected)
    shared = fb.AdaptiveFilter(1, delay=1, channels=2, weights=[2])
    np.testing.assert_array_equal(shared.process(X[:, :2], adapt=False)[0][1:], 2 * X[:-1, :2])


@pytest.mark.parametrize("rule", ["nbp", "plain", "kalman", "block-kalman"])
@pytest.mark.parametrize("name", ["x", "d"])
@pytest.mark.parametrize("start", [0, 690])
def test_a_bad_sample_is_named_and_changes_no_channel(rule, name, start):
    bank, signals = fb.AdaptiveFilter(4, rule=rule, channels=37), {"x": X.copy(), "d": D.copy()}
    bank.process(X, D)
    before, signals[name][700, 35] = pickle.dumps(bank), np.nan
    with pytest.raises(ValueError, match=rf"{name}\[{700 - start}, 35\] is NaN"):
        bank.process(signals["x"][start:], signals["d"][start:])
    assert pickle.dumps(bank) == before


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fb.AdaptiveFilter(4, channels=0), "channels"),
        (lambda: fb.AdaptiveFilter(128, channels=100_000), "too many"),
        (lambda: fb.AdaptiveFilter(1, delay=10**7, channels=1000), "delay lines would hold"),
        (lambda: fb.AdaptiveFilter(2, channels=3, weights=np.ones((2, 2))), "2 rows for 3"),
        (lambda: fb.AdaptiveFilter(4).process(X, D), "give channels="),
        (lambda: fb.AdaptiveFilter(4, channels=37).process(X.T, D.T), r"\(samples, 37\)"),
        (lambda: fb.AdaptiveFilter(4, channels=37).process(X, D[:, 0]), r"d must .* 37\)"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("options", [{"rule": "nbp"}, {"hidden": (3,)}])
def test_learning_curves_come_from_banks(options):
    def draw(random):
        x = random.normal(size=200)
        return x, np.tanh(x)

    errors = [
        fb.AdaptiveFilter(3, seed=2, trial=i, **options).process(
            *draw(np.random.default_rng([2, i]))
        )[1]
        for i in range(70)
    ]
    one, two = (
        fb.run_learners(fb.AdaptiveFilter(3, **options), draw, n=70, seed=2, threads=threads)
        for threads in (1, 3)
    )
    np.testing.assert_allclose(one.mse, np.square(errors).mean(axis=0))
    np.testing.assert_array_equal(one.mse, two.mse)
    np.testing.assert_array_equal(one.gains, two.gains)
