"""The bound on the bytes that a worker's calls hold in memory together."""

from lastword.gateway.failures import GatewayError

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
