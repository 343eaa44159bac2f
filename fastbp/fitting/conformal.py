"""Calibrating prediction intervals on held-out rows. docs/uncertainty.md describes the method."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from fastbp._checks import Floats
from fastbp.fitting.noise import find_terms
from fastbp.model import link as links
from fastbp.model.examples import Examples
from fastbp.model.intervals import LADDER, WEIGHT, Intervals, evened, term_values
from fastbp.model.neighbours import evenly
from fastbp.model.preparation import Preparation

_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 100, 2000, 30_000  # from which to learn the terms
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
            some = evenly(min(_MOST_ROWS, max(_MOST_CELLS // sources.shape[1], 300)), len(rows))
            sample = sources[some], abs(misses[some]), share[some]
            terms = find_terms(
                rows.columns.encoding, *sample, None if clusters is None else clusters[some]
            )
            intervals.terms[j, : len(terms)] = terms
            logs = (term_values(terms, sources) * terms[:, WEIGHT]).sum(axis=1)
            # The terms were fitted to these very misses, and will suit others a little less.
            misses = misses * links.exp(-logs) * (1 + 2 * len(terms) / len(some))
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
        spans = math.isqrt(len(rows))  # of about as many rows each
        return np.sort(rows.times).searchsorted(rows.times) * spans // len(rows)
    return None


def _sides(misses: Floats, share: Floats) -> tuple[float, float]:
    """The mean size of the misses below the prediction, and of those above it."""
    sizes, above = share * abs(misses), misses > 0
    prior, mean = _PRIOR_ROWS / len(misses), sizes.sum() or 1e-300
    means = (np.bincount(above, sizes, 2) + prior * mean) / (np.bincount(above, share, 2) + prior)
    return means[0], means[1]


def _worth(order: Positions, share: Floats, clusters: Positions) -> float:
    """Half as many independent rows as would tell the scores' mean rank as well.

    Half, since the fit's choices flatter the few clusters that they were made on.
    """
    ranks = (order.argsort() + 0.5) / len(order) - 0.5
    variance = np.square(np.bincount(clusters, share * ranks)).sum()
    return float(np.clip(1 / (12 * variance + 1e-300), len(np.unique(clusters)), len(order))) / 2
