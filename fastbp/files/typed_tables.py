"""Workbooks and Parquet files, whose cells keep their types."""

import zipfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import pandas as pd

from fastbp.files.inputs import Source, block_rows, check_size, extra

_LIBRARY_CALC_ID = 124519  # of workbooks that no spreadsheet has saved; some store 0 for a formula


def open_sheet(path: Path, name: str | None) -> Source:
    with zipfile.ZipFile(path) as archive:
        check_size(sum(member.file_size for member in archive.infolist()))
    rows, _ = _cells(path, name, results=False)
    if formulas := [(c.row, c.column, c.coordinate) for r in rows for c in r if c.data_type == "f"]:
        rows, by_library = _cells(path, name, results=True)
        results = {place: rows[row - 1][column - 1] for row, column, place in formulas}
        zeros = by_library and not any(cell.value for cell in results.values())
        for place, cell in results.items():
            if zeros or (cell.value is None and cell.data_type != "str"):
                raise ValueError(f"the formula in {place} has no value: recalculate, and save")
    values = [[cell.value for cell in row] for row in rows]

    def blocks(first: int, width: int, *_: object) -> Iterator[pd.DataFrame]:
        cells = pd.DataFrame(values[first - 1 :], range(first, len(rows) + 1), dtype=object)
        yield cells.reindex(columns=range(max(width, cells.shape[1])))

    top = [["" if value is None else str(value) for value in row] for row in values[:300]]
    # In a single column an empty row is an empty cell.
    return Source(top, blocks, len(rows), lambda: range(len(rows) * (max(map(len, top)) == 1)))


def _cells(path: Path, name: str | None, results: bool) -> tuple[list[Any], bool]:
    load, rows, widest = extra("excel", "openpyxl").load_workbook, [], 0
    with path.open("rb") as file, closing(load(file, read_only=True, data_only=results)) as book:
        sheet = book[name] if name else next(s for s in book if s.sheet_state == "visible")
        sheet.reset_dimensions()  # the stored ones may be wrong, and would cut rows off
        for row in sheet.iter_rows():
            rows.append(row)
            check_size(cells=len(rows) * (widest := max(widest, len(row))))
        return rows, getattr(book.calculation, "calcId", 0) == _LIBRARY_CALC_ID


def open_parquet(path: Path) -> Source:
    file = extra("parquet", "pyarrow.parquet").ParquetFile(path)
    names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]

    def blocks(_: int, width: int, *__: object) -> Iterator[pd.DataFrame]:
        first = 1
        for batch in file.iter_batches(block_rows(width), columns=names):
            # The blank in the spare column keeps a row whose values are all missing.
            block = batch.to_pandas(ignore_metadata=True).assign(**{"\0": ""})
            block.index, block.columns = block.index + first, range(width)
            yield block
            first += len(block)

    return Source([names, ["not to be parsed"] * len(names)], blocks, file.metadata.num_rows)
