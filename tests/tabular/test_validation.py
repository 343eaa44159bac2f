import numpy as np
import pandas as pd
import pytest
from generated_tables import base
from sklearn import datasets
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score

import fastbp as fb
from fastbp.data.splits import make_folds
from fastbp.tabular.reading.arguments import Table


def subjects(count, seed, jitter=0.05):
    random = np.random.default_rng(seed)
    X = random.normal(size=(count, 5)).repeat(15, axis=0) + random.normal(
        0, jitter, (15 * count, 5)
    )
    return X, X.mean(axis=1) * 5**0.5 + random.normal(size=count).repeat(15)


def walks(seed):
    steps = np.random.default_rng(seed).normal(size=(600, 5)).cumsum(axis=0)
    return steps[:, :4], steps[:, 4]


@pytest.mark.parametrize("jitter", [0, 0.02, 0.1])
@pytest.mark.parametrize("seed", range(3))
def test_nearly_equal_rows_share_a_fold_unasked(seed, jitter):
    (X, y), (new_X, new_y) = subjects(40, seed, jitter), subjects(400, 99, jitter)
    y = y + np.random.default_rng(seed).normal(0, 0.1, 600)
    model = fb.fit(X, y)
    found = r2_score(new_y, model.predict(new_X))
    assert found > RidgeCV().fit(X, y).score(new_X, new_y) - 0.1
    assert model.report.score < 0.75
    assert "groups of nearly equal ones" in str(model.report)


def test_clusters_that_are_the_classes_are_no_groups():
    X, y = datasets.make_blobs(900, 3, centers=30, cluster_std=0.05, random_state=0)
    assert fb.fit(X, y).report.score > 0.99


def test_groups_by_column_or_by_label():
    X, y = subjects(40, 0, jitter=0.3)
    labels = np.arange(40).repeat(15)
    table = pd.DataFrame(X).add_prefix("x")
    named, given = (
        fb.fit(table.assign(who=labels), y, groups="who"),
        fb.fit(table, y, groups=labels),
    )
    assert np.array_equal(named.predict(table), given.predict(table))
    assert named.report.score < fb.fit(table, y).report.score - 0.1
    assert "rows of unseen groups, of 40" in str(named.report)


def test_rows_in_time_get_both_scores():
    report = fb.fit(*walks(0)).report
    assert report.score > 0.8
    assert report.later_score < 0
    assert "random rows" in str(report)
    assert f"Later rows: R² {report.later_score:.4f}" in str(report)


def test_shuffled_or_sorted_rows_are_not_in_time():
    X, y = base()
    for order in (slice(None), y.argsort()):
        assert np.isnan(fb.fit(X[order], y[order]).report.later_score)


def test_time_as_the_order_an_array_or_a_column():
    X, y = walks(1)
    in_order, shuffled = fb.fit(X, y, time=True), np.random.default_rng(0).permutation(600)
    assert in_order.report.score < 0.7
    assert "later rows" in str(in_order.report)
    assert np.array_equal(fb.fit(X[shuffled], y[shuffled], time=shuffled).weights, in_order.weights)
    table = (
        pd.DataFrame(X).assign(day=pd.date_range("2020", periods=600).astype(str)).iloc[shuffled]
    )
    assert "later rows" in str(fb.fit(table, y[shuffled], time="day").report)


def test_the_latest_rows_are_learnt_too():
    x = np.arange(3000.0)
    y = np.sin(x / 200) + 3 * (x > 2850)
    assert fb.fit(x, y, time=True, batch_size=64).predict([2950]) == pytest.approx(y[2950], abs=0.3)


@pytest.mark.parametrize("with_groups", [False, True])
def test_no_fold_trains_on_its_future_or_its_own_groups(with_groups):
    random = np.random.default_rng(0)
    times, groups = random.integers(0, 30, 500), random.integers(0, 20, 500)
    examples = Table(*base(), None, groups if with_groups else None, times).read(None)
    splits = make_folds(examples, 5, 5, 0, examples.groups)
    assert len(splits.held) == 5
    for training, held in zip(*splits, strict=True):
        assert times[training].max() < times[held].min()
        assert not with_groups or not set(groups[training]) & set(groups[held])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"groups": np.zeros(500)}, "two groups"),
        ({"time": np.zeros(500)}, "two different times"),
        ({"groups": [1, 2]}, "groups must name one column"),
        ({"time": ["soon", "late"] * 250}, "dates or numbers"),
        ({"time": "day"}, "no column named 'day'"),
    ],
)
def test_unusable_groups_and_times(options, cause):
    with pytest.raises(ValueError, match=cause):
        fb.fit(*base(), **options)


@pytest.mark.parametrize("classes", [False, True])
def test_the_plot_keeps_a_users_text_as_text(tmp_path, classes):
    X, y = base(200)
    labels = np.where(y > 20, "$a_", "_b$")
    report = fb.fit(X, pd.Series(labels if classes else y, name="$cost$")).report
    figure = report.plot(tmp_path / "fit.svg")
    assert [axes.get_title() for axes in figure.axes[:2]] == [
        "Learning curve",
        r"Held-out rows: \$cost\$",
    ]
    assert report.curve[0, 1] > 5 * report.curve[-1, 1]
    assert (tmp_path / "fit.svg").stat().st_size


def designed_trial(rows, seed):
    """Three factors with effects of their own in each cell, and a rating from 1 to 5."""
    random, effects = np.random.default_rng(seed), np.random.default_rng(0).normal(size=(4, 3, 2))
    X = random.integers(0, effects.shape, (rows, 3))
    return X, 3 + (effects[tuple(X.T)] + random.normal(size=rows)).round().clip(-2, 2)


@pytest.mark.parametrize("rows", [1000, 100_000])
@pytest.mark.parametrize("task", ["regression", "classification"])
def test_rows_that_are_equal_by_chance_are_fitted_as_well_as_by_their_means(rows, task):
    (X, y), (new, true) = designed_trial(rows, 1), designed_trial(5000, 2)
    if task == "classification":
        y, true = y > 3, true > 3
    model = fb.fit(X, y, task)
    means = pd.Series(y).groupby(list(X.T)).mean()[list(map(tuple, new))]
    assert r2_score(true, model.outputs(new)) > r2_score(true, means) - 0.02
    if task == "regression":
        assert model.report.score == pytest.approx(r2_score(true, means), abs=0.06)


def test_a_table_of_counts_gives_the_bits_of_its_rows():
    X, y = designed_trial(1000, 1)
    rows, counts = np.unique(np.column_stack([X, y]), axis=0, return_counts=True)
    counted = fb.fit(rows[:, :3], rows[:, 3], "regression", sample_weight=counts)
    assert np.array_equal(counted.predict(X), fb.fit(X, y, "regression").predict(X))


@pytest.mark.parametrize("form", ["{} days", "{}:00:05", "{},5"])
def test_times_may_be_written_as_any_column_of_numbers_may(form):
    steps = np.arange(30.0)
    times = pd.Series(map(form.format, range(30)))
    assert (np.diff(Table(steps, steps, time=times).read("regression").times) > 0).all()
