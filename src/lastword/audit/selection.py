"""Which answers an audit counts: those of a period, or of some labels."""

import re
import time
from collections.abc import Collection
from datetime import date
from typing import NamedTuple

from lastword.audit.answer import Answer, names_of
from lastword.audit.times import UnclearTime, seconds_of

Moment = str | float | date
"""A time as a log may spell it, a `date` or `datetime`, or a span before now such as `24h`."""

_UNITS = {"m": 60, "h": 3600, "d": 86_400, "w": 604_800}


class Selection(NamedTuple):
    """A period, which holds its start and not its end, and labels. None sets no bound."""

    since: float | None
    until: float | None
    labels: frozenset[str] | None

    def holds(self, answer: Answer) -> bool | None:
        """None if only the time could tell, and the answer has none."""
        if self.labels is not None and answer.label not in self.labels:
            return False
        if self.since is None and self.until is None:
            return True
        if answer.time is None:
            return None
        return (self.since or 0) <= answer.time < (self.until or float("inf"))


def selection_of(
    since: Moment | None, until: Moment | None, labels: str | Collection[str] | None
) -> Selection | None:
    """None if every answer counts. Raises ValueError."""
    if since is None and until is None and not labels:
        return None
    start = None if since is None else _seconds(since, "--since")
    end = None if until is None else _seconds(until, "--until")
    if end and _is_whole_day(until):
        end += _UNITS["d"]
    if start and end and start >= end:
        raise ValueError("--since must be before --until")
    named = [labels] if isinstance(labels, str) else labels
    return Selection(start, end, frozenset(names_of(named)) if named else None)


def _seconds(moment: Moment, option: str) -> float:
    text = str(moment).strip()
    if ago := re.fullmatch(r"(\d{1,4})([mhdw])", text):
        return time.time() - int(ago[1]) * _UNITS[ago[2]]
    try:
        if seconds := seconds_of(text):
            return seconds
    except UnclearTime:
        pass
    raise ValueError(
        f"{option} takes a time such as 2027-01-31, 2027-01-31T09:00Z or 24h, not {text!r}"
    )


def _is_whole_day(moment: Moment | None) -> bool:
    return not re.search(r":|\dT\d|\d{9}|\d[mhdw]\Z", str(moment).strip())
