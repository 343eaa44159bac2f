"""The estimators' keywords, and what they mean to fastbp."""

from __future__ import annotations

import numbers
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from fastbp import _checks, limits
from fastbp._threads import usable_cores
from fastbp.data.dataset import Hidden
from fastbp.network.activations import UnitName
from fastbp.network.network import DtypeName
from fastbp.rules import Rule, resolve_any_rule
from fastbp.rules.batch import Adam
from fastbp.rules.minibatch import MINIBATCH_RULES, SGD
from fastbp.rules.online import NBP
from fastbp.sklearn._epochs import SCHEDULES, EpochSettings
from fastbp.tabular.options import FitOptions

# Giving any of these keywords a value, even scikit-learn's default, asks for mini-batches.
_ADAM_KEYWORDS = ("learning_rate_init", "beta_1", "beta_2", "epsilon")
_MINIBATCH_KEYWORDS = ("batch_size", "shuffle", *_ADAM_KEYWORDS)
# scikit-learn's defaults, for which None stands in training by mini-batches.
_MINIBATCH_DEFAULTS = {
    "alpha": 1e-4,
    "batch_size": "auto",
    "shuffle": True,
    "learning_rate_init": 0.001,
    "beta_1": 0.9,
    "beta_2": 0.999,
    "epsilon": 1e-8,
}
_AUTO_BATCH_SIZE = 200
# Those that releases up to 0.4.0 had as their own defaults, and took for "not given".
FORMER_DEFAULTS = {
    keyword: _MINIBATCH_DEFAULTS[keyword]
    for keyword in ("batch_size", "shuffle", "beta_1", "beta_2", "epsilon")
}
# fastbp's names for scikit-learn's losses.
_LOSSES = {"squared_error": "squared", "absolute_error": "absolute"}


@dataclass(eq=False, repr=False)
class Parameters(BaseEstimator):  # type: ignore[misc]
    """The keywords that both estimators take. As in scikit-learn, they are checked by `fit`."""

    hidden_layer_sizes: Hidden | None = None
    activation: UnitName | Literal["identity"] | None = None
    _: KW_ONLY
    solver: Rule | str = "auto"
    alpha: float | None = None
    batch_size: int | str | None = None
    learning_rate: str = "constant"
    learning_rate_init: float | None = None
    power_t: float = 0.5
    max_iter: int = FitOptions.max_epochs
    shuffle: bool | None = None
    random_state: Any = None
    tol: float = FitOptions.tolerance
    verbose: int = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float | None = None
    beta_2: float | None = None
    epsilon: float | None = None
    n_iter_no_change: int = FitOptions.patience
    max_fun: int = 15000
    missing: Any = None
    n_starts: int | None = None
    average: bool = True
    dtype: DtypeName = FitOptions.dtype
    n_jobs: int | None = None

    def _solver_name(self) -> str:
        return self.solver.name if isinstance(self.solver, Rule) else str(self.solver).lower()

    def _gives_any(self, keywords: tuple[str, ...]) -> bool:
        return any(getattr(self, keyword) is not None for keyword in keywords)

    def _given_or_default(self, keyword: str) -> Any:
        """The keyword's value in training by mini-batches."""
        value = getattr(self, keyword)
        return _MINIBATCH_DEFAULTS[keyword] if value is None else value

    def _solver_takes_minibatches(self) -> bool:
        return self._solver_name() in ("auto", *MINIBATCH_RULES)

    def _fits_by_minibatches(self) -> bool:
        """Whether `fit` runs scikit-learn's epochs, and not `fastbp.fit`."""
        asked = self._gives_any(_MINIBATCH_KEYWORDS) or self._solver_name() == "sgd"
        return asked and self._solver_takes_minibatches()

    def _minibatch_rule(self) -> Rule:
        """The solver as a rule. "auto" is Adam if any of its keywords is given, and else NBP."""
        if isinstance(self.solver, Rule):
            return self.solver
        name = self._solver_name()
        if name == "sgd":
            rate = self._given_or_default("learning_rate_init")
            return SGD(rate, self.momentum, self.nesterovs_momentum)
        if name == "adam" or (name == "auto" and self._gives_any(_ADAM_KEYWORDS)):
            return Adam(*map(self._given_or_default, _ADAM_KEYWORDS))
        return NBP() if name == "auto" else resolve_any_rule(name)

    def _epoch_settings(self) -> EpochSettings:
        """The checked settings of training by mini-batches. Only SGD follows a schedule."""
        rule = self._minibatch_rule()
        schedule = _checks.choice("learning_rate", self.learning_rate, SCHEDULES)
        batch_size = self._given_or_default("batch_size")
        if batch_size == "auto":
            batch_size = _AUTO_BATCH_SIZE
        return EpochSettings(
            rule=rule,
            alpha=_checks.real_number("alpha", self._given_or_default("alpha"), at_least=0),
            batch_size=_checks.whole_number("batch_size", batch_size, 1, limits.MAX_ROWS),
            shuffle=_checks.flag("shuffle", self._given_or_default("shuffle")),
            schedule=schedule if isinstance(rule, SGD) else "constant",
            power=_checks.real_number("power_t", self.power_t, at_least=0, at_most=10),
        )

    def _options(self, warm: bool) -> FitOptions:
        """The checked keywords, in fastbp's terms. `warm` says that training goes on."""
        early_stopping = _checks.flag("early_stopping", self.early_stopping)
        hidden = self.hidden_layer_sizes
        alpha = self.alpha
        loss = getattr(self, "loss", None)  # the classifier has none
        loss = _LOSSES.get(str(loss), loss)
        patience = limits.MAX_EPOCHS if self.n_iter_no_change == np.inf else self.n_iter_no_change
        max_epochs = _checked_epochs("max_iter", self.max_iter)
        if self.solver in ("auto", "lbfgs") and not self._fits_by_minibatches():
            max_epochs = min(max_epochs, _checked_epochs("max_fun", self.max_fun))
        return FitOptions(
            hidden=None if hidden is None else tuple(np.atleast_1d(hidden).tolist()),
            activation="linear" if self.activation == "identity" else self.activation,
            rule=None if self.solver == "auto" else self.solver,
            loss=None if loss == "squared" else loss,
            quantile=getattr(self, "quantile", None),
            penalty=None if alpha is None else _checks.real_number("alpha", alpha, at_least=0),
            starts=self.n_starts,
            average=self.average,
            max_epochs=max_epochs,
            tolerance=self.tol,
            patience=_checked_epochs("n_iter_no_change", patience),
            validation=self.validation_fraction if early_stopping else None,
            dtype=self.dtype,
            missing=self.missing,
            seed=self._choose_seed(warm),
            threads=self._threads(),
        )

    def _choose_seed(self, warm: bool) -> int:
        """The seed from `random_state`. One that is drawn is kept while training goes on."""
        if isinstance(self.random_state, numbers.Integral):
            self._seed = int(self.random_state)
        elif not warm:
            self._seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        return self._seed

    def _threads(self) -> int | None:
        """`n_jobs` as a count. As in joblib, −1 is all the cores and −2 all but one."""
        threads = self.n_jobs
        if isinstance(threads, numbers.Integral) and threads < 0:
            threads = max(usable_cores() + 1 + threads, 1)
        return threads


def _checked_epochs(keyword: str, value: Any) -> int:
    return _checks.whole_number(keyword, value, 1, limits.MAX_EPOCHS)
