"""The options of every command that reads a table."""

from __future__ import annotations

import argparse
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from fastbp.files.table_reader import read_table, split_targets

if TYPE_CHECKING:
    import pandas as pd


def add_format_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("table format (needed only where a file is ambiguous)")
    group.add_argument("--separator", metavar="CHAR", help="between cells; ' ' is any whitespace")
    group.add_argument("--decimal", metavar="CHAR", help="the decimal mark, '.' or ','")
    group.add_argument("--header-row", type=int, metavar="N", help="counted from 1; 0 for none")
    group.add_argument("--encoding", default="utf-8-sig", help="of a text file (default: UTF-8)")
    group.add_argument("--sheet", help="of a workbook (default: the first)")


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


def require_distinct(output: str, inputs: Sequence[str]) -> None:
    """Refuse to write over an input."""
    existing = filter(os.path.exists, inputs) if os.path.exists(output) else ()
    if any(os.path.samefile(output, path) for path in existing):
        raise ValueError(f"cannot write {output!r}: it is an input")


def read(
    path: str, args: argparse.Namespace, expect: Sequence[str] = (), categorical: Sequence[str] = ()
) -> pd.DataFrame:
    """Read a table under the options of `add_format_arguments`."""
    return read_table(
        path,
        separator="\t" if args.separator == r"\t" else args.separator,
        decimal=args.decimal,
        header_row=args.header_row,
        encoding=args.encoding,
        sheet=args.sheet,
        categorical=categorical,
        expect=expect,
    )


def read_training(path: str, args: argparse.Namespace) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Read inputs and targets under the options of `add_training_arguments`."""
    return split_targets(read(path, args, args.target, args.categorical), args.target, args.ignore)
