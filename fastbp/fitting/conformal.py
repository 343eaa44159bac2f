"""Calibrating prediction intervals on held-out rows. docs/uncertainty.md describes the method."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastbp._checks import Floats
from fastbp.model import link as links
from fastbp.model.encoding import Kind
from fastbp.model.examples import Examples
from fastbp.model.intervals import LADDER, MOST_TERMS, WEIGHT, Intervals, evened, term_values
from fastbp.model.neighbours import evenly
from fastbp.model.preparation import Preparation

_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 100, 2000, 100_000  # from which to learn the terms
_KNOTS = np.array([0.02, 0.25, 0.5, 0.75, 0.98])  # as quantiles
_RAMPS = np.array([(0, 4), (0, 2), (2, 4), (0, 1), (1, 3), (3, 4)])  # between two of those
_COMMON = 15  # rows, of a category or gap that may get a term
_MARGIN = 0.5  # standard errors, beyond those that the luckiest idle term would reach
_LARGEST_MISS = 4.0  # that counts in full, in usual ones
_WIDEST = 4.0  # a term's weight
_SPANS = 30  # of time, each of whose rows count as dependent
_PRIOR_ROWS = 10  # for which the two sides are taken to be alike

Positions = NDArray[np.intp]


def calibrate(
    preparation: Preparation, rows: Examples, unseen: Floats, seen: Floats, loss: str | None
) -> Intervals:
    """From the outputs for held-out `rows`: of networks that had not seen them, and the model's."""
    intervals = Intervals.blank(rows.targets)
    powers = 1 - preparation.link[:, links.LOGGED] / (2 if loss == "poisson" else 1)
    y, clusters = evened(rows.y, powers), _clusters(rows)
    unseen, seen = (evened(preparation.in_user_units(each), powers) for each in (unseen, seen))
    # A model that was cut short misses its own rows by more than the search missed others.
    centres = np.where(abs(y - seen).sum(axis=0) > abs(y - unseen).sum(axis=0), seen, unseen)
    share = rows.weight / rows.weight.sum()
    for j, misses in enumerate((y - centres).T):
        if len(rows) >= _FEWEST_ROWS and misses.any():
            sources = np.column_stack([rows.rows.X, centres[:, j]])
            terms = _terms(rows, sources, abs(misses), clusters)
            intervals.terms[j, : len(terms)] = terms
            logs = (term_values(terms, sources) * terms[:, WEIGHT]).sum(axis=1)
            misses = misses * links.exp(-logs)
        below, above = _sides(misses, share)
        scores = np.maximum(misses / above, misses / -below)
        order = scores.argsort(kind="stable")
        intervals.scores[j] = np.interp(LADDER, share[order].cumsum(), scores[order])
        independent = len(rows) if clusters is None else _worth(order, share, clusters)
        intervals.sizes[j] = powers[j], below, above, len(rows), independent
    return intervals


def _clusters(rows: Examples) -> Positions | None:
    """A number from 0 for each row, shared by those whose misses may go together."""
    if rows.subjects is not None:
        return np.unique(rows.subjects, return_inverse=True)[1]
    if rows.times is not None:
        return np.sort(rows.times).searchsorted(rows.times) * _SPANS // len(rows)
    return None


def _sides(misses: Floats, share: Floats) -> tuple[float, float]:
    """The mean size of the misses below the prediction, and of those above it."""
    sizes, above = share * abs(misses), misses > 0
    prior, mean = _PRIOR_ROWS / len(misses), sizes.sum() or 1e-300
    means = (np.bincount(above, sizes, 2) + prior * mean) / (np.bincount(above, share, 2) + prior)
    return means[0], means[1]


def _worth(order: Positions, share: Floats, clusters: Positions) -> float:
    """How many independent rows would tell the scores' mean rank as well."""
    ranks = (order.argsort() + 0.5) / len(order) - 0.5
    variance = np.square(np.bincount(clusters, share * ranks)).sum()
    return float(np.clip(1 / (12 * variance + 1e-300), len(np.unique(clusters)), len(order)))


def _terms(rows: Examples, sources: Floats, sizes: Floats, clusters: Positions | None) -> Floats:
    """Add the term that best follows the sizes of the misses, for as long as one clearly does."""
    some = evenly(
        min(_MOST_ROWS, max(_MOST_CELLS // sources.shape[1], 2 * _FEWEST_ROWS)), len(rows)
    )
    sources, sizes, share = sources[some], sizes[some], rows.weight[some] / rows.weight[some].sum()
    candidates = _candidates(rows, sources)
    values = term_values(candidates, sources)
    values -= np.einsum("i,ij->j", share, values)
    clear = math.sqrt(2 * math.log(len(candidates) + 1)) + _MARGIN
    chosen: list[int] = []
    weights, excess = np.zeros(0), _excess(sizes, share)
    while len(chosen) < min(MOST_TERMS, len(candidates)):
        parts = values * (share * excess)[:, None]
        if clusters is not None:
            parts = _by_cluster(parts, clusters[some])
        evidence = abs(parts.sum(axis=0)) / np.sqrt(np.einsum("ij,ij->j", parts, parts) + 1e-300)
        evidence[chosen] = 0
        if evidence.max() < clear:
            break
        chosen.append(int(evidence.argmax()))
        own, weights = values[:, chosen], np.r_[weights, 0]
        moments = np.einsum("ij,ik->jk", own * share[:, None], own) + 1e-4 * np.eye(len(chosen))
        for _ in range(3):  # Fisher's scoring. Rounded, as the last bits of LAPACK's builds differ.
            step = np.linalg.solve(moments, np.einsum("i,ij->j", share * excess, own)).round(6)
            weights = (weights + step).clip(-_WIDEST, _WIDEST)
            excess = _excess(sizes * links.exp(-np.einsum("ij,j->i", own, weights)), share)
    return np.column_stack([candidates[chosen], weights])


def _excess(sizes: Floats, share: Floats) -> Floats:
    """Of each size over the mean, as a share of that."""
    capped = np.minimum(sizes, _LARGEST_MISS * (share * sizes).sum())
    return np.asarray(capped / ((share * capped).sum() or 1) - 1)


def _by_cluster(parts: Floats, clusters: Positions) -> Any:
    order = clusters.argsort(kind="stable")
    return np.add.reduceat(parts[order], np.unique(clusters[order], return_index=True)[1])


def _candidates(rows: Examples, sources: Floats) -> Floats:
    """Terms without their weights: ramps on the numbers and the prediction, categories and gaps."""
    encoding = rows.columns.encoding
    numbers = np.r_[encoding.cells_of(Kind.NUMBER), encoding.n_cells]
    ordered, present = np.sort(sources[:, numbers], axis=0), (~np.isnan(sources)).sum(axis=0)
    knots = np.take_along_axis(ordered, np.outer(_KNOTS, present[numbers]).astype(np.intp), 0)
    start, end = knots[_RAMPS.T].reshape(2, -1)
    found = [np.column_stack([np.tile(numbers, len(_RAMPS)), start, end])[start < end]]
    for j in encoding.cells_of(Kind.CATEGORY):
        codes, counts = np.unique(sources[:, j], return_counts=True)
        codes = codes[(counts >= _COMMON) & ~np.isnan(codes)]
        found.append(np.column_stack([np.full(len(codes), j), codes, codes]))
    gaps = np.flatnonzero(len(sources) - present >= _COMMON)
    return np.vstack([*found, np.column_stack([gaps, np.full((len(gaps), 2), np.nan)])])
