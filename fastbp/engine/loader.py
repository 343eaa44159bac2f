"""Finds the compiled engine for this CPU. No other module imports compiled code."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import os
from typing import Any

_PACKAGE = "fastbp.engine.builds"
_SUFFIXES = {"float64": "f64", "float32": "f32"}


@functools.cache
def available_isas() -> tuple[str, ...]:
    """The instruction sets that are built and that this CPU runs, fastest first."""
    try:
        from fastbp.engine.builds import cpu
    except ImportError as error:
        raise ImportError(
            f"the engine is not built in {os.path.dirname(__file__)}. In a checkout, run "
            "`pip install -e .`; to use an installed copy, start Python in another folder."
        ) from error
    return tuple(
        name for name in cpu.supported_isas() if importlib.util.find_spec(f"{_PACKAGE}.{name}_f64")
    )


def isa() -> str:
    """The instruction set in use: the fastest, unless the variable FASTBP_TARGET names another."""
    available = available_isas()
    forced = os.environ.get("FASTBP_TARGET", "").lower()
    if forced and forced not in available:
        raise ValueError(f"FASTBP_TARGET is {forced!r}; this machine runs {', '.join(available)}")
    return forced or available[0]


def engine(dtype: str = "float64") -> Any:
    """The compiled module, which fastbp/engine/interface.pyi describes."""
    return _load(isa(), dtype)


@functools.cache
def _load(name: str, dtype: str) -> Any:
    return importlib.import_module(f"{_PACKAGE}.{name}_{_SUFFIXES[dtype]}")


def arithmetic() -> str:
    """Builds of the same arithmetic give the same bits."""
    return "with FMA" if engine().fused else "without FMA"
