"""WAV files, as columns of numbers whose full scale is 1."""

from __future__ import annotations

import os
import warnings

import numpy as np

from fastbp import _checks
from fastbp._checks import Floats
from fastbp.files.outputs import FilePath, atomic_write


def is_wav(path: FilePath) -> bool:
    return os.fspath(path).lower().endswith((".wav", ".wave"))


def read_wav(path: FilePath) -> tuple[Floats, int]:
    """The samples, with a column for each channel, and their rate."""
    from scipy.io import wavfile

    name = os.fspath(path)
    with open(path, "rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Chunk .* not understood")  # tags, which do not matter
        try:
            rate, stored = wavfile.read(file)
        except Exception as error:  # SciPy raises half a dozen types on damage
            raise ValueError(f"{name} is not a WAV file of PCM or floats: {error}") from error
    if stored.size == 0 or rate <= 0:
        raise ValueError(f"{name} holds no sound")
    samples = _checks.real_array(name, stored.reshape(len(stored), -1))
    if stored.dtype.kind != "f":
        samples /= 2.0 ** (8 * stored.itemsize - 1)
        samples -= stored.dtype.kind == "u"  # 8-bit files centre on 128
    return samples, int(rate)


def write_wav(path: FilePath, samples: Floats, rate: int) -> None:
    """Write 32-bit floats, which cannot clip, atomically."""
    from scipy.io import wavfile

    with atomic_write(path) as file:
        wavfile.write(file, rate, samples.astype(np.float32))
