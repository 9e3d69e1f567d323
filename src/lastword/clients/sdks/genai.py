"""The google-genai SDK.

Its clients close their connections when they are collected, so a twin shares only the HTTP clients
that the caller supplied, and gets its own in place of the others.
"""

import weakref
from functools import partial
from importlib import import_module
from typing import Any

from lastword.clients.http_clients import guarding_of, library_of
from lastword.clients.sdks import ChoosePolicy, Unguardable, guarded_http
from lastword.policy import Policy


def guard_client(client: Any, package: str, choose_policy: ChoosePolicy) -> Any:
    sdk = import_module(f"{package}.client")
    if not isinstance(client, sdk.Client | sdk.AsyncClient):
        raise Unguardable
    api = _guarded_api(client._api_client, package, choose_policy)
    twin = _clone(client, _api_client=api)
    if isinstance(client, sdk.AsyncClient):
        sdk.AsyncClient.__init__(twin, api)
    else:
        twin._get_api_client = lambda **_: api
        sdk.Client.__init__(twin, debug_config=client._debug_config)
        del twin._get_api_client
    if twin.models._api_client is not api:
        raise Unguardable
    return twin


def _guarded_api(api: Any, package: str, choose_policy: ChoosePolicy) -> Any:
    options = api._http_options
    if any(getattr(api, f"_use_google_auth_{kind}", bool)() for kind in ("sync", "async")):
        raise Unguardable(
            "With a device certificate, the SDK sends through google-auth's sessions. Give it "
            "HttpOptions(httpx_client=..., httpx_async_client=...) with that certificate."
        )
    sync, asynchronous = api._httpx_client, api._async_httpx_client
    if not (library_of(sync) and library_of(asynchronous)):
        raise Unguardable
    policy = choose_policy(earlier.policy if (earlier := guarding_of(sync)) else None)
    if not options.httpx_client:
        settings, _ = api._ensure_httpx_ssl_ctx(options, vertexai=bool(api.vertexai))
        sync = _class_of(sync)(**settings)
    if not options.httpx_async_client:
        asynchronous = _class_of(asynchronous)(**api._async_httpx_client_args)
    twin = _clone(
        api,
        _httpx_client=guarded_http(sync, package, lambda _: policy),
        _async_httpx_client=guarded_http(asynchronous, package, lambda _: policy),
        _aiohttp_sessions={},
    )
    if api._use_aiohttp():
        _guard_sessions(twin, library_of(asynchronous), policy, package)
    return twin


def _guard_sessions(api: Any, lib: Any, policy: Policy, package: str) -> None:
    from lastword.clients.aiohttp_upstream import GuardedSession

    # Weakly, so that the client is collected, and closes, as soon as it would unguarded.
    plain_session = partial(type(api)._get_aiohttp_session, weakref.proxy(api))

    async def guarded_session() -> GuardedSession:
        return GuardedSession(await plain_session(), lib, policy, package)

    api._get_aiohttp_session = guarded_session


def _class_of(http: Any) -> Any:
    return type(guarding.inner if (guarding := guarding_of(http)) else http)


def _clone(original: Any, **changes: Any) -> Any:
    """In one step: a half-made copy would close the original's connections when collected."""
    clone = object.__new__(type(original))
    vars(clone).update(vars(original), **changes)
    return clone
