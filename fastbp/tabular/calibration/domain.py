"""Finding where a dataset's rows lie."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from fastbp._checks import Floats
from fastbp.data.checks import checked_sizes
from fastbp.data.dataset import Dataset
from fastbp.data.encoding import Kind
from fastbp.model.domain import (
    GREATEST,
    LEAST,
    WAS_MISSING,
    Domain,
    category_places,
    ellipsoid_cells,
    squared_radii,
)
from fastbp.preprocessing.outliers import LEAST_RATIO, find_outliers
from fastbp.preprocessing.transforms import coarsened

# The ends of a range are coarsened to this share of it.
_RESOLUTION = 1 / 2048
# An ellipsoid takes so many rows, and so many for each of its numbers.
_FEWEST_ROWS = 100
_ROWS_FOR_A_NUMBER = 10
# It reaches this many times as far as any training row.
_FARTHEST = 1.5
# The share of a variance that is left across columns that are proportional.
_THINNEST = 1e-4
_SAMPLED_ROWS = 5000
_BLOCK_VALUES = 1_000_000


def domain_of(dataset: Dataset) -> Domain:
    """The domain of its rows. An outlying input does not stretch it."""
    columns = dataset.columns
    encoding = columns.encoding
    domain = Domain.blank(encoding)
    for cells in dataset.cell_blocks(_BLOCK_VALUES):
        domain.ranges[np.isnan(cells).any(axis=0), WAS_MISSING] = 1
        if len(domain.seen):
            places, known = category_places(encoding, cells)
            domain.seen[places[known]] = True
    least, greatest = _ranges_without_outliers(dataset)
    domain.ranges[:, [LEAST, GREATEST]] = widened(least, greatest).T
    if columns.subjects is not None:  # a new subject is as expected as a known one
        subjects = len(columns.categories[columns.subjects])
        domain.ranges[columns.sources.index(columns.subjects)] = -1, subjects, 1

    numbers = ellipsoid_cells(encoding)
    varies = greatest - least > 1e-200
    usable = np.flatnonzero((varies & (domain.ranges[:, WAS_MISSING] == 0))[numbers])
    if len(dataset) >= _FEWEST_ROWS and 1 < len(usable) <= len(dataset) / _ROWS_FOR_A_NUMBER:
        cells_used = numbers[usable]
        ellipsoid = _ellipsoid(dataset, cells_used, least[cells_used], greatest[cells_used])
        domain.ellipsoid[usable, : ellipsoid.shape[1]] = ellipsoid
    return domain


def ranges_of(dataset: Dataset) -> Floats:
    """The least and the greatest value of each cell, as ``(2, cells)``; ∞ and −∞ if it has none."""
    least = np.full(dataset.table.shape[1], np.inf)
    greatest = -least
    for cells in dataset.cell_blocks(_BLOCK_VALUES):
        np.fmin(least, np.fmin.reduce(cells), out=least)
        np.fmax(greatest, np.fmax.reduce(cells), out=greatest)
    ranges = np.array([least, greatest])
    checked_sizes(ranges[:, least <= greatest])  # of the rows that were held out, too
    return ranges


def widened(least: Floats, greatest: Floats, share: float = 0.0) -> Floats:
    """Those ranges, as ``(2, cells)``, wider by that share on each side, and with coarse ends."""
    width = np.maximum(greatest - least, 0)
    resolution = _RESOLUTION * width
    margin = share * width + resolution
    return coarsened([least - margin, greatest + margin], resolution)


def _ranges_without_outliers(dataset: Dataset) -> Floats:
    """As `ranges_of`, for the values that are no outliers."""
    ranges = ranges_of(dataset)
    numbers = dataset.columns.encoding.cells_of(Kind.NUMBER)
    # Only a column that reaches far past its deciles can have any, and that is quick to see.
    ordered = np.sort(dataset.sample(_SAMPLED_ROWS, _BLOCK_VALUES).rows.X[:, numbers], axis=0)
    places = np.outer([0.1, 0.5, 0.9], (~np.isnan(ordered)).sum(axis=0)).astype(np.intp)
    low, median, high = ordered[places, np.arange(len(numbers))]
    reach = abs(ranges[:, numbers] - median).max(axis=0)
    for cell in numbers[reach / LEAST_RATIO > np.minimum(median - low, high - median)]:
        values = dataset.table[dataset.index, cell]
        values = values[~np.isnan(values)]
        usual = values[~find_outliers(values)]
        ranges[:, cell] = usual.min(), usual.max()
    return ranges


def _ellipsoid(
    dataset: Dataset, cells: NDArray[np.int64], least: Floats, greatest: Floats
) -> Floats:
    """The rows of `Domain.ellipsoid` for those cells, in the shape of their covariance."""
    widths = greatest - least
    sample = dataset.table[dataset.index[:: 1 + len(dataset) // _SAMPLED_ROWS]]
    values = sample[:, cells].clip(least, greatest)
    centre = values.mean(axis=0)
    values = (values - centre) / widths
    covariance = np.einsum("ij,ik->jk", values, values) / len(values)
    covariance += np.diag(_THINNEST * np.maximum(covariance.diagonal(), _THINNEST))
    # Rounded, since the last bits differ between builds of LAPACK.
    axes = np.linalg.inv(np.linalg.cholesky(covariance)).T.round(6)
    ellipsoid = np.column_stack([centre, axes / widths[:, None]])
    farthest = max(
        squared_radii(ellipsoid, block[:, cells].clip(least, greatest)).max()
        for block in dataset.cell_blocks(_BLOCK_VALUES)
    )
    ellipsoid[:, 1:] /= _FARTHEST * np.sqrt(farthest)
    return ellipsoid
