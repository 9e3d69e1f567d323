"""A finding, and the words that all findings share."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from msgspec import Struct

from lastword.audit.answer import Verdict
from lastword.audit.summary import Group, name_of_group
from lastword.audit.times import day_of


class Finding(Struct, frozen=True, kw_only=True):
    kind: str
    title: str
    model: str | None = None
    """Like `label`, None if the log has none or the finding spans several."""
    label: str | None = None
    count: int
    """The answers that it concerns."""
    of: int
    """The answers that it was looked for in."""
    days: dict[str, int] = {}
    """`count` by date, in UTC."""
    evidence: str
    fix: str
    facts: dict[str, Any] = {}
    """The numbers of the evidence, for programs."""

    @property
    def scope(self) -> str:
        return name_of_group(self.model, self.label)


def by_day(group: Group, counts: Callable[[Verdict], bool]) -> Counter[int | None]:
    days: Counter[int | None] = Counter()
    for (day, verdict), count in group.endings.items():
        if counts(verdict):
            days[day] += count
    return days


def dated(days: Counter[int | None]) -> dict[str, int]:
    return {day_of(day): days[day] for day in sorted(filter(None, +days))}


def percent(part: float, whole: float) -> str:
    share = 100 * part / whole if whole else 0
    if 0 < share < 0.01:
        return "<0.01%"
    return f"{share:.0f}%" if share in (0, 100) else f"{share:.{2 if share < 0.995 else 1}f}%"


def out_of(part: int, whole: int, things: str = "answers") -> str:
    return f"{part:,} of {whole:,} {things} ({percent(part, whole)})"


def listed(counts: Iterable[tuple[Any, int]]) -> str:
    return ", ".join(f"{name} ({count:,})" for name, count in counts)
