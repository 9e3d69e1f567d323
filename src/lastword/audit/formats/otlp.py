"""Spans in OTLP's JSON encoding."""

from typing import Any

from lastword.audit.answer import Answer
from lastword.audit.formats import mlflow, spans
from lastword.audit.formats.exchange import Exchange
from lastword.jsontext import Json, dig

_FAILED = (2, "STATUS_CODE_ERROR")


def fits(record: Json) -> bool:
    return "spanId" in record or "startTimeUnixNano" in record


def read(record: Json) -> Exchange | Answer | None:
    get = record.get
    status = get("status") or {}
    span = spans.Span(
        get("spanId"),
        get("name"),
        get("startTimeUnixNano"),
        get("endTimeUnixNano"),
        status.get("code") in _FAILED,
        status.get("message"),
        _attributes(get("attributes")),
    )
    if "mlflow.spanType" in span.attributes:
        events = [_attributes(event.get("attributes")) for event in get("events") or ()]
        return mlflow.read_span(span, events)
    return spans.read(span)


def _attributes(pairs: Any) -> Json:
    return {pair["key"]: _plain(pair.get("value")) for pair in pairs or ()}


def _plain(value: Any) -> Any:
    """A value is an object whose one key names its type."""
    if not isinstance(value, dict):
        return value
    if (text := value.get("stringValue") or value.get("intValue")) is not None:
        return text
    for kind, inner in value.items():
        if inner is None:
            continue
        if kind == "arrayValue":
            return [_plain(item) for item in dig(inner, "values") or ()]
        return _attributes(dig(inner, "values")) if kind == "kvlistValue" else inner
    return None
