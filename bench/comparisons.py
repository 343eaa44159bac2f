"""The suite's time, what learning curves add, and how often a tuned rule differs from itself."""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import fastbp as fb
from bench.harness import Figure, at_most

CORES = 2
# Problems and rules whose searches often end at different settings, with the trials of each.
SELF_COMPARISONS = (
    ("xor", "bp", 100),
    ("xor", "adam", 100),
    ("xor", "bbp", 200),
    ("parity4", "rprop", 40),
    ("noisy-sine", "rprop", 40),
)


def measure(quick: bool) -> Iterator[Figure]:
    n = 10 if quick else 100
    with tempfile.TemporaryDirectory() as folder:
        for name, problems, rules, kept in (
            ("the paper's problems", "paper", ["bp", "mbp", "abp", "bbp", "abb"], None),
            ("the suite", "suite", "all", folder),
        ):
            arguments, options = (problems, rules, n), {"threads": CORES, "checkpoint": kept}
            result, seconds = _timed(fb.compare, *arguments, **options)
            _, drawing = _timed(result.plot, "curves", Path(folder, "curves.png"))
            yield Figure(f"{name}, comparing", seconds, "s", None, at_most(300))
            yield Figure(f"{name}, curves over comparing", drawing / seconds, target=at_most(0.5))
        yield Figure(
            "the suite, from its checkpoint", _timed(fb.compare, *arguments, **options)[1], "s"
        )

    repeats = 10 if quick else 100
    for problem, rule, trials in SELF_COMPARISONS:
        verdicts = [_differs(problem, rule, trials, repeat) for repeat in range(repeats)]
        found, unguarded = (100 * sum(each) / repeats for each in zip(*verdicts, strict=True))
        note = f"{unguarded:g}% if the winners alone are tested"
        yield Figure(f"{problem}, {rule} differs from itself", found, "%", None, at_most(5), note)


def _timed(function: Callable, *arguments: object, **options: object) -> tuple:
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def _differs(problem: str, rule: str, n: int, repeat: int) -> list[bool]:
    """Tuned and scored under two seeds: by the comparison's tests, and by those of the winners."""
    tunings = {}
    for seed in (2 * repeat, 2 * repeat + 1):
        alone = fb.compare(problem, rule, n, tune=True, seed=seed, threads=1)
        tunings[f"seed {seed}"] = alone.tunings[problem][rule]
    batches = {problem: {label: tuning.trials for label, tuning in tunings.items()}}
    results = (fb.Comparison(batches, tunings=known) for known in ({problem: tunings}, None))
    return [result.tests().rows[0]["better"] != "no difference found" for result in results]
