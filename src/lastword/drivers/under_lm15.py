"""The guard under lm15, the library with which DSPy speaks HTTP on plain sockets.

It stands in for the transport's `stream`. `lib` is lm15's `transports` package.
"""

from collections.abc import AsyncIterator, Callable, Coroutine, Generator
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import unquote, urlsplit

from lastword.dialects import may_be_generation
from lastword.dialects.request import Route
from lastword.drivers.awaiting import AwaitingOutgoing
from lastword.drivers.blocking import BlockingOutgoing, Body, finish
from lastword.drivers.intercept import FindGuard, GuardedCall, Outgoing, intercept, is_callers_own
from lastword.drivers.loop import Head
from lastword.ending import Cause
from lastword.repair.steps import Send


def stream_guarded(lib: Any, find_guard: FindGuard, stream: Any, owner: Any, request: Any) -> Any:
    """Stands in for `stream(owner, request)`."""
    if not (drive := _drive(_Blocking(lib, partial(stream, owner), request), find_guard)):
        return stream(owner, request)
    finish(drive.open())
    body = Body(drive)
    return lib.TransportResponse(
        **_head_of(drive), chunks=body.stream(), release=lambda consumed: body.close()
    )


def stream_guarded_async(
    lib: Any, find_guard: FindGuard, stream: Any, owner: Any, request: Any
) -> "_Opening":
    async def opened() -> Any:
        if not (drive := _drive(_Awaiting(lib, partial(stream, owner), request), find_guard)):
            return await stream(owner, request)
        await drive.open()
        return lib.AsyncTransportResponse(
            **_head_of(drive), chunks=_chunks(drive), release=lambda consumed: drive.close()
        )

    return _Opening(opened)


def _drive(outgoing: "_Lm15", find_guard: FindGuard) -> GuardedCall | None:
    route = outgoing.route
    is_candidate = may_be_generation(route.method, route.path, outgoing.body)
    return intercept(outgoing, find_guard) if is_candidate else None


def _head_of(drive: GuardedCall) -> dict[str, Any]:
    assert isinstance(drive.upstream, _Lm15)
    head = next(response for named, response in drive.upstream.heads if named is drive.headers)
    outdated = drive.outdated_headers(drive.headers)
    return {
        "status": drive.status,
        "reason": head.reason,
        "headers": [(name, value) for name, value in head.headers if name.lower() not in outdated],
        "http_version": head.http_version,
    }


async def _chunks(drive: GuardedCall) -> AsyncIterator[bytes]:
    while data := await drive.read():
        yield data


class _Opening:
    """Owns a response that is yet to come. Like lm15's own, it can be awaited or entered."""

    def __init__(self, opened: Callable[[], Coroutine[Any, Any, Any]]) -> None:
        self._opened = opened

    def __await__(self) -> Generator[Any, None, Any]:
        return self._opened().__await__()

    async def __aenter__(self) -> Any:
        self._response = await self._opened()
        return self._response

    async def __aexit__(self, *error: object) -> None:
        await self._response.aclose()


class _Lm15(Outgoing):
    """What the blocking and the awaiting transport share."""

    def __init__(self, lib: Any, stream: Callable[[Any], Any], request: Any) -> None:
        self._lib, self._stream, self._request = lib, stream, request
        self.heads: list[tuple[dict[str, str], Any]] = []
        self.body, self.timeout = request.body, request.read_timeout
        url = urlsplit(request.url)
        origin = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
        headers = {name.lower(): value for name, value in request.headers}
        headers.setdefault("user-agent", "lm15")  # The transport adds its own later.
        self.route = Route(origin, unquote(url.path), headers, url.query, request.method)

    def cause_of(self, error: Exception) -> Cause | None:
        lib = self._lib
        if isinstance(error, (lib.ReadTimeout, lib.WriteTimeout, lib.ConnectTimeout)):
            return Cause.STALLED
        return Cause.CONNECTION_LOST if isinstance(error, lib.TransportError) else None

    def timeout_error(self) -> Exception:
        error: Exception = self._lib.ReadTimeout("No bytes came in time.")
        return error

    def open(self, step: Send) -> Any:
        request = self._request
        if not is_callers_own(step):
            method, url, headers, body = self.edited(step, request.url, request.headers)
            request = replace(request, method=method, url=url, headers=headers, body=body)
        return self._stream(request)

    def take(self, response: Any) -> Head:
        self.response = response
        self.heads.append(({name.lower(): value for name, value in response.headers}, response))
        return response.status, self.heads[-1][0]


class _Blocking(_Lm15, BlockingOutgoing):
    """A request of its blocking transport."""

    async def send(self, step: Send, patience: float | None) -> Head:
        """The wait for the head is the transport's own: it has one timeout for head and body."""
        head = self.take(self.open(step))
        self.chunks = iter(self.response)
        return head

    def close_response(self) -> None:
        self.response.close()


class _Awaiting(_Lm15, AwaitingOutgoing):
    """A request of its async transport."""

    async def send(self, step: Send, patience: float | None) -> Head:
        head = self.take(await self.within(patience, self.open(step)))
        self._chunks = aiter(self.response)
        return head

    def next_chunk(self) -> Any:
        return anext(self._chunks, b"")

    async def close(self) -> None:
        if self.response is not None:
            await self.response.aclose()
