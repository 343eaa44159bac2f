"""The options of the commands that run batches: problems, and where the trials run."""

from __future__ import annotations

import argparse
import contextlib
import logging
import os
from collections.abc import Iterator, Sequence
from typing import Any

from fastbp.cli import _table_options
from fastbp.files.inputs import extra
from fastbp.problems import GROUPS, PROBLEMS
from fastbp.tabular.reading.task import TASKS, guess_task
from fastbp.training.problem import Problem
from fastbp.trials.trials import DEVICES

PROBLEM_HELP = f"{', '.join(PROBLEMS)}, or a table's file with --target"

_FOR_ANY_PROBLEM = (
    "goal",
    "max_epochs",
    "penalty",
    "init",
    "dtype",
    "split_seed",
    "batch_size",
    "select",
)
_FOR_TABLES = ("hidden", "activation", "goal_rmse", "validation")


def add_trial_arguments(parser: argparse.ArgumentParser, default_trials: str) -> None:
    parser.add_argument("-n", type=int, help=f"trials in each batch (default: {default_trials})")
    parser.add_argument("--seed", type=int, default=0, help="(default: 0)")
    parser.add_argument("--threads", type=int, metavar="N", help="(default: all usable cores)")


def add_output_argument(
    parser: argparse.ArgumentParser, suffixes: Sequence[str], content: str
) -> None:
    text = f"write {content} ({', '.join(suffixes)}); may be repeated"
    parser.add_argument("-o", "--output", action="append", default=[], metavar="FILE", help=text)


def add_arguments(
    parser: argparse.ArgumentParser, default_restarts: str, table_test: float, trials: str = "100"
) -> None:
    """`table_test` is the share of a table's rows that is held out by default."""
    add_trial_arguments(parser, trials)
    parser.add_argument(
        "--restarts",
        action=argparse.BooleanOptionalAction,
        help=f"draw new weights on a stall (default: {default_restarts})",
    )
    parser.add_argument("--checkpoint", metavar="FOLDER", help="keep finished trials, and go on")
    parser.add_argument(
        "--device", choices=DEVICES, default="cpu", help="cuda is an NVIDIA GPU (default: cpu)"
    )
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")

    problem = parser.add_argument_group("problem")
    problem.add_argument(
        "--goal", type=float, metavar="E", help="solved once the error is this low"
    )
    problem.add_argument(
        "--max-epochs", type=int, metavar="N", help="(default: the problem's, or 1000)"
    )
    problem.add_argument("--penalty", type=float, help="on the squared weights (default: 0)")
    problem.add_argument(
        "--batch-size",
        type=int,
        metavar="ROWS",
        help="for sgd, sgd-bb, adam and nbp (default: all)",
    )
    problem.add_argument(
        "--select",
        choices=("best", "last"),
        help="the weights that are scored (default: best, or last with mini-batches)",
    )
    problem.add_argument("--init", help="nguyen-widrow (default), glorot or he")
    problem.add_argument("--dtype", help="float64 (default) or float32")
    problem.add_argument(
        "--test",
        type=float,
        metavar="FRACTION",
        help=f"of the rows, held out to score the result; 0 for none (of a table: {table_test:g})",
    )
    problem.add_argument(
        "--split-seed", type=int, metavar="N", help="draws those rows (default: 0)"
    )
    parser.set_defaults(table_test=table_test)

    table = parser.add_argument_group("problem from a table")
    table.add_argument("--hidden", type=int, nargs="*", metavar="UNITS", help="(default: 16)")
    table.add_argument("--activation", help="tanh (default), logistic, relu, silu or linear")
    table.add_argument("--goal-rmse", type=float, metavar="RMSE", help="in the targets' units")
    table.add_argument(
        "--validation", type=float, metavar="FRACTION", help="of the rest, to stop early on"
    )
    table.add_argument("--task", choices=TASKS, help="(default: by the targets)")
    _table_options.add_training_arguments(parser, required=False)


def load_problems(names: list[str], args: argparse.Namespace) -> list[Problem]:
    """Each built-in problem or table, under the options of `add_arguments`."""
    columns = args.target + args.ignore + args.categorical
    built_in = all(name.lower() in PROBLEMS for name in names)
    if built_in and (columns or _given(args, *_FOR_TABLES, "task")):
        raise ValueError(f"{names[0]} is built in: the options for a table do not apply")
    return [_load_problem(name, args) for name in names]


def _load_problem(name: str, args: argparse.Namespace) -> Problem:
    options = _given(args, *_FOR_ANY_PROBLEM)
    if args.test is not None:
        options["test"] = args.test or None
    if name.lower() in PROBLEMS:
        return PROBLEMS[name.lower()](**options)
    if name.lower() in GROUPS and not os.path.exists(name):
        raise ValueError(f"{name} is a group of problems, which `fastbp compare` runs")
    if not os.path.exists(name):
        raise ValueError(f"{name!r} is neither a file nor one of {', '.join(PROBLEMS)}")
    if not args.target:
        raise ValueError(f"name the column of {name} to predict, with --target")
    X, y, _ = _table_options.read_training(name, args)
    task = args.task or ("regression" if args.goal_rmse is not None else guess_task(X, y))
    if task != "regression" and args.goal_rmse is not None:
        raise ValueError("--goal-rmse is for regression")
    build = Problem.regression if task == "regression" else Problem.classification
    options = {"test": args.table_test or None} | options | _given(args, *_FOR_TABLES)
    return build(X, y, name=os.path.basename(name), **options)


def _given(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


@contextlib.contextmanager
def batch_keywords(args: argparse.Namespace) -> Iterator[dict[str, Any]]:
    """The keywords of `run_trials` and `compare`. A cluster stays connected inside the block."""
    keywords = _given(args, "n", "seed", "threads", "restarts", "checkpoint", "device")
    keywords["progress"] = True
    if args.scheduler is None:
        yield keywords
        return
    distributed = extra("dask", "distributed")
    for part in ("distributed", "distributed.client", "tornado"):  # they log whole tracebacks
        logging.getLogger(part).setLevel(logging.CRITICAL + 1)
    with distributed.Client(args.scheduler) as client:
        try:
            yield keywords | {"executor": client.get_executor()}
        except ValueError:
            raise
        except Exception as error:  # Dask has a type for each way in which a cluster can fail
            raise ConnectionError(f"the cluster at {args.scheduler} failed: {error}") from error
