"""When the fake provider behind a route drops a stream, does the caller get to see that?"""

from lastword.ending import WHOLE
from lastword.mock_protocol import DROP_ANSWER, DROP_QUESTIONS
from lastword.probe import questions
from lastword.probe.asker import Asker
from lastword.probe.exchange import Exchange
from lastword.probe.report import Check, Status

NAME = "dropped_stream"

_OPENING = DROP_ANSWER[:16]
_NAMING_HEADERS = ("via", "server", "x-litellm-version")


async def dropped_stream(asker: Asker) -> Check:
    doubt = None
    for question in DROP_QUESTIONS.values():
        exchange = await asker.ask(asker.question(question, questions.DROP_CAP, stream=True))
        was_dropped = exchange.ending.text.startswith(_OPENING)
        if was_dropped and (exchange.label in WHOLE or exchange.ending.complete):
            return Check(NAME, Status.FAULT, _invented(asker, exchange))
        if was_dropped or (exchange.broke and exchange.status != 503):
            continue
        if not exchange.finished:
            return exchange.unanswered(NAME)
        doubt = "the request for a drop did not reach the fake provider"
    if doubt:
        return Check(NAME, Status.UNDECIDED, doubt, ran=False)
    return Check(NAME, Status.OK, "a stream that the fake provider drops arrives as unfinished")


def _invented(asker: Asker, exchange: Exchange) -> str:
    safe, headers = asker.target.safe, exchange.headers
    names = [f"{name}: {safe(headers[name])}" for name in _NAMING_HEADERS if name in headers]
    who = f" (the response has {'; '.join(names)})" if names else ""
    return (
        f'a hop on this route invents "{safe(str(exchange.ending.raw))}": the fake provider '
        f"dropped a stream, and it arrived labelled as whole{who}. "
        "Put a lastword gateway between that hop and the provider"
    )
