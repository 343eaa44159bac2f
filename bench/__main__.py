"""Measure fastbp against its peers and its targets. Run it on an idle machine."""

import argparse
import dataclasses
import multiprocessing
import os
import platform
import sys
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from importlib import metadata

from joblib import cpu_count

import fastbp
from bench.chart import draw_chart
from bench.harness import Figure, run_section
from fastbp.engine import loader
from fastbp.files.outputs import check_outputs, output_suffix, write_text
from fastbp.reports.table import Table
from fastbp.reports.text import format_value, json_text

SECTIONS = (
    "batches",
    "solutions",
    "evaluations",
    "backend",
    "calls",
    "epochs",
    "limit",
    "precision",
    "threads",
    "scaling",
    "layouts",
    "resources",
    "cluster",
    "rules",
    "comparisons",
    "sweeps",
    "damping",
    "optimisers",
    "streams",
    "echo",
    "tables",
    "boosting",
    "coverage",
    "surrogates",
    "groups",
    "files",
    "gpu",
    "growth",
)
PEERS = (
    "numpy",
    "numba",
    "jax",
    "optax",
    "optimistix",
    "scipy",
    "torch",
    "scikit-learn",
    "lightgbm",
    "padasip",
    "distributed",
)

ONE_CORE = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "NUMBA_NUM_THREADS": "1",
    "JAX_PLATFORMS": "cpu",
}
SLOWS_NUMPY = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def main() -> int:
    args = _parse_arguments()
    for name in SLOWS_NUMPY:
        os.environ.pop(name, None)
    os.environ.update(ONE_CORE)
    setting = _setting(args.quick)
    print(", ".join(f"{name} {value}" for name, value in setting.items()))

    figures, broken = {}, []
    for section in args.sections or SECTIONS:
        start = time.perf_counter()
        # A new process reads the variables above, and keeps no threads or memory of the last.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            try:
                results = process.submit(run_section, section, args.quick).result()
            except Exception:
                traceback.print_exc()
                broken.append(section)
                continue
        figures[section] = [result for result in results if isinstance(result, Figure)]
        title = f"{section} ({time.perf_counter() - start:.0f} s)"
        print(f"\n{Table([_row(figure) for figure in figures[section]], title)}", flush=True)
        for table in (result for result in results if isinstance(result, Table)):
            print(f"\n{table.to_markdown()}", flush=True)

    verdicts = [figure.met for section in figures.values() for figure in section]
    print(f"\nTargets met: {verdicts.count(True)}, missed: {verdicts.count(False)}.")
    if args.json:
        records = {name: list(map(_record, section)) for name, section in figures.items()}
        write_text(args.json, json_text({"setting": setting, "sections": records}))
    if args.chart:
        draw_chart(figures, args.chart)
    if broken:
        print(f"Sections that failed: {', '.join(broken)}.", file=sys.stderr)
    return bool(broken)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--quick", action="store_true", help="small sizes: a check, not a result")
    parser.add_argument("--json", metavar="FILE", help="write the figures to this file")
    parser.add_argument("--chart", metavar="FILE", help="draw the speed-ups (.png, .svg or .pdf)")
    args = parser.parse_args()
    if unknown := [section for section in args.sections if section not in SECTIONS]:
        parser.error(f"unknown section {unknown[0]!r}; choose from {', '.join(SECTIONS)}")
    for path, suffixes in ((args.json, [".json"]), (args.chart, [".png", ".svg", ".pdf"])):
        try:
            if path:
                output_suffix(path, suffixes)
                check_outputs([path])
        except (OSError, ValueError) as error:
            parser.error(str(error))
    return args


def _setting(quick: bool) -> dict[str, object]:
    installed = {package.name.lower(): package.version for package in metadata.distributions()}
    return {
        "fastbp": fastbp.__version__,
        "target": loader.isa(),
        "cores": cpu_count(),
        "sizes": "quick" if quick else "full",
        "python": platform.python_version(),
    } | {peer: installed.get(peer, "not installed") for peer in PEERS}


def _row(figure: Figure) -> dict[str, object]:
    return {
        "figure": figure.name,
        "value": figure.value,
        "unit": figure.unit,
        "range": " to ".join(map(format_value, figure.spread or ())),
        "target": str(figure.target or ""),
        "verdict": {True: "met", False: "MISSED", None: ""}[figure.met],
        "note": figure.note,
    }


def _record(figure: Figure) -> dict[str, object]:
    target = figure.target and str(figure.target)
    return dataclasses.asdict(figure) | {"target": target, "met": figure.met}


if __name__ == "__main__":
    sys.exit(main())
