"""The AWS event stream.

A frame's payload is given as boto3 gives it, `{event type: body}`. The `chunk` frames of
InvokeModel are unwrapped, and an exception frame becomes `{"error": ...}`.
"""

import struct
from binascii import a2b_base64, b2a_base64, crc32
from functools import lru_cache

from lastword.framing.base import Event, Frame, Framer
from lastword.jsontext import Json, dig, dumps, loads

_PRELUDE = struct.Struct(">III")
_STRING = 7
_FIXED_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}
_CORRUPT = b"{corrupt frame"


class AwsEventStream(Framer):
    content_type = "application/vnd.amazon.eventstream"

    _needed = 0

    def feed(self, data: bytes) -> list[Frame]:
        if self.pending:
            self.pending += data
            if len(self.pending) < self._needed:
                return []
            data = self.take_pending()
        frames: list[Frame] = []
        start = 0
        self._needed = _PRELUDE.size
        while len(data) - start >= _PRELUDE.size:
            size, header_size, checksum = _PRELUDE.unpack_from(data, start)
            raw = data[start : start + size]
            # The frame's own checksum covers the prelude too.
            if len(raw) == size > header_size + 15 and crc32(raw[:-4]) == int.from_bytes(raw[-4:]):
                frames.append((raw, _payload(raw, header_size)))
            elif crc32(data[start : start + 8]) != checksum or size < header_size + 16:
                return [*frames, (data[start:], _CORRUPT)]
            elif len(raw) == size:
                frames.append((raw, _CORRUPT))
            if size > self.max_event:
                self.check_size(size)
            if len(raw) < size:
                self._needed = size
                break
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
            # Clients know only Bedrock's own exception names.
            name = str(error.get("type"))
            known = name if name.endswith("Exception") else "modelStreamErrorException"
            return _frame("exception", known, error)
        if "type" in event:
            wrapped = b2a_base64(dumps(event), newline=False).decode()
            return _frame("event", "chunk", {"bytes": wrapped})
        name = next(iter(event), "")
        return _frame("event", name, event.get(name, {}))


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
    sizes = struct.pack(">II", len(headers) + len(payload) + 16, len(headers))
    message = sizes + crc32(sizes).to_bytes(4) + headers + payload
    return message + crc32(message).to_bytes(4)


def _payload(raw: bytes, header_size: int) -> bytes:
    body = raw[12 + header_size : -4]
    try:
        failed, name = _kind(raw[12 : 12 + header_size])
        if failed:
            detail = loads(body or b"{}")
            message = dig(detail, "message") or dig(detail, "Message")
            return dumps({"error": {"type": loads(name), "message": message}})
        if name == b'"chunk"':
            return a2b_base64(loads(body)["bytes"])
    except (ValueError, LookupError, TypeError):
        return _CORRUPT
    return b"{%b:%b}" % (name, body or b"{}")


@lru_cache(maxsize=32)
def _kind(headers: bytes) -> tuple[bool, bytes]:
    """Whether the headers announce a failure, and the frame's name as a JSON string."""
    values = {}
    at = 0
    while at < len(headers):
        name_end = at + 1 + headers[at]
        name, value_type, at = headers[at + 1 : name_end], headers[name_end], name_end + 1
        size = _FIXED_SIZES.get(value_type)
        if size is None:
            size, at = int.from_bytes(headers[at : at + 2]), at + 2
        values[name], at = headers[at : at + size], at + size
    failure = values.get(b":exception-type") or values.get(b":error-code")
    return failure is not None, dumps((failure or values[b":event-type"]).decode())
