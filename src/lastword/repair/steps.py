"""What a call tells its driver to do next. A step says all of it, so a driver decides nothing."""

from collections.abc import Mapping
from enum import Enum, auto

from msgspec import Struct

from lastword.ending import Ending
from lastword.record import Outcome

OF_THE_OLD_BODY = (
    "content-length",
    "transfer-encoding",
    "content-encoding",
    "content-md5",
    "content-digest",
    "repr-digest",
    "etag",
    "idempotency-key",
)
"""The headers that a driver drops from a request or a response whose body is replaced."""


class Target(Struct, frozen=True):
    """Where a request goes, and under whose name."""

    url: str | None = None
    """Absolute, with its query. None is the caller's own."""
    method: str | None = None
    """None is the caller's own."""
    headers: Mapping[str, str] | None = None
    """None is the caller's own, with its credentials. Any others are all that may be sent: the
    client's auth, cookies and signing must not be added, and no redirect is followed."""


CALLERS_OWN = Target()


class Send(Struct):
    """Close the latest response, pass on `out`, wait, and send a request."""

    target: Target
    body: bytes | None
    """None is the caller's own, untouched."""
    out: bytes = b""
    wait: float = 0.0


class Wait(Struct):
    """Close the latest response, pass on `out`, wait, and ask `Call.wake` for the next step."""

    seconds: float
    out: bytes = b""


class Then(Enum):
    """What follows the last bytes of a call."""

    CLOSE = auto()
    """Nothing."""
    FORWARD = auto()
    """The unread rest of the latest response, and the transport's error if that breaks."""
    DRAIN = auto()
    """The unread rest of the latest response. The answer is whole, so a break is ignored."""
    RERAISE = auto()
    """The transport's error that ended the latest response, as it would come without a guard."""
    RAISE = auto()
    """The exception for the ending."""


class Done(Struct):
    """Pass on `out`, which for a call that is not streamed is the body, and do `then`."""

    out: bytes
    ending: Ending
    outcome: Outcome
    then: Then
    status: int | None
    """For the caller's response, unless that has begun. None if no response ever came."""
    headers: Mapping[str, str]
    """For the same: the very object that `Call.begin` was given with them."""
    edited: bool
    """The body is not the upstream's own, so `OF_THE_OLD_BODY` does not describe it."""

    @property
    def failed(self) -> bool:
        return self.then is Then.RAISE
