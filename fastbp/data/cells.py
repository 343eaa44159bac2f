"""Whether a column holds numbers, and its cells as numbers."""

from __future__ import annotations

import math
import re
from collections import Counter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastbp._checks import Floats, check_count
from fastbp.data.identifiers import FEW_CATEGORIES
from fastbp.data.missing import MissingValues
from fastbp.data.notation import (
    DURATION,
    LONGEST_CELL,
    NO_UNIT,
    PLAIN,
    Notation,
    is_duration,
    split_amount,
)
from fastbp.files.names import cell_error, factorized, fold
from fastbp.files.numerals import (
    STATED_DECIMAL,
    USUAL_DECIMAL,
    DecimalEvidence,
    is_placeholder,
    is_zero_padded,
)

if TYPE_CHECKING:
    import pandas as pd

Mask = NDArray[np.bool_]

# Text among a few levels of numbers is a level too, as "3+" is, if it has this many rows.
_ROWS_OF_A_LEVEL = 3
# Numbers that are written as codes name things if they have this many rows each, on average.
_ROWS_OF_A_CODE = 5
# Text among numbers shows them to be codes if it has a new value in this share of the rows.
_SHARE_OF_CODES = 0.05
# Numbers before more words than this, as in addresses, are not amounts in mixed units.
_MOST_UNITS = 6
_SAMPLE_CELLS = 200  # of text, among which amounts are first looked for

# What surrounds a number in "<950", "about 950", "950+" and "(950)", and the end of "950-990".
_QUALIFIER = re.compile(
    r"^(?:[<>≤≥=~≈±( ]+|(?i:approx|about|circa|ca|under|over|less than|more than)\.? )|[-+*) ]+$"
)
_RANGE = re.compile(r"[0-9][0-9.,]* ?(?:-|–|to) ?[0-9][0-9.,]*")
# Such as the seat 12C. K and M stand for thousands and millions.
_LETTERED_CODE = re.compile(r"[0-9]+[A-JLN-Z]")


class _Distinct(NamedTuple):
    """A column's distinct cells. Each array but `codes` has an item for each of them."""

    codes: NDArray[np.intp]  # each row's position among the `cells`, or -1 for NaN
    cells: NDArray[Any]
    rows: NDArray[np.intp]
    values: Floats  # NaN but for plain numbers
    placeholder: Mask

    @classmethod
    def of(cls, column: pd.Series[Any], underscores: bool = False) -> _Distinct:
        """With `underscores`, "1_11" is 111, as in Python."""
        codes, distinct = factorized(column)
        cells = np.asarray(distinct, object)
        placeholder = np.fromiter(map(is_placeholder, cells), bool, len(cells))
        values = np.full(len(cells), np.nan)
        values[~placeholder] = _plain_numbers(cells[~placeholder], underscores)
        rows = np.bincount(codes + 1, minlength=len(cells) + 1)[1:]
        return cls(codes, cells, rows, values, placeholder)

    @property
    def text(self) -> Mask:
        """The cells that are neither plain numbers nor placeholders."""
        return np.isnan(self.values) & ~self.placeholder

    def by_row(self, items: NDArray[Any], for_nan: Any) -> NDArray[Any]:
        """For each row, its cell's item."""
        return np.append(items, for_nan)[self.codes]


def _plain_numbers(cells: NDArray[Any], underscores: bool) -> Floats:
    """Each object as `float` reads it, or NaN."""
    import pandas as pd

    try:
        values = cells.astype(np.float64)
    except (TypeError, ValueError):
        texts = pd.Series(cells, dtype=object).astype(str)
        readable = pd.to_numeric(texts, errors="coerce").notna().to_numpy()
        values = np.full(len(cells), np.nan)
        values[readable] = cells[readable].astype(np.float64)  # pandas may round the last bit
    if not underscores:
        values[[isinstance(cell, str) and "_" in cell for cell in cells]] = np.nan
    return values


def may_hold_text(column: pd.Series[Any]) -> bool:
    return column.dtype.kind in "OSU"


def is_declared_categorical(column: pd.Series[Any]) -> bool:
    return column.dtype.name == "category"


def require_complete(column: pd.Series[Any]) -> None:
    if (missing := column.isna()).any():
        raise cell_error(column, missing, "the value is missing (empty or NaN)")


def named_numbers(missing: MissingValues) -> list[float]:
    """The numbers that a user has named as missing, and what float32 makes of one like −999.9."""
    exact = [value for value in missing if not isinstance(value, str)]
    rounded = [float(np.float32(value)) for value in exact if value % 1 > 0]
    return sorted({*exact, *rounded})


def without_named(column: pd.Series[Any], missing: MissingValues) -> pd.Series[Any]:
    """The column with NaN for the named values. Text matches in any letter case or spacing."""
    if not missing:
        return column
    if column.dtype.kind in "biuf":
        named = np.isin(column.to_numpy(np.float64, na_value=np.nan), named_numbers(missing))
        if column.dtype.kind in "iu" and named.any():
            column = column.convert_dtypes()  # as floats, long identifiers would lose digits
    else:
        distinct = _Distinct.of(column.astype(object))
        texts = {fold(value) for value in missing if isinstance(value, str)}
        spelt = [fold(str(cell).removesuffix(" 00:00:00")) in texts for cell in distinct.cells]
        found = np.array(spelt, bool) | np.isin(distinct.values, named_numbers(missing))
        named = distinct.by_row(found, False)
    return column.mask(named) if named.any() else column


def named_amounts(column: pd.Series[Any], missing: MissingValues) -> Mask:
    """For each row of text, whether it writes a named number as "-999 kg" or "-999,0" does."""
    notation = _classify(column)[0] if named_numbers(missing) else None
    if notation is None:
        return np.zeros(len(column), bool)
    distinct = _Distinct.of(column)
    return distinct.by_row(np.isin(_read(distinct, notation), named_numbers(missing)), False)


def placeholders(column: pd.Series[Any]) -> Mask:
    """For each row, whether its cell is text such as "?" or "#DIV/0!"."""
    if not may_hold_text(column):
        return np.zeros(len(column), bool)
    codes, distinct = factorized(column)
    return np.array([*map(is_placeholder, distinct.tolist()), False])[codes]


def numbers(
    column: pd.Series[Any],
    complete: bool = True,
    notation: Notation = PLAIN,
    underscores: bool = False,
) -> Floats:
    """A column as finite numbers or, unless it must be `complete`, NaN. An error names the row.

    Durations are in seconds. A placeholder is NaN. With `underscores`, "1_11" is 111.
    """
    if column.dtype.kind == "m" and notation.unit in (NO_UNIT, DURATION):
        column = column.dt.total_seconds()
    if column.dtype.kind in "biuf":
        values = column.to_numpy(np.float64, na_value=np.nan)
        unreadable = np.isinf(values)
    elif may_hold_text(column):
        distinct = _Distinct.of(column, underscores)
        found = _read(distinct, notation)
        values = distinct.by_row(found, np.nan)
        unreadable = distinct.by_row(~np.isfinite(found) & ~distinct.placeholder, False)
    else:
        raise TypeError(f"column {column.name!r} holds {column.dtype}: convert it to real numbers")
    if complete:
        require_complete(column)
        unreadable = ~np.isfinite(values)
    if unreadable.any():
        like = "" if notation == PLAIN else " written like the others"
        raise cell_error(column, unreadable, "{} is not a finite number" + like)
    return values


def _read(distinct: _Distinct, notation: Notation) -> Floats:
    """The number in each distinct cell, or NaN."""
    values = distinct.values.copy()
    if notation != PLAIN:
        texts = np.array([isinstance(cell, str) for cell in distinct.cells], bool)
        reread = texts | distinct.text
    else:
        reread = distinct.text
    values[reread] = [notation.read(str(cell)) for cell in distinct.cells[reread]]
    if np.isnan(values).all():  # a file holds booleans as words
        words = {"false": 0.0, "true": 1.0}
        values[:] = [words.get(str(cell).lower(), np.nan) for cell in distinct.cells]
    return values


def numeric_matrix(frame: pd.DataFrame, complete: bool = True, underscores: bool = False) -> Floats:
    """The `numbers` of each column, as ``(rows, columns)``."""
    # For a short table, one conversion is quicker than one for each column.
    if all(dtype.kind in "biuf" for dtype in frame.dtypes) and len(frame) < 10_000:
        matrix = np.ascontiguousarray(frame.to_numpy(np.float64, na_value=np.nan))
        if np.isfinite(matrix).all():
            return matrix
    matrix = np.empty(frame.shape)
    for j, (_, column) in enumerate(frame.items()):
        matrix[:, j] = numbers(column, complete, PLAIN, underscores)
    return matrix


def notation_of(column: pd.Series[Any]) -> Notation | None:
    """How a column writes its numbers, or None if it names things.

    Numbers with other text among them, or in several units, are refused by cell.
    """
    notation, stray = _classify(column)
    if stray.any():
        fault = (
            "{} is text among numbers, or in another unit; correct it, name it as a missing value "
            "(missing=, --missing), or declare the column categorical"
        )
        raise cell_error(column, stray, fault)
    return notation


def is_text(column: pd.Series[Any]) -> bool:
    """Whether a column names things. It refuses what `notation_of` refuses."""
    return notation_of(column) is None


def holds_numbers(column: pd.Series[Any]) -> bool:
    """Whether a column is of numbers or of codes in digits, even with stray text among them."""
    distinct = _Distinct.of(column)
    all_digits = not distinct.text.any() and not distinct.placeholder.all()
    return all_digits or _classify(column)[0] is not None


def unusable_cells(column: pd.Series[Any], complete: bool) -> Mask:
    """For each row, whether its cell is infinite, or stray text in a column of numbers.

    If the column must be `complete`, a placeholder is stray text too.
    """
    if column.dtype.kind == "f":
        return np.isinf(column.to_numpy(np.float64, na_value=np.nan))
    notation, stray = _classify(column)
    if notation is None or not may_hold_text(column):
        return stray
    distinct = _Distinct.of(column)
    unusable = np.isinf(distinct.values) | (distinct.placeholder & complete)
    return np.asarray(stray | distinct.by_row(unusable, False))


def _classify(column: pd.Series[Any]) -> tuple[Notation | None, Mask]:
    """The column's notation, or None if it names things; and the rows that do not keep to it."""
    no_rows = np.zeros(len(column), bool)
    if is_declared_categorical(column):
        return None, no_rows
    if not may_hold_text(column):
        return Notation(DURATION) if column.dtype.kind == "m" else PLAIN, no_rows
    distinct = _Distinct.of(column)
    present = ~distinct.placeholder
    cells = distinct.cells[present]
    rows = distinct.rows[present]
    if distinct.placeholder.any() and not present.any():
        return None, no_rows
    if _is_mostly_words(distinct):
        return None, no_rows
    if not distinct.text.any():
        if _written_as_codes(cells, distinct.values[present], rows):
            return None, no_rows
        if not column.attrs.keys() & {STATED_DECIMAL, USUAL_DECIMAL}:
            return PLAIN, no_rows

    amounts = [
        split_amount(str(cell)) if is_text or isinstance(cell, str) else (NO_UNIT, "0")
        for cell, is_text in zip(cells, distinct.text[present], strict=True)
    ]
    units = np.array([unit for unit, _ in amounts], object)
    units[~distinct.text[present]] = NO_UNIT
    if len(set(units)) == 1 and units[0] is not None:
        return Notation(units[0], _decimal_mark(column, [text for _, text in amounts])), no_rows
    if all(is_duration(str(cell)) for cell in cells):
        return Notation(DURATION), no_rows
    if _names_things(cells, units == NO_UNIT, rows):
        return None, no_rows

    units[[is_duration(str(cell)) and ":" in str(cell) for cell in cells]] = DURATION
    rows_by_unit = Counter[str]()
    for unit, count in zip(units, rows, strict=True):
        if unit is not None:
            rows_by_unit[unit] += count
    commonest = max(sorted(rows_by_unit), key=rows_by_unit.__getitem__, default=NO_UNIT)
    stray = np.zeros(len(present), bool)
    stray[present] = units != commonest
    return Notation(commonest), distinct.by_row(stray, False)


def _is_mostly_words(distinct: _Distinct) -> bool:
    """Whether most rows are text, and a sample of it has no amount. It spares a full search."""
    text = distinct.text
    if 2 * distinct.rows[text].sum() <= distinct.rows[~distinct.placeholder].sum():
        return False
    sample = map(str, distinct.cells[text][:: 1 + text.sum() // _SAMPLE_CELLS])
    return not any(split_amount(cell)[0] or _loose_unit(cell.strip()) for cell in sample)


def _decimal_mark(column: pd.Series[Any], numerals: list[str]) -> str:
    """The mark that was stated for the column's file, or else the one that its numerals show."""
    if stated := column.attrs.get(STATED_DECIMAL):
        return str(stated)
    usual = column.attrs.get(USUAL_DECIMAL, ".")
    return DecimalEvidence(str(column.name), numerals).decimal_mark({usual}, usual) or usual


def has_few_levels(rows: NDArray[np.integer[Any]]) -> bool:
    """Whether values with so many `rows` each are few, and recur."""
    return len(rows) <= min(FEW_CATEGORIES, int(rows.sum()) / 2)


def _written_as_codes(cells: NDArray[Any], values: Floats, rows: NDArray[np.intp]) -> bool:
    """Whether numbers recur, and their text says more than they do: "01", or "1.1" and "1.10"."""
    if has_few_levels(rows):
        fractions = values[np.isfinite(values) & (values != np.floor(values))]
        spellings = {str(cell).strip() for cell in cells[np.isin(values, fractions)]}
        return any(map(is_zero_padded, cells)) or len(spellings) > len(set(fractions))
    return rows.sum() >= _ROWS_OF_A_CODE * len(rows) and any(map(is_zero_padded, cells))


def _names_things(cells: NDArray[Any], numeric: Mask, rows: NDArray[np.intp]) -> bool:
    """Whether distinct `cells`, not all `numeric`, are categories rather than faulty numbers."""
    texts = [str(cell).strip() for cell in cells[~numeric]]
    text_rows = rows[~numeric]
    if rows[numeric].sum() >= text_rows.sum():
        is_level = len(cells) <= FEW_CATEGORIES and text_rows.max() >= _ROWS_OF_A_LEVEL
        codes = sum(_loose_unit(text) is None and not _RANGE.fullmatch(text) for text in texts)
        many_codes = codes > max(FEW_CATEGORIES, _SHARE_OF_CODES * rows.sum())
        return bool(is_level or many_codes or (codes and any(map(is_zero_padded, cells))))
    if has_few_levels(rows):
        return True
    units = [_loose_unit(text) for text in texts]
    amount_rows = text_rows[[unit is not None for unit in units]].sum()
    return bool(amount_rows <= text_rows.sum() / 2 or len(set(units) - {None}) > _MOST_UNITS)


def _loose_unit(text: str) -> str | None:
    """The unit of an amount that may be qualified, as "<950 kg" is; None for any other text."""
    if len(text) > LONGEST_CELL or _LETTERED_CODE.fullmatch(text):
        return None
    unit = split_amount(_QUALIFIER.sub("", text))[0]
    return DURATION if unit is None and is_duration(text) else unit


def dense(X: Any) -> Any:
    """A sparse matrix as an array, within the limit of values. Anything else stays as it is."""
    if hasattr(X, "toarray"):
        check_count("the sparse X", math.prod(X.shape))
        return X.toarray()
    return X
