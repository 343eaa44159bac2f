"""What an epoch of each cheap rule costs beside an epoch of BBP, on one core."""

from collections.abc import Iterator
from functools import partial

import fastbp as fb
from bench.harness import Figure, at_most, hold_to_one_core
from bench.workloads import fixed_epochs, paper_batches, time_epochs

RULES = ("abb", "rprop", "adam")


def measure(quick: bool) -> Iterator[Figure]:
    hold_to_one_core()
    for problem, n in paper_batches(quick):
        batch = partial(fb.run_trials, fixed_epochs(problem, 200), n=n, threads=1)
        seconds = time_epochs({rule: partial(batch, rule) for rule in ("bbp", *RULES)}, quick)
        yield Figure.of(f"{problem.name}, bbp", seconds["bbp"] * 1e9, "ns an epoch")
        for rule in RULES:
            ratios = seconds[rule] / seconds["bbp"]
            yield Figure.of(f"{problem.name}, {rule} over bbp", ratios, target=at_most(1.5))
