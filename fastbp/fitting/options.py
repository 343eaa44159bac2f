"""The options that `fit`, `fit_many` and the estimators share."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from fastbp import _checks, limits
from fastbp._threads import check_threads
from fastbp.model.examples import Hidden
from fastbp.rules import Rule


@dataclass(frozen=True)
class FitOptions:
    """The options of `fit`, which explains them."""

    hidden: Hidden = (32,)
    activation: str = "tanh"
    rule: Rule | str = "lbfgs"
    penalty: float | None = None
    starts: int = 1
    average: bool = True
    max_epochs: int = 1000
    tolerance: float = 1e-3
    patience: int = 20
    validation: float | None = None
    dtype: str = "float32"
    seed: int = 0
    threads: int | None = None

    def __post_init__(self) -> None:
        _checks.whole_number("starts", self.starts, 1, limits.MAX_STARTS)
        _checks.flag("average", self.average)
        _checks.seed_value(self.seed)
        check_threads(self.threads)
        if self.penalty is not None:
            _checks.real_number("penalty", self.penalty, at_least=0)

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> FitOptions:
        return cls(**{each.name: arguments[each.name] for each in fields(cls)})
