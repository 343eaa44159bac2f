"""What the numbers in a column of text mean: which mark is decimal, and which groups thousands."""

import re
from collections.abc import Iterable
from typing import Any

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")

THOUSANDS_ONLY = "\xa0\u202f'’"  # marks that never separate cells
_SPACES = " " + THOUSANDS_ONLY
_OTHER = {".": ",", ",": "."}


def _pattern(point: str) -> re.Pattern[str]:
    group = f"[{_OTHER[point]}{_SPACES}]"
    if point == ".":
        group = f"(?:{group}|(?:,[0-9]{{2}})+,)"  # India's 12,34,567
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+)"
    return re.compile(rf"[-+−]?(?:{whole}(?:[{point}][0-9]*)?|[{point}][0-9]+)(?:[eE][-+]?[0-9]+)?")


_NUMBER = {mark: _pattern(mark) for mark in ".,"}  # by its decimal mark


def is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in _NUMBER.values())


def to_numbers(cells: Iterable[Any], mark: str) -> list[Any]:
    """Floats for the cells that are numbers. Other text stays, so that an error can point at it."""
    plain = dict.fromkeys(map(ord, _OTHER[mark] + _SPACES)) | str.maketrans(f"{mark}−", ".-")
    matches = _NUMBER[mark].fullmatch
    return [float(c.translate(plain)) if type(c) is str and matches(c) else c for c in cells]


class Evidence:
    """What the cells of one column show of its decimal mark."""

    def __init__(self, name: str, first_cells: list[str]) -> None:
        self._name = name
        self._proofs: dict[str, str] = {}  # by mark, a cell that is a number under that one alone
        self._doubts: dict[str, str] = {}  # by mark, a cell such as 1.250
        self._bare = self._padded = False
        self.add(first_cells)

    @property
    def proven(self) -> str:
        return next(iter(self._proofs)) if len(self._proofs) == 1 else ""

    def add(self, cells: Iterable[Any]) -> None:
        for cell in cells:
            cell = cell if isinstance(cell, str) else "0"  # a workbook's number has no mark
            marks = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]
            if len(marks) == 1:
                self._proofs.setdefault(marks[0], cell)
            elif marks and ("." in cell or "," in cell):
                self._doubts.setdefault("." if "." in cell else ",", cell)
                self._padded |= cell.endswith("0")
            else:
                self._bare |= bool(marks)

    def decimal_mark(self, told: set[str], usual: str | None) -> str:
        """The column decides if it can; else what others have `told`, or the `usual` mark."""
        cells = self._proofs or self._doubts
        if self.proven or not cells:
            return self.proven
        if len(cells) == 1:
            (mark,) = cells
            if told == {_OTHER[mark]} and usual != mark:
                return _OTHER[mark]
            # Whoever wrote 250.000 for 250 would have written 990.000 too.
            if (told or {usual or "."}) == {mark} and not (self._bare and self._padded):
                return mark
        fault = (
            "may mark decimals or thousands" if len(cells) == 1 else "differ in their decimal point"
        )
        shown = " and ".join(map(repr, cells.values()))
        raise ValueError(f"{shown} in column {self._name!r} {fault}: state the mark (--decimal)")
