"""The shipped source, compiled for this machine, gives the engine's bits."""

import os
from pathlib import Path

import digests
import pytest
from gpu_cases import (
    FEATURES,
    NAMED_RULES,
    OPTAX_RULES,
    check_against_the_cpu,
    check_optax,
    features,
)

import fastbp as fb
from fastbp.engine import loader
from fastbp.training.setup import Setup

RECORDED = (Path(digests.__file__).parent / "fixtures" / "digests.txt").read_text().splitlines()
# Each hash takes several compilations, so some wait for .ci/thorough, which sets the variable.
IN_FLOAT32 = NAMED_RULES if "FASTBP_HOST_FLAGS" in os.environ else ("bbp", "adam", "lm", "nbp")
HASHES = [(name, "float64") for name in NAMED_RULES] + [(name, "float32") for name in IN_FLOAT32]


@pytest.mark.parametrize(("name", "dtype"), HASHES)
def test_the_recorded_hashes(host, monkeypatch, name, dtype):
    if not loader.engine().fused:
        pytest.skip("the hashes are those of fused multiply-add")
    run_trials = fb.run_trials
    targets = []

    def in_lanes_on_the_card(problem, rule, n, **options):
        layout = Setup.checked(problem, rule, 0, None).workload.layout
        device = "cuda" if layout == "lanes" else "cpu"  # a hash covers tiles too
        trials = run_trials(problem, rule, n, device=device, **options)
        targets.append(trials.target)
        return trials

    monkeypatch.setattr(fb, "run_trials", in_lanes_on_the_card)
    assert f"{dtype} {name} {digests.batch_digest(NAMED_RULES[name], dtype)}" in RECORDED
    assert targets.count("cuda") >= 2


@pytest.mark.parametrize("name", FEATURES)
def test_each_feature(host, name):
    dtype = "float32" if FEATURES.index(name) % 2 else "float64"
    problem, rule, options = features(dtype, 30)[name]
    check_against_the_cpu(problem, rule, 30, **options)


@pytest.mark.parametrize("name", NAMED_RULES)
def test_a_trial_may_be_paused_after_any_epoch(host, monkeypatch, name):
    monkeypatch.setattr("fastbp.gpu.stepping.SLICE_SECONDS", 0)
    problem = fb.problems.xor(max_epochs=120, goal=1e-4)
    trials = check_against_the_cpu(problem, NAMED_RULES[name], 9, keep_weights=True, restarts=True)
    assert host.launches > trials.epochs.max()


@pytest.mark.parametrize("name", OPTAX_RULES)
def test_optax_rules(host, name):
    check_optax(name, "float64" if OPTAX_RULES.index(name) % 3 else "float32", 30)


@pytest.mark.parametrize("name", ["every record", "mini-batches of a stack"])
def test_records_and_passes_go_on_after_a_pause(host, monkeypatch, name):
    monkeypatch.setattr("fastbp.gpu.stepping.SLICE_SECONDS", 0)
    problem, rule, options = features("float32" if FEATURES.index(name) % 2 else "float64", 9)[name]
    trials = check_against_the_cpu(problem, rule, 9, **options)
    assert host.launches > trials.epochs.max()


def test_it_rounds_as_the_cpu_in_use_does(host, target):
    trials = check_against_the_cpu(fb.problems.xor(), "bbp", 20)
    assert trials.replay(3).error == trials.error[3]
