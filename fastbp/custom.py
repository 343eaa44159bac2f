"""Training rules written in NumPy."""

from __future__ import annotations

import abc
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastbp._checks import Floats
from fastbp.problem import Problem
from fastbp.rules import Rule

if TYPE_CHECKING:
    from fastbp.engine.interface import Trainer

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

    def kernel_settings(self, problem: Problem) -> tuple[float, ...]:
        return ()


class CustomStepper:
    """Puts a custom rule between the two halves of the engine's epoch."""

    def __init__(self, rule: CustomRule, trainer: Trainer, trials: int, n_weights: int) -> None:
        self._rule, self._trainer = rule, trainer
        self._weights, self._gradients = np.empty((2, trials, n_weights))
        self._errors = np.empty(trials)
        self._fresh, self._active = np.empty((2, trials), np.bool_)
        self._rows = np.empty(0, np.intp)  # the trials that the state's rows belong to
        self._state: State = {}

    def advance(self, budget: int, history: Floats | None = None) -> int:
        for epoch in range(budget):
            if self._trainer.finished == len(self._errors):
                return epoch
            self._trainer.observe(
                self._weights, self._errors, self._gradients, self._fresh, self._active
            )
            if self._active.any():
                self._step(np.flatnonzero(self._active))
            self._trainer.accept(self._weights, None if history is None else history[epoch])
            if history is not None:
                history[epoch, 1] = np.ravel(self._state.get("rate", 0.0))[0]
        return budget

    def _step(self, rows: NDArray[np.intp]) -> None:
        self._align_state(rows)
        weights = self._weights[rows]
        # A trial that overflows ends as diverged, which says more than a warning.
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            proposal = self._rule.step(
                self._state, weights, self._errors[rows], self._gradients[rows]
            )
        if np.shape(proposal) != weights.shape:
            raise ValueError(
                f"{self._rule.name}.step must return weights of shape {weights.shape}, "
                f"not {np.shape(proposal)}"
            )
        self._weights[rows] = proposal

    def _align_state(self, rows: NDArray[np.intp]) -> None:
        fresh = self._fresh[rows]
        if len(rows) == len(self._rows) and not fresh.any():
            return
        old = np.searchsorted(self._rows, rows[~fresh])
        state = {key: value[old] for key, value in self._checked(self._state, self._rows).items()}
        if fresh.any():
            started = self._checked(self._rule.start(self._weights[rows[fresh]]), rows[fresh])
            if len(old):
                if started.keys() != state.keys():
                    raise ValueError(
                        f"{self._rule.name}.start must create every entry of the state"
                    )
                order = np.argsort(np.concatenate([rows[~fresh], rows[fresh]]))
                started = {key: np.concatenate([state[key], started[key]])[order] for key in state}
            state = started
        self._rows, self._state = rows, state

    def _checked(self, state: State, rows: NDArray[np.intp]) -> State:
        for key, value in state.items():
            if np.shape(value)[:1] != rows.shape:
                raise ValueError(
                    f"state[{key!r}] of {self._rule.name} must be an array with a row for each of "
                    f"the {len(rows)} trials, not shape {np.shape(value)}"
                )
        return state
