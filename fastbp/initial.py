"""Methods of drawing initial weights."""

import math
from dataclasses import dataclass

import numpy as np

from fastbp import _checks
from fastbp._checks import Floats
from fastbp.network import ACTIVATIONS, Layer, Network

METHODS = ("nguyen-widrow", "glorot", "he")

_NGUYEN_WIDROW_FACTORS = {"tanh": 0.7, "logistic": 2.8}


@dataclass(frozen=True)
class Initialiser:
    """A method of drawing weights, with factors for the first layer and the output layer.

    "nguyen-widrow" spreads the tanh and logistic units over the ranges of their inputs, draws
    linear layers from U(-1, 1), and ReLU layers as "he" does. "glorot" (Glorot and Bengio, 2010)
    and "he" (He et al., 2015) are uniform, with biases drawn like the weights.
    """

    method: str = "nguyen-widrow"
    gain: float = 1.0
    output_gain: float = 1.0

    def __post_init__(self) -> None:
        vars(self).update(
            method=_checks.choice("initial weights", self.method, METHODS),
            gain=_checks.real_number("gain", self.gain, at_least=0, at_most=1e6),
            output_gain=_checks.real_number(
                "output_gain", self.output_gain, at_least=0, at_most=1e6
            ),
        )

    def recipe(self, network: Network, X: Floats, resolution: float) -> Floats:
        """The numbers that the engine draws by. Inputs narrower than `resolution` are constant."""
        parts: list[Floats] = []
        for layer in network.layers:
            first, last = layer is network.layers[0], layer is network.layers[-1]
            spread = self.method == "nguyen-widrow" and layer.activation in _NGUYEN_WIDROW_FACTORS
            size = self._size(layer) * self.gain**first * self.output_gain**last
            ranges = np.tile([1.0, 0.0], layer.inputs)
            if spread and first:
                ranges = _fit_ranges(X.min(axis=0), X.max(axis=0), network.bias, resolution)
            elif spread and network.hidden in _NGUYEN_WIDROW_FACTORS:
                low, high = (np.full(layer.inputs, end) for end in ACTIVATIONS[network.hidden])
                ranges = _fit_ranges(low, high, network.bias, resolution)
            parts += [np.array([spread, size]), ranges]
        return np.concatenate(parts)

    def _size(self, layer: Layer) -> float:
        if self.method == "glorot":
            return math.sqrt(6 / (layer.inputs + layer.units))
        if self.method == "he" or layer.activation == "relu":
            return math.sqrt(6 / layer.inputs)
        if layer.activation in _NGUYEN_WIDROW_FACTORS:
            # Rounded, since the last bit of a power differs between maths libraries.
            root = round(math.pow(layer.units, 1 / layer.inputs), 9)
            return _NGUYEN_WIDROW_FACTORS[layer.activation] * root
        return 1.0


def _fit_ranges(low: Floats, high: Floats, bias: bool, resolution: float) -> Floats:
    """Each input's stretch and centre, in turn, which map its range to [-1, 1]."""
    centre = (low + high) / 2 if bias else np.zeros_like(low)
    reach = np.maximum(high - centre, centre - low)
    constant = reach <= np.maximum(resolution, 1e-12 * np.abs(centre))
    reach[constant] = np.maximum(np.abs(centre[constant]), 1)
    return np.column_stack([1 / reach, centre]).ravel()
