"""Run a rule over a grid of settings, each from the same seeds.

Examples: `fastbp sweep xor --rule bp:rate=0.01..1 --vary gain=0.1..10 --points 64 --plot map.png`,
and `fastbp sweep sincos --rule adam:rate=0.01,0.1:beta1=0.5,0.9 -n 100 -o trials.csv`.
"""

import argparse
import math
from typing import Any

import numpy as np

from fastbp import _checks, limits
from fastbp.cli import _batch_options, _rule_options
from fastbp.comparison.ranges import Range
from fastbp.comparison.sweeping import MEASURES, check_measure, check_plot, sweep
from fastbp.files.outputs import check_outputs, output_suffix
from fastbp.files.table_writer import TABLE_SUFFIXES, write_table
from fastbp.reports.table import REPORT_SUFFIXES
from fastbp.rules import Rule

SUFFIXES = tuple(dict.fromkeys([*TABLE_SUFFIXES, *REPORT_SUFFIXES]))

_POINTS = 16


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("problem", metavar="PROBLEM", help=_batch_options.PROBLEM_HELP)
    parser.add_argument(
        "--rule",
        default="abb",
        help="NAME[:SETTING=VALUES]..., where each list such as 0.1,1 or range such as 0.01..1 is "
        f"swept, with a name from {_rule_options.RULE_NAMES} (default: abb)",
    )
    parser.add_argument(
        "--vary",
        action="extend",
        nargs="+",
        default=[],
        metavar="SETTING=VALUES",
        help="a list or a range for gain, penalty or a setting of the rule",
    )
    parser.add_argument(
        "--points",
        type=int,
        default=_POINTS,
        metavar="N",
        help=f"in each range, even in their logarithm if it is above 0 (default: {_POINTS})",
    )
    parser.add_argument("--plot", metavar="FILE", help="a curve or a heat map (.png, .svg, .pdf)")
    parser.add_argument(
        "--measure", choices=MEASURES, help="of the plot (default: the first that the problem has)"
    )
    _batch_options.add_output_argument(parser, SUFFIXES, "every trial, or as text the summary")
    _batch_options.add_arguments(parser, "only abb does, given a goal", table_test=0, trials="8")


def run(args: argparse.Namespace) -> None:
    rule, settings = _grid(args)
    for path in args.output:
        output_suffix(path, SUFFIXES)
    if args.plot:
        check_plot(settings, args.plot)
    check_outputs([*args.output, args.plot], [args.problem])
    (problem,) = _batch_options.load_problems([args.problem], args)
    measure = check_measure(args.measure, problem)
    with _batch_options.batch_keywords(args) as keywords, _rule_options.faults_located([rule]):
        try:
            result = sweep(problem, rule, settings, **keywords)
        except TypeError as error:  # a value of the wrong kind, which here is the user's text
            raise ValueError(str(error)) from error
    try:
        for path in args.output:
            if output_suffix(path, SUFFIXES) in TABLE_SUFFIXES:
                write_table(result.to_frame(), path)
            else:
                result.save(path)
        if args.plot:
            result.plot(args.plot, measure)
    finally:  # a file that cannot be written should not cost the result
        print(result)


def _grid(args: argparse.Namespace) -> tuple[Rule, dict[str, Any]]:
    """The rule, with those of its settings that have one value, and the values to sweep."""
    written = _rule_options.Written.parse(args.rule)
    rule = written.to_tune()
    swept = {
        name: values
        for name, values in written.values.items()
        if isinstance(values, Range) or len(values) > 1
    }
    for text in args.vary:
        for name, values in _rule_options.parse_values(text).items():
            if name in swept:
                raise ValueError(f"{name} is given values twice")
            if isinstance(values, list) and any(isinstance(each, str) for each in values):
                raise ValueError(f"in {text!r}, write {name}=NUMBER[,NUMBER...] or LOW..HIGH")
            swept[name] = values
    if not swept:
        raise ValueError("give a setting several values, as in --rule bp:rate=0.01..1")
    points = _checks.whole_number("--points", args.points, 2, limits.MAX_TRIALS)
    count = math.prod(points if isinstance(each, Range) else len(each) for each in swept.values())
    _checks.whole_number("the number of combinations", count, 1, limits.MAX_TRIALS)
    present = rule.current_settings()
    return rule, {
        name: _spaced(values, points, present.get(name)) if isinstance(values, Range) else values
        for name, values in swept.items()
    }


def _spaced(values: Range, points: int, present: object) -> Any:
    """Points across the range: whole numbers, if its ends and the setting's `present` value are."""
    space = np.geomspace if values.low > 0 else np.linspace
    spaced = space(values.low, values.high, points)
    is_whole = all(isinstance(each, int) for each in (values.low, values.high, present))
    return np.unique(spaced.round().astype(int)) if is_whole else spaced
