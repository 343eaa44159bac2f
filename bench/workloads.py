"""The problems that the sections share."""

import numpy as np

import fastbp as fb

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


def evaluations_in(trials: fb.Trials) -> int:
    """The evaluations that a batch made, the first of each trial included."""
    return int(trials.epochs.sum()) + len(trials.epochs)
