"""The result files of OpenAI's, Anthropic's and Google's batch jobs."""

from lastword.audit.answer import count_of
from lastword.audit.formats.exchange import (
    Exchange,
    decoded,
    first_of,
    read_failure,
    read_logged,
    time_in,
)
from lastword.dialects.reader import as_object
from lastword.jsontext import Json, dig


def is_openai(record: Json) -> bool:
    return "custom_id" in record and ("response" in record or "error" in record)


def read_openai(record: Json) -> Exchange | None:
    response = as_object(decoded(record.get("response")))
    # Some hosts put the body where OpenAI has the HTTP response.
    body, status = decoded(response.get("body", response)), response.get("status_code")
    if record.get("error"):
        reader = read_failure(record["error"], status)
    elif isinstance(body, dict) and (body.get("data") or body.get("results")):
        return None  # Embeddings, images and moderations.
    else:
        reader = read_logged(body, count_of(status))
    return Exchange(reader, decoded(record.get("request")), record["custom_id"], time_in(body))


def is_anthropic(record: Json) -> bool:
    return "custom_id" in record and isinstance(dig(record, "result", "type"), str)


def read_anthropic(record: Json) -> Exchange:
    result = record["result"]
    if result.get("message"):
        reader = read_logged(result["message"])
    else:
        reader = read_failure(result.get("error") or {"type": result["type"]})
    return Exchange(reader, None, record["custom_id"])


def is_gemini(record: Json) -> bool:
    if "key" in record and ("response" in record or isinstance(record.get("error"), dict)):
        return True
    # Vertex repeats the request, and its status is an error's text or empty.
    is_googles = "processed_time" in record or dig(record.get("request"), "contents")
    return bool(is_googles) and isinstance(record.get("status", 0), str | dict | None)


def read_gemini(record: Json) -> Exchange:
    request, body = decoded(record.get("request")), decoded(record.get("response"))
    error = record.get("error") or (None if body else record.get("status"))
    if isinstance(error, str) and "{" in error:  # As in `Bad Request: {"error": ...}`.
        error = decoded(error[error.index("{") :])
    return Exchange(
        read_failure(error) if error else read_logged(body),
        request,
        first_of(record, "key", "custom_id", "id") or dig(request, "labels", "custom_id"),
        record.get("processed_time") or time_in(body),
    )
