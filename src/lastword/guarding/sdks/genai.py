"""The google-genai SDK.

Its clients close their connections when they are collected, so a twin shares only the HTTP clients
that the caller supplied, and gets its own in place of the others.
"""

import weakref
from functools import partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from lastword.drivers.intercept import Guard
from lastword.guarding.http_clients import guard_of, library_of, original_of
from lastword.guarding.sdks import ChoosePolicy, Unguardable, guarded_http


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
    if api._use_google_auth_sync() or api._use_google_auth_async():
        raise Unguardable(
            "With a device certificate, the SDK sends through google-auth's sessions. Give it "
            "HttpOptions(httpx_client=..., httpx_async_client=...) with that certificate."
        )
    sync, asynchronous = api._httpx_client, api._async_httpx_client
    if not (library_of(sync) and library_of(asynchronous)):
        raise Unguardable
    policy = choose_policy(earlier.policy if (earlier := guard_of(sync)) else None)
    if not options.httpx_client:
        settings, _ = api._ensure_httpx_ssl_ctx(options, vertexai=bool(api.vertexai))
        sync = type(original_of(sync))(**settings)
    if not options.httpx_async_client:
        asynchronous = type(original_of(asynchronous))(**api._async_httpx_client_args)
    twin = _clone(
        api,
        _httpx_client=guarded_http(sync, package, lambda _: policy),
        _async_httpx_client=guarded_http(asynchronous, package, lambda _: policy),
        _aiohttp_sessions={},
    )
    if api._use_aiohttp():
        _guard_sessions(twin, Guard(policy, package))
    return twin


def _guard_sessions(api: Any, guard: Guard) -> None:
    from lastword.drivers.under_aiohttp import request_guarded

    # Weakly, so that the client is collected, and closes, as soon as it would unguarded.
    plain_session = partial(type(api)._get_aiohttp_session, weakref.proxy(api))

    async def guarded_session() -> Any:
        """The SDK uses nothing of a session but `request`."""
        session = await plain_session()
        send = type(session).request
        return SimpleNamespace(request=partial(request_guarded, lambda _: guard, send, session))

    api._get_aiohttp_session = guarded_session


def _clone(original: Any, **changes: Any) -> Any:
    """In one step: a half-made copy would close the original's connections when collected."""
    clone = object.__new__(type(original))
    vars(clone).update(vars(original), **changes)
    return clone
