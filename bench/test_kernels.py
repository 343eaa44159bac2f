"""Our own kernels, to follow from one change to the next: `pytest bench/test_kernels.py`."""

import numpy as np
import pytest

import fastbp as fb
from bench.workloads import BATCH_SIZES, random_problem
from fastbp.engine import loader
from fastbp.rules import RULES

pytestmark = pytest.mark.benchmark(max_time=0.2, min_rounds=3)
each_dtype = pytest.mark.parametrize("dtype", ["float64", "float32"])


@each_dtype
@pytest.mark.parametrize(
    ("name", "reference"),
    [("exp", np.exp), ("tanh", np.tanh), ("logistic", lambda x: 1 / (1 + np.exp(-x)))],
    ids=["exp", "tanh", "logistic"],
)
def test_vector_maths(benchmark, name, reference, dtype):
    values = np.linspace(-5, 5, 4096, dtype=dtype)
    out = np.empty_like(values)
    benchmark(loader.engine(dtype).apply, name, values, out)
    np.testing.assert_allclose(out, reference(values), rtol=1e-5)


@each_dtype
@pytest.mark.parametrize(
    "shape", [((8, 16, 1), 1000), ((64, 100, 10), 1797), ((10, 32, 32, 1), 20_000)], ids=str
)
def test_evaluation(benchmark, shape, dtype):
    problem = random_problem(*shape, dtype=dtype)
    error, gradient = benchmark(problem.evaluate, problem.initial_weights(0))
    assert error > 0
    assert np.isfinite(gradient).all()


@each_dtype
@pytest.mark.parametrize("name", BATCH_SIZES)
def test_bbp_batch(benchmark, name, dtype):
    problem = getattr(fb.problems, name)().replace(dtype=dtype)
    trials = benchmark(fb.run_trials, problem, "bbp", BATCH_SIZES[name], threads=1)
    assert trials.success.mean() > 0.5


@pytest.mark.parametrize("rule", RULES)
def test_rule(benchmark, rule):
    trials = benchmark(fb.run_trials, fb.problems.xor(), rule, 1000, threads=1)
    assert trials.success.any()
