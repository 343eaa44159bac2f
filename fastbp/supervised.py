"""From a user's table to the arguments of a scaled `Problem`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastbp._checks import Floats, real_array, real_number, seed_value
from fastbp._rows import row_weights
from fastbp.columns import Columns, listing
from fastbp.model import Preparation
from fastbp.network import Network
from fastbp.scaling import Scaling
from fastbp.targets import Targets

ClassWeight = Mapping[Any, float] | str | None
Hidden = Sequence[int] | int

_MAX_ROW_WEIGHT = 1e100


@dataclass(frozen=True, eq=False)
class Examples:
    """Encoded rows in the user's units, each with a positive weight."""

    columns: Columns
    targets: Targets
    X: Floats
    y: Floats
    weight: Floats

    @classmethod
    def of(
        cls,
        columns: Columns,
        targets: Targets,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        class_weight: ClassWeight = None,
    ) -> Examples:
        """Encode and check a table. Rows of weight 0 are left out."""
        X, y = columns.encode(X), targets.encode(y)
        if len(X) != len(y):
            raise ValueError(f"X has {len(X)} rows, but y has {len(y)}")
        if X.size == 0:
            raise ValueError(f"X needs at least one row and one column; its shape is {X.shape}")
        weight = row_weights("sample_weight", sample_weight, len(X))
        if class_weight is not None:
            weight = weight * _class_factors(targets, y, weight, class_weight)
        if weight.max() > _MAX_ROW_WEIGHT:
            raise ValueError(f"a row's weight is {weight.max():g}; the limit is {_MAX_ROW_WEIGHT}")
        if not weight.any():
            raise ValueError("every row has a weight of zero")
        examples = cls(columns, targets, X, y, weight)
        return examples if weight.all() else examples.take(weight > 0)

    def __len__(self) -> int:
        return len(self.X)

    def take(self, rows: NDArray[Any]) -> Examples:
        return replace(self, X=self.X[rows], y=self.y[rows], weight=self.weight[rows])

    def merged(self) -> Examples:
        """Equal rows as one of their total weight, in an order that depends on the values alone.

        A repeated row and a weighted one then give the same bits.
        """
        first, position = _distinct(np.hstack([self.X, self.y]))
        return replace(self.take(first), weight=np.bincount(position, self.weight).astype(float))

    def groups(self) -> NDArray[np.intp]:
        """A number for each row, shared by the rows that must stay in one fold.

        After `merged`, a row's twin of another class would otherwise testify against it.
        """
        return np.arange(len(self)) if self.targets.classes is None else _distinct(self.X)[1]

    def folds(
        self, count: int, seed: int, groups: NDArray[np.intp] | None = None
    ) -> NDArray[np.intp]:
        """Each row's fold, stratified by target."""
        groups = np.arange(len(self)) if groups is None else groups
        dealt = groups[self._dealing_order(seed)]
        first_seen = np.unique(dealt, return_index=True)[1]
        return np.asarray(np.argsort(np.argsort(first_seen))[groups] % count)

    def _dealing_order(self, seed: int) -> NDArray[np.intp]:
        """A shuffle that keeps like targets together, so that every k-th row is a fair sample."""
        shuffled = np.random.default_rng(seed).permutation(len(self))
        key = self.y.argmax(axis=1) if self.targets.output == "softmax" else self.y[:, 0]
        if self.targets.classes is None:
            # In runs of ten: a full sort would give the same split for every seed.
            key = np.argsort(np.argsort(key, kind="stable")) // 10
        return shuffled[np.argsort(key[shuffled], kind="stable")]

    def split(self, fraction: float, seed: int) -> tuple[Examples, Examples]:
        """Return training rows, and a stratified `fraction` of the rows held out."""
        fraction = real_number("the validation fraction", fraction, above=0, below=1)
        if len(self) < 2:
            raise ValueError("validation needs two rows or more; there is 1 sample")
        count = min(max(round(fraction * len(self)), 1), len(self) - 1)
        held = np.zeros(len(self), bool)
        held[self._dealing_order(seed)[(2 * np.arange(count) + 1) * len(self) // (2 * count)]] = (
            True
        )
        return self.take(~held), self.take(held)

    def preparation(self) -> Preparation:
        """Standardise the inputs, and the targets of a regression."""
        outputs = Scaling.identity(self.targets.n_outputs)
        if self.targets.classes is None:
            outputs = Scaling.standard(self.y, self.weight)
        inputs = Scaling.for_inputs(self.X, self.weight)
        return Preparation(self.columns, self.targets, inputs, outputs)

    def scaled(self, preparation: Preparation) -> tuple[Floats, Floats, Floats]:
        """Inputs, targets and weights as a `Problem` takes them."""
        return preparation.inputs.apply(self.X), preparation.outputs.apply(self.y), self.weight

    def network(self, hidden: Hidden, activation: str) -> Network:
        widths = np.atleast_1d(np.asarray(hidden, dtype=object)).tolist()
        sizes = [self.columns.n_inputs, *widths, self.targets.n_outputs]
        return Network(sizes, hidden=activation, output=self.targets.output)

    def arguments(self, network: Network, preparation: Preparation) -> dict[str, Any]:
        """The arguments of a `Problem` on these rows."""
        X, y, weight = self.scaled(preparation)
        return {
            "network": network,
            "X": X,
            "y": y,
            "sample_weight": None if (weight == 1).all() else weight,
            "loss": "squared" if self.targets.classes is None else "cross-entropy",
            "preparation": preparation,
        }


def regression_arguments(X: Any, y: Any, hidden: Hidden = (16,), **options: Any) -> dict[str, Any]:
    """The arguments of `Problem.regression`."""
    return _arguments(Targets.numeric(y), X, y, hidden, **options)


def classification_arguments(
    X: Any, labels: Any, hidden: Hidden = (16,), **options: Any
) -> dict[str, Any]:
    """The arguments of `Problem.classification`."""
    return _arguments(Targets.labelled(labels), X, labels, hidden, **options)


def _arguments(
    targets: Targets,
    X: Any,
    y: Any,
    hidden: Hidden,
    *,
    activation: str = "tanh",
    sample_weight: Any = None,
    class_weight: ClassWeight = None,
    validation: float | tuple[Any, ...] | None = None,
    split_seed: int = 0,
    goal_rmse: float | None = None,
    **options: Any,
) -> dict[str, Any]:
    examples = Examples.of(Columns.of(X), targets, X, y, sample_weight, class_weight)
    held = None
    if isinstance(validation, tuple | list):
        if len(validation) not in (2, 3):
            raise ValueError("validation must be a fraction, (X, y) or (X, y, sample_weight)")
        held_X, held_y, held_weight = (*validation, None)[:3]
        held = Examples.of(examples.columns, targets, held_X, held_y, held_weight, class_weight)
    elif validation is not None:
        examples, held = examples.split(validation, seed_value(split_seed))
    preparation = examples.preparation()
    if goal_rmse is not None:
        if targets.classes is not None or options.get("goal") is not None:
            raise ValueError("goal_rmse is for regression, and stands in place of goal")
        preparation, options["goal"] = _rmse_goal(examples, preparation, goal_rmse)
    if held is not None:
        options["validation"] = held.scaled(preparation)
    return examples.arguments(examples.network(hidden, activation), preparation) | options


def _rmse_goal(
    examples: Examples, preparation: Preparation, rmse: float
) -> tuple[Preparation, float]:
    """Give all targets one scale, so that a bound on E is a bound on the user's RMSE."""
    rmse = real_number("goal_rmse", rmse, above=0)
    outputs = preparation.outputs
    scale = float(outputs.scale.max()) or 1.0
    shared = Scaling(outputs.centre, np.full_like(outputs.scale, scale))
    goal = 0.5 * (rmse / scale) * (rmse / scale) * examples.weight.sum() * examples.targets.count
    return replace(preparation, outputs=shared), float(goal)


def _distinct(rows: Floats) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Where each distinct row first occurs, and each row's position among them."""
    # Rows as bytes sort far faster than np.unique(axis=0). Adding 0 turns -0.0 into 0.0.
    keys = np.ascontiguousarray(rows + 0.0).view(f"V{rows[0].nbytes}").ravel()
    return np.unique(keys, return_index=True, return_inverse=True)[1:]


def _class_factors(targets: Targets, y: Floats, weight: Floats, wanted: ClassWeight) -> Floats:
    if targets.classes is None or targets.count > 1:
        raise ValueError("class_weight needs one column of class labels")
    classes, indices = targets.classes.tolist(), targets.class_indices(y)
    if isinstance(wanted, Mapping):
        if unknown := [label for label in wanted if label not in classes]:
            raise ValueError(f"class_weight names {listing(unknown)}; y has {listing(classes)}")
        factors = real_array("class_weight", [wanted.get(label, 1) for label in classes])
        if factors.min() < 0:
            raise ValueError("class_weight must not be negative")
    elif wanted == "balanced":
        totals = np.bincount(indices, weight, len(classes))
        factors = np.zeros(len(classes))
        factors[totals > 0] = totals.sum() / np.count_nonzero(totals) / totals[totals > 0]
    else:
        raise ValueError(f"class_weight must be 'balanced' or a dict by label, not {wanted!r}")
    return factors[indices]
