"""The rules that learn from one sample at a time. Their arithmetic is in fastbp/engine/online."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from fastbp import _checks
from fastbp.model.activations import ACTIVATIONS
from fastbp.model.network import Network
from fastbp.rules.base import DEFAULT_RATE, Rule, Trainable, setting

_COST_OF_A_PASS = 10  # in batch evaluations, roughly


@dataclass(frozen=True)
class NBP(Rule):
    """Normalised backpropagation (Mandic and Chambers, 2000): Δw = mu·e·∇y / (‖∇y‖² + eps).

    Unless `guarded` is false, it withstands silence, outliers, saturation and any choice of
    units. In `train` and `run_trials`, an epoch is one pass over the rows, in their order.
    """

    name = kernel = online_kernel = "nbp"
    counts_rows = True
    interleaved_weights = 100
    mu: float = setting(0.5, above=0, below=2)
    eps: float = setting(0.0, at_least=0)
    guarded: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self)["guarded"] = _checks.flag("guarded", self.guarded)

    @classmethod
    def plain(cls, mu: float = 1.0, eps: float = 0.0) -> Self:
        """The rule as the paper derives it, without guards. On one linear unit it is NLMS."""
        return cls(mu, eps, guarded=False)

    def kernel_settings(self, problem: Trainable) -> dict[str, float]:
        if problem.loss != "squared":
            raise ValueError(f"nbp minimises the squared error, not {problem.loss}")
        if problem.penalty:
            raise ValueError("nbp cannot apply a penalty; give the problem penalty=0")
        weight = problem.sample_weight
        if weight is not None and np.ptp(weight[weight > 0]):
            raise ValueError("nbp cannot weigh rows unequally: its step cancels a row's weight")
        return self.online_settings(problem.network)

    def online_settings(self, network: Network) -> dict[str, float]:
        unit = ACTIVATIONS[network.output]
        return vars(self) | {"low": unit.low, "high": unit.high, "steepest": unit.steepest}

    def most_lane_rows(self, network: Network) -> int:
        """engine/batch/lane_pass.pxd says why."""
        return 512 if len(network.layers) == 2 and network.n_outputs == 1 else 0

    def multiplications(self, problem: Trainable, evaluation: int) -> int:
        return _COST_OF_A_PASS * evaluation


@dataclass(frozen=True)
class OnlineBP(Rule):
    """Online backpropagation at a fixed rate: Δw = rate·e·∇y. On one linear unit it is LMS."""

    name = "online-bp"
    online_kernel = "bp"
    rate: float = setting(DEFAULT_RATE, above=0)


def is_guarded(rule: Rule) -> bool:
    return isinstance(rule, NBP) and rule.guarded
