"""Numba: the shape as compile-time constants, fastmath, and no allocation in the loop."""

import math

import numba
import numpy as np

from bench.peers import FAILED, FIRST_RATE, MAX_GROWTH, with_ones

# All of fastmath but its promise of finite numbers, which diverging trials would break.
jit = numba.njit(fastmath={"reassoc", "contract", "arcp", "afn", "nsz"}, error_model="numpy")

BLAS_FROM = 500  # weights; below this, plain loops beat matrix products


def _kernel(problem):
    """A compiled `kernel(X, y, weights, gradient, hidden, back, delta) -> E`, and its arguments."""
    n_inputs, n_hidden, n_outputs = problem.network.sizes
    rows, width, is_tanh = len(problem.X), n_inputs + 1, problem.network.hidden == "tanh"
    split = n_hidden * width
    n_weights = split + n_outputs * (n_hidden + 1)

    @jit
    def activate(net):  # through exp, which the C library computes faster than tanh
        return 1 - 2 / (1 + math.exp(2 * net)) if is_tanh else 1 / (1 + math.exp(-net))

    @jit
    def slope(output):
        return 1 - output * output if is_tanh else output * (1 - output)

    @jit
    def by_loops(X, y, weights, gradient, hidden, back, delta):
        error = 0.0
        for i in range(n_weights):
            gradient[i] = 0.0
        for row in range(rows):
            for unit in range(n_hidden):
                net = weights[unit * width + n_inputs]
                for i in range(n_inputs):
                    net += weights[unit * width + i] * X[row, i]
                hidden[row, unit] = activate(net)
        for row in range(rows):
            for output in range(n_outputs):
                at = split + output * (n_hidden + 1)
                residual = weights[at + n_hidden] - y[row, output]
                for unit in range(n_hidden):
                    residual += weights[at + unit] * hidden[row, unit]
                error += residual * residual
                delta[0, output] = residual
                gradient[at + n_hidden] += residual
            for unit in range(n_hidden):
                total, value = 0.0, hidden[row, unit]
                for output in range(n_outputs):
                    at = split + output * (n_hidden + 1) + unit
                    total += delta[0, output] * weights[at]
                    gradient[at] += delta[0, output] * value
                total *= slope(value)
                for i in range(width):
                    gradient[unit * width + i] += total * X[row, i]
        return 0.5 * error

    @jit
    def by_blas(X, y, weights, gradient, hidden, back, delta):
        second = weights[split:].reshape(n_outputs, n_hidden + 1)
        net = back.reshape(-1)[: rows * n_hidden].reshape(rows, n_hidden)
        np.dot(X, weights[:split].reshape(n_hidden, width).T, net)
        for row in range(rows):
            for unit in range(n_hidden):
                hidden[row, unit] = activate(net[row, unit])
        np.dot(hidden, second.T, delta)
        error = 0.0
        for row in range(rows):
            for output in range(n_outputs):
                delta[row, output] -= y[row, output]
                error += delta[row, output] ** 2
        np.dot(delta.T, hidden, gradient[split:].reshape(n_outputs, n_hidden + 1))
        np.dot(delta, second, back)
        for row in range(rows):  # packs the rows to the front, without the bias column
            for unit in range(n_hidden):
                net[row, unit] = back[row, unit] * slope(hidden[row, unit])
        np.dot(net.T, X, gradient[:split].reshape(n_hidden, width))
        return 0.5 * error

    scratch = (
        np.ones((rows, n_hidden + 1)),
        np.empty((rows, n_hidden + 1)),
        np.empty((rows, n_outputs)),
    )
    kernel = by_blas if n_weights >= BLAS_FROM else by_loops
    return kernel, with_ones(problem.X), np.array(problem.y), scratch


def evaluator(problem, weights):
    """None for a deep network: it would be NumPy's matrix products with a slower tanh."""
    if len(problem.network.sizes) != 3:
        return None
    kernel, X, y, scratch = _kernel(problem)
    gradient = np.empty_like(weights)
    return lambda: (kernel(X, y, weights, gradient, *scratch), gradient)


def bbp_batch(problem, starts):
    kernel, X, y, scratch = _kernel(problem)
    goal, max_epochs, n_weights = problem.goal, problem.max_epochs, starts.shape[1]

    @jit
    def train(starts, X, y, hidden, back, delta):
        epochs = np.full(len(starts), FAILED)
        weights, gradient, previous = np.empty(n_weights), np.empty(n_weights), np.empty(n_weights)
        for trial in range(len(starts)):
            for i in range(n_weights):
                weights[i] = starts[trial, i]
            kernel(X, y, weights, gradient, hidden, back, delta)
            rate = FIRST_RATE
            for epoch in range(1, max_epochs + 1):
                for i in range(n_weights):
                    previous[i] = gradient[i]
                    weights[i] -= rate * gradient[i]
                error = kernel(X, y, weights, gradient, hidden, back, delta)
                if error <= goal:
                    epochs[trial] = epoch
                if not goal < error < math.inf:
                    break
                square = change = 0.0
                for i in range(n_weights):
                    square += previous[i] * previous[i]
                    change += previous[i] * (previous[i] - gradient[i])
                eta = rate * square / change
                rate = eta if abs(eta) <= MAX_GROWTH * abs(rate) else MAX_GROWTH * rate
        return epochs

    return lambda: train(starts, X, y, *scratch)
