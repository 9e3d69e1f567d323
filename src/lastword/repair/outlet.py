"""The bytes on their way to a stream's caller."""

from lastword.dialects import Dialect
from lastword.dialects.writer import BlockWriter, Place, Writer
from lastword.framing import DONE, AwsEventStream, Framer
from lastword.jsontext import Json, dumps, loads
from lastword.repair.attempt import Reply

HeldEvent = tuple[bytes, bytes, bool]
"""Its bytes, the payload in them, and whether its text is still to be delivered."""


class Outlet:
    """It owns the bytes that are ready, and the writer, which knows what the caller has had."""

    def __init__(self, dialect: Dialect, *, holds_all: bool) -> None:
        self.dialect = dialect
        self.holds_all = holds_all
        self.needs_terminator = dialect.needs_terminator
        self.ready: list[bytes] = []
        self.started = False
        """An event, and not just a keep-alive, has been written."""
        self._framer: Framer = dialect.framer()
        self._writer: Writer | None = None
        self._forwarded: list[bytes] = []
        """What a writer would have to know of the first reply. Most streams never need one."""
        self._counted = self._counted_size = 0

    def frame_as(self, framer: Framer) -> None:
        """Some routes frame a dialect in another way than its usual one."""
        is_aws = isinstance(framer, AwsEventStream) and not isinstance(self._framer, AwsEventStream)
        if not self.started and (framer.closing or is_aws):
            self._framer = framer

    def writer(self, reply: Reply) -> Writer:
        if self._writer is None:
            model = reply.attempt.request.model or reply.reader.model
            self._writer = self.dialect.writer(str(reply.reader.id or "unknown"), str(model or ""))
        for payload in self._forwarded:
            self._writer.sent(loads(payload))
        self._forwarded.clear()
        return self._writer

    def place_of(self, payload: bytes) -> Place | None:
        """Where an event stands, if the dialect has blocks and it is in one."""
        writer = self._writer or self.dialect.writer()
        if isinstance(writer, BlockWriter) and self._is_event(payload):
            return writer.locate(loads(payload))
        return None

    def _is_event(self, payload: bytes) -> bool:
        return payload[:1] == b"{" and not self.dialect.writer.is_keep_alive(payload)

    def note(self, payload: bytes) -> None:
        """The caller gets this event as it came."""
        if self._is_event(payload):
            if not self.started or self.dialect.writer.has_blocks:
                self._forwarded.append(payload)
            self.started = True

    def forward(self, events: list[HeldEvent], reply: Reply) -> None:
        for raw, payload, _ in events:
            self.ready.append(raw)
            self.note(payload)

    def rewrite(self, events: list[HeldEvent], reply: Reply) -> None:
        """Writes a later reply's events as more of the stream that the caller has."""
        writer = self.writer(reply)
        for _, payload, with_text in events:
            if payload.startswith(DONE):
                writer.emit(DONE)
            elif self._is_event(payload):
                writer.put_usage(event := loads(payload))
                writer.carry(event, with_text=with_text)
            self.flush()

    def skip(self, payload: bytes, reply: Reply) -> None:
        """The caller does not get this event."""
        if self.dialect.writer.has_blocks and self._is_event(payload):
            self.writer(reply).skip(loads(payload))

    def join(self, event: bytes, text: str, reply: Reply) -> None:
        """Writes text that a seam has passed, in place of the event and those before it."""
        writer = self.writer(reply)
        if not writer.started:
            writer.start()
        writer.continuing = True
        if event:
            writer.join(loads(event))
        if text:
            writer.text(text)
        self.flush()

    def with_usage(self, events: list[HeldEvent], usage: Json) -> list[HeldEvent]:
        """The events, with this usage in those that report one."""
        writer, edited = self.dialect.writer(), []
        writer.usage = usage
        for raw, payload, with_text in events:
            if raw and payload[:1] == b"{" and writer.put_usage(event := loads(payload)):
                raw = self._framer.encode(event, first=raw.lstrip()[:1] == b"[")
            edited.append((raw, payload, with_text))
        return edited

    def flush(self, *, closing: bool = False) -> None:
        """Frames what the writer has written."""
        for event in self._writer.take() if self._writer else ():
            self.ready.append(self._framer.encode(event, first=not self.started))
            self.started = True
        if closing:
            self.ready.append(self._framer.closing)

    def held_size(self) -> int:
        self._counted_size += sum(map(len, self.ready[self._counted :]))
        self._counted = len(self.ready)
        return self._counted_size

    def discard(self) -> None:
        self.ready.clear()
        self._forwarded.clear()
        self.started, self._writer = False, None

    def take(self, *, last: bool) -> bytes:
        if not self.ready or (self.holds_all and not last):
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
