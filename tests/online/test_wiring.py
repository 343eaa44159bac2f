"""Several references, complex signals, feedback, and filtering without learning."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from digests import noise
from scipy.signal import lfilter
from signals import delay_line

import fastbp as fb

RANDOM = np.random.default_rng(0)
X, NOISE = RANDOM.normal(size=(3000, 2)), 1e-3 * RANDOM.normal(size=3000)
Z = X[:, 0] + 1j * X[:, 1]
ECHO = lfilter([0.5, -0.3], 1, X[:, 0]) + lfilter([0, 0.2, 0.1], 1, X[:, 1]) + NOISE
CHANNEL = [1j, 0.5, -0.2 + 0.3j]
PLANT = lfilter([0, 1, 0.5], [1, -1.2, 0.5], X[:, 0])
CASES = {
    "references": ({"taps": 3}, X, ECHO, [0.5, -0.3, 0, 0, 0.2, 0.1]),
    "complex": ({"taps": 3}, Z, lfilter(CHANNEL, 1, Z) + NOISE, CHANNEL),
    "feedback": ({"taps": 2, "delay": 1, "feedback": 2}, X[:, 0], PLANT, [1, 0.5, 1.2, -0.5]),
}
cases = pytest.mark.parametrize(("options", "x", "d", "weights"), CASES.values(), ids=CASES)


@cases
@pytest.mark.parametrize("rule", ["auto", "nbp"])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_the_plant_is_identified(options, x, d, weights, rule, dtype):
    adaptive = fb.AdaptiveFilter(**options, rule=rule, dtype=dtype)
    y, e = adaptive.process(x, d)
    np.testing.assert_allclose(adaptive.weights, weights, atol=2e-3)
    np.testing.assert_allclose(y + e, d, atol=1e-5)
    assert fb.gain_db(d[1500:], e[1500:]) > 45


@cases
def test_blocks_steps_and_pickles_change_no_bit(options, x, d, weights):
    whole = fb.AdaptiveFilter(**options).process(x[:400], d[:400])[0]
    adaptive, parts = pickle.loads(pickle.dumps(fb.AdaptiveFilter(**options))), []
    for start, stop in ((0, 0), (0, 1), (1, 8), (8, 390)):
        parts += adaptive.process(x[start:stop], d[start:stop])[0].tolist()
        adaptive = pickle.loads(pickle.dumps(adaptive))
    parts += [adaptive.step(*sample) for sample in zip(x[390:400], d[390:400], strict=True)]
    assert np.array_equal(parts, whole)


@cases
def test_given_weights_filter_without_learning(options, x, d, weights):
    adaptive = fb.AdaptiveFilter(**options, weights=weights)
    np.testing.assert_allclose(adaptive.process(x, d, adapt=False)[1], 0, atol=5e-3)
    assert np.array_equal(adaptive.weights, weights)


def test_plain_nbp_on_complex_signals_is_complex_nlms():
    d, w, expected = lfilter(CHANNEL, 1, Z[:50]), np.zeros(3, complex), []
    for row, wanted in zip(
        delay_line(Z[:50].real, 3) + 1j * delay_line(Z[:50].imag, 3), d, strict=True
    ):
        expected.append(w @ row)
        w = w + 0.5 * (wanted - w @ row) * row.conj() / (abs(row) ** 2).sum()
    found = fb.AdaptiveFilter(3, rule=fb.NBP.plain(0.5)).process(Z[:50], d)[0]
    np.testing.assert_allclose(found, expected, atol=1e-12)


def test_not_adapting_moves_the_delay_line():
    adaptive, d = fb.AdaptiveFilter(3), lfilter([0.5, -0.3, 0.2], 1, X[:, 0])
    adaptive.process(X[:1000, 0], d[:1000])
    adaptive.process(X[1000:2000, 0], 100 + d[1000:2000], adapt=False)
    assert abs(adaptive.process(X[2000:, 0], d[2000:])[1]).max() < 1e-4


def test_a_nonlinear_plant_runs_freely_on_its_own_outputs():
    u, y = np.random.default_rng(1).uniform(-1, 1, 26_000), np.zeros(26_000)
    for n in range(2, len(u)):
        y[n] = 1.1 * y[n - 1] - 0.6 * y[n - 2] - 0.1 * y[n - 1] ** 3 + 0.3 * u[n]
    plant = fb.AdaptiveFilter(2, (16,), feedback=2)
    plant.process(u[:6000], y[:6000])
    before = pickle.dumps(plant)
    simulated = plant.simulate(u[6000:])
    assert fb.gain_db(y[6000:], y[6000:] - simulated) > 40
    assert np.array_equal(plant.weights, pickle.loads(before).weights)
    np.testing.assert_array_equal(plant.process(u[6000:], simulated, adapt=False)[0], simulated)


def test_an_unstable_simulation_is_an_error():
    with pytest.raises(ValueError, match="overflowed by sample"):
        fb.AdaptiveFilter(1, feedback=1, weights=[1, 2]).simulate(np.ones(2000))


def test_a_failed_first_call_settles_nothing():
    adaptive = fb.AdaptiveFilter(3)
    with pytest.raises(ValueError, match=r"sample 5: x\[5, 1\] is NaN"):
        adaptive.process(np.where(np.arange(6000).reshape(-1, 2) == 11, np.nan, X), ECHO)
    assert np.array_equal(adaptive.process(Z, Z)[0], fb.AdaptiveFilter(3).process(Z, Z)[0])


def test_later_signals_must_be_of_the_first_kind():
    adaptive = fb.AdaptiveFilter(3)
    adaptive.process(X, ECHO)
    with pytest.raises(ValueError, match=r"shape \(samples, 2\)"):
        adaptive.process(X[:, 0], ECHO)
    with pytest.raises(TypeError, match="not complex"):
        adaptive.process(X, Z)


def test_the_third_format_goes_on_with_its_wiring_and_covariance(target):
    table = noise(403, 3)
    d = table[:, 0] - 0.5 * np.roll(table[:, 1], 1) + 3 + table[:, 2] / 50
    stored = fb.AdaptiveFilter.load(Path(__file__).parents[1] / "fixtures" / "filter-v3.npz")
    expected = [2.8320284027060745, 3.1046007792647186, 2.8685939458800904]
    np.testing.assert_allclose(stored.process(table[300:, :2], d[300:])[0][-3:], expected, 1e-9)
