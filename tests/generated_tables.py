"""Generated tables that several tests share."""

import numpy as np
import pandas as pd


def base(rows=500, seed=0):
    random = np.random.default_rng(seed)
    X = random.uniform(0, 10, (rows, 4))
    y = 3 * X[:, 0] + 4 * np.sin(X[:, 1] / 2) + 0.1 * X[:, 2] * X[:, 3]
    return X, y + random.normal(0, 0.5, rows)


def ragged(rows, seed=0):
    """Steps and a comb, which a small smooth network cannot follow."""
    random = np.random.default_rng(seed)
    X = random.uniform(0, 10, (rows, 4))
    y = np.sin(7 * np.floor(2 * X[:, 0])) + (X[:, 1] > 5) * (np.floor(X[:, 2]) % 2)
    return X, y + random.normal(0, 0.1, rows)


def dirty(rows=600, seed=0):
    """With gaps, rare categories, dates, identifiers and free text."""
    random = np.random.default_rng(seed)
    when = pd.Timestamp("2021-01-01") + pd.to_timedelta(random.integers(0, 730 * 24, rows), "h")
    X = pd.DataFrame(
        {
            "Order ID": random.permutation(10 * rows)[:rows],
            "note": [f"call back about {k}" for k in random.integers(0, 10**9, rows)],
            "size": random.uniform(0, 4, rows),
            "shop": random.choice(["north", "south", "east"], rows).astype(object),
            "when": when,
        }
    )
    lost = random.random(rows) < 0.15
    y = np.where(lost, 8, X["size"]) + 2 * (X.shop == "south") + 2 * (when.day_of_week >= 5)
    y += np.cos(2 * np.pi * when.day_of_year / 365) + np.sin(2 * np.pi * when.hour / 24)
    y += (when - when.min()).days / 365 + random.normal(0, 0.2, rows)
    X.loc[lost, "size"] = np.nan
    X.loc[:4, "shop"] = None
    return X, y.rename("sales")


def schools(rows, seed, first=0, count=500):
    """Rows from `count` schools, each of which adds its own amount to a smooth target."""
    random, effects = np.random.default_rng(seed), np.random.default_rng(0).normal(size=1000)
    X = pd.DataFrame({"school": first + random.integers(0, count, rows)})
    X["x"] = random.normal(size=rows)
    return X, np.sin(2 * X.x) + effects[X.school] + random.normal(0, 0.3, rows)
