"""The bounds on memory: the bytes of all a worker's calls, and the JSON values of each."""

import asyncio

from lastword.gateway.config import SizeLimits
from lastword.gateway.failures import GatewayError

STEP = 1 << 18
"""The bytes that are worked through before other calls get a turn."""
# What a decoded JSON value takes beyond its text.
_BYTES_FOR_A_VALUE = 32
_BEFORE_A_VALUE = b",[{"
_OTHER_BYTES = bytes(byte for byte in range(256) if byte not in _BEFORE_A_VALUE)
# A repair decodes the request and encodes it again, which for a time takes many times its size.
_ROOM_FOR_A_REPAIR = 10


class InFlight:
    """Owns the count of the bytes that all open calls hold."""

    total = 0


class Share:
    """Owns one call's part of that count: its request, and what is held back of its answer."""

    _request = _answer = 0

    def __init__(self, in_flight: InFlight, limit: int) -> None:
        self._in_flight = in_flight
        self._limit = limit

    def take(self, size: int, expected: int = 0) -> None:
        """For more of a request, of `expected` bytes in all. Raises the 503 if there is no room.

        The larger the request, the more room must be free, so large ones never shut out small ones.
        """
        others = self._in_flight.total - self._request
        needed = _ROOM_FOR_A_REPAIR * max(expected, self._request + size)
        if others >= max(self._limit - needed, self._limit / 4):
            message = f"open calls leave no room in limits.in_flight ({self._limit:,} bytes)."
            raise GatewayError(503, "too_many_bytes", message, retry_after="1")
        self._request += size
        self._in_flight.total += size

    def hold_answer(self, size: int) -> None:
        """An answer is paid for, so it is counted and never refused."""
        self._in_flight.total += size - self._answer
        self._answer = size

    def release(self) -> None:
        self._in_flight.total -= self._request + self._answer
        self._request = self._answer = 0


async def has_few_values(body: bytes, limits: SizeLimits, share: Share) -> bool:
    """Decoding cannot pause, and a few bytes of JSON for each value take fifty times that to hold.

    Each value but the outermost follows a comma or an opening bracket that is outside any string.
    """
    if len(body) <= min(STEP, limits.values):
        return True
    at_most = 0
    for at in range(0, len(body), STEP):
        at_most += len(body[at : at + STEP].translate(None, _OTHER_BYTES))
        await asyncio.sleep(0)
    if at_most <= limits.values:  # Even with those in strings, which are slow to leave out.
        share.take(max(0, at_most * _BYTES_FOR_A_VALUE - len(body)))
        return True
    count, in_string, escaped = 0, False, False
    for at in range(0, len(body), STEP):
        text = body[at + escaped : at + STEP]
        if b"\\" in text:
            text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
        parts, escaped = text.split(b'"'), text.endswith(b"\\")
        outside = b"".join(parts[in_string::2])
        in_string ^= len(parts) % 2 == 0
        count += (found := sum(map(outside.count, _BEFORE_A_VALUE)))
        if count > limits.values:
            return False
        share.take(found * _BYTES_FOR_A_VALUE)
        await asyncio.sleep(0)
    return True
