"""The gateway's log: a line of JSON for each request, on standard error."""

import json
import logging
import os
import traceback
from contextlib import suppress
from datetime import UTC, datetime

import msgspec

from lastword.jsontext import Json
from lastword.record import CallIds, CallRecord
from lastword.telemetry.backlog import Backlog, write_all

_LONGEST_PATH = 200
_PAUSE = 0.05
_STDERR = 2

_encode = msgspec.json.Encoder().encode


class Entry(msgspec.Struct, frozen=True, kw_only=True):
    """One request to the gateway."""

    method: str
    path: str
    """Without the query, where some APIs put their key."""
    upstream: str
    status: int
    duration: float
    ids: CallIds = CallIds()
    error: str | None = None
    """Set if the gateway answered in the upstream's place."""
    record: CallRecord | None = None
    """Set for a generation."""
    is_unguarded: bool = False
    """It looked like a generation, but in no dialect that we can read."""


class CallLog(logging.Handler):
    """Owns the lines on their way out. It is a handler too, so that warnings go the same way."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._backlog = Backlog(_write, self._tell_of_loss, _PAUSE)

    def note(self, entry: Entry) -> None:
        line: Json = {
            "time": datetime.now(UTC),
            "call": entry.ids.call,
            "method": entry.method,
            "path": entry.path[:_LONGEST_PATH],
            "upstream": entry.upstream,
            "status": entry.status,
            "ms": round(entry.duration * 1000),
        }
        if entry.ids.request:
            line["request_id"] = entry.ids.request
        if entry.ids.traceparent:
            line["traceparent"] = entry.ids.traceparent
        if entry.is_unguarded:
            line["outcome"] = "unguarded"
        if entry.error:
            line["error"] = entry.error
        if record := entry.record:
            line.update(
                outcome=record.outcome,
                finish=record.finish,
                cause=record.cause,
                first=record.first_finish,
                attempts=len(record.attempts),
                model=record.model,
                label=record.label,
                id=record.id,
            )
            if any(each.upstream not in (None, entry.upstream) for each in record.attempts):
                line["served_by"] = [attempt.upstream for attempt in record.attempts]
        self._backlog.add(_ascii(line))

    def say(self, message: str, level: str = "info", **fields: object) -> None:
        line = {"time": datetime.now(UTC), "level": level, "message": message, **fields}
        self._backlog.add(_ascii(line))

    def emit(self, record: logging.LogRecord) -> None:
        message, call = record.getMessage(), getattr(record, "lastword", None)
        if call and message.startswith(f"{call['outcome']}:"):
            return  # The library's line for a call, which has ours already.
        # An exception's own message may quote a request, so only its type and place are kept.
        fields = {"call": record.call} if hasattr(record, "call") else {}
        if record.exc_info and (error := record.exc_info[1]):
            frames = traceback.extract_tb(error.__traceback__)[-3:]
            places = [f"{os.path.basename(frame.filename)}:{frame.lineno}" for frame in frames]
            fields |= {"exception": type(error).__name__, "at": places}
        self.say(message.partition("\n")[0], record.levelname.lower(), **fields)

    def close(self) -> None:
        if not self._backlog.is_blocked:
            self._backlog.flush(2)
        super().close()

    def _tell_of_loss(self, count: int) -> None:
        self.say(f"{count:,} lines were dropped: the log was not read.", "warning")


def _write(lines: bytes) -> None:
    with suppress(OSError):
        write_all(_STDERR, lines)


def _ascii(line: Json) -> bytes:
    """Clients choose some of the values, and those must not steer a terminal."""
    with suppress(UnicodeEncodeError):
        if (data := _encode(line)).isascii():
            return data + b"\n"
    return json.dumps(line, default=msgspec.to_builtins, separators=(",", ":")).encode() + b"\n"
