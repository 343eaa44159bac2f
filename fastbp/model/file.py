"""The model file. docs/tables.md describes it."""

import io
import json
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastbp._checks import Floats, real_array
from fastbp.files.archive import read_archive, source_name, write_archive
from fastbp.files.outputs import FilePath
from fastbp.model.columns import Columns
from fastbp.model.groups import Groups
from fastbp.model.network import Network
from fastbp.model.preparation import Preparation
from fastbp.model.scaling import Scaling
from fastbp.model.targets import Targets

# Version 2 added groups. A lone model is still written as version 1, which every release reads.
FORMAT_VERSION = 2


def write_model(
    destination: FilePath | io.BytesIO,
    network: Network,
    weights: Floats,
    dtype: str,
    preparation: Preparation,
    groups: Groups | None = None,
) -> None:
    columns, targets = preparation.columns, preparation.targets
    header: dict[str, Any] = {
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
    arrays: dict[str, NDArray[Any]] = {"weights": weights}
    for side, scaling in (("input", preparation.inputs), ("output", preparation.outputs)):
        arrays |= {f"{side}_centre": scaling.centre, f"{side}_scale": scaling.scale}
    if groups is not None:
        header["by"] = groups.column
        # Not in the header, whose size is limited.
        text = json.dumps({"labels": groups.labels, "failures": list(groups.failures.items())})
        arrays |= {"groups": np.frombuffer(text.encode(), np.uint8)}
        arrays |= {"rows": groups.rows, "penalties": groups.penalties, "scores": groups.scores}
    write_archive(destination, "model", 1 if groups is None else FORMAT_VERSION, header, arrays)


def read_model(source: FilePath | bytes, one: Callable[..., Any], many: Callable[..., Any]) -> Any:
    """What `one` or `many` makes of the file's parts. If it refuses them, the file is damaged."""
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
        parts = Network(**header["network"]), arrays["weights"], header["dtype"], preparation
        if "groups" not in arrays:
            return one(*parts)
        text = json.loads(arrays["groups"].tobytes())
        figures = (arrays[name] for name in ("rows", "penalties", "scores"))
        return many(*parts, Groups(header["by"], text["labels"], dict(text["failures"]), *figures))
    except (
        AttributeError,
        KeyError,
        OverflowError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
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
