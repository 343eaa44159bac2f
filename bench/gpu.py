"""device="cuda" against JAX on the same card, and against 16 cores. Ours includes all transfers."""

import os
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from functools import partial
from importlib.util import find_spec

import numpy as np
from joblib import cpu_count

import fastbp as fb
from bench.harness import Figure, at_least, at_most, speed_up, time_interleaved
from bench.peers import FAILED
from fastbp.gpu import compiler
from fastbp.gpu.card import Card, first_card
from fastbp.gpu.source import KernelSource
from fastbp.training.setup import Setup

BATCH_SIZES = {"xor": 2**22, "parity": 2**21, "sincos": 2**19}
SWEEP_SIDE = 1024
STACKED_TABLES = 2**15
EPOCHS = 1000  # of the sweep and the stack
# JAX's forms are timed over so many epochs, and only the fastest over all.
SHORT_EPOCHS = 100
# --quick divides the trials by this.
QUICK_DIVISOR = 64
CORES = 16
H100 = 90
# The float64 multiply-adds that a processor begins in a cycle, by its card's architecture. From
# the table of throughputs in NVIDIA's CUDA programming guide; other cards have 2.
FLOAT64_UNITS = {80: 32, 90: 64, 100: 64}


def measure(quick: bool) -> Iterator[Figure]:
    yield from compiling()
    try:
        card = first_card()
    except (ImportError, OSError) as error:
        yield Figure.missing("against JAX and the CPU", f"not run: {error}")
        return
    yield Figure("the card's peak", peak(card) / 1e12, "float64 TFLOP/s", note=card.name)
    divisor = QUICK_DIVISOR if quick else 1
    yield from against_the_cpu(divisor, quick)
    if not find_spec("jax"):
        yield Figure.missing("against JAX", "not run: jax is not installed")
        return
    # JAX must fail if it cannot use the card, and must leave us some of its memory.
    os.environ.update(JAX_PLATFORMS="cuda", XLA_PYTHON_CLIENT_MEM_FRACTION="0.6")
    yield from batches(card, divisor, quick)
    yield from sweep(card, divisor, quick)
    yield from stacked(card, divisor, quick)


def compiling() -> Iterator[Figure]:
    os.environ["CUDA_CACHE_DISABLE"] = "1"  # NVRTC's own
    for name in BATCH_SIZES:
        workload = Setup.checked(fb.problems.PROBLEMS[name](), "bbp", 0, None).workload
        text = KernelSource.of(workload).text
        began = time.perf_counter()
        try:
            compiler.compile_kernel(text, H100)
        except ImportError as error:
            yield Figure.missing("compiling", f"not run: {error}")
            break
        yield Figure(f"{name}, compiling", time.perf_counter() - began, "s", target=at_most(10))
    del os.environ["CUDA_CACHE_DISABLE"]


def peak(card: Card) -> float:
    """In float64 operations a second."""
    return 2 * FLOAT64_UNITS.get(card.architecture, 2) * card.processors * card.hertz


def against_the_cpu(divisor: int, quick: bool) -> Iterator[Figure]:
    cores = min(CORES, cpu_count())
    for name, most in BATCH_SIZES.items():
        problem = fb.problems.PROBLEMS[name]()
        leads = {}
        for n in (most // divisor >> shift for shift in range(12, -1, -1)):
            run = partial(fb.run_trials, problem, "bbp", max(n, 1), threads=cores)
            seconds = time_interleaved(
                {"cpu": run, "cuda": partial(run, device="cuda")}, quick, repeats=3
            )
            leads[n] = seconds["cpu"] / seconds["cuda"]
        yield Figure.of(f"{name}, {n:,} trials, speed-up", leads[n], note=f"over {cores} cores")
        lost = max((n for n, lead in leads.items() if np.median(lead) <= 1), default=0)
        label = f"{name}, beats {cores} cores from"
        if won := [n for n in leads if n > lost]:
            yield Figure(label, won[0], "trials", note=f"of the powers of two from {min(leads):,}")
        else:
            yield Figure.missing(label, "none of the sizes tried")


def batches(card: Card, divisor: int, quick: bool) -> Iterator[Figure]:
    from bench.peers import gpu_jax

    for name, most in BATCH_SIZES.items():
        problem = fb.problems.PROBLEMS[name]()
        n = most // divisor
        ours = partial(fb.run_trials, problem, "bbp", n, device="cuda")
        starts = fb.run_trials(problem.replace(max_epochs=0), "bp", n, keep_weights=True).weights
        short = problem.replace(max_epochs=SHORT_EPOCHS)
        form = yield from _fastest_form(
            name, partial(gpu_jax.bbp_batch, short, starts, drops=False)
        )
        theirs = {
            f"JAX, {ending}": gpu_jax.bbp_batch(problem, starts, form, drops)
            for ending, drops in (("keeping all", False), ("dropping finished trials", True))
        }
        trials = ours()
        solved = [np.mean(peer() != FAILED) for peer in theirs.values()]
        gap = 100 * np.abs(np.array(solved) - trials.success.mean()).max()
        yield Figure(f"{name}, largest gap in success", gap, "points", target=at_most(1))
        yield from _timed(name, card, trials, len(problem.X), ours, theirs, 10, quick)


def sweep(card: Card, divisor: int, quick: bool) -> Iterator[Figure]:
    from bench.peers import gpu_jax

    side = int(SWEEP_SIDE / divisor**0.5)
    problem = fb.problems.xor(goal=0, max_epochs=EPOCHS).replace(network=fb.Network([2, 4, 1]))
    # No trial diverges at these rates, so none ends sooner than it does under JAX.
    settings = {"rate": np.geomspace(1e-4, 0.02, side), "gain": np.geomspace(0.1, 3, side)}
    ours = partial(fb.sweep, problem, "bp", settings, 1, device="cuda")
    by_gain = [problem.replace(init=fb.Initialiser(gain=gain)) for gain in settings["gain"]]
    starts = np.tile([each.initial_weights() for each in by_gain], (side, 1))
    name = f"{side} × {side} sweep"
    descent = partial(gpu_jax.descent, problem, starts, settings["rate"].repeat(side))
    form = yield from _fastest_form(name, partial(descent, SHORT_EPOCHS))
    theirs = {"JAX": descent(EPOCHS, form)}
    trials = ours().trials
    yield _gap_in_errors(name, trials, theirs)
    yield from _timed(name, card, trials, len(problem.X), ours, theirs, 5, quick)


def stacked(card: Card, divisor: int, quick: bool) -> Iterator[Figure]:
    from bench.peers import gpu_jax

    n = STACKED_TABLES // divisor
    rows = 60
    X = np.random.default_rng(0).uniform(-1, 1, (n, rows, 3))
    y = np.sin(2 * X[..., :1]) + X[..., 1:2] * X[..., 2:]
    network = fb.Network([3, 8, 1])
    stack = fb.Problem.stacked(network, X, y, goal=0, max_epochs=EPOCHS)
    ours = partial(fb.run_trials, stack, "adam", n, device="cuda")
    starts = fb.run_trials(stack.replace(max_epochs=0), "bp", n, keep_weights=True).weights
    name = f"stacked Adam on {network}"
    adam = partial(gpu_jax.stacked_adam, network, X, y, starts)
    form = yield from _fastest_form(name, partial(adam, SHORT_EPOCHS))
    theirs = {"JAX": adam(EPOCHS, form)}
    trials = ours()
    yield _gap_in_errors(name, trials, theirs)
    yield from _timed(name, card, trials, rows, ours, theirs, 5, quick)


def _fastest_form(name: str, short_run: Callable) -> Generator[Figure, None, Callable]:
    """Yields the time of `short_run(form)` for each of JAX's forms, and returns the fastest."""
    from bench.peers.gpu_jax import FORMS

    runs = {form_name: short_run(form) for form_name, form in FORMS.items()}
    seconds = time_interleaved(runs, repeats=2)
    for form_name, samples in seconds.items():
        yield Figure.of(f"{name}, {SHORT_EPOCHS} epochs of JAX {form_name}", samples, "s")
    return FORMS[min(seconds, key=lambda form_name: seconds[form_name].min())]


def _gap_in_errors(name: str, trials: fb.Trials, theirs: Mapping[str, Callable]) -> Figure:
    """The median, since a long training can magnify the rounding of a few trials."""
    gap = max(np.median(np.abs(peer() / trials.error - 1)) for peer in theirs.values())
    return Figure(f"{name}, median gap in E", float(gap), "relative", target=at_most(1e-6))


def _timed(
    name: str,
    card: Card,
    trials: fb.Trials,
    rows: int,
    ours: Callable,
    theirs: Mapping[str, Callable],
    lead: float,
    quick: bool,
) -> Iterator[Figure]:
    """All the functions are warm. `trials` are those that `ours` runs."""
    seconds = time_interleaved({"fastbp": ours, **theirs}, quick, repeats=3, warm=False)
    for contender, samples in seconds.items():
        yield Figure.of(f"{name}, {contender}", samples, "s", note=f"{len(trials):,} trials")
    yield Figure(f"{name}, fastbp's launches alone", trials.seconds, "s")
    yield speed_up(name, seconds, at_least(lead))
    # Three multiply-adds for each weight and row, and nothing for activations or the rule.
    operations = 6.0 * trials.problem.network.n_weights * rows * np.sum(trials.epochs + 1.0)
    yield Figure.of(
        f"{name}, share of peak", 100 * operations / seconds["fastbp"] / peak(card), "%"
    )
