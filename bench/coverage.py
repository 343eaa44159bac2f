"""The share of new rows that lie inside the 90% intervals of default fits."""

import warnings
from collections.abc import Iterator

import numpy as np
from scipy.signal import lfilter
from sklearn.model_selection import train_test_split

import fastbp as fb
from bench.boosting import TABLES, public_table
from bench.harness import Figure, Target

LEVEL = 0.9
NEW_ROWS = 4000


def measure(quick: bool) -> Iterator[Figure]:
    warnings.simplefilter("ignore")
    seeds = range(2 if quick else 20)
    try:
        shares = list(_on_public_tables(TABLES[:4] if quick else TABLES))
        yield _figure(f"{len(shares)} public regressions", shares, Target(87, 93))
    except ImportError as error:
        yield Figure.missing("public regressions", f"{error.name} is not installed")
    yield _figure("the noisiest quarter of the rows", list(map(_where_noisiest, seeds)))
    for groups in (10, 40, 200):
        yield _figure(f"new groups, from {groups}", [_in_new_groups(groups, k) for k in seeds])
    for rows in (400, 3000):
        yield _figure(f"later rows, from {rows:,}", [_in_later_rows(rows, k) for k in seeds])


def _figure(name: str, shares: list[float], target: Target | None = None) -> Figure:
    """Their mean and range, in per cent."""
    return Figure(name, 100 * np.mean(shares), "%", (100 * min(shares), 100 * max(shares)), target)


def _covered(model: fb.Model, X, y) -> float:
    low, high = model.predict_interval(X, LEVEL)
    return float(np.mean((low <= y) & (y <= high)))


def _on_public_tables(tables) -> Iterator[float]:
    for X, y in (public_table(*table) for table in tables):
        if y.dtype.kind in "iuf" and y.nunique() > 2:
            X, new_X, y, new_y = train_test_split(X, y, test_size=0.3, random_state=0)
            yield _covered(fb.fit(X, y, "regression"), new_X, new_y)


def _wave(X: np.ndarray) -> np.ndarray:
    return np.sin(4 * X[:, 0]) + X[:, 1]


def _where_noisiest(seed: int) -> float:
    """The noise grows eightfold along one input."""
    random = np.random.default_rng(seed)
    X = random.uniform(0, 1, (2000 + NEW_ROWS, 3))
    X[2000:, 2] = random.uniform(0.75, 1, NEW_ROWS)
    y = _wave(X) + random.normal(0, 0.05 + 0.35 * X[:, 2])
    return _covered(fb.fit(X[:2000], y[:2000]), X[2000:], y[2000:])


def _in_new_groups(groups: int, seed: int) -> float:
    """Each has 10 rows, an input that they share, and an effect of five times the noise."""
    random = np.random.default_rng(seed)
    rows = 10 * groups
    labels = np.arange(rows + NEW_ROWS) // 10
    X = random.uniform(0, 1, (len(labels), 3))
    X[:, 2] = random.uniform(0, 1, labels[-1] + 1)[labels]
    y = _wave(X) + random.normal(0, 0.5, labels[-1] + 1)[labels] + random.normal(0, 0.1, len(X))
    return _covered(fb.fit(X[:rows], y[:rows], groups=labels[:rows]), X[rows:], y[rows:])


def _in_later_rows(rows: int, seed: int) -> float:
    """The noise is AR(0.95), and the new rows are half as many as the earlier ones."""
    random = np.random.default_rng(seed)
    X = random.uniform(0, 1, (rows + rows // 2, 3))
    y = _wave(X) + lfilter([0.1], [1, -0.95], random.normal(size=len(X)))
    return _covered(fb.fit(X[:rows], y[:rows], time=True), X[rows:], y[rows:])
