"""What every framing has in common."""

from abc import ABC, abstractmethod
from typing import ClassVar

from lastword.errors import LimitExceeded
from lastword.jsontext import Json
from lastword.limits import LIMITS

DONE = b"[DONE]"
BLANK = b"\xef\xbb\xbf \t\r\n"

# An event's bytes as they came, and the JSON (or DONE) inside them; b"" for a keep-alive.
Frame = tuple[bytes, bytes]
Event = Json | bytes


class Framer(ABC):
    """Splits one body into frames. The frames' bytes, joined, are the body, unless it `mends`."""

    content_type: ClassVar[str]
    closing: ClassVar[bytes] = b""
    """What must follow the last event."""
    terminator: ClassVar[bytes] = b""
    """What makes a client act on an event that the body ended in."""
    mends = False
    """A frame that a conforming client would misread gets new bytes."""
    names_events = False
    """The client also misreads an event that has no name."""

    def __init__(self, max_event: int = LIMITS.event) -> None:
        self.max_event = max_event
        self.pending = bytearray()

    def feed(self, data: bytes) -> list[Frame]:
        """The frames that these bytes complete."""
        if not self.pending and len(data) <= self.max_event and (payload := self.lone(data)):
            return [(data, payload)]
        return self._split(data)

    def lone(self, data: bytes) -> bytes | None:
        """The payload, if the bytes are exactly one usual frame, as most reads of a stream are."""
        return None

    @abstractmethod
    def _split(self, data: bytes) -> list[Frame]: ...

    @abstractmethod
    def close(self) -> list[Frame]:
        """What is left when the body ends. The last payload may be torn."""

    @abstractmethod
    def encode(self, event: Event, *, first: bool = False) -> bytes:
        """The bytes of an event, or of DONE."""

    def keep(self, data: bytes) -> None:
        self.pending += data
        self.check_size(len(self.pending))

    def take_pending(self) -> bytes:
        data = bytes(self.pending)
        self.pending.clear()
        return data

    def check_size(self, size: int) -> None:
        if size > self.max_event:
            raise LimitExceeded(f"One event is larger than the limit of {self.max_event:,} bytes.")
