"""A lone trial spreads its rows across the lanes, and must still give the bits of its batch."""

import numpy as np
import pytest

import fastbp as fb


def waves(sizes, rows, **options):
    X = np.random.default_rng(rows).uniform(-1, 1, (rows, sizes[0]))
    y = np.sin(3 * X.sum(axis=1, keepdims=True)).repeat(sizes[-1], axis=1)
    return fb.Problem(fb.Network(sizes), X, y, max_epochs=8, **options)


@pytest.mark.parametrize("rows", [24, 25, 33, 64, 65, 150, 257])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("sizes", [(3, 4, 1), (2, 3, 2, 2)])
def test_a_lone_trial_equals_its_batch(target, rows, dtype, sizes):
    held = waves(sizes, rows + 17)
    problem = waves(sizes, rows, dtype=dtype, layout="lanes", validation=(held.X, held.y))
    for rule in ("abb", "lbfgs", "lm", "nbp"):
        trials = fb.run_trials(problem, rule, 20, keep_weights=True)
        np.testing.assert_array_equal(trials.replay(17).weights, trials.weights[17])


@pytest.mark.parametrize("rule", [fb.NBP(), fb.NBP.plain(), "lm"])
@pytest.mark.parametrize(("sizes", "rows"), [((2, 2, 1), 4), ((1, 10, 1), 21), ((5, 3, 1), 90)])
def test_lanes_agree_with_tiles(target, rule, sizes, rows):
    lanes, tiles = (
        fb.run_trials(waves(sizes, rows, layout=layout), rule, 20, keep_weights=True).weights
        for layout in ("lanes", "tiles")
    )
    np.testing.assert_allclose(lanes, tiles, rtol=1e-5, atol=1e-6)
