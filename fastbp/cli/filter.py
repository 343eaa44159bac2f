"""Predict a signal from its past, or cancel a reference from it.

The filter learns as it goes. Its output is the prediction, or the estimate of the reference's
echo; the error is the signal minus the output, which after cancelling is the cleaned signal.
"""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable
from contextlib import ExitStack

import numpy as np

from fastbp._checks import Floats
from fastbp.cli import _table_options
from fastbp.cli._progress import progress_bar
from fastbp.cli._signals import Signals
from fastbp.files.outputs import check_outputs, output_suffix
from fastbp.files.table_writer import TABLE_SUFFIXES, table_writer
from fastbp.files.wav import is_wav, wav_writer
from fastbp.online.adaptive_filter import AdaptiveFilter
from fastbp.online.delay_line import DelayLine
from fastbp.online.gain import Gains
from fastbp.online.plots import Envelope, plot_filtering
from fastbp.reports.figures import check_plot_path, save_plot
from fastbp.reports.table import Table
from fastbp.rules import ONLINE_RULES, VARIANTS, Rule

_RULES: dict[str, Callable[..., Rule]] = {**ONLINE_RULES, **VARIANTS}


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
    add("-o", "--output", metavar="FILE", help="write output and error: a table or stereo .wav")
    add("--error", metavar="FILE", help="write the error alone: a table or .wav")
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
    signals = Signals(args)
    length, rate = signals.length, signals.rate
    gains = {name: Gains(length) for name in ("filter", "repeating the last value")}
    envelopes = {name: Envelope(length) for name in ("signal", "error") if args.plot}
    lag = delay if predicting else 1
    earlier, done = DelayLine.of(np.zeros(lag)), 0

    with ExitStack() as stack:
        write_both = _writer(stack, args.output, ["output", "error"], signals)
        write_error = _writer(stack, args.error, ["error"], signals)
        bar = stack.enter_context(progress_bar(length, "sample"))
        for block in signals.blocks():
            d = block[:, 0]
            try:
                y, e = adaptive.process(block[:, -1], d)
            except ValueError as error:
                raise ValueError(
                    f"counting from sample {done}, {error}" if done else error
                ) from None
            write_both([y, e])
            write_error([e])
            for each, errors in zip(
                gains.values(), (e, d - earlier.followed_by(d, 0, len(d))), strict=True
            ):
                each.add(d, errors)
            for envelope, values in zip(envelopes.values(), (d, e), strict=False):
                envelope.add(values)
            earlier, done = earlier.extended(d), done + len(d)
            bar.update(len(d))

    if args.plot:
        save_plot(plot_filtering(os.path.basename(args.file), envelopes, rate), args.plot)
    rows = [
        {"gain (dB)": name, "all": g.whole, "second half": g.second_half}
        for name, g in gains.items()
    ]
    job = "Predicted" if predicting else "Cancelled the reference from"
    print(Table(rows, f"{job} {length:,} samples with a {adaptive.network} network"))


def _check_destinations(args: argparse.Namespace) -> None:
    if args.plot:
        check_plot_path(args.plot)
    for path in filter(None, (args.output, args.error)):
        if output_suffix(path, (*TABLE_SUFFIXES, ".wav")) == ".wav" and not is_wav(args.file):
            raise ValueError(f"a table has no sample rate for {path}; write .csv instead")
    check_outputs([args.output, args.error, args.plot], [args.file, args.reference])


def _writer(
    stack: ExitStack, path: str | None, names: list[str], signals: Signals
) -> Callable[[list[Floats]], object]:
    if path is None:
        return lambda columns: None
    if signals.rate and is_wav(path):
        add_sound = stack.enter_context(wav_writer(path, signals.rate, len(names), signals.length))
        return lambda columns: add_sound(np.column_stack(columns))
    import pandas as pd

    add_rows = stack.enter_context(table_writer(path))
    return lambda columns: add_rows(pd.DataFrame(dict(zip(names, columns, strict=True))))
