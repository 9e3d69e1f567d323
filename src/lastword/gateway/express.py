"""The short way for a live stream's chunks: from one socket to the other, waking no task.

Nearly every read of a live stream is exactly one HTTP chunk. A parser that stands between two
chunks loses nothing by not seeing one, so while that lasts, this protocol takes the place of
aiohttp's on the upstream's connection. Anything else goes back to aiohttp, and the usual way.
"""

import asyncio
from time import monotonic

from aiohttp import ClientResponse, web
from aiohttp.http import StreamWriter

from lastword.repair.call import Call

_LARGEST = 1 << 14


class Express(asyncio.Protocol):
    heard = 0
    """Bytes of the body that aiohttp never saw."""
    _taken = 0
    """Bytes that it saw, and that were read here."""
    _stopped: asyncio.Future[None] | None = None

    @staticmethod
    def suits(response: ClientResponse, request: web.BaseRequest, call: Call) -> bool:
        return (
            call.streaming
            and not call.has_clocks
            and request.version == (1, 1)
            and response.headers.get("transfer-encoding") == "chunked"
            and "content-encoding" not in response.headers
        )

    def __init__(self, response: ClientResponse, writer: StreamWriter, call: Call) -> None:
        self._response = response
        self._writer = writer
        self._client = writer.protocol
        self._call = call

    async def run(self, taken: int) -> None:
        """Carries chunks until something else comes. `taken` is how much the caller has read."""
        connection, content = self._response.connection, self._response.content
        source = connection.transport if connection else None
        if source is None or source.is_closing() or content.is_eof() or content.exception():
            return
        if taken + self._taken != content.total_bytes:
            return  # What aiohttp still holds must not be overtaken.
        self._source, self._between_chunks = source, False
        self._usual: asyncio.Protocol = source.get_protocol()  # type: ignore[assignment]
        self._stopped = stopped = asyncio.get_running_loop().create_future()
        source.set_protocol(self)
        try:
            await stopped
        finally:
            self.stop()

    def stop(self, error: Exception | None = None) -> None:
        if stopped := self._stopped:
            self._stopped = None
            self._source.set_protocol(self._usual)
            if stopped.cancelled():
                return
            if error:
                stopped.set_exception(error)
            else:
                stopped.set_result(None)

    def data_received(self, data: bytes) -> None:
        size, _, rest = data.partition(b"\r\n")
        body, sink = rest[:-2], self._client.transport
        if (
            not 0 < len(body) < _LARGEST
            or size.lower() != b"%x" % len(body)
            or rest[-2:] != b"\r\n"
            or sink is None
            or sink.is_closing()
            or self._client.writing_paused
        ):
            self.stop()
            return self._usual.data_received(data)
        try:
            if self._between_chunks:
                self.heard += len(body)
                out = self._call.feed(body, monotonic())
            else:
                out = self._feed_through_parser(data, body)
            if out:
                data = data if out is body else b"%x\r\n%b\r\n" % (len(out), out)
                self._writer.output_size += len(data)
                sink.write(data)
            elif self._call.over:
                self.stop()
        except Exception as error:
            self.stop(error)

    def _feed_through_parser(self, data: bytes, body: bytes) -> bytes:
        """Bytes in the middle of a chunk can look like one. What the parser makes of them tells."""
        self._usual.data_received(data)
        parsed = self._response.content.read_nowait()
        self._taken += len(parsed)
        self._between_chunks = parsed == body and not self._response.content.is_eof()
        out = self._call.feed(parsed, monotonic()) if parsed else b""
        if not self._between_chunks:
            self.stop()
        return out

    def eof_received(self) -> bool | None:
        self.stop()
        return self._usual.eof_received()

    def connection_lost(self, error: Exception | None) -> None:
        self.stop()
        self._usual.connection_lost(error)

    def pause_writing(self) -> None:
        self._usual.pause_writing()

    def resume_writing(self) -> None:
        self._usual.resume_writing()
