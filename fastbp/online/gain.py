"""How well a stream was predicted."""

import math

import numpy as np
from numpy.typing import ArrayLike

from fastbp import _checks
from fastbp._checks import Floats


def gain_db(d: ArrayLike, e: ArrayLike) -> float:
    """10·log10(variance of d / mean of e²). It is infinite if either is 0, and NaN if both."""
    if np.iscomplexobj(d) or np.iscomplexobj(e):
        d, e = (np.stack([np.real(each), np.imag(each)], axis=-1) for each in (d, e))
    targets, errors = _checks.real_array("d", d), _checks.real_array("e", e)
    if targets.shape != errors.shape or targets.size == 0 or targets.ndim == 0:
        raise ValueError(f"d and e need samples of one shape, not {targets.shape}, {errors.shape}")
    sums = _Sums()
    sums.add(targets, errors)
    return sums.gain_db()


class Gains:
    """`gain_db` over a whole stream and over its second half, as its blocks go by."""

    def __init__(self, length: int) -> None:
        self._half, self._whole, self._later = length // 2, _Sums(), _Sums()

    def add(self, d: Floats, e: Floats) -> None:
        first = max(self._half - self._whole.count, 0)
        self._whole.add(d, e)
        if first < len(d):
            self._later.add(d[first:], e[first:])

    @property
    def whole(self) -> float:
        return self._whole.gain_db()

    @property
    def second_half(self) -> float:
        return self._later.gain_db()


class _Sums:
    """Roots of sums of squares, which cannot overflow where the squares would."""

    def __init__(self) -> None:
        self.count, self._mean = 0, np.zeros(())
        self._deviations = self._errors = 0.0

    def add(self, d: Floats, e: Floats) -> None:
        mean, total = d[0] + (d - d[0]).mean(axis=0), self.count + len(d)
        between = _norm(np.asarray(mean - self._mean)) * math.sqrt(self.count * len(d) / total)
        self._deviations = math.hypot(self._deviations, _norm(d - mean), between)
        self._errors = math.hypot(self._errors, _norm(e))
        self._mean, self.count = self._mean + (mean - self._mean) * (len(d) / total), total

    def gain_db(self) -> float:
        with np.errstate(divide="ignore", invalid="ignore"):
            return float(20 * (np.log10(self._deviations) - np.log10(self._errors)))


def _norm(values: Floats) -> float:
    unit = float(np.abs(values).max()) or 1.0
    return unit * math.sqrt(np.square(values / unit).sum())
