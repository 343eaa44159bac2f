"""Training rules written in NumPy."""

from __future__ import annotations

import abc
from typing import Any, TypeAlias

from numpy.typing import ArrayLike, NDArray

from fastbp._checks import Floats
from fastbp.rules import Rule
from fastbp.rules.base import Trainable

State: TypeAlias = dict[str, NDArray[Any]]


class CustomRule(Rule, abc.ABC):
    """Subclass this to run your own rule, on the same starts and gradients as the others.

    Every array has one row for each trial still running. Keep the rows independent, and keep
    what changes in `state`, not on `self`: the driver drops the rows of finished trials and
    resets those that restart. A `state["rate"]` with one number a row goes into the history.
    """

    kernel = "custom"

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = cls.__name__

    def __repr__(self) -> str:
        return self.label

    def start(self, weights: Floats) -> State:
        """The state of trials that begin at `weights`, of shape (trials, n_weights)."""
        return {}

    @abc.abstractmethod
    def step(self, state: State, weights: Floats, error: Floats, gradient: Floats) -> ArrayLike:
        """The next weights, given E (trials,) and its gradient at the last. May update `state`."""

    def identity(self) -> str:
        import hashlib

        # The code counts too, lest a checkpoint outlive an edit of the rule.
        codes = (type(self).start.__code__, type(self).step.__code__)
        facts = [
            (code.co_code, code.co_names, [c for c in code.co_consts if isinstance(c, int | float)])
            for code in codes
        ]
        return f"{self.name}{vars(self)} {hashlib.sha256(repr(facts).encode()).hexdigest()[:16]}"

    def kernel_settings(self, problem: Trainable) -> dict[str, float]:
        return {}
