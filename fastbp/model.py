"""A trained network that predicts in the user's units, and its file."""

from __future__ import annotations

import os
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from fastbp import _backend
from fastbp._checks import Floats, finite, float_dtype, frozen, real_array
from fastbp.archive import FilePath, read_archive, write_archive
from fastbp.columns import Columns
from fastbp.network import Network
from fastbp.scaling import Scaling
from fastbp.targets import Targets

FORMAT_VERSION = 1
_FLOAT64 = np.dtype(np.float64)


@dataclass(frozen=True, eq=False)
class Preparation:
    """All that stands between a user's table and a network."""

    columns: Columns
    targets: Targets
    inputs: Scaling
    outputs: Scaling

    @classmethod
    def bare(cls, network: Network) -> Preparation:
        n, m = network.n_inputs, network.n_outputs
        return cls(Columns(n), Targets(m), Scaling.identity(n), Scaling.identity(m))

    def check(self, network: Network) -> None:
        """Raise ValueError unless every part fits `network`."""
        columns, targets = self.columns, self.targets
        sides = ((self.inputs, network.n_inputs), (self.outputs, network.n_outputs))
        fits = (
            (columns.n_inputs, targets.n_outputs) == (network.n_inputs, network.n_outputs)
            and all(s.centre.shape == s.scale.shape == (size,) for s, size in sides)
            and all(p.names is None or len(p.names) == p.count for p in (columns, targets))
            and all(0 <= j < columns.count and values for j, values in columns.categories.items())
            and (targets.count == 1 or not targets.flat)
            and (targets.classes is None or len(targets.classes) >= 2)
            and (targets.classes is None or targets.output == network.output)
        )
        if not fits:
            raise ValueError("the columns, labels or scaling do not fit the network")


class Model:
    """A network with its weights, or the average of several such members.

    `weights` is ``(network.n_weights,)``, or ``(members, network.n_weights)``. A model never
    changes, and may be used from many threads at once.
    """

    def __init__(
        self,
        network: Network,
        weights: ArrayLike,
        dtype: DTypeLike = "float64",
        preparation: Preparation | None = None,
    ) -> None:
        self.network = network
        self.dtype = float_dtype(dtype)
        self.weights = frozen(finite("weights", network.shape_weights(weights, several=True)))
        if not len(self.weights):
            raise ValueError("a model needs at least one row of weights")
        self.preparation = preparation or Preparation.bare(network)
        self.preparation.check(network)

        inputs, outputs = self.preparation.inputs, self.preparation.outputs
        self._run = _backend.predictor(
            network,
            self.weights.reshape(-1, network.n_weights),
            self.dtype,
            inputs.centre,
            inputs.divisor,
            outputs.centre,
            outputs.scale,
        ).predict
        # Looked up once here, because predicting one row takes about a microsecond.
        columns, targets = self.preparation.columns, self.preparation.targets
        self._plain_row = None if columns.categories else (network.n_inputs,)
        self._n_outputs = network.n_outputs
        self._classes = targets.classes
        self._binary = targets.flat and targets.output == "logistic"
        self._flat = targets.flat

    @property
    def classes(self) -> NDArray[Any] | None:
        """The labels, in the order of `predict_proba`; None for regression."""
        return self._classes

    @property
    def input_names(self) -> tuple[str, ...] | None:
        return self.preparation.columns.names

    @property
    def target_names(self) -> tuple[str, ...] | None:
        return self.preparation.targets.names

    @property
    def members(self) -> list[Model]:
        """The averaged networks, each as a model of its own."""
        rows = self.weights.reshape(-1, self.network.n_weights)
        return [Model(self.network, row, self.dtype, self.preparation) for row in rows]

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict a value or label for each row of an array or DataFrame.

        A DataFrame's columns are matched by name. The result is shaped like the training targets;
        a bare network gives ``(rows, outputs)``.
        """
        outputs = self.outputs(X)
        if self._classes is not None:
            return self._classes.take(self.preparation.targets.class_indices(outputs))
        return outputs.ravel() if self._flat else outputs

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class, or of 1 in each of several label columns."""
        if self._classes is None:
            raise ValueError("this is a regression model: it has no class probabilities")
        outputs = self.outputs(X)
        return np.hstack([1 - outputs, outputs]) if self._binary else outputs

    def spread(self, X: Any) -> Floats:
        """The members' standard deviation, for each predicted value or probability."""
        if self.weights.size == self.network.n_weights:
            raise ValueError("a spread needs several members: fit with starts=5, for example")
        X = self.preparation.columns.encode(X)  # once, not for each member
        on_numbers = replace(self.preparation, columns=Columns(self.network.n_inputs))
        model = Model(self.network, self.weights, self.dtype, on_numbers)
        mean, members = model.outputs(X), model.members
        spread = np.zeros_like(mean)
        for member in members:
            spread = np.hypot(spread, member.outputs(X) - mean)
        spread /= np.sqrt(len(members) - 1)
        if self._classes is None:
            return spread.ravel() if self._flat else spread
        return np.repeat(spread, 2, axis=1) if self._binary else spread

    def outputs(self, X: Any) -> Floats:
        """The output layer for each row, in the user's units, as ``(rows, outputs)``."""
        if not (
            type(X) is np.ndarray
            and X.dtype is _FLOAT64
            and X.shape[1:] == self._plain_row
            and X.flags.carray
        ):
            X = self.preparation.columns.encode(X)
        outputs = np.empty((len(X), self._n_outputs))
        row = self._run(X, outputs)
        if row >= 0:
            real_array("X", X)
            raise ValueError(f"row {row} of X is so large that its prediction overflows")
        return outputs

    def save(self, path: FilePath) -> None:
        """Write the model to exactly `path`, atomically and without pickle."""
        preparation = self.preparation
        columns, targets = preparation.columns, preparation.targets
        header = {
            "network": asdict(self.network),
            "dtype": self.dtype,
            "columns": {
                "count": columns.count,
                "names": columns.names,
                "categories": columns.categories,
            },
            "targets": {
                "count": targets.count,
                "flat": targets.flat,
                "names": targets.names,
                "classes": None if targets.classes is None else targets.classes.tolist(),
            },
        }
        arrays = {"weights": self.weights}
        for side, scaling in (("input", preparation.inputs), ("output", preparation.outputs)):
            arrays |= {f"{side}_centre": scaling.centre, f"{side}_scale": scaling.scale}
        write_archive(path, "model", FORMAT_VERSION, header, arrays)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.network, self.weights, self.dtype, self.preparation)

    def __repr__(self) -> str:
        members = f", mean of {len(self.weights)}" if self.weights.ndim == 2 else ""
        classes = "" if self._classes is None else f", {len(self._classes)} classes"
        return f"<Model of {self.network}{members}{classes}>"


def load(path: FilePath) -> Model:
    """Read a model that `Model.save` wrote."""
    header, arrays = read_archive(path, "model", FORMAT_VERSION)
    try:
        columns, targets = header["columns"], header["targets"]
        categories = {int(j): tuple(map(str, v)) for j, v in columns["categories"].items()}
        inputs, outputs = (
            Scaling(*(real_array(key, arrays[key]) for key in (f"{side}_centre", f"{side}_scale")))
            for side in ("input", "output")
        )
        preparation = Preparation(
            Columns(int(columns["count"]), _names(columns["names"]), categories),
            Targets(
                int(targets["count"]),
                bool(targets["flat"]),
                _names(targets["names"]),
                _classes(targets["classes"]),
            ),
            inputs,
            outputs,
        )
        return Model(Network(**header["network"]), arrays["weights"], header["dtype"], preparation)
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise ValueError(f"{os.fspath(path)} is a damaged model file: {error}") from error


def _names(names: list[str] | None) -> tuple[str, ...] | None:
    return None if names is None else tuple(map(str, names))


def _classes(labels: list[Any] | None) -> NDArray[Any] | None:
    if labels is None:
        return None
    if all(isinstance(label, int | float) for label in labels):
        return np.array(labels)
    return np.array(_names(labels), dtype=object)
