"""The rules that train on mini-batches.

Their arithmetic is in fastbp/engine/rules for trials, and in fastbp/engine/minibatch for `fit`.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from fastbp import _checks
from fastbp.rules.base import Kernel, Rule, Trainable, setting
from fastbp.rules.batch import Adam
from fastbp.rules.online import NBP

# A running mean of ten gradients has far less noise than the one batch that measures the rate, and
# so bears a longer step. At twice this, long trainings end far worse.
_NBP_RATE_FACTOR = 3.4
# With fewer rows in a batch NBP's rate shrinks in proportion, or its step would fit their noise.
ROWS_FOR_FULL_STEP = 100


class StepSettings(NamedTuple):
    """How a step is taken on a mini-batch. The fields are those of the engine's `Settings`."""

    rate: float
    beta1: float  # Adam's, or else the momentum
    beta2: float = 0.0
    epsilon: float = 1e-8
    scaled: bool = True  # Adam's step; otherwise SGD's
    normalised: bool = False  # NBP measures the rate, and `rate` is a factor on that
    nesterov: bool = False
    penalty: float = 0.0  # L2: this times a weight is added to its gradient
    decay: float = 0.0  # decoupled weight decay, for each unit of rate
    averaging: float = 0.0  # the share of the newest weights in their running mean; 0 keeps none


@dataclass(frozen=True)
class SGD(Rule):
    """Stochastic gradient descent with momentum. `rate` is on a batch's mean loss."""

    name = kernel = "sgd"
    takes_full_batches = False
    against_minibatches = ""
    rate: float = setting(0.01, above=0)
    momentum: float = setting(0.9, at_least=0, at_most=1)
    nesterov: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self)["nesterov"] = _checks.flag("nesterov", self.nesterov)


@dataclass(frozen=True)
class SGDBB(Rule):
    """SGD at a Barzilai–Borwein rate, set once an epoch from the passes' mean gradients.

    It is the rule of Tan, Ma, Dai and Qian (2016), which takes the geometric mean of such rates.

    first_rate: of the first two passes, on a batch's mean loss.
    max_growth: the most that the rate may grow in an epoch, as in BBP.
    decay: makes the rate fall as the epoch to the power of minus this. Theirs is 1.
    """

    name = "sgd-bb"
    kernel = "sgd_bb"
    takes_full_batches = False
    against_minibatches = ""
    first_rate: float = setting(0.01, above=0)
    max_growth: float = setting(2.0, at_least=1)
    decay: float = setting(0.0, at_least=0, at_most=1)


# Those of `fit`, and those of trials.
MINIBATCH_RULES: dict[str, type[Rule]] = {"nbp": NBP, "adam": Adam, "sgd": SGD}
STOCHASTIC_RULES: dict[str, type[Rule]] = MINIBATCH_RULES | {"sgd-bb": SGDBB}


def minibatch_kernel(rule: Rule, problem: Trainable, batch_size: int) -> Kernel:
    """What the engine runs for each step of a trial. Raises if the rule takes no mini-batches."""
    if isinstance(rule, NBP):
        if rule.eps:
            raise ValueError("nbp's step on mini-batches has no eps")
        step = step_settings_of(rule)
        factor = _NBP_RATE_FACTOR * min(batch_size / ROWS_FOR_FULL_STEP, 1)
        moments = {"beta1": step.beta1, "beta2": step.beta2, "epsilon": step.epsilon}
        return Kernel("nbp_adam", {"mu": rule.mu, "factor": factor} | moments)
    if rule.against_minibatches:
        raise ValueError(
            f"{rule.name} takes no mini-batches: {rule.against_minibatches}. "
            f"Choose from {', '.join(STOCHASTIC_RULES)}: the problem has a batch_size"
        )
    return rule.kernel_on(problem)


def step_settings_of(rule: Rule) -> StepSettings:
    """The rule's step, without a penalty or averaging. It must be one of `MINIBATCH_RULES`."""
    if isinstance(rule, NBP):
        return StepSettings(_NBP_RATE_FACTOR * rule.mu, beta1=0.9, beta2=0.99, normalised=True)
    if isinstance(rule, Adam):
        return StepSettings(
            rule.rate, rule.beta1, rule.beta2, rule.epsilon, decay=rule.weight_decay
        )
    if isinstance(rule, SGD):
        return StepSettings(rule.rate, rule.momentum, scaled=False, nesterov=rule.nesterov)
    raise ValueError(
        f"{rule.name} takes no mini-batches in a fit; choose from {', '.join(MINIBATCH_RULES)}"
    )
