"""What is wrong with the traffic, beyond what chance explains."""

from collections import Counter
from collections.abc import Iterator, Mapping

from lastword.audit.findings import drops, rises, shares
from lastword.audit.findings.finding import (
    MOST_APART,
    Finding,
    by_day,
    dated,
    only,
    out_of,
    worst_first,
)
from lastword.audit.groups import Group, Key, name_of_group
from lastword.audit.summary import Summary

__all__ = ["Finding", "findings_in"]

RISK = 0.04
"""The chance of any false finding, in traffic that has every fault at just its normal share."""
_NOTABLE_WASTE = 0.01


def findings_in(summary: Summary, groups: Mapping[Key, Group], pooled: Group) -> list[Finding]:
    """The largest first. `groups` are the summary's, and `pooled` is their sum."""
    if not groups:
        return []
    found = [
        *drops.patterns(summary, groups, RISK / 4),
        *rises.rising(groups, pooled, RISK / 8),
        *shares.above_normal(summary.cells, RISK * 5 / 8),
    ]
    found = list(_joined([finding for finding in found if not _is_explained(finding, found)]))
    found.sort(key=lambda finding: (-finding.count, finding.kind, finding.scope, finding.title))
    # Healthy traffic wastes some tokens too, so waste alone is in the totals and is no finding.
    if found and (waste := _waste(groups, pooled)):
        found.append(waste)
    return found


def _is_explained(finding: Finding, found: list[Finding]) -> bool:
    """Whether it says only that responses drop, where others say why most of them do."""
    if finding.kind != "dropped":
        return False
    explained = sum(
        other.count
        for other in found
        if other.kind in ("idle_timeout", "total_timeout", "long_answer_drops")
        and all(
            None in names or names[0] == names[1]
            for names in zip(_place(other), _place(finding), strict=True)
        )
    )
    return 2 * explained > finding.count


def _place(finding: Finding) -> tuple[str | None, ...]:
    return finding.model, finding.label, finding.upstream


def _joined(found: list[Finding]) -> Iterator[Finding]:
    """Makes one finding of a kind that was found apart in many models and labels."""
    apart: dict[tuple[str, str | None], list[Finding]] = {}
    for finding in found:
        if finding.kind.endswith("_timeout"):
            yield finding
        else:
            apart.setdefault((finding.kind, finding.upstream), []).append(finding)
    for alike in apart.values():
        parts = [part for finding in alike for part in _parts(finding)]
        yield from [_as_one(alike, parts)] if len(alike) > 1 and len(parts) > MOST_APART else alike


def _parts(finding: Finding) -> list[tuple[Key, int, int]]:
    own = {"model": finding.model, "label": finding.label, "count": finding.count, "of": finding.of}
    parts = finding.facts.get("groups") or [own]
    return [((part["model"], part["label"]), part["count"], part["of"]) for part in parts]


def _as_one(alike: list[Finding], parts: list[tuple[Key, int, int]]) -> Finding:
    """It has the fix for the worst model and label."""
    worst = min(alike, key=lambda one: (-_parts(one)[0][1], one.of, one.scope))
    sentence, groups = worst_first(parts)
    count, of = sum(one.count for one in alike), sum(one.of for one in alike)
    spans_several = "groups" in worst.facts
    evidence = "" if spans_several else f" In the first: {worst.evidence}"
    days = sum((Counter(one.days) for one in alike), Counter[str]())
    return Finding(
        kind=worst.kind,
        title=worst.title,
        model=only(one.model for one in alike),
        label=only(one.label for one in alike),
        upstream=only(one.upstream for one in alike),
        count=count,
        of=of,
        days=dict(sorted(days.items())),
        evidence=f"It concerns {out_of(count, of)}. {sentence}{evidence}",
        fix=worst.fix if spans_several else f"For {worst.scope}: {worst.fix}",
        facts={**worst.facts, "groups": groups},
    )


def _wasted(group: Group) -> int:
    return group.wasted_input_tokens + group.wasted_output_tokens


def _waste(groups: Mapping[Key, Group], pooled: Group) -> Finding | None:
    wasted, spent = _wasted(pooled), pooled.input_tokens + pooled.output_tokens
    if not wasted or wasted < _NOTABLE_WASTE * spent:
        return None
    days = by_day(pooled, lambda verdict: verdict.never_whole)
    evidence = f"{out_of(wasted, spent, 'tokens')} went on {days.total():,} such answers."
    key, worst = max(groups.items(), key=lambda item: (_wasted(item[1]), str(item[0])))
    is_one_group = _wasted(worst) == wasted
    if not is_one_group and any(key):
        evidence += f" The largest part, {_wasted(worst):,}, went on {name_of_group(*key)}."
    return Finding(
        kind="wasted_tokens",
        title="Tokens were spent on answers that were never whole",
        model=key[0] if is_one_group else None,
        label=key[1] if is_one_group else None,
        count=days.total(),
        of=by_day(pooled, bool).total(),
        days=dated(days),
        evidence=evidence,
        fix="Fix the findings above. --redo FILE lists the answers to ask for again.",
        facts={"input": pooled.wasted_input_tokens, "output": pooled.wasted_output_tokens},
    )
