import hashlib

import pytest

import fastbp as fb

SUITE = fb.problems.GROUPS["suite"]


@pytest.mark.parametrize("name", SUITE)
def test_each_problem_of_the_suite_suits_every_rule_and_can_be_solved(name):
    problem = getattr(fb.problems, name.replace("-", "_"))()
    fb.NBP().kernel_settings(problem)
    trials = fb.run_trials(problem, fb.LM(10, 0.5, 5), 4, threads=1)
    assert trials.success.any()
    assert trials.epochs.min() > 1


def test_the_suite_never_changes():
    """Published figures and checkpoints rest on it."""
    prints = "".join(fb.problems.PROBLEMS[name]().fingerprint() for name in SUITE)
    assert (len(SUITE), hashlib.sha256(prints.encode()).hexdigest()[:16]) == (
        20,
        "9b7edd46307b1217",
    )
