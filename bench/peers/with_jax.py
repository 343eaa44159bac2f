"""JAX: jit, vmap and while_loop in float64, timed warm, with the data already on the device."""

import jax
import jax.numpy as jnp
import numpy as np

from bench.peers import FAILED, FIRST_RATE, MAX_GROWTH, split_layers, split_trials

jax.config.update("jax_enable_x64", True)

GROUP_VALUES = 15_000


def device_layers(sizes, weights):
    return [
        (jnp.asarray(layer[..., :-1].swapaxes(-1, -2)), jnp.asarray(layer[..., -1]))
        for layer in split_layers(sizes, weights)
    ]


def error_and_gradient(kind):
    activate = jnp.tanh if kind == "tanh" else jax.nn.sigmoid

    def error(layers, X, y):
        for matrix, bias in layers[:-1]:
            X = activate(X @ matrix + bias)
        matrix, bias = layers[-1]
        return 0.5 * jnp.sum((X @ matrix + bias - y) ** 2)

    return jax.value_and_grad(error)


def evaluator(problem, weights):
    compiled = jax.jit(error_and_gradient(problem.network.hidden))
    arguments = (
        device_layers(problem.network.sizes, weights),
        *jax.device_put((problem.X, problem.y)),
    )
    return lambda: jax.block_until_ready(compiled(*arguments))


def flat_gradient(layers):
    return np.concatenate([np.vstack(layer).T.ravel() for layer in layers])


def _dot(a, b):
    return sum(jax.tree.leaves(jax.tree.map(lambda u, v: jnp.sum(u * v), a, b)))


def bbp_batch(problem, starts):
    sizes = problem.network.sizes
    evaluate = error_and_gradient(problem.network.hidden)

    def running(state):
        epoch, error, *_ = state
        return (epoch < problem.max_epochs) & (error > problem.goal) & (error < jnp.inf)

    def step(state):
        epoch, _, rate, layers, previous = state
        layers = jax.tree.map(lambda w, g: w - rate * g, layers, previous)
        error, gradient = evaluate(layers, problem.X, problem.y)
        square = _dot(previous, previous)
        eta = rate * square / (square - _dot(previous, gradient))
        rate = jnp.where(abs(eta) <= MAX_GROWTH * abs(rate), eta, MAX_GROWTH * rate)
        return epoch + 1, error, rate, layers, gradient

    @jax.jit
    @jax.vmap
    def train(layers):
        error, gradient = evaluate(layers, problem.X, problem.y)
        epoch, error, *_ = jax.lax.while_loop(
            running, step, (0, error, FIRST_RATE, layers, gradient)
        )
        return jnp.where(error <= problem.goal, epoch, FAILED)

    # A group runs until its slowest trial ends, so groups are no larger than speed needs.
    groups = [device_layers(sizes, group) for group in split_trials(problem, starts, GROUP_VALUES)]
    return lambda: np.concatenate([train(group) for group in groups])
