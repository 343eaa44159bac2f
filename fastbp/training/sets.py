"""Many sets of rows, stored end to end."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastbp import _checks, limits
from fastbp._checks import Floats
from fastbp.engine.records import Sets
from fastbp.network.rows import (
    Rows,
    as_array_or_frame,
    as_matrix,
    check_magnitude,
    check_reachable,
    in_column_order,
)
from fastbp.training.options import TrainingOptions

Indices: TypeAlias = NDArray[np.int64]

X, Y, WEIGHT, LENGTH = range(4)  # the columns of `Sets.spans`


class _Ragged(NamedTuple):
    """One of the arrays of all the sets. A lone set may serve them all."""

    values: Floats  # (all rows, columns)
    starts: Indices  # (sets,)
    lengths: Indices  # (sets,)


def check_sets(
    options: TrainingOptions, prefix: str, inputs: Any, targets: Any, weight: Any = None
) -> Sets:
    """Read-only copies of a user's arrays, in which one that all sets share stands once.

    `prefix` goes before the arrays' names in messages.
    """
    network = options.network
    inputs = _ragged(f"{prefix}X", inputs, network.n_inputs)
    targets = _ragged(f"{prefix}y", targets, network.n_outputs)
    lengths = targets.lengths
    if weight is None:
        weight = _Ragged(np.ones((lengths.max(), 1)), np.zeros_like(lengths), lengths)
    else:
        weight = _ragged(f"{prefix}sample_weight", weight, 1)
    parts = {"X": inputs, "y": targets, "sample_weight": weight}
    _check_sizes_agree(prefix, parts)
    for name, part in parts.items():
        check_magnitude(prefix + name, part.values, options.dtype)
    check_reachable(f"{prefix}y", targets.values, network.output)
    if weight.values.min() < 0:
        raise ValueError(f"{prefix}sample_weight is negative somewhere")
    columns = np.broadcast_arrays(inputs.starts, targets.starts, weight.starts, lengths)
    sets = Sets(inputs.values, targets.values, weight.values.ravel(), np.column_stack(columns))
    if not (used := rows_in_use(sets)).all():
        raise ValueError(f"{prefix}sample_weight is zero for every row of set {used.argmin()}")
    return sets


def _check_sizes_agree(prefix: str, parts: dict[str, _Ragged]) -> None:
    """Raise unless the arrays have as many sets as one another, and each set as many rows."""
    counts = {name: len(part.lengths) for name, part in parts.items()}
    fullest = max(("y", *parts), key=counts.__getitem__)
    for name, count in counts.items():
        if count not in (1, counts[fullest]):
            raise ValueError(f"{prefix}{name} has {count} sets but {fullest} has {counts[fullest]}")
    for name, part in parts.items():
        found, expected = np.broadcast_arrays(part.lengths, parts["y"].lengths)
        if (found != expected).any():
            k = np.argmax(found != expected)
            raise ValueError(
                f"set {k} has {found[k]} rows of {prefix}{name} but {expected[k]} of y"
            )


def in_order_of_first(training: Any, values: Any) -> Any:
    """A named table, or a list of them, with the columns of the first training set."""
    first = training[0] if isinstance(training, list | tuple) and training else training
    if isinstance(values, list | tuple):
        return [in_column_order(first, part) for part in values]
    return in_column_order(first, values)


def _ragged(name: str, values: Any, columns: int) -> _Ragged:
    """A read-only copy of a list of tables, of one table, or of a (sets, rows, columns) array."""
    values = as_array_or_frame(values)
    row_shapes = (), (columns,)
    is_list = isinstance(values, list | tuple) and len(values) > 0
    if is_list and any(np.shape(part) not in row_shapes for part in values):
        ragged = _of_tables(name, values, columns)
    elif np.shape(values)[1:] in row_shapes:
        ragged = _of_one_table(name, values, columns)
    else:
        ragged = _of_array(name, values, columns)
    if not ragged.lengths.all():
        raise ValueError(f"set {ragged.lengths.argmin()} of {name} has no rows")
    ragged.values.flags.writeable = False
    return ragged


def _of_tables(name: str, tables: Sequence[Any], columns: int) -> _Ragged:
    matrices = [
        as_matrix(f"{name}[{k}]", in_column_order(tables[0], table), columns, "shape")
        for k, table in enumerate(tables)
    ]
    lengths = np.array(list(map(len, matrices)), np.int64)
    return _Ragged(np.concatenate(matrices), _starts(lengths), lengths)


def _of_one_table(name: str, table: Any, columns: int) -> _Ragged:
    matrix = as_matrix(name, table, columns, "shape").copy()
    return _Ragged(matrix, np.zeros(1, np.int64), np.array([len(matrix)], np.int64))


def _of_array(name: str, array: Any, columns: int) -> _Ragged:
    shape = np.shape(array)
    one_column = len(shape) == 2 and columns == 1
    if shape[2:] != (columns,) and not one_column:
        raise ValueError(
            f"{name} must be (sets, rows, {columns}) or a list of arrays, not of shape {shape}"
        )
    count = _checks.whole_number("the number of sets", shape[0], 1, limits.MAX_TRIALS)
    lengths = np.full(count, shape[1], np.int64)
    shared = isinstance(array, np.ndarray) and array.strides[0] == 0  # by np.broadcast_to
    values = _checks.real_array(name, array[:1] if shared else array)
    starts = np.zeros_like(lengths) if shared else _starts(lengths)
    return _Ragged(values.reshape(-1, columns).copy(), starts, lengths)


def _starts(lengths: Indices) -> Indices:
    """Where each run of these lengths begins, when they lie end to end."""
    return np.asarray(lengths.cumsum() - lengths)


def end_to_end(rows: Sequence[Rows], lengths: Indices) -> Sets:
    """Sets of these `lengths`, cut from the rows in their order. Nothing is checked."""
    starts = _starts(lengths)
    inputs, targets, weight = map(np.concatenate, zip(*rows, strict=True))
    return Sets(inputs, targets, weight, np.column_stack([starts, starts, starts, lengths]))


def repeated(sets: Sets, count: int) -> Sets:
    """A lone set as `count` of them; several sets as they are."""
    return sets._replace(spans=sets.spans.repeat(count, axis=0)) if len(sets.spans) == 1 else sets


def one_set(sets: Sets, k: int) -> Rows:
    """Views of the rows of set k."""
    x_start, y_start, weight_start, length = sets.spans[k].tolist()
    return Rows(
        sets.X[x_start : x_start + length],
        sets.y[y_start : y_start + length],
        sets.weight[weight_start : weight_start + length],
    )


def rows_in_use(sets: Sets) -> Indices:
    """How many rows of each set have a weight above 0: (sets,)."""
    used_before = np.concatenate([[0], np.cumsum(sets.weight > 0, dtype=np.int64)])
    starts = sets.spans[:, WEIGHT]
    return np.asarray(used_before[starts + sets.spans[:, LENGTH]] - used_before[starts])


def _row_numbers(sets: Sets, array: int) -> Indices:
    """The rows of each set in turn, as positions in the array X, Y or WEIGHT."""
    lengths = sets.spans[:, LENGTH]
    shifts = sets.spans[:, array] - _starts(lengths)
    return np.asarray(np.repeat(shifts, lengths) + np.arange(lengths.sum()))


def taken(sets: Sets, chosen: Indices) -> Sets:
    """Those sets alone, with no rows of the others."""
    sets = sets._replace(spans=sets.spans[chosen])
    lengths = sets.spans[:, LENGTH]
    spans = sets.spans.copy()
    arrays = []
    for column, array in ((X, sets.X), (Y, sets.y), (WEIGHT, sets.weight)):
        if spans[:, column].any():
            arrays.append(array[_row_numbers(sets, column)])
            spans[:, column] = _starts(lengths)
        else:  # all the sets share its first rows
            arrays.append(array[: lengths.max()])
    return Sets(arrays[X], arrays[Y], arrays[WEIGHT], spans)


def split(sets: Sets, held_out: Callable[[int], NDArray[np.bool_]]) -> tuple[Sets, Sets]:
    """The sets without some rows of each, and those rows alone. Only their weights are copied.

    `held_out` is given a set's count of rows in use, and says of each whether it is held out.
    """
    weight = sets.weight[_row_numbers(sets, WEIGHT)]
    counts = rows_in_use(sets).tolist()
    patterns = {count: held_out(count) for count in set(counts)}
    held = np.zeros(len(weight), bool)
    held[weight > 0] = np.concatenate([patterns[count] for count in counts])
    spans = sets.spans.copy()
    spans[:, WEIGHT] = _starts(spans[:, LENGTH])
    return Sets(sets.X, sets.y, weight * ~held, spans), Sets(sets.X, sets.y, weight * held, spans)


def total_weights(sets: Sets) -> Floats:
    """The sum of each set's row weights: (sets,)."""
    return np.add.reduceat(sets.weight[_row_numbers(sets, WEIGHT)], _starts(sets.spans[:, LENGTH]))


def as_arrays(sets: Sets) -> Rows:
    """The rows in use of sets that all have as many, with a first axis for the sets."""
    used = sets.weight[_row_numbers(sets, WEIGHT)] > 0
    count = len(sets.spans)
    inputs, targets, weight = (
        array[_row_numbers(sets, column)[used].reshape(count, -1)]
        for column, array in ((X, sets.X), (Y, sets.y), (WEIGHT, sets.weight))
    )
    return Rows(inputs, targets, weight)


def uneven_set(sets: Sets) -> int:
    """The first set whose rows in use weigh unequally, or 0 if there is none."""
    if np.ptp(sets.weight[sets.weight > 0]) == 0:
        return 0
    weights = sets.weight[_row_numbers(sets, WEIGHT)]
    weights = weights[weights > 0]
    starts = _starts(rows_in_use(sets))
    lightest = np.minimum.reduceat(weights, starts)
    return int(np.argmax(lightest < np.maximum.reduceat(weights, starts)))
