"""Responses as a program saved them: bare, or each with its request and a few facts."""

from typing import Any

from lastword.audit.answer import Unreadable, count_of, name_of
from lastword.audit.formats.copies import read_text
from lastword.audit.formats.exchange import (
    Exchange,
    decoded,
    first_of,
    is_chunk,
    origin_of,
    read_failure,
    read_logged,
    time_in,
)
from lastword.dialects import dialect_of
from lastword.jsontext import Json, dig

TIMES = ("timestamp", "time", "ts", "@timestamp", "created_at", "created")
_ERROR_KEYS = {"error", "type", "id", "request_id", "stream", "kubernetes", *TIMES}


def is_bare(record: Json) -> bool:
    if "request" in record and "response" in record:
        return False  # This spares asking every dialect.
    # Any program's log has errors; a provider's is an object, and stands alone.
    is_error = isinstance(dig(record, "error", "message"), str) and record.keys() <= _ERROR_KEYS
    return is_error or dialect_of(record) is not None


def read_bare(record: Json) -> Exchange:
    if is_chunk(record):
        raise Unreadable("one chunk of a stream; log a stream as one array of its chunks")
    time = time_in(record) or first_of(record, *TIMES)
    return Exchange(read_logged(record), time=time, copy=record, producer="responses")


def is_wrapped(record: Json) -> bool:
    if record.get("error") and dig(record, "request", "model"):
        return True
    is_request = "url" in record and "method" in record and "response" not in record
    return not is_request and bool(record.get("response") or record.get("body"))


def read_wrapped(record: Json) -> Exchange:
    get = record.get
    body, request = get("response") or get("body"), decoded(get("request"))
    status = count_of(get("status_code") or get("status"))
    # Without a request beside it, an error could be any service's.
    own_status = status if isinstance(request, dict) else None
    if isinstance(body, str) and isinstance(parsed := decoded(body), dict):
        body = parsed
    if isinstance(body, str):
        reader = read_text(body, own_status)
    elif body:
        reader = read_logged(body, own_status)
    else:
        reader = read_failure(record["error"], status)
    is_object = isinstance(body, dict)
    return Exchange(
        reader,
        request,
        get("id") or get("request_id"),
        first_of(record, *TIMES) or time_in(body),
        get("model"),
        get("label"),
        upstream_of(get("upstream") or get("url")),
        streamed=isinstance(body, list)
        or (type(request) is dict and request.get("stream") is True),
        copy=body,
        producer="responses" if is_object else None,
    )


def upstream_of(value: Any) -> str:
    """Of a URL or a plain name."""
    if not (value and isinstance(value, str)):
        return ""
    return origin_of(value) if "/" in value else name_of(value) or ""
