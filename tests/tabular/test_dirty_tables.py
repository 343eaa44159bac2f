import pickle
import re
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from generated_tables import base, dirty
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import datasets
from sklearn.metrics import r2_score
from sklearn.model_selection import cross_val_score

import fastbp as fb
from fastbp.sklearn import MLPRegressor

NEW_X, NEW_Y = base(2000, 99)


def score(model, X=NEW_X, y=NEW_Y):
    return r2_score(y, model.predict(X))


@pytest.mark.parametrize(
    ("value", "rows"), [(-9999, 1), (-999, 50), (1e6, 1), (54321, 4), (1e30, 1)]
)
def test_wild_inputs(value, rows):
    X, y = base()
    X[:rows, 0] = value
    assert score(fb.fit(X, y)) > 0.98


def test_a_code_is_a_missing_value_in_new_rows_too():
    X, y = base()
    X[:20, 1] = -9999
    model = fb.fit(X, y)
    assert "-9999 in column 1" in str(model.report)
    assert np.array_equal(model.predict(X[:5]), model.predict(np.where(X < 0, np.nan, X)[:5]))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("rows", "factor"), [(500, 100), (500, 10), (500, -1e9), (60, 100)])
def test_one_wild_target(rows, factor, seed):
    X, y = base(rows, seed)
    y[7] = 20 * factor
    model = fb.fit(X, y)
    assert score(model) > 0.95
    assert "Left out as outliers: row 7" in str(model.report)


def test_targets_that_are_a_code():
    X, y = base()
    y[:40] = -9999
    assert score(fb.fit(X, y)) > 0.98


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("tail", ["lognormal", "pareto", "claims"])
def test_a_truly_heavy_tail_keeps_its_mean(tail, seed):
    (X, y), random = base(600, seed), np.random.default_rng(seed)
    factors = {
        "lognormal": random.lognormal(0, 1.5, 600),
        "pareto": 1 + random.pareto(2, 600),
        "claims": (random.random(600) < 0.1) * random.lognormal(0, 1, 600),
    }
    y = (5 + abs(y)) * factors[tail]
    assert fb.fit(X, y).predict(NEW_X).mean() == pytest.approx(y.mean(), rel=0.1)


def test_extremes_that_the_inputs_explain_are_kept():
    X, y = base()
    rare = np.arange(500) < 5
    model = fb.fit(np.c_[X, rare], y + 2000 * rare)
    assert model.predict([[5, 5, 5, 5, 1]]) == pytest.approx(2020, rel=0.05)


def test_skewed_inputs():
    X, y = base()
    assert score(fb.fit(np.exp(X), y), np.exp(NEW_X)) > score(fb.fit(X, y)) - 0.01


def test_a_target_over_five_decades():
    X, y = base()
    predicted = fb.fit(X, 10 ** (y / 8)).predict(NEW_X)
    assert predicted.min() > 0
    assert np.median(abs(predicted / 10 ** (NEW_Y / 8) - 1)) < 0.15


def test_a_target_that_piles_up_at_zero_stays_above_it():
    X, y = base()
    assert fb.fit(X, np.maximum(y - 22, 0)).predict(NEW_X).min() == 0


@pytest.fixture(scope="module")
def model():
    return fb.fit(*dirty())


def test_gaps_dates_and_identifiers(model):
    X, y = dirty(seed=1)
    assert score(model, X, y) > 0.97
    report = str(model.report)
    assert "left out, as identifiers: 'Order ID'" in report
    assert "left out, as identifiers or free text: 'note'" in report
    assert "'when', giving trend, weekday, season, hour" in report
    assert np.array_equal(model.predict(X[["when", "shop", "size"]]), model.predict(X))
    assert np.array_equal(model.predict(X.to_numpy()), model.predict(X))
    assert score(model, X.assign(shop="west"), y) > 0.75


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S+02:00", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p"]
)
def test_dates_as_text_give_the_same_model(model, form):
    X, y = dirty()
    text = X.assign(when=X.when.dt.strftime(form))
    written = fb.fit(text, y)
    assert np.array_equal(written.predict(text), model.predict(X))
    assert np.array_equal(written.predict(X), model.predict(X))


def test_the_first_of_each_month_is_not_ambiguous():
    months = pd.date_range("2015", periods=60, freq="MS")
    for form in ("%d/%m/%Y", "%m/%d/%Y"):
        X, y = pd.DataFrame({"month": months.strftime(form)}), np.sin(months.month / 2)
        assert score(fb.fit(X, y), pd.DataFrame({"month": months}), y) > 0.95


def test_the_time_between_two_dates():
    X, _ = dirty(200)
    minutes = np.random.default_rng(0).uniform(1, 60, 200)
    trips = X[["when"]].assign(end=X.when + pd.to_timedelta(minutes, "min"))
    assert score(fb.fit(trips, minutes), trips, minutes) > 0.999


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (["1", "2", "3+"] * 40, ("1", "2", "3+")),
        (
            [f"k{k % 30}" for k in range(118)] + ["rare", "rarer"],
            tuple(sorted(f"k{k}" for k in range(30))),
        ),
        (["Poor", "Average", "Good"] * 40, ("Average", "Good", "Poor")),
    ],
)
def test_which_categories_get_an_input(column, expected):
    X, y = base(120)
    table = pd.DataFrame(X + 1000).assign(kind=column)
    assert fb.fit(table, y, penalty=1).preparation.columns.categories == {4: expected}


def test_a_table_of_nothing_but_identifiers():
    with pytest.raises(ValueError, match=r"no column can be an input.*'note': identifiers"):
        fb.fit(*(part[["note"]] if part.ndim == 2 else part for part in dirty(50)))


def test_a_file_and_a_pickle_keep_it_all(model, tmp_path):
    X = dirty(seed=1)[0].assign(shop="west")
    model.save(tmp_path / "m.npz")
    for copy in (fb.load(tmp_path / "m.npz"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(copy.predict(X), model.predict(X))
        assert (str(copy.report), copy.report.score) == (str(model.report), model.report.score)
        assert copy.report.pairs is None


def test_cross_validation_over_dirty_rows():
    assert cross_val_score(MLPRegressor(random_state=0), *dirty(300), cv=3).min() > 0.9


def test_groups_take_the_same_dirty_rows():
    X, y = dirty(600)
    X["site"], y[4] = np.arange(600) % 3, 1000
    models = fb.fit_many(X, y, by="site")
    new, truth = dirty(seed=1)
    assert not models.failures
    assert r2_score(truth, pickle.loads(pickle.dumps(models)).predict(new.assign(site=1))) > 0.9


def test_each_group_has_its_own_transforms_link_and_line():
    X, y = base(200)
    tables = [(np.exp(X), y), (X, 10 ** (y / 8)), (X, 3 * X[:, 0] + 5)]
    models = fb.fit_many(
        *map(np.concatenate, zip(*tables, strict=True)), by=np.arange(3).repeat(200)
    )
    for k, (inputs, targets) in enumerate(tables):
        alone = fb.fit(inputs, targets, activation="tanh" if k < 2 else None).predict(1.2 * inputs)
        np.testing.assert_allclose(models.predict(1.2 * inputs, [k] * 200), alone, rtol=1e-9)
        np.testing.assert_allclose(models[k].predict(1.2 * inputs), alone, rtol=1e-9)


def is_classification(X, y):
    return fb.fit(X, y, penalty=1, max_epochs=1).classes is not None


@pytest.mark.parametrize("seed", range(3))
def test_the_task_that_the_data_bears_out(seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(600, 5))
    signal = X[:, 0] + X[:, 1] / 2
    for levels in (5, 10):
        rating = (signal + random.normal(size=600)) * levels / 7 + levels / 2
        assert not is_classification(X, rating.round().clip(1, levels))
    assert not is_classification(X, random.poisson(2 * np.exp(0.3 * signal)))
    options = {"n_informative": 8, "n_clusters_per_class": 1, "random_state": seed}
    assert is_classification(*datasets.make_classification(600, 12, n_classes=12, **options))


@pytest.mark.parametrize("name", ["iris", "wine", "digits"])
def test_classes_stay_classes(name):
    assert is_classification(*getattr(datasets, f"load_{name}")(return_X_y=True))


CELLS = {
    "number": st.floats(-1e12, 1e12) | st.sampled_from([0.0, 1.0, -9999.0, np.nan]),
    "text": st.sampled_from(["a", "b", "", "Total", None]) | st.text("xyz ", max_size=4),
    "date": st.none() | st.datetimes(datetime(1900, 1, 1), datetime(2100, 1, 1)),
    "flag": st.sampled_from([True, False, None]),
}


def fit_with_real_targets(X, y, **options):
    """`fit`, which is told that a distant target is real if it asks."""
    try:
        return fb.fit(X, y, **options)
    except ValueError as error:
        if "if it is real, give missing=()" not in str(error):
            raise
    return fb.fit(X, y, missing=(), **options)


@settings(max_examples=settings().max_examples // 2)
@given(st.data(), st.lists(st.sampled_from(sorted(CELLS)), min_size=1, max_size=3))
def test_generated_dirty_tables_give_finite_predictions_or_a_value_error(data, kinds):
    random = np.random.default_rng(data.draw(st.integers(0, 99)))
    rows = data.draw(st.sampled_from([1, 3, 12, 45, 90]))

    def column(cells):
        values = data.draw(st.lists(cells, min_size=1, max_size=14))
        return [values[k] for k in random.integers(0, len(values), rows)]

    X = pd.DataFrame({f"c{j}": column(CELLS[kind]) for j, kind in enumerate(kinds)})
    y = np.array(column(st.floats(-1e9, 1e9) | st.integers(0, 6))) * random.choice([1, 1.5], rows)
    options = data.draw(
        st.sampled_from(
            [
                {},
                {"batch_size": 16},
                {"time": True},
                {"loss": "absolute"},
                {"validation": 0.3, "rule": "sgd"},
            ]
        )
    )
    try:
        model = fit_with_real_targets(X, y, max_epochs=5, **options)
    except ValueError as error:
        assert re.search("no column can|total or mean|held out|two rows", str(error))  # noqa: PT017
        return
    assert np.isfinite(pickle.loads(pickle.dumps(model)).predict(X)).all()


@pytest.mark.parametrize(
    ("step", "written"),
    [
        ("QS", lambda day: f"{day.year} Q{day.quarter}"),
        ("QS", lambda day: f"q{day.quarter}-{day.year}"),
        ("MS", lambda day: f"{day.year}M{day.month:02}"),
        ("W-MON", lambda day: day.strftime("%G-W%V")),
    ],
)
def test_a_period_stands_for_its_first_day(step, written):
    days = pd.date_range("1995", periods=120, freq=step)
    y = np.sin(np.arange(120) / 9)
    text = pd.DataFrame({"period": list(map(written, days))})
    dated = pd.DataFrame({"period": days})
    assert np.array_equal(fb.fit(text, y).predict(text), fb.fit(dated, y).predict(dated))


def test_dates_among_which_many_are_unreadable_are_refused_by_cell():
    days = pd.date_range("2000-01-13", periods=100, freq="5D").strftime("%m/%d/%Y").to_list()
    days[3::8] = [f"{k}/-9/1848" for k in range(13)]
    with pytest.raises(ValueError, match=r"row 3, column 'start'.*is not a date"):
        fb.fit(pd.DataFrame({"start": days}), np.arange(100.5, 200))


def test_truth_values_that_come_back_as_numbers_keep_their_categories():
    flags = pd.Series([True, False, None] * 20, dtype=object)
    y = flags.map({True: 5.0, False: -5.0}).fillna(0.0) + np.linspace(0, 0.1, 60)
    model = fb.fit(pd.DataFrame({"on": flags}), y)
    as_numbers = model.predict(pd.DataFrame({"on": [1.0, 0.0, np.nan]}))
    assert np.array_equal(as_numbers, model.predict(pd.DataFrame({"on": flags[:3]})))


def test_a_time_that_means_missing_is_not_taken_for_the_earliest():
    X = pd.DataFrame({"t": np.r_[np.arange(39.0), -999], "x": np.arange(40.0) % 7})
    with pytest.raises(ValueError, match=r"row 39, column 't'.*missing"):
        fb.fit(X, X.x**2 / 3, time="t", missing=[-999])
