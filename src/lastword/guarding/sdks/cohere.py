"""The cohere SDK."""

import copy
from typing import Any

from lastword.guarding.sdks import ChoosePolicy, Unguardable, guarded_http

_CLIENTS = ("Client", "ClientV2", "AsyncClient", "AsyncClientV2")


def guard_client(client: Any, package: str, choose_policy: ChoosePolicy) -> Any:
    own: Any = next(
        kind for kind in type(client).__mro__ if kind.__module__.startswith(f"{package}.")
    )
    wrapper, executor = client._client_wrapper, client._executor
    if own.__name__ not in _CLIENTS:
        raise Unguardable("It rewrites each request for another service, so none can be repeated.")
    http = guarded_http(wrapper.httpx_client.httpx_client, package, choose_policy)
    twin = copy.copy(client)
    # The constructor wraps these in closures over the instance, so it has to run again.
    vars(twin).pop("chat", None)
    warns = vars(twin).pop("chat_stream", None) is not None
    own.__init__(
        twin,
        api_key="",
        httpx_client=http,
        thread_pool_executor=executor,
        log_warning_experimental_features=warns,
    )
    sender = twin._client_wrapper.httpx_client
    vars(twin._client_wrapper).update(vars(wrapper), httpx_client=sender)
    # Its other members are the wrapper's getters.
    settings = {
        name: value for name, value in vars(wrapper.httpx_client).items() if not callable(value)
    }
    vars(sender).update(settings, httpx_client=http)
    return twin
