"""Reading tables: CSV, TSV, whitespace columns and xlsx."""

from __future__ import annotations

import csv
import io
import os
import re
import unicodedata
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from fastbp import limits
from fastbp._checks import choice
from fastbp.files import dialect
from fastbp.files.dialect import NUMBER, WHITESPACE, Dialect
from fastbp.files.names import cell_error, find_columns, fold
from fastbp.files.outputs import FilePath

if TYPE_CHECKING:
    import pandas as pd

_WORKBOOKS, _OTHER_WORKBOOKS = (".xlsx", ".xlsm"), (".xls", ".ods")
_MISSING = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"]


def read_table(
    path: FilePath,
    *,
    separator: str | None = None,
    decimal: str | None = None,
    header_row: int | None = None,
    encoding: str = "utf-8-sig",
    sheet: str | None = None,
    categorical: Sequence[str] = (),
    expect: Sequence[str] = (),
) -> pd.DataFrame:
    """Read a table as people save it, or raise a ValueError that says what is ambiguous.

    The index holds the file's row numbers. Empty rows are skipped; missing values stay as NaN.

    Parameters
    ----------
    separator, decimal : found from the first rows unless given. " " means any whitespace.
    header_row : counted from 1, or 0 for none (the columns are then column1, column2, ...).
    encoding : of a text file.
    sheet : of a workbook; the first by default.
    categorical : columns whose cells are categories exactly as written, even if they are numbers.
    expect : names known to be in the header, which help to find it.
    """
    if decimal is not None:
        choice("decimal", decimal, tuple(NUMBER))
    if separator is not None and len(separator) != 1:
        raise ValueError(f"the separator must be one character, not {separator!r}")
    try:
        _check_size(os.path.getsize(path))
        suffix = Path(path).suffix.lower()
        if suffix in _WORKBOOKS:
            text, separator = _sheet_as_csv(path, sheet), ","
        elif suffix in _OTHER_WORKBOOKS:
            raise ValueError("save this workbook as .xlsx or CSV")
        elif sheet is not None:
            raise ValueError("only an .xlsx workbook has sheets")
        else:
            text = _read_text(path, encoding)
        found = dialect.find_dialect(_first_lines(text), separator, header_row, expect)
        if suffix in _WORKBOOKS and sheet is None:
            try:
                find_columns(expect, found.names)
            except ValueError as error:
                raise ValueError(f"{error} (in the first sheet; --sheet names another)") from None
        return _parse(text, found, decimal, categorical)
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{os.fspath(path)}: {str(error).strip()}") from error


def split_targets(
    frame: pd.DataFrame, targets: Sequence[str], ignore: Sequence[str] = ()
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the input columns and the `targets` of a table that is to be trained on."""
    named = find_columns([*targets, *ignore], list(frame.columns))
    inputs = frame.iloc[:, np.setdiff1d(np.arange(frame.shape[1]), named)]
    outputs = frame.iloc[:, named[: len(targets)]]
    if inputs.shape[1] == 0:
        raise ValueError("the table has no input columns beside the target")
    for _, column in (*inputs.items(), *outputs.items()):
        _require_one_spelling(column)
    return inputs, outputs


def _check_size(n_bytes: int) -> None:
    if n_bytes > limits.MAX_TABLE_BYTES:
        raise ValueError(f"the table is larger than the limit of {limits.MAX_TABLE_BYTES >> 30} GB")


def _read_text(path: FilePath, encoding: str) -> str:
    try:
        text = Path(path).read_text(encoding)
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"{error}: save it as UTF-8, or state its encoding (--encoding cp1252, utf-16, ...)"
        ) from error
    if "\0" in text:
        raise ValueError("it holds NUL bytes, so it is not text in this encoding (--encoding)")
    return text


def _sheet_as_csv(path: FilePath, sheet: str | None) -> str:
    import zipfile
    from contextlib import closing

    try:
        import openpyxl
    except ImportError as error:
        raise ImportError("reading a workbook needs openpyxl: pip install openpyxl") from error
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    with open(path, "rb") as file:
        try:
            _check_size(sum(member.file_size for member in zipfile.ZipFile(file).infolist()))
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
                cells: Any = book.worksheets[0] if sheet is None else book[sheet]
                cells.reset_dimensions()  # the stored ones may be wrong, and would cut rows off
                for row in cells.iter_rows(values_only=True):
                    writer.writerow(row)
                    _check_size(text.tell())
        except Exception as error:  # zipfile, the XML parser and openpyxl each have their own
            raise ValueError(f"the workbook cannot be read: {error}") from error
    return text.getvalue()


def _first_lines(text: str) -> list[str]:
    """Enough lines to hold the sample rows, with any empty ones between them."""
    filled = re.finditer(r"[^\s,;].*", text)
    ends = [line.end() for line in islice(filled, dialect.SAMPLE_ROWS)]
    return list(io.StringIO(text[: text.find("\n", ends[-1]) + 1 or None])) if ends else []


def _parse(
    text: str, found: Dialect, decimal: str | None, categorical: Sequence[str]
) -> pd.DataFrame:
    import pandas as pd

    if text.count("\n") * found.width > limits.MAX_CELLS:
        raise ValueError(f"the table has more than the limit of {limits.MAX_CELLS:,} cells")
    verbatim = set(find_columns(categorical, found.names))
    named = [j for j, name in enumerate(found.names) if name]
    unnamed = set(range(found.width)) - set(named)
    decimal = decimal or dialect.decimal_mark(found, set(named) - verbatim)
    exact: dict[str, Any] = {}
    if np.lib.NumpyVersion(pd.__version__) < "3.1.0":  # later ones round correctly unasked
        exact["float_precision"] = "round_trip"
    cells = pd.read_csv(
        io.BytesIO(text.encode()),
        sep=r"\s+" if found.separator == WHITESPACE else found.separator,
        header=None,
        names=range(found.width),
        skiprows=found.first_row - 1,
        skip_blank_lines=False,  # so that row numbers stay those of the file
        skipinitialspace=True,
        dtype=dict.fromkeys(verbatim, str) if decimal == "." else str,
        keep_default_na=False,
        na_values=[""],
        low_memory=False,
        **exact,
    )
    cells.index += found.first_row
    cells = cells.dropna(how="all")
    for j, column in cells.items():
        if j in unnamed and not (j == 0 and _labels_rows(column)) and column.notna().any():
            fault = "{} stands in a column without a name; is a separator unquoted?"
            raise cell_error(column.rename(cast(int, j) + 1), column.notna(), fault)
    frame = pd.DataFrame({j: _typed(cells[j], decimal, j in verbatim) for j in named})
    return frame.set_axis([found.names[j] for j in named], axis=1).rename_axis("row")


def _labels_rows(column: pd.Series[Any]) -> bool:
    """Whether an unnamed first column is the index that pandas and R write."""
    fractional = column.dtype.kind == "f" and (column.round() != column).any()
    return column.is_unique and not fractional


def _typed(column: pd.Series[Any], decimal: str, verbatim: bool) -> pd.Series[Any]:
    """A column as numbers if all its values are; otherwise as text."""
    if column.dtype.kind not in "iuf":
        column = column.astype(object).map(_tidy, na_action="ignore")
        if verbatim:
            return column.astype("category")
        column = column.mask(column.isin(_MISSING))
        values = column.dropna().unique()
        plain = {ord(mark): None for mark in ",. \xa0\u202f'"} | str.maketrans(f"{decimal}−", ".-")
        numbers = {v: float(v.translate(plain)) for v in values if NUMBER[decimal].fullmatch(v)}
        if len(numbers) < len(values):
            return _text_among_numbers(column, numbers)
        column = column.map(numbers).astype(np.float64)
    # However a whole number was written, it is the same label.
    if column.dtype.kind == "f" and ((column.round() == column) & (column.abs() < 2**53)).all():
        return column.astype(np.int64)
    return column


def _text_among_numbers(column: pd.Series[Any], numbers: dict[str, float]) -> pd.Series[Any]:
    """Convert the numbers of a mostly numeric column, so that errors point at its text."""
    numeric = column.isin(numbers)
    return column.mask(numeric, column.map(numbers)) if numeric.mean() >= 0.5 else column


def _tidy(cell: Any) -> str:
    return unicodedata.normalize("NFC", str(cell).strip())


def _require_one_spelling(column: pd.Series[Any]) -> None:
    if column.dtype.kind != "O" or column.dtype.name == "category":
        return
    spellings: dict[str, str] = {}
    for value in column.dropna().unique():
        if isinstance(value, str) and spellings.setdefault(fold(value), value) != value:
            fault = "{} also occurs in another spelling; use one, or declare the column categorical"
            raise cell_error(column, column == value, fault)
