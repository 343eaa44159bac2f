"""Online learning on one core, against Numba loops and padasip on the same streams."""

import importlib
import tracemalloc
from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import fastbp as fb
from bench.harness import Figure, at_least, at_most, hold_to_one_core, speed_up, time_interleaved
from fastbp.network.initial import online_weights

MU, EPS = 0.5, 1e-3
PLAIN = fb.NBP.plain(MU, EPS)
PADASIP_SAMPLES = 2000  # it is too slow for the whole stream


def measure(quick: bool) -> Iterator[Figure]:
    hold_to_one_core()
    yield _memory(1_000_000 if quick else 10_000_000)
    try:
        loops = importlib.import_module("bench.peers.online_numba")
        peer_filter = partial(importlib.import_module("padasip").filters.FilterNLMS, mu=MU, eps=EPS)
    except ImportError as error:
        yield Figure.missing("online speed", f"a peer is not installed ({error})")
        return
    samples = 20_000 if quick else 200_000
    for taps in (16, 128):
        yield from _nlms(taps, samples, loops.nlms(taps, MU, EPS), peer_filter, quick)
    yield from _network(samples, loops.guarded_nbp(10, 16), quick)
    yield from _kalman(samples // 10, loops, quick)
    yield from _bank(loops, quick)
    yield from _step(peer_filter(16), quick)


def _plant(taps, samples):
    """A signal, its delay line as rows, and the noisy output of a linear system."""
    random = np.random.default_rng(0)
    x = random.normal(size=samples)
    rows = sliding_window_view(np.r_[np.zeros(taps - 1), x], taps)[:, ::-1]
    return x, rows, rows @ random.normal(size=taps) / taps**0.5 + 0.01 * random.normal(size=samples)


def _speed(name, samples, seconds):
    return Figure.of(name, samples / seconds / 1e6, "M samples/s")


def _agreement(name, ours, theirs):
    return Figure(
        f"{name}, outputs differ by", np.abs(ours - theirs).max(), "", None, at_most(1e-8)
    )


def _nlms(taps, samples, loop, peer_filter, quick):
    name = f"NLMS, {taps} taps"
    x, rows, d = _plant(taps, samples)
    few = d[:PADASIP_SAMPLES], rows[:PADASIP_SAMPLES].copy()
    contenders = {
        "fastbp": lambda: fb.AdaptiveFilter(taps, rule=PLAIN).process(x, d),
        "Numba": lambda: loop(x, d),
        "padasip": lambda: peer_filter(taps, w="zeros").run(*few),
        "guarded": lambda: fb.AdaptiveFilter(taps, rule="nbp").process(x, d),
        "float32": partial(_process_in_float32, taps, x.astype("f"), d.astype("f")),
    }
    yield _agreement(name, contenders["fastbp"]()[0], contenders["Numba"]()[0])
    seconds = time_interleaved(contenders, quick)
    seconds["padasip"] *= samples / PADASIP_SAMPLES
    for contender in contenders:
        yield _speed(f"{name}, {contender}", samples, seconds[contender])
    for peer, target in (("Numba", 1.3), ("padasip", 100)):
        yield speed_up(name, {key: seconds[key] for key in ("fastbp", peer)}, at_least(target))


def _process_in_float32(taps, x, d):
    return fb.AdaptiveFilter(taps, rule=PLAIN, dtype="float32").process(x, d)


def _network(samples, loop, quick):
    name, network = "guarded 10-16-1", fb.Network([10, 16, 1])
    _, rows, d = _plant(10, samples)
    X, d = rows.copy(), np.sin(d)
    hidden, output = map(np.column_stack, network.unflatten(online_weights(network, 0, 0)))
    contenders = {
        "fastbp": lambda: fb.OnlineLearner(network, "nbp").process(X, d),
        "Numba": lambda: loop(X, d, hidden.T.copy(), output[0].copy()),
    }
    yield _agreement(name, *(run()[0][:5000] for run in contenders.values()))
    seconds = time_interleaved(contenders, quick)
    for contender in contenders:
        yield _speed(f"{name}, {contender}", samples, seconds[contender])
    yield speed_up(name, seconds, at_least(4), f"Learning online: {name}")


def _kalman(samples, loops, quick):
    """Ours has its guards, and the peers have none. The unguarded steps must agree."""
    x, rows, d = _plant(32, samples)
    rls, X = loops.rls(32, 0.998, 100.0), rows.copy()
    plain = fb.AdaptiveFilter(32, rule=fb.Kalman.plain(0.998, 100)).process(x, d)[0]
    yield _agreement("RLS, 32 taps", plain, rls(X, d))
    linear = {"fastbp": lambda: fb.AdaptiveFilter(32).process(x, d), "Numba": partial(rls, X, d)}

    network, ekf = fb.Network([10, 16, 1]), loops.extended_kalman(10, 16, 3.0)
    inputs, targets, start = X[:, :10].copy(), np.sin(X[:, 0]), online_weights(network, 0, 0)
    plain = fb.OnlineLearner(network, fb.Kalman.plain(prior=3)).process(inputs, targets)[0]
    yield _agreement("extended Kalman", plain[:200], ekf(inputs, targets, start.copy())[:200])
    extended = {
        "fastbp": lambda: fb.OnlineLearner(network).process(inputs, targets),
        "Numba": lambda: ekf(inputs, targets, start.copy()),
    }
    for name, contenders in {"Kalman, 32 taps": linear, "Kalman, 10-16-1": extended}.items():
        seconds = time_interleaved(contenders, quick)
        yield _speed(name, samples, seconds["fastbp"])
        yield speed_up(name, seconds, at_least(2.5), f"Learning online: {name}")


def _bank(loops, quick):
    x, noise = np.random.default_rng(0).normal(size=(2, 10, 160, 256))
    blocks = list(zip(x, x + 0.01 * noise, strict=True))

    def through(process):
        for block in blocks:
            y = process(*block)[0]
        return y

    for rule, target in ((fb.NBP(), at_least(4)), (fb.NBP.plain(MU), None)):
        name = f"256 filters of 16 taps, {'guarded' if rule.guarded else 'plain'}"
        contenders = {
            "fastbp": partial(through, fb.AdaptiveFilter(16, rule=rule, channels=256).process),
            "Numba": partial(through, loops.nbp_bank(16, 256, rule.guarded, MU)),
        }
        yield _agreement(name, *(run() for run in contenders.values()))
        seconds = time_interleaved(contenders, quick)
        for contender in contenders:
            yield _speed(f"{name}, {contender}", x.size, seconds[contender])
        yield speed_up(name, seconds, target, f"A bank of {name}" if rule.guarded else "")


def _step(peer, quick):
    _, rows, d = _plant(16, 1000)
    stream = list(zip(rows.copy(), d, strict=True))
    learner = fb.OnlineLearner(fb.Network([16, 1], bias=False), "nbp")

    def ours():
        for x, target in stream:
            learner.step(x, target)

    def theirs():
        for x, target in stream:
            peer.adapt(target, x)

    seconds = time_interleaved({"fastbp": ours, "padasip": theirs}, quick)
    yield Figure.of("one guarded step, 16 taps", seconds["fastbp"] / len(stream) * 1e6, "µs")
    yield speed_up("one guarded step, 16 taps", seconds, at_least(3))


def _memory(samples):
    signal = np.random.default_rng(0).integers(-1000, 1000, samples, np.int16)
    predictor = fb.AdaptiveFilter(64, delay=1, rule="nbp")
    predictor.process(signal[:1])  # NumPy imports some of its parts on first use
    tracemalloc.start()
    y, e = predictor.process(signal)
    extra = tracemalloc.get_traced_memory()[1] - y.nbytes - e.nbytes
    tracemalloc.stop()
    return Figure(
        f"{samples:,} samples, memory beyond y and e", extra / 1e6, "MB", None, at_most(1)
    )
