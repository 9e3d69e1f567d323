"""Times as logs spell them. One without a zone is taken as UTC."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache

_YEAR_2000 = 946_684_800
_YEAR_2200 = 7_258_118_400
_UNITS = [(unit, _YEAR_2000 * unit, _YEAR_2200 * unit) for unit in (1.0, 1e9, 1e3, 1e6)]
_NUMBER = re.compile(r"[0-9]{9,}+(?:\.[0-9]*+)?")
_ZONE = re.compile(r"\s*(?:z|utc|gmt)\Z|\s*(?:utc|gmt)?([+-]\d\d:?\d\d)\Z")
_CLOCK = re.compile(r"[t ,:]+(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))?\s*(am|pm)?\Z")
_NUMERIC_DATE = re.compile(r"(\d\d?)[/-](\d\d?)[/-]\d{4}")
_WEEKDAY_OR_ORDINAL = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)\w*|(?<=\d)(st|nd|rd|th)\b")
_DATES = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")


class UnclearTime(ValueError):
    """The value is no time, or could be either of two."""


def seconds_of(value: object) -> float | None:
    """Seconds since the epoch; None if the log leaves the time out."""
    if not value:
        return None
    if type(value) is int and _YEAR_2000 <= value < _YEAR_2200:
        return value
    if isinstance(value, str):
        text = value.strip()
        value = float(text) if "-" not in text and _NUMBER.fullmatch(text) else _parsed(text)
    elif not isinstance(value, (int, float)):
        raise UnclearTime
    for unit, earliest, latest in _UNITS:
        if earliest <= value < latest:
            return value / unit
    raise UnclearTime


def seconds_between(start: object, end: object) -> float | None:
    """None unless both are clear times."""
    if not end:
        return None
    try:
        began, ended = seconds_of(start), seconds_of(end)
    except UnclearTime:
        return None
    return ended - began if began and ended else None


def day_of(day: int) -> str:
    """The date of a day since the epoch."""
    return datetime.fromtimestamp(day * 86_400, UTC).date().isoformat()


def _parsed(text: str) -> float:
    try:
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            moment = _spelled_out(text[:80].lower())
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (ValueError, OverflowError):
        raise UnclearTime from None


def _spelled_out(text: str) -> datetime:
    zone = _ZONE.search(text) if ":" in text else None
    text = text[: zone.start()] if zone else text
    clock = _CLOCK.search(text)
    day = _date(text[: clock.start()] if clock else text)
    hour, minute, second, half = clock.groups() if clock else ("0", "00", None, None)
    hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour)
    offset = (zone and zone[1]) or ""
    return datetime.fromisoformat(f"{day:%Y-%m-%d}T{hours:02}:{minute}:{second or '00'}{offset}")


@lru_cache(maxsize=64)
def _date(text: str) -> datetime:
    if numeric := _NUMERIC_DATE.fullmatch(text):
        first, second = map(int, numeric.groups())
        if first != second and max(first, second) <= 12:
            raise UnclearTime  # 01/02/2027 is in January or in February.
    words = " ".join(re.findall(r"\w+", _WEEKDAY_OR_ORDINAL.sub("", text)))
    for pattern in _DATES:
        with suppress(ValueError):
            return datetime.strptime(words, pattern)
    raise UnclearTime
