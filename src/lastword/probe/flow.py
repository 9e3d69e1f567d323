"""Does a stream's text arrive as it is written, or does some layer hold it back?

Chunks that come all at once prove nothing: a fast model sends them so. They were held back only
if the model was writing them for some time, and a longer answer that takes longer shows that.
"""

from itertools import pairwise
from statistics import median

from lastword.ending import Finish
from lastword.probe import questions, rehearsal
from lastword.probe.asker import Asker
from lastword.probe.exchange import Exchange
from lastword.probe.report import Check, Status

NAME = "streaming"
ROUNDS = 3

_PACE = 0.01  # seconds a token, where the server can be told
_SAME_BURST = 0.002  # seconds
_LEAST_WRITING = 0.2  # seconds; less is lost among the delays of a busy machine
_LARGE_BURST = 8  # tokens; more than speculative decoding yields at once


async def flow(asker: Asker, first: Exchange) -> tuple[Check, Exchange]:
    """Also returns a long answer, for the checks that need some text."""
    longs = [await _ask(asker, questions.LONG_CAP)]
    shorts: list[Exchange] = []
    while True:
        long = longs[-1]
        if _flows(long, shorts[-1] if shorts else first):
            message = f"{len(long.flowed)} chunks came over {_spread(long):.2f} s"
            return Check(NAME, Status.OK, message), longs[0]
        shorts.append(await _ask(asker, questions.SHORT_CAP))
        for exchange in (long, shorts[-1]):
            if not exchange.finished:
                # OpenAI reports a budget that reasoning took as an HTTP error.
                is_cut = exchange.ending.finish is Finish.LENGTH
                return exchange.unanswered(NAME, may_be_rejected=is_cut), longs[0]
        if doubt := _doubt(longs, shorts):
            return Check(NAME, Status.UNDECIDED, doubt), longs[0]
        if len(longs) == ROUNDS:
            return Check(NAME, Status.FAULT, _held_back(long)), longs[0]
        longs.append(await _ask(asker, questions.LONG_CAP))


async def _ask(asker: Asker, cap: int) -> Exchange:
    request = asker.question(questions.ESSAY, cap, stream=True)
    return await asker.ask(request, headers=rehearsal.paced(_PACE))


def _bursts(exchange: Exchange) -> int:
    gaps = (later - earlier for earlier, later in pairwise(exchange.flowed))
    return bool(exchange.flowed) + sum(gap > _SAME_BURST for gap in gaps)


def _spread(exchange: Exchange) -> float:
    return exchange.flowed[-1] - exchange.flowed[0] if exchange.flowed else 0.0


def _flows(long: Exchange, short: Exchange) -> bool:
    bursts, spread = _bursts(long), _spread(long)
    if bursts < 3 or spread < _LEAST_WRITING / 2:
        return False
    # A timer that flushes twice a second holds back even a slow model's few chunks.
    largest = 3 if spread / (bursts - 1) >= 0.5 else _LARGE_BURST
    # A layer may also wait for the end, and then play the chunks back.
    return len(long.flowed) / bursts < largest and spread >= (long.seconds - short.seconds) / 2


def _doubt(longs: list[Exchange], shorts: list[Exchange]) -> str | None:
    """Why these answers, none of which flowed, do not show that anything held them back."""
    for exchange in (*longs, *shorts):
        if exchange.only_reasoned or exchange.ending.usage.reasoning_tokens:
            return "reasoning, which may not be streamed, took the time"
    if any(len(long.ending.text) < 2 * len(shorts[0].ending.text) for long in longs):
        return "the answers were too much alike in length to show it"
    long_times = [exchange.seconds for exchange in longs]
    short_times = [exchange.seconds for exchange in shorts]
    writing = min(long_times) - median(short_times)
    if writing < _LEAST_WRITING:
        return "the answer came too fast to show whether chunks are held back"
    if min(long_times) <= max(short_times) or median(long_times) - min(long_times) > writing:
        return "the timing was too uneven to show whether chunks are held back"
    # Some providers send a few large chunks, each as soon as it is ready.
    if any(1 < _bursts(long) == len(long.flowed) for long in longs):
        return "the answer came in too few chunks to show whether they are held back"
    return None


def _held_back(long: Exchange) -> str:
    bursts = _bursts(long)
    how = "all at once" if bursts <= 1 else f"in {bursts} bursts"
    start = long.flowed[0] if long.flowed else long.seconds
    return (
        f"a buffering layer holds chunks back: an answer that took {long.seconds:.1f} s came "
        f"{how}, from {start:.1f} s on, and so did {ROUNDS - 1} more. "
        "In nginx, set proxy_buffering off and do not compress streams"
    )
