"""The same work as fastbp's, written for each peer as its best users would write it.

A peer module offers some of:

- `evaluator(problem, weights)`: a function that returns E and its gradient at `weights`.
  `flat_gradient`, where the module has it, brings that gradient into fastbp's order.
- `bbp_batch(problem, starts)`: a function that trains one hidden layer by BBP from each row of
  `starts`, and returns the epochs of each trial, or FAILED.
- `solvers(problem, starts)`: pairs of a method's name and a function that returns how many of those
  starts it takes to the goal.

Peers are spared all that fastbp is timed for besides: drawing the starts, checking the input,
converting layouts and keeping the best weights. Output units are linear.
"""

import importlib
from itertools import pairwise
from types import ModuleType

import numpy as np

FIRST_RATE = 0.01
MAX_GROWTH = 2.0
FAILED = -1


def load_peers(*names: str) -> tuple[dict[str, ModuleType], dict[str, str]]:
    """The modules of the peers that are installed, and why each other one is not."""
    found, missing = {}, {}
    for name in names:
        try:
            found[name] = importlib.import_module(f"bench.peers.with_{name.lower()}")
        except ImportError as error:
            missing[name] = f"not installed ({error})"
    return found, missing


def split_layers(sizes, weights):
    """Views of flat weights (on the last axis) as one [units, inputs + 1] matrix a layer."""
    layers, start = [], 0
    for inputs, units in pairwise(sizes):
        stop = start + units * (inputs + 1)
        layers.append(weights[..., start:stop].reshape(*weights.shape[:-1], units, inputs + 1))
        start = stop
    return layers


def split_trials(problem, starts, values):
    """The starts in groups that fit in cache: about `values` weights, or activations, each."""
    per_trial = max(starts.shape[1], problem.network.sizes[1] * len(problem.X))
    return np.array_split(starts, -(-len(starts) * per_trial // values))


def with_ones(X):
    """X with a last column of ones, which carries the biases through a matrix product."""
    return np.column_stack([X, np.ones(len(X))])
