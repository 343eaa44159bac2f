"""Validation of arguments. Each function returns its value in a standard form, or says why not."""

import math
import numbers
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from fastbp import limits

Floats: TypeAlias = NDArray[np.float64]


def real_array(name: str, values: ArrayLike) -> Floats:
    """A `float_array` whose values are finite."""
    return finite(name, float_array(name, values))


def float_array(name: str, values: ArrayLike) -> Floats:
    """A C-contiguous float64 array. It may be the caller's own: do not write to it."""
    if hasattr(values, "mask") and np.ma.is_masked(values):
        raise ValueError(f"{name} has masked values")
    if type(values) is not np.ndarray:
        check_length(name, values)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    check_count(name, array.size)
    if array.dtype.kind not in "biufO":
        kind = "text" if array.dtype.kind in "SU" else array.dtype.name
        raise TypeError(f"{name} must hold real numbers, not {kind}")
    try:
        return array.astype(np.float64, order="C", copy=not array.flags.aligned)
    except (TypeError, ValueError, OverflowError) as error:
        is_opaque = isinstance(error, TypeError) and not array.ndim  # NumPy takes a set as one item
        fault = f", not {type(values).__name__}" if is_opaque else f": {error}"
        raise TypeError(f"{name} must be a list or a dense array of real numbers{fault}") from None


def check_count(name: str, values: int) -> None:
    if values > limits.MAX_VALUES:
        raise ValueError(f"{name} has {values:,} values; the limit is {limits.MAX_VALUES:,}")


def check_length(name: str, values: Any) -> None:
    """Before NumPy unfolds a range, or a list that repeats one long row."""
    count = 1
    while isinstance(values, list | tuple | range) and values and count <= limits.MAX_VALUES:
        count, values = count * len(values), None if values[0] is values else values[0]
    check_count(name, count * math.prod(getattr(values, "shape", ())))


def finite(name: str, floats: Floats) -> Floats:
    if np.count_nonzero(np.isfinite(floats)) < floats.size:  # quicker than `all` on small arrays
        position = np.argwhere(~np.isfinite(floats))[0]
        what = "NaN" if np.isnan(floats[tuple(position)]) else "infinite"
        raise ValueError(f"{name}{position.tolist() or ''} is {what}")
    return floats


def whole_number(name: str, value: Any, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not low <= int(value) <= high:
        raise ValueError(f"{name} must be from {low:,} to {high:,}, not {value:,}")
    return int(value)


def real_number(
    name: str,
    value: Any,
    *,
    above: float | None = None,
    at_least: float | None = None,
    below: float | None = None,
    at_most: float | None = None,
) -> float:
    """A finite float within the bounds given."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    number = float(value)
    if not math.isfinite(number):
        raise ValueError(f"{name} must be finite, not {number}")
    for words, bound, holds in (
        ("above", above, number.__gt__),
        ("at least", at_least, number.__ge__),
        ("below", below, number.__lt__),
        ("at most", at_most, number.__le__),
    ):
        if bound is not None and not holds(bound):
            raise ValueError(f"{name} must be {words} {bound:g}, not {number:g}")
    return number


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def instance(name: str, value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be a fastbp.{kind.__name__}, not {type(value).__name__}")


def choice(name: str, value: Any, options: Iterable[str]) -> str:
    """One of `options`, in whatever letter case it was given."""
    if not isinstance(value, str) or value.lower() not in options:
        raise ValueError(f"unknown {name} {value!r}; choose from {', '.join(options)}")
    return value.lower()


def seed_value(seed: Any) -> int:
    return whole_number("seed", seed, 0, 2**64 - 1)


def float_dtype(dtype: DTypeLike) -> str:
    name = dtype if isinstance(dtype, str) else np.dtype(dtype).name
    return choice("dtype", name, ("float64", "float32"))


def frozen(array: Floats) -> Floats:
    """A read-only copy, which the caller's later changes cannot reach."""
    copy = array.copy()
    copy.flags.writeable = False
    return copy
