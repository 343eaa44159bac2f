"""Compare training rules from the same starts, with intervals and paired tests.

Examples: `fastbp compare xor parity --rules bbp abb lbfgs -n 1000 --restarts`, and
`fastbp compare sincos --rules bbp:max_growth=1.5,2,4 -n 1000 -o mu.tex`.
"""

import argparse
import sys

from fastbp.batch.problem import Problem
from fastbp.cli import _batch_options
from fastbp.comparison.comparison import DEFAULT_RULES, PLOTS, check_plot, compare
from fastbp.files.outputs import check_outputs, output_suffix
from fastbp.reports.table import REPORT_SUFFIXES
from fastbp.rules import RULES, Rule, resolve_rule


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("problems", nargs="+", metavar="PROBLEM", help=_batch_options.PROBLEM_HELP)
    parser.add_argument(
        "--rules",
        action="extend",
        nargs="+",
        metavar="RULE",
        help=f"all, or NAME[:SETTING=VALUE[,VALUE...]] named from {_batch_options.RULE_NAMES} "
        f"(default: {' '.join(DEFAULT_RULES)})",
    )
    parser.add_argument("--baseline", metavar="RULE", help="test against this one, not all pairs")
    parser.add_argument("--confidence", type=float, default=0.95, help="(default: 0.95)")
    _batch_options.add_output_argument(parser, REPORT_SUFFIXES, "the comparison")
    parser.add_argument("--tests", metavar="FILE", help="write the paired tests alone")
    plots = parser.add_argument_group("plots (.png, .svg or .pdf)")
    plots.add_argument("--plot-solved", metavar="FILE", help="the share solved against epochs")
    plots.add_argument("--plot-curves", metavar="FILE", help="bands of learning curves")
    plots.add_argument("--plot-rates", metavar="FILE", help="the rate in the first trial")
    _batch_options.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    baseline = args.baseline and _batch_options.parse_rule(args.baseline)
    problems = _batch_options.load_problems(args.problems, args)
    rules: list[Rule] = []
    for text in args.rules or DEFAULT_RULES:
        rules += _rules_for(problems) if text == "all" else _batch_options.parse_rules(text)
    plots = {kind: path for kind in PLOTS if (path := getattr(args, f"plot_{kind}"))}
    for kind, path in plots.items():
        check_plot(kind, problems, path)
    outputs = [*args.output, args.tests] if args.tests else args.output
    for path in outputs:
        output_suffix(path, REPORT_SUFFIXES)
    check_outputs([*outputs, *plots.values()], args.problems)

    with _batch_options.batch_keywords(args) as keywords:
        result = compare(problems, rules, baseline=baseline, confidence=args.confidence, **keywords)
    try:
        for path in args.output:
            result.save(path)
        if args.tests:
            result.tests().save(args.tests)
        for kind, path in plots.items():
            result.plot(kind, path)
    finally:  # a file that cannot be written should not cost the result
        print(result)


def _rules_for(problems: list[Problem]) -> list[Rule]:
    """Every built-in rule that can train all the problems."""
    rules = []
    for rule in map(resolve_rule, RULES):
        try:
            for problem in problems:
                rule.kernel_settings(problem)
        except ValueError as reason:
            print(f"fastbp: {rule.label} is left out: {reason}", file=sys.stderr)
        else:
            rules.append(rule)
    return rules
