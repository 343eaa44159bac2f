"""Writing tables."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from fastbp.files import dialect
from fastbp.files.outputs import FilePath, atomic_write

if TYPE_CHECKING:
    import pandas as pd


def write_csv(frame: pd.DataFrame, destination: FilePath | TextIO | None = None) -> None:
    """Write to a path (atomically), a stream or standard output. No cell runs as a formula."""
    safe = frame.copy(deep=False)
    for j, (_, column) in enumerate(frame.items()):
        if column.dtype.kind not in "biuf":
            safe.isetitem(j, column.astype(object).map(_inert).to_numpy())
    safe.columns = frame.columns.map(_inert)
    if isinstance(destination, str | os.PathLike):
        suffix = Path(destination).suffix.lower()
        if suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
            raise ValueError(f"cannot write a {suffix} workbook: name a .csv or .tsv file")
        with atomic_write(destination) as file:
            safe.to_csv(file, sep="\t" if suffix == ".tsv" else ",", index=False)
    else:
        safe.to_csv(destination or sys.stdout, index=False, lineterminator="\n")


def _inert(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    cell = cell.replace("\r", "\n")  # csv leaves a lone CR unquoted, and it would start a row
    formula = re.match(r"\s*[-=+@].", cell, re.DOTALL) and not dialect.is_number(cell)
    return f"'{cell}" if formula else cell
