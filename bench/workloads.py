"""The problems that the sections share."""

from collections.abc import Callable, Mapping

import numpy as np

import fastbp as fb
from bench.harness import time_interleaved

# Trials in a batch of each of the paper's problems: enough to hide the cost of a call.
BATCH_SIZES = {"xor": 10_000, "parity": 4_000, "sincos": 500, "font": 48}


def paper_batches(quick: bool, scale: int = 1) -> list[tuple[fb.Problem, int]]:
    """Each of the paper's problems with its number of trials."""
    return [
        (getattr(fb.problems, name)(), n * scale // (10 if quick else 1))
        for name, n in BATCH_SIZES.items()
    ]


def random_problem(sizes: tuple[int, ...], rows: int, **options: object) -> fb.Problem:
    """Tanh units on standard normal data, named after its shape."""
    generator = np.random.default_rng(0)
    X, y = (generator.standard_normal((rows, width)) for width in (sizes[0], sizes[-1]))
    name = f"{'-'.join(map(str, sizes))} × {rows:,}"
    return fb.Problem(fb.Network(sizes), X, y, init="glorot", name=name, **options)


def fixed_epochs(problem: fb.Problem, epochs: int) -> fb.Problem:
    """The problem with a goal out of reach, so that trials run for `epochs` unless they fail."""
    return problem.replace(goal=1e-30, max_epochs=epochs)


def time_epochs(
    batches: Mapping[str, Callable[[], fb.Trials]], quick: bool, repeats: int = 11
) -> dict[str, np.ndarray]:
    """Seconds per trial and epoch of each batch, counting each trial's first evaluation as one."""
    epochs = {name: np.sum(batch().epochs + 1) for name, batch in batches.items()}
    seconds = time_interleaved(batches, quick, repeats=repeats, warm=False)
    return {name: seconds[name] / epochs[name] for name in batches}
