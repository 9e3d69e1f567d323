"""The mistralai SDK, with its clients for Azure and Google Cloud."""

import copy
from typing import Any

from lastword.guarding.sdks import ChoosePolicy, Unguardable, guarded_http


def guard_client(client: Any, package: str, choose_policy: ChoosePolicy) -> Any:
    if client.parent_ref is not client:
        raise Unguardable
    sdk = _own_module(client, package).removesuffix(".sdk").removesuffix(".client")
    settings = copy.copy(client.sdk_configuration)
    for name in ("client", "async_client"):
        # None once a `with` block has closed it.
        if (http := getattr(settings, name)) is not None:
            setattr(settings, name, guarded_http(http, sdk, choose_policy))
    twin = copy.copy(client)
    for name in client._sub_sdk_map:
        vars(twin).pop(name, None)
    twin.sdk_configuration, twin.parent_ref = settings, twin
    # The connections are shared, and the SDK closes them when the original is collected.
    twin._lastword_original = client
    return twin


def _own_module(client: Any, package: str) -> str:
    """Such as `mistralai.azure.client.sdk`. Each cloud's client has errors of its own."""
    modules = (kind.__module__ for kind in type(client).__mro__)
    return next(module for module in modules if module.startswith(f"{package}."))
