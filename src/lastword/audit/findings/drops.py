"""Patterns in the responses that broke off: one duration, one silence, or long answers."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate
from math import isclose, log
from statistics import median
from typing import Any

from lastword.audit.chance import chance_of, quantile
from lastword.audit.findings.finding import Finding, dated, listed, only, out_of, percent
from lastword.audit.groups import Group, Key, name_of_group
from lastword.audit.summary import Drop, Summary

_WIDTHS = (1.02, 1.06)
"""A cluster reaches this factor to each side of its middle."""
_SURROUNDINGS = 2.0
_PEAK = 2.0
"""How much denser than its surroundings a smooth distribution may be."""
_LEAST = 3
_MOST_TIMEOUTS = 3
_LONG = (0.5, 0.75, 0.9)
_DOUBT = 0.1
"""Added to the expected share of long drops: answers differ in speed, which logs do not show."""


def patterns(summary: Summary, groups: Mapping[Key, Group], risk: float) -> Iterator[Finding]:
    by_upstream: dict[str, list[Drop]] = defaultdict(list)
    for drop in summary.sampled_drops():
        by_upstream[drop.upstream].append(drop)
    unexplained: dict[Key, list[Drop]] = defaultdict(list)
    for upstream, drops in sorted(by_upstream.items()):
        total, timings = len(drops), summary.timings.get(upstream, Counter())
        # Silence comes first: a stream that idles out soon after it began has one duration too.
        for measure in ("gap", "duration"):
            whole = {value: count for (of, value), count in timings.items() if of == measure}
            for _ in range(_MOST_TIMEOUTS):
                values = sorted(filter(None, (getattr(drop, measure) for drop in drops)))
                if not (found := _cluster(values, whole, risk / 3 / len(by_upstream))):
                    break
                low, high = found
                inside = [drop for drop in drops if low <= getattr(drop, measure) <= high]
                drops = [drop for drop in drops if not low <= getattr(drop, measure) <= high]
                yield _timeout(measure, inside, total, upstream)
        for drop in drops:
            unexplained[drop.key].append(drop)
    for key, drops in unexplained.items():
        group = groups.get(key)
        if group and (finding := _on_long_answers(drops, group, risk / 3 / len(unexplained))):
            yield finding


def _cluster(
    values: list[float], whole: Mapping[float, int], risk: float
) -> tuple[float, float] | None:
    """The narrow range that holds far more of the values than its surroundings explain."""
    ordered = sorted(whole)
    sums = [0, *accumulate(whole[value] for value in ordered)]

    def drops_near(middle: float, reach: float) -> int:
        return bisect_right(values, middle * reach) - bisect_left(values, middle / reach)

    def whole_near(middle: float, reach: float) -> int:
        return (
            sums[bisect_right(ordered, middle * reach)] - sums[bisect_left(ordered, middle / reach)]
        )

    middles = sorted({float(f"{value:.3g}") for value in values})
    best = None
    for middle in middles:
        around = drops_near(middle, _SURROUNDINGS)
        for reach in _WIDTHS:
            if (inside := drops_near(middle, reach)) < _LEAST:
                continue
            expected = _PEAK * log(reach) / log(_SURROUNDINGS)
            # Where all calls take the same time, so do those that fail at their end.
            usual = whole_near(middle, reach) / (whole_near(middle, _SURROUNDINGS) + _LEAST)
            # The value in the middle is no evidence: the range was put around it.
            chance = chance_of(inside - 1, around - 1, max(expected, _PEAK * usual))
            rank = chance, -inside, middle
            best = min(best or rank, rank)
    if best is None or best[0] * len(middles) * len(_WIDTHS) >= risk:
        return None
    return best[2] / _WIDTHS[-1], best[2] * _WIDTHS[-1]


def _timeout(measure: str, drops: list[Drop], total: int, upstream: str) -> Finding:
    middle = median(getattr(drop, measure) for drop in drops)
    # A timeout is set to a round number, and fires a little after it.
    seconds = float(f"{middle:.2g}")
    if not isclose(seconds, middle, rel_tol=0.01):
        seconds = float(f"{middle:.3g}")
    route = f" from {upstream}" if upstream else ""
    came = f"{out_of(len(drops), total, f'drops{route}')} came"
    if measure == "gap":
        kind, title = "idle_timeout", f"Streams drop after {seconds:g} s of silence"
        evidence = f"{came} after an idle gap of about {seconds:g} s."
        fix = (
            f"Find the proxy or load balancer with an idle timeout of {seconds:g} s (nginx: "
            "proxy_read_timeout) and raise it, or have keep-alives sent during silences."
        )
    else:
        kind, title = "total_timeout", f"Responses drop at {seconds:g} s"
        evidence = f"{came} about {seconds:g} s after the request was sent."
        fix = (
            f"Find the proxy, load balancer or client with a timeout of {seconds:g} s and raise "
            "it. Keep-alives do not help against a limit on the total duration."
        )
    facts = {"seconds": seconds, "upstream": upstream}
    return _finding(drops, total, kind=kind, title=title, evidence=evidence, fix=fix, facts=facts)


def _on_long_answers(drops: list[Drop], group: Group, risk: float) -> Finding | None:
    """Drops at random hit long answers more often too, so that is what they are held against."""
    in_characters = bool(group.characters) and any(drop.characters for drop in drops)
    unit, whole = ("characters", group.characters) if in_characters else ("tokens", group.lengths)
    size_of: Callable[[Drop], int] = lambda drop: getattr(drop, unit)  # noqa: E731
    drops = list(filter(size_of, drops))
    answers = sum(whole.values())
    if len(drops) < _LEAST or answers < 1 / _DOUBT:
        return None
    output = sum(size * count for size, count in whole.items())
    tests = []
    for long in {quantile(whole, share) for share in _LONG}:
        longer = sum(count for size, count in whole.items() if size > long) / answers
        exposed = sum((size - long) * count for size, count in whole.items() if size > long)
        expected = max(longer, exposed / output) + _DOUBT + answers**-0.5
        late = sum(size_of(drop) > long for drop in drops)
        tests.append((chance_of(late, len(drops), expected), -long, longer))
    chance, long, longer = min(tests)
    if chance * len(_LONG) >= risk:
        return None
    hit = [drop for drop in drops if size_of(drop) > -long]
    return _finding(
        hit,
        len(drops),
        kind="long_answer_drops",
        title="Long answers drop",
        evidence=(
            f"{out_of(len(hit), len(drops), 'drops')} came after more than {-long:,} {unit}, a "
            f"length that only {percent(longer, 1)} of whole answers pass."
        ),
        fix=(
            "Look for a limit on the size or the duration of responses in the proxies on the "
            "route. A guard continues a dropped stream from where it stopped."
        ),
        facts={unit: -long},
    )


def _finding(drops: list[Drop], total: int, *, evidence: str, **words: Any) -> Finding:
    keys = Counter(drop.key for drop in drops)
    if len(keys) > 1:
        names = [(name_of_group(*key) or "unnamed", n) for key, n in keys.most_common(3)]
        evidence += f" Most were in {listed(names)}."
    return Finding(
        model=only(model for model, _ in keys),
        label=only(label for _, label in keys),
        upstream=only(drop.upstream for drop in drops),
        count=len(drops),
        of=total,
        days=dated(Counter(drop.day for drop in drops)),
        evidence=evidence,
        **words,
    )
