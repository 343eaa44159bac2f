import numpy as np
import pandas as pd
import pytest
from model_kinds import KINDS, fitted, table

import fastbp as fb
from fastbp.network.activations import ACTIVATIONS, UNITS

# With many more outputs than inputs, which are differentiated in forward mode.
WIDE = ([2, 20], True), ([9, 11, 5, 35], True)


def central_differences(outputs, X):
    """By each column of numbers, and per day by each of dates. By any other, 0."""
    slopes = []
    for name, column in X.items():
        size, step = (1e-3, pd.Timedelta("86.4s")) if column.dtype.kind == "M" else (1e-7, 1e-7)
        if name in ("label", "grade", "id", "school"):
            slopes.append(0 * outputs(X))
            continue
        step = step * (column != -9999) if name == "count" else step
        higher, lower = (outputs(X.assign(**{name: column + k * step})) for k in (1, -1))
        slopes.append((higher - lower) / (2 * size))
    return np.stack(slopes, axis=-1)


@pytest.mark.parametrize("hidden", UNITS)
@pytest.mark.parametrize("output", ACTIVATIONS)
def test_every_activation(target, hidden, output):
    random = np.random.default_rng(0)
    for sizes, bias in (([3, 2], True), ([5, 19, 7, 3], True), ([18, 4, 17], False), *WIDE):
        network = fb.Network(sizes, hidden, output, bias)
        weights = random.normal(0, 0.5, (2, network.n_weights))
        model, X = fb.Model(network, weights), random.normal(size=(29, sizes[0]))
        steps = 1e-6 * np.eye(sizes[0])
        expected = np.stack([model.outputs(X + h) - model.outputs(X - h) for h in steps], 2) / 2e-6
        np.testing.assert_allclose(model.jacobian(X), expected, atol=1e-8)
        single = fb.Model(network, weights, "float32").jacobian(X)
        np.testing.assert_allclose(single, expected, atol=2e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_every_encoding_link_and_loss(kind):
    model, X = fitted(kind)
    found, expected = model.jacobian(X), central_differences(model.outputs, X)
    assert found.shape == (len(X), model.network.n_outputs, len(model.input_names))
    for j, (_, column) in enumerate(X.drop(columns="school", errors="ignore").items()):
        misses = abs(found - expected)[..., j] / (abs(expected[..., j]).max() or 1)
        if column.dtype.kind == "M":  # a step long enough for the rounded sines may pass a corner
            assert np.quantile(misses, 0.7) < 1e-3
        else:
            assert misses.max() < 1e-5
    np.testing.assert_array_equal(model.jacobian(X[X.columns[::-1]]), found)


def test_each_row_by_the_model_of_its_group():
    X, y = table(200, 0)
    X, y = X[["u", "count", "grade"]], np.exp(2 * y)
    models = fb.fit_many(X, y, by="grade", hidden=3, starts=2)
    expected = central_differences(models.outputs, X)[..., :2]
    np.testing.assert_allclose(models.jacobian(X), expected, atol=1e-6 * abs(expected).max())
    assert models.jacobian(X[:0]).shape == (0, 1, 2)


@pytest.mark.parametrize("task", ["regression", "classification"])
@pytest.mark.filterwarnings("ignore:-9999")
def test_groups_agree_with_their_own_models_beyond_the_training_rows(task):
    X, y = table(200, 0)
    X = X[["u", "count", "grade"]]
    y = np.exp(2 * y) if task == "regression" else pd.qcut(y, 3, labels=False)
    models = fb.fit_many(X, y, by="grade", task=task, hidden=3, starts=2)
    rows = X.assign(u=X.u + np.resize([-30, 0, 30], len(X)))
    found = models.jacobian(rows)
    for label, model in models.items():
        own = (rows.grade == label).to_numpy()
        np.testing.assert_array_equal(found[own], model.jacobian(rows[own]))


def test_one_row_no_rows_and_bad_rows():
    model = fb.Model(fb.Network([2, 1]), [3.0, 4.0, 1.0])
    assert model.jacobian([0.5, 1]).tolist() == [[[3, 4]]]
    assert model.jacobian(np.empty((0, 2))).shape == (0, 1, 2)
    for X, cause in (([[0, np.nan]], "NaN"), ([[1e308, 1e308]], "overflows"), ([1] * 3, "2 col")):
        with pytest.raises(ValueError, match=cause):
            model.jacobian(X)


def test_many_classes_on_ramps_and_categories():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"u": random.normal(size=400), "v": random.lognormal(size=400)})
    X["label"] = [f"kind {k}" for k in random.integers(0, 60, 400)]
    labels = pd.qcut(X.u + np.log(X.v), 12, labels=False)
    model = fb.fit(X, labels, "classification", batch_size=50, max_epochs=3, activation="tanh")
    rows = X[:30].assign(u=X.u + 1e-3, v=X.v + 1e-3)  # off the knots
    expected = central_differences(model.outputs, rows)
    np.testing.assert_allclose(model.jacobian(rows), expected, atol=1e-7)
