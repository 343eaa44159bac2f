"""JAX with optimistix and optax, under `jit` and `vmap`, in float64 and timed warm."""

from functools import partial

import jax
import jax.numpy as jnp
import optax
import optimistix

from bench.peers import split_layers

jax.config.update("jax_enable_x64", True)

LABEL = "JAX"
MOST_WEIGHTS_FOR_A_MATRIX = 1000


def _residuals(problem, weights, _=None):
    first, top = split_layers(problem.network.sizes, weights)
    activate = jnp.tanh if problem.network.hidden == "tanh" else jax.nn.sigmoid
    return (
        activate(problem.X @ first[:, :-1].T + first[:, -1]) @ top[:, :-1].T
        + top[:, -1]
        - problem.y
    )


def _error(problem, weights, _=None):
    return 0.5 * jnp.sum(_residuals(problem, weights) ** 2)


def _with_optimistix(kind, problem, steps, start):
    class ToTheGoal(kind):
        def terminate(self, fn, y, args, options, state, tags):
            reached = ~state.first_step & (state.f_info.as_min() <= problem.goal)
            return reached, optimistix.RESULTS.successful

    squares = kind is optimistix.LevenbergMarquardt
    solve, function = (
        (optimistix.least_squares, _residuals) if squares else (optimistix.minimise, _error)
    )
    found = solve(
        partial(function, problem), ToTheGoal(1e-12, 1e-12), start, max_steps=steps, throw=False
    )
    return _error(problem, found.value)


def _with_optax(optimiser, problem, steps, start):
    def step(carry):
        count, _, weights, state = carry
        error, gradient = jax.value_and_grad(partial(_error, problem))(weights)
        change, state = optimiser.update(gradient, state, weights)
        return count + 1, error, optax.apply_updates(weights, change), state

    def running(carry):
        return (carry[0] < steps) & (carry[1] > problem.goal)

    return jax.lax.while_loop(running, step, (0, jnp.inf, start, optimiser.init(start)))[1]


def solvers(problem, starts):
    methods = {
        "optimistix LBFGS": partial(_with_optimistix, optimistix.LBFGS),
        "optax rprop": partial(_with_optax, optax.rprop(0.01)),
        **{f"optax adam {rate}": partial(_with_optax, optax.adam(rate)) for rate in (0.02, 0.1)},
    }
    limits = dict.fromkeys(methods, (50, 150, 400))
    if problem.network.n_weights <= MOST_WEIGHTS_FOR_A_MATRIX:
        for name, kind, steps in (
            ("optimistix LM", optimistix.LevenbergMarquardt, (10, 20, 40)),
            ("optimistix BFGS", optimistix.BFGS, (30, 60, 150)),
        ):
            methods[name], limits[name] = partial(_with_optimistix, kind), steps
    starts = jnp.asarray(starts)
    for name, method in methods.items():
        for steps in limits[name]:
            train = jax.jit(jax.vmap(partial(method, problem, steps)))
            yield name, lambda train=train: int((train(starts) <= problem.goal).sum())
