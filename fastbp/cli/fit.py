"""Fit a model to a table, with nothing to tune, and score it by cross-validation."""

from __future__ import annotations

import argparse
from collections.abc import Iterator

import numpy as np

from fastbp import _checks, limits
from fastbp._checks import Floats
from fastbp.cli import _table_options
from fastbp.files.names import listing
from fastbp.files.outputs import check_outputs
from fastbp.fitting.fit import fit_examples, held_out_outputs
from fastbp.fitting.grouped import Grouped
from fastbp.fitting.many import fit_groups
from fastbp.fitting.options import FitOptions
from fastbp.model.columns import Columns
from fastbp.model.examples import Examples
from fastbp.model.scaling import Scaling
from fastbp.model.targets import TASKS, Targets

_OPTIONS = ("hidden", "activation", "rule", "penalty", "starts", "seed", "threads")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", help="CSV, TSV, whitespace columns, xlsx or Parquet")
    parser.add_argument("-o", "--output", metavar="MODEL", required=True, help="the file to write")
    parser.add_argument("--task", choices=TASKS, help="(default: by the targets)")
    _table_options.add_training_arguments(parser)
    parser.add_argument("--by", metavar="COLUMN", help="fit a model for each value of this column")
    parser.add_argument("--balanced", action="store_true", help="give all classes equal weight")
    parser.add_argument(
        "--folds", type=int, default=5, help="of the score without --by; 0 skips it (default: 5)"
    )

    model = parser.add_argument_group("model")
    model.add_argument("--hidden", type=int, nargs="*", metavar="UNITS", help="(default: 32)")
    model.add_argument("--activation", help="tanh (default), logistic, relu, silu or linear")
    model.add_argument("--rule", help="(default: lbfgs)")
    model.add_argument("--penalty", type=float, help="(default: by cross-validation)")
    model.add_argument("--starts", type=int, metavar="N", help="networks to average (default: 1)")
    model.add_argument("--seed", type=int, help="(default: 0)")
    model.add_argument("--threads", type=int, metavar="N", help="(default: all usable cores)")


def run(args: argparse.Namespace) -> None:
    given = {name: getattr(args, name) for name in _OPTIONS}
    options = FitOptions(**{name: value for name, value in given.items() if value is not None})
    if args.folds:
        _checks.whole_number("--folds", args.folds, 2, limits.MAX_FOLDS)
    check_outputs([args.output], [args.table])
    X, y = _table_options.read_training(args.table, args, args.by)
    y_column = y.iloc[:, 0] if y.shape[1] == 1 else y
    class_weight = "balanced" if args.balanced else None
    if args.by is not None:
        _fit_each(Grouped.of(X, y_column, args.by, args.task, None), options, class_weight, args)
        return
    targets = Targets.of(y_column, args.task)
    examples = Examples.of(Columns.of(X), targets, X, y_column, class_weight=class_weight)
    for line in _describe(examples, guessed=args.task is None):
        print(line, flush=True)

    fit = fit_examples(examples, options)
    fit.model.save(args.output)
    network = fit.model.network
    print(f"Saved {args.output}: {network} {network.hidden}, penalty {fit.penalty:.3g}", flush=True)
    if (folds := min(args.folds, len(examples))) > 1:
        score = _regression_scores if targets.classes is None else _classification_scores
        for line in score(examples, held_out_outputs(examples, options, folds)):
            print(f"{folds}-fold cross-validated {line}")


def _fit_each(
    table: Grouped, options: FitOptions, class_weight: str | None, args: argparse.Namespace
) -> None:
    for line in _describe(table.examples, guessed=args.task is None):
        print(line, flush=True)
    models = fit_groups(table, options, class_weight)
    models.save(args.output)
    network, scores = models.network, models.scores.dropna().sort_values()
    print(f"Saved {args.output}: {len(models):,} models of {network} by {models.by!r}")
    if len(scores):
        name = "R²" if models.classes is None else "accuracy"
        worst = ", ".join(f"{label!r} {score:.4f}" for label, score in scores.iloc[:3].items())
        print(f"Cross-validated {name}: median {scores.median():.4f}; worst {worst}")
    if len(scores) < len(models):
        print(f"Too small or constant to score: {listing([k for k in models if k not in scores])}")
    for label, cause in models.failures.items():
        print(f"No model for {label!r}: {cause}")


def _describe(examples: Examples, guessed: bool) -> Iterator[str]:
    columns, targets = examples.columns, examples.targets
    names = listing(targets.names or ())
    if targets.classes is None:
        yield f"Task: regression of {names}"
    else:
        yield f"Task: classification of {names} into {listing(targets.classes.tolist())}"
        if guessed and targets.classes.dtype.kind in "iuf":
            yield "  (use --task if these numbers are quantities, not labels)"
    yield f"Data: {len(examples):,} rows; inputs {listing(columns.names or ())}"
    if columns.names and columns.categories:
        yield f"  (as categories: {listing([columns.names[j] for j in columns.categories])})"


def _regression_scores(examples: Examples, outputs: Floats) -> Iterator[str]:
    scaling = Scaling.standard(examples.rows.y, examples.rows.weight)
    unexplained = np.square((outputs - examples.rows.y) / scaling.divisor).mean(axis=0)
    for name, share, scale in zip(
        examples.targets.names or (), unexplained, scaling.scale, strict=True
    ):
        if scale:
            yield f"R² {1 - share:.4f}, RMSE {scale * np.sqrt(share):.4g} for {name!r}"
        else:
            yield f"R² is undefined for {name!r}, which is constant"


def _classification_scores(examples: Examples, outputs: Floats) -> Iterator[str]:
    targets = examples.targets
    true, found = (targets.class_indices(v).reshape(len(v), -1) for v in (examples.rows.y, outputs))
    for name, labels, right in zip(targets.names or (), true.T, (true == found).T, strict=True):
        counts = np.bincount(labels)
        recall = np.bincount(labels, right)[counts > 0] / counts[counts > 0]
        yield (
            f"accuracy {right.mean():.4f} for {name!r} (always the commonest class: "
            f"{counts.max() / len(labels):.4f}; mean over classes: {recall.mean():.4f})"
        )
