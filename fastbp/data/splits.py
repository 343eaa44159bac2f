"""Which rows to hold out: a stratified sample, whole groups, or the latest."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastbp._checks import Floats
from fastbp.data.dataset import Dataset
from fastbp.training.holdout import count_held_out, shuffled

# Folds in time divide among them at most this share of the rows, the latest.
_LATEST_SHARE = 0.5
# With both groups and times, a fold holds out its groups' rows in this latest share.
_LATEST_SHARE_OF_GROUPS = 0.3
# Numeric targets are stratified in runs of this many ranks. A full sort would ignore the seed.
_RANKS_IN_A_STRATUM = 10


class Splits(NamedTuple):
    """Whether each fold trains on each row, or holds it out. Both are (folds, rows)."""

    training: NDArray[np.bool_]
    held: NDArray[np.bool_]


def make_folds(
    dataset: Dataset, count: int, used: int, seed: int, groups: NDArray[np.intp] | None
) -> Splits:
    """The first `used` of `count` folds, without any that would be empty.

    Rows of equal `groups` stay together. With times, a fold trains on earlier rows alone.
    """
    times = dataset.times
    if times is not None and dataset.groups is None:
        training, held = _folds_in_time(times, count, used)
    else:
        training, held = _stratified_folds(dataset, count, used, seed, groups)
        if times is not None:
            late = times > _time_before(times, np.array(_LATEST_SHARE_OF_GROUPS))
            training &= ~late
            held &= late
    useful = training.any(axis=1) & held.any(axis=1)
    if not useful.any():
        raise ValueError("no rows can be held out: that takes two groups, or two different times")
    return Splits(training[useful], held[useful])


def split(
    dataset: Dataset, fraction: float, seed: int, role: str = "validation"
) -> tuple[Dataset, Dataset]:
    """Training rows, and about `fraction` of the rows held out. `role` is for messages."""
    training, held = split_rows(dataset, fraction, seed, role)
    return dataset.take(training[0]), dataset.take(held[0])


def split_rows(dataset: Dataset, fraction: float, seed: int, role: str = "validation") -> Splits:
    """The rows of `split`, as one fold."""
    rows = len(dataset)
    count = count_held_out(role, fraction, rows)
    if dataset.groups is not None or dataset.times is not None:
        folds = max(round(1 / float(fraction)), 2)
        return make_folds(dataset, folds, 1, seed, dataset.groups)
    # Systematic sampling: the middle row of each of `count` equal runs.
    middles = (2 * np.arange(count) + 1) * rows // (2 * count)
    held = np.zeros((1, rows), bool)
    held[0, _stratified_order(dataset, seed)[middles]] = True
    return Splits(~held, held)


def _folds_in_time(times: Floats, count: int, used: int) -> Splits:
    """Rolling-origin folds. The first holds out the latest rows."""
    share = min(1 / count, _LATEST_SHARE / used)
    edges = _time_before(times, share * np.arange(used + 1))[:, None]
    training = times <= edges[1:]
    return Splits(training, ~training & (times <= edges[:-1]))


def _stratified_folds(
    dataset: Dataset, count: int, used: int, seed: int, groups: NDArray[np.intp] | None
) -> Splits:
    """Folds that take the rows, or whole groups, by turns in their stratified order."""
    order = _stratified_order(dataset, seed)
    turn = np.empty_like(order)
    turn[order] = np.arange(len(order))
    if groups is not None:
        _, first_seen, group = np.unique(groups[order], return_index=True, return_inverse=True)
        turn_of_group = first_seen.argsort().argsort()
        turn = turn_of_group[group][turn]
    held = turn % count == np.arange(used)[:, None]
    return Splits(~held, held)


def _time_before(times: Floats, shares: NDArray[Any]) -> Floats:
    """The last time before each latest share of the rows. Equal times stay on one side."""
    ordered = np.sort(times)
    last = np.minimum(np.floor(len(times) * (1 - shares)).astype(int) - 1, len(times) - 1)
    before_latest = ordered[max(ordered.searchsorted(ordered[-1]) - 1, 0)]
    edges = np.minimum(ordered[last.clip(0)], before_latest)
    return np.asarray(np.where(shares > 0, edges, ordered[-1]))


def _stratified_order(dataset: Dataset, seed: int) -> NDArray[np.intp]:
    """A shuffle that keeps like targets together, so that every k-th row is a fair sample."""
    y = dataset.y
    strata = y.argmax(axis=1) if dataset.targets.output == "softmax" else y[:, 0]
    if dataset.targets.classes is None:
        ranks = strata.argsort(kind="stable").argsort()
        strata = ranks // _RANKS_IN_A_STRATUM
    order = shuffled(len(dataset), seed)
    return order[strata[order].argsort(kind="stable")]
