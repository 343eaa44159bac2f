"""Finding the form in which a column writes its dates, and reading them as days since 1970."""

from __future__ import annotations

import datetime
import re
from typing import TYPE_CHECKING, Any

import numpy as np

from fastbp._checks import Floats
from fastbp.data.cells import Mask, is_declared_categorical, may_hold_text, placeholders
from fastbp.data.identifiers import FEW_CATEGORIES
from fastbp.data.notation import LONGEST_CELL, is_duration
from fastbp.files.names import cell_error, factorized

if TYPE_CHECKING:
    import pandas as pd

NOT_A_DATE = "{} is not a date like the others"

ISO = "ISO8601"
# `strptime` takes a year of two digits to be among the hundred from this one.
POSIX_FIRST_YEAR = 1969
# `strptime` puts a time of day on 1 January 1900, which is this many days after 1970 began.
CLOCK_DAY = -25567.0

CLOCKS = ("%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p", "%I:%M%p", "%I %p", "%I%p")
_NUMERIC_CALENDARS = (
    *(order.replace("/", mark) for order in ("%d/%m/%Y", "%m/%d/%Y") for mark in "/.-"),
    *("%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d-%m-%y", "%m-%d-%y", "%y-%m-%d"),
)
# Each also stands for its forms with the month in full, and with a year of two digits.
_NAMED_CALENDARS = (
    *("%d %b %Y", "%d-%b-%Y", "%d/%b/%Y", "%d%b%Y", "%d %b, %Y", "%d. %b %Y"),
    *("%b %d, %Y", "%b %d %Y", "%b. %d, %Y", "%b-%d-%Y", "%b-%Y"),
)
_CALENDARS = (
    *_NUMERIC_CALENDARS,
    *(
        form.replace("%b", month).replace("%Y", year)
        for form in _NAMED_CALENDARS
        for month in ("%b", "%B")
        for year in ("%Y", "%y")
    ),
    *("%b %Y", "%B %Y", "%Y %b", "%Y %B", "%Y-%b-%d", "%Y %b %d"),
)

# Quarters, months and ISO weeks stand for their first days: "1981 Q1", "1981M03", "1991-W06".
_PERIODS = {
    "year and quarter": re.compile(r"(?i)(?P<year>\d{4})[ :/-]?Q(?P<quarter>[1-4])"),
    "quarter and year": re.compile(r"(?i)Q(?P<quarter>[1-4])[ /-]?(?P<year>\d{4})"),
    "year and month": re.compile(r"(?P<year>\d{4})[ -]?M(?P<month>\d\d?)"),
    "year and week": re.compile(r"(?P<year>\d{4})[ -]?W(?P<week>\d\d?)"),
}

# The hour on the clock is what matters, so a time zone is dropped.
_ZONE = r"(?<=\d:\d\d)(:\d\d(?:\.\d+)?)? ?(?:Z|UTC|GMT|[-+]\d\d:?\d\d|[-+]\d\d)$"
# A weekday's name, and the ending of "20th", which add nothing to a date.
_REDUNDANT = r"(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? |(?<=\d)(?:st|nd|rd|th)\b"
_ISO_LIKE = re.compile(r"\d+([-/.])\d+\1\d+|\d{4}[-/]\d\d$|\d\d?:\d\d")

_SAMPLE_ROWS = 20  # on which forms are tried first
# A column of few values, of which more than this many are no dates, holds categories.
_MOST_SLIPS = 2
# Of two readings of at least this many days, one that is so many times more even is right.
_FEWEST_DAYS = 13
_MORE_EVEN = 10
# Years of two digits are placed so that the middle one is among the hundred years from this one.
_EARLIEST_MIDDLE = 1940


def _shape(text: str) -> str:
    """The text with a 9 for each run of digits, and an "a" for each word."""
    return " ".join(re.sub(r"\d+", "9", re.sub(r"[^\W\d]+", "a", text)).split())


def _forms_by_shape() -> dict[str, list[str]]:
    """All forms but ISO's, by the `_shape` of the dates that they read."""
    forms: dict[str, list[str]] = {}
    times = ("", *(f" {clock}" for clock in CLOCKS))
    for form in (*(day + time for day in _CALENDARS for time in times), *CLOCKS):
        shape = re.sub("%.", "9", re.sub("%[bBp]", "a", form))
        forms.setdefault(shape, []).append(form)
    return forms


_FORMS = _forms_by_shape()


def form_of(column: pd.Series[Any]) -> str | None:
    """The one form in which a column's dates can be read, or None if it holds none."""
    if column.dtype.kind == "M" or column.dtype.name.startswith("period"):
        return ISO
    if not may_hold_text(column) or is_declared_categorical(column):
        return None
    cells = column.dropna()
    if placeholders(_sample(cells)).any():
        cells = cells[~placeholders(cells)]
    if not len(cells):
        return None
    sample = _sample(cells)
    if all(isinstance(cell, datetime.date) for cell in sample):
        return ISO
    forms = _likely_forms(sample)
    if not forms:
        return None
    cells = cells.drop_duplicates()
    readings = {form: _read(cells, form) for form in forms}
    forms.sort(key=lambda form: np.isnan(readings[form]).sum())
    dated = np.ones(len(cells), bool)
    failed = np.isnan(readings[forms[0]])
    dated[failed] = ~placeholders(cells[failed])
    readings = {form: readings[form][dated] for form in forms}
    unread = cells[failed & dated]
    if not len(unread):
        complete = {form: days for form, days in readings.items() if not np.isnan(days).any()}
        return _choose_order(cells[dated], complete)
    if forms[0] in CLOCKS and all(is_duration(str(cell)) for cell in unread):
        return None  # some pass 24 hours
    # Too many values for categories are dates all the same, and `days_of` names what is not.
    return forms[0] if len(unread) <= _MOST_SLIPS or len(cells) > FEW_CATEGORIES else None


def _sample(cells: pd.Series[Any]) -> pd.Series[Any]:
    return cells.iloc[:: 1 + len(cells) // _SAMPLE_ROWS]


def _likely_forms(sample: pd.Series[Any]) -> list[str]:
    """The forms that read most of the sample."""
    texts = [re.sub(_REDUNDANT, "", text) for text in _without_zones(sample)]
    shapes = dict.fromkeys(map(_shape, texts))
    forms = [form for shape in shapes for form in _FORMS.get(shape, ())]
    forms += [form for form, period in _PERIODS.items() if any(map(period.fullmatch, texts))]
    if 2 * sum(bool(_ISO_LIKE.search(text)) for text in texts) > len(texts):
        forms.insert(0, ISO)
    return [form for form in forms if np.isnan(_read(sample, form)).mean() < 0.5]


def _choose_order(cells: pd.Series[Any], readings: dict[str, Floats]) -> str:
    """Of forms that all read every cell, the one whose days are clearly the most evenly spaced.

    The first of each month is likelier than the first twelve days of each January.
    """
    first, *others = readings
    rivals = [form for form in others if (readings[form] != readings[first]).any()]
    if not rivals:
        return first
    if len(np.unique(readings[first] // 1)) >= _FEWEST_DAYS:
        spreads = {f: np.diff(np.unique(readings[f] // 1)).std() for f in (first, *rivals)}
        best, second = sorted(spreads, key=spreads.__getitem__)[:2]
        if spreads[second] > _MORE_EVEN * spreads[best]:
            return best
    fault = "{} may have its day or its month first: write the dates as year-month-day"
    raise cell_error(cells, readings[rivals[0]] != readings[first], fault)


def first_year_of(column: pd.Series[Any], form: str) -> int:
    """The first of the hundred years in which a column's two-digit years lie closest together.

    With no clearly longest stretch of absent years, their order is unknown, and they are refused.
    """
    if "%y" not in form:
        return POSIX_FIRST_YEAR
    days = _read(column, form)
    years = np.unique(_years(days[~np.isnan(days)]))
    steps = np.diff(years, append=years[0] + 100)  # to the next year, around the century
    if len(steps) > 1 and steps.max() < 2 * np.sort(steps)[-2]:
        fault = "{} may belong to either of two centuries: write the years in four digits"
        raise cell_error(column, ~np.isnan(days), fault)
    middle = int(years[steps.argmax()] - (100 - steps.max()) // 2)
    return _EARLIEST_MIDDLE + (middle - _EARLIEST_MIDDLE) % 100 - 50


def days_of(
    column: pd.Series[Any], form: str, complete: bool, first_year: int | None = None
) -> Floats:
    """Days since 1970 began, on the column's own clock. An error names any cell that is no date.

    Years of two digits are among the hundred from `first_year`; by default, `first_year_of`.
    """
    if first_year is None:
        first_year = first_year_of(column, form)
    days, faulty = read_days(column, form, complete, first_year)
    if faulty.any():
        raise cell_error(column, faulty, NOT_A_DATE)
    return days


def read_days(
    column: pd.Series[Any], form: str, complete: bool, first_year: int = POSIX_FIRST_YEAR
) -> tuple[Floats, Mask]:
    """The days of `days_of`, and for each row whether it would refuse the cell, which is NaN."""
    days = _read(column, form, first_year)
    if form != ISO and np.isnan(days).any():
        days = np.where(np.isnan(days), _read(column, ISO), days)
    faulty = np.isnan(days)
    if faulty.any() and not complete:
        faulty &= column.notna().to_numpy() & ~placeholders(column)
    return days, faulty


def _read(column: pd.Series[Any], form: str, first_year: int = POSIX_FIRST_YEAR) -> Floats:
    """Each cell as days since 1970 began, or NaN if it is not in that form."""
    import pandas as pd

    if column.dtype.name.startswith("period"):
        column = column.dt.to_timestamp()
    if column.dtype.kind == "M":
        return _days(column)
    codes, distinct = factorized(column)
    texts = _without_zones(distinct)
    if form in _PERIODS:
        return np.array([*(_first_day(_PERIODS[form], text) for text in texts), np.nan])[codes]
    if form != ISO:
        texts = texts.str.replace(_REDUNDANT, "", regex=True)
    moments = pd.to_datetime(texts, format=form, errors="coerce", utc=True)
    days = _days(moments)
    if "%y" in form:
        for centuries in (-1, 1):
            moved = (moments.dt.year - first_year) // 100 == -centuries
            days[moved] = _days(moments[moved] + pd.DateOffset(years=100 * centuries))
    for clock in CLOCKS if form in CLOCKS else ():  # "13:30" may stand beside "13:30:05"
        if (unread := np.isnan(days)).any():
            days[unread] = _days(pd.to_datetime(texts[unread], format=clock, errors="coerce"))
    return np.asarray(np.append(days, np.nan)[codes])


def _first_day(period: re.Pattern[str], text: str) -> float:
    """That of the quarter, month or week in the text, as days since 1970 began; or NaN."""
    if not (found := period.fullmatch(text)):
        return np.nan
    parts = {name: int(digits) for name, digits in found.groupdict().items()}
    try:
        if "week" in parts:
            day = datetime.date.fromisocalendar(parts["year"], parts["week"], 1)
        else:
            month = parts["month"] if "month" in parts else 3 * parts["quarter"] - 2
            day = datetime.date(parts["year"], month, 1)
    except ValueError:
        return np.nan
    return float((day - datetime.date(1970, 1, 1)).days)


def _without_zones(cells: Any) -> pd.Series[Any]:
    """The cells of a Series or an Index as text, without stray spaces or time zones."""
    import pandas as pd

    texts = pd.Series([str(cell).strip()[:LONGEST_CELL] for cell in cells.tolist()], dtype=object)
    return texts.str.replace(_ZONE, r"\1", regex=True)


def _days(moments: pd.Series[Any]) -> Floats:
    import pandas as pd

    local = pd.to_datetime(moments).dt.tz_localize(None).to_numpy("datetime64[us]")
    return np.asarray((local - np.datetime64(0, "us")) / np.timedelta64(1, "D"))


def _years(days: Floats) -> Any:
    """The calendar year of each day since 1970 began."""
    dates = np.floor(days).astype(np.int64).astype("datetime64[D]")
    return dates.astype("datetime64[Y]").astype(np.int64) + 1970
