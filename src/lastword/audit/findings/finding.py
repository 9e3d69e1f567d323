"""A finding, and the words that all findings share."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from msgspec import Struct

from lastword.audit.answer import Verdict
from lastword.audit.groups import Group, Key, name_of_group
from lastword.audit.times import day_of

MOST_APART = 3
"""One kind of fault in more models and labels than this is one finding."""


class Finding(Struct, frozen=True, kw_only=True):
    """One thing that is wrong with the traffic: where, how much, and what to do."""

    kind: str
    title: str
    model: str | None = None
    """Like `label` and `upstream`, None if the log has none or the finding spans several."""
    label: str | None = None
    upstream: str | None = None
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
        place = name_of_group(self.model, self.label)
        return (
            f"{place} at {self.upstream}"
            if place and self.upstream
            else place or self.upstream or ""
        )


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


def only(values: Iterable[str | None]) -> str | None:
    """The value, if they are all the same."""
    distinct = set(values)
    return (distinct.pop() or None) if len(distinct) == 1 else None


def worst_first(parts: Iterable[tuple[Key, int, int]]) -> tuple[str, list[dict[str, Any]]]:
    """A sentence, and the same for programs, on each group's part in a finding."""
    ranked = sorted((p for p in parts if p[1]), key=lambda p: (-p[1], p[2], str(p[0])))
    names = (
        f"{name_of_group(*key) or 'unnamed'} ({count:,} of {of:,})" for key, count, of in ranked[:3]
    )
    sentence = f"It spans {len(ranked):,} models and labels; the worst are {', '.join(names)}."
    facts = [{"model": k[0], "label": k[1], "count": count, "of": of} for k, count, of in ranked]
    return sentence, facts


def listed(counts: Iterable[tuple[Any, int]]) -> str:
    return ", ".join(f"{name} ({count:,})" for name, count in counts)
