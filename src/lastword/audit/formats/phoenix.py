"""Spans as Phoenix exports them, and as OpenTelemetry's Python SDK prints them."""

from typing import Any

from lastword.audit.answer import Answer
from lastword.audit.formats import spans
from lastword.audit.formats.exchange import Exchange, decoded, first_of
from lastword.jsontext import Json, dig

_PREFIX = "attributes."
_DEEPEST = 4
# These hold a whole JSON value, which a table's reader has decoded.
_WHOLE_VALUES = ("output.value", "input.value", "llm.invocation_parameters")


def fits(record: Json) -> bool:
    return "start_time" in record or "attributes.openinference.span.kind" in record


def is_printed_span(record: Json) -> bool:
    return "attributes" in record and dig(record, "context", "span_id") is not None


def read(record: Json) -> Exchange | Answer | None:
    facts: Json = {}
    _flatten(decoded(record.get("attributes")) or {}, "", facts)
    # A dataframe has a column for each attribute, or for each family of them.
    columns = {key[len(_PREFIX) :]: v for key, v in record.items() if key.startswith(_PREFIX)}
    _flatten(columns, "", facts)
    if record.get("span_kind") not in (None, "UNKNOWN"):
        facts.setdefault("openinference.span.kind", record["span_kind"])
    status = record.get("status") if isinstance(record.get("status"), dict) else record
    return spans.read(
        spans.Span(
            dig(record, "context", "span_id") or first_of(record, "context.span_id", "span_id"),
            record.get("name"),
            record.get("start_time"),
            record.get("end_time"),
            dig(status, "status_code") == "ERROR",
            dig(status, "status_message") or dig(status, "description"),
            facts,
        )
    )


def _flatten(nested: Any, prefix: str, facts: Json) -> None:
    for key, value in nested.items():
        name = prefix + key
        if isinstance(value, dict) and name not in _WHOLE_VALUES and name.count(".") < _DEEPEST:
            _flatten(value, name + ".", facts)
        elif value is not None:
            facts[name] = value
