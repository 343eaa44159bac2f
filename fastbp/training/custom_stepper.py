"""Drives a rule that is written in NumPy."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastbp._checks import Floats
from fastbp._threads import stop_if_abandoned
from fastbp.engine.records import Feed
from fastbp.rules.custom import CustomRule, RunningTrials, State
from fastbp.training.setup import Setup

if TYPE_CHECKING:
    from fastbp.engine.interface import Trainer

# Each call of the rule has so many numbers for its random draws.
_DRAWS_IN_A_CALL = 2**20


class CustomStepper:
    """Puts a custom rule in the place of the engine's own. Its trials all begin at once."""

    def __init__(self, setup: Setup, trainer: Trainer, own: Feed) -> None:
        assert isinstance(setup.rule, CustomRule)
        trials = len(own.numbers)
        n_weights = setup.problem.network.n_weights
        self._setup = setup
        self._rule = setup.rule
        self._trainer = trainer
        self._numbers = own.numbers
        self._weights = np.empty((trials, n_weights))
        self._gradients = np.empty((trials, n_weights))
        self._errors = np.empty(trials)
        self._rates = np.zeros(trials)
        self._fresh = np.empty(trials, np.bool_)  # whether a trial has just started or restarted
        self._active = np.empty(trials, np.bool_)  # whether it needs a step
        self._rows = np.empty(0, np.intp)  # the trials that the state's rows belong to
        self._state: State = {}
        self._epochs = 0
        self._steps = 0
        self._start_takes_trials = _takes_trials(self._rule.start)
        self._step_takes_trials = _takes_trials(self._rule.step)
        self._settings: dict[str, NDArray[Any]] = {}
        if self._start_takes_trials or self._step_takes_trials:
            for name, value in self._rule.current_settings().items():
                if isinstance(value, Real):
                    self._settings[name] = np.full(trials, value)
            self._settings |= own.settings

    def advance(self, budget: int, history: Floats | None = None) -> int:
        """Run up to `budget` epochs, and say how many were run."""
        for epoch in range(budget):
            if self._trainer.finished == len(self._errors):
                return epoch
            steps = self._trainer.begin_epoch(self._fresh, self._active)
            rows = np.flatnonzero(self._active)
            for step in range(steps if len(rows) else 0):
                stop_if_abandoned()
                self._trainer.observe(step, self._weights, self._errors, self._gradients)
                if step == 0:
                    self._align_state(rows)
                self._step(rows)
                self._trainer.accept(self._weights, self._rates)
            self._trainer.end_epoch(None if history is None else history[epoch])
            self._epochs += 1
        return budget

    def _step(self, rows: NDArray[np.intp]) -> None:
        """Replace the weights of those trials by the rule's next ones."""
        weights = self._weights[rows]
        extra = self._running(rows, 2 * self._steps + 1) if self._step_takes_trials else {}
        # A trial that overflows ends as diverged, which says more than a warning.
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            proposal = self._rule.step(
                self._state, weights, self._errors[rows], self._gradients[rows], **extra
            )
        if np.shape(proposal) != weights.shape:
            raise ValueError(
                f"{self._rule.name}.step must return weights of shape {weights.shape}, "
                f"not {np.shape(proposal)}"
            )
        self._weights[rows] = proposal
        rate = np.asarray(self._state.get("rate", 0.0))
        self._rates[rows] = rate.reshape(len(rate), -1)[:, 0] if rate.ndim > 1 else rate
        self._steps += 1

    def _start(self, rows: NDArray[np.intp]) -> State:
        extra = self._running(rows, 2 * self._steps) if self._start_takes_trials else {}
        state = self._rule.start(self._weights[rows], **extra)
        if not isinstance(state, Mapping):
            raise TypeError(
                f"{self._rule.name}.start must return a dict of arrays, not {type(state).__name__}"
            )
        return self._checked(state, rows)

    def _running(self, rows: NDArray[np.intp], call: int) -> dict[str, RunningTrials]:
        """The keyword argument that tells the rule of those trials, in the call of that number."""
        trials = RunningTrials(
            network=self._setup.problem.network,
            seed=self._setup.seed,
            epoch=self._epochs,
            numbers=self._numbers[rows],
            settings={name: values[rows] for name, values in self._settings.items()},
            _draw=call * _DRAWS_IN_A_CALL,
        )
        return {"trials": trials}

    def _align_state(self, rows: NDArray[np.intp]) -> None:
        """Give the state a row for each of those trials: its old one, or a new one if fresh."""
        fresh = self._fresh[rows]
        if len(rows) == len(self._rows) and not fresh.any():
            return
        continuing = rows[~fresh]
        starting = rows[fresh]
        kept = np.searchsorted(self._rows, continuing)
        state = {key: value[kept] for key, value in self._checked(self._state, self._rows).items()}
        if len(starting):
            started = self._start(starting)
            if not len(continuing):
                state = started
            elif started.keys() != state.keys():
                raise ValueError(f"{self._rule.name}.start must create every entry of the state")
            else:
                order = np.argsort(np.concatenate([continuing, starting]))
                state = {key: np.concatenate([state[key], started[key]])[order] for key in state}
        self._rows = rows
        self._state = state

    def _checked(self, state: State, rows: NDArray[np.intp]) -> State:
        """The state, if each of its arrays has a row for each of those trials."""
        for key, value in state.items():
            if np.shape(value)[:1] != rows.shape:
                raise ValueError(
                    f"state[{key!r}] of {self._rule.name} must be an array with a row for each of "
                    f"the {len(rows)} trials, not shape {np.shape(value)}"
                )
        return state


def _takes_trials(method: Callable[..., object]) -> bool:
    return "trials" in inspect.signature(method).parameters
