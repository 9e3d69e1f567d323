"""The fake provider in the process: one transport for httpx and httpx2, sync and async."""

import math
import threading
from collections.abc import AsyncIterator, Iterator
from functools import cache
from importlib import import_module
from typing import Any, Self

import anyio

from lastword.testing.open_count import OpenCount
from lastword.testing.replies import Reply, Step
from lastword.testing.server import Respond


class Transport:
    """Answers in the library of each request, so the same object serves any client."""

    def __init__(self, respond: Respond, responses: OpenCount) -> None:
        self._respond, self._responses = respond, responses

    def handle_request(self, request: Any) -> Any:
        body = self._body(request, request.read())
        body.wait(body.reply.wait)
        return body.response()

    async def handle_async_request(self, request: Any) -> Any:
        body = self._body(request, await request.aread())
        await body.wait_async(body.reply.wait)
        return body.response()

    def _body(self, request: Any, content: bytes) -> "_Body":
        target, headers = request.url.raw_path.decode(), dict(request.headers)
        reply = self._respond(request.method, target, headers, content)
        lib = import_module(type(request).__module__.partition(".")[0])
        return _body_class(lib)(lib, request, reply, self._responses)

    def close(self) -> None:
        """It holds nothing to release."""

    async def aclose(self) -> None:
        """It holds nothing to release."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        self.close()


class _Body:
    def __init__(self, lib: Any, request: Any, reply: Reply, responses: OpenCount) -> None:
        self.lib, self.request, self.reply, self._responses = lib, request, reply, responses
        self._closed = threading.Event()
        self._counted = threading.Lock()

    def response(self) -> Any:
        self._responses.up()
        return self.lib.Response(self.reply.status, headers=self.reply.headers, stream=self)

    def __iter__(self) -> Iterator[bytes]:
        for step in self.reply.steps:
            if isinstance(step, float):
                self.wait(step)
            else:
                yield self._bytes(step)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for step in self.reply.steps:
            if isinstance(step, float):
                await self.wait_async(step)
            else:
                yield self._bytes(step)

    def wait(self, seconds: float) -> None:
        timeout = self._timeout()
        if seconds and self._closed.wait(min(seconds, timeout, threading.TIMEOUT_MAX)):
            raise self.lib.ReadError("The response was closed.")
        self._check(seconds, timeout)

    async def wait_async(self, seconds: float) -> None:
        timeout = self._timeout()
        await anyio.sleep(min(seconds, timeout))
        self._check(seconds, timeout)

    def _timeout(self) -> float:
        timeout = self.request.extensions.get("timeout", {}).get("read")
        return math.inf if timeout is None else float(timeout)

    def _check(self, seconds: float, timeout: float) -> None:
        if seconds > timeout:
            raise self.lib.ReadTimeout("timed out")

    def _bytes(self, step: Step) -> bytes:
        if isinstance(step, bytes):
            return step
        if step == "reset":
            raise self.lib.ReadError("Connection reset by peer")
        raise self.lib.RemoteProtocolError(
            "peer closed connection without sending complete message body"
        )

    def close(self) -> None:
        self._closed.set()
        if self._counted.acquire(blocking=False):
            self._responses.down()

    async def aclose(self) -> None:
        self.close()


@cache
def _body_class(lib: Any) -> type[_Body]:
    return type("Body", (_Body, lib.SyncByteStream, lib.AsyncByteStream), {})
