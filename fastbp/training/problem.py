"""A training problem: a network, data, an error to minimise, and when to stop."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastbp import _checks, limits
from fastbp._checks import Floats
from fastbp._pickles import public, with_preparation_packed, with_preparation_unpacked
from fastbp.engine import loader
from fastbp.files.characters import printable, visible
from fastbp.network.initial import Initialiser
from fastbp.network.losses import check_targets
from fastbp.network.network import Network
from fastbp.network.rows import Rows, check_rows, check_validation_form, in_column_order
from fastbp.training.compiled import CompiledProblem
from fastbp.training.holdout import random_holdout
from fastbp.training.objective import Objective
from fastbp.training.options import OPTION_NAMES, TrainingOptions

if TYPE_CHECKING:
    from fastbp.training.stack import Stack


@public
@dataclass(frozen=True, eq=False, repr=False)
class Problem(Objective):
    """Minimise E = Σ_rows weight · loss + penalty/2 · ‖W‖², on exactly the data given.

    A row's squared loss is ½ Σ (output − target)². Biases carry no penalty. `regression` and
    `classification` build a problem that scales its data.

    goal: a trial is solved once E ≤ goal.
    loss: "squared", or "cross-entropy" for a logistic or softmax output (softmax's default).
        A linear output also takes "absolute", "quantile" at the given `quantile`, and "poisson",
        under which it is the logarithm of the mean.
    validation: (X, y) or (X, y, sample_weight). The best weights are then those of least loss on
        these rows, and progress is measured there.
    test: rows in the same form, or a fraction of those given, drawn by `split_seed`. They only
        score the result: training never sees them.
    tolerance, patience: without a goal, training has converged after `patience` epochs without a
        relative gain of `tolerance`, once E is within 1.5 times its least or there are validation
        rows.
    init: "nguyen-widrow", "glorot", "he" or an `Initialiser`.
    rate: the learning rate of BP, MBP and ABP, where they are given none.
    layout: "lanes" or "tiles" overrides the choice by shape.
    preparation: how models turn the user's data into X and y, and back.
    batch_size: makes an epoch one pass over the rows, in an order drawn for each trial, with a step
        for each so many. A rule sees the batch's mean loss plus the penalty over the number of all
        rows. Goals, errors and records are those of all rows, after each pass.
    select: which weights are kept and scored: "best", or "last", the default with a `batch_size`.
    """

    network: Network
    X: Any
    y: Any
    _: KW_ONLY
    goal: float | None = None
    max_epochs: int = 1000
    loss: str | None = None
    quantile: float | None = None
    penalty: float = 0.0
    sample_weight: Any = None
    validation: Any = None
    test: Any = None
    split_seed: int = 0
    tolerance: float = 1e-6
    patience: int = 50
    init: str | Initialiser = "nguyen-widrow"
    dtype: str = "float64"
    name: str = ""
    rate: float | None = None
    layout: str | None = None
    preparation: Any = None
    batch_size: int | None = None
    select: str | None = None
    options: TrainingOptions = field(init=False)
    compiled: CompiledProblem = field(init=False)

    def __post_init__(self) -> None:
        """Put each argument in its checked form. The rows become read-only copies."""
        options = TrainingOptions.checked(**{name: getattr(self, name) for name in OPTION_NAMES})
        penalty = options.check_penalty(self.penalty)
        split_seed = _checks.seed_value(self.split_seed)
        rows = check_rows(options.network, options.dtype, "", self.X, self.y, self.sample_weight)
        check_targets(options.loss, rows.y)

        test = None
        if isinstance(self.test, tuple | list):
            if len(self.test) not in (2, 3):
                raise ValueError("test must be a fraction, (X, y) or (X, y, sample_weight)")
            test = self._check_held_out(options, "test ", self.test)
        elif self.test is not None:
            rows, test = _split(rows.in_use(), self.test, split_seed)
        validation = None
        if self.validation is not None:
            check_validation_form(self.validation)
            validation = self._check_held_out(options, "validation ", self.validation)

        vars(self).update(
            options.arguments(),
            X=rows.X,
            y=rows.y,
            sample_weight=None if self.sample_weight is None else rows.weight,
            validation=validation,
            test=test,
            penalty=penalty,
            split_seed=split_seed,
            options=options,
            compiled=CompiledProblem(
                options, rows.in_use(), validation and validation.in_use(), penalty
            ),
        )

    def _check_held_out(self, options: TrainingOptions, prefix: str, given: Any) -> Rows:
        """The user's (X, y) or (X, y, sample_weight), with named columns in the training order."""
        X = in_column_order(self.X, given[0])
        y = in_column_order(self.y, given[1])
        rows = check_rows(options.network, options.dtype, prefix, X, y, *given[2:])
        check_targets(options.loss, rows.in_use().y)
        return rows

    @cached_property
    def compiled_test(self) -> CompiledProblem:
        """The problem whose E is the loss on the test rows."""
        options = self.options.on_all_rows()
        return CompiledProblem(options, self.test.in_use(), validation=None, penalty=0.0)

    @classmethod
    def regression(
        cls,
        X: Any,
        y: Any,
        hidden: Sequence[int] | int = (16,),
        *,
        activation: str = "tanh",
        sample_weight: Any = None,
        validation: float | tuple[Any, ...] | None = None,
        test: float | tuple[Any, ...] | None = None,
        split_seed: int = 0,
        goal_rmse: float | None = None,
        goal: float | None = None,
        max_epochs: int = 1000,
        loss: str = "squared",
        quantile: float | None = None,
        penalty: float = 0.0,
        tolerance: float = 1e-6,
        patience: int = 50,
        init: str | Initialiser = "nguyen-widrow",
        dtype: str = "float64",
        name: str = "",
        rate: float | None = None,
        layout: str | None = None,
        batch_size: int | None = None,
        select: str | None = None,
    ) -> Self:
        """A problem on scaled inputs and targets, whose models speak the user's units.

        hidden, activation: the widths of the hidden layers, and their units.
        validation, test: a fraction of the rows, drawn by `split_seed`; or rows in the user's
            units. The test rows are set aside first, and take no part in the scaling.
        goal_rmse: a goal in those units. The other options are those of `Problem`.
        """
        arguments = dict(locals())
        del arguments["cls"]
        from fastbp.preprocessing.problems import regression_arguments

        return cls(**regression_arguments(**arguments))

    @classmethod
    def classification(
        cls,
        X: Any,
        labels: Any,
        hidden: Sequence[int] | int = (16,),
        *,
        activation: str = "tanh",
        sample_weight: Any = None,
        class_weight: Mapping[Any, float] | str | None = None,
        validation: float | tuple[Any, ...] | None = None,
        test: float | tuple[Any, ...] | None = None,
        split_seed: int = 0,
        goal: float | None = None,
        max_epochs: int = 1000,
        loss: str = "cross-entropy",
        penalty: float = 0.0,
        tolerance: float = 1e-6,
        patience: int = 50,
        init: str | Initialiser = "nguyen-widrow",
        dtype: str = "float64",
        name: str = "",
        rate: float | None = None,
        layout: str | None = None,
        batch_size: int | None = None,
        select: str | None = None,
    ) -> Self:
        """A problem on scaled inputs, whose models predict the labels.

        class_weight: "balanced", or a dict by label. The other options are those of `regression`.
        """
        arguments = dict(locals())
        del arguments["cls"]
        from fastbp.preprocessing.problems import classification_arguments

        return cls(**classification_arguments(**arguments))

    @classmethod
    def stacked(
        cls,
        network: Network,
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        penalty: ArrayLike = 0.0,
        validation: Any = None,
        test: Any = None,
        split_seed: int = 0,
        goal: float | None = None,
        max_epochs: int = 1000,
        loss: str | None = None,
        quantile: float | None = None,
        tolerance: float = 1e-6,
        patience: int = 50,
        init: str | Initialiser = "nguyen-widrow",
        dtype: str = "float64",
        name: str = "",
        rate: float | None = None,
        layout: str | None = None,
        batch_size: int | None = None,
        select: str | None = None,
    ) -> Stack:
        """Many problems at once, each on its own data. Trial i trains on `stack[i % len(stack)]`.

        X, y: (sets, rows, columns); a list of tables of any lengths; or one table for all.
        sample_weight: (sets, rows), a list, or one vector. penalty: a number, or one for each set.
        validation: (X, y) or (X, y, sample_weight), in the same forms.
        test: the same, or a fraction of each set's rows, drawn by `split_seed`.
        The other options are those of `Problem`.
        """
        arguments = {key: value for key, value in locals().items() if key in OPTION_NAMES}
        from fastbp.training.stack import Stack

        options = TrainingOptions.checked(**arguments)
        training = X, y, sample_weight
        return Stack.checked(cls, options, training, validation, penalty, test, split_seed)

    def replace(self, **changes: Any) -> Self:
        """A copy with some of the constructor's arguments changed. X holds no test rows."""
        reseeded = changes.get("split_seed", self.split_seed) != self.split_seed
        if reseeded and self.test is not None and "X" not in changes:
            raise ValueError("its test rows are already drawn: give split_seed to a new problem")
        return replace(self, **self.options.with_defaults_renewed(changes))

    def __getstate__(self) -> dict[str, Any]:
        """The constructor's arguments, made of public classes alone."""
        arguments = {each.name: getattr(self, each.name) for each in fields(self) if each.init}
        for role in ("validation", "test"):
            arguments[role] = arguments[role] and tuple(arguments[role])
        return with_preparation_packed(arguments)

    def __setstate__(self, state: dict[str, Any]) -> None:
        type(self).__init__(self, **with_preparation_unpacked(state))

    def __repr__(self) -> str:
        goal = "no goal" if self.goal is None else f"goal {self.goal:g}"
        name = visible(self.name) or "unnamed"
        batches = "" if self.batch_size is None else f" in batches of {self.batch_size}"
        return printable(
            f"<Problem {name}: {self.network}, {len(self.X)} rows{batches}, {goal}, "
            f"{self.max_epochs} epochs>"
        )

    def fingerprint(self) -> str:
        """A hash of all that affects the results."""
        arrays = [*self.compiled.training, *(self.validation or ()), *(self.test or ())]
        return self.options.fingerprint(self.penalty, arrays, has_test_rows=self.test is not None)

    def initial_weights(self, seed: int = 0, trial: int = 0) -> Floats:
        """Where that trial starts under every rule: (n_weights,)."""
        trial = _checks.whole_number("trial", trial, 0, limits.MAX_TRIALS - 1)
        return self.compiled.initial_weights(_checks.seed_value(seed), trial)

    def row_order(self, seed: int = 0, trial: int = 0, epoch: int = 0) -> NDArray[np.intp]:
        """The rows of X as that trial takes them, under every rule, in its pass from that epoch."""
        if self.batch_size is None:
            raise ValueError("without a batch_size, each step takes all the rows at once")
        trial = _checks.whole_number("trial", trial, 0, limits.MAX_TRIALS - 1)
        epoch = _checks.whole_number("epoch", epoch, 0, limits.MAX_EPOCHS)
        order = np.empty(len(self.compiled.training.X), np.int32)
        loader.engine().shuffle_rows(_checks.seed_value(seed), trial, epoch, order)
        if self.sample_weight is None:
            return order.astype(np.intp)
        return np.flatnonzero(self.sample_weight)[order]


def _split(rows: Rows, fraction: float, seed: int) -> tuple[Rows, Rows]:
    """Read-only training and test rows, drawn at random."""
    held = random_holdout("test", fraction, len(rows.X), seed)
    training = Rows(*map(_checks.frozen, rows.take(~held)))
    test = Rows(*map(_checks.frozen, rows.take(held)))
    return training, test
