"""The guard under httpx and httpx2. `lib` is whichever of the two a client is from.

It stands in for the client's `send`, above its auth, hooks, proxies and transport, so each repair
goes through all of them like any other request.
"""

import socket
import ssl
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from datetime import timedelta
from functools import cache, partial
from typing import Any, NoReturn

from lastword.dialects import may_be_generation, may_generate
from lastword.dialects.request import Route
from lastword.drivers.awaiting import AwaitingOutgoing
from lastword.drivers.blocking import BlockingOutgoing, Body, finish
from lastword.drivers.intercept import FindGuard, GuardedCall, Outgoing, intercept, is_callers_own
from lastword.drivers.loop import Head
from lastword.ending import Cause
from lastword.errors import IncompleteResponse
from lastword.repair.steps import Send

# httpx lets some errors of the libraries below it through as they are.
_BELOW = ("httpcore", "httpcore2", "h2", "anyio", "aiohttp")
_PLAIN_TRANSPORTS = ("httpx", "httpx2", "lastword", "respx")


def send_guarded(
    lib: Any, find_guard: FindGuard, send: Any, client: Any, request: Any, **options: Any
) -> Any:
    """Stands in for `send(client, request)`."""
    if _is_lazy_generation(lib, request):
        request.read()
    if not (drive := _drive(_Blocking, lib, find_guard, send, client, request, options)):
        return send(client, request, **options)
    return finish(_response(drive, options))


async def send_guarded_async(
    lib: Any, find_guard: FindGuard, send: Any, client: Any, request: Any, **options: Any
) -> Any:
    if _is_lazy_generation(lib, request):
        await request.aread()
    if not (drive := _drive(_Awaiting, lib, find_guard, send, client, request, options)):
        return await send(client, request, **options)
    return await _response(drive, options)


def _is_lazy_generation(lib: Any, request: Any) -> bool:
    is_lazy = not isinstance(request.stream, lib.ByteStream)
    return is_lazy and request.method == "POST" and bool(may_generate(request.url.path))


def _drive(
    kind: Any, lib: Any, find_guard: FindGuard, send: Any, client: Any, request: Any, options: Any
) -> GuardedCall | None:
    body = request.read() if isinstance(request.stream, lib.ByteStream) else b""
    if not may_be_generation(request.method, request.url.path, body):
        return None
    sender = partial(send, client, **options | {"stream": True})
    return intercept(kind(lib, client, request, body, sender), find_guard)


async def _response(drive: GuardedCall, options: dict[str, Any]) -> Any:
    outgoing, began = drive.upstream, time.monotonic()
    assert isinstance(outgoing, _Httpx)
    lib, request = outgoing.lib, outgoing.request
    try:
        await drive.open()
    except IncompleteResponse as error:
        return _failed_response(lib, request, error)
    head = next(each for each in outgoing.responses if each.headers is drive.headers)
    body = None if drive.call.streaming else drive.whole_body()
    response = lib.Response(
        drive.status,
        headers=head.headers,
        stream=outgoing.stream_of(drive) if body is None else lib.ByteStream(body),
        request=head.request if head is outgoing.responses[0] else request,
        extensions=head.extensions,
        history=head.history,
        default_encoding=head.default_encoding,
    )
    for name in drive.outdated_headers(head.headers):
        response.headers.pop(name, None)
    # An SDK may read `elapsed` once the body is closed, and httpx raises if it was never set.
    response.elapsed = timedelta(seconds=time.monotonic() - began)
    response.next_request = head.next_request
    if not options.get("stream"):
        await outgoing.load(response)
    return response


def _failed_response(lib: Any, request: Any, error: IncompleteResponse) -> Any:
    """Raises the error, or leaves that to the response, under an SDK that would retry it.

    Where they use httpx, the Stainless SDKs wrap and retry whatever `send` raises.
    """
    if lib.__name__ != "httpx" or "x-stainless-lang" not in request.headers:
        raise error

    def is_success(response: Any) -> NoReturn:
        raise error

    # Every version asks this, itself or through `raise_for_status`, and outside its retries.
    failed = type("Response", (lib.Response,), {"is_success": property(is_success)})
    return failed(422, json={"error": {"message": str(error)}}, request=request)


class _Httpx(Outgoing):
    """What the blocking and the awaiting client share."""

    own_client: Any = None
    """One that was made for the latest request, and is closed with its response."""

    def __init__(self, lib: Any, client: Any, request: Any, body: bytes, send: Any) -> None:
        self.lib, self.client, self.request, self.body = lib, client, request, body
        self.responses: list[Any] = []
        self._send = send
        url = request.url
        origin = f"{url.scheme}://{url.netloc.decode()}"
        self.route = Route(origin, url.path, request.headers, url.query.decode(), request.method)
        if "timeout" not in request.extensions:
            request.extensions["timeout"] = client.timeout.as_dict()
        self.timeout = request.extensions["timeout"].get("read")

    def stream_of(self, drive: GuardedCall) -> Any:
        raise NotImplementedError

    async def load(self, response: Any) -> None:
        raise NotImplementedError

    def cause_of(self, error: Exception) -> Cause | None:
        if isinstance(error, self.lib.RequestError):
            error.request = self.request  # A response's bare `stream` does not name it.
        if isinstance(error, self.lib.TimeoutException):
            return Cause.STALLED
        lost = isinstance(error, self.lib.RequestError | ConnectionError | ssl.SSLError)
        return Cause.CONNECTION_LOST if lost or _package_of(error) in _BELOW else None

    def timeout_error(self) -> Exception:
        error: Exception = self.lib.ReadTimeout("No bytes came in time.", request=self.request)
        return error

    async def prepared(self, step: Send, kind: Any) -> Callable[[], Any]:
        """What sends a step's request. `kind` is the library's class for this client."""
        original = self.request
        if codings := self.readable_codings():
            original.headers.update(codings)
        if is_callers_own(step):
            return partial(self._send, original)
        sent = [(name.decode(), value.decode("latin-1")) for name, value in original.headers.raw]
        method, url, headers, body = self.edited(step, str(original.url), sent)
        raw = [(name, value.encode("latin-1")) for name, value in headers]
        request = self.lib.Request(method, url, headers=raw, content=body)
        if step.target.headers is not None:
            request.extensions["timeout"] = original.extensions["timeout"]
            return partial(self._stranger(kind, request.url).send, request, stream=True)
        request.extensions = original.extensions
        if self.guard.sign and (signing := self.guard.sign(request)):
            await signing
        return partial(self._send, request)

    def _stranger(self, kind: Any, url: Any) -> Any:
        """A client with none of the caller's auth, cookies or hooks, for another party's host.

        It shares the caller's transport, and so its proxy and certificates, only where that is
        known to add no credentials. httpx has no public way to ask a client for its transport.
        """
        transport = getattr(self.client, "_transport_for_url", lambda url: None)(url)
        if _package_of(transport) in _PLAIN_TRANSPORTS:
            return kind(transport=transport)
        self.own_client = kind()
        return self.own_client

    def take(self, response: Any) -> Head:
        self.response = response
        self.responses.append(response)
        return response.status_code, response.headers


def _is_plain(response: Any) -> bool:
    """Whether its `stream` is its body as it stands: no hook has read it, and it has no coding."""
    return not (response.is_stream_consumed or "content-encoding" in response.headers)


def _package_of(thing: object) -> str:
    return type(thing).__module__.partition(".")[0]


class _Blocking(_Httpx, BlockingOutgoing):
    """A request of an `httpx.Client`."""

    async def send(self, step: Send, patience: float | None) -> Head:
        send = await self.prepared(step, self.lib.Client)
        timeouts = self.request.extensions["timeout"]
        usual = dict(timeouts)
        if patience is not None:  # For the head alone: the transport looks again for the body.
            timeouts.update({name: min(patience, own or patience) for name, own in usual.items()})
        try:
            head = self.take(send())
        finally:
            timeouts.update(usual)
        response = self.response
        self.chunks = (
            filter(None, response.stream) if _is_plain(response) else response.iter_bytes()
        )
        return head

    def interrupt(self) -> None:
        response = self.response
        # An HTTP/2 connection carries other calls too.
        if response is not None and not response.is_closed and response.http_version != "HTTP/2":
            with suppress(KeyError, AttributeError, OSError):
                connection = response.extensions["network_stream"].get_extra_info("socket")
                socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def close_response(self) -> None:
        self.response.close()
        if self.own_client:
            self.own_client.close()

    def stream_of(self, drive: GuardedCall) -> Any:
        return _of_library(_SyncStream, self.lib.SyncByteStream)(drive)

    async def load(self, response: Any) -> None:
        response.read()


class _Awaiting(_Httpx, AwaitingOutgoing):
    """A request of an `httpx.AsyncClient`."""

    async def send(self, step: Send, patience: float | None) -> Head:
        send = await self.prepared(step, self.lib.AsyncClient)
        head = self.take(await self.within(patience, send()))
        self._chunks = self.response.aiter_bytes()
        return head

    def next_chunk(self) -> Any:
        return anext(self._chunks, b"")

    async def close(self) -> None:
        if self.response is None:
            return
        if not self.response.is_closed or self.own_client:
            import anyio

            with anyio.CancelScope(shield=True):
                await self.response.aclose()
                if self.own_client:
                    await self.own_client.aclose()
        # Last, when it has nothing to wait for: the event loop may be about to close it too.
        if not getattr(self._chunks, "ag_running", True):
            await self._chunks.aclose()

    def stream_of(self, drive: GuardedCall) -> Any:
        return _of_library(_AsyncStream, self.lib.AsyncByteStream)(drive)

    async def load(self, response: Any) -> None:
        await response.aread()


@cache
def _of_library(ours: type, theirs: type) -> Any:
    """httpx checks that a response's stream is of its own library's class."""
    return type("GuardedStream", (ours, theirs), {})


class _SyncStream:
    """The caller's end of a drive, as the stream of a blocking response."""

    def __init__(self, drive: GuardedCall) -> None:
        self._body = Body(drive)

    def __iter__(self) -> Iterator[bytes]:
        with self._body as body:
            yield from body.pieces

    def close(self) -> None:
        self._body.close()


class _AsyncStream:
    """The same for an async response."""

    def __init__(self, drive: GuardedCall) -> None:
        self._drive = drive

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self

    async def __anext__(self) -> bytes:
        if data := await self._drive.read():
            return data
        raise StopAsyncIteration

    async def aclose(self) -> None:
        await self._drive.close()

    def __del__(self) -> None:
        self._drive.leave()
