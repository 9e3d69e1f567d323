"""Guarded httpx and httpx2 clients."""

import sys
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from lastword.drivers.intercept import Guard
from lastword.drivers.under_httpx import send_guarded, send_guarded_async
from lastword.policy import Policy

if TYPE_CHECKING:
    import httpx2

Client = TypeVar("Client")


def library_of(client: object) -> Any:
    """httpx2 or httpx, if this is a client of one of them."""
    for name in ("httpx2", "httpx"):
        lib = sys.modules.get(name)
        if lib and isinstance(client, lib.Client | lib.AsyncClient):
            return lib
    return None


def guard_of(client: object) -> Guard | None:
    return client._lastword_guard if isinstance(client, _Twin) else None


def original_of(client: Any) -> Any:
    return client._lastword_original if isinstance(client, _Twin) else client


def guard_http(client: Client, guard: Guard) -> Client:
    """A guarded twin of an httpx or httpx2 client."""
    original = original_of(client)
    if (lib := library_of(original)) is None:
        raise TypeError(f"An httpx or httpx2 client is needed, not {type(original).__name__}.")
    twin: Any = object.__new__(_twin_class(original.__class__, lib))
    assigned = {} if client is original else vars(client)
    vars(twin).update(assigned, _lastword_original=original, _lastword_guard=guard)
    guarded: Client = twin
    return guarded


def http_client(policy: Policy | None = None, **settings: Any) -> "httpx2.Client":
    """A guarded HTTP client for any SDK or framework that takes one.

    The keywords are `Policy` fields, or else go to `httpx2.Client`.
    """
    import httpx2

    policy, settings = _sorted_out(policy, settings)
    return guard_http(httpx2.Client(**settings), Guard(policy))


def async_http_client(policy: Policy | None = None, **settings: Any) -> "httpx2.AsyncClient":
    """`http_client`, for async code."""
    import httpx2

    policy, settings = _sorted_out(policy, settings)
    return guard_http(httpx2.AsyncClient(**settings), Guard(policy))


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
def _twin_class(original: Any, lib: Any) -> Any:
    mixin = _AsyncTwin if issubclass(original, lib.AsyncClient) else _SyncTwin
    members = {"__module__": original.__module__, "_lastword_library": lib}
    return type(original.__name__, (mixin, original), members)


class _Twin:
    """Has the original's connections and settings, except for those that are assigned to it."""

    _lastword_library: Any
    _lastword_original: Any = None
    _lastword_guard: Guard

    def __getattr__(self, name: str) -> Any:
        return getattr(self._lastword_original, name)

    @property
    def is_closed(self) -> bool:
        return bool(self._lastword_original.is_closed)

    def __del__(self) -> None:
        """The SDKs' clients close when collected, and a twin must not close the original."""

    def __deepcopy__(self, memo: object) -> Any:
        return self

    def _find_guard(self, route: object) -> Guard:
        return self._lastword_guard

    def _send_unguarded(self, request: Any, **options: Any) -> Any:
        original = self._lastword_original
        if original.is_closed or "send" in vars(original):  # To refuse, or because it is mocked.
            return original.send(request, **options)
        return original.__class__.send(self, request, **options)


class _SyncTwin(_Twin):
    """The twin of a blocking client. Closing it closes the original."""

    def send(self, request: Any, **options: Any) -> Any:
        lib, send = self._lastword_library, _Twin._send_unguarded
        return send_guarded(lib, self._find_guard, send, self, request, **options)

    def close(self) -> None:
        self._lastword_original.close()

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class _AsyncTwin(_Twin):
    """The same for an async client."""

    async def send(self, request: Any, **options: Any) -> Any:
        lib, send = self._lastword_library, _Twin._send_unguarded
        return await send_guarded_async(lib, self._find_guard, send, self, request, **options)

    async def aclose(self) -> None:
        await self._lastword_original.aclose()

    async def __aenter__(self) -> Any:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()
