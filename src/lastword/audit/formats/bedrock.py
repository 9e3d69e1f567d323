"""Bedrock's batch results and invocation logs. Their bodies are in each model's own API."""

from typing import Any

from lastword.audit.answer import Unreadable, count_of
from lastword.audit.formats.copies import count_if_missing
from lastword.audit.formats.exchange import (
    Exchange,
    decoded,
    read_failure,
    read_logged,
    time_in,
)
from lastword.ending import Usage
from lastword.jsontext import Json, dig

_NO_GENERATION = frozenset({"embedding", "embeddings", "images", "artifacts"})


def is_batch(record: Json) -> bool:
    return "modelOutput" in record or ("modelInput" in record and "error" in record)


def read_batch(record: Json) -> Exchange | None:
    body, error = record.get("modelOutput"), record.get("error")
    if error:
        message = dig(error, "errorMessage") or error
        reader = read_failure({"message": message}, dig(error, "errorCode"))
    elif _is_no_generation(body):
        return None
    else:
        reader = read_logged(body)
    return Exchange(reader, record.get("modelInput"), record.get("recordId"), time_in(body))


def is_invocation(record: Json) -> bool:
    return record.get("schemaType") == "ModelInvocationLog" or (
        "modelId" in record and "operation" in record
    )


def read_invocation(record: Json) -> Exchange | None:
    body, model = decoded(dig(record, "output", "outputBodyJson")), record.get("modelId")
    if _is_no_generation(body) or "embed" in str(model):
        return None
    if code := record.get("errorCode"):
        reader = read_failure({"type": code})
    elif not body:
        raise Unreadable("a Bedrock log entry without its response (text logging is off, or S3)")
    else:
        counts = dig(record, "input", "inputTokenCount"), dig(record, "output", "outputTokenCount")
        reader = read_logged(body)
        count_if_missing(reader, Usage(count_of(counts[0]), count_of(counts[1])))
    return Exchange(
        reader,
        decoded(dig(record, "input", "inputBodyJson")),
        record.get("requestId"),
        record.get("timestamp"),
        model,
        dig(record, "requestMetadata", "label"),
        streamed=isinstance(body, list),
    )


def _is_no_generation(body: Any) -> bool:
    return isinstance(body, dict) and not _NO_GENERATION.isdisjoint(body)
