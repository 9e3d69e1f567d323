"""MLflow's traces: `Trace.to_json()`, and the rows of `mlflow.search_traces()`."""

from contextlib import suppress
from typing import Any

from lastword.audit.answer import Unreadable
from lastword.audit.formats.copies import cap_in, read_exception, read_traced, usage_in
from lastword.audit.formats.exchange import Exchange, decoded, first_of, is_chunk, read_logged
from lastword.audit.formats.spans import Span
from lastword.audit.times import seconds_between
from lastword.jsontext import Json, dig, loads, objects

_GENERATES = ("CHAT_MODEL", "LLM")


def fits(record: Json) -> bool:
    if "info" in record:
        return isinstance(dig(record, "data", "spans"), list)
    return "request_time" in record or "timestamp_ms" in record


def read(record: Json) -> list[Exchange]:
    trace = decoded(record.get("trace")) or record
    listed = dig(trace, "data", "spans") or decoded(record.get("spans"))
    if not isinstance(listed, list):
        raise Unreadable("an MLflow trace without its spans as JSON; keep the column `trace`")
    calls = {}
    for span in objects(listed):
        events = [event.get("attributes") or {} for event in objects(span.get("events"))]
        if call := read_span(_span(span), events):
            calls[call.id] = call, first_of(span, "parent_span_id", "parent_id")
    # A framework's span for a call has the SDK's span for the same call inside it.
    outer = {parent for _, parent in calls.values()}
    return [call for id, (call, _) in calls.items() if id is None or id not in outer]


def _span(span: Json) -> Span:
    return Span(
        span.get("span_id") or dig(span, "context", "span_id"),
        span.get("name"),
        first_of(span, "start_time_unix_nano", "start_time"),
        first_of(span, "end_time_unix_nano", "end_time"),
        "ERROR" in str(dig(span, "status", "code") or span.get("status_code")),
        dig(span, "status", "message") or span.get("status_message"),
        span.get("attributes") or {},
    )


def read_span(span: Span, events: list[Json]) -> Exchange | None:
    """`events` has the attributes of each of the span's events."""

    def get(name: str) -> Any:
        return _value(span.attributes.get(name))

    if get("mlflow.spanType") not in _GENERATES:
        return None
    request, output = get("mlflow.spanInputs"), get("mlflow.spanOutputs")
    cap = cap_in(request, get("invocation_params"))
    chunks = [_value(one["mlflow.chunk.value"]) for one in events if "mlflow.chunk.value" in one]
    reader = read_traced(output, usage_in(get("mlflow.chat.tokenUsage")), cap)
    if any(map(is_chunk, chunks[:2])):
        # MLflow writes `stop` into the output of a stream that had no ending. Its chunks are true,
        # but a long stream has lost its first ones, so they serve only to show that there was none.
        streamed = read_logged(chunks)
        reader = streamed if streamed.first.reason is None else reader
    if span.failed and reader.first.reason is None:
        raised = next((one for one in events if "exception.type" in one), {})
        message = raised.get("exception.message") or span.message
        reader = read_exception(message, kind=raised.get("exception.type"))
    return Exchange(
        reader,
        request,
        span.id,
        span.start,
        get("mlflow.llm.model") or get("model"),
        duration=seconds_between(span.start, span.end),
        copy=output,
        producer=f"MLflow's {str(span.name)[:80]} spans",
    )


def _value(value: Any) -> Any:
    """MLflow writes each attribute as JSON text."""
    if isinstance(value, str):
        with suppress(ValueError):
            return loads(value)
    return value
