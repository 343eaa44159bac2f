"""How near an evaluation comes to the limit set by the FMA peak and the cost of activations."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np

import fastbp as fb
from bench.harness import Figure, at_least, hold_to_one_core, time_interleaved
from bench.workloads import random_problem
from fastbp.engine import loader

SPINS = 200_000
VALUES, PASSES = 1024, 500  # few enough values to stay in the first-level cache


def measure(quick: bool) -> Iterator[Figure]:
    hold_to_one_core()
    engine = loader.engine("float64")
    values = np.linspace(-3, 3, VALUES)
    contenders = {"fma": partial(engine.spin_fma, SPINS)}
    for kind in ("tanh", "logistic"):
        contenders[kind] = partial(engine.apply, kind, values, np.empty(VALUES), PASSES)
    # The font takes a few microseconds, so one call evaluates many weight vectors.
    cases = [
        (fb.problems.font(), 32, at_least(65)),
        (random_problem((64, 100, 10), 1797), 1, at_least(65)),
        (random_problem((10, 32, 32, 1), 20_000), 1, None),
        (random_problem((784, 128, 10), 5000), 1, None),
        (random_problem((9, 15, 1), 1100), 1, at_least(85)),
        (random_problem((60, 90, 12), 1500), 1, at_least(85)),
        (random_problem((700, 120, 10), 4001), 1, at_least(85)),
    ]
    for problem, count, _ in cases:
        weights = np.array([problem.initial_weights(0, trial) for trial in range(count)])
        contenders[problem.name] = partial(problem.evaluate, weights)
    batch = partial(fb.run_trials, cases[0][0], "bbp", 16, threads=1)
    seconds = time_interleaved(contenders | {"batch": batch}, quick, repeats=21)

    peak = engine.spin_fma(SPINS) / seconds["fma"]
    per_value = {kind: seconds[kind] / (VALUES * PASSES) for kind in ("tanh", "logistic")}
    yield Figure.of("FMA peak", peak / 1e9, "GFLOP/s")
    for kind, samples in per_value.items():
        yield Figure.of(kind, samples * 1e9, "ns a value")
    timings = [(p.name, p, seconds[p.name] / count, target) for p, count, target in cases]
    # Without `evaluate`'s copies to and from NumPy, but with the rule's step.
    epoch = seconds["batch"] / np.sum(batch().epochs + 1)
    timings.insert(1, ("font, a whole BBP epoch", cases[0][0], epoch, at_least(65)))
    for name, problem, samples, target in timings:
        network, rows = problem.network, len(problem.X)
        activations = sum(network.sizes[1:-1])
        limit = rows * (_flops_per_row(network) / peak + activations * per_value[network.hidden])
        share = 100 * limit / samples
        note = f"the limit is {np.median(limit) * 1e6:,.1f} µs"
        yield Figure.of(f"{name}, share of the limit", share, "%", target, note)


def _flops_per_row(network: fb.Network) -> int:
    """A multiply-add a weight forwards, one for its gradient and, past the inputs, one back."""
    products = [inputs * units for inputs, units in pairwise(network.sizes)]
    return 2 * (3 * sum(products) - products[0])
