"""Every rule on the paper's problems: the table in docs/verdict.md, and the targets of `abb`."""

from collections.abc import Iterator

import fastbp as fb
from bench.harness import Figure, at_least, at_most
from fastbp.reports.table import Table
from fastbp.rules import RULES

TRIALS = {"xor": 4000, "parity": 4000, "font": 100, "sincos": 1000}
FONT_LM_TRIALS = 5  # each solves systems in 1,886 weights

# abb's least success in per cent, and its most mean epochs: a NumPy prototype's plus 10%.
ABB_TARGETS = {"xor": (99, 103), "parity": (99, 222), "font": (99, 170), "sincos": (98, 258)}


def measure(quick: bool) -> Iterator[Figure | Table]:
    rows = {rule: {"rule": rule} for rule in RULES}
    for name, trials in TRIALS.items():
        for rule, row in rows.items():
            n = FONT_LM_TRIALS if (name, rule) == ("font", "lm") else trials
            n = max(n // 10, 1) if quick else n
            single, restarted = (
                fb.compare(name, rule, n, restarts=restarts, threads=1).rows_of_data()[0]
                for restarts in (False, True)
            )
            row[name] = _cell(single, restarted)
            if rule == "abb":
                success, epochs = ABB_TARGETS[name]
                yield Figure(
                    f"{name}, abb solves", restarted["success %"], "%", None, at_least(success)
                )
                yield Figure(
                    f"{name}, abb's mean", restarted["mean"], "epochs", None, at_most(epochs)
                )
    yield Table(list(rows.values()), "Solved without restarts / epochs / ms per success with them")


def _cell(single: dict, restarted: dict) -> str:
    solved = 100 if single["success %"] == 100 else min(round(single["success %"]), 99)
    if not restarted["success %"]:
        return f"{solved}% / – / –"
    milliseconds = float(f"{restarted['ms/success']:.2g}")
    return f"{solved}% / {restarted['epochs/success']:.0f} / {milliseconds:g}"
