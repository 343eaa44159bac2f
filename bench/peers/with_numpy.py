"""NumPy: in-place operations on blocks that stay in cache, and finished trials dropped."""

import numpy as np

from bench.peers import FAILED, FIRST_RATE, MAX_GROWTH, split_layers, split_trials, with_ones

BLOCK_ROWS = 512
GROUP_VALUES = 100_000


def _activate(kind, values):
    if kind == "tanh":
        return np.tanh(values, out=values)
    np.exp(np.negative(values, out=values), out=values)
    values += 1
    return np.reciprocal(values, out=values)


def _times_slope(kind, delta, outputs):
    """Multiply `delta` by the activation's slope, using `outputs` as scratch space."""
    if kind == "tanh":
        outputs *= outputs
    else:
        delta *= outputs
    delta *= np.subtract(1, outputs, out=outputs)
    return delta


def evaluator(problem, weights):
    sizes, kind = problem.network.sizes, problem.network.hidden
    layers = split_layers(sizes, weights)
    matrices = [layer[:, :-1].copy() for layer in layers]
    biases = [layer[:, -1:].copy() for layer in layers]
    # Rows run along the last axis, so that narrow layers still give long inner loops.
    blocks = [
        (problem.X[row : row + BLOCK_ROWS].T.copy(), problem.y[row : row + BLOCK_ROWS].T.copy())
        for row in range(0, len(problem.X), BLOCK_ROWS)
    ]
    ones = np.ones(BLOCK_ROWS)

    def evaluate():
        error, gradient = 0.0, np.zeros_like(weights)
        gradients = split_layers(sizes, gradient)
        for X, y in blocks:
            outputs = [X]
            for matrix, bias in zip(matrices, biases, strict=True):
                net = matrix @ outputs[-1]
                net += bias
                outputs.append(net if matrix is matrices[-1] else _activate(kind, net))
            delta = outputs.pop()
            delta -= y
            error += 0.5 * np.vdot(delta, delta)
            for matrix, total in zip(matrices[::-1], gradients[::-1], strict=True):
                inputs = outputs.pop()
                total[:, :-1] += delta @ inputs.T
                total[:, -1] += delta @ ones[: delta.shape[1]]
                if outputs:
                    delta = _times_slope(kind, np.dot(matrix.T, delta), inputs)
        return error, gradient

    return evaluate


def bbp_batch(problem, starts):
    layout = (_TrialsLast if problem.network.sizes[-1] == 1 else _TrialsFirst)(problem)
    groups = [layout.arrange(group) for group in split_trials(problem, starts, GROUP_VALUES)]
    return lambda: np.concatenate([_train(problem, layout, group.copy()) for group in groups])


@np.errstate(all="ignore")
def _train(problem, layout, weights):
    error, gradient = layout.evaluate(weights)
    epochs = np.full(len(error), FAILED)
    trials = np.arange(len(error))
    running = np.ones(len(error), bool)
    rate = np.full(len(error), FIRST_RATE)
    for epoch in range(1, problem.max_epochs + 1):
        weights -= np.expand_dims(rate, layout.weight_axis) * gradient
        error, new_gradient = layout.evaluate(weights)
        # s = -rate * g, so s·s / s·y needs neither s nor y.
        square = np.einsum(layout.dot, gradient, gradient)
        eta = rate * square / (square - np.einsum(layout.dot, gradient, new_gradient))
        rate = np.where(abs(eta) <= MAX_GROWTH * abs(rate), eta, MAX_GROWTH * rate)
        gradient = new_gradient
        epochs[trials[running & (error <= problem.goal)]] = epoch
        running &= (error > problem.goal) & (error < np.inf)
        if np.count_nonzero(running) < 0.95 * len(running):  # copying each epoch would cost more
            if not running.any():
                break
            weights = weights.compress(running, 1 - layout.weight_axis)
            gradient = gradient.compress(running, 1 - layout.weight_axis)
            trials, rate, running = trials[running], rate[running], running[running]
    return epochs


class _Layout:
    def __init__(self, problem):
        self.sizes, self.kind = problem.network.sizes, problem.network.hidden
        self.X, self.y = with_ones(problem.X), problem.y


class _TrialsLast(_Layout):
    """For tiny networks with one output: weights[weight, trial], so loops run over trials."""

    weight_axis, dot = 0, "wt,wt->t"

    def arrange(self, starts):
        first, second = split_layers(self.sizes, starts)
        return np.vstack([first.T.reshape(-1, len(starts)), second[:, 0].T])

    def evaluate(self, weights):
        (rows, inputs), split = self.X.shape, -self.sizes[1] - 1
        net = self.X @ weights[:split].reshape(inputs, -1)
        hidden = _activate(self.kind, net).reshape(rows, self.sizes[1], -1)
        delta = np.einsum("pht,ht->pt", hidden, weights[split:-1])
        delta += weights[-1]
        delta -= self.y
        gradient = np.empty_like(weights)
        np.einsum("pht,pt->ht", hidden, delta, out=gradient[split:-1])
        delta.sum(0, out=gradient[-1])
        back = _times_slope(self.kind, delta[:, None] * weights[split:-1], hidden)
        np.matmul(self.X.T, back.reshape(rows, -1), out=gradient[:split].reshape(inputs, -1))
        return 0.5 * np.einsum("pt,pt->t", delta, delta), gradient


class _TrialsFirst(_Layout):
    """For wider networks: weights[trial, weight], and stacked matrix products."""

    weight_axis, dot = 1, "tw,tw->t"

    def __init__(self, problem):
        super().__init__(problem)
        self.columns, self.targets = self.X.T.copy(), self.y.T.copy()

    def arrange(self, starts):
        return starts

    def evaluate(self, weights):
        gradient = np.empty_like(weights)
        first, second = split_layers(self.sizes, weights)
        first_gradient, second_gradient = split_layers(self.sizes, gradient)
        hidden = _activate(self.kind, first @ self.columns)
        delta = second[..., :-1] @ hidden
        delta += second[..., -1:]
        delta -= self.targets
        np.matmul(delta, hidden.swapaxes(1, 2), out=second_gradient[..., :-1])
        second_gradient[..., -1] = delta @ self.columns[-1]
        back = _times_slope(self.kind, second[..., :-1].swapaxes(1, 2) @ delta, hidden)
        np.matmul(back, self.X, out=first_gradient)
        return 0.5 * np.einsum("top,top->t", delta, delta), gradient
