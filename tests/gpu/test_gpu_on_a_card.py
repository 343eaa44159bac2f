"""What only a real card can show. Without one, each of these is skipped."""

import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from gpu_cases import (
    FEATURES,
    NAMED_RULES,
    OPTAX_RULES,
    assert_same_bits,
    check_against_the_cpu,
    check_optax,
    features,
    quotient_kernel,
)

import fastbp as fb
from fastbp.cli import main
from fastbp.gpu.card import Card
from fastbp.gpu.source import BLOCK_THREADS
from fastbp.rules import RULES

TRIALS = 10_000

pytestmark = pytest.mark.usefixtures("card")
dtypes = pytest.mark.parametrize("dtype", ["float64", "float32"])


@dtypes
@pytest.mark.parametrize("problem", ["xor", "sincos"])
@pytest.mark.parametrize("rule", NAMED_RULES)
def test_each_rule_has_the_cpus_bits(rule, problem, dtype):
    problem = fb.problems.PROBLEMS[problem](dtype=dtype, max_epochs=200)
    check_against_the_cpu(problem, NAMED_RULES[rule], TRIALS, keep_weights=True)


@dtypes
@pytest.mark.parametrize("name", FEATURES)
def test_each_feature_has_the_cpus_bits(name, dtype):
    problem, rule, options = features(dtype, TRIALS)[name]
    check_against_the_cpu(problem, rule, TRIALS, **options)


@dtypes
@pytest.mark.parametrize("name", OPTAX_RULES)
def test_optax_rules_have_the_cpus_bits(name, dtype):
    check_optax(name, dtype, TRIALS)


@dtypes
def test_tanh_and_logistic_round_as_with_a_plain_division(card, dtype):
    """Their quotients are the only arithmetic that a card does in its own way."""
    counts = np.zeros(2, np.uint64)
    with card.in_use():
        kernel = card.load(quotient_kernel(dtype))
        address = card.allocate(counts.nbytes)
        card.upload(counts, address)
        card.launch(kernel, 2**20 // BLOCK_THREADS, bytes(8), address)
        card.download(address, counts)
        card.release(address)
    tried, different = counts
    assert tried >= 2**32
    assert different == 0


def test_threads_take_many_trials_each(card):
    check_against_the_cpu(fb.problems.xor(), "bbp", 10 * card.most_threads)


def test_a_batch_larger_than_the_free_memory(monkeypatch):
    xor = fb.problems.xor()
    fb.run_trials(xor, "bbp", 1, device="cuda", keep_weights=True)  # reserves any local memory
    monkeypatch.setattr(Card, "free_bytes", lambda card: 2**20)
    check_against_the_cpu(xor, "bbp", TRIALS, keep_weights=True)


def test_a_checkpoint_moves_to_the_cpu_and_back(tmp_path):
    xor = fb.problems.xor()
    for k, device in enumerate(["cuda", "cpu", "cuda"], 1):
        trials = fb.run_trials(xor, "bbp", k * TRIALS, checkpoint=tmp_path, device=device)
    assert_same_bits(trials, fb.run_trials(xor, "bbp", 3 * TRIALS))


@pytest.mark.skipif(sys.platform == "win32", reason="sends a signal")
def test_ctrl_c_leaves_the_card_usable():
    endless = fb.problems.xor(goal=0, max_epochs=10**7)
    check_against_the_cpu(endless.replace(max_epochs=10), "bp", TRIALS)  # compiles it
    threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        fb.run_trials(endless, "bp", 10**6, device="cuda")
    check_against_the_cpu(endless.replace(max_epochs=10), "bp", TRIALS)


def test_info_shows_the_card(card, capsys):
    assert main(["info"]) == 0
    assert f"gpu        {card.name} (" in capsys.readouterr().out


SANITIZED = """
import sys, fastbp as fb, gpu_cases
dtype, *names = sys.argv[1:]
cases = gpu_cases.features(dtype, 300)
for name in names:
    if name in gpu_cases.OPTAX_RULES:
        gpu_cases.check_optax(name, dtype, 300)
        continue
    problem = fb.problems.xor(dtype=dtype, max_epochs=200)
    problem, rule, options = cases.get(name, (problem, name, {"keep_weights": True}))
    gpu_cases.check_against_the_cpu(problem, rule, 300, **options)
"""


@dtypes
@pytest.mark.parametrize(
    "names", [tuple(RULES), FEATURES, OPTAX_RULES], ids=["rules", "features", "optax"]
)
@pytest.mark.parametrize("tool", ["memcheck", "initcheck"])
def test_compute_sanitizer_finds_nothing(tool, names, dtype):
    """No thread reads another's memory but for two atomic counters, so there are no races."""
    if not shutil.which("compute-sanitizer"):
        pytest.skip("needs compute-sanitizer")
    if names is OPTAX_RULES:
        pytest.importorskip("optax")
    here = Path(__file__).parent
    paths = os.pathsep.join(map(str, [here, here.parent, *sys.path]))
    # The bindings ask the driver for functions that it may lack, which is no error of ours.
    sanitizer = ["compute-sanitizer", "--tool", tool, "--report-api-errors", "no"]
    done = subprocess.run(
        [*sanitizer, "--error-exitcode", "1", sys.executable, "-c", SANITIZED, dtype, *names],
        env=os.environ | {"PYTHONPATH": paths, "JAX_PLATFORMS": "cpu"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "ERROR SUMMARY: 0 errors" in done.stdout
