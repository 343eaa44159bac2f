"""The options that `fit`, `fit_many` and the estimators share."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal

import numpy as np

from fastbp import _checks, limits
from fastbp._threads import check_threads
from fastbp.data.dataset import Hidden
from fastbp.data.missing import MissingValues, checked_missing
from fastbp.data.targets import Targets
from fastbp.network.activations import UnitName
from fastbp.network.losses import check_quantile
from fastbp.network.network import DtypeName
from fastbp.rules import Rule, resolve_any_rule
from fastbp.rules.minibatch import SGD

REGRESSION_LOSSES = ("squared", "absolute", "poisson", "quantile")

TaskName = Literal["regression", "classification"]


@dataclass(frozen=True)
class FitOptions:
    """The options of `fit`, which explains them. None leaves a choice to the fit."""

    hidden: Hidden | None = None
    activation: UnitName | None = None
    rule: Rule | str | None = None
    batch_size: int | None = None
    loss: str | None = None
    quantile: float | None = None
    penalty: float | None = None
    starts: int | None = None
    average: bool = True
    max_epochs: int = 1000
    tolerance: float = 1e-3
    patience: int = 20
    validation: float | None = None
    dtype: DtypeName = "float32"
    seed: int = 0
    missing: MissingValues | None = None
    threads: int | None = None
    afresh: bool = False  # the final training ignores the weights that the search found

    def __post_init__(self) -> None:
        _checks.flag("average", self.average)
        _checks.seed_value(self.seed)
        _checks.whole_number("max_epochs", self.max_epochs, 0, limits.MAX_EPOCHS)
        _checks.whole_number("patience", self.patience, 1, limits.MAX_EPOCHS)
        _checks.real_number("tolerance", self.tolerance, at_least=0)
        check_threads(self.threads)
        vars(self)["dtype"] = _checks.float_dtype(self.dtype)
        if self.starts is not None:
            _checks.whole_number("starts", self.starts, 1, limits.MAX_STARTS)
        if self.batch_size is not None:
            _checks.whole_number("batch_size", self.batch_size, 1, limits.MAX_ROWS)
        if self.penalty is not None:
            _checks.real_number("penalty", self.penalty, at_least=0)
        if self.rule is not None:
            resolve_any_rule(self.rule)
        if self.loss is not None:
            vars(self)["loss"] = _checks.choice("loss", self.loss, REGRESSION_LOSSES)
        vars(self)["missing"] = checked_missing(self.missing)
        check_quantile(self.loss, self.quantile)

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> FitOptions:
        """The options among a function's arguments."""
        return cls(**{f.name: arguments[f.name] for f in fields(cls) if f.name in arguments})

    def task(self, given: str | None) -> str | None:
        """The task that was given, or regression if there is a loss; None leaves it to the data."""
        if self.loss is not None and str(given).lower() == "classification":
            raise ValueError(f"the {self.loss} loss is for regression, not classification")
        return "regression" if self.loss is not None and given is None else given

    def loss_for(self, targets: Targets) -> str:
        """The loss that was given, or the usual one for those targets."""
        return self.loss or targets.loss

    @property
    def needs_minibatches(self) -> bool:
        """Whether only training by mini-batches can follow the options."""
        return self.batch_size is not None or isinstance(resolve_any_rule(self.rule or "nbp"), SGD)

    @property
    def needs_full_batches(self) -> bool:
        """Whether they ask for the small network, trained on all rows at once."""
        given = self.rule is not None or self.penalty is not None or self.is_linear
        return given and not self.needs_minibatches

    @property
    def is_linear(self) -> bool:
        """Whether they ask for a model that is linear in the table's own numbers."""
        no_layers = self.hidden is not None and not np.size(self.hidden)
        return no_layers or str(self.activation).lower() == "linear"

    @property
    def leaves_the_shape(self) -> bool:
        """Whether they say nothing of the model or its training, so that any kind may be tried."""
        shape = self.hidden, self.activation, self.rule, self.batch_size, self.penalty, self.starts
        return all(option is None for option in (*shape, self.validation))
