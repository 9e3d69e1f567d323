"""Spans in OTLP's JSON encoding, with the attributes of the conventions for generative AI."""

import re
from typing import Any

from lastword.audit.answer import Answer, Unreadable, count_of, id_of, name_of
from lastword.audit.formats.exchange import Exchange, decoded, first_of, read_failure, read_reasons
from lastword.audit.formats.journal import verdict_for
from lastword.ending import Cause, Finish, Usage
from lastword.jsontext import Json, dig, objects

# Agents' spans repeat the reasons and usage of the calls inside them.
_GENERATES = (None, "chat", "text_completion", "generate_content")
_OLDER_REASON = re.compile(r"gen_ai\.(completion\.\d+|response)\.finish_reason|llm\.finish_reason")
_INPUT = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens")
_OUTPUT = ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens")
_FAILED = (2, "STATUS_CODE_ERROR")


def fits(record: Json) -> bool:
    return "spanId" in record or "startTimeUnixNano" in record


def read(span: Json) -> Exchange | Answer | None:
    facts = {pair["key"]: _plain(pair.get("value")) for pair in objects(span.get("attributes"))}
    model = first_of(facts, "gen_ai.request.model", "gen_ai.response.model", "llm.model_name")
    operation, reasons = facts.get("gen_ai.operation.name"), _reasons(facts)
    failed = dig(span, "status", "code") in _FAILED or "error.type" in facts
    if operation not in _GENERATES or not (reasons or operation or (model and failed)):
        return None
    usage = Usage(
        count_of(first_of(facts, *_INPUT)),
        count_of(first_of(facts, *_OUTPUT)),
        count_of(facts.get("gen_ai.usage.reasoning.output_tokens")),
    )
    cap = count_of(facts.get("gen_ai.request.max_tokens"))
    start = span.get("startTimeUnixNano")
    exchange = Exchange(
        read_reasons(reasons, usage),
        {"max_tokens": cap, "stop": facts.get("gen_ai.request.stop_sequences")} if cap else None,
        facts.get("gen_ai.response.id") or span.get("spanId"),
        start,
        model,
        facts.get("lastword.label"),
        name_of(facts.get("server.address")) or "",
        _seconds_between(start, span.get("endTimeUnixNano")),
    )
    if "lastword.outcome" in facts:
        return _own_span(facts, exchange, usage, cap)
    if failed and not reasons:
        error = {"type": facts.get("error.type"), "message": dig(span, "status", "message")}
        exchange.reader = read_failure(error, facts.get("http.response.status_code"))
    elif not reasons:
        raise Unreadable("a span without gen_ai.response.finish_reasons")
    return exchange


def _own_span(facts: Json, exchange: Exchange, usage: Usage, cap: int | None) -> Answer:
    """A guard has judged the call already, with the body before it."""
    first, final = (
        (
            Finish(facts[f"lastword.{which}finish"]),
            Cause(cause) if (cause := facts.get(f"lastword.{which}cause")) else None,
        )
        for which in ("first_", "")
    )
    # A span sums its requests, so only with one is it known what each took.
    single = len(facts.get("lastword.actions") or ()) <= 1
    choices = count_of(facts.get("gen_ai.request.choice.count")) or 1
    length = usage.output_tokens // choices if single and usage.output_tokens else None
    return Answer(
        verdict_for(first, final, facts["lastword.outcome"]),
        id_of(exchange.id),
        exchange.time,
        name_of(exchange.model),
        usage.input_tokens or 0,
        usage.output_tokens or 0,
        length,
        name_of(exchange.label),
        cap,
        first_length=length or (cap if first[1] is Cause.OUTPUT_BUDGET else None),
        reasoning_tokens=usage.reasoning_tokens if single else None,
        raw=name_of(facts.get("lastword.raw")),
        categories=tuple(filter(None, map(name_of, facts.get("lastword.categories") or ()))),
        status=count_of(facts.get("error.type")),
        upstream=exchange.upstream,
        duration=exchange.duration if single else None,
    )


def _reasons(facts: Json) -> list[Any]:
    # An SDK without arrays writes one as JSON text.
    if reasons := decoded(facts.get("gen_ai.response.finish_reasons")):
        return reasons if isinstance(reasons, list) else [reasons]
    messages = objects(decoded(facts.get("gen_ai.output.messages")))
    reasons = [message["finish_reason"] for message in messages if message.get("finish_reason")]
    return reasons or [value for key, value in facts.items() if _OLDER_REASON.fullmatch(key)]


def _plain(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if "arrayValue" in value:
        return [_plain(item) for item in dig(value, "arrayValue", "values") or ()]
    if "kvlistValue" in value:
        pairs = objects(dig(value, "kvlistValue", "values"))
        return {pair["key"]: _plain(pair.get("value")) for pair in pairs}
    return next(iter(value.values()), None)


def _seconds_between(start: Any, end: Any) -> float | None:
    try:
        return (int(end) - int(start)) / 1e9
    except (TypeError, ValueError):
        return None
