"""The sizes past which input is refused."""

from msgspec import Struct

MIB = 1 << 20

MAX_CHOICES = 4096
MAX_REASON_LENGTH = 64
MAX_DETAIL_LENGTH = 2000


class Limits(Struct, frozen=True, kw_only=True):
    """Bytes of one response, counted after decompression."""

    event: int = 64 * MIB
    """One stream event. Generated images arrive as single events of tens of megabytes."""
    held: int = 256 * MIB
    """What waits for the verdict: a buffered body, or the held part of a stream."""
    text: int = 32 * MIB
    """A stream's text, reasoning and arguments, in characters. It is checked now and then."""
    response: int = 512 * MIB
    """A whole stream."""


LIMITS = Limits()
