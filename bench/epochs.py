"""An epoch of each rule beside one of BBP, and a lone run beside one on tiles, on one core."""

from collections.abc import Iterator
from functools import partial

import fastbp as fb
from bench.harness import Figure, at_most, hold_to_one_core, time_interleaved
from bench.workloads import fixed_epochs, paper_batches, random_problem, time_epochs

CHEAP = {"abb": 1.5, "rprop": 1.5, "adam": 1.5}
TINY, SMALL = {"lbfgs": 3, "nbp": 3, "lm": 6}, {"lbfgs": 1.5, "nbp": 3, "lm": 12}
DEAR = {"xor": TINY, "parity": TINY, "sincos": SMALL, "font": {}}
NEIGHBOURS = (((2, 3, 1), 6, TINY, 2000), ((4, 2, 1), 10, TINY, 2000), ((2, 11, 1), 23, SMALL, 200))


def measure(quick: bool) -> Iterator[Figure]:
    hold_to_one_core()
    cases = [(problem, n, CHEAP | DEAR[problem.name]) for problem, n in paper_batches(quick)]
    cases += [(random_problem(sizes, rows), n, most) for sizes, rows, most, n in NEIGHBOURS]
    for problem, n, most in cases:
        batch = partial(fb.run_trials, fixed_epochs(problem, 200), n=n, threads=1)
        seconds = time_epochs({rule: partial(batch, rule) for rule in ("bbp", *most)}, quick)
        yield Figure.of(f"{problem.name}, bbp", seconds["bbp"] * 1e9, "ns an epoch")
        for rule, bound in most.items():
            ratios = seconds[rule] / seconds["bbp"]
            yield Figure.of(f"{problem.name}, {rule} over bbp", ratios, target=at_most(bound))

    problem = fixed_epochs(random_problem((4, 8, 1), 150), 500)
    for rule in ("abb", "lbfgs"):
        layouts = {"chosen": problem, "tiles": problem.replace(layout="tiles")}
        runs = {name: partial(fb.train, each, rule) for name, each in layouts.items()}
        seconds = time_interleaved(runs, quick, repeats=11)
        chosen, tiles = (seconds[name] / run().epochs for name, run in runs.items())
        name = f"a lone {rule} run of {problem.name}, over tiles"
        yield Figure.of(name, chosen / tiles, target=at_most(1.5))
