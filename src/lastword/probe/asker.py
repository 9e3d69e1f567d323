"""Sends the probe's requests to one route, and keeps them within the cost that was announced."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any

import httpx2

from lastword.dialects.request import Path, Request
from lastword.ending import Finish
from lastword.probe.apis import Tool
from lastword.probe.exchange import Exchange
from lastword.probe.report import Cost
from lastword.probe.target import Target

_HEADERS = {
    "content-type": "application/json",
    # Or a lastword gateway on the route would repair each cut, at a cost that was not announced.
    "lastword-accept": ",".join(Finish),
    "lastword-delivery": "live",
}
_REJECTED = (400, 422)
_MOST_TIMEOUTS = 2
_MOST_RETRIES = 2
_BEFORE_RETRY = 0.5  # seconds
_PATIENCE_ONCE_REACHED = 3  # times the patience for the first answer
_SLOWEST_TOKEN = 1.0  # seconds
# What a chat template adds to a prompt, and what providers add to explain tools.
_TEMPLATE_TOKENS, _TOOL_TOKENS = 60, 600


def most_input(request_bytes: int, *, tools: bool = False) -> int:
    return request_bytes // 3 + _TEMPLATE_TOKENS + _TOOL_TOKENS * tools


class Asker:
    def __init__(
        self,
        client: httpx2.AsyncClient,
        target: Target,
        allowed: Cost,
        patience: float,
        extra: Mapping[str, Any],
    ) -> None:
        self.target = target
        self.patience = patience
        self.allowed = allowed
        self.spent = Cost()
        self.exchanges: list[Exchange] = []
        self.dropped: list[Path] = []
        """Fields that this server rejects."""
        self.overrun: Exchange | None = None
        """The first answer that went far past its cap."""
        self.reached = False
        self._client = client
        self._extra = extra
        self._corrections: list[Callable[[Request], Request | None]] = []
        self._reserved = Cost()
        self._timeouts = self._retries = 0

    def question(self, text: str, cap: int, *, stream: bool, tool: Tool | None = None) -> Request:
        target = self.target
        route = target.route(stream=stream)
        request = target.api.question(route, target.model, text, stream=stream, tool=tool)
        return self.with_extra(request).with_cap(cap)

    def with_extra(self, request: Request) -> Request:
        """Adds the user's own fields. Where both have one, the probe's stays."""
        return request.with_fields(_merged(self._extra, request.fields))

    async def ask(
        self,
        request: Request,
        *,
        headers: Mapping[str, str] = {},
        duration: float | None = None,
    ) -> Exchange:
        """`duration` is for a request that is meant to last, and to be left at that time."""
        while True:
            for place in self.dropped:
                if request.get(*place) is not None:
                    request = request.with_value(place, None)
            for correct in self._corrections:
                request = correct(request) or request
            exchange = await self._send(request, headers, duration)
            if self._learn_from_rejection(exchange):
                continue
            self.exchanges.append(exchange)
            may_retry = self.reached and not duration and self._retries < _MOST_RETRIES
            if not (may_retry and exchange.was_turned_away):
                return exchange
            self._retries += 1
            await asyncio.sleep(_BEFORE_RETRY * self._retries)

    async def _send(
        self,
        request: Request,
        headers: Mapping[str, str],
        duration: float | None,
    ) -> Exchange:
        exchange = Exchange(self.target.api.dialect, request)
        most = self._most(exchange)
        exchange.unsent = self._obstacle(most)
        if exchange.unsent:
            return exchange
        if duration:
            reasons = [one.ending.raw for one in self.exchanges if one.finished]
            exchange.needs_reason = bool(reasons) and None not in reasons
        longest = self.patience * _PATIENCE_ONCE_REACHED + exchange.cap * _SLOWEST_TOKEN
        self._reserved += most
        await exchange.run(
            self._client,
            self.target.url(stream=request.stream),
            {**_HEADERS, **self.target.headers, **headers},
            silence=duration or self._silence(exchange),
            duration=duration or longest,
            too_much=_runs_away,
        )
        cost = _cost(exchange, most)
        self.spent += cost
        self._reserved += cost + most * -1
        self._timeouts += exchange.timed_out and duration is None
        if _runs_away(exchange) or (exchange.tokens or 0) > 1.5 * exchange.cap + 8:
            self.overrun = self.overrun or exchange
        return exchange

    def _silence(self, exchange: Exchange) -> float:
        if not self.reached:
            return self.patience
        # A buffered answer is silent for as long as it takes to write.
        first = next((one for one in self.exchanges if one.succeeded), self.exchanges[0])
        expected = first.seconds * max(1.0, exchange.cap / max(1, first.cap))
        return _PATIENCE_ONCE_REACHED * max(self.patience, 0 if first.timed_out else expected)

    def _most(self, exchange: Exchange) -> Cost:
        body = exchange.request.encode()
        # Some servers ignore the cap, and some do not count reasoning against it.
        excess = [(one.ending.usage.output_tokens or 0) - one.cap for one in self.exchanges]
        tools = b'"tools"' in body
        return Cost(1, most_input(len(body), tools=tools), exchange.cap + max([0, *excess]))

    def _obstacle(self, most: Cost) -> str | None:
        if self.overrun and self.overrun.left:
            return "not sent, since nothing bounds what an answer costs"
        if self._timeouts >= _MOST_TIMEOUTS:
            return "not sent, since the route had stopped answering"
        total = self._reserved + most
        if total.output_tokens > self.allowed.output_tokens or total.tokens > self.allowed.tokens:
            return "not sent, to stay within the announced cost"
        return None

    def _learn_from_rejection(self, exchange: Exchange) -> bool:
        """Whether the server named something in the request that can be changed."""
        problem, request = exchange.reader.problem, exchange.request
        if exchange.status not in _REJECTED or problem is None:
            return False
        if request.corrected(problem):
            self._corrections.append(lambda later: later.corrected(problem))
            return True
        places = self.target.api.dispensable(request)
        named = [place for place in places if place[-1].encode() in exchange.body]
        # Some servers quote the whole request; the message, if there is one, is more exact.
        named = [place for place in named if place[-1] in problem.message] or named
        self.dropped += named
        return bool(named)


def _runs_away(exchange: Exchange) -> bool:
    # Some gateways send a character at a time, so this counts characters and not events.
    text = exchange.reader.text
    return len(text) > exchange.cap and sum(map(len, text)) > 16 * exchange.cap + 256


def _cost(exchange: Exchange, most: Cost) -> Cost:
    if not (exchange.succeeded or exchange.broke or exchange.timed_out):
        return Cost(1)
    usage = exchange.ending.usage
    output = usage.output_tokens or most.output_tokens
    return Cost(1, usage.input_tokens or most.input_tokens, output)


def _merged(under: Any, over: Any) -> Any:
    if not (isinstance(under, Mapping) and isinstance(over, Mapping)):
        return over
    return {**under, **{key: _merged(under.get(key), value) for key, value in over.items()}}
