"""Guarded httpx and httpx2 clients.

The guard sits in `send`, above the client's own auth, hooks, proxies and transport, so each
repair request goes through all of them like any other.
"""

import sys
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from lastword.checks.sdk_errors import sdks_named_in
from lastword.clients.exchange import Exchange
from lastword.clients.http_responses import failed_response, response_for
from lastword.clients.http_upstream import AsyncHttpUpstream, HttpUpstream, Signer
from lastword.clients.pump import pump, pump_async
from lastword.dialects import may_generate, request_for
from lastword.dialects.request import Route
from lastword.errors import IncompleteResponse
from lastword.policy import Policy

if TYPE_CHECKING:
    import httpx2

Client = TypeVar("Client")


class Guarding(NamedTuple):
    inner: Any
    """The unguarded client, which does the sending and owns the connections."""
    lib: Any
    policy: Policy
    sdk: str | None
    """The package whose errors ours inherit from; None to tell by each request."""
    sign: Signer | None


def library_of(client: object) -> Any:
    """httpx2 or httpx, if this is a client of one of them."""
    for name in ("httpx2", "httpx"):
        lib = sys.modules.get(name)
        if lib and isinstance(client, lib.Client | lib.AsyncClient):
            return lib
    return None


def guarding_of(client: object) -> Guarding | None:
    return client._lastword if isinstance(client, _Guarded) else None


def guard_http(
    client: Client, policy: Policy, sdk: str | None = None, sign: Signer | None = None
) -> Client:
    """A guarded twin of an httpx client. It shares the original's connections."""
    inner: Any = earlier.inner if (earlier := guarding_of(client)) else client
    if (lib := library_of(inner)) is None:
        raise TypeError(f"An httpx or httpx2 client is needed, not {type(inner).__name__}.")
    twin: Any = object.__new__(_twin_class(inner.__class__, isinstance(inner, lib.AsyncClient)))
    vars(twin).update(vars(inner), _lastword=Guarding(inner, lib, policy, sdk, sign))
    vars(twin).pop("send", None)
    guarded: Client = twin
    return guarded


def http_client(policy: Policy | None = None, **settings: Any) -> "httpx2.Client":
    """A guarded HTTP client for any SDK or framework that takes one.

    The keywords are `Policy` fields, or else go to `httpx2.Client`.
    """
    import httpx2

    policy, settings = _sorted_out(policy, settings)
    return guard_http(httpx2.Client(**settings), policy)


def async_http_client(policy: Policy | None = None, **settings: Any) -> "httpx2.AsyncClient":
    """`http_client`, for async code."""
    import httpx2

    policy, settings = _sorted_out(policy, settings)
    return guard_http(httpx2.AsyncClient(**settings), policy)


def _sorted_out(policy: Policy | None, keywords: dict[str, Any]) -> tuple[Policy, dict[str, Any]]:
    import httpx2

    fields = {name: keywords.pop(name) for name in Policy.__struct_fields__ if name in keywords}
    # The SDKs' own defaults. httpx's five seconds would cut every long answer.
    defaults = {
        "timeout": httpx2.Timeout(600, connect=5),
        "limits": httpx2.Limits(max_connections=1000, max_keepalive_connections=100),
        "follow_redirects": True,
    }
    return (policy or Policy()).replace(**fields), defaults | keywords


@cache
def _twin_class(original: Any, is_async: bool) -> Any:
    mixin = _AsyncGuarded if is_async else _SyncGuarded
    return type(original.__name__, (mixin, original), {"__module__": original.__module__})


class _Guarded:
    _lastword: Guarding

    @property
    def is_closed(self) -> bool:
        return bool(self._lastword.inner.is_closed)

    def __del__(self) -> None:
        """The SDKs' clients close when collected, and a twin must not close the original."""

    def __deepcopy__(self, memo: object) -> Any:
        return self

    def _exchange(self, request: Any, path: str, body: bytes) -> Exchange | None:
        url, guarding = request.url, self._lastword
        upstream = f"{url.scheme}://{url.netloc.decode()}"
        if not (found := request_for(Route(upstream, path, request.headers), body)):
            return None
        sdks = (guarding.sdk,) if guarding.sdk else _sdks_behind(request)
        return Exchange(*found, guarding.policy, sdks)


def _sdks_behind(request: Any) -> tuple[str, ...]:
    agent = request.headers.get("user-agent", "").lower()
    if named := sdks_named_in(agent):
        return named
    # A framework may have replaced the user agent, but leaves this header.
    return ("openai", "anthropic") if "x-stainless-lang" in request.headers else ()


def _generating_path(request: Any) -> str | None:
    path: str = request.url.path
    return path if request.method == "POST" and may_generate(path) else None


class _SyncGuarded(_Guarded):
    def send(self, request: Any, *, stream: bool = False, **options: Any) -> Any:
        inner, lib, _, _, sign = self._lastword
        path = _generating_path(request)
        exchange = self._exchange(request, path, request.read()) if path else None
        if exchange is None:
            return inner.send(request, stream=stream, **options)
        upstream = HttpUpstream(lib, request, partial(inner.send, stream=True, **options), sign)
        chunks = pump(exchange, upstream)
        try:
            next(chunks)
        except IncompleteResponse as error:
            return failed_response(lib, request, error)
        response = response_for(exchange, upstream, chunks)
        if not exchange.call.streaming:
            next(chunks, None)
        if not stream:
            try:
                response.read()
            except BaseException:
                response.close()
                raise
        return response

    def close(self) -> None:
        self._lastword.inner.close()

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class _AsyncGuarded(_Guarded):
    async def send(self, request: Any, *, stream: bool = False, **options: Any) -> Any:
        inner, lib, _, _, sign = self._lastword
        path = _generating_path(request)
        exchange = self._exchange(request, path, await request.aread()) if path else None
        if exchange is None:
            return await inner.send(request, stream=stream, **options)
        send = partial(inner.send, stream=True, **options)
        upstream = AsyncHttpUpstream(lib, request, send, sign)
        chunks = pump_async(exchange, upstream)
        try:
            await anext(chunks)
        except IncompleteResponse as error:
            return failed_response(lib, request, error)
        response = response_for(exchange, upstream, chunks)
        if not exchange.call.streaming:
            await anext(chunks, None)
        if not stream:
            try:
                await response.aread()
            except BaseException:
                await response.aclose()
                raise
        return response

    async def aclose(self) -> None:
        await self._lastword.inner.aclose()

    async def __aenter__(self) -> Any:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()
