"""Predict a signal from its past, or cancel a reference from it.

The filter learns as it goes. Its output is the prediction, or the estimate of the reference's
echo; the error is the signal minus the output, which after cancelling is the cleaned signal.
"""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastbp._checks import Floats
from fastbp.cli import _table_options
from fastbp.files import wav
from fastbp.files.names import find_columns, listing
from fastbp.files.outputs import output_suffix
from fastbp.files.table_writer import write_csv
from fastbp.model import columns
from fastbp.online.adaptive_filter import AdaptiveFilter
from fastbp.online.gain import gain_db
from fastbp.online.plots import plot_filtering
from fastbp.reports.figures import check_plot_path, save_plot
from fastbp.reports.table import Table
from fastbp.rules import ONLINE_RULES, VARIANTS, Rule

if TYPE_CHECKING:
    import pandas as pd

_RULES: dict[str, Callable[..., Rule]] = {**ONLINE_RULES, **VARIANTS}


class Signals(NamedTuple):
    signal: Floats
    reference: Floats | None
    rate: int | None  # of a WAV file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", help="a WAV file, or a table such as a CSV file")
    add("--column", metavar="NAME", help="the signal's column, or its channel counted from 1")
    add("--reference", metavar="SOURCE", help="what to cancel: another file, column or channel")
    add("--reference-column", metavar="NAME", help="if the reference is a file with several")
    add("--taps", type=int, default=32, metavar="N", help="samples seen at once (default: 32)")
    add("--delay", type=int, metavar="N", help="of the first tap (default: 1 to predict, else 0)")
    add("--hidden", type=int, nargs="+", default=[], metavar="N", help="tanh units in each layer")
    add(
        "--rule", choices=_RULES, default="nbp", help="guarded NBP (default), a fixed rate, or bare"
    )
    add("--mu", "--rate", type=float, help="NBP's step, between 0 and 2, or online-bp's rate")
    add("--seed", type=int, default=0, help="of the starting weights (default: 0)")
    add("-o", "--output", metavar="FILE", help="write output and error: .csv, .tsv or stereo .wav")
    add("--error", metavar="FILE", help="write the error alone: .csv, .tsv or .wav")
    add("--plot", metavar="FILE", help="draw the signal and the error: .png, .svg or .pdf")
    _table_options.add_format_arguments(parser)


def run(args: argparse.Namespace) -> None:
    predicting = args.reference is None and args.reference_column is None
    delay = int(predicting) if args.delay is None else args.delay
    if predicting and delay == 0:
        raise ValueError("to predict a signal from its past, --delay must be 1 or more")
    rule = _RULES[args.rule]() if args.mu is None else _RULES[args.rule](args.mu)
    adaptive = AdaptiveFilter(args.taps, args.hidden, delay, rule, seed=args.seed)
    _check_destinations(args)
    d, reference, rate = _read_signals(args)
    y, e = adaptive.process(d if reference is None else reference, d)

    _write(args.output, {"output": y, "error": e}, rate)
    _write(args.error, {"error": e}, rate)
    if args.plot:
        save_plot(plot_filtering(os.path.basename(args.file), d, e, rate), args.plot)
    lag = delay if predicting else 1
    repeated = np.concatenate([np.zeros(lag), d])[: len(d)]
    half = len(d) // 2
    rows = [
        {
            "gain (dB)": name,
            "all": gain_db(d, error),
            "second half": gain_db(d[half:], error[half:]),
        }
        for name, error in (("filter", e), ("repeating the last value", d - repeated))
    ]
    task = "Predicted" if predicting else "Cancelled the reference from"
    print(Table(rows, f"{task} {len(d):,} samples with a {adaptive.network} network"))


def _check_destinations(args: argparse.Namespace) -> None:
    if args.plot:
        check_plot_path(args.plot)
    for path in filter(None, (args.output, args.error)):
        if output_suffix(path, (".csv", ".tsv", ".wav")) == ".wav" and not wav.is_wav(args.file):
            raise ValueError(f"a table has no sample rate for {path}; write .csv instead")
    inputs = list(filter(None, (args.file, args.reference)))
    taken = set(map(os.path.realpath, inputs))
    for path in filter(None, (args.output, args.error, args.plot)):
        if os.path.realpath(path) in taken:
            raise ValueError(f"writing {path} would replace an input or another output")
        _table_options.require_distinct(path, inputs)  # a disk may ignore letter case
        taken.add(os.path.realpath(path))


def _read_signals(args: argparse.Namespace) -> Signals:
    source, column = args.reference, args.reference_column
    if source is not None and (column or os.path.isfile(source) or wav.is_wav(source)):
        return _read_two_files(args)
    column = source or column
    frame, rate = _read(args.file, args, args.column, column)
    reference = None if column is None else _pick(args.file, frame, column, "--reference")
    if reference is not None and args.column is None:
        frame = frame.drop(columns=frame.columns[find_columns([column], list(frame.columns))])
    return Signals(_pick(args.file, frame, args.column, "--column"), reference, rate)


def _read_two_files(args: argparse.Namespace) -> Signals:
    path, source, column = args.file, args.reference, args.reference_column
    frame, rate = _read(path, args, args.column)
    other, other_rate = _read(source, args, column)
    if rate and other_rate and rate != other_rate:
        raise ValueError(f"{path} is sampled at {rate} Hz but {source} at {other_rate} Hz")
    if len(frame) != len(other):
        raise ValueError(f"{path} has {len(frame)} samples but {source} has {len(other)}")
    reference = _pick(source, other, column, "--reference-column")
    return Signals(_pick(path, frame, args.column, "--column"), reference, rate)


def _read(
    path: str, args: argparse.Namespace, *names: str | None
) -> tuple[pd.DataFrame, int | None]:
    import pandas as pd

    if wav.is_wav(path):
        samples, rate = wav.read_wav(path)
        return pd.DataFrame(samples, copy=False).rename(columns=lambda j: str(j + 1)), rate
    frame = _table_options.read(path, args, list(filter(None, names)))
    skipped = frame.index[-1] - frame.index[0] + 1 - len(frame)
    if skipped and frame.shape[1] == 1:  # where a missing sample looks like an empty row
        print(f"fastbp: {path}: empty rows skipped: {skipped:,}", file=sys.stderr)
    return frame, None


def _has_numbers(cells: pd.Series[Any]) -> bool:
    import pandas as pd

    return bool(pd.to_numeric(cells, errors="coerce").notna().any())


def _pick(path: str, frame: pd.DataFrame, name: str | None, option: str) -> Floats:
    """The column of that name, or else the only one with numbers, beside dates or remarks."""
    names = list(frame.columns)
    try:
        if name is not None:
            found = find_columns([name], names)
        else:
            found = [j for j, (_, cells) in enumerate(frame.items()) if _has_numbers(cells)]
        if len(found) != 1 and len(names) != 1:
            raise ValueError(f"choose a column with {option}: {listing(names) or 'none'}")
        return columns.numbers(frame.iloc[:, found[0] if found else 0])
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _write(path: str | None, signals: dict[str, Floats], rate: int | None) -> None:
    import pandas as pd

    if path and rate and wav.is_wav(path):
        wav.write_wav(path, np.column_stack(list(signals.values())), rate)
    elif path:
        write_csv(pd.DataFrame(signals, copy=False), path)
