"""Finds a program's own line inside what log collectors put around it."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from lastword.audit.documents import LARGEST_RECORD
from lastword.audit.formats.exchange import first_of
from lastword.jsontext import Json, parses

# The fields in which Docker, Fluent Bit, journald, Elasticsearch, Loki, Splunk and the clouds'
# collectors keep the line, as text or already parsed.
_FIELDS = (
    *("_source", "log_processed", "log", "MESSAGE", "jsonPayload", "textPayload"),
    *("message", "@message", "msg", "line", "_raw", "json"),
)
_TIMES = ("time", "@timestamp", "timestamp", "date", "__REALTIME_TIMESTAMP")
_CRI = re.compile(rb"(\S+) (stdout|stderr) ([PF]) ")
# What kubectl, Compose, journalctl or a logging library puts before a line has no quotes.
_PREFIX = re.compile(rb'[^"{]{0,500}?(?=(?:\[[\s\d.,]*)?\{\s*")')
_ISO_TIME = re.compile(rb"\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:?\d\d)")
_MOST_STREAMS = 100
_LEAST_RECORD = 64

SPLITS_LINES = re.compile(rb'\{"log": ?"|\S+ std(?:out|err) [PF] |.*"(?:__CURSOR|logtag|_p)":')
"""The first line of a file in which a long record may take several lines."""


class Content(NamedTuple):
    """What one envelope holds."""

    value: Any
    """Bytes, or a record that the collector has parsed."""
    time: Any = None
    stream: str = ""
    continues: bool = False
    """The line may go on in the next envelope of the same stream."""
    is_flagged: bool = False
    """The runtime says so itself. A collector that strips newlines makes any line look split."""


def is_envelope(record: Json) -> bool:
    line = record.get("log") or record.get("MESSAGE")
    return type(line) is str and line.startswith('{"')


def content_of(envelope: Json) -> Content | None:
    for field in _FIELDS:
        if not (value := envelope.get(field)):
            continue
        if field == "MESSAGE" and isinstance(value, list):  # journald's spelling of odd bytes.
            value = bytes(value)
        elif isinstance(value, str):
            value = value.encode(errors="replace")
        if isinstance(value, (bytes, dict)):
            stream = first_of(envelope, "CONTAINER_ID", "stream")
            flag = first_of(envelope, "logtag", "_p", "CONTAINER_PARTIAL_MESSAGE")
            is_flagged = flag is not None or field == "MESSAGE"
            # Docker ends only the last piece of a line with the newline.
            is_dockers = field == "log" and "stream" in envelope and isinstance(value, bytes)
            continues = flag in ("P", "true") if is_flagged else is_dockers and value[-1:] != b"\n"
            return Content(
                value, first_of(envelope, *_TIMES), str(stream or "log"), continues, is_flagged
            )
    return None


def after_prefix(line: bytes) -> Content | None:
    """The rest of a line that has text before its JSON."""
    if cri := _CRI.match(line):
        rest = line[cri.end() :].rstrip(b"\r\n")
        return Content(rest, cri[1].decode(errors="replace"), cri[2].decode(), cri[3] == b"P", True)
    if not (prefix := _PREFIX.match(line)) or not prefix.end():
        return None
    time = _ISO_TIME.search(prefix[0])
    return Content(line[prefix.end() :], time and time[0].decode())


class Pieces:
    """The beginnings of lines that a container runtime has split, for each of its streams."""

    def __init__(self) -> None:
        self._held: dict[str, bytearray] = {}

    def add(self, content: Content) -> Iterator[bytes]:
        """The lines that this piece brings to an end."""
        piece, stream = content.value, content.stream
        held = self._held.pop(stream, None)
        if held is None and not content.continues:
            yield piece
        elif not content.is_flagged and _is_whole(piece, held):
            yield from filter(None, (held and bytes(held), piece))
        else:
            held = held or bytearray()
            held += piece
            has_room = len(held) < LARGEST_RECORD and len(self._held) < _MOST_STREAMS
            if content.continues and has_room:
                self._held[stream] = held
            else:
                yield bytes(held)

    def awaits(self, content: Content) -> bool:
        return content.stream in self._held

    def close(self) -> Iterator[bytes]:
        while self._held:
            yield bytes(self._held.popitem()[1])


def _is_whole(piece: bytes, held: bytearray | None) -> bool:
    """Whether this is a line of its own: a record after any prefix, or words that open none."""
    if prefix := _PREFIX.match(piece):
        return len(piece) > _LEAST_RECORD and parses(piece[prefix.end() :].decode("latin-1"))
    return held is None
