import math

import numpy as np
import pytest

from fastbp.comparison.statistics import (
    cost_per_success,
    critical_difference,
    holm,
    median,
    sign_test,
    success_rate,
)


def covers(estimate, truth):
    return estimate.low <= truth <= estimate.high


@pytest.mark.parametrize(("n", "rate"), [(30, 0.5), (100, 0.03), (100, 0.99), (1000, 0.7)])
def test_success_interval_covers_at_least_its_stated_rate(n, rate):
    counts, repeats = np.unique(
        np.random.default_rng(0).binomial(n, rate, 20_000), return_counts=True
    )
    covered = [covers(success_rate(np.arange(n) < count, 0.95), rate) for count in counts]
    assert 0.945 <= np.average(covered, weights=repeats) <= 0.99


def test_success_interval_of_no_success_has_its_closed_form():
    assert success_rate(np.zeros(100, bool), 0.95) == pytest.approx((0, 0, 1 - 0.025 ** (1 / 100)))


@pytest.mark.parametrize(("n", "rate", "confidence"), [(100, 0.7, 0.95), (400, 0.15, 0.8)])
def test_cost_interval_covers_at_its_stated_rate(n, rate, confidence):
    generator = np.random.default_rng(1)
    truth = 100 + 1000 * (1 - rate) / rate
    covered = []
    for _ in range(1500):
        success = generator.random(n) < rate
        cost = np.where(success, generator.exponential(100, n), 1000)
        covered.append(covers(cost_per_success(cost, success, confidence), truth))
    assert np.mean(covered) == pytest.approx(confidence, abs=0.025)


def test_cost_per_success_counts_the_failures():
    cost = np.array([10, 30, 1000, 200])
    assert cost_per_success(cost, cost < 100, 0.95).value == 620
    assert cost_per_success(cost, cost < 0, 0.95).value == math.inf
    assert cost_per_success(cost[:1], cost[:1] > 0, 0.95).value == 10
    assert cost_per_success(cost * 0, cost > 0, 0.95).value == 0


def test_sign_test_drops_ties_and_orders_infinity():
    first = np.array([1, 1, 1, 1, 1, 5, 7, np.inf])
    second = np.array([2, 2, 2, 2, np.inf, 4, 7, np.inf])
    assert sign_test(first, second) == pytest.approx((5, 1, 2 * 7 / 64))
    assert sign_test(first, first) == (0, 0, 1)


def test_the_median_has_the_tabulated_interval():
    assert median(np.arange(1.0, 101), 0.95) == (50.5, 40, 61)
    assert median(np.array([1, 2, np.inf]), 0.95).value == 2
    assert math.isnan(median(np.arange(5.0), 0.95).low)


def test_equal_rules_rarely_differ_in_rank_by_the_critical_difference():
    ranks = np.random.default_rng(3).random((4000, 20, 6)).argsort(axis=2).mean(axis=1)
    beyond = np.ptp(ranks, axis=1) > critical_difference(6, 20, 0.95)
    assert beyond.mean() == pytest.approx(0.05, abs=0.015)


def test_holm_matches_a_worked_example():
    assert holm([0.01, 0.04, 0.03, 0.005, 0.9]) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.9])
    assert holm([0.6, 0.7]).tolist() == [1, 1]
    assert holm([]).size == 0


def test_corrected_tests_of_equal_rules_rarely_find_anything():
    generator = np.random.default_rng(2)
    raw = corrected = 0
    for _ in range(200):
        cost = generator.exponential(size=60) * generator.exponential(size=(5, 60))
        p = [sign_test(cost[i], cost[j]).p for i in range(5) for j in range(i)]
        raw += min(p) < 0.05
        corrected += holm(p).min() < 0.05
    assert corrected <= 0.05 * 200 < raw / 2


def test_epochs_are_summed_without_overflow():
    class Narrow(np.ndarray):
        """As where NumPy's default integer has 32 bits."""

        def sum(self, *args, dtype=np.int32, **options):
            return super().sum(*args, dtype=dtype, **options)

    epochs = np.full(1000, 10**7, np.int32).view(Narrow)
    assert cost_per_success(epochs, np.ones(1000, bool), 0.95).value == 10**7
