"""Compare training rules from the same starts, with intervals and paired tests.

Examples: `fastbp compare xor parity --rules bbp abb lbfgs -n 1000 --restarts`,
`fastbp compare sincos --rules bbp:max_growth=1.5,2,4 -n 1000 -o mu.tex`, and
`fastbp compare suite --rules mine:MyRule adam lbfgs --tune -o tables.tex --plot-profile p.pdf`.
"""

import argparse
from collections.abc import Callable
from typing import Any

from fastbp import _checks
from fastbp.cli import _batch_options, _rule_options
from fastbp.cli._rule_options import Written
from fastbp.comparison.comparison import PLOTS, RECORD_PLOTS, Comparison, check_plot
from fastbp.comparison.experiment import (
    DEFAULT_RULES,
    compare,
    default_rules,
    expand_rules,
    label_of,
)
from fastbp.comparison.measures import MEASURES, measure_name, measures_of
from fastbp.comparison.ranges import BUDGET
from fastbp.comparison.standings import check_measure
from fastbp.files.outputs import check_outputs, output_suffix
from fastbp.problems import expand_groups
from fastbp.reports.table import REPORT_SUFFIXES, Report
from fastbp.reports.text import distinct
from fastbp.rules import Rule
from fastbp.training.problem import Problem

_TABLE_TEST = 0.25
# The parts that can be written alone: each one's help, and how to get it by a measure.
_PARTS: dict[str, tuple[str, Callable[[Comparison, str | None], Report]]] = {
    "summary": ("the rules against the problems", Comparison.summary),
    "profile": ("the steps of the performance profile", Comparison.profile),
    "tests": ("the paired tests", lambda result, _: result.tests()),
    "curves": ("the learning curves", lambda result, _: result.curves()),
    "settings": ("the settings that --tune chose", lambda result, _: result.tuned_settings()),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    groups = "suite (twenty of these), paper (the first four), minibatch (four more)"
    problems = f"{groups}, {_batch_options.PROBLEM_HELP}"
    parser.add_argument("problems", nargs="+", metavar="PROBLEM", help=problems)
    parser.add_argument(
        "--rules",
        action="extend",
        nargs="+",
        metavar="RULE",
        help=f"all, or NAME[:SETTING=VALUE[,VALUE...]] named from {_rule_options.RULE_NAMES} "
        f"(default: {' '.join(DEFAULT_RULES)}; on mini-batches, all)",
    )
    parser.add_argument("--baseline", metavar="RULE", help="test against this one, not all pairs")
    parser.add_argument("--confidence", type=float, default=0.95, help="(default: 0.95)")
    parser.add_argument("--full", action="store_true", help="show every table and test")
    parser.add_argument(
        "--measure",
        type=measure_name,
        choices=MEASURES,
        help="for --summary and the profile (default: each problem's)",
    )
    _batch_options.add_output_argument(parser, REPORT_SUFFIXES, "the comparison")

    tuning = parser.add_argument_group("tuning")
    tuning.add_argument(
        "--tune",
        action="store_true",
        help="search each rule's usual ranges on each problem, or just the values written for it, "
        "such as rate=0.1,1 or rate=0.01..1; then score the winners on fresh starts",
    )
    tuning.add_argument("--budget", type=int, metavar="N", help=f"settings (default: {BUDGET})")
    tuning.add_argument("--search-n", type=int, metavar="N", help="trials of each (default: as -n)")

    parts = parser.add_argument_group("one part of the comparison, in the forms of --output")
    for name, (text, _) in _PARTS.items():
        parts.add_argument(f"--{name}", metavar="FILE", help=text)
    plots = parser.add_argument_group("plots (.png, .svg or .pdf)")
    plots.add_argument("--plot-profile", metavar="FILE", help="the performance profile")
    plots.add_argument("--plot-solved", metavar="FILE", help="the share solved against epochs")
    plots.add_argument("--plot-curves", metavar="FILE", help="bands of learning curves")
    plots.add_argument("--plot-rates", metavar="FILE", help="the rate in the first trial")
    plots.add_argument(
        "--plot-record",
        action="append",
        default=[],
        nargs=2,
        metavar=("RECORD", "FILE"),
        help=f"bands of {', '.join(RECORD_PLOTS)} at every epoch; may be repeated",
    )
    _batch_options.add_arguments(parser, "no rule does", _TABLE_TEST)
    parser.add_argument(
        "--own-restarts",
        action="store_const",
        const="own",
        dest="restarts",
        help="only abb restarts, as in `fastbp trials`",
    )


def run(args: argparse.Namespace) -> None:
    problems = _batch_options.load_problems(list(expand_groups(args.problems)), args)
    rules, options = _contestants(args, problems)
    plots = {kind: path for kind in PLOTS if (path := getattr(args, f"plot_{kind}"))}
    records = {
        _checks.choice("record", kind, RECORD_PLOTS): path for kind, path in args.plot_record
    }
    plots |= records
    parts = {name: path for name in _PARTS if (path := getattr(args, name))}
    for kind, path in plots.items():
        check_plot(kind, problems, path)
    for path in (*args.output, *parts.values()):
        output_suffix(path, REPORT_SUFFIXES)
    check_outputs([*args.output, *parts.values(), *plots.values()], args.problems)
    if args.measure:
        check_measure(args.measure, list(map(measures_of, problems)))
    if not args.tune and (args.settings or (args.budget, args.search_n) != (None, None)):
        raise ValueError("--budget, --search-n and --settings go with --tune")

    options |= {"budget": args.budget, "search_n": args.search_n, "confidence": args.confidence}
    with (
        _batch_options.batch_keywords(args) as keywords,
        _rule_options.faults_located(rules.values()),
    ):
        result = compare(problems, rules, record=list(records), **options, **keywords)
    result = result.full() if args.full else result
    try:
        for path in args.output:
            result.save(path)
        for name, path in parts.items():
            _PARTS[name][1](result, args.measure).save(path)
        for kind, path in plots.items():
            result.plot(kind, path, measure=args.measure)
    finally:  # a file that cannot be written should not cost the result
        print(result, *[result.summary(args.measure)] if args.measure else [], sep="\n\n")


def _contestants(
    args: argparse.Namespace, problems: list[Problem]
) -> tuple[dict[str, Rule], dict[str, Any]]:
    """The rules by label, and the options of `compare` that name them."""
    found: list[tuple[Written, Rule]] = []
    names = expand_rules(args.rules or default_rules(problems), problems, args.device)
    for written in map(Written.parse, names):
        rules = [written.to_tune()] if args.tune else written.combinations()
        found += [(written, rule) for rule in rules]
    labels = distinct(label_of(rule, args.tune) for _, rule in found)
    labelled = dict(zip(labels, found, strict=True))
    baseline = args.baseline
    if baseline is not None and baseline not in labelled:
        named = [label for label, (w, rule) in labelled.items() if baseline in (w.text, rule.name)]
        baseline = named[0] if len(named) == 1 else _rule_options.parse_rule(baseline).label
    ranges = {label: written.values for label, (written, _) in labelled.items() if written.values}
    options = {"baseline": baseline, "tune": ranges if args.tune else False}
    return {label: rule for label, (_, rule) in labelled.items()}, options
