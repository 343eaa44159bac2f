"""How well a stream was predicted."""

import numpy as np
from numpy.typing import ArrayLike

from fastbp import _checks


def gain_db(d: ArrayLike, e: ArrayLike) -> float:
    """10·log10(variance of d / mean of e²). It is infinite if either is 0, and NaN if both."""
    targets, errors = _checks.real_array("d", d), _checks.real_array("e", e)
    if targets.shape != errors.shape or targets.size == 0 or targets.ndim == 0:
        raise ValueError(f"d and e need samples of one shape, not {targets.shape}, {errors.shape}")
    unit = max(np.abs(targets).max(), np.abs(errors).max()) or 1  # keeps the squares in range
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = (targets / unit).var(axis=0).mean() / np.mean((errors / unit) ** 2)
        return float(10 * np.log10(ratio))
