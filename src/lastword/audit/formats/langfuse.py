"""Langfuse's observations. Its API and UI write camelCase, and its bucket exports snake_case."""

from typing import Any

from lastword.audit.formats.copies import (
    cap_in,
    read_exception,
    read_traced,
    reasons_in,
    request_with,
    usage_in,
)
from lastword.audit.formats.exchange import Exchange, decoded, first_of
from lastword.audit.times import seconds_between
from lastword.jsontext import Json, dig

_PREFIX = "langfuse.observation."


def fits(record: Json) -> bool:
    kind = record.get("type")
    is_observation = "startTime" in record or "start_time" in record
    return is_observation and isinstance(kind, str) and kind.isupper()


def read(record: Json) -> Exchange | None:
    if record["type"] != "GENERATION":
        return None
    output, metadata = decoded(record.get("output")), decoded(record.get("metadata"))
    settings = decoded(first_of(record, "modelParameters", "model_parameters"))
    usage = usage_in(first_of(record, "usageDetails", "usage_details"), record.get("usage"))
    cap = cap_in(settings)
    said = reasons_in(metadata) or decoded(
        dig(decoded(dig(metadata, "attributes")), "gen_ai.response.finish_reasons")
    )
    reasons = [str(one).strip('"') for one in said] if isinstance(said, list) else []
    reader = read_traced(output, usage, cap, reasons)
    if record.get("level") == "ERROR" and reader.first.reason is None:
        reader = read_exception(first_of(record, "statusMessage", "status_message"))
    start = first_of(record, "startTime", "start_time")
    # Its wrapper for OpenAI records the reason of a stream, and not that of a buffered call.
    streamed = first_of(record, "completionStartTime", "completion_start_time")
    name = str(record.get("name"))[:80]
    return Exchange(
        reader,
        request_with(settings, cap),
        record.get("id"),
        start,
        first_of(record, "model", "providedModelName", "provided_model_name"),
        record.get("name"),
        duration=seconds_between(start, first_of(record, "endTime", "end_time")),
        copy=output,
        producer=f"Langfuse's {name}, {'streamed' if streamed else 'not streamed'}",
    )


def read_attributes(facts: Json, id: Any, name: Any, start: Any, end: Any) -> Exchange | None:
    """Reads the span from which Langfuse's server makes an observation."""
    own = {key.removeprefix(_PREFIX): v for key, v in facts.items() if key.startswith(_PREFIX)}
    metadata = {key[9:]: value for key, value in own.items() if key.startswith("metadata.")}
    observation = {
        "id": id,
        "name": name,
        "type": str(own["type"]).upper(),
        "start_time": start,
        "end_time": end,
        "model": own.get("model.name"),
        "model_parameters": own.get("model.parameters"),
        "metadata": metadata or own.get("metadata"),
    }
    return read(own | observation)
