"""Responses as a program saved them: bare, or each with its request and a few facts."""

from lastword.audit.answer import Unreadable, count_of
from lastword.audit.formats.exchange import (
    Exchange,
    decoded,
    first_of,
    is_chunk,
    read_failure,
    read_logged,
    time_in,
)
from lastword.dialects import dialect_of
from lastword.jsontext import Json, dig

_TIMES = ("timestamp", "time", "ts", "@timestamp", "created_at", "created")
_ERROR_KEYS = {"error", "type", "id", "request_id", *_TIMES}


def is_bare(record: Json) -> bool:
    if "request" in record and isinstance(record.get("response"), dict):
        return False  # This spares asking every dialect.
    # Any program's log has errors; a provider's is an object, and stands alone.
    is_error = isinstance(dig(record, "error", "message"), str) and record.keys() <= _ERROR_KEYS
    return is_error or dialect_of(record) is not None


def read_bare(record: Json) -> Exchange:
    if is_chunk(record):
        raise Unreadable("one chunk of a stream; log a stream as one array of its chunks")
    return Exchange(read_logged(record), time=time_in(record) or first_of(record, *_TIMES))


def is_wrapped(record: Json) -> bool:
    if record.get("error") and dig(record, "request", "model"):
        return True
    is_request = "url" in record and "method" in record and "response" not in record
    return not is_request and bool(record.get("response") or record.get("body"))


def read_wrapped(record: Json) -> Exchange:
    body, request = record.get("response") or record.get("body"), decoded(record.get("request"))
    status = count_of(first_of(record, "status_code", "status"))
    if body:
        # Without a request beside it, an error could be any service's.
        reader = read_logged(body, status if isinstance(request, dict) else None)
    else:
        reader = read_failure(record["error"], status)
    return Exchange(
        reader,
        request,
        first_of(record, "id", "request_id"),
        first_of(record, *_TIMES) or time_in(decoded(body)),
        record.get("model"),
        record.get("label"),
        streamed=isinstance(body, list) or dig(request, "stream") is True,
    )
