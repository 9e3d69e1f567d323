"""Reads a response and a request in whatever form the caller has them."""

import time
from collections.abc import Iterable, Mapping
from typing import Any

from lastword.checks.sdk_objects import as_fields, as_wire, is_object
from lastword.diagnosis import EventReading, judge, read_body, read_object
from lastword.dialects import Dialect, dialect_named, may_generate
from lastword.dialects.problems import wait_in_headers
from lastword.dialects.reader import Reader
from lastword.dialects.request import NOWHERE, Request, Route
from lastword.ending import Cause, Ending
from lastword.errors import LimitExceeded, UnrecognizedResponse
from lastword.framing.base import BLANK
from lastword.jsontext import TooDeep, loads
from lastword.limits import LIMITS
from lastword.policy import checked_reasons

_RAW = (bytes, bytearray, memoryview, str)


class Examination:
    """One response, taken whole or chunk by chunk, and what the caller said about it."""

    def __init__(
        self,
        request: object,
        dialect: str | None,
        status: int | None,
        reasons: Mapping[str, str] | None,
    ) -> None:
        self._request = request
        self._route = NOWHERE
        self._dialect = None if dialect is None else dialect_named(dialect)
        self._likely: Dialect | None = None
        self._status = status
        self._reasons = checked_reasons(reasons) if reasons else {}
        self.events = EventReading(self._dialect)
        self._raw: list[bytes] = []
        self._size = 0
        self._chunks = 0

    def of(self, response: Any) -> Ending:
        return self.ending(self._read(response))

    def add(self, chunk: Any) -> None:
        self._chunks += 1
        if is_object(chunk):
            if (event := as_wire(chunk)) is not None:
                self.events.add(event)
        elif isinstance(chunk, _RAW):
            self._raw.append(_as_bytes(chunk))
            self._size += len(self._raw[-1])
            if self._size > LIMITS.response:
                raise LimitExceeded(f"The stream is larger than {LIMITS.response:,} bytes.")
        else:
            raise UnrecognizedResponse(f"A {type(chunk).__name__} is no chunk of an LLM stream.")

    @property
    def is_empty(self) -> bool:
        return not self._chunks

    def finish_chunks(self) -> Reader:
        if self.is_empty:
            raise UnrecognizedResponse("The stream is empty: it ended before its first chunk.")
        if not self._raw:
            return self.events.finish(self._status, self._likely)
        body = b"".join(self._raw)
        are_lines = body.startswith((b"data:", b"event:", b":", b"{")) and b"\n" not in body
        if are_lines and any(
            line.startswith(b"data: {") or b'"done"' in line for line in self._raw
        ):
            body = b"\n".join(self._raw)
        return self._read(body)

    def ending(self, reader: Reader, *, broke: Cause | None = None) -> Ending:
        try:
            return judge(reader, self._read_request(reader), self._reasons, broke=broke)
        except (TooDeep, RecursionError):
            raise LimitExceeded("The JSON is nested too deeply to read.") from None

    def _read(self, response: Any) -> Reader:
        if isinstance(response, _RAW):
            return read_body(_as_bytes(response), self._dialect, self._status, self._likely)
        if isinstance(response, Mapping) and "ResponseMetadata" in response:
            # boto3 puts a stream, or InvokeModel's body, beside the metadata.
            inner = response.get("stream") or response.get("body")
            if inner is not None:
                return self._read(inner.read() if hasattr(inner, "read") else inner)
        if is_object(response):
            body = as_wire(response) or {}
            return read_object(body, self._dialect, self._status, self._likely)
        for holder in ("http_response", "response" if isinstance(response, Exception) else ""):
            if (inner := getattr(response, holder, None)) is not None:
                return self._read(inner)
        if hasattr(response, "status_code") and hasattr(response, "headers"):
            return self._read_http(response)
        if hasattr(response, "read") and not hasattr(response, "__aiter__"):
            return self._read(response.read())
        if isinstance(response, Iterable):
            for chunk in response:
                self.add(chunk)
            return self.finish_chunks()
        hint = " Pass an async stream to watch()." if hasattr(response, "__aiter__") else ""
        raise UnrecognizedResponse(f"A {type(response).__name__} is no LLM response.{hint}")

    def _read_http(self, response: Any) -> Reader:
        self._status = self._status or response.status_code
        # httpx raises RuntimeError for a request that is missing, or whose body was streamed.
        try:
            sent = response.request
            self._route = Route(path=sent.url.path)
            self._likely = next(iter(may_generate(self._route.path)), None)
            if self._request is None and sent.content.startswith(b"{"):
                self._request = sent.content
        except (RuntimeError, AttributeError):
            pass
        reader = self._read(response.read() if hasattr(response, "read") else response.content)
        if reader.problem and (wait := wait_in_headers(response.headers, time.time())) is not None:
            reader.problem.retry_after = wait
        return reader

    def _read_request(self, reader: Reader) -> Request | None:
        given: Any = self._request
        if given is None:
            return None
        given = getattr(given, "content", given)
        try:
            fields = loads(_as_bytes(given).lstrip(BLANK)) if isinstance(given, _RAW) else given
        except ValueError:
            fields = None
        if not is_object(fields):
            raise ValueError("request must be the request's JSON object, as a dict, bytes or text")
        plain = fields if isinstance(given, _RAW) else as_fields(fields)
        return dialect_named(reader.dialect).request(plain, self._route)


def _as_bytes(raw: bytes | bytearray | memoryview | str) -> bytes:
    return raw.encode(errors="replace") if isinstance(raw, str) else bytes(raw)
