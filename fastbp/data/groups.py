"""The labels that divide a table into groups, and what is known of each group."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastbp._checks import Floats
from fastbp._frames import as_pandas, column_names, is_frame, is_series
from fastbp.data.cells import require_complete, without_named
from fastbp.data.missing import MissingValues
from fastbp.files.names import cell_error, factorized, find_columns, finder, label_text, listing

if TYPE_CHECKING:
    import pandas as pd

Label: TypeAlias = str | int | float
# For the models of groups: the position of each row's model.
Which: TypeAlias = NDArray[np.int64] | None


def labels_in(X: Any, by: Any, option: str = "by") -> tuple[pd.Series[Any], int | None]:
    """Each row's label, and the position in `X` of the column that `by` names, if it names one."""
    import pandas as pd

    position = None
    by = as_pandas(by)
    if by is None:
        raise ValueError("give by=, the name of a column or a label for each row")
    if is_series(by) and is_frame(X) and by.name in X.columns and by.equals(X[by.name]):
        by = by.name
    if np.ndim(by) == 0:
        if not is_frame(X):
            raise ValueError(f"X has no column named {by!r}: give {option}= a label for each row")
        (position,) = find_columns([str(by)], column_names(X))
        by = X.iloc[:, position]
    rows = X.shape[0] if hasattr(X, "shape") else len(X)
    if np.shape(by) != (rows,):
        raise ValueError(
            f"{option} must name one column, or hold a label for each of the {rows} rows"
        )
    labels = by if is_series(by) else pd.Series(by, name=option, copy=False)
    if labels.dtype == object:
        factorized(labels)  # which refuses lists
    require_complete(labels)
    return labels, position


def refuse_missing_labels(labels: pd.Series[Any], missing: MissingValues | None) -> None:
    """Refuse a label that is named as `missing`, as `labels_in` does an empty one."""
    if (named := without_named(labels, missing or ()).isna()).any():
        fault = "{} is named as a missing value, but a row's group or time must be known"
        raise cell_error(labels, named, fault)


def plain_label(value: Any) -> Label:
    """Numbers and text stay as they are. Anything else, such as a date, becomes its text."""
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]").item()
    if isinstance(value, datetime):
        return _text(value)
    value = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
    return value if type(value) in (str, int, float, bool) else label_text(value)


def _text(label: Any) -> str:
    """A label as text. A date has no midnight, which only some kinds of file write out."""
    return label_text(label).removesuffix(" 00:00:00")


@dataclass(frozen=True, eq=False)
class Groups:
    """The groups that were fitted, and for each its count of rows, its penalty and its score.

    `labels` leaves out the groups that failed; `failures` gives their causes.
    """

    column: str | None
    labels: list[Label]
    failures: dict[Label, str]
    rows: NDArray[np.int64]
    penalties: Floats
    scores: Floats

    def __post_init__(self) -> None:
        shapes = {self.rows.shape, self.penalties.shape, self.scores.shape}
        if shapes != {(len(self._exact),)} or len(self._exact) != len(self.labels):
            raise ValueError("the labels must differ, and there must be figures for each")

    @cached_property
    def _exact(self) -> dict[Label, int]:
        return {label: k for k, label in enumerate(self.labels)}

    @cached_property
    def _index(self) -> Any:
        import pandas as pd

        return pd.Index(self.labels)

    @cached_property
    def _by_text(self) -> Callable[[str], int]:
        return finder([_text(label) for label in (*self.labels, *self.failures)])

    def position(self, label: Any) -> int:
        """A label's position in `labels`: -1 if it is unknown, and past the end if it failed.

        7 and "7" are one label.
        """
        plain = plain_label(label)
        if plain in self._exact:
            return self._exact[plain]
        return self._by_text(_text(plain))

    def why_absent(self, label: Any) -> str:
        """The end of a sentence that says why a label has no model."""
        if (position := self.position(label)) < 0:
            return f"is not one of the fitted groups, {listing(self.labels, 4)}"
        return f"has no model: {list(self.failures.values())[position - len(self.labels)]}"

    def positions(self, labels: pd.Series[Any]) -> NDArray[np.int64]:
        """The `position` of each row's label. An error names any row that has no model."""
        if labels.dtype.kind in "iuf":
            direct = self._index.get_indexer(labels)
            if direct.min(initial=0) >= 0:
                return np.asarray(direct, np.int64)
        codes, distinct = factorized(labels)
        values = distinct.tolist()
        exact = self._exact
        found = np.array([exact[v] if v in exact else self.position(v) for v in values], np.int64)
        if (absent := (found < 0) | (found >= len(self.labels))).any():
            cause = self.why_absent(values[absent.argmax()]).replace("{", "{{").replace("}", "}}")
            raise cell_error(labels, absent[codes], "the label {} " + cause)
        return np.asarray(found[codes])
