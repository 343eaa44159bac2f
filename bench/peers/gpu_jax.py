"""JAX for a GPU, in float64, timed warm, with the starts and the data already on the card.

Every array has the trials on its last axis, so that neighbouring threads read neighbouring numbers.
"""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from bench.peers import FAILED, FIRST_RATE, MAX_GROWTH

jax.config.update("jax_enable_x64", True)

# The epochs between two looks at which trials are still running, and in one turn of XLA's loop.
EPOCHS_IN_A_CHUNK = 20
UNROLLED_EPOCHS = 2
# Finished trials are dropped once no more than this share of a batch still runs.
DROPPING_SHARE = 0.75
# A batch shrinks by multiples of this share of its first size, since each size is compiled anew.
SIZE_STEP = 1 / 16
ACTIVATIONS = {"tanh": jnp.tanh, "logistic": jax.nn.sigmoid, "linear": lambda net: net}


def _matrices(network, weights):
    """Each layer's (units, inputs + 1, ...), and its activation."""
    for layer in network.layers:
        flat = weights[layer.offset : layer.offset + layer.n_weights]
        matrix = flat.reshape(layer.units, layer.columns, *flat.shape[1:])
        yield matrix, ACTIVATIONS[layer.activation]


def by_vmap(network):
    """The errors and gradients of all trials, from the matrix products of one."""

    def error(weights, X, y):
        for matrix, activate in _matrices(network, weights):
            X = activate(matrix[:, :-1] @ X + matrix[:, -1:])
        return 0.5 * jnp.sum((X - y) ** 2)

    def evaluate(weights, X, y):
        shared = X.shape[-1] == 1
        axes = (-1, None, None) if shared else -1
        data = (X[..., 0], y[..., 0]) if shared else (X, y)
        return jax.vmap(jax.value_and_grad(error), axes, -1)(weights, *data)

    return evaluate


def by_elements(network):
    """The same without matrix products, which XLA cannot fuse with their neighbours."""

    def summed_error(weights, X, y):
        for matrix, activate in _matrices(network, weights):
            products = (matrix[:, k, None] * X[k] for k in range(len(X)))
            X = activate(sum(products, matrix[:, -1, None]))
        errors = 0.5 * jnp.sum((X - y) ** 2, axis=(0, 1))
        return errors.sum(), errors

    def evaluate(weights, X, y):
        gradient, errors = jax.grad(summed_error, has_aux=True)(weights, X, y)
        return errors, gradient

    return evaluate


def by_weights(network):
    """The same with an array for each weight, and rows in turn, so that no fusion holds a sum."""

    def row_errors(weights, X, y):
        for layer in network.layers:
            starts = range(layer.offset, layer.offset + layer.n_weights, layer.columns)
            units = [weights[start : start + layer.columns] for start in starts]
            nets = [sum(map(jnp.multiply, unit, X), unit[-1]) for unit in units]
            X = list(map(ACTIVATIONS[layer.activation], nets))
        return 0.5 * sum((output - target) ** 2 for output, target in zip(X, y, strict=True))

    def summed_error(weights, X, y):
        errors = sum(row_errors(weights, X[:, row], y[:, row]) for row in range(X.shape[1]))
        return errors.sum(), errors

    def evaluate(weights, X, y):
        gradient, errors = jax.grad(summed_error, has_aux=True)(weights, X, y)
        return errors, gradient

    return evaluate


FORMS = {"by vmap": by_vmap, "by elements": by_elements, "by weights": by_weights}


def _held_for(form, weights):
    """The (weights, trials) array as that form takes it."""
    return list(weights) if form is by_weights else weights


def _dot(a, b):
    return sum(map(jnp.multiply, a, b)) if isinstance(a, list) else jnp.sum(a * b, axis=0)


def _moved(weights, rate, along):
    return jax.tree.map(lambda weight, slope: weight - rate * slope, weights, along)


def _trials_last(*arrays):
    """On the card, with their axes reversed."""
    return [jnp.asarray(np.ascontiguousarray(array.T)) for array in arrays]


def bbp_batch(problem, starts, form, drops: bool):
    """A function that returns each trial's epochs to the goal, or FAILED."""
    X, y, starts = _trials_last(problem.X[None], problem.y[None], starts)
    evaluate = partial(form(problem.network), X=X, y=y)
    n = starts.shape[-1]

    def running(state):
        epoch, error, *_ = state
        return (epoch < problem.max_epochs) & (error > problem.goal) & (error < jnp.inf)

    def step(_, state):
        epoch, error, rate, weights, previous = state
        weights = _moved(weights, rate, previous)
        next_error, gradient = evaluate(weights)
        square = _dot(previous, previous)
        eta = rate * square / (square - _dot(previous, gradient))
        rate = jnp.where(abs(eta) <= MAX_GROWTH * abs(rate), eta, MAX_GROWTH * rate)
        goes_on = running(state)  # of a finished trial only the epoch and the error matter
        return epoch + goes_on, jnp.where(goes_on, next_error, error), rate, weights, gradient

    @jax.jit
    def begin(starts):
        weights = _held_for(form, starts)
        error, gradient = evaluate(weights)
        return jnp.zeros(n, jnp.int32), error, jnp.full(n, FIRST_RATE), weights, gradient

    @partial(jax.jit, donate_argnums=0)
    def advance(state):
        state = jax.lax.fori_loop(0, EPOCHS_IN_A_CHUNK, step, state, unroll=UNROLLED_EPOCHS)
        return state, running(state).sum()

    @jax.jit
    def report(results, numbers, state):
        epoch, error, *_ = state
        return results.at[numbers].set(jnp.where(error <= problem.goal, epoch, FAILED))

    @partial(jax.jit, static_argnums=2)
    def shrink(numbers, state, size):
        alive = running(state)
        # Any room left over holds copies of a finished trial.
        (kept,) = jnp.nonzero(alive, size=size, fill_value=jnp.argmin(alive))
        return numbers[kept], jax.tree.map(lambda array: array[..., kept], state)

    def run():
        results = jnp.zeros(n, jnp.int32)
        numbers = jnp.arange(n)
        state, left = advance(begin(starts.copy()))
        quantum = math.ceil(n * SIZE_STEP)
        while left := int(left):
            size = math.ceil(left / quantum) * quantum
            if drops and size <= DROPPING_SHARE * len(numbers):
                results = report(results, numbers, state)
                numbers, state = shrink(numbers, state, size)
            state, left = advance(state)
        return np.asarray(report(results, numbers, state))

    return run


def descent(problem, starts, rates, epochs: int, form):
    """A function that returns each trial's least error, under descent at its own rate."""
    evaluate = form(problem.network)

    @jax.jit
    def train(X, y, weights, rates):
        def epoch(_, state):
            weights, least = state
            error, gradient = evaluate(weights, X, y)
            return _moved(weights, rates, gradient), jnp.fmin(least, error)

        state = _held_for(form, weights), jnp.full(rates.shape, jnp.inf)
        return jax.lax.fori_loop(0, epochs + 1, epoch, state, unroll=UNROLLED_EPOCHS)[1]

    arguments = _trials_last(problem.X[None], problem.y[None], starts, rates)
    return lambda: np.asarray(train(*arguments))


def stacked_adam(network, X, y, starts, epochs: int, form):
    """A function that returns each table's least error. X and y are (tables, rows, columns)."""
    evaluate = form(network)

    @jax.jit
    def train(X, y, weights):
        def epoch(t, state):
            weights, mean, square, least = state
            error, gradient = evaluate(weights, X, y)
            mean = jax.tree.map(lambda old, g: 0.9 * old + 0.1 * g, mean, gradient)
            square = jax.tree.map(lambda old, g: 0.999 * old + 0.001 * g * g, square, gradient)
            along = jax.tree.map(
                lambda m, v: m / (jnp.sqrt(v / (1 - 0.999**t)) + 1e-8), mean, square
            )
            weights = _moved(weights, 0.01 / (1 - 0.9**t), along)
            return weights, mean, square, jnp.minimum(least, error)

        zeros = _held_for(form, jnp.zeros_like(weights))
        state = _held_for(form, weights), zeros, zeros, jnp.full(weights.shape[-1], jnp.inf)
        return jax.lax.fori_loop(1, epochs + 2, epoch, state, unroll=UNROLLED_EPOCHS)[3]

    arguments = _trials_last(X, y, starts)
    return lambda: np.asarray(train(*arguments))
