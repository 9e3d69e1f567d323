"""The two connections of one call: the client's, and the one to its upstream."""

import asyncio
from collections.abc import AsyncIterator
from typing import Protocol, cast

import aiohttp
from aiohttp import web
from aiohttp.http import StreamWriter

from lastword.dialects import Dialect
from lastword.framing import BOM
from lastword.gateway.config import Timeouts
from lastword.gateway.express import Express
from lastword.gateway.failures import UPSTREAM_ERRORS, GatewayError, unanswered
from lastword.gateway.headers import Headers, end_to_end, writable
from lastword.gateway.routes import Target
from lastword.jsontext import Json, dumps
from lastword.record import CallRecord

_DECODED_CODINGS = ("gzip", "deflate", "br", "zstd")


class Host(Protocol):
    session: aiohttp.ClientSession
    timeouts: Timeouts
    draining: bool


class ClientLeft(Exception):
    pass


class Relay:
    target: Target
    dialect: Dialect | None = None
    """Whose shape an error takes."""
    record: CallRecord | None = None
    upstream: aiohttp.ClientResponse | None = None
    """The response that is being read."""
    express: Express | None = None
    reply: web.StreamResponse | None = None
    """Set once its head is on the way."""
    stream_head: tuple[int, Headers] | None = None
    """The head that the first write will send."""
    keep_alive = b""
    """What to write when the client has had nothing for a while."""
    evicted = False

    _only_kept_alive = False
    _upload_error: GatewayError | None = None
    _head_timeout: asyncio.Timeout | None = None
    _heard = _delivered = 0

    def __init__(self, request: web.BaseRequest, host: Host, now: float) -> None:
        self.request = request
        self.host = host
        self.task = asyncio.current_task()
        self.writer = cast(StreamWriter, request.writer)
        self._heard_at = self._delivered_at = now

    # From the client

    @property
    def client_left(self) -> bool:
        transport = self.request.transport
        return transport is None or transport.is_closing()

    async def upload(self) -> AsyncIterator[bytes]:
        """The request's body, as it comes."""
        request, silence = self.request, self.host.timeouts.silence
        expects = request.headers.get("expect", "").lower() == "100-continue"
        if expects and request.version >= (1, 1) and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        try:
            while True:
                self._restart_head_timeout(None)
                async with asyncio.timeout(silence):
                    piece = await request.content.readany()
                self._restart_head_timeout(asyncio.get_running_loop().time() + silence)
                if not piece:
                    return
                yield piece
        except TimeoutError:
            message = f"no more of the request came for {silence:g} s."
            self._upload_error = GatewayError(408, "request_timeout", message)
        except (web.RequestPayloadError, aiohttp.http.HttpProcessingError):
            self._upload_error = GatewayError(400, "unreadable_body", "the body is not valid HTTP.")
        raise self._upload_error

    def _restart_head_timeout(self, deadline: float | None) -> None:
        """An upstream is not late with its answer while the request is still going to it."""
        if self._head_timeout and not self._head_timeout.expired():
            self._head_timeout.reschedule(deadline)

    # The upstream

    async def send(
        self,
        headers: Headers,
        body: bytes | AsyncIterator[bytes] | None,
        *,
        decode: bool,
        patience: float | None = None,
    ) -> aiohttp.ClientResponse:
        upstream, silence = self.target.upstream, self.host.timeouts.silence
        limit = silence if patience is None else min(patience, silence)
        try:
            async with asyncio.timeout(limit) as self._head_timeout:
                self.upstream = await self.host.session.request(
                    self.request.method,
                    self.target.url,
                    headers=headers,
                    data=body,
                    allow_redirects=False,
                    auto_decompress=decode,
                    ssl=upstream.tls,
                    proxy=upstream.proxy,
                )
        finally:
            self._head_timeout = None
        if self.upstream.status < 200:  # A switch of protocols that nobody asked for.
            raise aiohttp.ClientResponseError(self.upstream.request_info, ())
        self._heard = -1
        return self.upstream

    def head(self, *, decoded: bool) -> tuple[int, Headers]:
        """The upstream's status and headers, as the client should get them."""
        assert self.upstream
        headers = writable(end_to_end(self.upstream.headers))
        if decoded and headers.get("content-encoding", "").lower() in _DECODED_CODINGS:
            del headers["content-encoding"]
            headers.popall("content-length", None)
        if "location" in headers:
            headers["Location"] = self.target.upstream.local(headers["location"])
        return self.upstream.status, headers

    async def read(self) -> bytes:
        """The upstream's next bytes, or none at the end. Raises one of UPSTREAM_ERRORS."""
        assert self.upstream
        content = self.upstream.content
        try:
            return await content.readany()
        except RuntimeError:  # aiohttp's word for a connection that is gone.
            raise aiohttp.ClientPayloadError from None
        except UPSTREAM_ERRORS as error:
            # aiohttp raises in place of what arrived before the fault, which may end the answer.
            content.set_exception(None)  # type: ignore[arg-type]
            arrived = content.read_nowait()
            content.set_exception(error)
            if not arrived:
                raise
            return arrived

    def close_upstream(self) -> None:
        """A connection whose response was read to its end is already back in the pool."""
        if self.upstream is not None:
            if self.upstream.content.is_eof():
                self.upstream.release()
            else:
                self.upstream.close()
            self.upstream = self.express = None

    def no_answer(self, error: BaseException | None) -> GatewayError:
        return self._upload_error or unanswered(self.target.upstream.origin, error)

    # To the client

    async def respond(self, status: int, headers: Headers, body: bytes) -> None:
        headers.popall("content-length", None)
        reply = web.Response(status=status, headers=headers, body=body)
        await self._begin(reply)
        await reply.write_eof()

    async def respond_json(self, status: int, headers: Headers, body: Json) -> None:
        headers["Content-Type"] = "application/json"
        await self.respond(status, headers, dumps(body))

    async def _begin(self, reply: web.StreamResponse) -> None:
        self.reply = reply
        # What is left of an unread request could be taken for the next one.
        if self.host.draining or not self.request.content.is_eof():
            reply.force_close()
        await reply.prepare(self.request)

    async def open(self) -> None:
        if self.reply is None:
            assert self.stream_head
            status, headers = self.stream_head
            await self._begin(web.StreamResponse(status=status, headers=headers))
            self.stream_head = None

    async def write(self, data: bytes) -> None:
        """Waits for a client that is slow to read, and with it the upstream."""
        await self.open()
        if self._only_kept_alive:
            # A parser skips a byte order mark only at the very start.
            self._only_kept_alive, data = False, data.removeprefix(BOM)
        await self.writer.write(data)

    async def finish(self, data: bytes = b"") -> None:
        await self.open()
        assert self.reply is not None
        await self.reply.write_eof(data.removeprefix(BOM) if self._only_kept_alive else data)

    def break_off(self) -> None:
        """Sends what is written, and closes without the end of the body: every client raises."""
        if self.request.transport:
            self.request.transport.close()

    async def pass_on(self, *, forgiving: bool = False) -> None:
        """The rest of the upstream's body. If that breaks off, so does the client's."""
        await self.open()
        try:
            while data := await self.read():
                await self.write(data)
        except UPSTREAM_ERRORS:
            if self.client_left or not forgiving:
                return self.break_off()
        await self.finish()

    # The clocks

    async def tick(self, now: float) -> None:
        """Called now and then, so that no chunk has to set a timer. It never waits."""
        timeouts, transport = self.host.timeouts, self.request.transport
        if transport is None or transport.is_closing():
            return
        blocked = self.request.protocol.writing_paused
        delivered = self.writer.output_size - transport.get_write_buffer_size()
        if delivered != self._delivered:
            self._delivered, self._delivered_at = delivered, now
        elif blocked and now - self._delivered_at > timeouts.silence:
            transport.abort()
        elif self.keep_alive and not blocked and now - self._delivered_at >= timeouts.keep_alive:
            self._only_kept_alive |= self.reply is None
            await self.open()
            await self.writer.write(self.keep_alive, drain=False)
            self._delivered = self.writer.output_size - transport.get_write_buffer_size()
            self._delivered_at = now
        if self.upstream is not None and not self.upstream.content.is_eof():
            self._watch(self.upstream, now, held_back=blocked)

    def _watch(self, upstream: aiohttp.ClientResponse, now: float, *, held_back: bool) -> None:
        content = upstream.content
        protocol = upstream.connection.protocol if upstream.connection else None
        fault = None if protocol is None else protocol.exception()
        heard = content.total_bytes + (self.express.heard if self.express else 0)
        if isinstance(fault, aiohttp.http.HttpProcessingError):
            # When a body stops being valid HTTP, aiohttp hangs up and never wakes the reader.
            content.set_exception(aiohttp.ClientPayloadError())
        elif held_back or heard != self._heard:
            self._heard, self._heard_at = heard, now
        elif now - self._heard_at > self.host.timeouts.silence:
            content.set_exception(TimeoutError())
        if self.express and content.exception():
            self.express.stop()
