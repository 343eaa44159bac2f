"""Fit a model to a table, with nothing to tune, and say how well it does."""

from __future__ import annotations

import argparse
import warnings
from dataclasses import replace

import numpy as np

from fastbp import _checks, limits
from fastbp.cli import _table_options
from fastbp.data.dataset import Dataset
from fastbp.files.names import listing
from fastbp.files.outputs import check_outputs
from fastbp.reports.figures import check_plot_path
from fastbp.tabular.describing import held_out_kind, table_lines
from fastbp.tabular.fit import fit_table, read_for_fit
from fastbp.tabular.many import fit_groups
from fastbp.tabular.options import REGRESSION_LOSSES, FitOptions
from fastbp.tabular.reading.arguments import Table
from fastbp.tabular.reading.duplicates import with_near_duplicates
from fastbp.tabular.reading.grouped import Grouped
from fastbp.tabular.reading.task import TASKS
from fastbp.tabular.scores import score_name, score_texts
from fastbp.tabular.validation import cross_validated

_FOLDS = 5
# A table of more rows is not cross-validated unasked: its own held-out rows say enough.
_MOST_FOLDED_ROWS = 5000
# A target of no more whole numbers than this may have been meant as labels.
_FEW_LEVELS = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", help="CSV, TSV, whitespace columns, xlsx or Parquet")
    parser.add_argument("-o", "--output", metavar="MODEL", required=True, help="the file to write")
    parser.add_argument("--task", choices=TASKS, help="(default: by the targets)")
    _table_options.add_training_arguments(parser)
    parser.add_argument(
        "--missing",
        action="extend",
        nargs="*",
        metavar="VALUE",
        help="values that mean 'missing', in any column; alone, it says that every value is real",
    )
    parser.add_argument(
        "--subjects",
        metavar="COLUMN",
        help="keep an effect for each recurring value of this column",
    )
    parser.add_argument("--by", metavar="COLUMN", help="fit a model for each value of this column")
    parser.add_argument("--balanced", action="store_true", help="give all classes equal weight")
    parser.add_argument(
        "--loss", choices=REGRESSION_LOSSES, help="of a regression (default: squared)"
    )
    parser.add_argument(
        "--quantile", type=float, metavar="Q", help="for --loss quantile, such as 0.9"
    )
    parser.add_argument(
        "--plot", metavar="FILE", help="the learning curve, and predicted against actual"
    )

    scoring = parser.add_argument_group("validation")
    scoring.add_argument(
        "--groups", metavar="COLUMN", help="rows with one value are held out together"
    )
    scoring.add_argument(
        "--time",
        metavar="COLUMN",
        nargs="?",
        const=True,
        help="hold out the latest rows (alone: the last)",
    )
    scoring.add_argument(
        "--folds",
        type=int,
        help=f"of the whole fit; 0 skips it (default: {_FOLDS} up to {_MOST_FOLDED_ROWS:,} rows)",
    )

    model = parser.add_argument_group("model (by default all chosen from the table)")
    model.add_argument("--hidden", type=int, nargs="*", metavar="UNITS", help="in each layer")
    model.add_argument("--activation", help="tanh, logistic, relu, silu or linear")
    model.add_argument("--rule", help="such as lbfgs; with --batch-size nbp, adam or sgd")
    model.add_argument("--batch-size", type=int, metavar="ROWS", help="train on mini-batches")
    model.add_argument("--penalty", type=float, help="on the weights' squares")
    model.add_argument("--starts", type=int, metavar="N", help="networks to average")
    model.add_argument("--seed", type=int, help="(default: 0)")
    model.add_argument("--threads", type=int, metavar="N", help="(default: all usable cores)")


def run(args: argparse.Namespace) -> None:
    options = _checked_options(args)
    table = _read_table(args)
    class_weight = "balanced" if args.balanced else None
    if args.by is None:
        _fit_one(table, options, class_weight, args)
    else:
        _fit_each(table, options, class_weight, args)


def _read_table(args: argparse.Namespace) -> Table:
    """The file's table, as `fit` takes it."""
    labelled = [args.by, args.groups, args.subjects]
    X, y, time = _table_options.read_training(args.table, args, labelled, args.time)
    return Table(X, y.iloc[:, 0] if y.shape[1] == 1 else y, None, args.groups, time)


def _checked_options(args: argparse.Namespace) -> FitOptions:
    """The options of the fit. It refuses, before any work, arguments that cannot be followed."""
    given = {name: value for name, value in vars(args).items() if value is not None}
    if "quantile" in given:
        given.setdefault("loss", "quantile")
    options = FitOptions.among(given)
    if args.folds:
        _checks.whole_number("--folds", args.folds, 2, limits.MAX_FOLDS)
    if args.by is not None and (args.plot or args.batch_size or args.subjects):
        raise ValueError(
            "--plot, --batch-size and --subjects are for one model, and do not go with --by"
        )
    if args.by is not None and args.folds:
        warnings.warn("--folds is not used with --by: each group has its own folds", stacklevel=1)
    check_outputs([args.output, args.plot], [args.table])
    if args.plot:
        check_plot_path(args.plot)
    return options


def _fit_one(
    table: Table, options: FitOptions, class_weight: str | None, args: argparse.Namespace
) -> None:
    """Save one model, and print its report and its cross-validated score."""
    read = read_for_fit(table, args.task, args.subjects, class_weight, options)
    shown = _show_table(read.dataset, read.missing_targets, options.task(args.task) is None)
    model, fitted = fit_table(read, options)
    model.save(args.output)
    assert model.report is not None
    lines = [*model.report.lines[shown:], *model.report.row_lines]
    print(*lines, f"Saved {args.output}", sep="\n", flush=True)
    if args.plot:
        model.report.plot(args.plot)
    folds = args.folds
    if folds is None:
        folds = _FOLDS if len(read.dataset) <= _MOST_FOLDED_ROWS else 0
    if folds > 1:
        _cross_validate(read.dataset.without(fitted.left_out.rows), options, folds)


def _cross_validate(cleaned: Dataset, options: FitOptions, folds: int) -> None:
    """Print the score of the whole procedure, on the rows whose targets are real."""
    if (folds := min(folds, len(cleaned))) < 2:
        return
    dataset = with_near_duplicates(cleaned)
    held, outputs = cross_validated(dataset, options, folds)
    for text in score_texts(replace(held, weight=np.ones(len(held))), outputs, options):
        print(f"{folds}-fold cross-validated {text}")
    kind = held_out_kind(dataset, found_groups=dataset is not cleaned)
    print(f"  on {kind}; the whole fit was repeated without them")


def _fit_each(
    table: Table, options: FitOptions, class_weight: str | None, args: argparse.Namespace
) -> None:
    """Save a model for each group, and print a summary of their scores."""
    task = options.task(args.task)
    grouped = Grouped.of(table, args.by, task, options.missing)
    _show_table(grouped.dataset, grouped.missing_targets, task is None)
    models = fit_groups(grouped, options, class_weight)
    models.save(args.output)
    print(f"Saved {args.output}: {len(models):,} models of {models.network} by {models.by!r}")
    scores = models.scores.dropna().sort_values()
    if len(scores):
        name = score_name(grouped.dataset.targets, options.loss)
        worst = ", ".join(f"{label!r} {score:.4f}" for label, score in scores.iloc[:3].items())
        print(f"Cross-validated {name}: median {scores.median():.4f}; worst {worst}")
    if len(scores) < len(models):
        print(f"Too small or constant to score: {listing([k for k in models if k not in scores])}")
    for label, cause in models.failures.items():
        print(f"No model for {label!r}: {cause}")


def _show_table(dataset: Dataset, missing_targets: int, guessed_task: bool) -> int:
    """Print the first lines of the report, and return their count."""
    task, *others = table_lines(dataset, missing_targets)
    classes = dataset.targets.classes
    y = dataset.y
    if guessed_task and classes is not None and classes.dtype.kind in "iuf":
        task += "\n  (use --task if these numbers are quantities, not labels)"
    elif (
        guessed_task and classes is None and not (y % 1).any() and len(np.unique(y)) <= _FEW_LEVELS
    ):
        task += "\n  (use --task if these numbers are labels, not quantities)"
    print(task, *others, sep="\n", flush=True)
    return 1 + len(others)
