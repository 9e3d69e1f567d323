"""The order of a probe, and what it can cost."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import httpx2

from lastword.mock_protocol import DROP_QUESTIONS
from lastword.probe import continuing, delivery, drops, flow, questions, rehearsal, timeouts, trials
from lastword.probe.asker import Asker, most_input
from lastword.probe.contact import contact
from lastword.probe.exchange import Exchange
from lastword.probe.labels import Labels
from lastword.probe.report import Check, Cost, Report, Unreachable
from lastword.probe.target import Target
from lastword.probe.verdict import policy_for, with_sides
from lastword.repair.seams.continuation import PROBE_TOKENS

LONGEST_WAIT = 3600.0

_INSTANT = 0.05  # seconds for a short answer


def _each(cap: int, request_bytes: int = 240, *, tools: bool = False) -> Cost:
    return Cost(1, most_input(request_bytes, tools=tools), cap)


# Every request that the checks may need, second looks included.
_CHECKS_COST = (
    _each(questions.SHORT_CAP + questions.SECOND_LOOK) * 4
    + (_each(questions.LONG_CAP) + _each(questions.SHORT_CAP)) * flow.ROUNDS
    + _each(questions.ROOMY_CAP) * 2
    + _each(questions.TOOL_CAP + questions.SECOND_LOOK, 480, tools=True) * 4
    + _each(PROBE_TOKENS)
    + _each(questions.DROP_CAP) * len(DROP_QUESTIONS)
    + _each(questions.QUOTE_CAP, 1200) * continuing.QUOTE_TRIES
)


@dataclass(frozen=True)
class Probe:
    """Raises ValueError for settings that cannot be used."""

    target: Target
    patience: float
    """Seconds to wait for the first answer."""
    direct: Target | None = None
    """The provider behind the route."""
    max_wait: float | None = None
    """The longest time limit to look for; None looks for none."""
    extra: Mapping[str, Any] = field(default_factory=dict)
    """Fields to add to every request."""

    def __post_init__(self) -> None:
        for name, seconds in (("max-wait", self.max_wait), ("patience", self.patience)):
            if seconds is not None and not 0 < seconds <= LONGEST_WAIT:
                raise ValueError(f"--{name} must be above 0 and at most {LONGEST_WAIT:g} seconds")

    @property
    def most_cost(self) -> Cost:
        return self._most_for_one * (2 if self.direct else 1)

    @property
    def _most_for_one(self) -> Cost:
        cost = _CHECKS_COST + (trials.most_cost(self.max_wait) if self.max_wait else Cost())
        return cost + Cost(input_tokens=cost.requests * (len(str(self.extra)) // 3))

    def run(self) -> Report:
        """Raises Unreachable."""
        return asyncio.run(self._run())

    async def _run(self) -> Report:
        async with _client() as client:
            route = _Examination(self._asker(client, self.target))
            direct = _Examination(self._asker(client, self.direct)) if self.direct else None
            await _reach(route, direct)
            for side in filter(None, (route, direct)):
                await side.check()
            if self.max_wait:
                await route.check_limits(self.max_wait)
                if direct and any(check.seconds for check in route.checks):
                    await direct.check_limits(self.max_wait)
        if direct is None:
            return route.report()
        route.checks = with_sides(route.checks, direct.checks)
        return route.report(direct.report())

    def _asker(self, client: httpx2.AsyncClient, target: Target) -> Asker:
        return Asker(client, target, self._most_for_one, self.patience, self.extra)


class _Examination:
    """The checks of one target."""

    first: Exchange
    long: Exchange

    def __init__(self, asker: Asker) -> None:
        self.asker = asker
        self.labels = Labels(asker)
        self.checks: list[Check] = []

    async def check(self) -> None:
        asker, labels, add = self.asker, self.labels, self.checks.append
        buffered = await asker.ask(
            asker.question(questions.ESSAY, questions.SHORT_CAP, stream=False)
        )
        add(await labels.text_cut("cut_buffered", buffered))
        add(await labels.text_cut("cut_streamed", self.first))
        instant = rehearsal.comes_from_mock(self.first) or buffered.seconds < _INSTANT
        roomy = instant or buffered.only_reasoned or buffered.status == 400
        cap = questions.ROOMY_CAP if roomy else questions.ONE_WORD_CAP
        add(await labels.whole("whole_buffered", cap, stream=False))
        add(await labels.whole("whole_streamed", cap, stream=True))
        streaming, self.long = await flow.flow(asker, self.first)
        # Later requests provoke the server, and what it does then is for their own checks.
        plain = list(asker.exchanges)
        for name, stream in (("cut_tool_buffered", False), ("cut_tool_streamed", True)):
            if asker.target.api.force:
                add(await labels.tool_cut(name, stream=stream))
        add(delivery.terminal_event(asker, [one for one in plain if one.request.stream]))
        add(delivery.usage(asker, plain))
        add(delivery.cap(asker, plain))
        add(delivery.answered(plain))
        add(delivery.cache(plain))
        add(streaming)
        add(await continuing.prefill(asker))
        add(await continuing.quoted_tail(asker, self.long))
        if rehearsal.comes_from_mock(self.first):
            add(await drops.dropped_stream(asker))

    async def check_limits(self, longest: float) -> None:
        asker, earlier = self.asker, list(self.asker.exchanges)
        if rehearsal.is_mock(self.first):
            tried = await trials.on_mock(asker, longest)
        else:
            tried = await trials.on_any_server(asker, longest, self.first, self.long)
        self.checks += timeouts.limits(tried, earlier, longest)

    def report(self, direct: Report | None = None) -> Report:
        target = self.asker.target
        return Report(
            target.shown,
            target.model,
            target.api.dialect.name,
            tuple(self.checks),
            policy_for(self.checks, self.labels.reasons()),
            self.asker.spent,
            direct,
        )


def _client() -> httpx2.AsyncClient:
    # A new connection each time: some servers drop a reused one, which is not what is asked.
    limits = httpx2.Limits(max_keepalive_connections=0)
    try:
        return httpx2.AsyncClient(timeout=None, limits=limits, follow_redirects=False)
    except (ImportError, OSError, ValueError, httpx2.InvalidURL):
        # The error itself may quote a proxy's password.
        raise Unreachable("the environment's proxy or certificate settings are unusable") from None


async def _reach(route: _Examination, direct: _Examination | None) -> None:
    """Both sides, before either costs more than a few tokens."""
    complaints: dict[_Examination, Unreachable] = {}
    for side in filter(None, (route, direct)):
        try:
            side.first = await contact(side.asker)
        except Unreachable as complaint:
            complaints[side] = complaint
    if route in complaints and direct:
        other = "fails too" if direct in complaints else "answers, so the route is at fault"
        raise Unreachable(f"{complaints[route]}. The provider itself {other}")
    if complaints:
        raise complaints.get(route) or Unreachable(f"--direct {complaints.popitem()[1]}")
