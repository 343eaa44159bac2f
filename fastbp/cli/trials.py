"""Train many networks on one problem, and summarise how they ended.

Examples: `fastbp trials xor --rule bbp -n 100000`, and
`fastbp trials table.csv --target y -n 1000 -o trials.csv`.
"""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

import numpy as np

from fastbp.cli import _batch_options, _rule_options
from fastbp.files.characters import visible
from fastbp.files.outputs import check_outputs, output_suffix, write_text
from fastbp.files.table_writer import TABLE_SUFFIXES, write_table
from fastbp.reports.table import Row
from fastbp.reports.text import json_text
from fastbp.training.run import Run
from fastbp.training.scores import score_name, target_scores
from fastbp.trials.trials import Trials, run_trials

if TYPE_CHECKING:
    import pandas as pd

SUFFIXES = (".csv", ".json", *TABLE_SUFFIXES[1:])


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("problem", metavar="PROBLEM", help=_batch_options.PROBLEM_HELP)
    parser.add_argument(
        "--rule",
        default="abb",
        help=f"NAME[:SETTING=VALUE]... with a name from {_rule_options.RULE_NAMES} (default: abb)",
    )
    _batch_options.add_output_argument(parser, SUFFIXES, "every trial")
    parser.add_argument(
        "--format", choices=("csv", "json"), help="print every trial in place of the summary"
    )
    _batch_options.add_arguments(parser, "only abb does, given a goal", table_test=0)


def run(args: argparse.Namespace) -> None:
    rule = _rule_options.parse_rule(args.rule)
    for path in args.output:
        output_suffix(path, SUFFIXES)
    check_outputs(args.output, [args.problem])
    (problem,) = _batch_options.load_problems([args.problem], args)
    with _batch_options.batch_keywords(args) as keywords, _rule_options.faults_located([rule]):
        trials = run_trials(problem, rule, **keywords)
    best = _score(trials.best()) if problem.preparation else {}

    try:
        for path in args.output:
            if output_suffix(path, SUFFIXES) != ".json":
                write_table(_frame(trials), path)
            else:
                write_text(path, _json(trials, best))
    finally:  # a file that cannot be written should not cost the result
        _print(trials, best, args.format)


def _print(trials: Trials, best: Row, form: str | None) -> None:
    if form == "csv":
        write_table(_frame(trials))
    elif form == "json":
        print(_json(trials, best))
    else:
        print(trials, *([_sentence(best)] if best else []), sep="\n")


def _score(run: Run) -> Row:
    """How well the run fits the table that it was trained on. Scaling changes neither measure."""
    problem, targets = run.problem, run.problem.preparation.targets
    (scores,) = np.nan_to_num(
        target_scores(problem, problem.compiled.training, run.weights[None]), nan=1
    )
    by_target = dict(zip(targets.names, scores.tolist(), strict=True))
    return {
        "trial": run.trial,
        "measure": score_name(problem),
        "score": scores.mean(),
        "targets": by_target,
    }


def _sentence(best: Row) -> str:
    task = "Regression" if best["measure"] == "R²" else "Classification"
    each = ", ".join(f"{visible(name)} {score:.4f}" for name, score in best["targets"].items())
    return (
        f"{task}. Best training {best['measure']}: {best['score']:.4f}"
        + (f" (the mean of {each})" if len(best["targets"]) > 1 else "")
        + f", in trial {best['trial']}, which has the least error."
    )


def _frame(trials: Trials) -> pd.DataFrame:
    settings = trials.settings()
    record = {key: settings[key] for key in ("problem", "rule", "seed", "version", "target")}
    return trials.to_frame().reset_index().assign(**record)


def _json(trials: Trials, best: Row) -> str:
    return json_text(
        {
            "settings": trials.settings(),
            "summary": trials.summary(),
            "best": best or None,
            "seconds": trials.seconds,
            "trials": trials.to_frame().to_dict("list"),
        }
    )
