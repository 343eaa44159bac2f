"""What a fit leaves with a model to tell how far to trust it: its domain and its intervals."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastbp._checks import Floats, real_number
from fastbp.data.groups import Which
from fastbp.files.names import listing
from fastbp.model.domain import Domain
from fastbp.model.intervals import ROWS, SOURCE, WEIGHT, Intervals
from fastbp.preprocessing.preprocessor import Preprocessor

# Of its arrays in a model file.
UNCERTAINTY_NAMES = (*Domain._fields, *(f"interval_{name}" for name in Intervals._fields))
# About how many values are worked on at once.
_BLOCK_VALUES = 1_000_000
_ONLY_FITS = "that takes a model from `fit` or `fit_many`, of release 0.4.0 or later"


class Uncertainty(NamedTuple):
    """The arrays of many models have a first axis over them."""

    domain: Domain
    intervals: Intervals

    @classmethod
    def blank(cls, preprocessor: Preprocessor) -> Uncertainty:
        """Zeros, in the shapes that a model with this preprocessor needs."""
        domain = Domain.blank(preprocessor.columns.encoding)
        return cls(domain, Intervals.blank(preprocessor.targets))

    @classmethod
    def of_arrays(cls, arrays: Sequence[NDArray[Any]]) -> Uncertainty:
        """The inverse of `arrays`."""
        count = len(Domain._fields)
        return cls(Domain(*arrays[:count]), Intervals.of_arrays(arrays[count:]))

    @property
    def arrays(self) -> tuple[NDArray[Any], ...]:
        """Those that a file holds, in the order of `UNCERTAINTY_NAMES`."""
        return *self.domain, *self.intervals

    def take(self, models: Any) -> Uncertainty:
        """That of one or some of many models."""
        return self.of_arrays([array[models] for array in self.arrays])

    def reaches(self, level: float) -> bool:
        """Whether one regression held out enough rows for intervals of that level."""
        return bool(_reaches(self.intervals.sizes[0, ROWS], level))

    def check(self, preprocessor: Preprocessor) -> None:
        """Raise ValueError unless every part fits. The preprocessor may be that of many models."""
        models = preprocessor.link.shape[:-2]
        expected = [((*models, *a.shape), a.dtype) for a in self.blank(preprocessor).arrays]
        if [(array.shape, array.dtype) for array in self.arrays] == expected:
            sizes, terms, scores = self.intervals
            sources = terms[..., SOURCE]
            must_be_finite = self.domain.ellipsoid, sizes, terms[..., WEIGHT], scores
            if (
                ((sources >= 0) & (sources <= preprocessor.encoding.n_cells)).all()
                and all(np.isfinite(array).all() for array in must_be_finite)
                and not np.isnan(self.domain.ranges).any()
            ):
                return
        raise ValueError("the ranges or intervals do not fit the columns and targets")


def outside(
    uncertainty: Uncertainty | None, preprocessor: Preprocessor, cells: Floats, which: Which = None
) -> NDArray[np.bool_]:
    """For each row, whether it lies outside its model's domain."""
    if uncertainty is None:
        raise ValueError(f"this model does not know where its training rows lay: {_ONLY_FITS}")
    found = np.empty(len(cells), bool)
    for rows, domain in _blocks(uncertainty.domain, len(cells), cells.shape[1], which):
        found[rows] = domain.excludes(preprocessor.columns.encoding, cells[rows])
    return found


def interval(
    uncertainty: Uncertainty | None,
    preprocessor: Preprocessor,
    cells: Floats,
    outputs: Floats,
    level: float,
) -> tuple[Floats, Floats]:
    """The low and high ends for one model's `outputs`, shaped like predictions."""
    intervals = _checked_intervals(uncertainty, preprocessor, level)
    count = int(intervals.sizes[0, ROWS])
    if not count:
        raise ValueError(
            "this model has no calibration for intervals, since its fit held no rows out: "
            "that takes more rows, and no penalty= unless with validation="
        )
    if not _reaches(count, level):
        raise ValueError(
            f"this model was calibrated on {count:,} distinct rows, too few for a level of "
            f"{level:g}: the most is {count}/{count + 1}"
        )
    low, high = _ends(intervals, preprocessor.link, cells, outputs, level, None)
    return preprocessor.targets.predictions(low), preprocessor.targets.predictions(high)


def interval_of_each(
    uncertainty: Uncertainty | None,
    preprocessor: Preprocessor,
    cells: Floats,
    outputs: Floats,
    level: float,
    which: NDArray[np.int64],
    labels: Sequence[Any],
) -> tuple[Floats, Floats]:
    """As `interval`, for each row's own model. One with too few rows gives NaN, and a warning."""
    intervals = _checked_intervals(uncertainty, preprocessor, level)
    served = _reaches(intervals.sizes[which, 0, ROWS], level)
    ends = np.full((2, *outputs.shape), np.nan)
    ends[:, served] = _ends(
        intervals, preprocessor.link, cells[served], outputs[served], level, which[served]
    )
    if not served.all():
        small = [labels[k] for k in np.unique(which[~served])]
        warnings.warn(
            f"no interval for {np.count_nonzero(~served):,} of {len(served):,} rows, whose groups "
            f"were calibrated on too few rows for a level of {level:g}: {listing(small, 5)}",
            stacklevel=3,
        )
    return preprocessor.targets.predictions(ends[0]), preprocessor.targets.predictions(ends[1])


def _checked_intervals(
    uncertainty: Uncertainty | None, preprocessor: Preprocessor, level: float
) -> Intervals:
    """The intervals, or an error that says why a model has none."""
    real_number("level", level, above=0, below=1)
    if preprocessor.targets.classes is not None:
        raise ValueError("intervals are for regression; for classes, use the probabilities")
    if uncertainty is None:
        raise ValueError(f"this model has no calibration for intervals: {_ONLY_FITS}")
    return uncertainty.intervals


def _reaches(rows: Any, level: float) -> Any:
    """Whether so many held-out rows can give that level.

    The chance that a new row is missed by more than all of n others is 1 in n + 1.
    """
    return (rows > 0) & ((rows + 1) * (1 - level) >= 1 - 1e-9)


def _ends(
    intervals: Intervals, link: Floats, cells: Floats, outputs: Floats, level: float, which: Which
) -> Floats:
    """`Intervals.around`, a block of rows at a time."""
    ends = np.empty((2, *outputs.shape))
    for rows, own in _blocks(intervals, len(cells), cells.shape[1] + outputs.shape[1], which):
        own_link = link if which is None else link[which[rows]]
        ends[0, rows], ends[1, rows] = own.around(
            outputs[rows], cells[rows], own_link, float(level)
        )
    return ends


def _blocks(part: Any, n_rows: int, width: int, which: Which) -> Iterator[tuple[slice, Any]]:
    """Some rows at a time, with the `Domain` or `Intervals` of the model, or of each row's."""
    values_of_a_model = 0 if which is None else sum(array[0].size for array in part)
    count = 1 + _BLOCK_VALUES // (width + values_of_a_model)
    for first in range(0, n_rows, count):
        rows = slice(first, first + count)
        yield rows, part if which is None else part._make(array[which[rows]] for array in part)
