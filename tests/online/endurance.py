"""100 million samples of tone, silence and noise, which must not overflow a default filter.

It is too slow for the test suite; .ci/thorough runs it.
"""

import warnings

import numpy as np
from scipy.signal import lfilter

import fastbp as fb

STRETCH, STRETCHES = 2_500_000, 40


def endure(taps, dtype):
    random, adaptive = np.random.default_rng(0), fb.AdaptiveFilter(taps, dtype=dtype)
    plant, past = random.normal(size=8) / 8**0.5, np.zeros(7)
    for stretch in range(STRETCHES):
        tone = np.sin(random.uniform(0.01, 3) * np.arange(STRETCH))
        x = (tone, np.zeros(STRETCH), tone, random.normal(size=STRETCH))[stretch % 4]
        echo, past = lfilter(plant, 1, x, zi=past)
        noise = 0.01 * random.normal(size=STRETCH) * (stretch % 8 < 4)
        errors = echo - adaptive.process(x, echo + noise)[0]
        assert abs(errors).max() < 100, (stretch, abs(errors).max())
        assert errors[50_000:].std() < 0.01, (stretch, errors[50_000:].std())
    print(f"{adaptive} in {dtype}: {errors[50_000:].std():.1e} at the end")


if __name__ == "__main__":
    warnings.simplefilter("error")
    for taps in (16, 256):
        for dtype in ("float64", "float32"):
            endure(taps, dtype)
