"""A training problem: a network, data, an error to minimise, and when to stop."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastbp import _checks, _layout, limits
from fastbp._checks import Floats
from fastbp._compiled import CompiledProblem
from fastbp._rows import check_rows
from fastbp.initial import Initialiser
from fastbp.network import Network

LOSSES = ("squared", "cross-entropy")


@dataclass(frozen=True, eq=False, repr=False)
class Problem:
    """Minimise E = Σ_rows weight · loss + penalty/2 · ‖W‖², on exactly the data given.

    A row's squared loss is ½ Σ (output − target)². Biases carry no penalty. `regression` and
    `classification` build a problem that scales its data.

    goal: a trial is solved once E ≤ goal.
    loss: "squared", or "cross-entropy" for a logistic or softmax output (softmax's default).
    validation: (X, y) or (X, y, sample_weight). The best weights are then those of least loss on
        these rows, and progress is measured there.
    tolerance, patience: without a goal, training has converged after `patience` epochs without a
        relative gain of `tolerance`.
    init: "nguyen-widrow", "glorot", "he" or an `Initialiser`.
    rate: the learning rate of BP, MBP and ABP, where they are given none.
    layout: "lanes" or "tiles" overrides the choice by shape, which favours batches of trials.
    preparation: how models turn the user's data into X and y, and back.
    """

    network: Network
    X: Any
    y: Any
    _: KW_ONLY
    goal: float | None = None
    max_epochs: int = 1000
    loss: str | None = None
    penalty: float = 0.0
    sample_weight: Any = None
    validation: Any = None
    tolerance: float = 1e-6
    patience: int = 50
    init: str | Initialiser = "nguyen-widrow"
    dtype: str = "float64"
    name: str = ""
    rate: float | None = None
    layout: str | None = None
    preparation: Any = None
    compiled: CompiledProblem = field(init=False)

    def __post_init__(self) -> None:
        _checks.instance("network", self.network, Network)
        dtype = _checks.float_dtype(self.dtype)
        number = partial(_checks.real_number, at_most=limits.MAX_MAGNITUDE[dtype])
        checked = vars(self)
        checked.update(
            dtype=dtype,
            max_epochs=_checks.whole_number("max_epochs", self.max_epochs, 0, limits.MAX_EPOCHS),
            loss=self._check_loss(),
            penalty=number("penalty", self.penalty, at_least=0),
            tolerance=number("tolerance", self.tolerance, at_least=0, below=1),
            patience=_checks.whole_number("patience", self.patience, 1, limits.MAX_EPOCHS),
            init=self.init if isinstance(self.init, Initialiser) else Initialiser(self.init),
            name=str(self.name),
        )
        if self.goal is not None:
            checked["goal"] = number("goal", self.goal, at_least=0)
        if self.rate is not None:
            checked["rate"] = number("rate", self.rate, above=0)
        if self.layout is not None:
            checked["layout"] = _checks.choice("layout", self.layout, _layout.LAYOUTS)
        rows = check_rows(self.network, dtype, "", self.X, self.y, self.sample_weight)
        checked.update(X=rows.X, y=rows.y)
        if self.sample_weight is not None:
            checked["sample_weight"] = rows.weight
        validation = None
        if self.validation is not None:
            if not isinstance(self.validation, tuple | list) or len(self.validation) not in (2, 3):
                raise TypeError("validation must be (X, y) or (X, y, sample_weight)")
            checked["validation"] = check_rows(self.network, dtype, "validation ", *self.validation)
            validation = checked["validation"].in_use()
        checked["compiled"] = CompiledProblem(
            self.network,
            rows.in_use(),
            validation,
            self.loss == "cross-entropy",
            self.penalty,
            checked["init"],
            dtype,
            self.layout,
        )

    def _check_loss(self) -> str:
        output = self.network.output
        default = "cross-entropy" if output == "softmax" else "squared"
        loss = _checks.choice("loss", default if self.loss is None else self.loss, LOSSES)
        if loss == "squared" and output == "softmax":
            raise ValueError("a softmax output needs the cross-entropy loss")
        if loss == "cross-entropy" and output not in ("logistic", "softmax"):
            raise ValueError(f"cross-entropy needs a logistic or softmax output, not {output}")
        return loss

    @classmethod
    def regression(cls, X: Any, y: Any, hidden: Sequence[int] = (16,), **options: Any) -> Self:
        """A problem on scaled inputs and targets, whose models speak the user's units.

        `goal_rmse` sets a goal in those units. docs/tables.md lists the options.
        """
        from fastbp.supervised import regression_arguments

        return cls(**regression_arguments(X, y, hidden, **options))

    @classmethod
    def classification(
        cls, X: Any, labels: Any, hidden: Sequence[int] = (16,), **options: Any
    ) -> Self:
        """A cross-entropy problem on scaled inputs, whose models predict the labels."""
        from fastbp.supervised import classification_arguments

        return cls(**classification_arguments(X, labels, hidden, **options))

    def replace(self, **changes: Any) -> Self:
        """A copy with some of the constructor's arguments changed."""
        return replace(self, **changes)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), **self._arguments()), ()

    def _arguments(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self) if each.init}

    def __repr__(self) -> str:
        goal = "no goal" if self.goal is None else f"goal {self.goal:g}"
        return (
            f"<Problem {self.name or 'unnamed'}: {self.network}, {len(self.X)} rows, {goal}, "
            f"{self.max_epochs} epochs>"
        )

    def fingerprint(self) -> str:
        """A hash of all that affects training."""
        import hashlib

        settings = self._arguments()
        for other in ("X", "y", "sample_weight", "validation", "name", "preparation"):
            del settings[other]
        arrays = [*self.compiled.training, *(self.validation or ())]
        digest = hashlib.sha256(repr((settings, [array.shape for array in arrays])).encode())
        for array in arrays:
            digest.update(array.data)
        return digest.hexdigest()

    def initial_weights(self, seed: int = 0, trial: int = 0) -> Floats:
        """Where that trial starts, under every rule."""
        weights = np.empty(self.network.n_weights)
        trial = _checks.whole_number("trial", trial, 0, limits.MAX_TRIALS - 1)
        self.compiled.objective().draw(_checks.seed_value(seed), trial, 0, weights)
        return weights

    def evaluate(self, weights: ArrayLike) -> tuple[Any, Floats]:
        """E and its gradient, for one vector of weights or for each row of a matrix."""
        points = self.network.shape_weights(weights, several=True)
        errors, gradients = self.compiled.evaluate(points)
        return (float(errors[0]) if points.ndim == 1 else errors), gradients
