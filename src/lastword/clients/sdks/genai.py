"""The google-genai SDK.

Its clients close their connections when they are collected, so a twin shares only the HTTP clients
that the caller supplied, and gets its own in place of the others.
"""

from importlib import import_module
from typing import Any

from lastword.clients.http_clients import guarding_of, library_of
from lastword.clients.sdks import ChoosePolicy, Unguardable, guarded_http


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
    transport = None
    if not options.httpx_async_client:
        settings = api._async_httpx_client_args
        if _has_aiohttp_settings(api):
            from lastword.clients.sdks.genai_aiohttp import AiohttpTransport

            transport = AiohttpTransport(library_of(asynchronous))
            settings = {"transport": transport, "timeout": None, "trust_env": False}
        asynchronous = _class_of(asynchronous)(**settings)
    twin = _clone(
        api,
        _httpx_client=guarded_http(sync, package, lambda _: policy),
        _async_httpx_client=guarded_http(asynchronous, package, lambda _: policy),
        _aiohttp_sessions={},
        _use_aiohttp=lambda: False,
    )
    if transport:
        transport.api = twin
    return twin


def _has_aiohttp_settings(api: Any) -> bool:
    """The SDK would use aiohttp, with a session or arguments that httpx knows nothing of."""
    options = api._http_options
    dropped = (options.async_client_args or {}).keys() - api._async_httpx_client_args.keys()
    own_session = getattr(options, "aiohttp_client", None) is not None
    return bool(type(api)._use_aiohttp(api) and (own_session or dropped))


def _class_of(http: Any) -> Any:
    return type(guarding.inner if (guarding := guarding_of(http)) else http)


def _clone(original: Any, **changes: Any) -> Any:
    """In one step: a half-made copy would close the original's connections when collected."""
    clone = object.__new__(type(original))
    vars(clone).update(vars(original), **changes)
    return clone
