"""A share of cut answers that rose on some day, and stayed up."""

from collections import Counter
from collections.abc import Iterator, Mapping

from lastword.audit.chance import chance_of
from lastword.audit.findings.finding import Finding, by_day, dated, out_of, percent
from lastword.audit.findings.kinds import first_ended
from lastword.audit.groups import Group, Key
from lastword.audit.times import day_of
from lastword.ending import Finish

RISE = 1.5
"""A share that grows by less than this factor is taken as ordinary drift."""
_LEAST_RISEN_SHARE = 0.005

_is_cut = first_ended([Finish.LENGTH])


def rising(groups: Mapping[Key, Group], pooled: Group, risk: float) -> Iterator[Finding]:
    each = risk / (len(groups) + (len(groups) > 1))
    found = [_rise(key, group, each) for key, group in groups.items()]
    if not any(found) and len(groups) > 1:
        found = [_rise((None, None), pooled, each)]
    return filter(None, found)


def _rise(key: Key, group: Group, risk: float) -> Finding | None:
    """The day that best divides the period, if the share after it is higher and stays so."""
    hits, totals = by_day(group, _is_cut), by_day(group, bool)
    days = sorted(filter(None, totals))
    cuts, answers = [0], [0]
    for day in days:
        cuts.append(cuts[-1] + hits[day])
        answers.append(answers[-1] + totals[day])

    def rank(at: int) -> tuple[float, float]:
        late, after = cuts[-1] - cuts[at], answers[-1] - answers[at]
        # Each cut falls after the day with this chance, if the share grew by just RISE.
        chance = chance_of(late, cuts[-1], RISE * after / (RISE * after + answers[at]))
        # On large logs several chances round to zero; the larger excess then decides.
        return chance, cuts[-1] * after / answers[-1] - late

    at = min(range(1, len(days)), key=rank, default=None)
    if at is None or rank(at)[0] >= risk / (len(days) - 1):
        return None
    middle = (at + len(days)) // 2
    lately = (cuts[-1] - cuts[middle]) / (answers[-1] - answers[middle])
    before, since_then = cuts[at] / answers[at], (cuts[-1] - cuts[at]) / (answers[-1] - answers[at])
    if lately <= max(RISE * before, since_then / 3, _LEAST_RISEN_SHARE):
        return None
    late, after, since = cuts[-1] - cuts[at], answers[-1] - answers[at], day_of(days[at])
    return Finding(
        kind="rising_length",
        title="The share of cut answers is rising",
        model=key[0],
        label=key[1],
        count=late,
        of=after,
        days=dated(Counter({day: hits[day] for day in days[at:]})),
        evidence=(
            f"Since {since}, {out_of(late, after)} ended in length, up from "
            f"{percent(cuts[at], answers[at])} before."
        ),
        fix=f"Look for a change of prompt, model or cap around {since}.",
        facts={"since": since, "before": before, "after": since_then},
    )
