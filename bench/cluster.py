"""What Dask costs over threads on the same cores, on a batch of over half a minute."""

import time
from collections.abc import Iterator

import numpy as np
from joblib import cpu_count

import fastbp as fb
from bench.harness import Figure, at_most

PILOT_TRIALS = 20_000


def measure(quick: bool) -> Iterator[Figure]:
    try:
        from distributed import Client, LocalCluster
    except ImportError as error:
        yield Figure.missing("Dask", f"not installed ({error})")
        return
    pilot_seconds, _ = _timed(PILOT_TRIALS, threads=cpu_count())
    n = int(PILOT_TRIALS * (2 if quick else 45) / pilot_seconds)
    thread_seconds, expected = _timed(n, threads=cpu_count())
    workers = {"n_workers": cpu_count(), "threads_per_worker": 1}
    with (
        LocalCluster(**workers, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        _timed(PILOT_TRIALS, executor=client.get_executor())  # the workers import fastbp
        dask_seconds, trials = _timed(n, executor=client.get_executor())
    np.testing.assert_array_equal(trials.error, expected.error)
    runs = {"threads": (thread_seconds, expected), "Dask": (dask_seconds, trials)}
    for name, (seconds, batch) in runs.items():
        # Unlike the time, this share does not move with the machine's speed.
        note = f"{batch.seconds / seconds / cpu_count():.0%} of the cores in the engine"
        yield Figure(f"{n:,} sincos trials, {name}", seconds, "s", note=note)
    overhead = 100 * (dask_seconds / thread_seconds - 1)
    yield Figure("Dask's overhead", overhead, "%", target=at_most(15), note="one run of each")


def _timed(n: int, **options: object) -> tuple[float, fb.Trials]:
    start = time.perf_counter()
    trials = fb.run_trials(fb.problems.sincos(), "bbp", n, **options)
    return time.perf_counter() - start, trials
