"""Faults whose share is above what is normal, over the whole log or on some days, or is rising."""

from collections import Counter
from collections.abc import Iterator, Mapping

from lastword.audit.chance import chance_of
from lastword.audit.findings.finding import Finding, by_day, dated, out_of, percent
from lastword.audit.findings.kinds import KINDS, Kind, first_ended
from lastword.audit.summary import Group, Key
from lastword.audit.times import day_of
from lastword.ending import Finish

Days = Counter[int | None]

RISE = 1.5
"""A share that grows by less than this factor is taken as ordinary drift."""
_LEAST_RISEN_SHARE = 0.005
_MOST_DAYS_NAMED = 3

_is_cut = first_ended([Finish.LENGTH])


def above_normal(groups: Mapping[Key, Group], pooled: Group, risk: float) -> Iterator[Finding]:
    """`risk` is the chance of any false finding, which all the tests share between them."""
    totals = {key: by_day(group, bool) for key, group in groups.items()}
    for key, group in groups.items():
        if key[0] is None and all(verdict.never_whole for _, verdict in group.endings):
            # An error often names no model. Among themselves, these would be 100% errors.
            totals[key] = by_day(pooled, bool)
    each = risk / len(KINDS) / (len(groups) + (len(groups) > 1))
    for kind in KINDS:
        found = [_test(kind, key, group, totals[key], each) for key, group in groups.items()]
        if not any(found) and len(groups) > 1:
            # A fault can be too thin in every group, and plain in their sum.
            found = [_test(kind, (None, None), pooled, by_day(pooled, bool), each)]
        yield from filter(None, found)


def _test(kind: Kind, key: Key, group: Group, totals: Days, risk: float) -> Finding | None:
    hits = kind.days(group)
    count, total = hits.total(), totals.total()
    if not count:
        return None
    days = [day for day in totals if day is not None]
    risk = risk / 2 if len(days) > 1 else risk
    evidence = f"{out_of(count, total)} {kind.happened}."
    is_high = not kind.normal or chance_of(count, total, kind.normal) < risk
    if len(days) > 1:
        # If the whole period is high, only a day that is higher still is news.
        usual = min(1.0, RISE * count / total) if is_high else kind.normal
        high = [d for d in sorted(days) if chance_of(hits[d], totals[d], usual) < risk / len(days)]
        is_high |= bool(high)
        if high:
            worst = sorted(sorted(high, key=lambda d: -hits[d] / totals[d])[:_MOST_DAYS_NAMED])
            shares = (f"{day_of(day)} ({percent(hits[day], totals[day])})" for day in worst)
            evidence += f" Worst on {', '.join(shares)}."
    if not is_high:
        return None
    details, counts = kind.details(group), kind.test(group)
    repaired = by_day(group, lambda verdict: verdict.fate == "repaired" and counts(verdict)).total()
    sentences = (evidence, details.evidence, f"A guard repaired {repaired:,}." if repaired else "")
    return Finding(
        kind=kind.name,
        title=kind.title,
        model=key[0],
        label=key[1],
        count=count,
        of=total,
        days=dated(hits),
        evidence=" ".join(filter(None, sentences)),
        fix=details.fix,
        facts={**details.facts, "repaired": repaired},
    )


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
