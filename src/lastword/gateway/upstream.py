"""The upstream's side of a call: the requests that are sent for it, and their responses."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

import aiohttp
from yarl import URL

from lastword.ending import Cause
from lastword.gateway.failures import UPSTREAM_ERRORS
from lastword.gateway.headers import Headers, end_to_end, for_another_body, writable
from lastword.gateway.routes import Destination
from lastword.repair.steps import Send

T = TypeVar("T")
Body = bytes | AsyncIterator[bytes] | None

ADDED_BY_AIOHTTP = ("accept", "accept-encoding", "content-type", "user-agent")
"""Headers that it makes up for a request that lacks them, unless it is told not to."""
_DECODED_CODINGS = ("gzip", "deflate", "br", "zstd")
_PIECE = 1 << 18
_LARGE_READ = 1 << 14
_TURN = 0.002


async def on_first_replica(urls: list[str], send: Callable[[str], Awaitable[T]]) -> T:
    """For what is no generation. It may name a file or the like, so it keeps to one server."""
    for url in urls[:-1]:
        with suppress(aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError):
            return await send(url)
    return await send(urls[-1])


class UpstreamSide:
    """Owns the latest response, and the clock of its silence. A `Drive` sends through this."""

    received = 0
    """The bytes of the latest response that the last tick had seen."""
    turns: asyncio.Lock | None = None
    """Set for a long prompt, and shared with the others."""

    _response: aiohttp.ClientResponse | None = None
    _awaiting_head: asyncio.Timeout | None = None
    _quiet_since: float | None = None
    _stalled = _is_packed = False

    def __init__(
        self,
        session: aiohttp.ClientSession,
        silence: float,
        destination: Destination,
        method: str,
        headers: Headers,
    ) -> None:
        self.session = session
        self.destination = destination
        self.headers = headers
        self.body = b""
        """With `headers`, the client's own request."""
        self.url = destination.urls[0]
        """Where the latest request went."""
        self._method = method
        self.silence = silence
        """How long the upstream may send nothing."""

    def send(self, step: Send, patience: float | None) -> Awaitable[tuple[int, Headers]]:
        target, headers, body = step.target, self.headers, self.body
        if target.headers is not None:
            headers = Headers(target.headers)
        if step.body is not None:
            headers, body = for_another_body(headers), step.body
        url = target.url or self.destination.urls[0]
        return self.request(target.method or self._method, url, headers, body or None, patience)

    async def request(
        self,
        method: str,
        url: str,
        headers: Headers,
        body: Body,
        patience: float | None = None,
        *,
        decode: bool = True,
    ) -> tuple[int, Headers]:
        """Returns the response's head, as the client should get it."""
        upstream, place = self.destination.upstream, URL(url, encoded=True)
        self.url, self._quiet_since, self._stalled = url, None, False
        if isinstance(body, bytes) and len(body) > _PIECE:
            headers["Content-Length"], body = str(len(body)), _in_pieces(body)
        lacks_none = all(map(headers.__contains__, ADDED_BY_AIOHTTP))
        try:
            async with asyncio.timeout(patience) as self._awaiting_head:
                self._response = response = await self.session.request(
                    method,
                    place,
                    headers=headers,
                    data=body,
                    skip_auto_headers=None if lacks_none else ADDED_BY_AIOHTTP,
                    allow_redirects=False,
                    auto_decompress=decode,
                    timeout=upstream.timeout,
                    ssl=upstream.tls_for(url),
                    proxy=upstream.proxy,
                )
        finally:
            self._awaiting_head = self._quiet_since = None
        if response.status < 200:  # A switch of protocols that nobody asked for.
            raise aiohttp.ClientResponseError(response.request_info, ())
        head = writable(end_to_end(response.headers))
        self._is_packed = decode and head.get("content-encoding", "").lower() in _DECODED_CODINGS
        if self._is_packed:
            del head["content-encoding"]
            head.popall("content-length", None)
        if "location" in head:
            head["Location"] = upstream.local(head["location"], url)
        return response.status, head

    def read(self, patience: float | None) -> Awaitable[bytes]:
        assert self._response is not None
        content = self._response.content
        reading = _rest_before_fault(content) if content.exception() else content.readany()
        reading = reading if patience is None else _within(patience, reading)
        reading = _in_turn(reading) if self._is_packed else reading
        return _breaking_in_turn(reading, self.turns) if self.turns else reading

    @property
    def is_at_end(self) -> bool:
        return self._response is None or self._response.content.at_eof()

    async def close(self) -> None:
        if (response := self._response) is not None:
            self._response, self.received = None, 0
            if response.content.is_eof():
                response.release()
            else:
                response.close()

    def sleep(self, seconds: float) -> Awaitable[None]:
        return asyncio.sleep(seconds)

    def cause_of(self, error: Exception) -> Cause | None:
        if self._stalled or isinstance(error, TimeoutError):
            return Cause.STALLED
        # aiohttp raises a RuntimeError for a read from a connection that is gone.
        is_lost = isinstance(error, UPSTREAM_ERRORS) or self._has_hung_up
        return Cause.CONNECTION_LOST if is_lost else None

    @property
    def _has_hung_up(self) -> bool:
        connection = self._response.connection if self._response else None
        return connection is not None and connection.closed

    def tick(self, now: float, *, held_back: bool) -> None:
        """Ends a wait that has lasted too long. Calling this now and then spares each a timer."""
        response, head = self._response, self._awaiting_head
        received = response.content.total_bytes if response else 0
        is_waiting = head or (response and not response.content.is_eof())
        if held_back or received != self.received or not is_waiting or self._quiet_since is None:
            self.received, self._quiet_since = received, now
            return
        self._stalled = now - self._quiet_since > self.silence
        if head and self._stalled and not head.expired():
            head.reschedule(0)
        # When a body stops being valid HTTP, aiohttp hangs up and never wakes the reader.
        elif response and (self._stalled or self._has_hung_up):
            response.close()


async def _within(seconds: float, reading: Awaitable[bytes]) -> bytes:
    async with asyncio.timeout(seconds):
        return await reading


async def _in_turn(reading: Awaitable[bytes]) -> bytes:
    """One read from the socket can unpack to hundreds of pieces, and none of them would wait."""
    if len(data := await reading) >= _LARGE_READ:
        await asyncio.sleep(0)
    return data


async def _breaking_in_turn(reading: Awaitable[bytes], turns: asyncio.Lock) -> bytes:
    """A server that dies breaks its calls at once, and each repair decodes a whole prompt."""
    try:
        return await reading
    except Exception:
        async with turns:
            await asyncio.sleep(_TURN)
        raise


async def _in_pieces(body: bytes) -> AsyncIterator[bytes]:
    """In one write, aiohttp would copy all of a long prompt while every other call waits."""
    for at in range(0, len(body), _PIECE):
        yield body[at : at + _PIECE]


async def _rest_before_fault(content: aiohttp.StreamReader) -> bytes:
    """aiohttp raises in place of what arrived before a fault, which may be the answer's end.

    It has no documented way to those bytes. Should this one stop working, they count as lost.
    """
    fault = content.exception()
    assert fault
    content.set_exception(None)  # type: ignore[arg-type]
    arrived = content.read_nowait()
    content.set_exception(fault)
    return arrived or await content.readany()
