import csv
import io
import json

import numpy as np
import pytest

from fastbp.reports.table import REPORT_SUFFIXES, Table
from fastbp.reports.text import format_value

TABLE = Table(
    [
        {"rule": "bp", "mean": 197.7612345, "max": np.int64(745)},
        {"rule": "1e3", "mean": np.nan, "max": None, "cost": np.inf},
    ],
    title="Epochs",
    notes=["Seed 0."],
)
MARKS = "=<b>a|b</b> $x_1$ & 5% \\input{f} [*]"
MARKED = Table([{MARKS: MARKS}], MARKS, [MARKS])


def test_text_has_title_rounded_cells_and_notes():
    lines = str(TABLE).splitlines()
    assert (lines[0], lines[-1]) == ("Epochs", "Seed 0.")
    assert lines[3].split() == ["bp", "197.8", "745", "–"]
    assert lines[4].split() == ["1e3", "–", "–", "inf"]


@pytest.mark.parametrize(
    ("value", "text"),
    [(12345.6, "12346"), (999.96, "1000"), (0.5, "0.5"), (1.23456e-7, "1.235e-07"), (True, "True")],
)
def test_numbers_keep_four_digits(value, text):
    assert format_value(value) == text


def test_data_forms_keep_every_digit():
    assert TABLE.to_frame()["mean"][0] == 197.7612345
    assert next(csv.DictReader(io.StringIO(TABLE.to_csv())))["mean"] == "197.7612345"
    assert json.loads(TABLE.to_json()) == [
        {"rule": "bp", "mean": 197.7612345, "max": 745},
        {"rule": "1e3", "mean": None, "max": None, "cost": None},
    ]


def test_marks_stay_text_in_cells_headers_title_and_notes():
    assert MARKED._repr_html_().count("=&lt;b&gt;a|b&lt;/b&gt; $x_1$ &amp; 5%") == 4
    assert MARKED.to_markdown().count(r"=\<b\>a\|b\</b\> \$x\_1\$ \& 5% \\input{f} \[\*\]") == 4
    assert MARKED.to_latex().count(r"\$x\_1\$ \& 5\% \textbackslash{}input\{f\} {[}{*}{]}") == 4
    assert [row[0] for row in csv.reader(io.StringIO(MARKED.to_csv()))] == ["'" + MARKS] * 2


@pytest.mark.parametrize("suffix", REPORT_SUFFIXES)
def test_save_writes_each_form(tmp_path, suffix):
    path = tmp_path / f"table{suffix.upper()}"
    TABLE.save(path)
    assert "745" in path.read_text(encoding="utf-8")


def test_save_refuses_an_unknown_form_or_folder(tmp_path):
    with pytest.raises(ValueError, match=r"must end in \.csv"):
        TABLE.save(tmp_path / "table.doc")
    with pytest.raises(ValueError, match="no folder"):
        TABLE.save(tmp_path / "absent" / "table.csv")
    assert not list(tmp_path.iterdir())


def test_an_empty_table_prints_its_title():
    assert str(Table([], "Nothing")) == "Nothing"
