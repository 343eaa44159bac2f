"""Adam on many tables at once, by jit, vmap and scan, with the data already on the device."""

import jax
import jax.numpy as jnp
import numpy as np

from bench.peers.with_jax import device_layers, error_and_gradient


def stacked_adam(sizes, X, y, starts, epochs: int, group: int):
    """A function that returns each table's least error. `group` tables share the cache."""
    evaluate = error_and_gradient("tanh")

    def train(layers, X, y):
        def epoch(state, t):
            layers, mean, square, least = state
            error, gradient = evaluate(layers, X, y)
            mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, gradient)
            square = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, square, gradient)
            rate, scale = 0.01 / (1 - 0.9**t), 1 / (1 - 0.999**t)
            layers = jax.tree.map(
                lambda w, m, v: w - rate * m / (jnp.sqrt(v * scale) + 1e-8), layers, mean, square
            )
            return (layers, mean, square, jnp.minimum(least, error)), None

        zeros = jax.tree.map(jnp.zeros_like, layers)
        return jax.lax.scan(epoch, (layers, zeros, zeros, jnp.inf), jnp.arange(1.0, epochs + 2))[0][
            3
        ]

    run = jax.jit(jax.vmap(train))
    parts = [
        (
            device_layers(sizes, starts[k : k + group]),
            jnp.asarray(X[k : k + group]),
            jnp.asarray(y[k : k + group]),
        )
        for k in range(0, len(X), group)
    ]
    return lambda: np.concatenate([run(*part) for part in parts])
