"""The AWS event stream.

A frame's payload is given as boto3 gives it, `{event type: body}`. The `chunk` frames of
InvokeModel are unwrapped, and an exception frame becomes `{"error": ...}`.
"""

import struct
from binascii import b2a_base64, crc32
from functools import lru_cache

from msgspec import Struct, field
from msgspec.json import Decoder

from lastword.framing.base import Event, Frame, Framer
from lastword.jsontext import Json, dig, dumps, loads

_PRELUDE = struct.Struct(">III")
_OVERHEAD = _PRELUDE.size + 4
_STRING = 7
_FIXED_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}
_CORRUPT = b"{corrupt frame"
_read_prelude, _number = _PRELUDE.unpack_from, int.from_bytes


class _Chunk(Struct, gc=False):
    """The envelope in which a model's own event comes, as base64."""

    content: bytes = field(name="bytes")


_unwrap = Decoder(_Chunk).decode


class AwsEventStream(Framer):
    """Owns the part of a binary frame that has come so far."""

    content_type = "application/vnd.amazon.eventstream"

    wraps_all = False

    _needed = 0

    def lone(self, data: bytes) -> bytes | None:
        if (size := len(data)) < _OVERHEAD:
            return None
        stated_size, header_size, _ = _read_prelude(data)
        if stated_size != size:
            return None
        # This checksum covers the prelude too.
        if crc32(data[:-4]) != _number(data[-4:]):
            return _CORRUPT
        body = data[(start := 12 + header_size) : -4]
        try:
            opening, failure = _kind(data[12:start])
            if opening:
                return opening + (body or b"{}") + b"}"
            return _error(failure, body) if failure else _unwrap(body).content
        except (ValueError, LookupError, TypeError, RecursionError):
            return _CORRUPT

    def _split(self, data: bytes) -> list[Frame]:
        if self.pending:
            self.pending += data
            if len(self.pending) < self._needed:
                return []
            data = self.take_pending()
        frames: list[Frame] = []
        start = 0
        self._needed = _PRELUDE.size
        while len(data) - start >= _PRELUDE.size:
            size, header_size, checksum = _read_prelude(data, start)
            if crc32(data[start : start + 8]) != checksum or size < header_size + _OVERHEAD:
                return [*frames, (data[start:], _CORRUPT)]
            self.check_size(size)
            if len(data) - start < size:
                self._needed = size
                break
            raw = data[start : start + size]
            frames.append((raw, self.lone(raw) or b""))
            start += size
        if start < len(data):
            self.pending += data[start:]
        return frames

    def close(self) -> list[Frame]:
        # A frame without its checksum is dropped by every client, so it counts as torn.
        return [(self.take_pending(), _CORRUPT)] if self.pending else []

    def encode(self, event: Event, *, first: bool = False) -> bytes:
        if isinstance(event, bytes):
            return b""
        if isinstance(error := event.get("error"), dict):
            # Clients know only the service's own exception names.
            name = str(error.get("type"))
            known = name if name.endswith("Exception") else "modelStreamErrorException"
            return _frame("exception", known, error)
        if self.wraps_all or "type" in event:
            wrapped = b2a_base64(dumps(event), newline=False).decode()
            return _frame("event", "chunk", {"bytes": wrapped})
        name = next(iter(event), "")
        return _frame("event", name, event.get(name, {}))


class AwsChunkStream(AwsEventStream):
    """InvokeModel's, where every event is inside a `chunk`."""

    wraps_all = True


def _frame(message_type: str, name: str, body: Json) -> bytes:
    headers = b"".join(
        struct.pack(f">B{len(key)}sBH", len(key), key, _STRING, len(value)) + value
        for key, value in (
            (b":%b-type" % message_type.encode(), name.encode(errors="replace")[:255]),
            (b":content-type", b"application/json"),
            (b":message-type", message_type.encode()),
        )
    )
    payload = dumps(body)
    sizes = struct.pack(">II", len(headers) + len(payload) + _OVERHEAD, len(headers))
    message = sizes + crc32(sizes).to_bytes(4) + headers + payload
    return message + crc32(message).to_bytes(4)


def _error(name: str, body: bytes) -> bytes:
    detail = loads(body or b"{}")
    message = dig(detail, "message") or dig(detail, "Message")
    return dumps({"error": {"type": name, "message": message}})


@lru_cache(maxsize=32)
def _kind(headers: bytes) -> tuple[bytes, str | None]:
    """What goes before an event's body, or else a failure's name. A `chunk` has neither."""
    values = {}
    at = 0
    while at < len(headers):
        name_end = at + 1 + headers[at]
        name, value_type, at = headers[at + 1 : name_end], headers[name_end], name_end + 1
        size = _FIXED_SIZES.get(value_type)
        if size is None:
            size, at = int.from_bytes(headers[at : at + 2]), at + 2
        values[name], at = headers[at : at + size], at + size
    if failure := values.get(b":exception-type") or values.get(b":error-code"):
        return b"", failure.decode()
    event = values[b":event-type"].decode()
    return b"" if event == "chunk" else b"{%b:" % dumps(event), None
