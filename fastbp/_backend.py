"""Finds the compiled engine for this CPU. No other module imports compiled code."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import os
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from fastbp.network import Network

if TYPE_CHECKING:
    from fastbp.engine.interface import Predictor

_PACKAGE = "fastbp.engine.targets"
_SUFFIXES = {"float64": "f64", "float32": "f32"}


@functools.cache
def available_targets() -> tuple[str, ...]:
    """The targets that are built and that this CPU runs, fastest first."""
    try:
        from fastbp.engine.targets import cpu
    except ImportError as error:
        raise ImportError(
            f"the engine is not built in {os.path.dirname(__file__)}. In a checkout, run "
            "`pip install -e .`; to use an installed copy, start Python in another folder."
        ) from error
    return tuple(
        name
        for name in cpu.supported_targets()
        if importlib.util.find_spec(f"{_PACKAGE}.{name}_f64")
    )


def target() -> str:
    """The target in use: the fastest, unless the variable FASTBP_TARGET names another."""
    available = available_targets()
    forced = os.environ.get("FASTBP_TARGET", "").lower()
    if forced and forced not in available:
        raise ValueError(f"FASTBP_TARGET is {forced!r}; this machine runs {', '.join(available)}")
    return forced or available[0]


def engine(dtype: str = "float64") -> Any:
    """The compiled module, which fastbp/engine/interface.pyi describes."""
    return _load(target(), dtype)


@functools.cache
def _load(name: str, dtype: str) -> Any:
    return importlib.import_module(f"{_PACKAGE}.{name}_{_SUFFIXES[dtype]}")


def arithmetic() -> str:
    """Targets of the same arithmetic give the same bits."""
    return "with FMA" if engine().fused else "without FMA"


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def predictor(
    network: Network,
    weights: ArrayLike,
    dtype: str,
    input_centre: ArrayLike,
    input_scale: ArrayLike,
    output_centre: ArrayLike,
    output_scale: ArrayLike,
) -> Predictor:
    """The mean of one network for each row of `weights`, between two changes of units."""
    arrays = (weights, input_centre, input_scale, output_centre, output_scale)
    made: Predictor = engine(dtype).Predictor(
        network, *(np.array(array, np.float64, order="C") for array in arrays)
    )
    return made
