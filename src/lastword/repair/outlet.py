"""The bytes on their way to a stream's caller."""

from lastword.dialects import Dialect
from lastword.dialects.writer import Writer
from lastword.framing import DONE, AwsEventStream, Framer
from lastword.jsontext import WRONG_SHAPE, Json, dumps, loads
from lastword.repair.attempt import Attempt

HeldFrame = tuple[bytes, bytes, bool]
"""A frame, and whether its text is still to be delivered."""


class Outlet:
    def __init__(self, dialect: Dialect, *, hold_all: bool) -> None:
        self.dialect = dialect
        self.hold_all = hold_all
        self.ready: list[bytes] = []
        self.started = False
        """An event, and not just a keep-alive, has been written."""
        self.framer: Framer = dialect.framer()
        self._writer: Writer | None = None
        self._forwarded: list[bytes] = []
        """What a writer would have to know of the first attempt. Most streams never need one."""
        self._counted = self._counted_size = 0

    def frame_as(self, framer: Framer) -> None:
        """Some routes frame a dialect in another way than its usual one."""
        is_aws = isinstance(framer, AwsEventStream) and not isinstance(self.framer, AwsEventStream)
        if not self.started and (framer.closing or is_aws):
            self.framer = framer

    def forward(self, frames: list[HeldFrame]) -> None:
        for raw, payload, _ in frames:
            self.ready.append(raw)
            self.note(payload)

    def note(self, payload: bytes) -> None:
        if payload[:1] == b"{" and not is_ping(payload):
            if not self.started or self.dialect.writer.has_blocks:
                self._forwarded.append(payload)
            self.started = True

    def writer(self, attempt: Attempt) -> Writer:
        if self._writer is None:
            reader = attempt.reader
            model = attempt.request.model or reader.model
            self._writer = self.dialect.writer(str(reader.id or "unknown"), str(model or ""))
        for payload in self._forwarded:
            self._writer.sent(loads(payload))
        self._forwarded.clear()
        return self._writer

    def carry(self, attempt: Attempt, frames: list[HeldFrame]) -> None:
        writer = self.writer(attempt)
        for _, payload, with_text in frames:
            if payload.startswith(DONE):
                writer.emit(DONE)
            elif payload[:1] == b"{" and not is_ping(payload):
                writer.put_usage(event := loads(payload))
                writer.carry(event, with_text=with_text)
            self.flush()

    def with_usage(self, frames: list[HeldFrame], usage: Json) -> list[HeldFrame]:
        """The frames, with this usage in those that report one."""
        writer, edited = self.dialect.writer(), []
        writer.usage = usage
        for raw, payload, with_text in frames:
            if raw and payload[:1] == b"{" and writer.put_usage(event := loads(payload)):
                raw = self.framer.encode(event, first=raw.lstrip()[:1] == b"[")
            edited.append((raw, payload, with_text))
        return edited

    def flush(self, *, closing: bool = False) -> None:
        """Frames what the writer has written."""
        for event in self._writer.take() if self._writer else ():
            self.ready.append(self.framer.encode(event, first=not self.started))
            self.started = True
        if closing:
            self.ready.append(self.framer.closing)

    def error(self, attempt: Attempt, body: Json) -> bytes:
        try:
            self.writer(attempt).error(body)
        except WRONG_SHAPE:
            self._writer = self.dialect.writer()
            self._writer.error(body)
        self.flush(closing=True)
        return self.take(last=True)

    def held_size(self) -> int:
        self._counted_size += sum(map(len, self.ready[self._counted :]))
        self._counted = len(self.ready)
        return self._counted_size

    def discard(self) -> None:
        self.ready.clear()
        self._forwarded.clear()
        self.started, self._writer = False, None

    def take(self, *, last: bool) -> bytes:
        if self.hold_all and not last:
            return b""
        data = b"".join(self.ready)
        self.ready.clear()
        self._counted = self._counted_size = 0
        if last and (ids := self.renamed):
            # Opening events that the caller has not had yet can still take the final id.
            data = data.replace(dumps(ids[0]), dumps(ids[1]))
        return data

    @property
    def renamed(self) -> tuple[str, str] | None:
        return self._writer.renamed if self._writer else None


def is_ping(payload: bytes) -> bool:
    return len(payload) < 64 and b'"ping"' in payload and loads(payload).get("type") == "ping"
