"""How late a reference's echo comes."""

import numpy as np

from fastbp._checks import Floats

_CLEAR = 8  # standard deviations of the correlation


def find_delay(signal: Floats, reference: Floats, taps: int) -> int:
    """A delay that brings the echo within the `taps`; 0 if it is there already, or is not clear.

    The cross-correlation is whitened, so that its peak is the echo's direct path (GCC-PHAT).
    """
    size = 2 * len(signal)
    first, second = (np.fft.rfft(_tapered(each), size) for each in (signal, reference))
    cross = first * second.conj()
    floor = 1e-3 * abs(cross).mean() + np.finfo(np.float64).tiny
    correlation = abs(np.fft.irfft(cross / (abs(cross) + floor))[: len(signal) // 2 + 1])
    lag, margin = int(correlation.argmax()), taps // 8
    within = correlation[: taps // 4 + 1].max()
    is_clear = correlation[lag] > max(_CLEAR * np.sqrt(np.square(correlation).mean()), 2 * within)
    return lag - margin if is_clear else 0


def _tapered(values: Floats) -> Floats:
    """Abrupt ends would correlate at a lag of 0."""
    ramp = np.minimum(np.arange(1, len(values) + 1) / (1 + len(values) // 20), 1)
    values = values / (abs(values).max() or 1)
    return np.asarray((values - values.mean()) * ramp * ramp[::-1])
