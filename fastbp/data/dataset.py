"""A user's table as numbers: its rows' cells, targets and weights."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastbp import limits
from fastbp._checks import Floats, real_array
from fastbp._frames import as_pandas, is_frame, is_series
from fastbp.data.checks import checked_sizes, refuse_summary_rows
from fastbp.data.columns import Columns
from fastbp.data.duplicates import distinct, row_hashes
from fastbp.data.encoding import Encoding
from fastbp.data.targets import Targets
from fastbp.files.names import listing
from fastbp.network.activations import UnitName
from fastbp.network.network import Network
from fastbp.network.rows import Rows, row_weights

ClassWeight = Mapping[Any, float] | str | None
Hidden = Sequence[int] | int

# A row of less than this share of the heaviest one's weight is left out: dividing by it could
# overflow.
_NEGLIGIBLE = 1e-200
# Beyond so many values, rows are told apart by their hashes and not by sorting them.
_MOST_SORTED_VALUES = 2_000_000
# A sample has at least this many rows, however wide they are.
_SMALLEST_SAMPLE = 100


@dataclass(frozen=True, eq=False)
class Dataset:
    """The rows of `table` that `index` picks. All other arrays follow `index`.

    The table is never copied whole, since it may be most of the memory.
    """

    columns: Columns
    targets: Targets
    encoding: Encoding  # the columns' plain one, or the parts of it that a fit still uses
    table: Floats  # (rows, cells)
    index: NDArray[np.int64]
    y: Floats
    weight: Floats
    groups: NDArray[np.intp] | None = None  # rows of one number are held out together
    times: Floats | None = None
    independent_duplicates: bool = False  # so that equal rows may lie in different folds

    @classmethod
    def of(
        cls, columns: Columns, targets: Targets, X: Any, y: Any, sample_weight: Any = None
    ) -> Dataset:
        """All the rows of a table, encoded and checked."""
        return cls.of_cells(columns, targets, checked_cells(columns, X, y), y, sample_weight)

    @classmethod
    def of_cells(
        cls, columns: Columns, targets: Targets, cells: Floats, y: Any, sample_weight: Any
    ) -> Dataset:
        """As `of`, for a table whose `cells` have been read."""
        y = targets.encode(y)
        if len(cells) != len(y):
            raise ValueError(f"X has {len(cells)} rows, but y has {len(y)}")
        weight = row_weights("sample_weight", sample_weight, len(y))
        index = np.arange(len(y), dtype=np.int64)
        return cls(columns, targets, columns.encoding, cells, index, y, weight)

    def weighed(self, class_weight: ClassWeight) -> Dataset:
        """A copy with the classes' weights applied, less the rows that then weigh nothing."""
        weight = self.weight
        if class_weight is not None and weight.any():
            weight = weight * _class_factors(self.targets, self.y, weight, class_weight)
        if weight.max() > limits.MAX_ROW_WEIGHT:
            raise ValueError(f"a row weighs {weight.max():g}; the limit is {limits.MAX_ROW_WEIGHT}")
        if not weight.any():
            raise ValueError("every row has a weight of zero")
        weighed = self if weight is self.weight else replace(self, weight=weight)
        counts = weight > weight.max() * _NEGLIGIBLE
        weighed = weighed if counts.all() else weighed.take(counts)
        checked_sizes(weighed.y)  # of the rows that will be held out, too
        return weighed

    def __len__(self) -> int:
        return len(self.index)

    @cached_property
    def rows(self) -> Rows:
        """The cells, targets and weights."""
        return Rows(self.table[self.index], self.y, self.weight)

    @cached_property
    def inputs(self) -> Floats:
        """The rows in the plain encoding, unscaled."""
        return self.encoding.expand(self.rows.X)

    def take(self, chosen: NDArray[Any] | slice) -> Dataset:
        """The chosen rows, which share this table."""
        return Dataset(
            self.columns,
            self.targets,
            self.encoding,
            self.table,
            self.index[chosen],
            self.y[chosen],
            self.weight[chosen],
            None if self.groups is None else self.groups[chosen],
            None if self.times is None else self.times[chosen],
            self.independent_duplicates,
        )

    def without(self, rows_of_table: NDArray[np.int64]) -> Dataset:
        """The rows whose `index` is none of those."""
        return self.take(~np.isin(self.index, rows_of_table))

    def sample(self, rows: int, values: int) -> Dataset:
        """Evenly spaced rows: at most so many, with about so many inputs at most among them."""
        rows = min(rows, max(values // self.encoding.n_inputs, _SMALLEST_SAMPLE))
        return self if len(self) <= rows else self.take(np.arange(rows) * len(self) // rows)

    def blocks(self, values: int) -> Iterator[Dataset]:
        """The rows in order, in blocks of about so many inputs."""
        rows = 1 + values // self.encoding.n_inputs
        return (self.take(slice(first, first + rows)) for first in range(0, len(self), rows))

    def cell_blocks(self, values: int) -> Iterator[Floats]:
        """The rows' cells, about so many at a time."""
        rows = 1 + values // self.table.shape[1]
        return (self.table[self.index[k : k + rows]] for k in range(0, len(self), rows))

    def compact(self) -> Dataset:
        """A copy with a table of its own rows alone."""
        return replace(self, table=self.rows.X, index=np.arange(len(self), dtype=np.int64))

    def merged(self) -> Dataset:
        """Equal rows as one of their total weight, in an order that depends on the values alone.

        A repeated row and a weighted one then give the same bits.
        """
        merged = self
        width = self.encoding.n_inputs
        if len(self) * width > _MOST_SORTED_VALUES:
            hashes = self._hashes() + 3 * row_hashes(self._beside_inputs())
            _, first, position = np.unique(hashes, return_index=True, return_inverse=True)
            merged = self._joined(first, position)
        if len(merged) * width <= _MOST_SORTED_VALUES:
            merged = merged._joined(*distinct(np.hstack([merged.inputs, merged._beside_inputs()])))
        return merged

    @cached_property
    def companions(self) -> NDArray[np.intp] | None:
        """A number for each row, shared by the rows that must stay in one fold; or None.

        Equal rows are merged, so a row's twin of another class would otherwise testify against it.
        """
        if self.groups is not None or self.targets.classes is None or self.independent_duplicates:
            return self.groups
        return self.patterns

    @cached_property
    def patterns(self) -> NDArray[np.intp]:
        """A number for each row, shared by those with the same cells."""
        return np.unique(self._hashes(), return_inverse=True)[1]

    def network(self, hidden: Hidden, activation: UnitName, inputs: int | None = None) -> Network:
        """A network from these inputs, or so many others, to these targets."""
        widths = np.atleast_1d(np.asarray(hidden, dtype=object)).tolist()
        sizes = [inputs or self.encoding.n_inputs, *widths, self.targets.n_outputs]
        return Network(sizes, activation, self.targets.output)

    def _hashes(self) -> NDArray[np.uint64]:
        """A hash of each row's cells."""
        return np.concatenate(
            [row_hashes(cells) for cells in self.cell_blocks(_MOST_SORTED_VALUES)]
        )

    def _beside_inputs(self) -> Floats:
        """All else in which equal rows agree: their targets, group, time and subject."""
        marks = [mark for mark in (self.groups, self.times) if mark is not None]
        if self.columns.subjects is not None:
            marks.append(self.table[self.index, self.columns.sources.index(self.columns.subjects)])
        return np.column_stack([self.y, *marks]) if marks else self.y

    def _joined(self, first: NDArray[np.intp], position: NDArray[np.intp]) -> Dataset:
        """The `first` of each set of equal rows, with the weight of all at that `position`."""
        return replace(self.take(first), weight=np.bincount(position, self.weight).astype(float))


def checked_cells(columns: Columns, X: Any, y: Any) -> Floats:
    """The cells of a training table, which must have some, and no row of totals."""
    X = as_pandas(X)
    y = as_pandas(y)
    if is_frame(X):
        targets = y.items() if is_frame(y) else [(None, y)] if is_series(y) else []
        refuse_summary_rows(column for _, column in (*X.items(), *targets))
    cells = columns.cells(X)
    if cells.size == 0:
        raise ValueError(f"X needs at least one row and one column; its shape is {cells.shape}")
    return cells


def _class_factors(targets: Targets, y: Floats, weight: Floats, wanted: ClassWeight) -> Floats:
    """For each row, the factor on its weight that its class gives it."""
    if targets.classes is None or targets.count > 1:
        raise ValueError("class_weight needs one column of class labels")
    classes = targets.classes.tolist()
    indices = targets.class_indices(y)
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
