"""Memory of huge batches and of many calls, the delay of Ctrl-C, and the time to import."""

import os
import resource
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial

import psutil

import fastbp as fb
from bench.harness import Figure, at_most
from bench.workloads import fixed_epochs, random_problem

IMPORT = (
    "import numpy, time; t = time.perf_counter(); import fastbp; fastbp.train; "
    "print(time.perf_counter() - t)"
)


def measure(quick: bool) -> Iterator[Figure]:
    # In order of size, since a process's peak memory never falls.
    xor, scale = fb.problems.xor(), 10 if quick else 1
    yield _memory_over_calls(xor, 100_000 // scale)

    before, n = peak_bytes(), 1_000_000 // scale
    fb.run_trials(xor, "bbp", n)
    yield Figure(f"{n:,} xor trials, peak memory", peak_bytes() / 1e6, "MB", target=at_most(200))
    n, start = 10 * n, time.perf_counter()
    fb.run_trials(xor, "bbp", n)
    note = f"in {time.perf_counter() - start:.1f} s"
    growth = (peak_bytes() - before) / n
    yield Figure(
        f"{n:,} xor trials, peak memory", growth, "bytes a trial", None, at_most(100), note
    )

    large = fixed_epochs(random_problem((784, 128, 10), 5000), 100_000)
    for name, job in {
        "xor trials": partial(fb.run_trials, xor, "bbp", 10_000_000),
        "font trials": partial(fb.run_trials, fb.problems.font(), "bp", 100_000),
        f"trials of {large.name}": partial(fb.run_trials, large, "abb", 100),
        f"one fit of {large.name}": partial(fb.train, large, "abb"),
    }.items():
        delays = [_interrupt_delay(job, 0.3 + 0.047 * k) for k in range(2 if quick else 5)]
        yield Figure(f"Ctrl-C in {name}", max(delays), "s", target=at_most(0.2), note="the worst")

    yield Figure.of("import, beyond NumPy's", _import_times(3 if quick else 11), "ms", at_most(50))


def _import_times(repeats: int) -> list[float]:
    """With compiled bytecode, as an install leaves it. The run that writes it is dropped."""
    with tempfile.TemporaryDirectory() as cache:
        variables = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
        run = partial(subprocess.check_output, [sys.executable, "-c", IMPORT], env=variables)
        return [1e3 * float(run()) for _ in range(1 + repeats)][1:]


def peak_bytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def _memory_over_calls(problem: fb.Problem, calls: int) -> Figure:
    resident = []
    for count in (1000, calls):  # the first round fills the allocator's pools
        for seed in range(count):
            fb.train(problem, seed=seed, max_epochs=5)
        resident.append(psutil.Process().memory_info().rss / 1e6)
    growth = resident[1] - resident[0]
    return Figure(f"{calls:,} calls of train, growth", growth, "MB", target=at_most(1))


def _interrupt_delay(job: Callable[[], object], after: float) -> float:
    """Seconds from a SIGINT until the job raises KeyboardInterrupt."""
    sent = []

    def interrupt() -> None:
        sent.append(time.perf_counter())
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    timer = threading.Timer(after, interrupt)
    timer.start()
    try:
        job()
    except KeyboardInterrupt:
        return time.perf_counter() - sent[0]
    finally:
        timer.cancel()
    raise RuntimeError("the job ended before it could be interrupted")
