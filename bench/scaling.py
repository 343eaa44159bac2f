"""Ten times the rows, or the trials: the time, and the workspace beyond the data."""

from collections.abc import Callable, Iterator
from functools import partial

import psutil

import fastbp as fb
from bench.harness import Figure, at_most, hold_to_one_core, time_interleaved
from bench.workloads import fixed_epochs, paper_batches, random_problem


def measure(quick: bool) -> Iterator[Figure]:
    hold_to_one_core()
    # First, while the process has little freed memory that a workspace could hide in.
    rows = 20_000 if quick else 200_000
    small, large = _workspace(rows), _workspace(10 * rows)
    note = f"{small:.2f} MB at {rows:,} rows, {large:.2f} MB at {10 * rows:,}"
    yield Figure("10-32-32-1, growth of workspace", large - small, "MB", None, at_most(1), note)

    for sizes, rows in (((8, 16, 1), 10_000), ((10, 32, 32, 1), 20_000), ((64, 100, 10), 5000)):
        rows //= 10 if quick else 1
        problems = [random_problem(sizes, count) for count in (rows, 10 * rows)]
        evaluations = [partial(problem.evaluate, problem.initial_weights()) for problem in problems]
        yield _tenfold(f"{problems[0].name}, ten times the rows", *evaluations, quick)
    for problem, n in paper_batches(quick):
        batches = [partial(fb.run_trials, problem, "bbp", k, threads=1) for k in (n, 10 * n)]
        yield _tenfold(f"{problem.name} × {n:,}, ten times the trials", *batches, quick)


def _tenfold(name: str, small: Callable, large: Callable, quick: bool) -> Figure:
    seconds = time_interleaved({"small": small, "large": large}, quick, repeats=7)
    return Figure.of(name, seconds["large"] / seconds["small"], target=at_most(11))


def _workspace(rows: int) -> float:
    """Megabytes that a run holds, once the engine has the data."""
    problem = fixed_epochs(random_problem((10, 32, 32, 1), rows), 1)
    problem.initial_weights()
    before = psutil.Process().memory_info().rss
    run = fb.train(problem, threads=1)  # can be resumed, and so keeps its workspace
    growth = psutil.Process().memory_info().rss - before
    del run
    return growth / 1e6
