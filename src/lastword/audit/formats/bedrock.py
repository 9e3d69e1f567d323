"""Bedrock's batch results and invocation logs. Their bodies are in each model's own API."""

from typing import Any

from lastword.audit.answer import Unreadable, count_of
from lastword.audit.formats.exchange import (
    Exchange,
    decoded,
    first_of,
    read_failure,
    read_logged,
    read_reasons,
    time_in,
)
from lastword.dialects.reader import Reader
from lastword.ending import Usage
from lastword.errors import UnrecognizedResponse
from lastword.jsontext import Json, dig, objects

_TITAN_REASONS = {"FINISH": "end_turn", "FINISHED": "end_turn", "STOP_CRITERIA_MET": "stop"}
_NO_GENERATION = ("embedding", "embeddings", "images", "artifacts")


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
        reader = _read(body, Usage())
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
        reader = _read(body, Usage(*map(count_of, counts)))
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
    return isinstance(body, dict) and any(key in body for key in _NO_GENERATION)


def _read(body: Any, usage: Usage) -> Reader:
    try:
        return read_logged(body)
    except UnrecognizedResponse:
        # Titan, Llama and Mistral give a text and a reason, at the top or in a list of one.
        events = objects(body if isinstance(body, list) else [body])
        parts = [dig(first_of(e, "results", "outputs", "generations"), 0) or e for e in events]
        parts = objects(parts)
        texts = [first_of(part, "outputText", "generation", "text") for part in parts]
        keys = ("completionReason", "stop_reason", "finish_reason")
        if not any(key in part for part in parts for key in keys):
            raise
    last = parts[-1]
    reason = first_of(last, *keys)
    usage = Usage(
        usage.input_tokens
        or count_of(first_of(events[0], "inputTextTokenCount", "prompt_token_count")),
        usage.output_tokens or count_of(first_of(last, "tokenCount", "generation_token_count")),
    )
    text = "".join(text for text in texts if isinstance(text, str))
    reader = read_reasons([_TITAN_REASONS.get(str(reason), reason)], usage, text)
    reader.closed = not isinstance(body, list) or reason is not None
    return reader
