"""The SDKs that Stainless generates: openai, anthropic, groq, together and others like them."""

import copy
import inspect
from collections.abc import Awaitable, Mapping
from functools import cached_property, partial, wraps
from typing import Any

from lastword.drivers.signing import OF_THE_OLD_SIGNATURE, SIGNATURE
from lastword.guarding.http_clients import guard_of
from lastword.guarding.sdks import ChoosePolicy, Unguardable, guarded_http

_COPIERS = ("copy", "with_options")


def guard_client(client: Any, package: str, choose_policy: ChoosePolicy) -> Any:
    identity = getattr(client, "workload_identity", None)
    if isinstance(identity, Mapping) and identity.get("type") == "x509":
        raise Unguardable("With an X.509 identity, the SDK sends past its own HTTP client.")
    # Not client.copy(), which loses some settings, and fails on a subclass with its own arguments.
    twin = copy.copy(client)
    for name in _COPIERS:
        vars(twin).pop(name, None)
    for name, value in list(vars(twin).items()):
        # Resources such as `chat` point at the original. Some clients make them up front.
        is_cached = isinstance(getattr(type(twin), name, None), cached_property)
        if is_cached and not isinstance(value, str | None):  # Vertex caches its region too.
            del vars(twin)[name]
        elif getattr(value, "_client", None) is client or name.endswith("_response"):
            setattr(twin, name, type(value)(twin))
    if getattr(client, "middleware", None):  # Its chain is built with a client, and ends in it.
        twin = type(twin).copy(twin)
    elif any(_leads_to(client, value) for value in vars(twin).values() if _is_from(package, value)):
        raise Unguardable("A part of it would still send through the unguarded client.")
    sign = partial(_sign_again, twin._prepare_request)
    twin._client = guarded_http(client._client, package, choose_policy, sign)
    for name in _COPIERS:
        setattr(twin, name, _guarded_copier(twin, name, package))
    return twin


def _is_from(package: str, value: object) -> bool:
    return inspect.isroutine(value) and f"{value.__module__}.".startswith(f"{package}.")


def _leads_to(client: object, value: Any, depth: int = 8) -> bool:
    """Whether a function of the SDK's is bound to the original, or closes over it."""
    if value is client or not (depth and inspect.isroutine(value)):
        return value is client
    held = inspect.getclosurevars(value).nonlocals.values() if inspect.isfunction(value) else ()
    return any(
        _leads_to(client, part, depth - 1) for part in (getattr(value, "__self__", 0), *held)
    )


def _guarded_copier(twin: Any, name: str, package: str) -> Any:
    """A copy may get another HTTP client, or other credentials to sign with."""
    plain_copy = getattr(type(twin), name).__get__(twin)
    guard = guard_of(twin._client)
    assert guard

    @wraps(plain_copy)
    def guarded_copy(**settings: Any) -> Any:
        return guard_client(plain_copy(**settings), package, lambda own: own or guard.policy)

    return guarded_copy


def _sign_again(prepare: Any, request: Any) -> Awaitable[None] | None:
    """Has the SDK sign an edited request, if its signature covered the body, as AWS's does."""
    headers = request.headers
    if not (found := SIGNATURE.match(headers.get("authorization", ""))):
        return None
    for name in OF_THE_OLD_SIGNATURE:
        headers.pop(name, None)
    # What was left out of the signature, such as a trace header, is for proxies to rewrite.
    signed = found[4].split(";")
    unsigned = {name: headers.pop(name) for name in list(headers) if name not in signed}

    async def finish(signing: Awaitable[None]) -> None:
        await signing
        request.headers.update(unsigned)

    if inspect.isawaitable(signing := prepare(request)):
        return finish(signing)
    request.headers.update(unsigned)
    return None
