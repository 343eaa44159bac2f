"""Input columns: matching them by name, and turning their cells into numbers."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastbp import limits
from fastbp._checks import Floats, check_count, check_length, real_array
from fastbp.files.names import cell_error, find_columns, finder, label_text, listing
from fastbp.model.frames import as_pandas, by_name, column_names, is_frame

if TYPE_CHECKING:
    import pandas as pd

_Table = TypeVar("_Table", "pd.DataFrame", NDArray[Any])

# A text column with more values than this must repeat them, or it is taken for an identifier.
_FEW_CATEGORIES = 20
# Such as "(3.5)", "3-", "$3", "3%" and "3.5 kg", which as categories would lose their order.
_DRESSED_NUMBER = r"[-($€£ ]*[0-9][0-9.,]*[-)%$€£ ]*|-?[0-9]+[.,][0-9]+ ?[^0-9]+"


@dataclass(frozen=True)
class Columns:
    """The columns a model reads. A text column becomes one 0/1 input for each category."""

    count: int
    names: tuple[str, ...] | None = None
    categories: Mapping[int, tuple[str, ...]] = field(default_factory=dict)

    @classmethod
    def of(cls, X: Any) -> Columns:
        """Describe a named table, a matrix, or a vector (one column)."""
        X = as_pandas(X)
        if not is_frame(X):
            check_length("X", X)
            shape = np.shape(X)
            if len(shape) not in (1, 2):
                raise ValueError(f"X must be a table of rows and columns, not of shape {shape}")
            return cls(shape[1] if len(shape) == 2 else 1)
        names = column_names(X)
        find_columns(names, names)
        found = {j: categories_of(column) for j, (_, column) in enumerate(X.items())}
        return cls(X.shape[1], names, {j: values for j, values in found.items() if values})

    @property
    def n_inputs(self) -> int:
        return self.count + sum(len(values) - 1 for values in self.categories.values())

    def encode(self, X: Any) -> Floats:
        """Return the network's inputs for the rows of `X`, unscaled."""
        X = by_name(X, self.names)
        if not is_frame(X):
            if not self.categories:
                return self._checked(real_array("X", dense(X)))
            import pandas as pd

            X = pd.DataFrame(self._checked(np.asarray(X, dtype=object)), columns=self.names)
        self._checked(X)
        check_count("the encoded X", len(X) * self.n_inputs)
        if not self.categories:
            return numeric_matrix(X)
        blocks = [
            _one_hot(column, self.categories[j]) if j in self.categories else numbers(column)
            for j, (_, column) in enumerate(X.items())
        ]
        return np.ascontiguousarray(np.column_stack(blocks), dtype=np.float64)

    def _checked(self, X: _Table) -> _Table:
        if isinstance(X, np.ndarray) and X.ndim == 1 and self.count in (1, len(X)):
            return X.reshape(-1, self.count)
        if X.ndim != 2 or X.shape[1] != self.count:
            raise ValueError(f"X has shape {X.shape}, but the model reads {self.count} columns")
        return X


def require_complete(column: pd.Series[Any]) -> None:
    if (missing := column.isna()).any():
        raise cell_error(column, missing, "the value is missing (empty or NaN)")


def unusable_cells(column: pd.Series[Any], any_text: bool = False) -> NDArray[np.bool_]:
    """The cells that are missing or infinite, or else text in a column of numbers."""
    missing = column.isna().to_numpy()
    if any_text or column.dtype.name == "category" or column.dtype.kind not in "fOSU":
        return missing
    values = _parsed(column)
    if (np.isnan(values) & ~missing).sum() > (~missing).sum() / 2:
        return missing
    return np.asarray(~np.isfinite(values))


def numbers(column: pd.Series[Any]) -> Floats:
    """A column as finite numbers, or an error that names the row."""
    require_complete(column)
    if column.dtype.kind not in "biufOSU":
        raise TypeError(f"column {column.name!r} holds {column.dtype}: convert it to real numbers")
    values = _parsed(column)
    if np.isnan(values).all():  # a file holds booleans as words
        values = _parsed(column.astype(str).str.lower().map({"false": 0.0, "true": 1.0}))
    if not (finite := np.isfinite(values)).all():
        raise cell_error(column, ~finite, "{} is not a finite number")
    return values


def numeric_matrix(frame: pd.DataFrame) -> Floats:
    """A table as a matrix of finite numbers, or an error that names the row and column."""
    if all(dtype.kind in "biuf" for dtype in frame.dtypes):
        matrix = np.ascontiguousarray(frame.to_numpy(np.float64, na_value=np.nan))
        if np.isfinite(matrix).all():
            return matrix
    return np.column_stack([numbers(column) for _, column in frame.items()])


def _is_text(column: pd.Series[Any]) -> bool:
    """Whether a column names categories. Numbers with some text among them are refused."""
    if column.dtype.name == "category":
        return True
    if column.dtype.kind not in "OSU":
        return False
    require_complete(column)
    text = np.isnan(_parsed(column))
    if 0 < text.sum() <= len(column) / 2:
        fault = "{} is text among numbers; correct it, or declare the column categorical"
        raise cell_error(column, text, fault)
    if (
        text.any()
        and (dressed := text & column.astype(str).str.fullmatch(_DRESSED_NUMBER)).mean() > 0.5
    ):
        fault = "{} is not a plain number; correct it, or declare the column categorical"
        raise cell_error(column, dressed, fault)
    return bool(text.any())


def dense(X: Any) -> Any:
    if hasattr(X, "toarray"):
        check_count("the sparse X", math.prod(X.shape))
        return X.toarray()
    return X


def _parsed(column: pd.Series[Any]) -> Floats:
    import pandas as pd

    if column.dtype.kind not in "biuf":
        try:
            column = column.astype(np.float64)
        except (TypeError, ValueError):
            column = pd.to_numeric(column.astype(str), errors="coerce")
    return column.to_numpy(np.float64, na_value=np.nan)


def _category_names(column: pd.Series[Any]) -> tuple[NDArray[np.intp], list[str]]:
    """Each cell's position in a list of the distinct values as text, in which 2.0 is "2"."""
    require_complete(column)
    codes, values = column.factorize()
    return codes, list(map(label_text, values.tolist()))


def categories_of(column: pd.Series[Any]) -> tuple[str, ...]:
    """The sorted values of a text column; none for numbers."""
    if not _is_text(column):
        return ()
    values = sorted(set(_category_names(column)[1]))
    unrepeated = len(values) > max(_FEW_CATEGORIES, len(column) / 2)
    if len(values) > limits.MAX_CATEGORIES or (unrepeated and column.dtype.name != "category"):
        raise ValueError(
            f"column {column.name!r} holds {len(values)} different texts in {len(column)} rows "
            f"({listing(values, 3)}), too many for categories: leave it out, or make it numeric"
        )
    return tuple(values)


def _one_hot(column: pd.Series[Any], categories: tuple[str, ...]) -> NDArray[np.bool_]:
    codes, values = _category_names(column)
    found = np.array(list(map(finder(categories), values)), np.intp)[codes]
    if (found < 0).any():
        raise cell_error(column, found < 0, "the category {} was not in the training data")
    return np.asarray(found[:, None] == np.arange(len(categories)))
