"""boto3's bedrock-runtime client. It cannot be copied, so it is guarded in place."""

import inspect
from functools import partial
from typing import Any

from lastword.drivers.intercept import Guard
from lastword.drivers.under_botocore import create_request, send_guarded
from lastword.guarding.sdks import ChoosePolicy, Unguardable

_SERVICE = "bedrock-runtime"


def guard_client(client: Any, package: str, choose_policy: ChoosePolicy) -> Any:
    if (service := client.meta.service_model.service_name) != _SERVICE:
        raise Unguardable(f"It is a client of {service}, not of {_SERVICE}.")
    endpoint = client._endpoint
    if inspect.iscoroutinefunction(endpoint._send):
        raise Unguardable("aiobotocore has an HTTP stack of its own.")
    earlier = getattr(endpoint, "lastword_guard", None)
    if not earlier:
        create, send = _unbound(endpoint, "create_request"), _unbound(endpoint, "_send")
        endpoint.create_request = partial(create_request, create, endpoint)
        endpoint._send = partial(send_guarded, lambda _: endpoint.lastword_guard, send, endpoint)
    endpoint.lastword_guard = Guard(choose_policy(earlier.policy if earlier else None), package)
    return client


def _unbound(endpoint: Any, name: str) -> Any:
    method = getattr(endpoint, name)
    return lambda _, *arguments: method(*arguments)
