"""Echo cancellation of real speech, against Speex: Debian's codec2-examples and libspeexdsp-dev."""

import importlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from scipy.signal import fftconvolve

import fastbp as fb
from bench.harness import Figure, at_least, hold_to_one_core, speed_up, time_interleaved

SPEECH = Path("/usr/share/codec2/raw")
RATE, TAPS, SECONDS = 8000, 1024, 30
TIME = np.arange(SECONDS * RATE) / RATE


def measure(quick: bool) -> Iterator[Figure]:
    hold_to_one_core()
    try:
        speex = partial(
            importlib.import_module("bench.peers.with_speex").cancel, taps=TAPS, rate=RATE
        )
        far, near = (np.fromfile(SPEECH / name, "<i2") for name in ("ve9qrp.raw", "hts.raw"))
    except (ImportError, OSError) as error:
        yield Figure.missing("echo", f"Speex or the speech is not installed ({error})")
        return
    rooms = range(1 if quick else 5)
    gains = [dict(removed(np.roll(far, -RATE * 20 * room), near, room, speex)) for room in rooms]
    for scene in gains[0]:
        ours, nbp, theirs = np.transpose([each[scene] for each in gains])
        for name, values in {"fastbp": ours, "NBP": nbp, "Speex": theirs}.items():
            yield Figure.of(f"{scene}, {name}", values, "dB")
        yield Figure.of(f"{scene}, lead over Speex", ours - theirs, "dB", at_least(0))

    x, echo, other, _ = next(scenes(far, near, 0))
    microphone = _counts(echo + other)
    contenders = {
        "fastbp": lambda: fb.AdaptiveFilter(TAPS).process(x, microphone),
        "Speex": partial(speex, x, microphone),
    }
    blocks = list(zip(x.reshape(-1, 160), microphone.reshape(-1, 160), strict=True))
    contenders["in blocks of 160"] = partial(_in_blocks, blocks)
    seconds = time_interleaved(contenders, quick)
    for name in contenders:
        yield Figure.of(f"a sample, {name}", seconds[name] / len(x) * 1e9, "ns")
    in_blocks = {"fastbp": seconds.pop("in blocks of 160"), "Speex": seconds["Speex"]}
    yield speed_up("in blocks of 160", in_blocks, at_least(1.5))
    yield speed_up("a sample", seconds, at_least(1), f"Cancelling echo with {TAPS:,} taps")


def scenes(far, near, seed, decay=150):
    """The far end, its echo, all else at the microphone, and the stretches to score in seconds."""
    random = np.random.default_rng(seed)
    far, near = (np.resize(each, len(TIME)).astype(float) for each in (far, near))
    x = _counts(2000 * far / far.std())
    rooms = random.normal(size=(2, TAPS)) * np.exp(-np.arange(TAPS) / decay)
    echo, moved = (fftconvolve(x, each / np.linalg.norm(each) / 2)[: len(x)] for each in rooms)
    noise, near = echo.std() * random.normal(size=len(x)) / 100, near * echo.std() / near.std()
    late, turn = (15, SECONDS), TIME / 60
    yield x, echo, noise, {"the first 4 s": (0, 4), "steady, noise 40 dB down": late}
    yield x, echo, noise * 10 ** (25 / 20), {"noise 15 dB down": late}
    talk = near * ((TIME > 15) & (TIME < 22))
    yield x, echo, noise + talk, {"while both ends talk": (15, 22), "just after": (22, 24)}
    yield x, echo, noise + near, {"both talk throughout": late}
    yield x, np.where(TIME < 15, echo, moved), noise, {"5 to 10 s into a new room": (20, 25)}
    yield x, np.cos(turn) * echo + np.sin(turn) * moved, noise, {"a drifting room": late}


def removed(far, near, seed, speex, decay=150):
    """For each stretch, the dB of echo removed by the default, by NBP and by Speex."""
    for x, echo, other, stretches in scenes(far, near, seed, decay):
        microphone, silence = _counts(echo + other), np.zeros_like(x)
        pairs = [
            (echo, echo - fb.AdaptiveFilter(TAPS, rule=rule).process(x, microphone)[0])
            for rule in ("auto", "nbp")
        ]
        # Speex filters the microphone, so it is scored on what it lets through of each part.
        heard, wanted = (speex(silence, _counts(part)).astype(float) for part in (echo, other))
        pairs.append((heard, speex(x, microphone) - wanted))
        for name, (start, stop) in stretches.items():
            part = slice(start * RATE, stop * RATE)
            yield name, [fb.gain_db(before[part], after[part]) for before, after in pairs]


def _in_blocks(blocks):
    canceller = fb.AdaptiveFilter(TAPS)
    for x, d in blocks:
        canceller.process(x, d)


def _counts(signal):
    return signal.round().clip(-32768, 32767).astype(np.int16)
