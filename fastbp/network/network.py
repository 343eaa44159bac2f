"""The shape of a feed-forward network."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from numpy.typing import ArrayLike, NDArray

from fastbp import _checks, limits
from fastbp._checks import Floats
from fastbp._pickles import public
from fastbp.engine.records import Layer
from fastbp.network.activations import ACTIVATIONS, UNITS, OutputName, UnitName

if TYPE_CHECKING:
    from fastbp.network.passes import Passes

DtypeName = Literal["float64", "float32"]


@public
@dataclass(frozen=True)
class Network:
    """A fully connected network's shape. It holds no weights.

    `sizes` runs from the inputs to the outputs. `hidden` is "tanh", "logistic", "relu", "silu" or
    "linear"; `output` may also be "softmax". Flat weights run layer by layer and unit by unit:
    a unit's input weights, then its bias.
    """

    sizes: Sequence[int]
    hidden: UnitName = "tanh"
    output: OutputName = "linear"
    bias: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.sizes, Iterable):
            raise TypeError(f"sizes must be a list such as [2, 3, 1], not {self.sizes!r}")
        sizes = tuple(itertools.islice(self.sizes, limits.MAX_LAYERS + 2))
        if not 2 <= len(sizes) <= limits.MAX_LAYERS + 1:
            raise ValueError(f"sizes must give the inputs and 1 to {limits.MAX_LAYERS} layers")
        vars(self).update(
            sizes=tuple(_checks.whole_number("a size", n, 1, limits.MAX_UNITS) for n in sizes),
            hidden=_checks.choice("hidden activation", self.hidden, UNITS),
            output=_checks.choice("output activation", self.output, ACTIVATIONS),
            bias=_checks.flag("bias", self.bias),
        )
        if self.output == "softmax" and self.n_outputs < 2:
            raise ValueError("a softmax output needs two units or more; use logistic for one")
        _checks.whole_number("the number of weights", self.n_weights, 1, limits.MAX_WEIGHTS)

    def __getstate__(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        return "-".join(map(str, self.sizes))

    @property
    def n_inputs(self) -> int:
        return self.sizes[0]

    @property
    def n_outputs(self) -> int:
        return self.sizes[-1]

    @cached_property
    def n_weights(self) -> int:
        return sum(layer.n_weights for layer in self.layers)

    @cached_property
    def layers(self) -> tuple[Layer, ...]:
        activations = [self.hidden] * (len(self.sizes) - 2) + [self.output]
        layers = []
        offset = 0
        for (inputs, units), name in zip(itertools.pairwise(self.sizes), activations, strict=True):
            layers.append(Layer(inputs, units, name, offset, inputs + self.bias))
            offset += layers[-1].n_weights
        return tuple(layers)

    @cached_property
    def passes(self) -> Passes:
        """The network's counterpart in the engine, which training does not load."""
        from fastbp.network.passes import Passes

        return Passes(self.layers, str(self))

    def forward(
        self,
        weights: ArrayLike,
        X: ArrayLike,
        *,
        out: NDArray[Any] | None = None,
        threads: int | None = None,
    ) -> NDArray[Any]:
        """The outputs, (rows, outputs), with a first axis over networks if either argument has one.

        weights: (n_weights,), or (nets, n_weights).
        X: (rows, inputs) for all networks, or (nets, rows, inputs). A vector is one row, and its
            outputs have no axis over rows.
        The work is done in float32 if both are arrays of that type, and else in float64.
        """
        return self.passes.forward(weights, X, out, threads)

    def vjp(
        self,
        weights: ArrayLike,
        X: ArrayLike,
        cotangent: ArrayLike,
        *,
        out: NDArray[Any] | None = None,
        threads: int | None = None,
    ) -> NDArray[Any]:
        """The gradient of `sum(cotangent * forward(weights, X))` by `weights`, shaped like them."""
        return self.passes.vjp(weights, X, cotangent, out, threads)

    def check_weights(self, weights: ArrayLike) -> Floats:
        """`weights` as a finite vector for this network."""
        return _checks.finite("weights", self.shape_weights(weights))

    def shape_weights(
        self, weights: ArrayLike, *, several: bool = False, name: str = "weights"
    ) -> Floats:
        """`weights` as a vector for this network or, if `several`, also rows of them."""
        array = _checks.float_array(name, weights)
        if array.shape[-1:] != (self.n_weights,) or array.ndim > (2 if several else 1):
            given = "" if name == "weights" else f"{name} of "
            raise ValueError(
                f"a {self} network has {self.n_weights} weights; got {given}shape {array.shape}"
            )
        return array

    def unflatten(self, weights: ArrayLike) -> list[tuple[Floats, Floats]]:
        """Each layer's matrix (units by inputs) and biases, which are zeros if it has none.

        Given a row of weights for each of many networks, each array has a first axis over them.
        """
        from fastbp.network.matrices import as_pairs

        flat = _checks.finite("weights", self.shape_weights(weights, several=True))
        return as_pairs(self.layers, flat)

    def flatten(self, pairs: Iterable[tuple[ArrayLike, ArrayLike]]) -> Floats:
        """The inverse of `unflatten`. A network without biases ignores those given."""
        from fastbp.network.matrices import as_flat

        flat = self.shape_weights(as_flat(self.layers, list(pairs)), several=True)
        return _checks.finite("weights", flat)
