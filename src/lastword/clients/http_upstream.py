"""An httpx or httpx2 client as the upstream of a call. `lib` is whichever module it is from."""

import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from operator import itemgetter
from typing import Any, cast

from lastword.clients.exchange import Head
from lastword.ending import Cause
from lastword.repair.steps import OF_THE_OLD_BODY

Signer = Callable[[Any], Awaitable[None] | None]
"""Signs an edited request again, in place."""

_NAME_AND_VALUE = itemgetter(1, 2)


class _HttpUpstream:
    response: Any = None
    _is_plain = False
    """The body can be read without httpx's decoding layers, which cost as much as we do."""

    def __init__(
        self, lib: Any, request: Any, send: Callable[..., Any], sign: Signer | None
    ) -> None:
        self.lib = lib
        self.request = request
        self._send = send
        self._sign = sign

    def cause_of(self, error: Exception) -> Cause | None:
        if isinstance(error, self.lib.RequestError):
            error.request = self.request  # As httpx does when it reads the body itself.
        if isinstance(error, self.lib.TimeoutException | TimeoutError):
            return Cause.STALLED
        lost = isinstance(error, self.lib.RequestError | OSError)
        return Cause.CONNECTION_LOST if lost else None

    def _with_body(self, body: bytes) -> Any:
        request = self.request
        headers = [item for item in request.headers.raw if _is_kept(item[0])]
        return self.lib.Request(
            "POST", request.url, headers=headers, content=body, extensions=request.extensions
        )

    def _take_head(self, response: Any) -> Head:
        self.response = response
        # Each lookup in httpx's headers walks them all, and hosted APIs send dozens.
        headers = dict(map(_NAME_AND_VALUE, response.headers._list))
        self._is_plain = b"content-encoding" not in headers and not response.is_closed
        if response.status_code != 200:
            return response.status_code, response.headers
        return 200, {"content-type": headers.get(b"content-type", b"").decode("latin-1")}


@contextmanager
def _head_within(request: Any, patience: float) -> Iterator[None]:
    """Only for the head: the transport looks the timeout up again for the body."""
    timeouts = request.extensions.setdefault("timeout", {})
    usual = timeouts.get("read")
    timeouts["read"] = max(0.001, min(patience, usual or patience))
    try:
        yield
    finally:
        timeouts["read"] = usual


def _is_kept(name: bytes) -> bool:
    return name.decode("latin-1").lower() not in OF_THE_OLD_BODY


class HttpUpstream(_HttpUpstream):
    def send(self, body: bytes | None, patience: float | None) -> Head:
        request = self.request if body is None else self._with_body(body)
        if body is not None and self._sign:
            self._sign(request)
        if patience is None:
            return self._take_head(self._send(request))
        with _head_within(request, patience):
            return self._take_head(self._send(request))

    def chunks(self) -> Iterator[bytes]:
        body: Iterable[bytes] = (
            self.response.stream if self._is_plain else self.response.iter_bytes()
        )
        return iter(body)

    def interrupt(self) -> None:
        response = self.response
        # An HTTP/2 connection carries other calls too.
        if response is not None and not response.is_closed and response.http_version != "HTTP/2":
            with suppress(KeyError, AttributeError, OSError):
                connection = response.extensions["network_stream"].get_extra_info("socket")
                socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def close(self) -> None:
        # `Response.close` does no more, inside a context manager that costs ten times as much.
        if (response := self.response) is not None and not response.is_closed:
            response.is_closed = True
            response.stream.close()


class AsyncHttpUpstream(_HttpUpstream):
    _chunks: Any = None

    async def send(self, body: bytes | None, patience: float | None) -> Head:
        request = self.request if body is None else self._with_body(body)
        if body is not None and self._sign and (signing := self._sign(request)):
            await signing
        if patience is None:
            return self._take_head(await self._send(request))
        with _head_within(request, patience):
            return self._take_head(await self._send(request))

    def chunks(self) -> AsyncIterator[bytes]:
        self._chunks = aiter(
            self.response.stream if self._is_plain else self.response.aiter_bytes()
        )
        return cast("AsyncIterator[bytes]", self._chunks)

    async def close(self) -> None:
        chunks, self._chunks = self._chunks, None
        if hasattr(chunks, "aclose") and not getattr(chunks, "ag_running", False):
            await chunks.aclose()
        if self.response is not None:
            await self.response.aclose()
