"""Rerun the BBP paper's Tables 1 to 5, and show our figures beside its own."""

import argparse

from fastbp import paper
from fastbp.cli import _batch_options
from fastbp.files.outputs import check_outputs, output_suffix
from fastbp.reports.figures import check_plot_path
from fastbp.reports.table import REPORT_SUFFIXES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    defaults = ", ".join(f"{name} {n}" for name, n in paper.DEFAULT_TRIALS.items())
    _batch_options.add_trial_arguments(parser, defaults)
    _batch_options.add_output_argument(parser, REPORT_SUFFIXES, "the tables")
    parser.add_argument("--plot", metavar="FILE", help="draw Figures 1 and 2 (.png, .svg, .pdf)")


def run(args: argparse.Namespace) -> None:
    for path in args.output:
        output_suffix(path, REPORT_SUFFIXES)
    if args.plot:
        check_plot_path(args.plot)
    check_outputs([*args.output, args.plot])
    result = paper.reproduce(args.n, seed=args.seed, threads=args.threads, progress=True)
    for path in args.output:
        result.save(path)
    if args.plot:
        result.plot(args.plot)
    print(result)
