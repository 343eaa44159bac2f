"""PyTorch on the CPU, with backpropagation written out, which is faster than autograd."""

import numpy as np
import torch

from bench.peers import split_layers

torch.set_num_threads(1)

BLOCK_ROWS = 2048


def evaluator(problem, weights):
    layers = [
        (torch.tensor(layer[:, :-1]), torch.tensor(layer[:, -1]))
        for layer in split_layers(problem.network.sizes, weights)
    ]
    data = (torch.tensor(array).split(BLOCK_ROWS) for array in (problem.X, problem.y))
    blocks = list(zip(*data, strict=True))
    activate, times_slope = {
        "tanh": (torch.tanh_, torch.ops.aten.tanh_backward),
        "logistic": (torch.sigmoid_, torch.ops.aten.sigmoid_backward),
    }[problem.network.hidden]

    @torch.inference_mode()
    def evaluate():
        error, gradients = 0.0, [tuple(map(torch.zeros_like, layer)) for layer in layers]
        for X, y in blocks:
            outputs = [X]
            for matrix, bias in layers[:-1]:
                outputs.append(activate(torch.nn.functional.linear(outputs[-1], matrix, bias)))
            delta = torch.nn.functional.linear(outputs[-1], *layers[-1]).sub_(y)
            error += 0.5 * delta.view(-1).dot(delta.view(-1)).item()
            for (matrix, _), totals in zip(layers[::-1], gradients[::-1], strict=True):
                inputs = outputs.pop()
                totals[0].addmm_(delta.T, inputs)
                totals[1].add_(delta.sum(0))
                if outputs:
                    delta = times_slope(delta @ matrix, inputs)
        return error, gradients

    return evaluate


def flat_gradient(layers):
    return np.concatenate([torch.column_stack(layer).numpy().ravel() for layer in layers])
