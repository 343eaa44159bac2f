"""Writing tables: CSV and TSV, which may be compressed, and Parquet."""

from __future__ import annotations

import itertools
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from fastbp.files.characters import visible
from fastbp.files.inputs import COMPRESSIONS, PARQUET, WORKBOOKS, extra
from fastbp.files.numerals import is_number
from fastbp.files.outputs import FilePath, atomic_write

if TYPE_CHECKING:
    import pandas as pd

    Write = Callable[[pd.DataFrame], object]

TABLE_SUFFIXES = (".csv", ".tsv", *PARQUET, *COMPRESSIONS)
_FORMULA = re.compile(r"\s*[-=+@].", re.DOTALL)


def write_table(frame: pd.DataFrame, path: FilePath | None = None) -> None:
    with table_writer(path) as write:
        write(frame)


@contextmanager
def table_writer(path: FilePath | None) -> Iterator[Write]:
    """A function that adds rows to a file, which is written atomically, or to standard output."""
    if path is None:
        yield _csv_writer(_print_data, ",")
        return
    suffix = Path(path).suffix.lower()
    if suffix in (*WORKBOOKS, ".xls", ".ods"):
        raise ValueError(f"cannot write a {suffix} workbook: name a .csv or .parquet file")
    with ExitStack() as stack:
        file = stack.enter_context(atomic_write(path))
        if suffix in PARQUET:
            yield _parquet_writer(file, stack)
            return
        if suffix in COMPRESSIONS:
            file = stack.enter_context(COMPRESSIONS[suffix].open(file, "wb"))
            suffix = Path(Path(path).stem).suffix.lower()
        separator = "\t" if suffix == ".tsv" else ","
        yield _csv_writer(lambda text: file.write(text.encode()), separator)


def csv_text(frame: pd.DataFrame, separator: str = ",", header: bool = True) -> str:
    """The frame as delimited text, in which no cell runs as a spreadsheet's formula."""
    safe = frame.copy(deep=False)
    for j, (_, column) in enumerate(frame.items()):
        if column.dtype.kind not in "biuf":
            safe.isetitem(j, np.frompyfunc(_inert, 1, 1)(column.to_numpy(object)))
    safe.columns = frame.columns.map(_inert)
    return safe.to_csv(sep=separator, header=header, index=False, lineterminator="\n")


def _csv_writer(write: Callable[[str], object], separator: str) -> Write:
    blocks = itertools.count()
    return lambda frame: write(csv_text(frame, separator, header=next(blocks) == 0))


def _print_data(text: str) -> None:
    """Write to standard output: in UTF-8 for a program, and as it can be shown for a terminal."""
    if sys.stdout.isatty() or not hasattr(sys.stdout, "buffer"):
        sys.stdout.write("\n".join(map(visible, text.split("\n"))))
    else:
        sys.stdout.flush()
        sys.stdout.buffer.write(text.encode())


def _parquet_writer(file: BinaryIO, stack: ExitStack) -> Write:
    pyarrow, parquet = extra("parquet", "pyarrow"), extra("parquet", "pyarrow.parquet")
    writers: list[Any] = []

    def write(frame: pd.DataFrame) -> None:
        # A block may lack any text by which to know a column's type, and names may be repeated.
        arrays = [
            pyarrow.array(cells.astype("string") if _is_text(cells.dtype) else cells)
            for _, cells in frame.items()
        ]
        table = pyarrow.table(arrays, names=_distinct(list(map(str, frame.columns))))
        if not writers:
            writers.append(stack.enter_context(parquet.ParquetWriter(file, table.schema)))
        writers[0].write_table(table.cast(writers[0].schema))

    return write


def _is_text(dtype: Any) -> bool:
    """Whether a column is written as strings. One that has a type of Arrow's keeps it."""
    return dtype.kind == "O" and not hasattr(dtype, "pyarrow_dtype")


def _distinct(names: list[str]) -> list[str]:
    """Names as pandas reads them from CSV: price, price.1."""
    return [f"{name}.{k}" if (k := names[:j].count(name)) else name for j, name in enumerate(names)]


def _inert(cell: Any) -> Any:
    """Text that a spreadsheet would run, behind an apostrophe. Any other cell stays."""
    if not isinstance(cell, str):
        return cell
    cell = cell.replace("\r", "\n")  # csv leaves a lone CR unquoted, and it would start a row
    formula = _FORMULA.match(cell) and not is_number(cell)
    return f"'{cell}" if formula else cell
