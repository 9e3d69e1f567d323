"""Faults whose share is above what is normal, each put on the traffic that best explains it.

A scope is the traffic of one upstream, model or label, of some of these together, or all of it.
Of the scopes in which a fault is too common, the one that makes the counts likeliest takes its
answers, and the rest are searched again. So drops at one upstream are one finding about that
upstream, and not one about whichever of its teams was unluckiest.
"""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from math import log
from typing import NamedTuple

from lastword.audit.chance import chance_of
from lastword.audit.findings.finding import (
    MOST_APART,
    Finding,
    by_day,
    dated,
    only,
    out_of,
    percent,
    worst_first,
)
from lastword.audit.findings.kinds import KINDS, Kind
from lastword.audit.findings.rises import RISE
from lastword.audit.groups import Cell, Group, Key, name_of_group, pooled
from lastword.audit.times import day_of

Days = Counter[int | None]
Scope = frozenset[Cell]

_MOST_DAYS_NAMED = 3
_LEAST_NORMAL = 1e-4
"""Stands for a normal share of 0 when scopes are compared."""


class _Excess(NamedTuple):
    """A scope's faults, where there are too many. The best explanation sorts first."""

    is_fallback: bool
    """It joins a few groups that are better told apart, if each has enough faults of its own."""
    unlikeliness: float
    cells: list[str]
    """As text, to settle ties."""
    scope: Scope
    hits: Days
    totals: Days
    bad_days: list[int]


def above_normal(cells: Mapping[Cell, Group], risk: float) -> Iterator[Finding]:
    """`risk` is the chance of any false finding, which all the tests share between them."""
    totals = {cell: by_day(group, bool) for cell, group in cells.items()}
    scopes = {by_upstream: _scopes(cells, by_upstream) for by_upstream in (False, True)}
    for kind in KINDS:
        of_kind = scopes[kind.may_be_upstreams]
        yield from _Search(kind, cells, totals, risk / len(KINDS) / len(of_kind)).run(of_kind)


def _scopes(cells: Iterable[Cell], by_upstream: bool) -> set[Scope]:
    scopes: dict[object, set[Cell]] = {}
    for cell in cells:
        upstreams = (cell[2], ...) if by_upstream else (...,)
        for name in product((cell[0], ...), (cell[1], ...), upstreams):
            scopes.setdefault(name, set()).add(cell)
    return {frozenset(scope) for scope in scopes.values()} or {frozenset()}


class _Search:
    """The counts of one kind of fault in each cell, and the tests on sets of cells."""

    def __init__(
        self, kind: Kind, cells: Mapping[Cell, Group], totals: Mapping[Cell, Days], risk: float
    ) -> None:
        self._kind, self._cells, self._totals, self._risk = kind, cells, totals, risk
        self._hits = {cell: kind.days(group) for cell, group in cells.items()}
        self._faulty = {cell for cell, hits in self._hits.items() if hits}
        self._has_upstreams = len({cell[2] for cell in cells}) > 1
        self._all = _sum(totals.values())

    def run(self, scopes: Iterable[Scope]) -> Iterator[Finding]:
        queue = sorted(filter(None, map(self._test, scopes)))
        taken: set[Cell] = set()
        while queue:
            best = heapq.heappop(queue)
            if taken.isdisjoint(best.scope):
                taken |= best.scope
                yield self._finding(best)
            elif rest := self._test(best.scope - taken):
                heapq.heappush(queue, rest)

    def _test(self, scope: Scope) -> _Excess | None:
        if not (faulty := scope & self._faulty):
            return None
        hits = _sum(self._hits[cell] for cell in faulty)
        totals = self._all if self._is_nameless(scope) else _sum(self._totals[c] for c in scope)
        count, total, normal = hits.total(), totals.total(), self._kind.normal
        days = sorted(day for day in totals if day is not None)
        risk = self._risk / 2 if len(days) > 1 else self._risk
        is_high = not normal or chance_of(count, total, normal) < risk
        bad_days = []
        if len(days) > 1:
            # If the whole period is high, only a day that is higher still is news.
            usual = min(1.0, RISE * count / total) if is_high else normal
            bad_days = [d for d in days if chance_of(hits[d], totals[d], usual) < risk / len(days)]
        if not (is_high or bad_days):
            return None
        spans = [(count, total), *((hits[day], totals[day]) for day in bad_days)]
        score = max(_log_ratio(*span, normal or _LEAST_NORMAL) for span in spans)
        is_few = 1 < len({cell[:2] for cell in faulty}) <= MOST_APART
        is_fallback = is_few and not self._is_one_upstream(scope)
        return _Excess(is_fallback, -score, sorted(map(str, scope)), scope, hits, totals, bad_days)

    def _is_nameless(self, scope: Scope) -> bool:
        """An error often names no model. Among themselves, these would be 100% errors."""
        return all(
            cell[0] is None and all(verdict.never_whole for _, verdict in self._cells[cell].endings)
            for cell in scope
        )

    def _is_one_upstream(self, scope: Scope) -> bool:
        may_be = self._has_upstreams and self._kind.may_be_upstreams
        return may_be and only(cell[2] for cell in scope) is not None

    def _finding(self, excess: _Excess) -> Finding:
        kind, hits, totals = self._kind, excess.hits, excess.totals
        scope = sorted(excess.scope, key=str)
        group = pooled(self._cells[cell] for cell in scope)
        details, counts = kind.details(group), kind.test(group)
        sentences = [f"{out_of(hits.total(), totals.total())} {kind.happened}."]
        facts, fix = dict(details.facts), details.fix
        if self._is_one_upstream(excess.scope):
            sentences.append(self._beside_other_upstreams(scope[0][2]))
        if worst := sorted(excess.bad_days, key=lambda d: -hits[d] / totals[d])[:_MOST_DAYS_NAMED]:
            shares = (f"{day_of(day)} ({percent(hits[day], totals[day])})" for day in sorted(worst))
            sentences.append(f"Worst on {', '.join(shares)}.")
        if len({cell[:2] for cell in scope if cell in self._faulty}) > 1:
            sentence, facts["groups"] = worst_first(self._parts(scope))
            sentences.append(sentence)
            key = facts["groups"][0]["model"], facts["groups"][0]["label"]
            # A cap that fits one prompt says nothing of another's.
            own = kind.details(pooled(self._cells[c] for c in scope if c[:2] == key)).fix
            fix = fix if own == fix else f"For {name_of_group(*key) or 'the worst'}: {own}"
        repaired = by_day(group, lambda v: v.fate == "repaired" and counts(v)).total()
        sentences += [details.evidence, f"A guard repaired {repaired:,}." if repaired else ""]
        return Finding(
            kind=kind.name,
            title=kind.title,
            model=only(cell[0] for cell in scope),
            label=only(cell[1] for cell in scope),
            upstream=only(cell[2] for cell in scope) if kind.may_be_upstreams else None,
            count=hits.total(),
            of=totals.total(),
            days=dated(hits),
            evidence=" ".join(filter(None, sentences)),
            fix=fix,
            facts={**facts, "repaired": repaired},
        )

    def _beside_other_upstreams(self, upstream: str) -> str:
        others = [cell for cell in self._cells if cell[2] != upstream]
        count = sum(self._hits[cell].total() for cell in others)
        total = sum(self._totals[cell].total() for cell in others)
        return f"All came from {upstream}; other upstreams had {out_of(count, total)}."

    def _parts(self, scope: Iterable[Cell]) -> Iterator[tuple[Key, int, int]]:
        counts, totals = Counter[Key](), Counter[Key]()
        for cell in scope:
            counts[cell[:2]] += self._hits[cell].total()
            totals[cell[:2]] += self._totals[cell].total()
        return ((key, counts[key], totals[key]) for key in counts)


def _sum(tables: Iterable[Days]) -> Days:
    total: Days = Counter()
    for table in tables:
        total.update(table)
    return total


def _log_ratio(hits: int, trials: int, normal: float) -> float:
    """How much likelier these counts are at their own share than at the normal one."""
    share, misses = hits / trials, trials - hits
    if share <= normal:
        return 0.0
    return hits * log(share / normal) + (misses and misses * log((1 - share) / (1 - normal)))
