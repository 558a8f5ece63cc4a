"""Dates and times as numbers: days since 30 December 1899, which is how spreadsheets count them.

So a column gives the same numbers whether it was saved as dates or as a spreadsheet's serial numbers.
"""

import math
import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache

import numpy as np
import pandas as pd

from knotsmith.core.arrays import Floats
from knotsmith.core.errors import InputError
from knotsmith.core.spelling import DATE_ORDERS

_EPOCH = datetime(1899, 12, 30)
_DAY = timedelta(days=1)
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:length]: n for n, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, 4, None)}

_OPENING = re.compile(r"\d{1,4}[-/.: ]|[A-Za-z]{3,9}\.?[- ]\d")  # spares most other text the full test
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d:\d\d)?)?")
_CLOCK = (
    r"(?P<hour>\d{1,3}):(?P<minute>[0-5]\d)(:(?P<second>[0-5]\d([.,]\d+)?))? ?(?P<half>[AaPp][Mm])?"
    r" ?(Z|UTC|GMT|(?P<zone_sign>[-+])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?"
)
_TIME = re.compile(_CLOCK)
_DATE_AND_TIME = re.compile(rf"(?P<date>.{{6,24}}?),?[T ] *{_CLOCK}")
_FIGURES = re.compile(r"(\d{4}|\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d?)")
_WITH_MONTH = [
    re.compile(r"(?P<day>\d\d?)\.?[- ](?P<month>[A-Za-z]{3,9})[.,]?[- ](?P<year>\d{4}|\d\d)"),
    re.compile(r"(?P<month>[A-Za-z]{3,9})\.?[- ]((?P<day>\d\d?),? )?(?P<year>\d{4})"),
    re.compile(r"(?P<year>(19|20)\d\d)-(?P<month>\d\d)(?P<day>)"),
]


def is_date(cell: str) -> bool:
    """Whether a tidy cell is a date in any order, or a time of day."""
    if len(cell) > 50 or not _OPENING.match(cell):
        return False
    return bool(_TIME.fullmatch(cell)) or any(not math.isnan(_days(cell, order)) for order in DATE_ORDERS)


def read_dates(cells: Sequence[str], order: str | None, *, where: str, way_out: str) -> Floats:
    """Day numbers for tidy, filled cells, with NaN for a cell that is not a date.

    Without an `order`, the one that makes most of the cells dates is taken, and a tie that matters is refused.
    """
    # Among other labels, `1:10` is more likely a ratio than a time.
    if all(map(_TIME.fullmatch, cells)):
        return np.array([_day_fraction(found) for found in map(_TIME.fullmatch, cells) if found])
    orders = [order] if order else DATE_ORDERS if any(map(_needs_order, cells)) else ["ymd"]
    readings = [np.array([_days(cell, order) for cell in cells]) for order in orders]
    best, *others = sorted(readings, key=lambda days: np.isnan(days).sum())
    for other in others:
        differs = (best != other) & ~np.isnan(best)
        if np.isnan(other).sum() == np.isnan(best).sum() and differs.any():
            raise InputError(
                f"{where} has dates such as {cells[differs.argmax()]!r}, and none of them shows which figure is the "
                f"day and which the month. {way_out}"
            )
    return best


def frame_days(column: pd.Series) -> Floats | None:
    """A DataFrame's column as day numbers, if it holds only dates or durations, typed or as text."""
    if column.dtype.kind == "M":
        column = (column.dt.tz_convert(None) if column.dt.tz else column) - np.datetime64(_EPOCH, "s")
    if column.dtype.kind == "m":
        return (column / _DAY).to_numpy(dtype=np.float64, na_value=np.nan)
    codes, distinct = pd.factorize(column)
    cells = [str(cell).strip() for cell in distinct]
    if not cells or not all(map(is_date, cells)):
        return None
    way_out = "Convert it with pandas.to_datetime."
    days = read_dates(cells, None, where=f"Column {column.name!r}", way_out=way_out)
    return None if np.isnan(days).any() else np.append(days, np.nan)[codes]


def date_text(days: float) -> str:
    """A day number as its date, or as a time of day if it has no date."""
    moment = _EPOCH + timedelta(seconds=round(days * 86_400))
    return moment.time().isoformat() if 0 <= days < 1 else moment.date().isoformat()


def _needs_order(cell: str) -> bool:
    found = _FIGURES.match(cell)
    return found is not None and len(found[1]) < 4


def _days(cell: str, order: str) -> float:
    try:
        if _ISO.fullmatch(cell):
            moment = datetime.fromisoformat(cell)
            return ((moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment) - _EPOCH) / _DAY
        if ":" in cell and (found := _DATE_AND_TIME.fullmatch(cell)):
            return _whole_days(found["date"], order) + _day_fraction(found)
        return _whole_days(cell, order)
    except (ValueError, OverflowError):  # such as the 31st of February
        return np.nan


@lru_cache(maxsize=4096)  # Timestamps repeat their date row after row.
def _whole_days(cell: str, order: str) -> float:
    fields = _fields(cell, order)
    if fields is None:
        return np.nan
    year, month, day = fields
    century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000  # as in C's strptime
    month_number = _MONTHS.get(month.lower(), 0) if month.isalpha() else int(month)
    return (date(century + int(year), month_number, int(day or 1)) - _EPOCH.date()).days


def _fields(cell: str, order: str) -> tuple[str, str, str] | None:
    """The year, the month and the day."""
    if found := _FIGURES.fullmatch(cell):
        first, mark, middle, last = found.groups()
        if len(first) == 4:
            return first, middle, last
        if len(last) == 1 or (mark == "." and len(cell) < 8):  # a version number, such as 1.2.10
            return None
        if mark == "." or order == "dmy":  # Dates with points have the day first wherever they are used.
            return last, middle, first
        if order == "mdy":
            return last, first, middle
        return (first, middle, last) if len(cell) == 8 and len(last) == 2 else None
    found = next(filter(None, (pattern.fullmatch(cell) for pattern in _WITH_MONTH)), None)
    return None if found is None else (found["year"], found["month"], found["day"])


def _day_fraction(found: re.Match[str]) -> float:
    hour = int(found["hour"])
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"].lower() == "pm")
    minutes = 60 * hour + int(found["minute"])
    if found["zone_sign"]:
        minutes -= int(found["zone_sign"] + "1") * (60 * int(found["zone_hour"]) + int(found["zone_minute"] or 0))
    return (60 * minutes + float((found["second"] or "0").replace(",", "."))) / 86_400
