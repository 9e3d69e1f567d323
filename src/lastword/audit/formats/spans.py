"""A span's attributes, in OpenTelemetry's conventions for generative AI or in OpenInference's."""

import re
from typing import Any, NamedTuple

from lastword.audit.answer import Answer, count_of, id_of, name_of
from lastword.audit.formats import langfuse
from lastword.audit.formats.copies import (
    cap_in,
    hung_up,
    read_exception,
    read_traced,
    request_with,
)
from lastword.audit.formats.exchange import Exchange, decoded, first_of
from lastword.audit.formats.journal import verdict_for
from lastword.audit.times import seconds_between
from lastword.ending import Cause, Finish, Usage
from lastword.jsontext import Json, dig, objects

# Agents' spans repeat the reasons and usage of the calls inside them.
_GENERATES = (None, "chat", "text_completion", "generate_content")
_OLDER_REASON = re.compile(r"gen_ai\.(completion\.\d+|response)\.finish_reason|llm\.finish_reason")
_MODEL = ("gen_ai.request.model", "gen_ai.response.model", "llm.model_name")
_PROVIDER = ("gen_ai.provider.name", "gen_ai.system", "llm.provider", "llm.system")
_INPUT = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_OUTPUT = (
    "gen_ai.usage.output_tokens",
    "gen_ai.usage.completion_tokens",
    "llm.token_count.completion",
)
_REASONING = (
    "gen_ai.usage.reasoning.output_tokens",
    "llm.token_count.completion_details.reasoning",
)


class Span(NamedTuple):
    """What every encoding of a span has, with each value as the log spells it."""

    id: Any
    name: Any
    start: Any
    end: Any
    failed: bool
    message: Any
    attributes: Json
    """By their dotted names."""


def read(span: Span) -> Exchange | Answer | None:
    facts = span.attributes
    if "langfuse.observation.type" in facts:
        return langfuse.read_attributes(facts, span.id, span.name, span.start, span.end)
    if not _is_generation(facts):
        return None
    get = facts.get
    usage = Usage(
        count_of(first_of(facts, *_INPUT)),
        count_of(first_of(facts, *_OUTPUT)),
        count_of(first_of(facts, *_REASONING)),
    )
    settings, output = decoded(get("llm.invocation_parameters")), decoded(get("output.value"))
    cap = count_of(get("gen_ai.request.max_tokens")) or (settings and cap_in(settings)) or None
    if stops := get("gen_ai.request.stop_sequences"):
        settings = {"stop": stops}
    model = first_of(facts, *_MODEL) or dig(settings, "model")
    streamed = bool(get("gen_ai.request.stream") or get("llm.is_streaming"))
    streamed = streamed or (settings is not None and dig(settings, "stream") is True)
    reader = read_traced(output, usage, cap, _reasons(facts))
    if (span.failed or "error.type" in facts) and reader.first.reason is None:
        reader = read_exception(span.message, get("http.response.status_code"), get("error.type"))
    # The name, less its model, tells one instrumentation from another. Some of them record the
    # endings of buffered calls only.
    maker = f"{str(span.name or 'span').removesuffix(f' {model}')[:80]} spans"
    maker += f" of {provider}" if (provider := name_of(first_of(facts, *_PROVIDER))) else ""
    exchange = Exchange(
        reader,
        request_with(settings, cap),
        get("gen_ai.response.id") or span.id,
        span.start,
        model,
        get("lastword.label"),
        name_of(get("server.address")) or "",
        seconds_between(span.start, span.end),
        left=span.failed and hung_up(f"{get('error.type')} {span.message}"),
        copy=output,
        producer=f"{maker}, streamed" if streamed and not reader.recognized else maker,
    )
    return _own_span(facts, exchange, usage, cap) if "lastword.outcome" in facts else exchange


def _is_generation(facts: Json) -> bool:
    if kind := facts.get("openinference.span.kind"):
        return str(kind).upper() == "LLM"
    if operation := facts.get("gen_ai.operation.name"):
        return operation in _GENERATES
    if "embed" in f"{facts.get('llm.request.type')} {first_of(facts, *_MODEL)}":
        return False
    return bool(first_of(facts, *_MODEL) or _reasons(facts))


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
    return reasons or [
        v for k, v in facts.items() if v and "finish" in k and _OLDER_REASON.fullmatch(k)
    ]
