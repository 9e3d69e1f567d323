"""Requests that are made to last, so that a time limit on the route ends them.

An ordinary server cannot be asked to pause. But a long stream is duration without silence, and
a long buffered answer is silence until it is done. Reading slowly causes neither, since socket
buffers take the whole answer, and sending slowly only meets the limits on uploads.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable
from itertools import combinations
from typing import NamedTuple

from lastword.probe import questions, rehearsal
from lastword.probe.asker import Asker, most_input
from lastword.probe.exchange import Exchange
from lastword.probe.report import Cost

SHORTEST_LIMIT = 0.25  # seconds; what fails sooner is an error, not a timeout

_TRIES = 3
_FULL_TRIES = 4
_FASTEST_MODEL = 200  # tokens a second that the budget allows for
_SAFE_CAP = 1024
_OVERTIME = 1.05  # so that a limit of exactly the longest wait is met
# Ollama drops a stream by itself once the model repeats one token.
_RUN = re.compile(r"(.{1,12})\1{20}\Z", re.DOTALL)


class Trials(NamedTuple):
    """Each list holds the tries of one experiment, which is repeated only while it is cut."""

    lasting: list[Exchange]
    """Streams that keep coming."""
    silent: list[Exchange]
    """Buffered requests."""
    stalled: list[Exchange]
    """Streams that pause after their first words. Only the mock makes them."""
    pace: float | None = None
    """The longest pause in a lasting stream, where the mock was told to keep one."""


def most_cost(longest: float) -> Cost:
    output = _FULL_TRIES * _largest_cap(longest)
    return Cost(3 * _TRIES, 3 * _TRIES * most_input(300), output)


def _largest_cap(longest: float) -> int:
    return max(256, round(_FASTEST_MODEL * longest))


def was_cut(exchange: Exchange) -> bool:
    plainly_timeout = exchange.status not in (500, 502, 503)
    least = SHORTEST_LIMIT if plainly_timeout else 4 * SHORTEST_LIMIT
    looped = _RUN.search(exchange.ending.text[-400:])
    return exchange.broke and exchange.seconds >= least and not looped


def agreed(times: list[float]) -> float | None:
    """The time on which two tries agree. Delays only ever add, so it is the smaller."""
    pairs = combinations(sorted(times), 2)
    return next((a for a, b in pairs if b - a <= max(0.1 * a, 0.15)), None)


async def on_any_server(asker: Asker, longest: float, short: Exchange, long: Exchange) -> Trials:
    # A larger cap than needed would keep a server busy that does not notice the probe leave.
    writing = max(long.seconds - short.seconds, long.seconds / 4, 0.001)
    rate = (questions.LONG_CAP - questions.SHORT_CAP) / writing
    cap = min(_largest_cap(longest), questions.LONG_CAP + round(2 * rate * longest))

    async def trial(turn: int, *, stream: bool) -> Exchange:
        nonlocal cap
        while True:
            request = asker.question(questions.endless(turn), cap, stream=stream)
            request = asker.target.api.endless(request)
            exchange = await asker.ask(request, duration=longest * _OVERTIME)
            problem = exchange.reader.problem
            if exchange.status not in (400, 413, 422) or problem is None:
                return exchange
            smaller = problem.model_limit() or problem.room_in_window(100) or _SAFE_CAP
            if not 0 < smaller < cap:
                return exchange
            cap = smaller

    # In turn: a server with one slot would leave the stream waiting in silence.
    lasting = await _repeated(lambda turn: trial(turn, stream=True))
    return Trials(lasting, await _repeated(lambda turn: trial(turn, stream=False)), [])


async def on_mock(asker: Asker, longest: float) -> Trials:
    duration = longest * _OVERTIME
    longest_answer = max(one.tokens or 0 for one in asker.exchanges)
    tokens = min(max(longest_answer, questions.SHORT_CAP), _largest_cap(0))
    # With another pace each time, a limit on bytes does not look like one on seconds.
    paces = [1.1 * duration / tokens * 1.3**turn for turn in range(_TRIES)]

    async def trial(cap: int, headers: dict[str, str], *, stream: bool) -> Exchange:
        request = asker.question(questions.ESSAY, cap, stream=stream)
        return await asker.ask(request, headers=headers, duration=duration)

    stall = rehearsal.stalled(duration + 1)
    lasting, silent, stalled = await asyncio.gather(
        _repeated(lambda turn: trial(tokens, rehearsal.paced(paces[turn]), stream=True)),
        _repeated(lambda _: trial(questions.SHORT_CAP, stall, stream=False)),
        _repeated(lambda _: trial(questions.SHORT_CAP, stall, stream=True)),
    )
    return Trials(lasting, silent, stalled, paces[-1])


async def _repeated(trial: Callable[[int], Awaitable[Exchange]]) -> list[Exchange]:
    tries: list[Exchange] = []
    for turn in range(_TRIES):
        tries.append(await trial(turn))
        if not was_cut(tries[-1]) or agreed([one.seconds for one in tries]):
            break
    return tries
