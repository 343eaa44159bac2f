"""Where the two layouts cross, and what the automatic choice loses to the better of them."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import fastbp as fb
from bench.harness import Figure, at_most, hold_to_one_core
from bench.workloads import fixed_epochs, random_problem, time_epochs

SHAPES = ((2, 2, 1), (4, 8, 1), (8, 16, 1), (8, 16, 4), (16, 16, 8), (16, 32, 8), (35, 30, 26))
ROWS = (8, 32, 128, 1000)
TRIALS = 64
WORK = 5e7  # weights × rows × epochs × trials in one timed batch


def measure(quick: bool) -> Iterator[Figure]:
    hold_to_one_core()
    for sizes in SHAPES[:: 3 if quick else 1]:
        for rows in ROWS[:: 2 if quick else 1]:
            problem = random_problem(sizes, rows)
            evaluations = WORK / (10 if quick else 1) / (problem.network.n_weights * rows)
            epochs = int(np.clip(evaluations / TRIALS, 3, 100))
            n = TRIALS * max(1, int(evaluations / epochs / TRIALS))
            problem = fixed_epochs(problem, epochs)
            choices = {name: problem.replace(layout=name) for name in ("lanes", "tiles")}
            batches = {
                name: partial(fb.run_trials, choice, "bbp", n, threads=1)
                for name, choice in (choices | {"chosen": problem}).items()
            }
            seconds = time_epochs(batches, quick, repeats=5)
            medians = {name: np.median(seconds[name]) for name in choices}
            ratios = seconds["chosen"] / seconds[min(medians, key=medians.get)]
            note = ", ".join(f"{name} {median * 1e9:,.0f} ns" for name, median in medians.items())
            yield Figure.of(f"{problem.name}, chosen over best", ratios, "×", at_most(1.25), note)
