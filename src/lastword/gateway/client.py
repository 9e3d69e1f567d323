"""The client's side of a call: its upload, and the response that it gets."""

import asyncio
from collections.abc import AsyncIterator, Awaitable

import aiohttp
from aiohttp import web

from lastword.framing import BOM
from lastword.gateway.config import Timeouts
from lastword.gateway.failures import GatewayError
from lastword.gateway.headers import Headers
from lastword.jsontext import Json, dumps


class ClientSide:
    """Owns the response to one request, and the clocks of the connection that it goes over."""

    reply: web.StreamResponse | None = None
    """Set once its head is on the way."""
    written = 0
    upload_error: GatewayError | None = None
    """Why the upload stopped. aiohttp's client reports that as a failure of its own."""

    _head: tuple[int, Headers] | None = None
    _keep_alive = b""
    _only_kept_alive = False
    _is_uploading = False
    _uploaded = _delivered = 0

    def __init__(
        self, request: web.BaseRequest, timeouts: Timeouts, draining: asyncio.Event, now: float
    ) -> None:
        self.request = request
        self.own_headers = Headers()
        """The gateway's, which any response to this request gets."""
        self._timeouts = timeouts
        self._draining = draining
        self._delivered_at = now

    @property
    def left(self) -> bool:
        transport = self.request.transport
        return transport is None or transport.is_closing()

    async def upload(self) -> AsyncIterator[bytes]:
        """The request's body, as it comes."""
        request, silence = self.request, self._timeouts.silence
        expects = request.headers.get("expect", "").lower() == "100-continue"
        if expects and request.version >= (1, 1) and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        try:
            while True:
                self._is_uploading = True
                async with asyncio.timeout(silence):
                    piece = await request.content.readany()
                self._is_uploading = False
                if not piece:
                    return
                self._uploaded += len(piece)
                yield piece
        except TimeoutError:
            message = f"no more of the request came for {silence:g} s."
            self.upload_error = GatewayError(408, "request_timeout", message)
        except (web.RequestPayloadError, aiohttp.http.HttpProcessingError):
            self.upload_error = GatewayError(400, "unreadable_body", "the body is not valid HTTP.")
        raise self.upload_error

    async def respond(self, status: int, headers: Headers, body: bytes) -> None:
        headers.popall("content-length", None)
        reply = web.Response(status=status, headers=headers, body=body)
        await self.begin(reply)
        await reply.write_eof()

    async def respond_json(self, status: int, headers: Headers, body: Json) -> None:
        headers["Content-Type"] = "application/json"
        await self.respond(status, headers, dumps(body))

    def begin(self, reply: web.StreamResponse) -> Awaitable[object]:
        self.reply = reply
        reply.headers.update(self.own_headers)
        # What is left of an unread request could be taken for the next one.
        if self._draining.is_set() or not self.request.content.is_eof():
            reply.force_close()
        return reply.prepare(self.request)

    def stream_as(self, status: int, headers: Headers, keep_alive: bytes = b"") -> None:
        """The head waits for the first write, so that an early failure can still have its own."""
        self._head = status, headers
        self._keep_alive = keep_alive if self._timeouts.keep_alive else b""

    async def open(self) -> web.StreamResponse:
        if self.reply is None and self._head:
            await self.begin(web.StreamResponse(status=self._head[0], headers=self._head[1]))
        assert self.reply is not None
        return self.reply

    def write(self, data: bytes) -> Awaitable[None]:
        """Waits for a client that is slow to read, and so slows the upstream too."""
        if self._only_kept_alive:
            # A parser skips a byte order mark only at the very start.
            self._only_kept_alive, data = False, data.removeprefix(BOM)
        self.written += len(data)
        return self._open_with(data) if self.reply is None else self.reply.write(data)

    async def _open_with(self, data: bytes) -> None:
        await (await self.open()).write(data)

    async def finish(self, data: bytes = b"") -> None:
        self._keep_alive = b""
        await (await self.open()).write_eof(data)

    def break_off(self) -> None:
        """Sends what is written, and closes without the end of the body: every client raises."""
        if self.request.transport:
            self.request.transport.close()

    async def tick(self, now: float) -> bool:
        """Keeps a quiet stream alive, and lets go of a client that has stopped reading.

        It never waits. It returns whether the client is what the call has been waiting for.
        """
        transport = self.request.transport
        if transport is None or transport.is_closing():
            return True
        unsent, quiet = transport.get_write_buffer_size(), now - self._delivered_at
        if self.written - unsent != self._delivered:
            self._delivered, self._delivered_at = self.written - unsent, now
        elif unsent and quiet > self._timeouts.silence:
            transport.abort()
        elif self._keep_alive and not unsent and quiet >= self._timeouts.keep_alive:
            self._only_kept_alive |= self.reply is None
            self._delivered_at = now
            await self._open_with(self._keep_alive)
        uploaded, self._uploaded = self._uploaded, 0
        return bool(unsent or uploaded or self._is_uploading)
