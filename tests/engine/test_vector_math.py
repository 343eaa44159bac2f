import mpmath
import numpy as np
import pytest

from fastbp.engine import loader

EXACT = {
    "exp": mpmath.exp,
    "tanh": mpmath.tanh,
    "logistic": lambda x: 1 / (1 + mpmath.exp(-x)),
    "log1p": mpmath.log1p,
}
pytestmark = pytest.mark.parametrize("dtype", ["float64", "float32"])


def apply(function, values, dtype):
    values = np.array(values, dtype)
    out = np.empty_like(values)
    loader.engine(dtype).apply(function, values, out)
    return out


@pytest.mark.parametrize("function", EXACT)
def test_within_4_ulp(target, dtype, function):
    rng, limit = np.random.default_rng(0), -np.log(np.finfo(dtype).tiny) - 0.1
    spans = [rng.uniform(-reach, reach, 700) for reach in (0.3, 2, 20, limit)]
    x = np.concatenate([*spans, np.geomspace(1e-30, 1, 101)]).astype(dtype)
    x = np.abs(x) if function == "log1p" else x
    with mpmath.workdps(40):
        exact = [EXACT[function](mpmath.mpf(value)) for value in x.tolist()]
        misses = [
            float(a - b) for a, b in zip(apply(function, x, dtype).tolist(), exact, strict=True)
        ]
    assert np.max(np.abs(misses) / np.spacing(np.abs(np.array(exact, dtype)))) <= 4


@pytest.mark.parametrize(
    ("function", "low", "middle", "high"),
    [("exp", 0, 1, np.inf), ("tanh", -1, 0, 1), ("logistic", 0, 0.5, 1)],
)
def test_infinities_and_nan(target, dtype, function, low, middle, high):
    huge = np.finfo(dtype).max
    got = apply(function, [-np.inf, -huge, -1000, 0, 1000, huge, np.inf, np.nan, -np.nan], dtype)
    np.testing.assert_array_equal(got, [low] * 3 + [middle] + [high] * 3 + [np.nan] * 2)


def test_exp_underflows_gradually(target, dtype):
    info = np.finfo(dtype)
    x = np.linspace(np.log(info.smallest_subnormal) - 1, np.log(info.tiny), 200).astype(dtype)
    exact = np.array([mpmath.exp(value) for value in x.tolist()], dtype)
    assert np.abs(apply("exp", x, dtype) - exact).max() <= 4 * info.smallest_subnormal


def test_tanh_is_odd_and_bounded(target, dtype):
    x = np.linspace(0, 25, 100_001)
    values = apply("tanh", x, dtype)
    np.testing.assert_array_equal(apply("tanh", -x, dtype), -values)
    assert values.max() == 1
