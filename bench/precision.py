"""float32 against float64: its speed, and whether `abb` solves as often."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import fastbp as fb
from bench.harness import Figure, at_least, hold_to_one_core, time_interleaved
from bench.workloads import paper_batches, random_problem, time_epochs

DTYPES = ("float64", "float32")


def measure(quick: bool) -> Iterator[Figure]:
    hold_to_one_core()
    for problem, n in paper_batches(quick, scale=2):
        batch = {
            d: partial(fb.run_trials, problem.replace(dtype=d), n=n, threads=1) for d in DTYPES
        }
        seconds = time_epochs({d: partial(batch[d], "bbp") for d in DTYPES}, quick)
        yield _gain(f"{problem.name}, a BBP epoch", seconds)
        double, single = (batch[dtype]("abb").success.mean() * 100 for dtype in DTYPES)
        name = f"{problem.name}, abb's success in float32"
        yield Figure(name, single, "%", target=at_least(double - 1), note=f"float64: {double:.4g}")
    for shape in (((8, 16, 1), 1000), ((64, 100, 10), 1797), ((10, 32, 32, 1), 20_000)):
        problem = random_problem(*shape)
        weights = problem.initial_weights(0)
        evaluations = {d: partial(problem.replace(dtype=d).evaluate, weights) for d in DTYPES}
        yield _gain(f"{problem.name}, an evaluation", time_interleaved(evaluations, quick))


def _gain(name: str, seconds: dict[str, np.ndarray]) -> Figure:
    return Figure.of(name, seconds["float64"] / seconds["float32"], target=at_least(1.7))
