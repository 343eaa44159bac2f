"""Batches that between them use all that a GPU runs, and the comparison of their results."""

import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from digests import noise

import fastbp as fb
from fastbp.rules import RULES
from fastbp.trials.recording import RECORDS

OPTAX_RULES = "lion", "schedule", "own chain", "adafactor", "muon"
NAMED_RULES = {name: name for name in RULES} | {"classic-lm": fb.LM(first_damping=1e-3)}


def quotient_kernel(dtype):
    """quotients.cu, after the engine's maths as it is and again with a plain division."""
    here = Path(__file__).parent
    prelude, simd, maths = (
        re.sub(r"#include.*", "", (here.parents[1] / "csrc" / name).read_text())
        for name in ("cuda_prelude.h", "simd.h", "vector_math.h")
    )
    plain = re.sub(r"\w+_quotient\(", "divide(", maths).replace("VECTOR_MATH_H", "PLAIN_H")
    text = "\n".join(
        [
            "#define __FMA__",
            "#define FASTBP_FLOAT32" if dtype == "float32" else "",
            prelude + simd + maths,
            "INLINE vec divide(vec a, vec b) { return a / b; }",
            f"namespace plain {{\n{plain}\n}}",
            (here / "quotients.cu").read_text(),
        ]
    )
    return SimpleNamespace(key=text, text=text)


def assert_same_bits(found, expected):
    """But for those of a NaN, which each kind of processor chooses."""
    assert found.target == "cuda" != expected.target
    for ours, theirs in zip(found._outcomes, expected._outcomes, strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_array_equal(_bits(ours), _bits(theirs))


def _bits(array):
    return np.where(np.isnan(array), np.nan, array).view(np.uint64)


def check_against_the_cpu(problem, rule, n, **options):
    found = fb.run_trials(problem, rule, n, seed=5, device="cuda", **options)
    assert_same_bits(found, fb.run_trials(problem, rule, n, seed=5, **options))
    return found


def small(sizes, hidden="tanh", output="linear", rows=10, bias=True, **options):
    """A problem with targets in (0, 1), in rows that sum to 1 under softmax."""
    table = noise(rows, sizes[0] + sizes[-1]) * 0.98 + 0.01
    X, y = 2 * table[:, : sizes[0]] - 1, table[:, sizes[0] :]
    if output == "softmax":
        y = y / y.sum(axis=1, keepdims=True)
    network = fb.Network(sizes, hidden, output, bias=bias)
    return fb.Problem(network, X, y, **{"max_epochs": 40} | options)


def stack(lengths, **options):
    generator = np.random.default_rng(0)

    def tables(counts):
        X = [generator.uniform(-1, 1, (rows, 2)) for rows in counts]
        return X, [np.sin(2 * each[:, 0]) * each[:, 1] for each in X]

    held_out = {kind: tables([5] * len(lengths)) for kind in options.pop("held_out", ())}
    options = {"max_epochs": 40} | held_out | options
    return fb.Problem.stacked(fb.Network([2, 3, 1]), *tables(lengths), **options)


def features(dtype, n):
    """For each name: a problem, a rule, and the other arguments of a batch of `n` trials."""
    generator = np.random.default_rng(1)
    kept = {"keep_weights": True}
    held = noise(37, 3)[:, :2], noise(37, 3)[:, 2]
    xor = fb.problems.xor(dtype=dtype, max_epochs=300)

    def of(*shape, **options):
        return small(*shape, dtype=dtype, **options)

    def spread(low, high):
        return np.exp(generator.uniform(np.log(low), np.log(high), n))

    glorot = replace(xor.options.init, method="glorot")
    with_held_rows = of(
        [2, 3, 1], rows=70, sample_weight=noise(70, 1)[:, 0], validation=held, test=held
    )
    held_stack = stack(
        [6, 9, 30], dtype=dtype, penalty=[0, 0.1, 0.01], held_out=["validation", "test"]
    )
    every_record = {"record": RECORDS, "at": [0, 1, 7, 40, 50]}
    return {
        "nothing kept": (xor, "bbp", {}),
        "restarts and curves": (xor.replace(goal=1e-9), "abb", {"keep_curves": True}),
        "relu, absolute": (of([3, 4, 1], "relu", loss="absolute"), "rprop", kept),
        "silu, quantile": (of([2, 3, 2], "silu", loss="quantile", quantile=0.3), "adam", kept),
        "linear, poisson": (of([2, 2, 1], "linear", loss="poisson"), "scg", kept),
        "softmax, two layers": (of([2, 3, 2, 3], "tanh", "softmax", penalty=0.1), "lm", kept),
        "logistic, no bias": (
            of([2, 3, 1], "logistic", "logistic", bias=False, loss="cross-entropy"),
            "mbp",
            kept,
        ),
        "no hidden layer": (of([3, 2], output="tanh"), "abp", kept),
        "held-out rows": (with_held_rows, "abb", {}),
        "last weights": (of([2, 3, 1], select="last"), fb.Adam(weight_decay=0.1), kept),
        "divergence": (xor, "bp", kept | {"settings": {"rate": spread(0.01, 100)}}),
        "own penalties and gains": (
            xor.replace(init=glorot, goal=None, max_epochs=60),
            "abb",
            kept | {"settings": {"penalty": spread(1e-5, 0.1), "gain": spread(0.1, 3)}},
        ),
        "own starts": (xor, "r-bbp", kept | {"weights": generator.normal(size=(n, 9))}),
        "own memories": (xor, "lbfgs", {"settings": {"memory": 1 + np.arange(n) % 2}}),
        "stack": (held_stack, "adam", kept),
        "stack in online passes": (stack([6, 7], dtype=dtype), "nbp", kept),
        "too large to unroll": (of([4, 14, 1]), "bbp", kept),
        "records": (xor.replace(goal=1e-6), "r-bbp", {"record": ["error", "rate"]}),
        "every record": (with_held_rows, "abb", every_record),
        "records of a stack": (held_stack, "adam", every_record),
        "mini-batches": (of([3, 4, 1], rows=23, batch_size=5, penalty=0.1), "adam", kept),
        "mini-batches under softmax": (
            of([2, 3, 3], "relu", "softmax", rows=30, batch_size=8, select="last"),
            "sgd-bb",
            kept,
        ),
        "records of mini-batches": (with_held_rows.replace(batch_size=32), "sgd", every_record),
        "mini-batches of a stack": (held_stack.replace(batch_size=4), "adam", every_record),
    }


def optax_rules():
    """For each name, a rule that takes another part of the compiled rules' headers."""
    optax = pytest.importorskip("optax")
    schedule = optax.warmup_cosine_decay_schedule(0.001, 0.05, 5, 30)

    def clipped(learning_rate):
        return optax.chain(optax.clip_by_global_norm(0.5), optax.sgd(learning_rate, 0.9))

    return {
        "lion": fb.Optax(optax.lion, learning_rate=0.01),
        "schedule": fb.Optax(optax.adamw, learning_rate=schedule),
        "own chain": fb.Optax(clipped, learning_rate=0.1),
        "adafactor": fb.Optax(optax.adafactor, learning_rate=0.01, min_dim_size_to_factor=2),
        "muon": fb.Optax(optax.contrib.muon, learning_rate=0.02),
    }


def check_optax(name, dtype, n):
    """On full batches or on mini-batches, in turn, and with each trial's own rate if it may."""
    place = OPTAX_RULES.index(name)
    problem = small([3, 4, 1], dtype=dtype, batch_size=4 if place % 2 else None)
    settings = None if name == "schedule" else {"learning_rate": np.geomspace(1e-3, 0.1, n)}
    check_against_the_cpu(problem, optax_rules()[name], n, settings=settings, keep_weights=True)


FEATURES = tuple(features("float64", 1))
