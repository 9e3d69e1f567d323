"""Can a cut answer be continued on this route? The guard's own tests and seams decide."""

import re

from lastword.modeltext import HALF_CHARACTER
from lastword.probe import questions
from lastword.probe.asker import Asker
from lastword.probe.exchange import Exchange
from lastword.probe.report import Check, Status
from lastword.repair.seams import continuation
from lastword.repair.seams.base import Cut, Means

PREFILL, QUOTE = "prefill", "quoted_tail"
QUOTE_TRIES = 2  # What a guard's default bound leaves for the first seam.

_SHORTEST_TEXT = 80


async def prefill(asker: Asker) -> Check:
    plain = asker.question(continuation.PROBE_QUESTION, questions.SHORT_CAP, stream=False)
    if (known := plain.honours_prefill()) is not None:
        if known:
            return Check(PREFILL, Status.OK, "this API goes on from its prompt")
        return Check(PREFILL, Status.NOTE, "this API or model has no prefill, and none is sent")
    counting = plain.probe(
        continuation.PROBE_QUESTION, continuation.PROBE_PREFILL, continuation.PROBE_TOKENS
    )
    exchange = await asker.ask(asker.with_extra(counting))
    problem, reply = exchange.reader.problem, exchange.ending.text
    if problem and problem.rejects_prefill:
        return Check(PREFILL, Status.NOTE, f"prefill is rejected openly (HTTP {exchange.status})")
    if not exchange.finished:
        return exchange.unanswered(PREFILL, may_be_rejected=True)
    if exchange.only_reasoned or not reply.strip():
        return Check(PREFILL, Status.UNDECIDED, "reasoning took the budget, or there was no text")
    echoed = reply.lstrip().startswith(continuation.PROBE_PREFILL)
    if echoed and asker.overrun:
        return Check(PREFILL, Status.UNDECIDED, "without a cap, a new start looks like an echo")
    if continuation.honours_prefill(reply):
        return Check(PREFILL, Status.OK, "prefill is honoured" + ", and echoed" * echoed)
    if re.fullmatch(r"\W*(5\b.*)?", reply.lstrip().removeprefix(continuation.PROBE_PREFILL)):
        return Check(PREFILL, Status.UNDECIDED, "the reply neither went on nor began anew")
    message = (
        "prefill is silently ignored: the request is accepted, and the model begins a new turn. "
        "A guard notices; code that appends such a reply gets a broken text"
    )
    return Check(PREFILL, Status.NOTE, message)


async def quoted_tail(asker: Asker, cut: Exchange) -> Check:
    """`cut` is an answer that stopped short."""
    text = cut.ending.text.rstrip(HALF_CHARACTER)
    if len(text) < _SHORTEST_TEXT or not _stopped_short(cut):
        return Check(QUOTE, Status.UNDECIDED, "no answer was cut with enough text to continue")
    request = cut.request.with_cap(questions.QUOTE_CAP)
    for failed in range(QUOTE_TRIES):
        chosen = continuation.choose(Cut(text, len(text)), Means(["quote"], ["quote"] * failed))
        if chosen is None or chosen.instruction is None:
            return Check(QUOTE, Status.UNDECIDED, "the text has no end that could be quoted")
        asking = request.instructed(chosen.assistant, chosen.instruction)
        reply = await asker.ask(asking)
        chosen.seam.feed(reply.ending.text)
        chosen.seam.finish(reply.ending.complete)
        if chosen.seam.joined and not chosen.seam.failed:
            return Check(QUOTE, Status.OK, f"the model repeated the tail on try {failed + 1}")
        if not reply.finished:
            return reply.unanswered(QUOTE, may_be_rejected=True)
        if reply.only_reasoned:
            return Check(QUOTE, Status.UNDECIDED, "reasoning took the budget")
    message = f"the model did not repeat the tail and go on in {QUOTE_TRIES} tries on one text"
    return Check(QUOTE, Status.NOTE, message)


def _stopped_short(exchange: Exchange) -> bool:
    return not exchange.ending.complete or len(exchange.flowed) >= exchange.cap
