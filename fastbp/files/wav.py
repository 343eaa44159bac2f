"""WAV files, in blocks of samples whose full scale is 1."""

import os
import re
import struct
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from fastbp import limits
from fastbp._checks import Floats
from fastbp.files.inputs import rereadable
from fastbp.files.outputs import FilePath, atomic_write

_BLOCK_VALUES = 1 << 19


def is_wav(path: FilePath) -> bool:
    return os.fspath(path).lower().endswith((".wav", ".wave"))


class WavFile:
    def __init__(self, path: FilePath) -> None:
        import soundfile

        self._name, self._path = os.fspath(path), rereadable(path)
        try:
            facts = soundfile.info(os.fsencode(self._path) if os.name == "posix" else self._path)
        except soundfile.LibsndfileError as error:
            with open(self._path, "rb") as file:
                start = file.read(8)
                whole = int.from_bytes(start[4:], "little") + 8 <= file.seek(0, os.SEEK_END)
            fault = "is cut short" if start[:4] == b"RIFF" and not whole else "is not a WAV file"
            raise ValueError(f"{self._name} {fault}: {error.error_string}") from error
        self.rate, self.channels, self.samples = facts.samplerate, facts.channels, facts.frames
        self._check_length(facts.extra_info)
        if self.samples == 0:
            raise ValueError(f"{self._name} holds no sound")

    def _check_length(self, log: str) -> None:
        """libsndfile reads what there is, and only logs that more was promised."""
        sizes = re.search(
            r"Block Align *: (\d+).*\ndata : (\d+) \(should be (\d+)\)", log, re.DOTALL
        )
        frame, promised, found = map(int, sizes.groups()) if sizes else (1, 0, 0)
        message = f"{self._name} is cut short: it holds {found:,} of {promised:,} bytes of sound"
        if found < promised and found % max(frame, 1):
            raise ValueError(message)
        if found < promised < 0x7FFF_0000:  # a recorder that streams promises the most it can
            warnings.warn(message, stacklevel=1)

    def blocks(self) -> Iterator[Floats]:
        """With a column for each channel."""
        import soundfile

        with open(self._path, "rb") as file:
            yield from soundfile.blocks(
                file.fileno(), 1 + _BLOCK_VALUES // self.channels, always_2d=True, closefd=False
            )


@contextmanager
def wav_writer(
    path: FilePath, rate: int, channels: int, samples: int
) -> Iterator[Callable[[Floats], object]]:
    """A function that adds rows of samples, as 32-bit floats, which cannot clip."""
    size = 4 * channels * samples
    if max(size, 4 * channels * rate) > limits.MAX_WAV_BYTES:
        raise ValueError(f"{os.fspath(path)} would be over the limit of 4 GB for a WAV file")
    with atomic_write(path) as file:
        # libsndfile would need to seek, and adds a chunk that SciPy warns of.
        file.write(struct.pack("<4sI4s", b"RIFF", size + 50, b"WAVE"))
        file.write(
            struct.pack(
                "<4sIHHIIHHH",
                b"fmt ",
                18,
                3,
                channels,
                rate,
                4 * channels * rate,
                4 * channels,
                32,
                0,
            )
        )
        file.write(struct.pack("<4sII4sI", b"fact", 4, samples, b"data", size))
        yield lambda block: file.write(np.asarray(block, "<f4").tobytes())
