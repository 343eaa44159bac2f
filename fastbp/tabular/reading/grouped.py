"""A user's table, encoded once and divided into groups."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastbp._frames import as_pandas, is_frame, is_series
from fastbp.data.cells import Mask, unusable_cells, without_named
from fastbp.data.dataset import Dataset
from fastbp.data.date_forms import NOT_A_DATE, form_of, read_days
from fastbp.data.groups import Label, labels_in, plain_label, refuse_missing_labels
from fastbp.data.missing import MissingValues
from fastbp.data.targets import missing_targets, with_missing_as_nan
from fastbp.files.numerals import DASHES
from fastbp.tabular.reading.arguments import Table, as_array, is_column
from fastbp.tabular.reading.own_categories import most_inputs
from fastbp.training.sets import Indices

if TYPE_CHECKING:
    import pandas as pd

# The most groups and values in a batch. More leave fewer lanes idle, and take more memory.
_MOST_GROUPS = 256
_MOST_VALUES = 400_000


class Batch(NamedTuple):
    """Some groups, whose rows lie end to end."""

    groups: Indices
    dataset: Dataset
    lengths: Indices

    def datasets(self) -> Iterator[Dataset]:
        """The rows of each group."""
        bounds = itertools.accumulate(self.lengths.tolist(), initial=0)
        return (self.dataset.take(slice(*ends)) for ends in itertools.pairwise(bounds))


@dataclass(frozen=True, eq=False)
class Grouped:
    """The rows that have a target, of the groups without a faulty cell. Some may weigh nothing."""

    table: Table
    dataset: Dataset
    codes: NDArray[np.intp]  # each row's position in `labels`
    labels: list[Label]
    column: str | None  # the name of the labels' column
    faults: dict[int, str]  # why some groups have no rows
    missing_targets: int  # the rows that had none

    @classmethod
    def of(cls, table: Table, by: Any, task: str | None, missing: MissingValues | None) -> Grouped:
        """The groups that `by` names or labels."""
        table = replace(table, X=_as_table("X", table.X), y=_as_table("y", table.y))
        column, position = labels_in(table.X, by)
        if position is not None:
            _refuse_second_use(table, position)
            others = np.delete(np.arange(table.X.shape[1]), position)
            table = replace(table, X=table.X.iloc[:, others])
        if len(table.X) != len(table.y):
            raise ValueError(f"X has {len(table.X)} rows, but y has {len(table.y)}")
        codes, distinct = column.factorize(sort=True)
        labels = list(map(plain_label, distinct.tolist()))

        table, absent = table.with_targets(missing, task)
        refuse_missing_labels(column[~absent], missing)
        codes = codes[~absent]
        empty = np.flatnonzero(np.bincount(codes, minlength=len(labels)) == 0)
        faults = dict.fromkeys(empty.tolist(), "the target is missing in every row")
        faults |= _faults(table, codes, task, missing)
        if faults and len(faults) == len(labels):
            raise no_group_fitted(labels, faults)
        if not (kept := ~np.isin(codes, list(faults))).all():
            table = _without_faulty_rows(table, kept, task)
            codes = codes[kept]

        named = position is not None or (is_series(as_pandas(by)) and column.name is not None)
        name = str(column.name) if named else None
        return cls(table, table.read(task, missing), codes, labels, name, faults, int(absent.sum()))

    @cached_property
    def sizes(self) -> Indices:
        """The rows of each group."""
        return np.bincount(self.codes, minlength=len(self.labels)).astype(np.int64)

    @cached_property
    def _rows_by_group(self) -> list[NDArray[np.intp]]:
        return np.split(np.argsort(self.codes, kind="stable"), self.sizes.cumsum()[:-1])

    def rows_of(self, group: int, places: NDArray[np.int64]) -> NDArray[np.intp]:
        """The positions in the table of the rows at those places in a group."""
        return self._rows_by_group[group][places]

    def batches(self, workers: int) -> Iterator[Batch]:
        """All the groups that have rows. Those of like size go together, the largest first."""
        sizes = self.sizes
        waiting = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].astype(np.int64)
        most = min(_MOST_GROUPS, -(-len(waiting) // workers))
        while len(waiting):
            longest = int(sizes[waiting[0]])
            width = most_inputs(self.dataset, longest) + self.dataset.y.shape[1]
            count = min(most, 1 + _MOST_VALUES // (longest * width))
            groups, waiting = np.split(waiting, [count])
            rows = np.concatenate([self._rows_by_group[k] for k in groups])
            yield Batch(groups, self.dataset.take(rows).compact(), sizes[groups])


def no_group_fitted(labels: list[Label], faults: dict[int, str]) -> ValueError:
    first = min(faults)
    return ValueError(f"no group could be fitted; the first is {labels[first]!r}: {faults[first]}")


def _as_table(name: str, values: Any) -> Any:
    """A frame or a Series as it is, and anything else as an array."""
    return values if is_frame(values) or is_series(values) else as_array(name, values)


def _without_faulty_rows(table: Table, kept: Mask, task: str | None) -> Table:
    """The `kept` rows. Targets that were text only for a dash in the others become numbers."""
    if not missing_targets(table.y, tuple(DASHES), task)[kept].any():  # or a dash is a class
        table = replace(table, y=with_missing_as_nan(table.y, tuple(DASHES), task))
    return table.take(kept)


def _refuse_second_use(table: Table, of_by: int) -> None:
    """Refuse `groups` or `time` in the column at that position, which no group varies."""
    for option, given in (("groups", table.groups), ("time", table.time)):
        if is_column(given) and labels_in(table.X, given, option)[1] == of_by:
            raise ValueError(
                f"{table.X.columns[of_by]!r} cannot be both by and {option}: all the rows of a "
                "model would have one value of it, so none could be held out"
            )


def _faults(
    table: Table, codes: NDArray[np.intp], task: str | None, missing: MissingValues | None
) -> dict[int, str]:
    """For each group with an unusable target, input or time, the words for one such cell."""
    faults = {}
    for role, column in _checked_columns(table, task):
        column = without_named(column, missing or ())
        unusable, fault = _unusable(column, role)
        rows = np.flatnonzero(unusable)
        groups, first = np.unique(codes[rows], return_index=True)
        rows = rows[first]
        cells = zip(groups.tolist(), table.row_names(rows), column.iloc[rows], strict=True)
        for group, row, cell in cells:
            place = f"row {row}, column {column.name!r} of {role}"
            faults[group] = f"{place}: {fault.format(repr(str(cell)[:60]))}"
    return faults


def _checked_columns(table: Table, task: str | None) -> Iterator[tuple[str, pd.Series[Any]]]:
    """Each column that may hold numbers or dates, after its role: "y", "time" or "X"."""
    import pandas as pd

    if task != "classification":
        yield from (("y", column) for _, column in pd.DataFrame(table.y, copy=False).items())
    if is_column(table.time):
        yield "time", labels_in(table.X, table.time, "time")[0]
    of_groups = None  # the position of their column, which may hold any labels
    if table.groups is not None:
        _, of_groups = labels_in(table.X, table.groups, "groups")
    for j, (_, column) in enumerate(pd.DataFrame(table.X, copy=False).items()):
        if j != of_groups:
            yield "X", column


def _unusable(column: pd.Series[Any], role: str) -> tuple[Mask, str]:
    """For each row, whether its cell cannot be read; and the fault, with ``{}`` for the cell."""
    complete = role != "X"
    if (form := form_of(column)) is None:  # asked first: "9 AM" and "1 PM" are not in two units
        return unusable_cells(column, complete), "{} is not a finite number"
    if role == "y":  # whose dates are labels
        return np.zeros(len(column), bool), NOT_A_DATE
    return read_days(column, form, complete)[1], NOT_A_DATE
