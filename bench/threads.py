"""Two threads against one, on batches and on one large fit."""

from collections.abc import Iterator
from functools import partial

from joblib import cpu_count

import fastbp as fb
from bench.harness import Figure, at_least, time_interleaved
from bench.workloads import fixed_epochs, paper_batches, random_problem


def measure(quick: bool) -> Iterator[Figure]:
    if cpu_count() < 2:
        yield Figure.missing("two threads over one", "this process may use only one core")
        return
    jobs = [
        (f"{problem.name}, {n:,} trials", partial(fb.run_trials, problem, "bbp", n), 1.8)
        for problem, n in paper_batches(quick, scale=10)
    ]
    for shape in (((10, 32, 32, 1), 20_000), ((784, 128, 10), 5000)):
        problem = fixed_epochs(random_problem(*shape), 3 if quick else 20)
        jobs.append((f"{problem.name}, one fit", partial(fb.train, problem, "abb"), 1.6))
    for name, job, target in jobs:
        contenders = {"one": partial(job, threads=1), "two": partial(job, threads=2)}
        seconds = time_interleaved(contenders, quick, repeats=11)
        yield Figure.of(name, seconds["one"] / seconds["two"], target=at_least(target))
