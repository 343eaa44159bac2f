"""A user's table as encoded rows, and its division into folds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastbp import limits
from fastbp._checks import Floats, real_array, real_number
from fastbp.files.names import listing
from fastbp.model.columns import Columns
from fastbp.model.frames import as_pandas, is_frame, is_series
from fastbp.model.hygiene import refuse_summary_rows
from fastbp.model.network import Network
from fastbp.model.preparation import Preparation
from fastbp.model.rows import Rows, distinct, row_weights
from fastbp.model.scaling import Scaling
from fastbp.model.targets import Targets

ClassWeight = Mapping[Any, float] | str | None
Hidden = Sequence[int] | int


@dataclass(frozen=True, eq=False)
class Examples:
    """Encoded rows in the user's units, each with a positive weight."""

    columns: Columns
    targets: Targets
    rows: Rows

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
        X, y = as_pandas(X), as_pandas(y)
        if is_frame(X):
            others = y.items() if is_frame(y) else [(None, y)] if is_series(y) else []
            refuse_summary_rows(column for _, column in (*X.items(), *others))
        X, y = columns.encode(X), targets.encode(y)
        if len(X) != len(y):
            raise ValueError(f"X has {len(X)} rows, but y has {len(y)}")
        if X.size == 0:
            raise ValueError(f"X needs at least one row and one column; its shape is {X.shape}")
        weight = row_weights("sample_weight", sample_weight, len(X))
        return cls(columns, targets, Rows(X, y, weight)).weighed(class_weight)

    def weighed(self, class_weight: ClassWeight) -> Examples:
        """With the classes' weights applied, and without the rows that then weigh nothing."""
        X, y, weight = self.rows
        if class_weight is not None and weight.any():
            weight = weight * _class_factors(self.targets, y, weight, class_weight)
        if weight.max() > limits.MAX_ROW_WEIGHT:
            raise ValueError(f"a row weighs {weight.max():g}; the limit is {limits.MAX_ROW_WEIGHT}")
        if not weight.any():
            raise ValueError("every row has a weight of zero")
        return self.with_rows(Rows(X, y, weight).in_use())

    def __len__(self) -> int:
        return len(self.rows.X)

    def take(self, chosen: NDArray[Any] | slice) -> Examples:
        return self.with_rows(self.rows.take(chosen))

    def with_rows(self, rows: Rows) -> Examples:
        return Examples(self.columns, self.targets, rows)

    def groups(self) -> NDArray[np.intp] | None:
        """A number for each row, shared by the rows that must stay in one fold; or None.

        Equal rows are merged, so a row's twin of another class would otherwise testify against it.
        """
        return None if self.targets.classes is None else distinct(self.rows.X)[1]

    def folds(
        self, count: int, seed: int, groups: NDArray[np.intp] | None = None
    ) -> NDArray[np.intp]:
        """Each row's fold, stratified by target."""
        order = self._dealing_order(seed)
        if groups is None:
            return np.asarray(order.argsort() % count)
        first_seen = np.unique(groups[order], return_index=True)[1]
        return np.asarray(first_seen.argsort().argsort()[groups] % count)

    def _dealing_order(self, seed: int) -> NDArray[np.intp]:
        """A shuffle that keeps like targets together, so that every k-th row is a fair sample."""
        shuffled = np.random.default_rng(seed).permutation(len(self))
        key = self.rows.y.argmax(axis=1) if self.targets.output == "softmax" else self.rows.y[:, 0]
        if self.targets.classes is None:
            # In runs of ten: a full sort would give the same split for every seed.
            key = key.argsort(kind="stable").argsort() // 10
        return shuffled[key[shuffled].argsort(kind="stable")]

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
            outputs = Scaling.standard(self.rows.y, self.rows.weight)
        inputs = Scaling.for_inputs(self.rows.X, self.rows.weight)
        return Preparation(self.columns, self.targets, inputs, outputs)

    def network(self, hidden: Hidden, activation: str) -> Network:
        widths = np.atleast_1d(np.asarray(hidden, dtype=object)).tolist()
        sizes = [self.columns.n_inputs, *widths, self.targets.n_outputs]
        return Network(sizes, hidden=activation, output=self.targets.output)


def _class_factors(targets: Targets, y: Floats, weight: Floats, wanted: ClassWeight) -> Floats:
    if targets.classes is None or targets.count > 1:
        raise ValueError("class_weight needs one column of class labels")
    classes, indices = targets.classes.tolist(), targets.class_indices(y)
    if isinstance(wanted, Mapping):
        # A fold may lack a class. As in scikit-learn, it is a slip if another then has no weight.
        unknown = [label for label in wanted if label not in classes]
        if unknown and any(label not in wanted for label in classes):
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
