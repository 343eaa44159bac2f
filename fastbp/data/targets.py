"""What a model predicts: numbers or class labels, and how they map to network outputs."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastbp import limits
from fastbp._checks import Floats, check_count, check_length, real_array
from fastbp._frames import as_pandas, by_name, column_names, is_frame, is_series, only_count
from fastbp.data import cells
from fastbp.data.missing import MissingValues
from fastbp.data.notation import PLAIN
from fastbp.files.names import cell_error, factorized, label_text
from fastbp.files.numerals import DASHES
from fastbp.network.activations import OutputName

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Targets:
    """`count` target columns; `flat` if they came as a vector.

    `classes` is None for regression. Two classes share one logistic output, more get a softmax,
    and several columns of 0/1 labels get a logistic output each.
    """

    count: int
    flat: bool = False
    names: tuple[str, ...] | None = None
    classes: NDArray[Any] | None = None

    @classmethod
    def numeric(cls, y: Any) -> Targets:
        """The targets of a regression on `y`."""
        y = as_pandas(y)
        check_length("y", y)
        shape = np.shape(y)
        if len(shape) not in (1, 2) or 0 in shape[1:]:
            raise ValueError(f"y must be a vector or a table of targets, not of shape {shape}")
        names = None
        if is_frame(y):
            names = None if only_count(column_names(y)) and shape[1] == 1 else column_names(y)
        elif is_series(y) and y.name is not None:
            names = (str(y.name),)
        return cls(shape[1] if len(shape) == 2 else 1, len(shape) == 1, names)

    @classmethod
    def labelled(cls, y: Any) -> Targets:
        """The targets of a classification, whose classes are the sorted labels of `y`."""
        layout = cls.numeric(y)
        try:
            classes = np.unique(complete_labels(y))
        except TypeError:
            raise TypeError("the labels must be all numbers or all text, none missing") from None
        if classes.dtype.kind == "O" and not all(isinstance(label, str) for label in classes):
            classes = np.array(classes.tolist())
        if classes.dtype.kind not in "biufU" and not isinstance(classes[0], str):
            raise TypeError(f"the labels must be numbers or text, not {type(classes[0]).__name__}")
        if classes.dtype.kind == "f":
            real_array("the labels", classes)
        if len(classes) < 2:
            raise ValueError("classification needs two classes or more; y has only one class")
        if len(classes) > limits.MAX_CLASSES:
            raise ValueError(f"y has {len(classes)} classes; the limit is {limits.MAX_CLASSES}")
        if layout.count > 1 and classes.tolist() != [0, 1]:
            raise ValueError("classification takes one column of labels, or several of 0 and 1")
        return cls(layout.count, layout.count == 1, layout.names, classes)

    @property
    def output(self) -> OutputName:
        """The activation of the output layer."""
        if self.classes is None:
            return "linear"
        return "logistic" if len(self.classes) == 2 else "softmax"

    @property
    def loss(self) -> str:
        return "squared" if self.classes is None else "cross-entropy"

    @property
    def n_outputs(self) -> int:
        return self.count if self.classes is None or len(self.classes) == 2 else len(self.classes)

    def encode(self, y: Any) -> Floats:
        """The unscaled outputs that the network should give, as ``(rows, n_outputs)``."""
        y = by_name(y, self.names) if self.count > 1 else as_pandas(y)
        if self.numeric(y).count != self.count:
            raise ValueError(f"y has shape {np.shape(y)}, but the model has {self.count} targets")
        if self.classes is None:
            return target_numbers(y).reshape(-1, self.count)
        labels = complete_labels(y)
        check_count("the encoded y", len(labels) * self.n_outputs)
        if not (known := np.isin(labels, self.classes)).all():
            raise ValueError(f"the label {labels[~known].tolist()[0]!r} is not a training class")
        if self.output == "logistic":
            return np.asarray(labels == self.classes[1], np.float64).reshape(-1, self.count)
        return np.asarray(labels.reshape(-1, 1) == self.classes, np.float64)

    def predictions(self, outputs: Floats) -> NDArray[Any]:
        """The values or labels for ``(rows, n_outputs)``, shaped like the training targets."""
        if self.classes is not None:
            return self.classes.take(self.class_indices(outputs))
        return outputs.ravel() if self.flat else outputs

    def probabilities(self, outputs: Floats) -> Floats:
        """A column for each class, or for each of several columns of labels."""
        if self.classes is None:
            raise ValueError("this is a regression model: it has no class probabilities")
        binary = self.flat and len(self.classes) == 2
        return np.hstack([1 - outputs, outputs]) if binary else outputs

    def spread(self, mean: Floats, members: Iterable[Floats], count: int) -> Floats:
        """The standard deviation of the members' outputs, shaped like values or probabilities."""
        if count == 1:
            raise ValueError("a spread needs several members: fit with starts=5 (--starts 5)")
        spread = np.zeros_like(mean)
        for outputs in members:
            spread = np.hypot(spread, outputs - mean)
        spread /= np.sqrt(count - 1)
        if self.classes is None:
            return self.predictions(spread)
        return spread.repeat(2, axis=1) if self.flat and len(self.classes) == 2 else spread

    def class_indices(self, outputs: Floats) -> NDArray[np.intp]:
        """Positions in `classes` of the likeliest labels."""
        if self.output == "softmax":
            return np.asarray(outputs.argmax(axis=-1))
        return ((outputs[..., 0] if self.flat else outputs) > 0.5).astype(np.intp)


def missing_targets(y: Any, missing: MissingValues | None, task: str | None) -> NDArray[np.bool_]:
    """For each row, whether any of its targets is missing. See `with_missing_as_nan`."""
    import pandas as pd

    y = with_missing_as_nan(y, missing, task)
    absent = np.asarray(pd.isna(y))
    return np.asarray(absent.any(axis=tuple(range(1, absent.ndim))))


def with_missing_as_nan(y: Any, missing: MissingValues | None, task: str | None) -> Any:
    """`y` with NaN for blank text, the values named as `missing`, and a "?" among numbers.

    Numbers that were text only because of those cells become numbers. If no cell changes, the
    result is `y` as `as_pandas` gives it. Otherwise it is a Series or a DataFrame.
    """
    import pandas as pd

    y = as_pandas(y)
    check_length("y", y)
    if np.ma.is_masked(y):
        y = np.where(y.mask, np.nan, y.data if y.dtype.kind in "biuf" else y.data.astype(object))
    if np.ndim(y) not in (1, 2) or not np.size(y):
        return y  # for `Targets` to refuse
    given = [column for _, column in _as_frame(y).items()]
    cleaned = [_clean_target(column, missing or (), task) for column in given]
    if all(new is old for new, old in zip(cleaned, given, strict=True)):
        return y
    if np.ndim(y) == 1:
        return cleaned[0].rename(getattr(y, "name", None))
    return pd.concat(cleaned, axis=1)


def _clean_target(
    given: pd.Series[Any], missing: MissingValues, task: str | None
) -> pd.Series[Any]:
    """One column of `with_missing_as_nan`; the `given` object itself if no cell changes."""
    column = cells.without_named(given, missing)
    if not cells.may_hold_text(column):
        return column
    absent = np.zeros(len(column), bool)
    if (marked := cells.placeholders(column)).any():
        if task == "regression" or cells.holds_numbers(column):
            # A dash may mean zero, and to skip such rows would bias the model.
            absent = marked & ~column.isin(DASHES).to_numpy()
        else:
            absent[marked] = [not cell.strip() for cell in column[marked]]
            if column.dtype == object:
                absent |= (column == "nan").to_numpy()  # among text, NumPy makes NaN that
    if task != "classification":
        absent |= cells.named_amounts(column, missing)
    column = column.mask(absent) if absent.any() else column
    if column is given or cells.is_declared_categorical(column):
        return column
    return _as_plain_numbers(column)


def _as_plain_numbers(column: pd.Series[Any]) -> pd.Series[Any]:
    """Text such as "7" and "7.5" as numbers, where every cell is then written the same."""
    import pandas as pd

    codes, distinct = factorized(column)
    try:
        values = [float(cell) for cell in distinct]
    except (TypeError, ValueError):
        return column
    spelt = zip(map(str, distinct), values, strict=True)
    if not all(text.strip() in (str(value), label_text(value)) for text, value in spelt):
        return column
    whole = all(value.is_integer() for value in values)
    typed = np.array([*(map(int, values) if whole else values), np.nan], object if whole else float)
    return pd.Series(typed[codes], column.index, name=column.name)


def _as_frame(y: Any) -> pd.DataFrame:
    """Any vector or table of targets as a DataFrame. An array's text stays as Python's strings."""
    import pandas as pd

    if is_frame(y):
        return y
    if is_series(y):
        return y.to_frame()
    array = np.asarray(y)
    return pd.DataFrame(array, dtype=object if array.dtype.kind in "OU" else None, copy=False)


def _has_text(y: Any) -> bool:
    """Whether `y`, which is no pandas object, is a vector or a table with text in it."""
    if hasattr(y, "toarray") or np.ndim(y) not in (1, 2):
        return False
    array = np.asarray(y)
    if array.dtype.kind == "O":
        return any(isinstance(cell, str) for cell in array.flat)
    return array.dtype.kind == "U"


def is_written_as_labels(y: Any) -> bool:
    """Whether the type of `y` shows labels: booleans, categories, or text.

    Text that is all numbers or amounts, such as "7" or "10 mg", must also have few levels.
    """
    y = as_pandas(y)
    if is_frame(y) or is_series(y) or _has_text(y):
        for _, column in _as_frame(y).items():
            if cells.is_text(column):
                return True
            if cells.may_hold_text(column) and all(isinstance(cell, str) for cell in column):
                levels = column.value_counts().to_numpy()
                if cells.has_few_levels(levels) and not cells.placeholders(column).any():
                    return True
    return np.asarray(y).dtype.kind == "b"


def target_numbers(y: Any) -> Floats:
    """The targets as finite numbers, in any unit that their text has. A missing one is refused."""
    y = as_pandas(y)
    if not (is_frame(y) or is_series(y) or _has_text(y)):
        return real_array("y", y)
    frame = _as_frame(y)
    if not any(cells.may_hold_text(column) for _, column in frame.items()):
        return cells.numeric_matrix(frame)
    return np.column_stack([_column_numbers(column) for _, column in frame.items()])


def _column_numbers(column: pd.Series[Any]) -> Floats:
    if (marked := cells.placeholders(column)).any():
        fault = "{} is text among numbers; if it is a missing value, name it (missing=, --missing)"
        raise cell_error(column, marked, fault)
    return cells.numbers(column, notation=cells.notation_of(column) or PLAIN)


def complete_labels(y: Any) -> NDArray[Any]:
    """The labels as an array, in which 1, 2 and "3+" are all text. A missing one is refused."""
    y = as_pandas(y)
    y = y.to_frame() if is_series(y) else y
    if is_frame(y):
        for _, column in y.items():
            if cells.may_hold_text(column):
                factorized(column)  # which refuses lists
            cells.require_complete(column)
    labels = np.asarray(y)
    if labels.dtype.kind in "OU":  # among text, NumPy turns NaN into "nan"
        import pandas as pd

        missing = np.argwhere(pd.isna(labels) if labels.dtype.kind == "O" else labels == "nan")
        if len(missing):
            raise ValueError(f"the label of row {missing[0, 0]} is missing (None or NaN)")
        if pd.api.types.infer_dtype(labels.ravel()).startswith("mixed") and _has_text(labels):
            return np.asarray(np.frompyfunc(label_text, 1, 1)(labels))
    return labels
