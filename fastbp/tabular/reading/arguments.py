"""From the arguments of a fit to its dataset."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastbp._checks import Floats, check_length
from fastbp._frames import as_pandas, column_names, is_frame, is_series
from fastbp.data import cells
from fastbp.data.columns import Columns
from fastbp.data.dataset import Dataset, checked_cells
from fastbp.data.date_forms import days_of, form_of
from fastbp.data.groups import labels_in, refuse_missing_labels
from fastbp.data.missing import MissingValues
from fastbp.data.targets import Targets, missing_targets, with_missing_as_nan
from fastbp.files.names import find_columns
from fastbp.network.rows import row_weights
from fastbp.tabular.reading.task import targets_for

# Why the column that `groups` names is no input.
AS_GROUPS = "the groups"


@dataclass(frozen=True, eq=False)
class Table:
    """A user's table, as `fit` takes it. `groups` and `time` name a column, or follow the rows."""

    X: Any
    y: Any
    sample_weight: Any = None
    groups: Any = None
    time: Any = None
    positions: NDArray[np.intp] | None = None  # of its rows in the user's, once some are left out

    def __post_init__(self) -> None:
        vars(self).update(X=as_pandas(self.X), y=as_pandas(self.y))

    def row_names(self, rows: NDArray[Any]) -> list[Any]:
        """What the user calls the rows at those positions: a frame's labels, or else numbers."""
        if is_frame(self.X):
            return self.X.index[rows].tolist()
        return list((rows if self.positions is None else self.positions[rows]).tolist())

    def take(self, kept: NDArray[np.bool_]) -> Table:
        """The table with just the rows that are marked."""
        rows = np.flatnonzero(kept)

        def own(name: str, values: Any) -> Any:
            values = as_pandas(values)
            if np.ndim(values) == 0 and not hasattr(values, "toarray"):
                return values
            if not (is_frame(values) or is_series(values)):
                values = as_array(name, values)
            if len(values) != len(kept):
                raise ValueError(f"{name} has {len(values)} rows, but y has {len(kept)}")
            return values.take(rows, axis=0)

        return Table(
            own("X", self.X),
            own("y", self.y),
            row_weights("sample_weight", self.sample_weight, len(kept))[rows],
            own("groups", self.groups),
            own("time", self.time),
            rows if self.positions is None else self.positions[rows],
        )

    def with_targets(
        self, missing: MissingValues | None, task: str | None
    ) -> tuple[Table, NDArray[np.bool_]]:
        """The table without the rows whose targets are missing, and which rows those were."""
        absent = missing_targets(self.y, missing, task)
        if not absent.any():
            return self, absent
        if absent.all():
            raise ValueError("the target is missing in every row")
        return replace(self, y=with_missing_as_nan(self.y, missing, task)).take(~absent), absent

    def read(
        self,
        task: str | Targets | None,
        missing: MissingValues | None = None,
        subjects: Any = None,
        columns: Columns | None = None,
    ) -> Dataset:
        """All the rows as numbers, whatever they weigh. `columns` are those of an earlier model."""
        X = self.X
        groups = None
        reasons = {}
        if self.groups is not None:
            labels, position = labels_in(X, self.groups, "groups")
            refuse_missing_labels(labels, missing)
            groups = labels.factorize(sort=True)[0]
            reasons = {} if position is None else {position: AS_GROUPS}
        if columns is None:
            columns = Columns.of(X, reasons, missing, _subjects_column(X, subjects, reasons))
        table = checked_cells(columns, X, self.y)
        if not isinstance(task, Targets):
            task = targets_for(self.y, task, columns.encoding, table)
        dataset = Dataset.of_cells(columns, task, table, self.y, self.sample_weight)
        return replace(dataset, groups=groups, times=_times(X, self.time, len(table), missing))


def as_array(name: str, values: Any) -> NDArray[Any]:
    """A vector or matrix of any form as a plain array, with NaN for what is masked."""
    check_length(name, values)
    array = cells.dense(values)
    if np.ndim(array) not in (1, 2):
        raise ValueError(f"{name} must be a table or a vector, not of shape {np.shape(array)}")
    if np.ma.is_masked(array):
        return np.asarray(np.ma.filled(array.astype(float), np.nan))
    return np.asarray(array)


def is_column(time: Any) -> bool:
    """Whether `time` names a column or holds one, and is not just on or off."""
    return not isinstance(time, bool | np.bool_ | None)


def _subjects_column(X: Any, subjects: Any, left_out: dict[int, str]) -> int | None:
    """The position of the column that `subjects` names."""
    if subjects is None:
        return None
    if not is_frame(X) or np.ndim(subjects):
        raise ValueError("subjects must be the name of a column, so X must be a named table")
    (position,) = find_columns([str(subjects)], column_names(X))
    if position in left_out:
        raise ValueError(
            f"{subjects!r} cannot be both groups, which is for new subjects, "
            "and subjects, which is for more rows of known ones"
        )
    return position


def _times(X: Any, time: Any, rows: int, missing: MissingValues | None) -> Floats | None:
    """A number for each row that rises with its time."""
    if not is_column(time):
        return np.arange(rows, dtype=np.float64) if time else None
    column, _ = labels_in(X, time, "time")
    refuse_missing_labels(column, missing)
    if cells.is_declared_categorical(column):
        if column.cat.ordered:
            return cells.numbers(column.cat.codes)
        column = column.astype(object)  # the labels of groups or subjects may be times too
    if (form := form_of(column)) is not None:
        return days_of(column, form, complete=True)
    if (notation := cells.notation_of(column)) is not None:
        return cells.numbers(column, notation=notation)
    if cells.holds_numbers(column):  # written as codes: "01" has an order, but "1.10" may not
        times = cells.numbers(column)
        if len(np.unique(times)) == column.nunique():
            return times
    raise ValueError(f"time must hold dates or numbers, not text such as {column.iloc[0]!r}")
