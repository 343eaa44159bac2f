"""Flat weights as a matrix and biases for each layer, and back."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from fastbp._checks import Floats
from fastbp.engine.records import Layer


def as_pairs(layers: Sequence[Layer], flat: Floats) -> list[tuple[Floats, Floats]]:
    """Copies of each layer's matrix, (..., units, inputs), and biases, (..., units)."""
    pairs = []
    for layer in layers:
        own = flat[..., layer.offset : layer.offset + layer.n_weights]
        block = own.reshape(*flat.shape[:-1], layer.units, layer.columns)
        has_biases = layer.columns > layer.inputs
        biases = block[..., -1].copy() if has_biases else np.zeros(block.shape[:-1])
        pairs.append((block[..., : layer.inputs].copy(), biases))
    return pairs


def as_flat(layers: Sequence[Layer], pairs: Sequence[tuple[ArrayLike, ArrayLike]]) -> Floats:
    """The weights, (..., n_weights). Raises ValueError unless the pairs fit the layers."""
    if len(pairs) != len(layers):
        raise ValueError(
            f"expected a pair (matrix, biases) for each layer: {len(layers)}, not {len(pairs)}"
        )
    blocks = []
    for layer, (matrix, biases) in zip(layers, pairs, strict=True):
        shape = np.shape(matrix)
        if shape[-2:] != (layer.units, layer.inputs):
            raise ValueError(
                f"expected a matrix of {layer.units} units by {layer.inputs} inputs, "
                f"not shape {shape}"
            )
        if np.size(biases) != math.prod(shape[:-1]):
            raise ValueError(f"expected biases of shape {shape[:-1]}, not {np.shape(biases)}")
        block = np.concatenate([matrix, np.reshape(biases, (*shape[:-1], 1))], axis=-1)
        blocks.append(block[..., : layer.columns].reshape(*shape[:-2], layer.n_weights))
    return np.concatenate(blocks, axis=-1)
