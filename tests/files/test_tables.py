import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastbp import limits
from fastbp.files.table_reader import read_table, split_targets
from fastbp.files.table_writer import write_csv
from fastbp.model.columns import Columns, numeric_matrix

CLEAN = "length,kind,price\n1.5,red,1200.25\n-2.25,blue,30.5\n3,red,7.125\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
ROWS = [[1.5, "red", 1200.25], [-2.25, "blue", 30.5], [3.0, "red", 7.125]]


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, **options)

    return read


FORMS = {
    "clean": CLEAN,
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1200", "1.200"),
    "thousands spaces": EUROPEAN.replace("1200", "1\xa0200"),
    "thousands commas": CLEAN.replace("1200.25", '"1,200.25"'),
    "quoted decimal commas": '"' + EUROPEAN.replace(";", '","').replace("\n", '"\n"')[:-1],
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": EUROPEAN.replace(";", "\t"),
    "aligned": "  " + CLEAN.replace(",", "   ").replace("\n", " \n  "),
    "aligned with decimal commas": EUROPEAN.replace(";", "  "),
    "commented header": "# " + CLEAN.replace(",", " "),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "title": "Prices, by kind\n\n" + CLEAN,
    "padded title": "Prices;;\n;;\n" + EUROPEAN,
    "separator line": "sep=;\n" + EUROPEAN,
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "spaces": CLEAN.replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "typographic minus": CLEAN.replace("-", "−"),
    "pandas index": pd.DataFrame(ROWS, columns=["length", "kind", "price"]).to_csv(),
}


@pytest.mark.parametrize("expect", [(), ["PRICE"]])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_table(read, form, expect):
    frame = read(FORMS[form], expect=expect)
    assert list(frame.columns) == ["length", "kind", "price"]
    assert frame.to_numpy().tolist() == ROWS


def test_numbers_are_read_to_the_last_bit(read):
    values = np.random.default_rng(0).normal(size=(300, 2))
    text = pd.DataFrame(values, columns=["a", "b"]).to_csv(index=False)
    assert np.array_equal(read(text), values)
    assert np.array_equal(read(text.replace(",", ";").replace(".", ",")), values)


def test_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Prices"], [], ["length", "kind", "price"], *ROWS]:
        book.active.append(row)
    other = book.create_sheet("other")
    for row in [["x"], [4]]:
        other.append(row)
    book.save(tmp_path / "t.XLSX")
    frame = read_table(tmp_path / "t.XLSX")
    assert frame.to_numpy().tolist() == ROWS
    assert frame.index.tolist() == [4, 5, 6]
    assert read_table(tmp_path / "t.XLSX", sheet="other").to_dict("list") == {"x": [4]}
    with pytest.raises(ValueError, match=r"no column 'x'.*first sheet"):
        read_table(tmp_path / "t.XLSX", expect=["x"])
    (tmp_path / "bad.xlsx").write_text(CLEAN)
    with pytest.raises(ValueError, match="workbook cannot be read"):
        read_table(tmp_path / "bad.xlsx")


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("1,2\n3,4\n", {}, {"column1": [1, 3], "column2": [2, 4]}),
        ("# note\n1 a\n3 b\n", {"header_row": 0}, {"column1": [1, 3], "column2": ["a", "b"]}),
        (
            "a,b\n1,\n2,\n3,\n4,5\n",
            {},
            {"a": [1, 2, 3, 4], "b": pytest.approx([np.nan] * 3 + [5], nan_ok=True)},
        ),
        ("0.5\n1.5\n", {}, {"column1": [0.5, 1.5]}),
        ("level\n0,5\n1,5\n", {}, {"level": [0.5, 1.5]}),
        ("sound level\n0.5\n1.5\n", {}, {"sound level": [0.5, 1.5]}),
        ("0,1,y\n5,6,7\n", {"expect": ["y"]}, {"0": [5], "1": [6], "y": [7]}),
        ("a,b\nx;y,1\nz;w,2\n", {}, {"a": ["x;y", "z;w"], "b": [1, 2]}),
        ("a;b\n1,234;2\n", {}, {"a": [1.234], "b": [2]}),
        ('a,b\n"1,234",2\n', {"decimal": "."}, {"a": [1234], "b": [2]}),
        ("a,b\nNone,1\nsome,2\n", {}, {"a": ["None", "some"], "b": [1, 2]}),
        ("a,b\n01,1\nNA,2\n", {"categorical": ["A"]}, {"a": ["01", "NA"], "b": [1, 2]}),
        ("größe\n1\n".encode("cp1252"), {"encoding": "cp1252"}, {"größe": [1]}),
    ],
)
def test_less_usual_tables(read, text, options, expected):
    assert read(text, **options).to_dict("list") == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ('a,b\n"1,234",2\n', "decimals or thousands"),
        ("a;b\n1,5;1.234\n2,5;2.5\n", "decimal point"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "row 1 is neither"),
        ("a,b\ncm,kg\n1,2\n3,4\n5,6\n", "rows 1 and 2 both look like a header"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "row 3, column 3"),
        ("a,b\n" + "1,2\n" * 200 + "3,4,5,6\n", "line 202"),
        ("größe\n1\n".encode("cp1252"), "encoding"),
        ("a\n1\n".encode("utf-16-le"), "encoding"),
    ],
)
def test_ambiguous_tables_name_the_cause(read, text, cause):
    with pytest.raises(ValueError, match=cause):
        read(text)


@pytest.mark.parametrize("clean", [CLEAN, EUROPEAN])
@pytest.mark.parametrize(
    ("cell", "fault"), [("", "missing"), ("n/a", "missing"), ("?", "text among"), ("inf", "finite")]
)
def test_a_bad_cell_is_reported_by_row_and_column(read, clean, cell, fault):
    frame = read("Title\n\n" + clean.replace("30.5", cell).replace("30,5", cell))
    with pytest.raises(ValueError, match=f"row 5, column 'price'.*{fault}"):
        Columns.of(frame).encode(frame)


@pytest.mark.parametrize("row", ["1,,", "NA,NA,NA", "1"])
def test_an_incomplete_first_row_is_not_dropped(read, row):
    with pytest.raises(ValueError, match=r"row 2.*missing"):
        numeric_matrix(read(f"a,b,c\n{row}\n1,2,3\n4,5,6\n7,8,9\n", expect=["c"]))


def test_targets_are_split_off_by_name(read):
    X, y = split_targets(read(CLEAN), [" Price"], ignore=["kind"])
    assert (list(X), list(y)) == (["length"], ["price"])
    with pytest.raises(ValueError, match="no column 'cost'; it has 'length'"):
        split_targets(read(CLEAN), ["cost"])
    with pytest.raises(ValueError, match="more than one column named 'a'"):
        split_targets(read("a,a,b\n1,2,3\n"), ["a"])
    with pytest.raises(ValueError, match=r"row 4, column 'kind'.*another spelling"):
        split_targets(read(CLEAN.replace("3,red", "3,Red")), ["price"])


def test_limits(read, monkeypatch):
    with pytest.raises(ValueError, match="limit"):
        read("1," * 60_000)
    with pytest.raises(ValueError, match="limit"):
        read("1," * 10_000 + "\n" * 100_000)
    monkeypatch.setattr(limits, "MAX_TABLE_BYTES", 10)
    with pytest.raises(ValueError, match="limit"):
        read(CLEAN)


def test_written_text_never_runs_as_a_formula(tmp_path):
    frame = pd.DataFrame({"=name": ["=1+1", "@x", "-3", "-", "a\r=b"], "v": [-1.5, 2, 3, 4, 5]})
    stream = io.StringIO()
    write_csv(frame, stream)
    assert stream.getvalue() == "'=name,v\n'=1+1,-1.5\n'@x,2.0\n-3,3.0\n-,4.0\n\"a\n=b\",5.0\n"
    write_csv(frame, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == stream.getvalue()
    assert frame.iloc[0, 0] == "=1+1"


@given(st.text('ab12.,;"\t \n\n#-e|', max_size=40))
def test_generated_text_gives_a_table_or_a_value_error(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text(text)
    try:
        frame = read_table(path)
    except ValueError as error:
        assert str(path) in str(error)  # noqa: PT017
    else:
        assert len(frame) <= text.count("\n") + 1
