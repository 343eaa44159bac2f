"""Surrogates of simulations: error and time against scikit-learn's Gaussian process, on one core.

The borehole and piston functions, and their ranges, are those of Surjanovic and Bingham's library.
"""

import time
import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastbp as fb
from bench.harness import Figure, at_least, at_most, hold_to_one_core, speed_up, time_interleaved


def borehole(radius, reach, upper, upper_head, lower, lower_head, length, conductivity):
    logarithm = np.log(reach / radius)
    losses = 1 + 2 * length * upper / (logarithm * radius**2 * conductivity) + upper / lower
    return 2 * np.pi * upper * (upper_head - lower_head) / (logarithm * losses)


def piston(mass, area, volume, spring, pressure, ambient, filling):
    force = pressure * area + 19.62 * mass - spring * volume / area
    gas = pressure * volume / filling * ambient
    working = area / (2 * spring) * (np.sqrt(force**2 + 4 * spring * gas) - force)
    return 2 * np.pi * np.sqrt(mass / (spring + area**2 * gas / working**2))


RANGES = {
    borehole: (
        [0.05, 100, 63_070, 990, 63.1, 700, 1120, 9855],
        [0.15, 50_000, 115_600, 1110, 116, 820, 1680, 12_045],
    ),
    piston: (
        [30, 0.005, 0.002, 1000, 90_000, 290, 340],
        [60, 0.02, 0.01, 5000, 110_000, 296, 360],
    ),
}
# By the count of runs, as a percentage of the spread. At 200, what the small network alone reaches.
MOST_ERROR = {
    borehole: {200: 0.65, 1000: 0.1, 5000: 0.04},
    piston: {200: 4.9, 1000: 0.7, 5000: 0.2},
}
# The process searches for its length scales on at most so many runs, which spares it many minutes.
SEARCHED_RUNS = 1000


def runs(simulator, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    low, high = RANGES[simulator]
    X = np.random.default_rng(seed).uniform(low, high, (count, len(low)))
    return X, simulator(*X.T)


def measure(quick: bool) -> Iterator[Figure]:
    hold_to_one_core()
    warnings.simplefilter("ignore", ConvergenceWarning)
    for simulator, targets in MOST_ERROR.items():
        for count in [200] if quick else targets:
            yield from _compared(simulator, count, quick)


def _compared(simulator, count: int, quick: bool) -> Iterator[Figure]:
    name, (fresh, truth) = f"{simulator.__name__}, {count:,} runs", runs(simulator, 5000, 99)

    def tried(fit, seed: int) -> tuple[object, float, float]:
        X, y = runs(simulator, count, seed)
        began = time.perf_counter()
        model = fit(X, y)
        seconds = time.perf_counter() - began
        return (
            model,
            seconds,
            100 * np.sqrt(np.mean((model.predict(fresh) - truth) ** 2)) / truth.std(),
        )

    fits = [tried(partial(fb.fit, threads=1), seed) for seed in range(1 if quick else 3)]
    (models, seconds, errors), (peer, peer_seconds, peer_error) = (
        zip(*fits, strict=True),
        tried(_process, 0),
    )
    target, note = at_most(MOST_ERROR[simulator][count]), f"process {peer_error:.3f}"
    yield Figure.of(f"{name}, RMSE", errors, "%", target, note)
    yield Figure.of(f"{name}, fit", seconds, "s", note=f"process {peer_seconds:.1f} s")
    raced = count >= 1000
    lead = peer_seconds / np.array(seconds)
    yield Figure.of(f"{name}, fit, speed-up", lead, target=at_least(1) if raced else None)
    for rows in (1, 1000):
        calls = {"fastbp": models[0].predict, "process": peer.predict}
        timed = time_interleaved({who: partial(f, fresh[:rows]) for who, f in calls.items()}, quick)
        yield speed_up(f"{name}, predicting {rows:,}", timed, at_least(10) if raced else None)


def _process(X: np.ndarray, y: np.ndarray):
    """With one length scale for each input."""
    kernel = ConstantKernel(1, (1e-3, 1e7)) * RBF(np.full(X.shape[1], 3.0), (1e-2, 1e4))
    process = GaussianProcessRegressor(kernel, alpha=1e-8, normalize_y=True)
    scaler = StandardScaler().fit(X)
    process.fit(scaler.transform(X[:SEARCHED_RUNS]), y[:SEARCHED_RUNS])
    if len(X) > SEARCHED_RUNS:
        process.set_params(kernel=process.kernel_, optimizer=None).fit(scaler.transform(X), y)
    return make_pipeline(scaler, process)
