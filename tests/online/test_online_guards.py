"""Streams that the default rule and NBP must withstand. Without any one guard, one fails."""

import numpy as np
import pytest
import signals
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.signal import lfilter
from signals import Stream, linear_plant

import fastbp as fb

pytestmark = pytest.mark.filterwarnings("ignore:d leaves the range")


@pytest.fixture(params=["float64", "float32"])
def dtype(request):
    return request.param


@pytest.fixture(autouse=True, params=["auto", "nbp"])
def rule(request, monkeypatch):
    """Of every learner that names none."""
    monkeypatch.setattr(fb.OnlineLearner.__init__, "__defaults__", (request.param,))


@pytest.fixture
def unit(dtype):
    def make(inputs=8, output="linear", bias=False, weights=None):
        network = fb.Network([inputs, 1], output=output, bias=bias)
        return fb.OnlineLearner(network, weights=weights, dtype=dtype)

    return make


def with_outliers(stream):
    random = np.random.default_rng(0)
    wrong = random.choice([-100, 0, 100], len(stream.X), p=[0.005, 0.99, 0.005])
    return stream._replace(noise=stream.noise + wrong)


@pytest.mark.parametrize(
    ("make", "decibels"),
    [
        (signals.mackey_glass, 24.5),
        (signals.narendra, 21.5),
        (signals.cubic, 24.2),
        (signals.switching_autoregression, 5.2),
    ],
)
def test_reference_signals(make, decibels, dtype):
    assert make().median_gain(dtype=dtype) > decibels


def test_silence(unit):
    assert linear_plant().faded(0, 2500, 7500).gain(unit(), 9000) > 44


@pytest.mark.parametrize("bias", [False, True])
def test_long_near_silence_loses_nothing(unit, bias):
    assert linear_plant(206_000).faded(1e-4, 5000, 205_000).gain(unit(bias=bias), 205_000) > 44


def test_long_near_silence_loses_nothing_in_a_network():
    assert linear_plant(206_000).faded(1e-4, 5000, 205_000).median_gain(205_000) > 21


def test_loud_noise_in_a_pause_loses_little(unit):
    stream = linear_plant(51_000).faded(1e-3, 5000, 50_000)
    stream.noise[6000:49_000] *= 1000
    assert stream.gain(unit(), 50_000, 50_020) > 25


def test_weights_fitted_to_a_near_silent_start_are_dropped(unit):
    far_end = np.random.default_rng(0).normal(size=10_000)
    far_end[:3000] *= 1e-4
    assert signals.echo(far_end).gain(unit(32)) > 25


def test_a_short_gap_in_the_target_does_not_drop_the_weights(unit):
    random = np.random.default_rng(0)
    X = random.normal(size=(6000, 256))
    stream = Stream(X, X @ random.normal(size=256), np.zeros(6000))
    stream.noise[5000:5040] = -stream.clean[5000:5040]
    assert stream.gain(unit(256), 5040, 5100) > 10


def test_a_change_is_followed_after_a_long_time_without_error():
    X = np.tile(np.eye(8), (2500, 1))
    learner = fb.OnlineLearner(fb.Network([8, 1], bias=False), fb.NBP(mu=1))
    assert Stream(X, X @ np.arange(8.0)).scaled(1, -1, 19_000).gain(learner, 19_500) > 40


@pytest.mark.parametrize("factor", [1e-6, 1e6])
@pytest.mark.parametrize("bias", [False, True])
def test_units_do_not_matter(unit, factor, bias):
    stream = linear_plant()
    assert (
        stream._replace(clean=stream.clean + bias).scaled(factor, factor).gain(unit(bias=bias)) > 44
    )


def test_units_do_not_matter_to_a_network(dtype):
    assert signals.narendra().scaled(1e-6, 1e-6).median_gain(dtype=dtype) > 21.5


def test_outliers(unit, dtype):
    assert with_outliers(linear_plant()).gain(unit()) > 39
    assert with_outliers(linear_plant()).median_gain(dtype=dtype) > 21


def test_one_huge_input_does_not_freeze_learning(unit):
    stream = linear_plant().scaled(1, -1, 2001)
    stream.X[2000, 0] = 1e6
    assert stream.gain(unit(), 2300) > 44


def test_one_huge_input_does_not_blind_a_network():
    stream = linear_plant()
    stream.X[4000] = 1e6
    assert stream.median_gain(4500) > 21


def test_noisy_saturating_output(unit):
    X, clean, noise = linear_plant()
    assert Stream(X, np.tanh(3 * clean), 5 * noise).gain(unit(output="tanh")) > 29.5


def test_saturated_start(unit):
    X, clean, _ = linear_plant()
    learner = unit(output="tanh", bias=True, weights=[0] * 8 + [25])
    assert Stream(X, np.tanh(clean)).gain(learner) > 100


def test_unreachable_targets_warn_once_and_do_no_harm(unit):
    X, clean, _ = linear_plant()
    learner = unit(output="tanh", bias=True)
    with pytest.warns(UserWarning, match=r"range \[-1.0, 1.0\] of a tanh output") as caught:
        outputs = [learner.step(x, 2.0) for x in X[:5000]]
    assert len(caught) == 1
    assert outputs[-1] > 0.99
    assert Stream(X[5000:], np.tanh(clean[5000:])).gain(learner, 1000) > 100


@pytest.mark.parametrize("target_factor", [1, -1e-3], ids=["input alone", "both, plant changes"])
def test_a_lasting_drop_of_60_db_is_followed(unit, dtype, target_factor):
    assert linear_plant().scaled(1e-3, target_factor, 3000).gain(unit(), 4000) > 44
    assert signals.narendra().scaled(1e-3, target_factor, 5000).median_gain(dtype=dtype) > 21


def test_what_was_learnt_before_a_drop_comes_back_with_the_signal(unit):
    stream = linear_plant().scaled(1e-3, -1e-3, 3000, 6000)
    assert stream.gain(unit(), 5000, 6000) > 44
    assert stream.gain(unit(), 6000, 6020) > 40


def test_a_network_withstands_a_signal_that_swells_out_of_near_silence():
    envelope = np.r_[np.full(1500, 1e-4), np.geomspace(1e-4, 1, 300), np.ones(1500)]
    resonance = lfilter([1], [1, -1.8, 0.95], np.random.default_rng(0).normal(size=len(envelope)))
    assert signals.prediction(envelope * resonance, 10).median_gain() > 13


def test_a_drop_is_followed_in_a_signal_with_an_offset():
    signal = signals.mackey_glass_signal() * np.where(np.arange(10_000) < 3000, 1, 1e-3)
    assert signals.prediction(signal, 6).median_gain() > 23


def test_a_network_follows_a_rise_of_60_db():
    assert linear_plant().scaled(1e3, 1e3, 3000).median_gain() > 24


def test_the_empty_delay_line_does_not_spoil_the_scale_of_an_offset_signal():
    assert signals.prediction(signals.mackey_glass_signal() + 100, 6).median_gain() > 22


def test_rare_events_are_learnt():
    random = np.random.default_rng(0)
    X = np.column_stack([random.random(20_000) < 0.02, random.normal(size=20_000)])
    assert Stream(X, X[:, 0], 0.01 * random.normal(size=20_000)).median_gain() > 24


def test_an_input_that_rests_at_zero_is_still_an_input():
    square = 1.0 - np.arange(20_000) // 500 % 2
    noise = 0.01 * np.random.default_rng(0).normal(size=20_000)
    assert Stream(square[:, None], square, noise).median_gain() > 30


def test_a_sample_that_overflows_is_passed_over_with_a_warning(unit, dtype):
    stream = linear_plant()
    stream.X[2000] = np.finfo(dtype).max
    with pytest.warns(UserWarning, match="too large to square"):
        assert stream.gain(unit(), 2001) > 44


@pytest.mark.parametrize("start", [0, 100])
def test_a_step_that_would_overflow_is_not_taken(start):
    stream = linear_plant(1000).scaled(1e-160, 1e150, start)
    learner = fb.OnlineLearner(fb.Network([8, 1], bias=False))
    learner.process(stream.X, stream.clean)
    assert np.isfinite(learner.weights).all()


@pytest.mark.filterwarnings("ignore:samples too large")
@example([1, 1], "tanh", "linear", False, "float64", [(60, 0, 0.375), (1, 0.25, 0)])
@example([1, 1], "tanh", "linear", False, "float64", [(1, -0.375, 0), (60, -1, 0), (1, 0.25, 0)])
@example([1, 1, 1], "tanh", "linear", False, "float64", [(1, 0, 0), (1, -0.375, 0), (1, -0.75, 0)])
@given(
    sizes=st.lists(st.integers(1, 10), min_size=2, max_size=4),
    hidden=st.sampled_from(["tanh", "logistic", "relu", "silu", "linear"]),
    output=st.sampled_from(["linear", "tanh", "logistic", "relu"]),
    bias=st.booleans(),
    precision=st.sampled_from(["float64", "float32"]),
    stretches=st.lists(
        st.tuples(st.sampled_from([1, 5, 60, 700]), st.floats(-1.1, 1), st.floats(-1.1, 1)),
        min_size=1,
        max_size=8,
    ),
)
def test_no_generated_finite_stream_gives_nan(sizes, hidden, output, bias, precision, stretches):
    random, largest = np.random.default_rng(0), float(np.finfo(precision).max)
    learner = fb.OnlineLearner(fb.Network(sizes, hidden, output, bias), dtype=precision)
    for length, input_power, target_power in stretches:
        X = random.uniform(-1, 1, (length, sizes[0])) * largest**input_power
        d = random.uniform(-1, 1, (length, sizes[-1])) * largest**target_power
        for result in learner.process(X, d, step_sizes=True):
            assert np.isfinite(result).all()
