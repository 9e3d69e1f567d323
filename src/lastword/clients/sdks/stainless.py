"""The openai and anthropic SDKs, which share their generator, with their clients for the clouds."""

import copy
import inspect
import re
from collections.abc import Awaitable
from functools import cached_property, partial, wraps
from typing import Any

from lastword.clients.http_clients import guarding_of
from lastword.clients.sdks import ChoosePolicy, Unguardable, guarded_http

_SIGNED_HEADERS = re.compile(r"^AWS4-.*SignedHeaders=([^,]+)")
_OF_THE_OLD_SIGNATURE = ("authorization", "x-amz-date", "x-amz-security-token")


def guard_client(client: Any, package: str, choose_policy: ChoosePolicy) -> Any:
    if hasattr(getattr(client, "_workload_identity_auth", None), "send_api_request"):
        raise Unguardable("With an X.509 identity, the SDK sends past its own HTTP client.")
    # Not client.copy(), which builds a new client and loses some settings on the way.
    twin = copy.copy(client)
    sign = partial(_sign_again, twin._prepare_request)
    twin._client = guarded_http(client._client, package, choose_policy, sign)
    for name, value in vars(client).items():
        # Resources such as `chat` point at the original. Some clients make them up front.
        is_cached = isinstance(getattr(type(twin), name, None), cached_property)
        if is_cached and not isinstance(value, str | None):  # Vertex caches its region too.
            del vars(twin)[name]
        elif getattr(value, "_client", None) is client or name.endswith("_response"):
            setattr(twin, name, type(value)(twin))
    if getattr(client, "_middleware_chain", None):  # It ends in the original's HTTP client.
        twin._middleware_chain = twin._build_middleware_chain()
    for name in ("copy", "with_options"):
        setattr(twin, name, _guarded_copier(twin, name, package))
    return twin


def _guarded_copier(twin: Any, name: str, package: str) -> Any:
    """A copy may get another HTTP client, or other credentials to sign with."""
    plain_copy = getattr(type(twin), name).__get__(twin)
    guarding = guarding_of(twin._client)
    assert guarding

    @wraps(plain_copy)
    def guarded_copy(**settings: Any) -> Any:
        return guard_client(plain_copy(**settings), package, lambda own: own or guarding.policy)

    return guarded_copy


def _sign_again(prepare: Any, request: Any) -> Awaitable[None] | None:
    """Has the SDK sign an edited request, if its signature covered the body, as AWS's does."""
    headers = request.headers
    if not (found := _SIGNED_HEADERS.match(headers.get("authorization", ""))):
        return None
    for name in _OF_THE_OLD_SIGNATURE:
        headers.pop(name, None)
    # What was left out of the signature, such as a trace header, is for proxies to rewrite.
    signed = found[1].split(";")
    unsigned = {name: headers.pop(name) for name in list(headers) if name not in signed}

    async def finish(signing: Awaitable[None]) -> None:
        await signing
        request.headers.update(unsigned)

    if inspect.isawaitable(signing := prepare(request)):
        return finish(signing)
    request.headers.update(unsigned)
    return None
