"""The rules that learn from one sample at a time. Their arithmetic is in fastbp/engine/online."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np

from fastbp import _checks
from fastbp.network import ACTIVATIONS, Network
from fastbp.problem import Problem
from fastbp.rules import DEFAULT_RATE, Rule, setting

_COST_OF_A_PASS = 10  # in batch evaluations, roughly


@dataclass(frozen=True)
class NBP(Rule):
    """Normalised backpropagation (Mandic and Chambers, 2000): Δw = mu·e·∇y / (‖∇y‖² + eps).

    Unless `guarded` is false, it withstands silence, outliers, saturation and any choice of
    units. In `train` and `run_trials`, an epoch is one pass over the rows, in their order.
    """

    name = kernel = "nbp"
    one_at_a_time = True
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

    def kernel_settings(self, problem: Problem) -> tuple[float, ...]:
        if problem.loss != "squared":
            raise ValueError(f"nbp minimises the squared error, not {problem.loss}")
        if problem.penalty:
            raise ValueError("nbp cannot apply a penalty; give the problem penalty=0")
        weight = problem.sample_weight
        if weight is not None and np.ptp(weight[weight > 0]):
            raise ValueError("nbp cannot weigh rows unequally: its step cancels a row's weight")
        return engine_settings(self, problem.network, standardised=False)

    def multiplications(self, problem: Problem) -> int:
        return _COST_OF_A_PASS * super().multiplications(problem)


@dataclass(frozen=True)
class OnlineBP:
    """Online backpropagation at a fixed rate: Δw = rate·e·∇y. On one linear unit it is LMS."""

    rate: float = DEFAULT_RATE

    def __post_init__(self) -> None:
        vars(self)["rate"] = _checks.real_number("rate", self.rate, above=0, at_most=1e30)


OnlineRule: TypeAlias = NBP | OnlineBP
ONLINE_RULES: dict[str, type[OnlineRule]] = {"nbp": NBP, "online-bp": OnlineBP}


def resolve_online_rule(rule: OnlineRule | str) -> OnlineRule:
    """A name means the class with its defaults."""
    if isinstance(rule, NBP | OnlineBP):
        return rule
    if isinstance(rule, str):
        return ONLINE_RULES[_checks.choice("online rule", rule, ONLINE_RULES)]()
    raise TypeError(f"a stream is learnt by NBP(), NBP.plain() or OnlineBP(rate), not {rule!r}")


def is_guarded(rule: OnlineRule) -> bool:
    return isinstance(rule, NBP) and rule.guarded


def engine_settings(rule: OnlineRule, network: Network, standardised: bool) -> tuple[float, ...]:
    """The `Settings` of fastbp/engine/online/learner.pxd."""
    step = (rule.mu, rule.eps, True) if isinstance(rule, NBP) else (rule.rate, 0.0, False)
    return *step, is_guarded(rule), standardised, *ACTIVATIONS[network.output]
