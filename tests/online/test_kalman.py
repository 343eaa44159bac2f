import numpy as np
import padasip
import pytest
import reference
import signals
from scipy.signal import lfilter
from signals import delay_line

import fastbp as fb

RANDOM = np.random.default_rng(7)
PLANT, WHITE = RANDOM.normal(size=32) / 32**0.5, RANDOM.normal(size=10_000)
NOISE, COLOURED = 0.01 * RANDOM.normal(size=10_000), lfilter([1], [1, -0.95], WHITE)


def gain(x, clean, noise, start=None, stop=None, taps=32, **options):
    y = fb.AdaptiveFilter(taps, **options).process(x, clean + noise)[0]
    part = slice(len(x) // 2 if start is None else start, stop)
    return fb.gain_db(clean[part], (clean - y)[part])


def identified(x, start=None, stop=None, change=1, offset=0, extra=0, **options):
    clean = lfilter(PLANT, 1, x) * change
    return gain(x, clean + offset, NOISE * clean[100:].std() + extra, start, stop, **options)


@pytest.mark.parametrize("taps", [1, 7, 32])
def test_unguarded_it_is_padasips_rls(target, taps):
    X, d = delay_line(COLOURED[:600], taps), lfilter(PLANT, 1, COLOURED[:600])
    theirs = padasip.filters.FilterRLS(taps, mu=0.99, eps=0.001, w="zeros").run(d, X)[0]
    ours = fb.AdaptiveFilter(taps, rule=fb.Kalman.plain(0.99, 1000)).process(COLOURED[:600], d)[0]
    np.testing.assert_allclose(ours, theirs, atol=1e-7)


@pytest.mark.parametrize("sizes", [[3, 5, 1], [2, 11, 4, 1]])
def test_unguarded_a_network_takes_the_extended_filters_steps(target, sizes):
    network, random = fb.Network(sizes), np.random.default_rng(0)
    w, X = random.normal(0, 0.5, network.n_weights), random.normal(size=(100, sizes[0]))
    learner = fb.OnlineLearner(network, fb.Kalman.plain(prior=2), weights=w)
    learner.process(X, np.sin(X[:, 0]))
    P, noise = 2 * np.eye(len(w)), 1.0
    for n, x in enumerate(X[:, None], 1):
        e = np.sin(x[0, 0]) - reference.predict(network, w, x)[0, 0]
        h = reference.row_gradients(network, w, x, np.ones((1, 1)))[0]
        noise += (e * e - noise) / 64
        step = P @ h / (noise + h @ P @ h)
        w, P = w + e * step, P - np.outer(step, P @ h)
        if n % 16 == 0:
            P += np.diag(16e-4 * noise * (P.diagonal() < 2))
    np.testing.assert_allclose(learner.weights, w, atol=1e-9)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("x", [WHITE, 1e-6 * WHITE, WHITE + 100], ids=["white", "tiny", "offset"])
def test_units_and_offsets_do_not_matter(x, dtype):
    assert identified(x, dtype=dtype) > 52


def test_coloured_input_is_learnt_at_once_and_a_change_is_followed():
    assert identified(COLOURED, 200, 1000) > 46
    assert identified(COLOURED, change=np.where(np.arange(10_000) < 4500, 1, -1)) > 48


def test_inputs_of_unlike_scales():
    X, clean, noise = signals.linear_plant()
    stream = signals.Stream(X * np.geomspace(1e-3, 1e3, 8), clean, noise)
    assert stream.gain(fb.OnlineLearner(fb.Network([8, 1], bias=False))) > 58


def test_wild_targets():
    wild = np.random.default_rng(0).choice([-100, 0, 100], 10_000, p=[0.005, 0.99, 0.005])
    assert identified(WHITE, extra=wild) > 50


def test_a_drifting_plant_is_followed_as_well_as_by_nbp():
    weights = PLANT + 3e-4 * np.random.default_rng(0).normal(size=(10_000, 32)).cumsum(axis=0)
    clean = (delay_line(WHITE, 32) * weights).sum(axis=1)
    assert gain(WHITE, clean, NOISE) > gain(WHITE, clean, NOISE, rule="nbp") - 3


def test_white_input_after_a_long_tone():
    x = np.r_[np.sin(0.3 * np.arange(200_000)), WHITE[:1000]]
    noise = np.random.default_rng(0).normal(0, 0.01, len(x))
    assert gain(x, lfilter(PLANT, 1, x), noise, 200_200) > 38


@pytest.mark.parametrize("taps", [4, 32])
def test_hum_is_removed_from_a_slow_signal(taps):
    t = np.arange(20_000) / 500
    hum, slow = np.sin(2 * np.pi * 50 * t + 1), np.sin(2 * np.pi * 1.1 * t)
    assert gain(np.sin(2 * np.pi * 50 * t), hum, slow, taps=taps) > 25


def test_an_offset_on_the_microphone_and_unsigned_counts():
    plain = identified(WHITE)
    assert identified(WHITE, offset=5) > plain - 1
    assert gain(300 * WHITE + 2048, 300 * lfilter(PLANT, 1, WHITE) + 2048, 300 * NOISE) > plain - 3


def test_a_short_filter_holds_while_the_near_end_talks():
    talk = lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=10_000))
    talk *= (abs(np.arange(10_000) - 7000) < 2000) * lfilter(PLANT, 1, COLOURED).std() / talk.std()
    assert identified(COLOURED, 5000, 9000, extra=talk) > 25


@pytest.mark.parametrize(("make", "decibels"), [(signals.mackey_glass, 34), (signals.narendra, 28)])
def test_networks(make, decibels):
    assert make().median_gain() > decibels


def test_the_weights_with_their_linear_path_are_a_networks():
    X, d, _ = signals.narendra()
    learner = fb.OnlineLearner(fb.Network([5, 8, 1]))
    learner.process(X[:500], d[:500])
    model = fb.Model(learner.network, learner.weights)
    np.testing.assert_allclose(model.predict(X)[:, 0], learner.predict(X), atol=1e-10)


@pytest.mark.parametrize(
    ("learner", "name"),
    [
        (fb.AdaptiveFilter(128), "kalman"),
        (fb.AdaptiveFilter(10, (16,)), "kalman"),
        (fb.AdaptiveFilter(130), "block-kalman"),
        (fb.AdaptiveFilter(256, feedback=1), "nbp"),
        (fb.AdaptiveFilter(10, (64,)), "nbp"),
        (fb.AdaptiveFilter(10, (16,), dtype="float32"), "nbp"),
        (fb.AdaptiveFilter(4, output="tanh"), "nbp"),
        (fb.OnlineLearner(fb.Network([2, 4, 2])), "nbp"),
    ],
)
def test_auto_says_what_it_chose(learner, name):
    assert learner.rule.name == name


def test_what_it_cannot_learn_is_refused():
    with pytest.raises(ValueError, match="one linear output"):
        fb.OnlineLearner(fb.Network([2, 2]), "kalman")
    with pytest.raises(ValueError, match="2,000"):
        fb.AdaptiveFilter(5000, rule="kalman")


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("taps", [2, 8, 32, 100])
@pytest.mark.parametrize(("offset", "speed"), [(0, 0.5), (1, 0.01)])
def test_a_tone_without_noise_is_predicted(offset, speed, taps, dtype):
    tone = offset + np.sin(speed * np.arange(20_000))
    errors = fb.AdaptiveFilter(taps, delay=1, dtype=dtype).process(tone)[1]
    assert abs(errors[2000:]).max() < (1e-4 if dtype == "float64" else 0.03)


@pytest.mark.parametrize("hidden", [(), (6,)])
def test_any_cut_and_a_file_give_the_same_bits(hidden, tmp_path):
    x = WHITE[:3000] * np.where(abs(np.arange(3000) - 1500) < 900, 1e-3, 1)
    d = lfilter(PLANT[:4], 1, x) + 3
    whole, adaptive = fb.AdaptiveFilter(5, hidden).process(x, d)[0], fb.AdaptiveFilter(5, hidden)
    parts = list(map(adaptive.step, x[:700], d[:700]))
    for start in range(700, 3000, 575):
        adaptive.save(tmp_path / "f.npz")
        adaptive = fb.AdaptiveFilter.load(tmp_path / "f.npz")
        parts += adaptive.process(x[start : start + 575], d[start : start + 575])[0].tolist()
    assert np.array_equal(parts, whole)
