"""What a learner remembers, as named arrays that are the same on every target.

Each array holds a part of the current state, and then that of the state shelved during a pause.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastbp import _checks
from fastbp._checks import Floats
from fastbp.network import Network
from fastbp.scaling import Scaling, in_user_units

Array: TypeAlias = NDArray[Any]
State: TypeAlias = dict[str, Array]

_GUARDS = 12  # the fields of `Guards` in fastbp/engine/online/guards.pxd
_SCALING = 8  # the rows of `Scaling` in scaling.pxd: the centre, four sizes, and what is gathered


def _shapes(network: Network) -> dict[str, tuple[int, ...]]:
    return {
        "weights": (2, network.n_weights),
        "guards": (2, _GUARDS),
        "probe": (2, 2, network.n_inputs),
        "input_scaling": (2, _SCALING, network.n_inputs),
        "target_scaling": (2, _SCALING, network.n_outputs),
    }


def blank_state(network: Network, dtype: str) -> State:
    return {name: np.zeros(shape, dtype) for name, shape in _shapes(network).items()}


def check_state(state: Mapping[str, Array], network: Network, dtype: str) -> None:
    for name, shape in _shapes(network).items():
        check_part(name, state[name], shape, dtype)
    sizes = state["guards"], state["input_scaling"][:, 1:5], state["target_scaling"][:, 1:5]
    if any((part < 0).any() for part in sizes):
        raise ValueError("a level or a spread is negative")


def check_part(name: str, values: Array, shape: tuple[int, ...], dtype: str) -> None:
    if values.shape != shape or values.dtype != dtype:
        raise ValueError(f"{name} is not a {dtype} array of shape {shape}")
    _checks.real_array(name, values)


def starting_weights(network: Network, seed: int, trial: int) -> Floats:
    """Zeros without hidden layers. Otherwise Glorot's, halved in the output layer.

    Hidden biases come from U(−1, 1): zeros would make a tanh network an odd function, which it is
    slow to leave.
    """
    if len(network.layers) == 1:
        return np.zeros(network.n_weights)
    random = np.random.Generator(np.random.Philox(key=seed | trial << 64))
    pairs = []
    for layer in network.layers:
        drawn = 2 * random.random((layer.units, layer.inputs + 1)) - 1
        matrix = drawn[:, :-1] * math.sqrt(6 / (layer.inputs + layer.units))
        is_hidden = layer is not network.layers[-1]
        pairs.append((matrix, drawn[:, -1]) if is_hidden else (matrix / 2, np.zeros(layer.units)))
    return network.flatten(pairs)


def weights_in_user_units(state: State, network: Network) -> Floats:
    """The weights of a standardising learner, with its scaling folded in."""
    inputs, targets = (Scaling(*state[f"{side}_scaling"][0, :2]) for side in ("input", "target"))
    layers = network.unflatten(state["weights"][0])
    outputs = targets if network.output == "linear" else None
    return network.flatten(in_user_units(layers, inputs, outputs))
