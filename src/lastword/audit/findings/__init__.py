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
    apart: dict[str, list[Finding]] = {}
    for finding in found:
        if finding.kind.endswith("_timeout") or "groups" in finding.facts:
            yield finding
        else:
            apart.setdefault(finding.kind, []).append(finding)
    for alike in apart.values():
        yield from [_as_one(alike)] if len(alike) > MOST_APART else alike


def _as_one(alike: list[Finding]) -> Finding:
    worst = min(alike, key=lambda one: (-one.count, one.of, one.scope))
    sentence, parts = worst_first(((one.model, one.label), one.count, one.of) for one in alike)
    days = sum((Counter(one.days) for one in alike), Counter[str]())
    return Finding(
        kind=worst.kind,
        title=worst.title,
        model=only(one.model for one in alike),
        label=only(one.label for one in alike),
        upstream=only(one.upstream for one in alike),
        count=sum(one.count for one in alike),
        of=sum(one.of for one in alike),
        days=dict(sorted(days.items())),
        evidence=f"{sentence} In the first: {worst.evidence}",
        fix=f"For {worst.scope}: {worst.fix}",
        facts={**worst.facts, "groups": parts},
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
