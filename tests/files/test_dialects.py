"""A table, however it is written, is read back equal or refused with its cause."""

import csv
import gzip
import io
import re

import numpy as np
import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st

import fastbp as fb

# The decimal mark and the mark of thousands.
STYLES = [(".", ""), (",", ""), (".", ","), (",", "."), (",", "\xa0"), (".", "'")]
WORDS = ["red", "dark blue", "a,b", 'say "hi"', "x;y", "größe", "p|q"]
CAUSES = "may mark decimals or thousands|both look like a header|check the separator"


def column(random, kind, rows, point, group):
    """The values, and their cells."""
    if kind == "text":
        values = random.choice(WORDS, rows).tolist()
        return values, values
    digits = 0 if kind == "whole" else int(random.integers(1, 6))
    values = random.uniform(-0.2, 1, rows) * 10.0 ** random.integers(0, 8)
    cells = [f"{value:,.{digits}f}" for value in values]
    if kind == "shortest":
        cells = [cell.rstrip("0").rstrip(".") for cell in cells]
    values = [float(cell.replace(",", "")) for cell in cells]
    return values, [cell.translate({ord(","): group, ord("."): point}) for cell in cells]


def undecidable(cells, group):
    """Such as 1.250 for 1250, which every program takes for a decimal where nothing says more."""
    marked = [cell for cell in cells if re.search("[.,]", cell)]
    return bool(marked) and all(re.fullmatch(rf"-?\d+[{group}x]\d\d\d", cell) for cell in marked)


@settings(max_examples=5 * settings().max_examples)
@given(
    seed=st.integers(0, 2**32),
    kinds=st.lists(st.sampled_from(["whole", "fixed", "shortest", "text"]), max_size=4),
    rows=st.sampled_from([3, 10, 130]),
    separator=st.sampled_from(",;\t| "),
    style=st.sampled_from(STYLES),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ending=st.sampled_from(["\n", "\r\n", "\r", "\r\n\r\n"]),
    above=st.sampled_from(["", "\ufeff", "Results\n\n", "\n\n"]),
    suffix=st.sampled_from([".csv", ".txt.gz"]),
)
def test_generated_tables(
    tmp_path_factory, seed, kinds, rows, separator, style, quoting, ending, above, suffix
):
    random = np.random.default_rng(seed)
    names = ["level", "size", "Price", "kind", "n"][: len(kinds) + 1]
    made = [column(random, kind, rows, *style) for kind in ["fixed", *kinds]]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=ending)
    writer.writerows([names, *zip(*(cells for _, cells in made), strict=True)])
    path, content = tmp_path_factory.getbasetemp() / f"table{suffix}", above + text.getvalue()
    path.write_bytes((gzip.compress if suffix.endswith("gz") else bytes)(content.encode()))
    expected = {name: values for name, (values, _) in zip(names, made, strict=True)}

    stated = {"decimal": style[0], "separator": separator, "expect": ["level"]}
    assert fb.read_table(path, **stated).to_dict("list") == expected
    try:
        found = fb.read_table(path).to_dict("list")
    except ValueError as error:
        event("refused")
        assert re.search(CAUSES, str(error))  # noqa: PT017
        return
    if found != expected:
        # Only a file that bears no trace of its own style may be read in the usual one.
        event("no trace of the style")
        numeric = [cells for values, cells in made if not isinstance(values[0], str)]
        assert any(undecidable(cells, style[1]) for cells in numeric)
        assert all(undecidable(c, ".,") or not re.search("[.,]", "".join(c)) for c in numeric)


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize(("point", "group"), STYLES)
def test_no_ordinary_style_is_refused(tmp_path, separator, point, group):
    random = np.random.default_rng(1)
    made = [column(random, kind, 50, point, group) for kind in ("text", "shortest", "fixed")]
    with open(tmp_path / "t.csv", "w", encoding="utf-8", newline="") as file:
        cells = zip(*(cells for _, cells in made), strict=True)
        csv.writer(file, delimiter=separator).writerows([["a", "b", "c"], *cells])
    assert list(fb.read_table(tmp_path / "t.csv").to_dict("list").values()) == [v for v, _ in made]


def test_groups_of_two_digits_belong_to_indian_numbers_alone(tmp_path):
    (tmp_path / "t.csv").write_text("a;b\n12,34,567.5;1,23 456\n1,00,000;7,25 000\n")
    table = fb.read_table(tmp_path / "t.csv", separator=";")
    assert table.to_dict("list") == {"a": [1234567.5, 100000], "b": ["1,23 456", "7,25 000"]}


def test_apostrophes_between_thousands_are_no_quotes(tmp_path):
    (tmp_path / "t.csv").write_text('a,b\n8\'215\'971.5,red\n-1\'133\'605.5,"say ""hi"""\n')
    assert fb.read_table(tmp_path / "t.csv").a.tolist() == [8215971.5, -1133605.5]
