"""The first request, and the one line that says why a route cannot be examined."""

import re

from lastword.ending import Finish
from lastword.framing.base import BLANK
from lastword.probe import questions
from lastword.probe.asker import Asker
from lastword.probe.exchange import TIMEOUT_STATUSES, Exchange
from lastword.probe.report import Unreachable
from lastword.probe.target import Target

_ABOUT_KEY = re.compile(r"api.?key|unauthenticated|unauthori[sz]ed|authentication|credential")
_ABOUT_MODEL = re.compile(r"\b(model|deployment)s?(?![a-z/])|models/\S+ is not found")
_NO_SUCH_MODEL = re.compile(
    r"(invalid|unknown|unsupported|no such|not a valid)[ _]model"
    r"|model.{0,100}(not.?found|not exist|is unknown|identifier is invalid)"
)


async def contact(asker: Asker) -> Exchange:
    """Streams a short answer. A stream, because one that ignores its cap can be left."""
    target, first_base = asker.target, asker.target.bases[0]
    exchange = refused = await _ask(asker)
    while exchange.status == 404 and not _is_about_model(exchange) and len(target.bases) > 1:
        del target.bases[0]
        exchange = await _ask(asker)
    if complaint := _complaint(exchange, target):
        if exchange.status == 404 and not _is_about_model(exchange):
            target.bases, complaint = [first_base], _complaint(refused, target)
        raise Unreachable(f"{target.shown}: {complaint}")
    asker.reached = True
    return exchange


async def _ask(asker: Asker) -> Exchange:
    return await asker.ask(asker.question(questions.ESSAY, questions.SHORT_CAP, stream=True))


def _complaint(exchange: Exchange, target: Target) -> str | None:
    """The provider's message decides the wording but is never quoted: it may echo the key."""
    status, dialect = exchange.status, exchange.dialect.name
    if exchange.succeeded and (exchange.flowed or exchange.ending.text or exchange.finished):
        return None
    if exchange.ending.finish is Finish.LENGTH:
        return None  # A cut that is reported as an HTTP error.
    if not exchange.connected:
        return f"cannot connect: {exchange.failure}"
    if exchange.timed_out:
        return (
            f"no answer within {exchange.seconds:.0f} s. "
            "If the model is slow to load or to start, raise --patience"
        )
    if status is None:
        return f"no HTTP answer: {exchange.mishap}"
    if 300 <= status < 400:
        location = target.shown_location(exchange.headers.get("location", ""))
        return f"HTTP {status} redirects to {location}. The key was not sent on; probe that address"
    blames_key = status in (200, 400) and _ABOUT_KEY.search(_said(exchange))
    if blames_key or (status in (401, 403) and not _is_about_model(exchange)):
        variable = target.key.variable
        if target.has_key:
            return f"HTTP {status}: the key in {variable} was refused"
        return f"HTTP {status}: access was refused, and there is no key in {variable}"
    if _is_about_model(exchange):
        return f"HTTP {status}: the model {target.model!r} is unknown, or not open to this key"
    if status in (*TIMEOUT_STATUSES, 502):
        return f"{exchange.mishap}: a proxy got no answer from the server behind it"
    if status < 500 and exchange.body.lstrip(BLANK)[:1] == b"<":
        return f"HTTP {status} with an HTML page, not the {dialect} API. Check the URL"
    if status in (404, 405):
        return f"HTTP {status}: no such endpoint or model. Check the URL, --model and --dialect"
    if exchange.reader.problem and not exchange.reader.problem.fixed:
        codes = ", ".join(map(target.safe, dict.fromkeys(exchange.reader.problem.codes)))
        fields = (name for name in exchange.request.fields if name != "model")
        named = ", ".join(name for name in fields if f"'{name}'" in _said(exchange))
        details = [exchange.ending.summary, codes and f"code {codes}", named and f"about {named}"]
        return f"HTTP {status}: {', '.join(filter(None, details))}"
    if exchange.reader.is_answer or exchange.failure:
        return f"the answer broke off before its first word: {exchange.mishap}"
    return f"HTTP {status}, but the body is no {dialect} answer. Check the URL and --dialect"


def _said(exchange: Exchange) -> str:
    problem = exchange.reader.problem
    if problem is None or exchange.body.lstrip(BLANK)[:1] == b"<":
        return ""
    return " ".join((*problem.codes, problem.message)).lower()


def _is_about_model(exchange: Exchange) -> bool:
    said = _said(exchange)
    pattern = _ABOUT_MODEL if exchange.status in (403, 404) else _NO_SUCH_MODEL
    return exchange.status != 401 and bool(pattern.search(said))
