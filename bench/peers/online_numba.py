"""Online learning as Numba loops, with the shapes as compile-time constants."""

import numba
import numpy as np


def nlms(taps, mu, eps):
    """A function of (x, d) that returns y and e. The signal is filtered in place of a matrix."""

    @numba.njit(fastmath=True, error_model="numpy")
    def run(x, d):
        line = np.concatenate((np.zeros(taps - 1), x))
        w, y, e = np.zeros(taps), np.empty(len(d)), np.empty(len(d))
        for n in range(len(d)):
            window = line[n : n + taps]
            output = power = 0.0
            for i in range(taps):
                output += w[i] * window[i]
                power += window[i] * window[i]
            y[n], e[n] = output, d[n] - output
            pull = mu / (power + eps) * e[n]
            for i in range(taps):
                w[i] += pull * window[i]
        return y, e

    return run


@numba.njit(fastmath=True, error_model="numpy", inline="always")
def _track(scaling, j, value):
    centre, spread, reach, count = scaling[j, 0], scaling[j, 1], scaling[j, 2], scaling[j, 3]
    deviation = value - centre
    if reach > 0:
        deviation = min(max(deviation, -2 * reach), 2 * reach)
        if abs(deviation) > max(reach, 5 * spread):
            count /= 2
    scaling[j, 2] = max(reach, abs(deviation)) if count > 0 else 0.0
    count += 1.0 if count < 16 else 0.25
    rate = 1 / count
    scaling[j, 0], scaling[j, 3] = centre + rate * deviation, count
    scaling[j, 1] = np.sqrt((1 - rate) * (spread * spread + rate * deviation * deviation))


def guarded_nbp(inputs, units):
    """A function of (X, d, hidden weights [inputs + 1, units], output weights [units + 1]).

    It has the guards that act on every sample, and is spared those for silence and overflow.
    """

    @numba.njit(fastmath=True, error_model="numpy")
    def run(X, d, hidden, output):
        y, e = np.empty(len(d)), np.empty(len(d))
        scaling = np.zeros((inputs + 1, 4))
        z, h, s = np.ones(inputs + 1), np.ones(units + 1), np.empty(units)
        level = error_level = 0.0
        for n in range(len(d)):
            input_power = 1.0
            for i in range(inputs):
                z[i] = (X[n, i] - scaling[i, 0]) / scaling[i, 1] if scaling[i, 1] > 0 else 0.0
                input_power += z[i] * z[i]
                _track(scaling, i, X[n, i])
            s[:] = 0
            for i in range(inputs + 1):
                for j in range(units):
                    s[j] += hidden[i, j] * z[i]
            for j in range(units):
                h[j] = np.tanh(s[j])
            net, power = output[units], 1.0
            for j in range(units):
                net += output[j] * h[j]
                s[j] = output[j] * (1 - h[j] * h[j])
                power += h[j] * h[j] + s[j] * s[j] * input_power
            centre, spread, bound = scaling[inputs, 0], scaling[inputs, 1], 2 * scaling[inputs, 2]
            y[n] = centre + spread * net
            e[n] = error = d[n] - y[n]

            if n:
                error = min(max(error, -10 * error_level), 10 * error_level)
            error_level += (0.05 if n else 1.0) * (abs(error) - error_level)
            level += (min(power, 10 * level) - level) / min(n + 1, 1000) if n else power
            target = y[n] + error
            _track(scaling, inputs, min(max(target, min(centre, d[n])), max(centre, d[n])))
            target = min(max(target - centre, -bound), bound) / spread if spread > 0 else 0.0

            pull = 0.5 * (target - net) / (power + 0.1 * level)
            for j in range(units + 1):
                output[j] += pull * h[j]
            for i in range(inputs + 1):
                for j in range(units):
                    hidden[i, j] += pull * z[i] * s[j]
        return y, e

    return run
