"""The openai and anthropic SDKs, which share their generator."""

import copy
from functools import cached_property
from typing import Any

from lastword.clients.http_clients import guard_http, guarding_of, library_of
from lastword.clients.sdks import ChoosePolicy


def guard_client(client: Any, package: str, choose_policy: ChoosePolicy) -> Any:
    http = getattr(client, "_client", None)
    if not library_of(http):
        return None
    earlier = guarding_of(http)
    # Not client.copy(), which builds a new client and loses some settings on the way.
    twin = copy.copy(client)
    for name, value in vars(client).items():
        # Resources such as `chat` point at the original. Older versions make them up front.
        if isinstance(getattr(type(twin), name, None), cached_property):
            del vars(twin)[name]
        elif getattr(value, "_client", None) is client or name.startswith("with_"):
            setattr(twin, name, type(value)(twin))
    twin._client = guard_http(http, choose_policy(earlier.policy if earlier else None), package)
    return twin
