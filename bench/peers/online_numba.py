"""Online learning as Numba loops, with the shapes as compile-time constants."""

import numba
import numpy as np


@numba.njit(inline="always")
def _aligned(count):
    """Zeros that start a cache line. Numba's own arrays may split each AVX-512 vector in two."""
    memory = np.zeros(count + 8)
    start = -np.int64(memory.ctypes.data // 8) % 8
    return memory[start : start + count]


def nlms(taps, mu, eps):
    """A function of (x, d) that returns y and e. The signal is filtered in place of a matrix."""

    @numba.njit(fastmath=True, error_model="numpy")
    def run(x, d):
        line = np.concatenate((np.zeros(taps - 1), x))
        w, y, e = _aligned(taps), np.empty(len(d)), np.empty(len(d))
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


CENTRE, SPREAD, GAIN, REACH, COUNT, SUM, SQUARES = range(7)


@numba.njit(fastmath=True, error_model="numpy", inline="always")
def _track(scaling, values, gathered):
    """Gather one sample, update the scaling if that is due, and return how many are gathered."""
    due = scaling[COUNT, 0] < 16 or gathered == 15
    for j in range(len(values)):
        deviation, reach = values[j] - scaling[CENTRE, j], scaling[REACH, j]
        if abs(deviation) > reach:
            due = True
            if reach > 0:
                deviation = min(max(deviation, -2 * reach), 2 * reach)
                scaling[COUNT, j] /= 2
            if scaling[COUNT, j] > 0:
                scaling[REACH, j] = abs(deviation)
        scaling[SUM, j] += deviation
        scaling[SQUARES, j] += deviation * deviation
    gathered += 1
    if not due:
        return gathered
    for j in range(len(values)):
        count = scaling[COUNT, j]
        shift = scaling[SUM, j] / (count + gathered)
        variance = (count * scaling[SPREAD, j] ** 2 + scaling[SQUARES, j]) / (count + gathered)
        spread = np.sqrt(max(variance - shift * shift, 0.0)) if count > 0 else 0.0
        scaling[CENTRE, j] += shift
        scaling[SPREAD, j], scaling[GAIN, j] = spread, 1 / spread if spread > 0 else 0.0
        scaling[REACH, j] = max(scaling[REACH, j], 5 * spread)
        scaling[COUNT, j] += gathered if count < 16 else gathered / 4
        scaling[SUM, j] = scaling[SQUARES, j] = 0.0
    return 0


def guarded_nbp(inputs, units):
    """A function of (X, d, hidden weights [inputs + 1, units], output weights [units + 1]).

    It has the guards that act on every sample, and is spared those for silence and overflow.
    """

    @numba.njit(fastmath=True, error_model="numpy")
    def run(X, d, hidden, output):
        y, e = np.empty(len(d)), np.empty(len(d))
        x_scaling, d_scaling, believed = np.zeros((7, inputs)), np.zeros((7, 1)), np.empty(1)
        x_gathered = d_gathered = 0
        z, h, s = np.ones(inputs + 1), np.ones(units + 1), np.empty(units)
        level = error_level = 0.0
        for n in range(len(d)):
            input_power = 1.0
            for i in range(inputs):
                z[i] = (X[n, i] - x_scaling[CENTRE, i]) * x_scaling[GAIN, i]
                input_power += z[i] * z[i]
            x_gathered = _track(x_scaling, X[n], x_gathered)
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
            centre, bound = d_scaling[CENTRE, 0], 2 * d_scaling[REACH, 0]
            y[n] = centre + d_scaling[SPREAD, 0] * net
            e[n] = error = d[n] - y[n]

            if n:
                error = min(max(error, -10 * error_level), 10 * error_level)
            error_level += (0.05 if n else 1.0) * (abs(error) - error_level)
            target = y[n] + error
            believed[0] = min(max(target, min(centre, d[n])), max(centre, d[n]))
            target = min(max(target - centre, -bound), bound) * d_scaling[GAIN, 0]
            d_gathered = _track(d_scaling, believed, d_gathered)

            pull = 0.5 * (target - net) / (power + 0.1 * level)
            level += (min(power, 10 * level) - level) / min(n + 1, 1000) if n else power
            for j in range(units + 1):
                output[j] += pull * h[j]
            for i in range(inputs + 1):
                for j in range(units):
                    hidden[i, j] += pull * z[i] * s[j]
        return y, e

    return run


@numba.njit(fastmath=True, error_model="numpy", inline="always")
def _kalman_step(n, P, h, product, w, error, noise, growth):
    spread = noise
    for i in range(n):
        total = 0.0
        for j in range(n):
            total += P[i, j] * h[j]
        product[i] = total
        spread += h[i] * total
    for i in range(n):
        gain = product[i] / spread
        w[i] += gain * error
        for j in range(n):
            P[i, j] = (P[i, j] - gain * product[j]) * growth


def rls(taps, forgetting, prior):
    """A function of (rows, d) that returns y. It has no guards."""

    @numba.njit(fastmath=True, error_model="numpy")
    def run(rows, d):
        P = _aligned(taps * taps).reshape(taps, taps)
        P[:] = prior * np.eye(taps)
        w, product, y = _aligned(taps), _aligned(taps), np.empty(len(d))
        for n in range(len(d)):
            output = 0.0
            for i in range(taps):
                output += w[i] * rows[n, i]
            y[n] = output
            _kalman_step(taps, P, rows[n], product, w, d[n] - output, forgetting, 1 / forgetting)
            if n % 16 == 0:  # rounding would otherwise make it lopsided, and then unstable
                for i in range(taps):
                    for j in range(i):
                        P[i, j] = P[j, i]
        return y

    return run


def extended_kalman(inputs, units, prior):
    """A function of (rows, d, flat weights) that returns y. It has no guards and no scaling."""
    first = units * (inputs + 1)
    size = first + units + 1
    padded = -(-size // 8) * 8

    @numba.njit(fastmath=True, error_model="numpy")
    def run(rows, d, w):
        P = _aligned(size * padded).reshape(size, padded)
        P[:, :size] = prior * np.eye(size)
        h, product, y = _aligned(size), _aligned(size), np.empty(len(d))
        h[size - 1] = 1
        noise = 1.0
        for n in range(len(d)):
            output = w[size - 1]
            for k in range(units):
                at = k * (inputs + 1)
                net = w[at + inputs]
                for i in range(inputs):
                    net += w[at + i] * rows[n, i]
                h[first + k] = unit = np.tanh(net)
                output += w[first + k] * unit
                h[at + inputs] = delta = w[first + k] * (1 - unit * unit)
                for i in range(inputs):
                    h[at + i] = delta * rows[n, i]
            y[n], error = output, d[n] - output
            noise += (error * error - noise) / 64
            _kalman_step(size, P, h, product, w, error, noise, 1.0)
            for i in range(size if n % 16 == 15 else 0):
                P[i, i] += 16e-4 * noise * (P[i, i] < prior)
        return y

    return run


def nbp_bank(taps, channels, guarded, mu):
    """A function of blocks (x, d), each (samples, channels), that returns y and e. It loops over
    the channels, and keeps their state between calls.

    If `guarded`, it has the guards that act on every sample, and is spared those for pauses.
    """

    @numba.njit(fastmath=True, error_model="numpy")
    def run(x, d, weights, pasts, levels):
        y, e, line = np.empty(d.shape), np.empty(d.shape), np.empty(taps - 1 + len(d))
        for c in range(channels):
            w, (seen, level, error_level) = weights[c], levels[c]
            for i in range(taps - 1):
                line[i] = pasts[c, i]
            for n in range(len(d)):
                line[taps - 1 + n] = x[n, c]
            for n in range(len(d)):
                window = line[n : n + taps]
                output = power = eps = 0.0
                for i in range(taps):
                    output += w[i] * window[i]
                    power += window[i] * window[i]
                y[n, c] = output
                e[n, c] = error = d[n, c] - output
                if guarded:
                    if seen:
                        error = min(max(error, -10 * error_level), 10 * error_level)
                    error_level += (0.05 if seen else 1.0) * (abs(error) - error_level)
                    seen, eps = min(seen + 1, 1000), 0.1 * level
                    level += (min(power, 10 * level) - level) / seen if level else power
                pull = mu / (power + eps) * error
                for i in range(taps):
                    w[i] += pull * window[i]
            for i in range(taps - 1):
                pasts[c, i] = line[len(d) + i]
            levels[c, 0], levels[c, 1], levels[c, 2] = seen, level, error_level
        return y, e

    state = np.zeros((channels, taps)), np.zeros((channels, taps - 1)), np.zeros((channels, 3))
    return lambda x, d: run(x, d, *state)
