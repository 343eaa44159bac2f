"""Checks on a stream's arrays, which are converted a block at a time and never copied whole."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastbp import _checks, limits
from fastbp.online.state import Array


def as_samples(name: str, values: ArrayLike, columns: int) -> Array:
    """`values` as numbers of shape (samples, columns), or (samples,) for one column."""
    values = _as_real_numbers(name, values)
    if values.shape[1:] != (columns,) and (values.ndim, columns) != (1, 1):
        wanted = "(samples,)" if columns == 1 else f"(samples, {columns})"
        raise ValueError(f"{name} must have shape {wanted}, not {values.shape}")
    return values


def as_signals(name: str, values: ArrayLike) -> Array:
    """Real or complex numbers, with a row for each sample and up to two axes more."""
    _checks.check_length(name, values)
    is_complex = not np.ma.is_masked(values) and np.iscomplexobj(values)
    signals = np.asarray(values) if is_complex else _as_real_numbers(name, values)
    if not 1 <= signals.ndim <= 3 or 0 in signals.shape[1:]:
        raise ValueError(f"{name} must have shape (samples,), not {signals.shape}")
    return signals


def _as_real_numbers(name: str, values: ArrayLike) -> Array:
    if not np.ma.is_masked(values) and hasattr(values, "__array__"):
        values = np.asarray(values)
    if not (type(values) is np.ndarray and values.dtype.kind in "biuf"):
        values = _checks.real_array(name, values)
    if values.ndim:
        _checks.whole_number(f"the number of samples in {name}", len(values), 0, limits.MAX_ROWS)
    return values


def converted(values: Array, dtype: DTypeLike) -> Array:
    """A form that the engine reads. What is too large for `dtype` becomes infinite."""
    flags = values.flags
    if values.dtype == dtype and flags.c_contiguous and flags.aligned:
        return values
    if values.dtype.kind != "f":  # no integer overflows, and `errstate` costs a microsecond
        return values.astype(dtype, order="C")
    with np.errstate(over="ignore"):
        return values.astype(dtype, order="C")


def require_finite(name: str, values: Array, part: slice, dtype: str) -> None:
    """Raise an error that names the first sample of `part` that is not finite in `dtype`."""
    finite = np.isfinite(converted(values[part], dtype))
    if np.count_nonzero(finite) < finite.size:  # quicker than `all` on a short block
        position = np.argwhere(~finite)[0]
        position[0] += part.start
        value = values[tuple(position)]
        fault = f"too large for {dtype}" if np.isfinite(value) else "infinite"
        raise ValueError(
            f"sample {position[0]}: {name}{position.tolist()} is "
            f"{'NaN' if np.isnan(value) else fault}"
        )
