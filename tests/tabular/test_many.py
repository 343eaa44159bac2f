import pickle
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fastbp as fb

SIZES = {"one": 1, "few": 4, "small": 12, "a": 60, "b": 60, "c": 61, "long": 300, "huge": 2000}


def sensors(sizes=SIZES, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"sensor": np.repeat(list(sizes), list(sizes.values()))})
    X[["u", "v"]] = random.uniform(-1, 1, (len(X), 2))
    gain = 1 + X.sensor.factorize()[0]
    y = (gain * (np.sin(2 * X.u) + 0.05 * random.normal(size=len(X))) + 100 * gain).rename("y")
    order = random.permutation(len(X))
    return X.iloc[order], y.iloc[order]


X, y = sensors()


@pytest.fixture(scope="module")
def models():
    return fb.fit_many(X, y, by="sensor")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"penalty": 0.1, "starts": 3, "hidden": (3, 3)},
        {"starts": 3, "average": False, "dtype": "float64", "hidden": 4, "rule": "lm"},
        {"starts": 2, "average": False, "validation": 0.2, "hidden": 4},
        {"validation": 0.3, "hidden": 4, "seed": 5},
    ],
)
@pytest.mark.parametrize("classes", [False, True])
def test_each_group_gets_the_model_of_fit(options, classes):
    X, y = sensors({"a": 20, "b": 45, "c": 130, "d": 700})
    if classes:
        y, options = X.u + X.v**2 > 0.3, options | {"class_weight": "balanced"}
    weight = 1 + np.arange(len(X)) % 3 - 2 * (np.arange(len(X)) % 9 == 1)
    models = fb.fit_many(X, y, by="sensor", sample_weight=weight, **options)
    outputs = models.outputs(X)
    for label, model in models.items():
        own = (X.sensor == label).to_numpy()
        alone = fb.fit(X[own][["u", "v"]], y[own], sample_weight=weight[own], **options)
        np.testing.assert_array_equal(model.weights, alone.weights)
        np.testing.assert_array_equal(outputs[own], alone.outputs(X[own]))
        if alone.weights.ndim == 2:
            np.testing.assert_array_equal(models.spread(X)[own], alone.spread(X[own]))


def test_scores_are_those_of_fresh_rows(models):
    fresh, truth = sensors(dict.fromkeys(SIZES, 500), seed=1)
    unexplained = ((models.predict(fresh) - truth) ** 2).groupby(fresh.sensor).mean()
    r2 = 1 - unexplained / truth.groupby(fresh.sensor).var()
    large = ["a", "b", "c", "long", "huge"]
    assert r2[large].min() > 0.99
    np.testing.assert_allclose(models.scores[large], r2[large], atol=0.004)
    assert models.scores[["one", "few"]].isna().all()
    assert models.to_frame().rows.to_dict() == SIZES


def test_neighbours_threads_and_processes_change_nothing(models):
    some = X.sensor.isin(["b", "small"])
    fewer = fb.fit_many(X[some], y[some], by="sensor", threads=1)
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        remote = fb.fit_many(pl.from_pandas(X), y, by="Sensor", executor=pool)
    for other in (fewer, remote, fb.fit_many(X, y, by="sensor", threads=5)):
        for label in other:
            np.testing.assert_array_equal(other[label].weights, models[label].weights)


def test_constant_targets_and_lacking_classes():
    constant = fb.fit_many(X, y.where(X.sensor != "a", 7.5), by="sensor", hidden=3)
    assert set(constant["a"].predict(X)) == {7.5}
    labels = np.array(["low", "mid", "high"])[np.digitize(X.u, [-0.3, 0.3])]
    labels[(X.sensor == "a") | ((X.sensor == "b") & (labels == "low"))] = "mid"
    models = fb.fit_many(X, labels, by="sensor")
    assert (models.predict(X) == labels).mean() > 0.98
    assert set(models["a"].predict(X)) == {"mid"}
    assert models.predict_proba(X).shape == (len(X), 3)


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        ("v", "twelve", "'twelve' is not a finite number"),
        ("y", np.inf, "'inf' is not a finite number"),
        ("y", "-", "'-' is not a finite number"),
        ("u", 1e305, "past the limit"),
        ("weight", 0, "weight of zero"),
    ],
)
def test_a_bad_group_is_named_and_spoils_no_other(models, column, value, cause):
    table = X.assign(y=y, weight=1.0).astype({"v": object} | {column: object})
    table.loc[table.index[table.sensor == "b"][: None if column == "weight" else 1], column] = value
    with pytest.warns(UserWarning, match=f"1 of 8 groups: 'b'.*{cause}"):
        rest = fb.fit_many(table[X.columns], table.y, by="sensor", sample_weight=table.weight)
    assert (list(rest.failures), len(rest), "b" in rest) == (["b"], 7, False)
    good = X[X.sensor != "b"]
    np.testing.assert_array_equal(rest.predict(good), models.predict(good))
    with pytest.raises(ValueError, match=f"'b' has no model.*{cause}"):
        pickle.loads(pickle.dumps(rest)).predict(X)


def test_a_rule_that_refuses_one_group():
    weight = np.where((X.sensor == "a") & (X.u > 0), 2, 1)
    options = {"rule": "nbp", "hidden": 2, "max_epochs": 5, "sample_weight": weight, "penalty": 0}
    with pytest.warns(UserWarning, match="1 of 8 groups: 'a'.*nbp"):
        assert len(fb.fit_many(X, y, by="sensor", **options)) == 7


@pytest.mark.parametrize(
    "labels", [[7, -1], [0.5, 2.0], [True, False], ["007", "7"], pd.to_datetime(["2020", "2021"])]
)
def test_labels_of_any_kind_survive_a_file(tmp_path, labels):
    by, x = pd.Index(labels).repeat(9), np.tile(np.arange(9.0), 2)
    values = x + np.repeat([0, 100], 9)
    fb.fit_many(x, values, by=by, hidden=()).save(tmp_path / "all.npz")
    loaded = fb.load(tmp_path / "all.npz")
    np.testing.assert_allclose(loaded.predict(x[::-1], by=by[::-1]), values[::-1], atol=0.1)
    assert loaded[labels[1]].predict([3.0]) == pytest.approx(103, abs=0.1)


def test_the_column_itself_may_be_given(models):
    same = fb.fit_many(X, y, by=X.sensor)
    np.testing.assert_array_equal(same.predict(X), models.predict(X))


def test_a_date_is_found_in_any_form():
    days = np.array(["2020-01-01", "2020-01-02"] * 3, "datetime64[D]")
    models = fb.fit_many(np.arange(6.0), [0.5, 9.5] * 3, by=days)
    for day in (days[1], days[1].item(), pd.Timestamp(days[1]), "2020-01-02"):
        assert models[day].predict([2.0]) == 9.5


def test_mistakes_are_named(models):
    with pytest.raises(KeyError, match="'z' is not one of the fitted groups"):
        models["z"]
    with pytest.raises(ValueError, match=r"column 'sensor'.*'\{z\}' is not one"):
        models.predict(X.replace({"sensor": {"b": "{z}"}}))
    with pytest.raises(ValueError, match="no column 'sensor'"):
        models.predict(X[["u", "v"]])
    with pytest.raises(ValueError, match=r"column 'sensor'.*missing"):
        fb.fit_many(X.replace({"sensor": {"one": None}}), y, by="sensor")
    with pytest.raises(ValueError, match="a label for each of the 2498 rows"):
        fb.fit_many(X, y, by=[1, 2])
    with pytest.raises(ValueError, match="the target is missing in every row"):
        fb.fit_many(X, y * np.nan, by="sensor")
    with pytest.raises(ValueError, match="at least one row"):
        fb.fit_many(X[:0], y[:0], by="sensor")


def test_one_row_and_no_rows(models):
    row = {"v": 0.1, "sensor": "a", "u": 0.5}
    assert models.predict(row) == models.predict(pd.Series(row)) == models["a"].predict(row)
    assert models.predict(X[:0]).shape == (0,)


def test_the_stored_file_opens():
    stored = fb.load(Path(__file__).parents[1] / "fixtures" / "model-v2.npz")
    assert (list(stored), list(stored.failures), stored.by) == (["down", "up"], ["gap"], "line")
    predicted = stored.predict({"x": [2.0, 2.0], "line": ["up", "down"]})
    np.testing.assert_allclose(predicted, [2.0054890539321106, -1.9672774356049059], rtol=1e-12)
    assert stored.to_frame().rows.tolist() == [8, 8]


@pytest.mark.parametrize("kind", ["curved", "linear", "classes"])
def test_a_group_with_categories_of_its_own_gets_the_model_of_its_own_rows(kind):
    random = np.random.default_rng(0)
    shop = np.repeat(np.arange(8), 200)
    till = random.integers(0, 2 + shop % 2)
    frame = pd.DataFrame({"u": random.uniform(-1, 1, len(shop))})
    frame["till"] = [f"till {a} of shop {b}" for a, b in zip(till, shop, strict=True)]
    frame["v"] = np.where(np.arange(len(shop)) % 9, random.normal(size=len(shop)), np.nan)
    noise = random.normal(0, 0.02 + 0.3 * (till == 1))
    target = (frame.u if kind == "linear" else np.sin(4 * frame.u)) + till + noise
    target = target > 0.5 if kind == "classes" else target
    options = {} if kind == "linear" else {"hidden": 6, "starts": 2}
    models = pickle.loads(pickle.dumps(fb.fit_many(frame, target, by=shop, **options)))

    for label in (2, 7):
        rows = frame[shop == label]
        alone = fb.fit_many(rows, target[shop == label], by=shop[shop == label], **options)[label]
        rows = pd.concat([rows, frame[shop == 0][:5]])  # with the tills of another shop
        model = models[label]
        np.testing.assert_allclose(model.outputs(rows), alone.outputs(rows), atol=1e-8)
        np.testing.assert_array_equal(model.outside(rows), alone.outside(rows))
        assert model.outside(rows)[-5:].all()
        if kind != "classes":
            ends = model.predict_interval(rows)
            np.testing.assert_allclose(ends, alone.predict_interval(rows), atol=1e-8)


def test_hours_and_the_labels_of_held_out_groups_are_no_faulty_numbers():
    table, targets = sensors({"a": 30, "b": 30})
    table = table.assign(
        hour=pd.date_range("2020", periods=60, freq="h").strftime("%I %p"),
        batch=["A7", *map(str, 100 + np.arange(59) // 2)],
    )
    assert not fb.fit_many(table, targets, by="sensor", groups="batch", hidden=()).failures


def test_a_date_finds_its_group_with_or_without_its_midnight():
    days = "2020-01-01", "2020-01-01 00:00:00"
    for fitted, asked in (days, days[::-1]):
        assert asked in fb.fit_many(*sensors({fitted: 4}), by="sensor", hidden=())


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%y"])
@pytest.mark.parametrize(
    ("role", "cell"), [("input", "2020-13-45"), ("time", "soon"), ("both", "?")]
)
def test_a_bad_date_fails_its_group_alone(form, role, cell):
    table, targets = sensors({"a": 30, "b": 30})
    days = pd.Series(pd.date_range("2020", periods=60).strftime(form), table.index, name="day")
    days[table.index[table.sensor == "b"][0]] = cell

    def fitted(rows):
        inputs = table if role == "time" else table.assign(day=days)
        time = {"input": None, "time": days[rows], "both": "day"}[role]
        return fb.fit_many(inputs[rows], targets[rows], by="sensor", time=time, hidden=())

    with pytest.warns(UserWarning, match="1 of 2 groups: 'b'.*'day'.*is not a date"):
        rest = fitted(table.sensor.notna())
    np.testing.assert_array_equal(rest["a"].weights, fitted(table.sensor == "a")["a"].weights)


def test_a_dash_leaves_the_other_targets_numbers_and_is_a_class_among_words():
    table, _ = sensors({"a": 30, "b": 30})
    is_dash = table.index == table.index[table.sensor == "b"][0]
    digits = np.where(is_dash, "-", np.where(table.u > 0, "1", "0"))
    with pytest.warns(UserWarning, match="1 of 2 groups: 'b'"):
        rest = fb.fit_many(table, digits, by="sensor", hidden=())
    assert set(rest["a"].predict(table).tolist()) == {0, 1}
    signs = np.where(table.u > 0, "plus", "-")
    with pytest.warns(UserWarning, match="1 of 2 groups: 'b'"):
        rest = fb.fit_many(table.assign(v=table.v.mask(is_dash, np.inf)), signs, by="sensor")
    assert set(rest["a"].predict(table)) == {"plus", "-"}


@pytest.mark.parametrize("label", ["?", -9])
def test_a_label_that_is_named_as_missing_is_no_group(label):
    table, targets = sensors({"a": 20, "b": 20, "c": 5})
    table["sensor"] = table.sensor.map({"a": 1, "b": 2, "c": label})
    options = {"missing": [label], "hidden": ()}
    for fit, option in ((fb.fit_many, "by"), (fb.fit, "groups")):
        with pytest.raises(ValueError, match=r"column 'sensor'.*is named as a missing value"):
            fit(table, targets, **{option: "sensor"}, **options)
    with pytest.warns(UserWarning, match="target"):  # a row without a target needs no label
        rest = fb.fit_many(table, targets.mask(table.sensor == label), by="sensor", **options)
    assert list(rest) == [1, 2]


@pytest.mark.parametrize("option", ["groups", "time"])
@pytest.mark.parametrize("given", ["Sensor", X.sensor], ids=["name", "column"])
def test_the_column_of_by_holds_nothing_out(option, given):
    with pytest.raises(ValueError, match=f"'sensor' cannot be both by and {option}"):
        fb.fit_many(X, y, by="sensor", **{option: given})
