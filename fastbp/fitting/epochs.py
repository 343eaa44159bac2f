"""Mini-batch training by whole epochs, as in scikit-learn, which may go on with new rows."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from fastbp._checks import Floats
from fastbp.batch.minibatches import Descent, Lesson
from fastbp.engine.records import Status
from fastbp.fitting.judge import Judge
from fastbp.fitting.options import FitOptions
from fastbp.model.examples import Examples, Hidden
from fastbp.model.initial import online_weights, scale_inputs
from fastbp.model.model import Model
from fastbp.model.scaling import Scaling
from fastbp.model.splits import split
from fastbp.rules.minibatch import Stride

SCHEDULES = ("constant", "invscaling", "adaptive")
_SLOWING, _SLOWEST = 5, 1e-6  # of the adaptive schedule: its divisor, and the rate that ends it


class Regime(NamedTuple):
    """The stride's penalty is on a batch's summed loss."""

    stride: Stride
    batch_size: int
    shuffle: bool
    schedule: str
    power: float  # of the rows seen, by which "invscaling" divides the rate


@dataclass(eq=False)
class Journey:
    """All that the next epoch needs. Its fields are plain, so that a pickle may hold them."""

    model: Model
    state: Floats  # of a `Descent`; at first the weights alone
    losses: list[float] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)  # on the validation rows
    rows_seen: int = 0
    slowed: float = 1.0

    @classmethod
    def begin(
        cls, examples: Examples, hidden: Hidden, activation: str, options: FitOptions
    ) -> Journey:
        preparation = examples.preparation(options.loss)
        network = examples.network(hidden, activation)
        weights = online_weights(network, options.seed, 0)
        return cls.after(Model(network, weights, preparation=preparation))

    @classmethod
    def after(cls, model: Model) -> Journey:
        """From a model's first network. A column that was constant may vary from now on."""
        network, preparation = model.network, model.preparation
        inputs, outputs = preparation.inputs, preparation.outputs
        weights = scale_inputs(network, model.members[0].weights, np.sign(inputs.scale))
        last = network.layers[-1]
        weights[last.offset :].reshape(last.units, -1)[outputs.scale == 0] = 0
        inputs, outputs = (
            Scaling(s.centre, np.where(s.scale > 0, s.scale, np.maximum(abs(s.centre), 1)))
            for s in (inputs, outputs)
        )
        preparation = replace(preparation, inputs=inputs, outputs=outputs)
        return cls(Model(network, weights, preparation=preparation), weights)

    def go(
        self,
        examples: Examples,
        options: FitOptions,
        regime: Regime,
        tell: Callable[[int, float], None],
    ) -> Status:
        """Up to `max_epochs` more. With validation rows, the model is that of the best score."""
        network, preparation = self.model.network, self.model.preparation
        examples, held = replace(examples, weight=examples.weight / examples.weight.mean()), None
        loss = options.loss_for(examples.targets)
        lesson = Lesson.of(examples, network, preparation, loss, options.quantile, options.dtype)
        if options.validation is not None:
            examples, held = split(examples, options.validation, options.seed)
            judge = Judge(held, lesson.table.y[held.index], np.arange(len(held)), options)
        size = min(regime.batch_size, len(examples))
        stride = regime.stride._replace(penalty=regime.stride.penalty / size)
        seed = options.seed if regime.shuffle else None
        descent = Descent(lesson, examples.index, size, stride, self.state, seed)
        status, best, idle, weights = Status.OUT_OF_EPOCHS, -math.inf, 0, None
        losses, scores, slowed, seen = [], [], self.slowed, self.rows_seen
        for _ in range(options.max_epochs):
            factor = slowed / (seen + 1) ** (regime.power * (regime.schedule == "invscaling"))
            losses.append(descent.advance(np.full(descent.epoch_steps, factor), options.threads))
            seen += len(examples)
            if not math.isfinite(losses[-1]):
                return Status.DIVERGED
            tell(len(self.losses) + len(losses), losses[-1])
            merit = -losses[-1]
            if held is not None:
                scores.append(merit := judge.score(descent.test(held.index)[0]))
                weights = descent.weights if merit > best else weights
            gain = options.tolerance * (1 if held is not None else losses[-1])
            idle, best = 0 if merit > best + gain else idle + 1, max(best, merit)
            if idle > options.patience:
                if regime.schedule != "adaptive" or slowed * stride.rate <= _SLOWEST:
                    status = Status.CONVERGED
                    break
                slowed, idle = slowed / _SLOWING, 0
        if not np.isfinite(state := descent.state).all():
            return Status.DIVERGED
        self.model = Model(
            network, descent.weights if weights is None else weights, preparation=preparation
        )
        self.state, self.slowed, self.rows_seen = state, slowed, seen
        self.losses, self.scores = self.losses + losses, self.scores + scores
        return status
