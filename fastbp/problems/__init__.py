"""The named problems: the paper's four, and the suite of twenty.

Each takes `Problem`'s keyword arguments, to change its goal, dtype and so on.
"""

from fastbp.problems.generated import (
    bumps,
    chirp,
    deep_relu,
    deep_tanh,
    encoder4,
    encoder8,
    encoder12,
    large_targets,
    multiplexer,
    noisy_disc,
    noisy_quadrants,
    noisy_sine,
    noisy_surface,
    parity4,
    parity5,
    parity6,
    runge,
    spirals,
    tight_spirals,
    uneven_inputs,
)
from fastbp.problems.published import font, parity, sincos, xor
from fastbp.problems.registry import GROUPS, PROBLEMS, expand_groups, resolve_problem

__all__ = [
    "GROUPS",
    "PROBLEMS",
    "bumps",
    "chirp",
    "deep_relu",
    "deep_tanh",
    "encoder4",
    "encoder8",
    "encoder12",
    "expand_groups",
    "font",
    "large_targets",
    "multiplexer",
    "noisy_disc",
    "noisy_quadrants",
    "noisy_sine",
    "noisy_surface",
    "parity",
    "parity4",
    "parity5",
    "parity6",
    "resolve_problem",
    "runge",
    "sincos",
    "spirals",
    "tight_spirals",
    "uneven_inputs",
    "xor",
]
