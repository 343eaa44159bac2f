"""Learners and filters as objects: blocks, bad input, threads and files."""

import copy
import pickle
import signal
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import reference
from hypothesis import assume, given
from hypothesis import strategies as st
from signals import delay_line, linear_plant, narendra

import fastbp as fb
from fastbp.files.archive import read_archive, write_archive

FIXTURES = Path(__file__).parents[1] / "fixtures"
RULES = [fb.NBP(), fb.NBP.plain(0.5, 0.01), fb.OnlineBP(), fb.Kalman.plain()]


def fading_signals():
    """Two signals that take the guards through a hold, a probe, a fresh start and a return."""
    x = np.random.default_rng(0).normal(size=2200)
    d = np.convolve(x, [0.1, 0.5, -0.3, 0.2])[: len(x)]
    x[500:1800] /= 1000
    return x, d


def in_blocks(learner, x, d, size):
    parts = [learner.process(x[i : i + size], d[i : i + size]) for i in range(0, len(d), size)]
    return np.concatenate(parts, axis=1)


@pytest.mark.parametrize("rule", RULES, ids=repr)
@pytest.mark.parametrize("hidden", [(), (16,), (5, 3)])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_any_cut_gives_the_same_bits(rule, hidden, dtype):
    x, d = fading_signals()
    fresh = fb.AdaptiveFilter(9, hidden, 1, rule, dtype=dtype)
    learner = fb.OnlineLearner(fresh.network, rule, dtype=dtype)
    X = delay_line(x, 9, 1)
    whole = learner.copy().process(X, d)
    for size in (1, 7, 1000):
        np.testing.assert_array_equal(in_blocks(fresh.copy(), x, d, size), whole)
    np.testing.assert_array_equal(list(map(fresh.step, x, d)), whole[0])
    np.testing.assert_array_equal(list(map(learner.step, X, d)), whole[0])
    np.testing.assert_array_equal(fresh.weights, learner.weights)


@given(
    taps=st.integers(1, 40),
    delay=st.sampled_from([0, 1, 3, 50, 20_000]),
    cuts=st.lists(st.integers(0, 40_000), max_size=4),
    rule=st.sampled_from(RULES),
)
def test_a_generated_filter_is_a_learner_on_its_delay_line(taps, delay, cuts, rule):
    assume(delay < 1000 or not isinstance(rule, fb.Kalman) or rule.guarded)  # RLS winds up on zeros
    x, d = np.random.default_rng(0).uniform(-1, 1, (2, 40_000))
    adaptive = fb.AdaptiveFilter(taps, delay=delay, rule=rule)
    parts = map(adaptive.process, np.split(x, sorted(cuts)), np.split(d, sorted(cuts)))
    expected = fb.OnlineLearner(adaptive.network, rule).process(delay_line(x, taps, delay), d)
    np.testing.assert_array_equal(np.concatenate(list(parts), axis=1), expected)


def test_the_weights_of_a_filter_are_its_impulse_response():
    x, d = fading_signals()
    adaptive = fb.AdaptiveFilter(5)
    adaptive.process(x[:500], d[:500])
    np.testing.assert_allclose(adaptive.weights, [0.1, 0.5, -0.3, 0.2, 0], atol=1e-9)


def test_a_delayed_copy_cleans_a_tone():
    tone = np.sin(0.2 * np.arange(20_000))
    noise = 0.5 * np.random.default_rng(0).normal(size=20_000)
    y, _ = fb.AdaptiveFilter(64, delay=5, rule=fb.NBP(mu=0.05)).process(tone + noise)
    assert np.var((y - tone)[10_000:]) < noise.var() / 8


@pytest.mark.parametrize("output", ["linear", "logistic"])
@pytest.mark.parametrize("bias", [True, False])
def test_weights_and_predictions_are_in_the_users_units(output, bias):
    X, d = 100 * narendra().X[:1001] + 7, narendra().clean[:1001] / 4 + 0.5
    learner = fb.OnlineLearner(fb.Network([5, 6, 1], output=output, bias=bias))
    learner.process(X[:1000], d[:1000])
    predicted = learner.predict(X)
    expected = reference.predict(learner.network, learner.weights, X)[:, 0]
    np.testing.assert_allclose(predicted, expected, atol=1e-12)
    heir = fb.OnlineLearner(learner.network, weights=learner.weights)
    assert heir.step(X[1000], d[1000]) == pytest.approx(predicted[1000])
    assert learner.step(X[1000], d[1000]) == predicted[1000]


def test_an_int16_stream_is_the_same_as_floats():
    stream = np.full(200, 1000, np.int16)
    y, e = fb.AdaptiveFilter(4, delay=1).process(stream)
    np.testing.assert_array_equal((y, e), fb.AdaptiveFilter(4, delay=1).process(stream * 1.0))
    assert y[-1] == pytest.approx(1000)


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        pd.DataFrame,
        lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
        lambda a: np.broadcast_to(a, a.shape),
        *(lambda a, dtype=dtype: a.astype(dtype) for dtype in ("i1", "f2", "f4", ">f8", object)),
    ],
)
def test_any_form_of_array_gives_the_same(form):
    X, d = np.split(np.random.default_rng(0).integers(-9, 9, (50, 4)) * 1.0, [3], axis=1)
    whole, stepped, plain = (fb.OnlineLearner(fb.Network([3, 2, 1])) for _ in range(3))
    expected = plain.process(X, d)
    assert expected[0].shape == (50, 1)
    np.testing.assert_array_equal(whole.process(form(X), form(d)), expected)
    if form is not pd.DataFrame:
        np.testing.assert_array_equal(list(map(stepped.step, form(X), form(d))), expected[0][:, 0])


@pytest.mark.parametrize("rule", RULES, ids=repr)
@pytest.mark.parametrize("hidden", [(), (4,)])
@pytest.mark.parametrize(
    ("value", "fault"), [(np.nan, "NaN"), (-np.inf, "infinite"), (1e39, "too large for float32")]
)
def test_a_bad_sample_is_named_and_changes_nothing(rule, hidden, value, fault):
    good = np.random.default_rng(0).normal(size=40_000)
    bad = good.copy()
    bad[-2] = value
    adaptive = fb.AdaptiveFilter(3, hidden, 5, rule, dtype="float32")
    learner = fb.OnlineLearner(adaptive.network, rule, dtype="float32")
    before = pickle.dumps((adaptive, learner))
    for call, arguments, place in [
        (adaptive.process, (bad, good), r"x\[39998\]"),
        (adaptive.process, (good, bad), r"d\[39998\]"),
        (adaptive.step, (value, 1.0), r"x\[0\]"),
        (adaptive.step, (1.0, value), r"d\[0\]"),
        (learner.process, (delay_line(bad, 3), good), r"X\[39998, 0\]"),
        (learner.predict, (delay_line(bad, 3),), r"X\[39998, 0\]"),
        (learner.step, (bad[-3:], 1.0), r"X\[0, 1\]"),
    ]:
        with pytest.raises(ValueError, match=f"{place} is {fault}"):
            call(*arguments)
    assert pickle.dumps((adaptive, learner)) == before


@pytest.mark.parametrize("hidden", [(), (3,)])
def test_divergence_is_an_error_and_changes_nothing(hidden):
    adaptive = fb.AdaptiveFilter(8, hidden, rule=fb.OnlineBP(50), activation="linear")
    before = adaptive.weights
    with pytest.raises(ValueError, match=r"overflowed by sample \d+; take smaller steps"):
        adaptive.process(*fading_signals())
    np.testing.assert_array_equal(adaptive.weights, before)


NETWORK = fb.Network([2, 1])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: fb.NBP(mu=2), "mu must be below 2"),
        (lambda: fb.OnlineBP(0), "rate must be above 0"),
        (lambda: fb.OnlineLearner([2, 1]), "must be a fastbp.Network"),
        (lambda: fb.OnlineLearner(NETWORK, fb.BBP()), "a stream is learnt by"),
        (lambda: fb.OnlineLearner(NETWORK, weights=[1]), "has 3 weights"),
        (lambda: fb.OnlineLearner(fb.Network([2, 2], output="softmax")), "logistic outputs"),
        (lambda: fb.OnlineLearner(fb.Network([2000, 2000])), "to 2,000,000"),
        (lambda: fb.OnlineLearner(NETWORK).process([1, 2], [1]), r"shape \(samples, 2\)"),
        (lambda: fb.OnlineLearner(NETWORK).process([[1, 2]], [1, 2]), "1 samples but d has 2"),
        (lambda: fb.OnlineLearner(NETWORK).step(np.ones(3), 1.0), r"shape \(samples, 2\)"),
        (lambda: fb.OnlineLearner(NETWORK).step(np.ones(2), None), "d"),
        (lambda: fb.OnlineLearner(NETWORK).step(np.ma.array([1.0, 2], mask=[0, 1]), 1.0), "masked"),
        (lambda: fb.AdaptiveFilter(4).process(np.ones(9)), "delay=1"),
        (lambda: fb.AdaptiveFilter(4).step(1.0), "delay=1"),
        (lambda: fb.AdaptiveFilter(4, (3,), 1).process(np.ones(9, complex)), "need a linear"),
        (lambda: fb.AdaptiveFilter(4, 16), r"such as \(16,\)"),
        (lambda: fb.AdaptiveFilter(0), "taps must be from 1"),
        (lambda: fb.AdaptiveFilter(4, delay=10**12), "delay must be from 0"),
    ],
)
def test_bad_arguments_name_their_fault(call, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        call()


def test_a_long_signal_needs_no_memory_beyond_its_outputs():
    stream = np.random.default_rng(0).integers(-99, 99, 2_000_000, np.int16)
    adaptive = fb.AdaptiveFilter(64, delay=1)
    adaptive.process(stream[:1])  # NumPy imports some of its parts on first use
    tracemalloc.start()
    y, e = adaptive.process(stream)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < y.nbytes + e.nbytes + 1e6


def test_threads_take_turns():
    X, d, _ = linear_plant(20_000)
    shared = fb.OnlineLearner(fb.Network([8, 16, 1]))
    alone = shared.copy()
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(lambda _: shared.process(X, d)[0].tobytes(), range(12)))
    assert sorted(outputs) == sorted(alone.process(X, d)[0].tobytes() for _ in range(12))


@pytest.mark.parametrize("many", [False, True])
def test_ctrl_c_ends_a_long_call_and_changes_nothing(many):
    adaptive = fb.AdaptiveFilter(512, (512,), 1)
    before, stream = pickle.dumps(adaptive), np.random.default_rng(0).normal(size=1_000_000)
    call = (lambda x: fb.run_learners(adaptive, x)) if many else adaptive.process
    main = threading.main_thread().ident
    threading.Timer(0.1, signal.pthread_kill, [main, signal.SIGINT]).start()
    start = time.perf_counter()
    with pytest.raises(KeyboardInterrupt):
        call(stream)
    assert time.perf_counter() - start < 10  # the whole call takes minutes
    assert pickle.dumps(adaptive) == before


@pytest.mark.parametrize("rule", RULES, ids=repr)
@pytest.mark.parametrize("hidden", [(), (20, 3)])
@pytest.mark.parametrize("cut", [3, 707, 1003, 1500])
def test_copies_and_files_resume_exactly(tmp_path, rule, hidden, cut):
    x, d = fading_signals()
    original = fb.AdaptiveFilter(6, hidden, 1, rule)
    original.process(x[:cut], d[:cut])
    original.save(tmp_path / "saved")
    twins = [original.copy(), copy.copy(original), copy.deepcopy(original)]
    twins += [pickle.loads(pickle.dumps(original)), fb.AdaptiveFilter.load(tmp_path / "saved")]
    expected = original.process(x[cut:], d[cut:])
    for twin in twins:
        np.testing.assert_array_equal(twin.process(x[cut:], d[cut:]), expected)


@pytest.mark.parametrize("kind", [fb.OnlineLearner, fb.AdaptiveFilter])
def test_the_first_format_resumes_on_any_target(target, kind):
    """Both files hold a 4-3-1 network after the first 1,300 samples of `fading_signals`."""
    x, d = fading_signals()
    name, x = ("filter", x) if kind is fb.AdaptiveFilter else ("learner", delay_line(x, 4))
    unbroken = fb.AdaptiveFilter(4, (3,), rule="nbp").process(*fading_signals())[0]
    resumed = kind.load(FIXTURES / f"{name}-v1.npz").process(x[1300:], d[1300:])[0]
    np.testing.assert_allclose(resumed, unbroken[1300:], atol=1e-9)


def load_or_refuse(path):
    try:
        y, _ = fb.AdaptiveFilter.load(path).process(*fading_signals())
    except ValueError as error:
        return str(error)
    assert np.isfinite(y).all()
    return ""


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(data=st.data())
def test_damaged_files_work_or_are_refused(tmp_path_factory, data):
    header, arrays = read_archive(FIXTURES / "filter-v1.npz", "filter", 1)
    holder = data.draw(st.sampled_from([header, header["network"], header["settings"], arrays]))
    key = data.draw(st.sampled_from(sorted(holder)))
    if data.draw(st.integers(0, 9)) == 0:
        del holder[key]
    elif holder is not arrays:
        odd = [None, -1, 0, 10**30, 1.5, "relu", True, [], {}, [4, 10**6, 1], [4, 3, 2], [4, 1]]
        holder[key] = data.draw(st.sampled_from(odd))
    elif data.draw(st.booleans()):
        arrays[key].flat[data.draw(st.integers(0, arrays[key].size - 1))] = data.draw(st.floats())
    else:
        changes = [arrays[key][1:], arrays[key].astype("i1"), arrays[key][None]]
        arrays[key] = data.draw(st.sampled_from(changes))
    path = tmp_path_factory.getbasetemp() / "altered.npz"
    write_archive(path, "filter", 1, header, arrays)
    message = load_or_refuse(path)
    assert not message or "damaged filter file" in message or "overflowed" in message


def test_a_file_of_another_kind_is_named():
    assert "is a fastbp learner file" in load_or_refuse(FIXTURES / "learner-v1.npz")


def test_the_learning_curve_is_the_mean_over_seeded_learners():
    X, d, network = narendra().X[:500], narendra().clean[:500], fb.Network([5, 4, 1])
    errors = [fb.OnlineLearner(network, seed=3, trial=i).process(X, d)[1] for i in range(11)]
    one, two = (
        fb.run_learners(fb.OnlineLearner(network), X, d, 11, seed=3, threads=threads)
        for threads in (1, 2)
    )
    np.testing.assert_allclose(one.mse, np.mean(np.square(errors), axis=0))
    np.testing.assert_array_equal(one.mse, two.mse)
    assert one.gains[4] == pytest.approx(
        10 * np.log10(d[250:].var() / np.mean(errors[4][250:] ** 2))
    )
    assert len(set(one.gains)) == 11


def test_the_curve_of_lms_settles_where_theory_says():
    def draw(random):
        x = random.normal(size=2000)
        return x, x + 0.1 * random.normal(size=2000)

    curve = fb.run_learners(fb.AdaptiveFilter(10, rule=fb.OnlineBP(0.01)), draw, n=200)
    misadjustment = 0.01 * 10 / (2 - 0.01 * 12)
    assert curve.mse[1000:].mean() == pytest.approx(0.01 * (1 + misadjustment), rel=0.015)
    assert curve.plot(label="LMS").lines[0].get_ydata()[-100:].mean() == pytest.approx(
        -19.8, abs=0.2
    )


@pytest.mark.parametrize("kind", ["int16", "uint8", "float32", ">f8"])
@pytest.mark.parametrize(("taps", "delay"), [(1, 0), (8, 0), (8, 2), (300, 0), (300, 2)])
def test_short_blocks_of_any_real_kind_give_the_bits_of_one_call(kind, taps, delay):
    x, d = np.random.default_rng(0).integers(0, 200, (2, 10, 160)).astype(kind)
    adaptive = fb.AdaptiveFilter(taps, delay=delay)
    outputs = [adaptive.process(*block)[0] for block in zip(x, d, strict=True)]
    whole = fb.AdaptiveFilter(taps, delay=delay).process(x.ravel().tolist(), d.ravel().tolist())
    assert np.array_equal(np.concatenate(outputs), whole[0])


@pytest.mark.filterwarnings("ignore:samples too large")
@pytest.mark.parametrize("adapt", [True, False])
@pytest.mark.parametrize("taps", [8, 300])
def test_a_short_block_with_a_bad_reference_is_named_and_undone(taps, adapt):
    x, d = np.random.default_rng(0).normal(size=(2, 160))
    adaptive = fb.AdaptiveFilter(taps)
    adaptive.process(np.r_[x, 1e200], np.r_[d, 0])  # so that a second overflow is no news
    untouched = adaptive.copy()
    with pytest.raises(ValueError, match=r"sample 150: x\[150\] is NaN"):
        adaptive.process(np.where(np.arange(160) == 150, np.nan, x), d, adapt=adapt)
    assert np.array_equal(adaptive.process(x, d), untouched.process(x, d))


@pytest.mark.parametrize("delay", [0, 3, 700])
def test_steps_and_blocks_agree_as_the_delay_line_wraps(delay):
    x, d = np.random.default_rng(0).normal(size=(2, 3000))
    adaptive, outputs = fb.AdaptiveFilter(5, delay=delay), []
    for start in range(0, 3000, 500):
        outputs += [adaptive.step(x[n], d[n]) for n in range(start, start + 450)]
        outputs += list(
            adaptive.process(x[start + 450 : start + 500], d[start + 450 : start + 500])[0]
        )
    assert np.array_equal(outputs, fb.AdaptiveFilter(5, delay=delay).process(x, d)[0])
