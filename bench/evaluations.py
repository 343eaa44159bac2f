"""One evaluation of the error and its gradient, on one core."""

from collections.abc import Iterator
from functools import partial
from types import ModuleType

import numpy as np

import fastbp as fb
from bench.harness import Figure, at_least, hold_to_one_core, speed_up, time_interleaved
from bench.peers import load_peers
from bench.workloads import random_problem

# The target, then the shape and its neighbours, which fill no vector or tile.
FAMILIES = (
    (4, [((8, 16, 1), 1000), ((9, 15, 1), 1100), ((9, 18, 2), 1111)]),
    (2.5, [((64, 100, 10), 1797), ((60, 90, 12), 1500), ((67, 113, 11), 2001)]),
    (2.5, [((10, 32, 32, 1), 20_000), ((9, 29, 27, 1), 17_001), ((11, 35, 33, 2), 21_003)]),
    (1.3, [((784, 128, 10), 5000), ((700, 120, 10), 4001), ((801, 135, 11), 4507)]),
)


def measure(quick: bool) -> Iterator[Figure]:
    hold_to_one_core()
    peers, missing = load_peers("NumPy", "Numba", "JAX", "Torch", "FANN")
    yield from (Figure.missing(*entry) for entry in missing.items())
    for target, shapes in FAMILIES:
        rivals = peers
        for sizes, rows in shapes[: 2 if quick else None]:
            problem = random_problem(sizes, rows // 10 if quick else rows)
            seconds = _time(problem, rivals, quick)
            for name, samples in seconds.items():
                yield Figure.of(f"{problem.name}, {name}", samples * 1e6, "µs")
            job = f"A gradient of {problem.network} on {len(problem.X):,} rows"
            yield speed_up(problem.name, seconds, at_least(target), job)
            # Only peers within reach of the fastest go on to the neighbouring shapes.
            medians = {name: np.median(seconds[name]) for name in rivals if name in seconds}
            reach = 3 * min(medians.values())
            rivals = {name: peers[name] for name, median in medians.items() if median <= reach}


def _time(problem: fb.Problem, peers: dict[str, ModuleType], quick: bool) -> dict[str, np.ndarray]:
    weights = problem.initial_weights(0)
    error, gradient = problem.evaluate(weights)
    contenders = {"fastbp": partial(problem.evaluate, weights)}
    for name, peer in peers.items():
        if evaluate := peer.evaluator(problem, weights):
            their_error, their_gradient = evaluate()
            # FANN sums its error in single precision, and shows no gradient.
            np.testing.assert_allclose(their_error, error, rtol=1e-3, err_msg=name)
            if their_gradient is not None:
                flat = getattr(peer, "flat_gradient", np.asarray)(their_gradient)
                np.testing.assert_allclose(flat, gradient, atol=1e-9 * error, err_msg=name)
            contenders[name] = evaluate
    return time_interleaved(contenders, quick, warm=False)
