"""The model file. docs/tables.md describes it."""

import io
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastbp._checks import Floats, real_array
from fastbp.files.archive import read_archive, source_name, write_archive
from fastbp.files.outputs import FilePath
from fastbp.model.columns import Columns
from fastbp.model.network import Network
from fastbp.model.preparation import Preparation
from fastbp.model.scaling import Scaling
from fastbp.model.targets import Targets

FORMAT_VERSION = 1

_Model = TypeVar("_Model")


def write_model(
    destination: FilePath | io.BytesIO,
    network: Network,
    weights: Floats,
    dtype: str,
    preparation: Preparation,
) -> None:
    columns, targets = preparation.columns, preparation.targets
    header = {
        "network": asdict(network),
        "dtype": dtype,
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
            "class_dtype": None if targets.classes is None else _dtype_name(targets.classes),
        },
    }
    arrays = {"weights": weights}
    for side, scaling in (("input", preparation.inputs), ("output", preparation.outputs)):
        arrays |= {f"{side}_centre": scaling.centre, f"{side}_scale": scaling.scale}
    write_archive(destination, "model", FORMAT_VERSION, header, arrays)


def read_model(
    source: FilePath | bytes, build: Callable[[Network, Floats, str, Preparation], _Model]
) -> _Model:
    """What `build` makes of the file's parts. If it refuses them, the file is damaged."""
    header, arrays = read_archive(source, "model", FORMAT_VERSION)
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
                _classes(targets["classes"], targets.get("class_dtype")),
            ),
            inputs,
            outputs,
        )
        return build(Network(**header["network"]), arrays["weights"], header["dtype"], preparation)
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise ValueError(f"{source_name(source)} is a damaged model file: {error}") from error


def _names(names: list[str] | None) -> tuple[str, ...] | None:
    return None if names is None else tuple(map(str, names))


def _dtype_name(classes: NDArray[Any]) -> str:
    return "str" if classes.dtype.kind == "U" else classes.dtype.name


def _classes(labels: list[Any] | None, dtype: str | None) -> NDArray[Any] | None:
    if labels is None:
        return None
    if not all(isinstance(label, int | float) for label in labels):
        return np.array(_names(labels), str if dtype == "str" else object)
    if dtype is not None and np.dtype(dtype).kind not in "biuf":
        raise ValueError(f"numbered classes cannot be of type {dtype}")
    return np.array(labels, dtype)
