"""Write a saved model's predictions for each row of a table, as CSV."""

from __future__ import annotations

import argparse

from fastbp.cli import _table_options
from fastbp.files.names import find_columns
from fastbp.files.table_writer import write_csv
from fastbp.model.model import Model, load


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a file from `fastbp fit` or Model.save")
    parser.add_argument("table", help="with the model's input columns, in any order")
    parser.add_argument("-o", "--output", metavar="FILE", help="(default: standard output)")
    parser.add_argument(
        "--keep",
        action="extend",
        nargs="+",
        default=[],
        metavar="COLUMN",
        help="columns to copy to the output, such as identifiers",
    )
    parser.add_argument("--probabilities", action="store_true", help="add one for each class")
    parser.add_argument("--spread", action="store_true", help="add the s.d. of averaged networks")
    _table_options.add_format_arguments(parser)


def run(args: argparse.Namespace) -> None:
    import pandas as pd

    if args.output is not None:
        _table_options.require_distinct(args.output, [args.model, args.table])
    model = load(args.model)
    columns = model.preparation.columns
    names = columns.names or ()
    text = [names[j] for j in columns.categories] if names else []
    table = _table_options.read(args.table, args, names, text)

    parts = []
    if args.keep:  # read again as text, which leaves an identifier such as 007 as it is
        kept = _table_options.read(args.table, args, names, args.keep)
        parts.append(kept.iloc[:, find_columns(args.keep, list(kept.columns))])
        if not names:  # the model reads by position
            table = table.drop(columns=parts[0].columns)
    targets, outputs = _output_names(model)
    for wanted, method, labels in (
        (True, model.predict, targets),
        (args.probabilities, model.predict_proba, outputs),
        (args.spread, model.spread, [f"sd({name})" for name in outputs]),
    ):
        if wanted:
            parts.append(pd.DataFrame(method(table), table.index, labels))
    write_csv(pd.concat(parts, axis=1), args.output)


def _output_names(model: Model) -> tuple[list[str], list[str]]:
    """Headings for the predictions, and for the values or probabilities behind them."""
    targets = model.preparation.targets
    numbered = [f"prediction{j + 1}" for j in range(targets.count)]
    names = list(targets.names or (numbered if targets.count > 1 else ["prediction"]))
    if targets.classes is None:
        return names, names
    return names, [f"p({label})" for label in (targets.classes if targets.flat else names)]
