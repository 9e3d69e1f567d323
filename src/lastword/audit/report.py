"""The result of an audit."""

from collections import Counter
from collections.abc import Callable
from typing import Any, Self

import msgspec
from msgspec import Struct

from lastword.audit.answer import Verdict
from lastword.audit.caps import CapAdvice, cap_for
from lastword.audit.findings import Finding, findings_in
from lastword.audit.findings.finding import by_day
from lastword.audit.summary import Group, Key, Place, Summary, name_of_group
from lastword.audit.times import day_of


class Tokens(Struct, frozen=True):
    """As the logs report them. Dropped streams often report none."""

    input: int
    output: int
    wasted: int
    """Input and output of the answers that were never whole."""
    repair: int
    """Input and output of the requests after a call's first."""


class Day(Struct, frozen=True):
    total: int
    incomplete: int
    first_finish: dict[str, int]


class Counts(Struct, frozen=True, kw_only=True):
    total: int
    incomplete: int
    """Answers that were never whole, apart from those that the caller accepted or left."""
    outcomes: dict[str, int]
    finish: dict[str, int]
    """As the answers reached their callers."""
    cause: dict[str, int]
    first_finish: dict[str, int]
    """Before any repair."""
    first_cause: dict[str, int]
    tokens: Tokens
    days: dict[str, Day]

    @property
    def incomplete_share(self) -> float:
        return self.incomplete / self.total


class GroupReport(Counts, frozen=True, kw_only=True):
    model: str | None
    label: str | None
    cap: int | None
    """The commonest, where the log has the requests."""
    suggested_cap: CapAdvice | None

    @property
    def name(self) -> str:
        return name_of_group(self.model, self.label) or "(no model)"


class Report(Counts, frozen=True, kw_only=True):
    unreadable: int
    findings: list[Finding]
    groups: list[GroupReport]
    """Those with the most faults first."""
    files: int
    formats: dict[str, int]
    ignored: int
    """Records of something other than a generation, such as an embedding."""
    unreadable_places: list[dict[str, Any]]
    unclear_times: int
    """Answers that are counted, but on no day."""
    unclear_time_places: list[dict[str, Any]]
    skipped_files: list[dict[str, str]]
    summary: Summary

    @classmethod
    def of(cls, summary: Summary) -> Self:
        pooled = summary.pooled()
        groups = [_group_report(key, group) for key, group in summary.groups.items()]
        groups.sort(key=lambda g: (-g.incomplete - g.outcomes.get("repaired", 0), -g.total, g.name))
        return cls(
            **_counts(pooled),
            unreadable=summary.unreadable.total(),
            findings=findings_in(summary, pooled),
            groups=groups,
            files=summary.files,
            formats=_ordered(summary.formats),
            ignored=summary.ignored,
            unreadable_places=list(map(Place._asdict, summary.places)),
            unclear_times=summary.unclear_times,
            unclear_time_places=list(map(Place._asdict, summary.unclear_places)),
            skipped_files=[{"file": name, "why": why} for name, why in summary.skipped],
            summary=summary,
        )

    @property
    def redo(self) -> list[str]:
        """The ids of the answers that were never whole, each once."""
        if self.summary.redo is None:
            raise ValueError("The ids are collected only by an audit that runs with redo=True.")
        return list(dict.fromkeys(self.summary.redo))

    def as_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        fields = msgspec.structs.asdict(self)
        del fields["summary"]
        plain: dict[str, Any] = msgspec.to_builtins(fields)
        return plain

    def html(self) -> str:
        """One self-contained page. It needs the `report` extra."""
        from lastword.audit.page import render

        return render(self)

    def __repr__(self) -> str:
        kinds = [finding.kind for finding in self.findings]
        return (
            f"Report(total={self.total}, incomplete={self.incomplete}, "
            f"unreadable={self.unreadable}, findings={kinds})"
        )


def _group_report(key: Key, group: Group) -> GroupReport:
    cap, advice = group.usual_cap, cap_for(group)
    return GroupReport(**_counts(group), model=key[0], label=key[1], cap=cap, suggested_cap=advice)


def _counts(group: Group) -> dict[str, Any]:
    def by(name_of: Callable[[Verdict], str | None]) -> dict[str, int]:
        counts: Counter[str] = Counter()
        for (_, verdict), count in group.endings.items():
            if name := name_of(verdict):
                counts[str(name)] += count
        return _ordered(counts)

    incomplete = by_day(group, lambda verdict: verdict.never_whole)
    finishes: dict[int, Counter[str]] = {}
    for (day, verdict), count in group.endings.items():
        if day is not None:
            finishes.setdefault(day, Counter())[str(verdict.first_finish)] += count
    wasted = group.wasted_input_tokens + group.wasted_output_tokens
    return {
        "total": sum(group.endings.values()),
        "incomplete": incomplete.total(),
        "outcomes": by(lambda verdict: verdict.fate),
        "finish": by(lambda verdict: verdict.finish),
        "cause": by(lambda verdict: verdict.cause),
        "first_finish": by(lambda verdict: verdict.first_finish),
        "first_cause": by(lambda verdict: verdict.first_cause),
        "tokens": Tokens(group.input_tokens, group.output_tokens, wasted, group.repair_tokens),
        "days": {
            day_of(day): Day(counts.total(), incomplete[day], _ordered(counts))
            for day, counts in sorted(finishes.items())
        },
    }


def _ordered(counts: dict[str, int]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda pair: (-pair[1], pair[0])))
