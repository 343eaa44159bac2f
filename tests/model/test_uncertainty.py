"""Prediction intervals, and the rows that lie outside the training data."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from model_kinds import fitted

import fastbp as fb
from fastbp.files.archive import read_archive, write_archive
from fastbp.model.trend import TREND_NAMES
from fastbp.model.uncertainty import UNCERTAINTY_NAMES

FIXTURES = Path(__file__).parents[1] / "fixtures"
QUICK = {"hidden": 4, "threads": 1}


def covered(model, X, y, level=0.9, **by):
    low, high = model.predict_interval(X, level, **by)
    assert low.shape == high.shape == np.shape(y)
    assert (low <= model.predict(X, **by)).all()
    assert (model.predict(X, **by) <= high).all()
    return (low <= y) & (y <= high)


def wave(rows, seed, noise=lambda X: 0.2):
    random = np.random.default_rng(seed)
    X = random.uniform(0, 1, (rows, 3))
    return X, np.sin(4 * X[:, 0]) + X[:, 1] + noise(X) * random.normal(size=rows)


@pytest.mark.parametrize(
    ("target", "options"),
    [
        (lambda y: y, QUICK),
        (lambda y: np.c_[y, 1e6 * y**2], QUICK),
        (lambda y: y, {"hidden": ()}),
        (lambda y: y, {"batch_size": 100, "hidden": 16, "max_epochs": 20}),
        (lambda y: np.exp(4 * y), QUICK),
        (lambda y: y, QUICK | {"loss": "quantile", "quantile": 0.9}),
        (lambda y: np.random.default_rng(0).poisson(20 * np.exp(y)), QUICK | {"loss": "poisson"}),
        (lambda y: y, QUICK | {"penalty": 0.1, "validation": 0.4}),
        (lambda y: y, QUICK | {"max_epochs": 1, "starts": 3}),
    ],
)
def test_intervals_cover_their_share_of_new_rows(target, options):
    (X, y), (fresh, truth) = wave(1200, 0), wave(4000, 1)
    model = fb.fit(X, target(y), **options)
    for level, slack in ((0.5, 0.07), (0.9, 0.035), (0.99, 0.012)):
        share = covered(model, fresh, target(truth), level).mean(axis=0)
        assert share == pytest.approx(level, abs=slack)
    if target(y).min() >= 0 and target(y).ndim == 1:
        assert model.predict_interval(fresh, 0.99)[0].min() >= 0


@pytest.mark.parametrize("shape", ["rising", "at both ends", "category", "gap"])
def test_they_widen_with_the_noise(shape):
    def rows(count, seed):
        rise = {"rising": lambda u: u, "at both ends": lambda u: abs(2 * u - 1)}
        rise = rise.get(shape, lambda u: u > 0.75)
        X, y = wave(count, seed, lambda X: 0.05 + 0.35 * rise(X[:, 2]))
        u = X[:, 2]
        last = {"category": np.where(u > 0.75, "x", "y"), "gap": np.where(u > 0.75, np.nan, u)}
        return pd.DataFrame(X[:, :2]).assign(last=last.get(shape, u)), y, rise(u) * 1.0

    X, y, noise = rows(4000, 1)
    inside = covered(fb.fit(*rows(1500, 0)[:2], **QUICK), X, y)
    assert inside[noise >= np.quantile(noise, 0.8)].mean() > 0.85
    assert inside[noise <= np.quantile(noise, 0.25)].mean() < 0.95


def test_they_hold_for_new_groups():
    def rows(groups, seed):
        random, label = np.random.default_rng(seed), np.arange(groups).repeat(8)
        X = np.c_[random.normal(size=(groups, 6))[label], random.normal(size=len(label))]
        return X, X[:, 6] + random.normal(size=groups)[label], label

    (X, y, label), (fresh, truth, _) = rows(80, 0), rows(500, 1)
    assert covered(fb.fit(X, y, groups=label), fresh, truth).mean() > 0.85
    with pytest.warns(UserWarning, match="so alike within groups"):
        fb.fit(X[:48], y[:48], groups=label[:48], hidden=()).predict_interval(fresh)


def test_with_time_they_follow_the_latest_rows():
    X, y = wave(1500, 0, lambda X: np.where(np.arange(1500) < 500, 0.02, 0.4))
    timed, mixed = (fb.fit(X[:1000], y[:1000], time=time, **QUICK) for time in (True, None))
    assert covered(timed, X[1000:], y[1000:]).mean() > 0.87
    assert covered(mixed, X[1000:], y[1000:]).mean() < 0.84


def test_targets_with_even_and_uneven_noise_side_by_side():
    random = np.random.default_rng(0)
    X = random.uniform(size=(2000, 2))
    noise = random.normal(size=(2000, 2)) * np.c_[np.ones(2000), 0.1 + 2 * X[:, 1]]
    low, high = fb.fit(X, X[:, :1] + noise, hidden=()).predict_interval([[0.5, 0.1], [0.5, 0.9]])
    narrow, wide = high - low
    assert wide[0] == pytest.approx(narrow[0])
    assert wide[1] > 3 * narrow[1]


def test_each_group_has_its_own():
    (X, y), (fresh, truth) = wave(900, 0), wave(3000, 1)
    X, by, fresh_by = X + 5 * (np.arange(900)[:, None] % 3), np.arange(900) % 3, np.arange(3000) % 3
    fresh, truth = fresh + 5 * fresh_by[:, None], truth * 10.0**fresh_by
    models = fb.fit_many(X, y * 10.0**by, by=by, **QUICK)
    models = pickle.loads(pickle.dumps(models))
    inside = covered(models, fresh, truth, by=fresh_by)
    for label, model in models.items():
        own, alone = fresh_by == label, fb.fit(X[by == label], (y * 10.0**by)[by == label], **QUICK)
        assert inside[own].mean() == pytest.approx(0.9, abs=0.05)
        ends = np.array(models.predict_interval(fresh, by=fresh_by))[:, own]
        np.testing.assert_allclose(model.predict_interval(fresh[own]), ends, rtol=1e-12)
        np.testing.assert_allclose(alone.predict_interval(fresh[own]), ends, rtol=1e-9)
        assert (model.outside(fresh) == ~own).mean() > 0.99
    assert models.outside(fresh, by=fresh_by).mean() < 0.01
    assert models.outside(fresh, by=(fresh_by + 1) % 3).all()


def test_what_has_no_interval_says_why():
    X, y = wave(12, 0)
    for old in ("model-v3.npz", "0.1.0/model.npz"):
        model = fb.load(FIXTURES / old)
        rows = {name: [] for name in model.input_names}
        with pytest.raises(ValueError, match=r"no calibration.*0\.4\.0"):
            model.predict_interval(rows)
        with pytest.raises(ValueError, match="does not know where"):
            model.outside(rows)
    with pytest.raises(ValueError, match="no calibration"):
        fb.load(FIXTURES / "model-v1.npz").predict_interval({"größe": 1, "kind": "a"})
    with pytest.raises(ValueError, match=r"no calibration.*penalty="):
        fb.fit(X, y, penalty=1).predict_interval(X)
    with pytest.raises(ValueError, match="use the probabilities"):
        fb.fit(X, y > 0.5).predict_interval(X)
    with pytest.warns(UserWarning, match=r"no interval for 3 of 12 rows.*0\.9: 1"):
        fb.fit_many(X, y, by=np.arange(12) // 9).predict_interval(X, by=np.arange(12) // 9)
    model = fb.fit(X, y)
    with pytest.raises(ValueError, match=r"12 distinct rows, too few for a level of 0\.95"):
        model.predict_interval(X, 0.95)
    for level in (0, 1, 90, np.nan):
        with pytest.raises(ValueError, match="level must be"):
            model.predict_interval(X, level)


def test_a_constant_target_and_no_rows():
    X = wave(150, 0)[0]
    model = fb.fit(X, np.full(150, 2.5))
    assert np.array(model.predict_interval(X[0])).tolist() == [[2.5], [2.5]]
    assert model.predict_interval(X[:0])[0].shape == model.outside(X[:0]).shape == (0,)


@pytest.mark.parametrize("options", [{"hidden": ()}, {"batch_size": 50, "max_epochs": 1}])
def test_outside(options):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"a": random.uniform(0, 10, 300), "kind": random.choice(["p", "q"], 300)})
    X["b"], X["gappy"], X["same"] = X.a + random.normal(0, 0.2, 300), X.a.where(X.a > 1) % 1, 7
    X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(
        np.arange(300) % 5 + X.index // 5 * 7, "D"
    )
    model = fb.fit(X, X.a > 5, **options)
    assert not model.outside(X).any()
    usual = {"a": 5, "kind": "p", "b": 5, "gappy": 0.5, "same": 7, "day": "2024-06-04"}
    assert (
        model.outside(usual).tolist() == model.outside(usual | {"gappy": None}).tolist() == [False]
    )
    for change in (
        {"a": 10.5, "b": 10},
        {"a": 1, "b": 9},  # each is usual, but not both
        {"a": None},
        {"kind": "r"},
        {"kind": None},
        {"same": 7.1},
        {"day": "2024-06-08"},  # a Saturday
        {"day": "2026-06-04"},
    ):
        assert model.outside(usual | change).tolist() == [True], change


def test_a_group_lacks_the_categories_of_others():
    X = pd.DataFrame({"site": list("aaaaaabbbbbb"), "kind": list("pqpqpqpppppp")})
    models = fb.fit_many(X, np.arange(12.0), by="site", hidden=())
    assert models.outside({"site": ["a", "b"], "kind": ["q", "q"]}).tolist() == [False, True]


def test_a_version_4_file_keeps_both():
    model, rows = fb.load(FIXTURES / "model-v4.npz"), {"x": [0.1, 0.9, 3], "kind": ["a", "b", "a"]}
    expected = [
        [-0.053761987842101594, 1.548937568522804, 1.7186911048363522],
        [0.07402986126199304, 2.0952513836562456, 2.409256384196013],
    ]
    np.testing.assert_allclose(model.predict_interval(rows), expected, rtol=1e-12)
    assert model.outside(rows).tolist() == [False, False, True]


@pytest.mark.parametrize("name", [*UNCERTAINTY_NAMES, *TREND_NAMES])
def test_damaged_arrays_are_refused(name, tmp_path):
    fitted("bent")[0].save(path := tmp_path / "m.npz")
    header, arrays = read_archive(path, "model", 5)
    faults = [np.zeros(5), np.full(arrays[name].shape, np.nan)]
    for fault in faults:
        write_archive(path, "model", 5, header, arrays | {name: fault})
        with pytest.raises(ValueError, match="damaged"):
            fb.load(path)
