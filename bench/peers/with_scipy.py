"""SciPy's `least_squares` and L-BFGS-B, with derivatives by hand, on one hidden layer."""

from functools import partial

import numpy as np
from scipy.optimize import least_squares, minimize
from scipy.special import expit

from bench.peers import split_layers, with_ones

MOST_WEIGHTS_FOR_A_JACOBIAN = 1000  # on the font, one step takes longer than L-BFGS-B's whole run


class Solved(Exception):
    pass


class Network:
    """It raises `Solved` at the goal, which neither method can stop at by itself."""

    def __init__(self, problem):
        self.sizes, self.goal = problem.network.sizes, problem.goal
        self.X, self.y, self.tanh = (
            with_ones(problem.X),
            problem.y,
            problem.network.hidden == "tanh",
        )
        self.hidden = np.ones((len(self.X), self.sizes[1] + 1))

    def residuals(self, weights):
        first, self.top = split_layers(self.sizes, weights)
        (np.tanh if self.tanh else expit)(self.X @ first.T, out=self.hidden[:, :-1])
        residuals = (self.hidden @ self.top.T - self.y).ravel()
        self.error = 0.5 * (residuals @ residuals)
        if self.error <= self.goal:
            raise Solved
        return residuals

    def slopes(self):
        units = self.hidden[:, :-1]
        return 1 - units * units if self.tanh else units - units * units

    def jacobian(self, weights):
        """Of one output, at the weights of the last residuals."""
        deltas = self.slopes() * self.top[0, :-1]
        first = (deltas[:, :, None] * self.X[:, None, :]).reshape(len(deltas), -1)
        return np.hstack([first, self.hidden])

    def error_and_gradient(self, weights):
        misses = self.residuals(weights).reshape(self.y.shape)
        deltas = (misses @ self.top[:, :-1]) * self.slopes()
        return self.error, np.concatenate([deltas.T @ self.X, misses.T @ self.hidden], axis=None)


def _trust_region(network, start, steps):
    least_squares(network.residuals, start, network.jacobian, max_nfev=steps)


def _minpack(network, start, steps):
    """MINPACK wants as many residuals as weights, so zeros make up the number."""
    spare = max(len(start) - network.y.size, 0)
    zeros = np.zeros((spare, len(start)))
    least_squares(
        lambda weights: np.concatenate([network.residuals(weights), zeros[:, 0]]),
        start,
        lambda weights: np.concatenate([network.jacobian(weights), zeros]),
        method="lm",
        max_nfev=steps,
        x_scale=1.0,
    )


def _lbfgs(network, start, steps):
    options = {"maxfun": 4 * steps}
    minimize(network.error_and_gradient, start, jac=True, method="L-BFGS-B", options=options)


def _count_solved(method, network, starts, steps):
    solved = 0
    for start in starts:
        try:
            method(network, start, steps)
        except Solved:
            solved += 1
    return solved


def solvers(problem, starts):
    methods = {"L-BFGS-B": _lbfgs}
    if problem.network.n_weights <= MOST_WEIGHTS_FOR_A_JACOBIAN:
        methods |= {"least_squares trf": _trust_region, "least_squares lm": _minpack}
    for name, method in methods.items():
        for steps in (15, 30, 100):
            yield name, partial(_count_solved, method, Network(problem), starts, steps)
