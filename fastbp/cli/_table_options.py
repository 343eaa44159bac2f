"""The options of every command that reads a table."""

from __future__ import annotations

import argparse
import os
import warnings
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from fastbp.files.inputs import WORKBOOKS, Format
from fastbp.files.names import find_columns

if TYPE_CHECKING:
    import pandas as pd

    from fastbp.files.table_reader import TableFile


def add_format_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("table format (needed only where a file is ambiguous)")
    group.add_argument("--separator", metavar="CHAR", help="between cells; ' ' is any whitespace")
    group.add_argument("--decimal", metavar="CHAR", help="the decimal mark, '.' or ','")
    group.add_argument("--header-row", type=int, metavar="N", help="counted from 1; 0 for none")
    group.add_argument("--encoding", default="utf-8-sig", help="of a text file (default: UTF-8)")
    group.add_argument("--sheet", help="of a workbook (default: the first that is visible)")


def add_training_arguments(parser: argparse.ArgumentParser, *, required: bool = True) -> None:
    """Add --target, --ignore, --categorical and the format options."""
    for name, text in (
        ("--target", "the column or columns to predict"),
        ("--ignore", "columns to leave out, such as identifiers"),
        ("--categorical", "columns whose values name categories, even if they are numbers"),
    ):
        parser.add_argument(
            name,
            action="extend",
            nargs="+",
            default=[],
            metavar="COLUMN",
            required=required and name == "--target",
            help=text,
        )
    add_format_arguments(parser)


def open_table(path: str, args: argparse.Namespace, expect: Sequence[str]) -> TableFile:
    """Open a table under the options of `add_format_arguments`."""
    from fastbp.files.table_reader import TableFile

    separator = "\t" if args.separator == r"\t" else args.separator
    stated = Format(separator, args.decimal, args.header_row, args.encoding, args.sheet)
    return TableFile(path, expect, stated)


def require_columns(table: TableFile, names: Sequence[str]) -> list[int]:
    """The positions of the named columns. An error names the file."""
    try:
        return find_columns(names, table.names)
    except ValueError as error:
        hint = ""
        if os.fspath(table.path).lower().endswith(WORKBOOKS):
            hint = " (--sheet names another sheet)"
        elif table.source.separator:
            hint = " (if the header is another row, give it with --header-row)"
        raise ValueError(f"{table.path}: {error}{hint}") from None


def every_row(
    table: TableFile, columns: Sequence[int], verbatim: Collection[int] = ()
) -> Iterator[pd.DataFrame]:
    """Blocks for a command whose output has a row for each. A row of empty cells is an error."""
    hollow_rows = cache(lambda: set(table.source.hollow_rows()))
    if len(table.names) == 1 and table.source.separator:  # even at either end
        _refuse_empty(table, sorted(hollow_rows()))
    last = None
    for block in table.blocks(columns, verbatim):
        if not len(block):
            continue
        rows = block.index.to_numpy()
        expected = np.arange(last + 1 if last else rows[0], rows[-1])
        skipped = np.setdiff1d(expected, rows, assume_unique=True).tolist()
        _refuse_empty(table, [row for row in skipped if row in hollow_rows()])
        if skipped and len(table.names) == 1:  # where a missing value may be an empty line
            warnings.warn(f"{table.path}: empty rows skipped: {len(skipped):,}", stacklevel=1)
        last = rows[-1]
        yield block


def _refuse_empty(table: TableFile, rows: list[int]) -> None:
    if rows:
        raise ValueError(f"{table.path}: the cells of row {rows[0]} are empty: fill or delete it")


def read_training(
    path: str,
    args: argparse.Namespace,
    labelled: Sequence[str | None] = (),
    time: str | bool | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame, pd.Series[Any] | str | bool | None]:
    """The inputs, the targets and the `time`, under the options of `add_training_arguments`.

    The `labelled` columns stay among the inputs, as text: 007 is not 7. Missing targets are NaN.
    `time` comes back as it was given or, if it names an ignored column, as that column.
    """
    from fastbp.data.checks import refuse_summary_rows, require_one_spelling

    table = open_table(path, args, args.target)
    given = list(dict.fromkeys(name for name in labelled if name is not None))
    named = require_columns(table, [*given, *args.target, *args.ignore])
    labels = named[: len(given)]
    targets = named[len(given) :][: len(args.target)]
    ignored = named[len(given) + len(targets) :]
    inputs = sorted(set(range(len(table.names))) - {*targets, *ignored})
    if len(inputs) == len(labels):
        raise ValueError("the table has no input columns beside the target")

    declared = find_columns(args.categorical, table.names)
    of_time = require_columns(table, [time])[0] if isinstance(time, str) else None
    # An ignored column may label a total. As text, it cannot be refused for its decimal mark.
    unparsed = [] if table.source.has_schema else [j for j in ignored if j != of_time]
    frame = table.whole(range(len(table.names)), [*declared, *labels, *unparsed])
    for j in np.flatnonzero(frame.dtypes == "bool").tolist():  # as words, like those of a text file
        frame.isetitem(j, frame.iloc[:, j].astype(str).array)
    refuse_summary_rows(column for _, column in frame.items())
    for j in {*targets, *labels} - set(declared):
        require_one_spelling(frame.iloc[:, j])
    X = frame.iloc[:, inputs]
    y = _read_targets(table, targets, X, frame.iloc[:, targets], args)
    return X, y, frame.iloc[:, of_time] if of_time in ignored else time


def _read_targets(
    table: TableFile, targets: list[int], X: pd.DataFrame, y: pd.DataFrame, args: argparse.Namespace
) -> pd.DataFrame:
    """The parsed targets `y` with NaN for any that is missing, and labels as the file has them."""
    from fastbp.cli._labels import as_written
    from fastbp.data.missing import checked_missing
    from fastbp.data.targets import with_missing_as_nan

    missing = checked_missing(getattr(args, "missing", None)) or ()
    cleaned: pd.DataFrame = with_missing_as_nan(y, missing, args.task)
    if len(targets) > 1 or table.source.has_schema or args.task == "regression":
        return cleaned
    return as_written(table, targets[0], X, cleaned.iloc[:, 0], args.task, missing).to_frame()
