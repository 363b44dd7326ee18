"""Dates and times in any spelling that has only one reading."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime, time

from chartground.records.values import BadValueError

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), start=1)
    for spelling in (name, name[:3], name[:4])
}
_CLOCK = re.compile(
    r"(?:[ T:,]+|^)(?:at )?(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?(?:([ap])\.?m\.?)?"
    r" ?(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?(?=$| \d{4}$)",
    re.IGNORECASE,
)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*", re.IGNORECASE)
_PARTS = re.compile(r"(\d+)(?:st|nd|rd|th)?|([a-z]+)")
_YEAR_LAST = re.compile(r"(\d\d?)([/.-]) ?(\d\d?)\2 ?\d{4}\b")
_REMEDY = "Write dates like 2180-07-23 14:05:00."


class TimeReader:
    """Reads one table's times. Whether 03/04/2180 is March is settled by its other dates."""

    def __init__(self, every_time_in_table: Callable[[], Iterable[str]]) -> None:
        self._every_time = every_time_in_table
        self._day_first: bool | None = None

    def __call__(self, text: str) -> datetime | None:
        """The time on the clock: an offset from UTC is ignored, as most tables carry none."""
        if not text:
            return None
        if text[4:5] == "-":
            with suppress(ValueError):
                return datetime.fromisoformat(text).replace(tzinfo=None)
        try:
            return self._parse(text)
        except (ValueError, KeyError, OverflowError):
            raise BadValueError(text, f"is not a date. {_REMEDY}") from None

    def _parse(self, text: str) -> datetime:
        if re.fullmatch(r"\d{8}(T?\d{4}(\d\d)?Z?)?", text):
            compact = f"{text[:8]}T{text[8:].strip('TZ') or '00'}"
            return datetime.fromisoformat(compact)
        if re.fullmatch(r"[\d.,]+", text) and text.count(".") < 2:
            raise BadValueError(
                text, f"is a count of days or seconds, as a spreadsheet stores dates. {_REMEDY}"
            )
        clock = _CLOCK.search(text)
        day = _WEEKDAY.sub("", _CLOCK.sub("", text)).lower()
        if ":" in day:
            raise ValueError(text)
        parts = [number or word for number, word in _PARTS.findall(day)]
        year, month, day_of_month = self._in_order(text, parts)
        return datetime.combine(datetime(year, month, day_of_month), _time_of_day(clock))

    def _in_order(self, text: str, parts: list[str]) -> tuple[int, int, int]:
        first, second, third = parts
        if len(first) == 4 and first.isdigit():
            return int(first), _month(second), int(third)
        if len(third) != 4 and third.isdigit():
            raise BadValueError(text, f"has a two-digit year, so its century is lost. {_REMEDY}")
        if first.isalpha() or second.isalpha():
            day_first = second.isalpha()
        else:
            day_first = int(first) == int(second) or self._is_day_first(text)
        day, month = (first, second) if day_first else (second, first)
        return int(third), _month(month), int(day)

    def _is_day_first(self, text: str) -> bool:
        if self._day_first is None:
            orders = (_shown_order(other) for other in self._every_time())
            self._day_first = next((order for order in orders if order is not None), None)
        if self._day_first is None:
            raise BadValueError(
                text,
                "is an ambiguous date: no date in the table shows whether the day or the month "
                f"comes first. {_REMEDY}",
            )
        if _shown_order(text) not in (None, self._day_first):
            raise BadValueError(
                text, f"has its day and month in another order than earlier dates. {_REMEDY}"
            )
        return self._day_first


def _shown_order(text: str) -> bool | None:
    """True if this date must have its day first, False if its month, None if it doesn't tell."""
    match = _YEAR_LAST.match(text)
    if match is None or max(int(match[1]), int(match[3])) <= 12:
        return None
    return int(match[1]) > 12


def _month(text: str) -> int:
    return int(text) if text.isdigit() else _MONTHS[text]


def _time_of_day(clock: re.Match[str] | None) -> time:
    if clock is None:
        return time()
    hour, minute, second, fraction, half = clock.groups("")
    if half and not 1 <= int(hour) <= 12:
        raise ValueError(hour)
    hours = int(hour) % 12 + (12 if half in "pP" else 0) if half else int(hour)
    return time(hours, int(minute), int(second or 0), int(fraction.ljust(6, "0")[:6]))
