"""What is wrong with the traffic, beyond what chance explains."""

from lastword.audit.findings import drops, shares
from lastword.audit.findings.finding import Finding, by_day, dated, out_of
from lastword.audit.summary import Group, Summary, name_of_group

__all__ = ["Finding", "findings_in"]

RISK = 0.04
"""The chance of any false finding, in traffic that has every fault at just its normal share."""
_NOTABLE_WASTE = 0.01


def findings_in(summary: Summary, pooled: Group) -> list[Finding]:
    """The largest first. `pooled` is the sum of the summary's groups."""
    found = [
        *drops.patterns(summary, RISK / 4),
        *shares.rising(summary.groups, pooled, RISK / 8),
        *shares.above_normal(summary.groups, pooled, RISK * 5 / 8),
    ]
    found = [finding for finding in found if not _is_explained(finding, found)]
    found.sort(key=lambda finding: (-finding.count, finding.kind, finding.scope, finding.title))
    # Healthy traffic wastes some tokens too, so waste alone is in the totals and is no finding.
    if found and (waste := _waste(summary, pooled)):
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
        and other.model in (None, finding.model)
        and other.label in (None, finding.label)
    )
    return 2 * explained > finding.count


def _wasted(group: Group) -> int:
    return group.wasted_input_tokens + group.wasted_output_tokens


def _waste(summary: Summary, pooled: Group) -> Finding | None:
    wasted, spent = _wasted(pooled), pooled.input_tokens + pooled.output_tokens
    if not wasted or wasted < _NOTABLE_WASTE * spent:
        return None
    days = by_day(pooled, lambda verdict: verdict.never_whole)
    evidence = f"{out_of(wasted, spent, 'tokens')} went on {days.total():,} such answers."
    key, worst = max(summary.groups.items(), key=lambda item: (_wasted(item[1]), str(item[0])))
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
