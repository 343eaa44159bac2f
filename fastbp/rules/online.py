"""The rules that learn from one sample at a time. Their arithmetic is in fastbp/engine/online."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from fastbp import _checks, limits
from fastbp.network.activations import ACTIVATIONS
from fastbp.network.network import Network
from fastbp.rules.base import DEFAULT_RATE, Lines, Rule, Trainable, setting

_COST_OF_A_PASS = 10  # in batch evaluations, roughly
# The most weights for which "auto" takes Kalman's step, whose cost is their square.
_KALMAN_LINE, _KALMAN_NETWORK = 129, 300
_FEWEST_BLOCK_TAPS = 32  # a reference pays for 128 in any case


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
            raise ValueError(
                "nbp cannot apply a penalty on full batches: give a batch size, or a penalty of 0"
            )
        weight = problem.sample_weight
        if weight is not None and np.ptp(weight[weight > 0]):
            raise ValueError("nbp cannot weigh rows unequally: its step cancels a row's weight")
        return self.online_settings(problem.network)

    def online_settings(self, network: Network, lines: Lines | None = None) -> dict[str, float]:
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


@dataclass(frozen=True)
class Kalman(Rule):
    """NBP's step in the metric of the weights' covariance: RLS, or an extended Kalman filter.

    forgetting: what a linear unit keeps of its past at each sample. Guarded, it adapts from there.
    prior: each weight's first variance. A guarded linear unit takes it from the data instead.
    """

    name = online_kernel = "kalman"
    forgetting: float = setting(0.998, above=0, at_most=1)
    prior: float = setting(3.0, above=0)
    guarded: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self)["guarded"] = _checks.flag("guarded", self.guarded)

    @classmethod
    def plain(cls, forgetting: float = 0.99, prior: float = 1000.0) -> Self:
        """Without guards or scaling. On one linear unit it is the textbook RLS."""
        return cls(forgetting, prior, guarded=False)

    def online_settings(self, network: Network, lines: Lines | None = None) -> dict[str, float]:
        if network.n_outputs > 1 or network.output != "linear":
            raise ValueError("kalman learns one linear output; use NBP() for others")
        _checks.whole_number("kalman's weights", network.n_weights, 1, limits.MAX_KALMAN_WEIGHTS)
        bare = len(network.layers) == 1 and not network.bias
        offset = self.guarded and bare and lines is not None and lines.is_real
        return vars(self) | {
            "size": network.n_weights,
            "offset": offset,
            "window": lines.filling if lines else 0,
        }


@dataclass(frozen=True)
class BlockKalman(Rule):
    """Kalman's step for each frequency, every 128 samples: for long linear filters, as on echo.

    It holds through noise and double talk. Its outputs are not delayed.
    """

    name = "block-kalman"
    online_kernel = "long"
    guarded = True

    @staticmethod
    def can_learn(network: Network, lines: Lines | None) -> bool:
        is_linear = len(network.layers) == 1 and network.output == "linear"
        return is_linear and lines is not None and lines.is_real and lines.taps > 0

    def online_settings(self, network: Network, lines: Lines | None = None) -> dict[str, float]:
        if lines is None or not self.can_learn(network, lines):
            raise ValueError(
                "block-kalman is for a linear AdaptiveFilter of real signals, without feedback"
            )
        return {"taps": lines.taps, "references": network.n_inputs // lines.taps}


def is_guarded(rule: Rule) -> bool:
    return isinstance(rule, NBP | Kalman | BlockKalman) and rule.guarded


def work_of_a_sample(rule: Rule, network: Network) -> int:
    """Roughly, in multiplications."""
    if isinstance(rule, BlockKalman):
        return network.n_weights // 4 + 1
    return int(network.n_weights ** (2 if isinstance(rule, Kalman) else 1))


def is_auto(rule: Rule | str) -> bool:
    return isinstance(rule, str) and rule.lower() == "auto"


def choose_online_rule(
    network: Network, lines: Lines | None, dtype: str, weights_given: bool
) -> Rule:
    """Kalman's step where it is affordable, whole or for each frequency, and NBP's elsewhere."""
    # A network's P needs standardised data, and more digits than float32 has.
    network_fits = dtype == "float64" and not weights_given
    most = {1: _KALMAN_LINE, 2: _KALMAN_NETWORK * network_fits}.get(len(network.layers), 0)
    if network.n_outputs == 1 and network.output == "linear" and network.n_weights <= most:
        return Kalman()
    # A step for each frequency settles badly if the target is the input's own future.
    is_long = lines is not None and lines.taps >= _FEWEST_BLOCK_TAPS and not lines.predicts
    return BlockKalman() if is_long and BlockKalman.can_learn(network, lines) else NBP()
