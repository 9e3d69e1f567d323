"""The gateway's log: a line of JSON for each request, on standard error.

A thread writes it, so a pipe that nobody reads stops no call.
"""

import json
import logging
import os
import threading
import traceback
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime

import msgspec

from lastword.jsontext import Json
from lastword.record import CallRecord

_MOST_WAITING = 10_000
_LONGEST_PATH = 200
_ATOMIC_WRITE = 4096  # Up to this size, several workers' writes to one pipe do not mix.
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
    error: str | None = None
    """Set if the gateway answered in the upstream's place."""
    record: CallRecord | None = None
    """Set for a generation."""


class CallLog(logging.Handler):
    """Also a handler, so that warnings go the same way."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._lines: deque[bytes] = deque()
        self._dropped = 0
        self._has_lines = threading.Event()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._write_all, name="lastword-log", daemon=True)
        self._thread.start()

    def note(self, entry: Entry) -> None:
        line: Json = {
            "time": datetime.now(UTC),
            "method": entry.method,
            "path": entry.path[:_LONGEST_PATH],
            "upstream": entry.upstream,
            "status": entry.status,
            "ms": round(entry.duration * 1000),
        }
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
        self._add(line)

    def say(self, message: str, level: str = "info", **fields: object) -> None:
        self._add({"time": datetime.now(UTC), "level": level, "message": message, **fields})

    def emit(self, record: logging.LogRecord) -> None:
        message, call = record.getMessage(), getattr(record, "lastword", None)
        if call and message.startswith(f"{call['outcome']}:"):
            return  # The library's line for a call, which has ours already.
        # An exception's own message may quote a request, so only its type and place are kept.
        fields = {}
        if record.exc_info and (error := record.exc_info[1]):
            frames = traceback.extract_tb(error.__traceback__)[-3:]
            places = [f"{os.path.basename(frame.filename)}:{frame.lineno}" for frame in frames]
            fields = {"exception": type(error).__name__, "at": places}
        self.say(message.partition("\n")[0], record.levelname.lower(), **fields)

    def close(self) -> None:
        self._closing.set()
        self._has_lines.set()
        self._thread.join(2)
        super().close()

    def _add(self, line: Json) -> None:
        if len(self._lines) >= _MOST_WAITING:
            self._dropped += 1
            return
        self._lines.append(_ascii(line))
        if not self._has_lines.is_set():
            self._has_lines.set()

    def _write_all(self) -> None:
        while self._lines or not self._closing.is_set():
            if not self._closing.is_set():
                self._has_lines.wait()
                self._closing.wait(_PAUSE)
            self._has_lines.clear()
            while self._lines:
                batch = self._lines.popleft()
                while self._lines and len(batch) + len(self._lines[0]) <= _ATOMIC_WRITE:
                    batch += self._lines.popleft()
                with suppress(OSError):
                    while batch:
                        batch = batch[os.write(_STDERR, batch) :]
            if dropped := self._dropped:
                self._dropped -= dropped
                self.say(f"{dropped:,} lines were dropped: the log was not read.", "warning")


def _ascii(line: Json) -> bytes:
    """Clients choose some of the values, and those must not steer a terminal."""
    with suppress(UnicodeEncodeError):
        if (data := _encode(line)).isascii():
            return data + b"\n"
    return json.dumps(line, default=msgspec.to_builtins, separators=(",", ":")).encode() + b"\n"
