"""Find dates in their usual spellings."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

# In English, German, Spanish, French, Italian, Dutch and Portuguese, without accents.
_MONTH_NAMES = (
    "january jan januar enero janvier gennaio januari janeiro",
    "february feb februar febrero fevrier febbraio februari fevereiro",
    "march mar marz marzo mars maart marco",
    "april apr abril avril aprile",
    "may mai mayo maggio mei maio",
    "june jun juni junio juin giugno junho",
    "july jul juli julio juillet luglio julho",
    "august aug agosto aout augustus",
    "september sep sept septiembre septembre settembre setembro",
    "october oct oktober octubre octobre ottobre outubro",
    "november nov noviembre novembre novembro",
    "december dec dezember diciembre decembre dicembre dezembro",
)
_MONTHS = {name: number for number, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
_YEAR = r"(?P<year>[12]\d{3})"
_DAY = r"(?P<day>[0-3]?\d)(?:st|nd|rd|th|er|\.(?= ))?"
_MONTH_NUMBER = r"(?P<month>[01]?\d)"


class Date(NamedTuple):
    """None is a part that was left out."""

    year: int | None
    month: int | None
    day: int | None

    def agrees_with(self, other: "Date") -> bool:
        return all(mine is None or theirs is None or mine == theirs for mine, theirs in zip(self, other, strict=True))

    def covers(self, other: "Date") -> bool:
        """Whether it gives every part of the other date, and the same."""
        return all(theirs is None or mine == theirs for mine, theirs in zip(self, other, strict=True))


def date_at(text: str, start: int) -> tuple[int, tuple[Date, ...]] | None:
    """The end of the date that starts here, and its readings: 03/04/2026 has two."""
    for pattern in _patterns():
        if (match := pattern.match(text, start)) and (readings := tuple(dict.fromkeys(_readings(match)))):
            return match.end(), readings
    return None


def is_month(word: str) -> bool:
    return word.lower() in _MONTHS


def _readings(match: re.Match[str]) -> Iterator[Date]:
    parts = match.groupdict()
    month = int(parts["month"]) if parts["month"].isdigit() else _MONTHS[parts["month"].lower()]
    year, day = (int(parts[name]) if parts.get(name) else None for name in ("year", "day"))
    if year is not None and year < 100:
        year += 2000 if year < 70 else 1900
    if 1 <= month <= 12 and (day is None or 1 <= day <= 31):
        yield Date(year, month, day)
    if parts.get("either_order") and day and day <= 12 and 1 <= month <= 31:
        yield Date(year, day, month)


@cache
def _patterns() -> list[re.Pattern[str]]:
    month = rf"(?P<month>{'|'.join(sorted(_MONTHS, key=len, reverse=True))})(?![a-z])\.?"
    spellings = [
        rf"{_YEAR}[-/.]{_MONTH_NUMBER}[-/.]{_DAY}",
        rf"{_YEAR} ?[年년] ?{_MONTH_NUMBER} ?[月월](?: ?{_DAY} ?[日일号])?",
        rf"{_MONTH_NUMBER} ?[月월] ?{_DAY} ?[日일号]",
        rf"{_DAY}\.{_MONTH_NUMBER}\.{_YEAR}",
        r"(?P<day>\d\d?)(?P<either_order>[-/])(?P<month>\d\d?)[-/](?P<year>[12]\d{3}|(?<=/)\d\d)",
        rf"{_DAY}(?: of | de |[ -]){month}(?:(?: ?, ?| de | of |[ -]){_YEAR})?",
        rf"{month} (?:the )?{_DAY}(?![\d:])(?:(?: ?, ?| of | ){_YEAR})?",
        rf"{month}(?:,| of| de)? {_YEAR}",
        rf"{_YEAR}-(?P<month>0\d|1[0-2])(?!-)",
    ]
    return [re.compile(rf"{spelling}(?!\d)", re.I) for spelling in spellings]
