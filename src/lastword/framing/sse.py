"""Server-sent events."""

import re

from lastword.framing.base import BLANK, DONE, Event, Frame, Framer
from lastword.jsontext import dumps, standard_object

_BLANK_LINE = re.compile(rb"\n\r?\n|\r\r")
_NAME = re.compile(rb"(?:^|[\r\n]|\xbf)event: ?(?!\s|message\s)")
_NAME_KEYS = ("type", "event_type")
_CR = 13


class ServerSentEvents(Framer):
    """Owns the part of an event whose blank line has not come yet."""

    content_type = "text/event-stream"
    terminator = b"\n\n"

    def lone(self, data: bytes) -> bytes | None:
        line, _, rest = data.partition(b"\n")
        if rest != b"\n":
            if line[:7] != b"event: " or line == b"event: error":
                return None
            line, _, rest = rest.partition(b"\n")
            if rest != b"\n":
                return None
        elif self.names_events:
            return None
        return line[6:] if line[:7] == b"data: {" and _CR not in data else None

    def _split(self, data: bytes) -> list[Frame]:
        if self.pending:
            # Search only what is new, so that an event that trickles in costs linear time.
            if not _BLANK_LINE.search(self.pending[-2:] + data):
                self.keep(data)
                return []
            data = self.take_pending() + data
        frames: list[Frame] = []
        start = 0
        plain = _CR not in data
        while True:
            if plain:
                end = data.find(b"\n\n", start) + 2
            else:
                end = blank.end() if (blank := _BLANK_LINE.search(data, start)) else 1
            if end == 1:
                break
            raw = data[start:end]
            if end - start > self.max_event:
                self.check_size(end - start)
            start = end
            line, _, rest = raw.partition(b"\n")
            if line[:7] == b"event: " and b"error" not in line:
                line, _, rest = rest.partition(b"\n")
            elif self.names_events:
                line = b""
            if line[:7] == b"data: {" and rest in (b"\n", b"\r\n") and line.find(_CR, 0, -1) < 0:
                frames.append((raw, line[6:].rstrip()))
            else:
                frames += self._frames_in(raw)
        if start < len(data):
            self.keep(data[start:])
        return frames

    def close(self) -> list[Frame]:
        return self._frames_in(self.take_pending()) if self.pending else []

    def _frames_in(self, raw: bytes) -> list[Frame]:
        frames = _parse(raw)
        lacks_name = self.names_events and not _NAME.search(raw)
        lacks_field = raw.lstrip(BLANK)[:1] == b"{" and b'"delta"' in raw
        if not (self.mends and (len(frames) > 1 or lacks_name or lacks_field)):
            return frames
        events = [(standard_object(payload) or payload, payload) for _, payload in frames]
        return [(self.encode(event) if payload else raw, payload) for event, payload in events]

    def encode(self, event: Event, *, first: bool = False) -> bytes:
        if isinstance(event, bytes):
            return b"data: %b\n\n" % event
        name = next(filter(None, map(event.get, _NAME_KEYS)), None)
        head = b"event: %b\n" % dumps(name)[1:-1] if isinstance(name, str) else b""
        return b"%bdata: %b\n\n" % (head, dumps(event))


def _parse(raw: bytes) -> list[Frame]:
    block = raw.lstrip(BLANK)
    if block[:1] == b"{":  # Some servers end a stream with bare JSON.
        return [(raw, block.rstrip())]
    payloads: list[list[bytes]] = []
    failed = False
    for line in block.splitlines():
        name, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if name == b"event":
            failed = value.strip() == b"error"
        elif name == b"error":  # A field that some servers use, and conforming parsers drop.
            payloads.append([_as_error(value)])
        elif name == b"data":
            # Events that lost their blank lines, as in a log, stay separate.
            follows_event = payloads and payloads[-1][-1].rstrip()[-1:] == b"}"
            if not payloads or (follows_event and value.startswith((b"{", DONE))):
                payloads.append([])
            payloads[-1].append(value)
    joined = [b"\n".join(lines).strip() for lines in payloads] or [b""]
    if failed and joined[-1] and b'"error"' not in joined[-1]:
        joined[-1] = _as_error(joined[-1])
    return [(b"", payload) for payload in joined[:-1]] + [(raw, joined[-1])]


def _as_error(value: bytes) -> bytes:
    if value[:1] == b"{":
        return b'{"error":%b}' % value
    return dumps({"error": value.decode(errors="replace") or "error"})
