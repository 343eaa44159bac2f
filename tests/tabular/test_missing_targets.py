"""Which targets are missing, and how the others then read."""

import numpy as np
import pandas as pd
import pytest

import fastbp as fb
from fastbp.data.targets import (
    Targets,
    is_written_as_labels,
    missing_targets,
    target_numbers,
    with_missing_as_nan,
)

VALUES = [0.5, 1.25, 2.0, 3.5, 4.75, 6.0]


@pytest.mark.parametrize("make", [list, np.array, pd.Series, pd.DataFrame])
@pytest.mark.parametrize(
    ("cell", "named"),
    [
        (np.nan, None),
        (None, None),
        ("?", None),
        ("#DIV/0!", ()),
        ("", None),
        (-200, (-200.0,)),
        ("Absent", ("absent",)),
    ],
)
def test_the_other_rows_are_clean_numbers(make, cell, named):
    y = make([*VALUES[:2], cell, *VALUES[2:]])
    absent = missing_targets(y, named, None)
    assert absent.tolist() == [False, False, True, False, False, False, False]
    rest = np.asarray(y)[~absent] if make is list else y[~absent]
    assert not is_written_as_labels(rest)
    assert target_numbers(rest).ravel().tolist() == VALUES
    if not named:
        with pytest.raises(ValueError, match=r"missing|finite|NaN"):
            Targets.numeric(y).encode(y)


def test_a_row_is_missing_if_any_of_its_targets_is():
    y = np.array([[1, 2], [np.nan, 3], [4, -9], [5, 6]])
    assert missing_targets(y, (-9.0,), None).tolist() == [False, True, True, False]
    assert with_missing_as_nan(y[[0, 3]], None, None).tolist() == [[1, 2], [5, 6]]


def test_among_words_a_placeholder_is_a_class():
    y = pd.Series(["yes", "?", "no", "NA", None, ""])
    assert missing_targets(y, None, None).tolist() == [False] * 4 + [True] * 2
    assert missing_targets(y, ("?",), None).sum() == 3


def test_grades_that_were_text_for_a_placeholder_become_numbers():
    y = with_missing_as_nan(pd.Series(["1", "2", "?", "10"] * 3, name="grade"), None, None)
    assert (y.name, y.dropna().tolist()) == ("grade", [1, 2, 10] * 3)
    codes = with_missing_as_nan(pd.Series(["007", "008", "?"] * 3), None, None)
    assert codes.dropna().tolist() == ["007", "008"] * 3


def test_a_dash_may_be_zero_and_is_missing_only_if_named():
    y = pd.Series([*VALUES, "-"])
    assert not missing_targets(y, None, None).any()
    with pytest.raises(ValueError, match=r"row 6.*'-'.*missing="):
        target_numbers(y)
    assert missing_targets(y, ("-",), None)[-1]


@pytest.mark.parametrize("write", ["{} kg".format, lambda value: str(value).replace(".", ",")])
def test_a_named_number_is_missing_however_it_is_written(write):
    y = pd.Series(map(write, [-999.0, *VALUES]))
    assert missing_targets(y, (-999.0,), None).nonzero()[0].tolist() == [0]


def test_spaces_are_no_class():
    assert missing_targets(["a", " ", "", "?"], None, None).tolist() == [False, True, True, False]


def test_whole_labels_stay_whole_beside_a_named_one():
    y = with_missing_as_nan(np.array([-1, 0, 1, 2]), (-1.0,), None)
    assert Targets.labelled(y.dropna()).classes.dtype.kind == "i"


def test_missing_values_by_column_are_refused():
    with pytest.raises(TypeError, match="not be a dict"):
        fb.fit({"x": VALUES}, VALUES, missing={"x": -999})
