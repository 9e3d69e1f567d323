"""Streams that are plain JSON: a value a line, one array, or one body."""

import re

from lastword.framing.base import BLANK, DONE, Event, Frame, Framer
from lastword.jsontext import dumps

_STRUCTURE = re.compile(rb'["{}\[\]]')
_STRING_END = re.compile(rb'["\\]')


class JsonLines(Framer):
    """One value on each line."""

    content_type = "application/x-ndjson"

    def lone(self, data: bytes) -> bytes | None:
        line, newline, rest = data.partition(b"\n")
        return line.strip(BLANK) if newline and not rest else None

    def _split(self, data: bytes) -> list[Frame]:
        if b"\n" not in data:
            self.keep(data)
            return []
        *lines, rest = (self.take_pending() + data).split(b"\n")
        self.check_size(max(map(len, lines)))
        self.keep(rest)
        return [(line + b"\n", line.strip(BLANK)) for line in lines]

    def close(self) -> list[Frame]:
        rest = self.take_pending()
        return [(rest, rest.strip(BLANK))] if rest else []

    def encode(self, event: Event, *, first: bool = False) -> bytes:
        return b"" if isinstance(event, bytes) else dumps(event) + b"\n"


class JsonBody(JsonLines):
    """One indented value, which is only known to be over when the body is."""

    content_type = "application/json"

    def lone(self, data: bytes) -> None:
        return None

    def _split(self, data: bytes) -> list[Frame]:
        self.keep(data)
        return []


class JsonArray(Framer):
    """One array, with an event in each element. The closing bracket counts as DONE."""

    content_type = "application/json"
    closing = b"]"

    _scanned = 0
    _depth = 0
    _in_string = False

    def _split(self, data: bytes) -> list[Frame]:
        pending = self.pending
        pending += data
        frames: list[Frame] = []
        start, at = 0, self._scanned
        while mark := (_STRING_END if self._in_string else _STRUCTURE).search(pending, at):
            at, byte = mark.end(), mark[0]
            if byte == b"\\":
                at += 1
            elif byte == b'"':
                self._in_string = not self._in_string
            elif byte in b"{[":
                self._depth += 1
            else:
                self._depth -= 1
                if self._depth <= 1:
                    self.check_size(at - start)
                    raw = bytes(pending[start:at])
                    frames.append((raw, _element(raw) if self._depth else DONE))
                    start = at
        self._scanned = max(at, len(pending)) - start
        del mark, pending[:start]
        self.check_size(len(pending))
        return frames

    def close(self) -> list[Frame]:
        rest = self.take_pending()
        return [(rest, _element(rest))] if rest else []

    def encode(self, event: Event, *, first: bool = False) -> bytes:
        if isinstance(event, bytes):
            return self.closing
        return (b"[" if first else b",\n") + dumps(event)


def _element(raw: bytes) -> bytes:
    return raw.lstrip(BLANK + b"[,")
