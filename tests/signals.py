"""Streams for the online learners: awkward ones, and the usual nonlinear benchmarks."""

import functools
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import butter, lfilter

import fastbp as fb


class Stream(NamedTuple):
    X: np.ndarray
    clean: np.ndarray
    noise: np.ndarray | float = 0.0

    def gain(self, learner, start=None, stop=None):
        """In dB, against the clean target, over the second half unless told otherwise."""
        y, _ = learner.process(self.X, self.clean + self.noise)
        part = slice(len(y) // 2 if start is None else start, stop)
        error = np.mean((self.clean[part] - y[part]) ** 2)
        return 10 * np.log10(self.clean[part].var() / error) if error else np.inf

    def median_gain(self, start=None, stop=None, dtype="float64"):
        """Of five networks with 16 hidden units."""
        network = fb.Network([self.X.shape[1], 16, 1])
        learners = (fb.OnlineLearner(network, seed=seed, dtype=dtype) for seed in range(5))
        return np.median([self.gain(learner, start, stop) for learner in learners])

    def scaled(self, inputs, targets, start=0, stop=None):
        """With the inputs, and the targets and their noise, multiplied over a stretch."""
        within = np.zeros(len(self.X), bool)
        within[start:stop] = True
        factor = np.where(within, targets, 1)
        X = self.X * np.where(within, inputs, 1)[:, None]
        return Stream(X, self.clean * factor, self.noise * factor)

    def faded(self, factor, start, stop):
        """A linear plant whose input fades over a stretch, while the noise stays."""
        return self.scaled(factor, factor, start, stop)._replace(noise=self.noise)


def delay_line(signal, taps, delay=0):
    padded = np.concatenate([np.zeros(taps + delay - 1), signal])
    return sliding_window_view(padded, taps)[: len(signal), ::-1]


def linear_plant(samples=10_000):
    random = np.random.default_rng(1)
    X, plant = random.normal(size=(samples, 8)), random.normal(size=8)
    return Stream(X, X @ plant / np.linalg.norm(plant), 0.01 * random.normal(size=samples))


def echo(far_end):
    """A 32-tap echo path, fed with the signal after a low-pass filter."""
    random = np.random.default_rng(2)
    X = delay_line(lfilter(*butter(2, 0.3), far_end), 32)
    return Stream(X, X @ random.normal(size=32) / 4, 0.01 * random.normal(size=len(X)))


def prediction(signal, taps):
    return Stream(delay_line(signal, taps, 1), signal)


@functools.cache
def mackey_glass_signal():
    x = [1.2] * 171
    for _ in range(60 * 10_500):
        x.append(x[-1] + 0.1 * (0.2 * x[-171] / (1 + x[-171] ** 10) - 0.1 * x[-1]))
    return np.array(x[170::60][500:10_500])


def mackey_glass():
    return prediction(mackey_glass_signal(), 6)


@functools.cache
def narendra():
    u, y = np.random.default_rng(3).uniform(-1, 1, 20_000), [0.0] * 3
    for now, before in delay_line(u, 2):
        a, b, c = y[-1], y[-2], y[-3]
        y.append((a * b * c * before * (c - 1) + now) / (1 + b * b + c * c))
    return Stream(np.hstack([delay_line(y[3:], 3, 1), delay_line(u, 2)]), np.array(y[3:]))


def cubic():
    u, y = np.random.default_rng(4).uniform(-2, 2, 20_000), [0.0]
    for now in u:
        y.append(y[-1] / (1 + y[-1] ** 2) + now**3)
    return Stream(np.column_stack([y[:-1], u]), np.array(y[1:]))


def switching_autoregression():
    y = [0.0] * 4
    for n, noise in enumerate(np.random.default_rng(5).normal(size=10_000)):
        odd_lags = (-1) ** (n // 2000) * (1.79 * y[-1] + 1.27 * y[-3])
        y.append(odd_lags - 1.85 * y[-2] - 0.41 * y[-4] + noise)
    return prediction(np.array(y[4:]), 4)
