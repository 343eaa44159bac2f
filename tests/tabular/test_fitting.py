import signal
import threading
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import datasets
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score

import fastbp as fb

WINE = datasets.load_wine(return_X_y=True)


def test_unscaled_wine_with_a_constant_column(tmp_path):
    X, y = np.c_[WINE[0], np.full(178, 3.0)], WINE[1]
    for seed in range(20):
        fb.fit(X, y, seed=seed).save(tmp_path / "m.npz")
        assert np.mean(fb.load(tmp_path / "m.npz").predict(X) == y) >= 0.98


def test_xor_on_every_seed():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    for seed in range(50):
        assert fb.fit(X, y, seed=seed).predict(X).tolist() == y


def test_a_noisy_truth_table_is_learnt():
    random = np.random.default_rng(0)
    X = random.integers(0, 2, (500, 3))
    parity = X.sum(axis=1) % 2
    assert np.array_equal(fb.fit(X, parity ^ (random.random(500) < 0.2)).predict(X), parity)


@pytest.mark.parametrize("unit", [1e-100, 1, 1e100])
def test_small_exact_curves_in_any_unit(unit):
    x, angle = np.arange(10), np.linspace(0, 2 * np.pi, 20)
    for inputs, y in ((x, x**2), (angle, np.sin(angle) * np.cos(2 * angle))):
        model = fb.fit(inputs / unit, y * unit)
        assert r2_score(y, model.predict(inputs / unit) / unit) > 0.99


def test_two_spirals():
    step = np.arange(97)
    arm = (104 - step) * np.exp(1j * np.pi * step / 16)
    points, y = np.r_[arm, -arm], np.repeat([0, 1], 97)
    X = np.c_[points.real, points.imag]
    assert np.mean(fb.fit(X, y, hidden=(32, 32)).predict(X) == y) >= 0.95


@pytest.mark.parametrize(
    ("rows", "columns", "signal_size"), [(80, 10, 0), (30, 4, 1), (200, 8, 0.2), (60, 200, 1)]
)
def test_small_noisy_tables_are_no_worse_than_a_linear_model(rows, columns, signal_size):
    gains = []
    for seed in range(3):
        random = np.random.default_rng(seed)
        X = random.normal(size=(rows + 1000, columns))
        y = signal_size * X[:, :3].sum(axis=1) + random.normal(size=len(X))
        ours = fb.fit(X[:rows], y[:rows]).predict(X[rows:])
        linear = RidgeCV(np.logspace(-2, 4, 13)).fit(X[:rows], y[:rows]).predict(X[rows:])
        gains.append(r2_score(y[rows:], ours) - r2_score(y[rows:], linear))
    assert np.mean(gains) > -0.06


def test_irrelevant_columns_are_shrunk():
    X, y = datasets.make_friedman1(2000, noise=1, random_state=0)
    model = fb.fit(X[:800], y[:800])
    scale = model.preparation.inputs.scale
    assert scale[5:].min() > scale[:5].max()
    assert r2_score(y[800:], model.predict(X[800:])) > 0.945


@pytest.mark.parametrize("options", [{}, {"validation": 0.2}])
def test_weights_give_the_bits_of_repeated_and_dropped_rows(options):
    X, y = WINE
    weight = np.arange(len(X)) % 3
    rows = np.random.default_rng(0).permutation(np.repeat(np.arange(len(X)), weight))
    weighted = fb.fit(X, y, sample_weight=weight, **options)
    repeated = fb.fit(X[rows], y[rows], **options)
    assert np.array_equal(weighted.predict_proba(X), repeated.predict_proba(X))


def test_the_size_of_the_weights_does_not_sway_the_search():
    tiny = fb.fit(*WINE, sample_weight=np.full(178, 2.0**-20))
    assert np.array_equal(tiny.weights, fb.fit(*WINE).weights)


@pytest.mark.parametrize("rows", [600, 8000])
def test_threads_change_nothing(rows):
    X, y = datasets.make_friedman1(rows, noise=1, random_state=0)
    one, three = (fb.fit(X, y, max_epochs=20, threads=threads) for threads in (1, 3))
    assert np.array_equal(one.weights, three.weights)


def test_starts_are_averaged_or_the_best_is_kept():
    X, y = datasets.make_friedman1(100, random_state=0)
    options = {"penalty": 0, "starts": 4, "max_epochs": 20}
    members = fb.fit(X, y, **options).members
    best = min(members, key=lambda member: np.square(member.predict(X) - y).sum())
    assert len({member.weights.tobytes() for member in members}) == 4
    assert np.array_equal(fb.fit(X, y, average=False, **options).weights, best.weights)


def test_several_labels_for_each_row():
    X = np.random.default_rng(0).normal(size=(200, 2))
    model = fb.fit(X, X > 0)
    assert np.mean(model.predict(X) == (X > 0)) > 0.97
    assert model.predict_proba(X).shape == (200, 2)


def test_a_diverged_fit_is_an_error():
    with pytest.raises(ValueError, match="diverged"):
        fb.fit(WINE[0], WINE[0][:, 0], rule=fb.BP(rate=10.0))


@pytest.mark.parametrize(("rows", "threads"), [(1000, 1), (1000, 2), (5000, 2)])
def test_ctrl_c_inside_the_search_leaves_no_work_running(rows, threads):
    X, y = datasets.make_friedman1(rows, noise=1, random_state=0)
    before = threading.active_count()
    timer = threading.Timer(0.2, signal.raise_signal, [signal.SIGINT])
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        fb.fit(X, y, hidden=(512, 512), threads=threads)
    deadline = time.monotonic() + 10
    while threading.active_count() > before and time.monotonic() < deadline:
        time.sleep(0.01)
    assert threading.active_count() <= before


LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "read-only": lambda X: np.broadcast_to(X, X.shape),
    "list": lambda X: X.tolist(),
}


@given(
    rows=st.integers(1, 20),
    columns=st.integers(1, 4),
    dtype=st.sampled_from(["u1", "i2", "i8", "f2", "f4", "f8", ">f8", "O"]),
    layout=st.sampled_from(sorted(LAYOUTS)),
    seed=st.integers(0, 99),
)
def test_generated_array_forms_give_the_same_model(rows, columns, dtype, layout, seed):
    random = np.random.default_rng(seed)
    X, y = random.integers(0, 100, (rows, columns)).astype(float), random.normal(size=rows)
    odd = LAYOUTS[layout](X.astype(dtype))
    options = {"hidden": (3,), "penalty": 0.1, "max_epochs": 5}
    column = y[:, None].copy()
    found = fb.fit(odd, column, **options).predict(odd)
    assert np.array_equal(found, fb.fit(X, y, **options).predict(X)[:, None])
    assert np.array_equal(odd, X)
    assert np.array_equal(column[:, 0], y)


@given(st.data(), st.sampled_from(["regression", "classification"]), st.sampled_from([None, 0.3]))
def test_generated_values_give_finite_predictions_or_a_value_error(data, task, validation):
    values = st.floats(allow_nan=False, allow_infinity=False) | st.integers(0, 2)
    weights = st.floats(0, 1e120) | st.just(1)
    table = np.array(data.draw(st.lists(st.tuples(values, values, values, weights), max_size=7)))
    X, y, weight = np.hsplit(table.reshape(-1, 4), [2, 3])
    options = {"hidden": (2,), "max_epochs": 5, "validation": validation}
    try:
        predictions = fb.fit(X, y, task, sample_weight=weight[:, 0], **options).predict(X)
    except ValueError:
        return
    assert np.isfinite(predictions).all()


@pytest.mark.parametrize("rule", ["sgd-bb", fb.SGDBB()], ids=["name", "object"])
def test_a_rule_for_trials_alone_is_refused_as_that(rule):
    with pytest.raises(ValueError, match="sgd-bb is a rule for trials"):
        fb.fit([0.0, 1.0], [0.5, 1.5], rule=rule)
