import pickle
import re
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from generated_tables import schools
from sklearn.metrics import r2_score

import fastbp as fb
from fastbp.files.archive import read_archive, write_archive
from fastbp.model.subject_effects import EFFECT_NAMES

(X, Y), (MORE, MORE_Y), (NEW, NEW_Y) = schools(2000, 1), schools(3000, 2), schools(3000, 3, 500)


@cache
def fitted():
    return fb.fit(X, Y, subjects="school")


def newcomers_score(model):
    (line,) = (line for line in model.report.lines if "as for new values" in line)
    return float(line.split()[1])


@pytest.mark.parametrize("names", [lambda n: n, lambda n: "s" + n.astype(str)])
def test_subjects_are_predicted_as_well_as_by_the_true_mixed_model(names):
    table, y = schools(4000, 1)
    model = fb.fit(table.assign(school=names(table.school)), y, subjects="school")
    misses = (y - np.sin(2 * table.x)).groupby(table.school)
    offsets = misses.sum() / (misses.count() + 0.3**2)
    best = np.sin(2 * MORE.x) + MORE.school.map(offsets).fillna(0)
    found = model.predict(MORE.assign(school=names(MORE.school)))
    assert r2_score(MORE_Y, found) > r2_score(MORE_Y, best) - 0.05


def test_the_report_scores_known_and_new_subjects_apart():
    model = fitted()
    assert "values of 'school'" in str(model.report)
    assert model.report.score == pytest.approx(r2_score(MORE_Y, model.predict(MORE)), abs=0.05)
    assert newcomers_score(model) == pytest.approx(r2_score(NEW_Y, model.predict(NEW)), abs=0.15)


def test_intervals_are_narrow_for_known_subjects_alone():
    (low, high), (new_low, new_high) = map(fitted().predict_interval, (MORE, NEW))
    assert ((low <= MORE_Y) & (high >= MORE_Y)).mean() == pytest.approx(0.9, abs=0.03)
    assert ((new_low <= NEW_Y) & (new_high >= NEW_Y)).mean() > 0.8
    assert np.median(high - low) < np.median(new_high - new_low) / 2


def test_a_dozen_numbered_subjects_in_a_small_table():
    more, true = schools(1000, 2, count=12)
    assert r2_score(true, fb.fit(*schools(120, 1, count=12), subjects="school").predict(more)) > 0.7


def test_subjects_multiply_a_target_that_spans_decades():
    found = fb.fit(X, np.exp(2 * Y), subjects="school").predict(MORE)
    assert r2_score(2 * MORE_Y, np.log(found)) > 0.75


def test_a_class_that_belongs_to_the_subject():
    def labels(table):
        return np.array(["a", "b", "c"])[table.school * 7919 % 101 % 3]

    model = fb.fit(X, labels(X), subjects="school")
    assert (model.predict(MORE) == labels(MORE)).mean() > 0.95
    probabilities = model.predict_proba(MORE)
    assert probabilities.min() > 0
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


def test_in_time_it_is_judged_on_later_rows():
    model = fb.fit(X, Y, time=True, subjects="school")
    assert r2_score(MORE_Y, model.predict(MORE)) > 0.8
    assert model.report.score == pytest.approx(r2_score(MORE_Y, model.predict(MORE)), abs=0.08)


@pytest.mark.parametrize("options", [{"hidden": 8}, {"penalty": 1}, {"batch_size": 64}], ids=str)
def test_it_goes_with_any_shape_of_network(options):
    assert r2_score(MORE_Y, fb.fit(X, Y, subjects="school", **options).predict(MORE)) > 0.8


def test_the_subject_may_be_the_only_column():
    model = fb.fit(X[["school"]], Y - np.sin(2 * X.x), subjects="School")
    assert r2_score(MORE_Y - np.sin(2 * MORE.x), model.predict(MORE)) > 0.8
    assert not model.outside(NEW).any()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"subjects": "school", "groups": "school"}, "both groups"),
        ({"subjects": "school", "loss": "absolute"}, "are means"),
        ({"subjects": "pupil"}, "no column 'pupil'"),
        ({"subjects": X.school}, "name of a column"),
        ({"subjects": "x"}, "no value of 'x' recurs"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(ValueError, match=cause):
        fb.fit(X, Y, **options)


def payroll(spacing):
    """900 rows of 400 people, whose pay has a part of its own."""
    random = np.random.default_rng(0)
    numbers = np.unique(10**8 + spacing(random.permutation(10**5)[:400]))
    who = random.integers(0, 400, 900)
    own = random.normal(0, 5000, 400)
    table = pd.DataFrame({"personal number": numbers[who], "years": random.uniform(0, 30, 900)})
    return table, 40_000 + 500 * table.years + own[who], own[who]


@pytest.mark.parametrize("options", [{}, {"batch_size": 64}], ids=str)
@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize(
    "spacing", [lambda n: 8999 * n, lambda n: n**2 // 12], ids=["even", "skew"]
)
def test_unasked_no_file_holds_a_personal_number(spacing, as_text, options, tmp_path):
    table, pay, own = payroll(spacing)
    numbers = table["personal number"].unique()
    if as_text:
        table["personal number"] = "P" + table["personal number"].astype(str)
    model = fb.fit(table, pay, **options)
    model.save(tmp_path / "m.npz")
    model.export(tmp_path / "m.c")
    with np.load(tmp_path / "m.npz") as file:
        texts = file["header"].tobytes().decode() + (tmp_path / "m.c").read_text()
        stored = np.concatenate([file[name].ravel() for name in file if name != "header"])
    assert not np.isin(numbers, stored).any()
    assert not set(map(str, numbers)) & set(re.findall(r"(?<![.\d])\d{9}(?!\.\d*[1-9]|\d)", texts))
    if not options:
        assert r2_score(own, model.predict(table) - (pay - own)) < 0.4


def test_no_file_holds_the_label_of_an_outlier(tmp_path):
    table = X[["x"]][:300].set_axis([f"person {k}" for k in range(300)])
    y = np.where(np.arange(300) == 7, 1e4, Y[:300])
    with pytest.warns(UserWarning, match="row 'person 7'"):
        model = fb.fit(table, y)
    assert "person 7" in str(model.report)
    model.save(tmp_path / "m.npz")
    assert b"person 7" not in (tmp_path / "m.npz").read_bytes() + pickle.dumps(model)
    assert "outlier: 1 of the rows" in str(fb.load(tmp_path / "m.npz").report)


def test_it_depends_on_neither_the_rows_order_nor_a_pickle():
    shuffled = fb.fit(X[::-1], Y[::-1], subjects="school", threads=1)
    restored = pickle.loads(pickle.dumps(shuffled))
    np.testing.assert_array_equal(restored.predict_interval(MORE), fitted().predict_interval(MORE))


def test_members_have_the_effects_too():
    each = [member.predict(MORE) for member in fitted().members]
    np.testing.assert_allclose(np.mean(each, axis=0), fitted().predict(MORE), atol=1e-12)


def test_a_version_4_file_keeps_it():
    model = fb.load(Path(__file__).parents[1] / "fixtures" / "model-v4-memory.npz")
    rows = pd.DataFrame({"school": [3, 900], "x": [0.5, 0.5]})
    expected = [[0.3605178357436657, -0.9471571984014451], [1.866315140535423, 1.7475181238292352]]
    np.testing.assert_allclose(model.predict_interval(rows), expected, rtol=1e-12)


@pytest.mark.parametrize("name", EFFECT_NAMES)
def test_damaged_arrays_are_refused(name, tmp_path):
    fitted().save(path := tmp_path / "m.npz")
    header, arrays = read_archive(path, "model", 5)
    for fault in (np.zeros(5), np.zeros(0), np.full(arrays[name].shape, np.nan)):
        write_archive(path, "model", 5, header, arrays | {name: fault})
        with pytest.raises(ValueError, match="damaged"):
            fb.load(path)


def test_long_identifiers_keep_their_digits_beside_a_missing_one():
    ids = 10**17 + np.arange(60) // 6
    table = X[:60].assign(school=np.r_[-1, ids[1:]])
    model = fb.fit(table, Y[:60], subjects="school", missing=[-1], hidden=())
    assert list(model.preparation.columns.categories.values()) == [tuple(map(str, ids[::6]))]


def test_subjects_that_no_later_row_tells_of_keep_the_network_and_its_intervals():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.uniform(0, 1, 60), "school": np.arange(60) // 6})
    y = 2 * table.x + random.normal(0, 0.1, 60)
    model = fb.fit(table, y, subjects="school", time=True)
    assert r2_score(y, model.predict(table)) > 0.9
    known = np.ptp(model.predict_interval(table, 0.8), axis=0)
    new = np.ptp(model.predict_interval(table.assign(school=99), 0.8), axis=0)
    assert known == pytest.approx(new)
