"""The training rules and their settings. Their arithmetic is in fastbp/engine/rules."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import Field, dataclass, field, fields, is_dataclass
from typing import Any, ClassVar

from fastbp import _checks, limits
from fastbp.problem import Problem

RULES: dict[str, type[Rule]] = {}

DEFAULT_RATE = 0.01


def setting(default: float | None, **bounds: float) -> Any:
    """A numeric field of a rule. `bounds` are those of `_checks.real_number`."""
    return field(default=default, metadata={"bounds": {"at_most": 1e30, **bounds}})


class Rule:
    """A way to choose the next weights. Subclasses are frozen dataclasses of its settings."""

    name: ClassVar[str]
    kernel: ClassVar[str]  # its name in the engine's catalogue
    restarts_by_default: ClassVar[bool] = False
    one_at_a_time: ClassVar[bool] = False  # needs the tile layout

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith("fastbp.") and "name" in vars(cls):
            RULES[cls.name] = cls

    def _fields(self) -> Iterable[Field[Any]]:
        return fields(self) if is_dataclass(self) else ()

    def __post_init__(self) -> None:
        for each in self._fields():
            value = getattr(self, each.name)
            if "bounds" in each.metadata and not (value is None and each.default is None):
                vars(self)[each.name] = _checks.real_number(
                    each.name, value, **each.metadata["bounds"]
                )

    @property
    def label(self) -> str:
        """The name, with the settings that differ from the defaults."""
        defaults = {each.name: each.default for each in self._fields()}
        changed = ", ".join(
            f"{key}={value:g}" if isinstance(value, float) else f"{key}={value!r}"
            for key, value in vars(self).items()
            if key not in defaults or value != defaults[key]
        )
        return f"{self.name}({changed})" if changed else self.name

    def identity(self) -> str:
        """Equal for rules that give the same results."""
        return repr(self)

    def kernel_settings(self, problem: Problem) -> tuple[float, ...]:
        """The numbers that the kernel reads. Raises if the rule cannot run on the problem."""
        return tuple(vars(self).values())

    def multiplications(self, problem: Problem) -> int:
        """Roughly the cost of an epoch."""
        return problem.compiled.multiplications


@dataclass(frozen=True)
class _GivenRate(Rule):
    rate: float | None = setting(None, above=0)

    def kernel_settings(self, problem: Problem) -> tuple[float, ...]:
        return (self.rate or problem.rate or DEFAULT_RATE, *list(vars(self).values())[1:])


@dataclass(frozen=True)
class BP(_GivenRate):
    """Steepest descent at a fixed `rate`: by default the problem's own, or 0.01."""

    name = kernel = "bp"


@dataclass(frozen=True)
class MBP(_GivenRate):
    """BP with momentum. A step that multiplies E by more than `max_increase` is taken back."""

    name = "mbp"
    kernel = "momentum"
    momentum: float = setting(0.9, at_least=0, below=1)
    grow: float = setting(1.0, at_least=1)
    shrink: float = setting(1.0, above=0, at_most=1)
    max_increase: float = setting(1.04, at_least=1)


@dataclass(frozen=True)
class ABP(MBP):
    """Adaptive BP: the rate grows when E falls, and shrinks when a step is taken back."""

    name = "abp"
    momentum: float = setting(0.0, at_least=0, below=1)
    grow: float = setting(1.05, at_least=1)
    shrink: float = setting(0.7, above=0, at_most=1)


@dataclass(frozen=True)
class BBP(Rule):
    """The Barzilai–Borwein rate s·s / s·y, growing at most `max_growth`-fold (μ) in an epoch."""

    name = "bbp"
    kernel = "bb"
    max_growth: float = setting(2.0, at_least=1)
    first_rate: float = setting(0.01, above=0)

    def kernel_settings(self, problem: Problem) -> tuple[float, ...]:
        return self.max_growth, self.first_rate, 0.0


@dataclass(frozen=True)
class RBBP(Rule):
    """BBP that draws new weights when |s·y| < tolerance · E, and by default has no cap."""

    name = "r-bbp"
    kernel = "bb"
    tolerance: float = setting(3e-6, at_least=1e-30)
    max_growth: float | None = setting(None, at_least=1)
    first_rate: float = setting(0.01, above=0)

    def kernel_settings(self, problem: Problem) -> tuple[float, ...]:
        return self.max_growth or math.inf, self.first_rate, self.tolerance


@dataclass(frozen=True)
class ABB(Rule):
    """The default: the long or short Barzilai–Borwein rate, safeguarded by a non-monotone test.

    The short rate is used when it is under `switch_ratio` times the long one. Where the problem
    has a goal, a trial that stalls restarts.
    """

    name = kernel = "abb"
    restarts_by_default = True
    first_rate: float = setting(0.01, above=0)
    switch_ratio: float = setting(0.5, at_least=0, at_most=1)


@dataclass(frozen=True)
class Rprop(Rule):
    """iRprop+ (Igel and Hüsken, 2000)."""

    name = kernel = "rprop"
    first_step: float = setting(0.1, above=0)
    grow: float = setting(1.2, at_least=1)
    shrink: float = setting(0.5, above=0, at_most=1)
    min_step: float = setting(1e-12, at_least=0)
    max_step: float = setting(50.0, above=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.min_step <= self.first_step <= self.max_step:
            raise ValueError("first_step must lie between min_step and max_step")


@dataclass(frozen=True)
class Adam(Rule):
    """Adam (Kingma and Ba, 2015), on the full batch."""

    name = kernel = "adam"
    rate: float = setting(0.01, above=0)
    beta1: float = setting(0.9, at_least=0, at_most=0.999999)
    beta2: float = setting(0.999, at_least=0, at_most=0.999999)
    epsilon: float = setting(1e-8, at_least=1e-30)


@dataclass(frozen=True)
class SCG(Rule):
    """Scaled conjugate gradient (Møller, 1993). An iteration takes two epochs."""

    name = kernel = "scg"
    sigma: float = setting(5e-5, above=0)
    first_damping: float = setting(5e-7, above=0)


@dataclass(frozen=True)
class LBFGS(Rule):
    """L-BFGS (Liu and Nocedal, 1989) over the last `memory` steps, with a Wolfe line search."""

    name = kernel = "lbfgs"
    memory: int = 10

    def __post_init__(self) -> None:
        vars(self)["memory"] = _checks.whole_number("memory", self.memory, 1, 100)


@dataclass(frozen=True)
class LM(Rule):
    """Levenberg–Marquardt. Few epochs, each of which solves a system in all the weights."""

    name = kernel = "lm"
    one_at_a_time = True
    first_damping: float = setting(1e-3, at_least=1e-20)
    decrease: float = setting(0.1, above=0, at_most=1)
    increase: float = setting(10.0, above=1)

    def kernel_settings(self, problem: Problem) -> tuple[float, ...]:
        weights = problem.network.n_weights
        if weights > limits.MAX_LM_WEIGHTS:
            raise ValueError(
                f"lm would need {16e-9 * weights**2:,.1f} GB of memory a thread for {weights:,} "
                f"weights; its limit is {limits.MAX_LM_WEIGHTS:,} weights. Use lbfgs"
            )
        return super().kernel_settings(problem)

    def multiplications(self, problem: Problem) -> int:
        weights = problem.network.n_weights
        return super().multiplications(problem) + weights**2 * (int(problem.y.size) + weights)


def resolve_rule(rule: Rule | str) -> Rule:
    """A name means the class with its defaults."""
    if isinstance(rule, Rule):
        return rule
    if isinstance(rule, type) and issubclass(rule, Rule):
        return rule()
    return RULES[_checks.choice("rule", rule, RULES)]()
