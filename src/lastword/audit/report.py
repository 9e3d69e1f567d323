"""The result of an audit."""

from collections import Counter
from collections.abc import Callable
from typing import Any, Self

import msgspec

from lastword.audit.answer import Verdict, name_of
from lastword.audit.caps import cap_for
from lastword.audit.figures import Day, Figures, GroupReport, Tokens
from lastword.audit.findings import findings_in
from lastword.audit.findings.finding import by_day
from lastword.audit.groups import Group, Key, pooled
from lastword.audit.summary import Place, Summary
from lastword.audit.times import day_of


class Report(Figures, frozen=True, kw_only=True):
    """An audit's figures, made from a summary, and the forms in which they can be had."""

    @classmethod
    def of(cls, summary: Summary) -> Self:
        summary = summary.settled()
        by_key = summary.groups()
        everything = pooled(by_key.values())
        formats, unrecorded = Counter(summary.formats), {}
        for producer, answers in summary.unended.items():
            formats.update(answers.formats)
            unrecorded[name_of(producer) or ""] = sum(answers.formats.values())
        groups = [_group_report(key, group) for key, group in by_key.items()]
        groups.sort(key=lambda g: (-g.incomplete - g.outcomes.get("repaired", 0), -g.total, g.name))
        return cls(
            **_counts(everything),
            unreadable=summary.unreadable.total(),
            unrecorded=sum(unrecorded.values()),
            unjudged=sum(unrecorded.values()) + summary.suspect + summary.unexplained,
            unrecorded_by=_ordered(unrecorded),
            altered=summary.altered,
            unexplained=summary.unexplained,
            repeated=summary.repeated,
            left_out=summary.left_out,
            undated=summary.undated,
            findings=findings_in(summary, by_key, everything),
            groups=groups,
            files=summary.files,
            formats=_ordered(formats),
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
            f"unreadable={self.unreadable}, unjudged={self.unjudged}, findings={kinds})"
        )


def _group_report(key: Key, group: Group) -> GroupReport:
    cap, advice = group.usual_cap, cap_for(group)
    return GroupReport(**_counts(group), model=key[0], label=key[1], cap=cap, suggested_cap=advice)


def _counts(group: Group) -> dict[str, Any]:
    def by(naming: Callable[[Verdict], str | None]) -> dict[str, int]:
        counts: Counter[str] = Counter()
        for (_, verdict), count in group.endings.items():
            if name := naming(verdict):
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
