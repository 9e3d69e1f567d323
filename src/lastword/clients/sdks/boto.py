"""boto3's bedrock-runtime client. It cannot be copied, so it is guarded in place."""

import inspect
from functools import partial
from typing import Any

from lastword.clients.boto_upstream import send_guarded
from lastword.clients.sdks import ChoosePolicy, Unguardable
from lastword.policy import Policy

_SERVICE = "bedrock-runtime"


def guard_client(client: Any, package: str, choose_policy: ChoosePolicy) -> Any:
    if (service := client.meta.service_model.service_name) != _SERVICE:
        raise Unguardable(f"It is a client of {service}, not of {_SERVICE}.")
    endpoint = client._endpoint
    if inspect.iscoroutinefunction(endpoint._send):
        raise Unguardable("aiobotocore has an HTTP stack of its own.")
    earlier = getattr(endpoint._send, "__self__", None)
    if isinstance(earlier, _Guard):
        earlier.policy = choose_policy(earlier.policy)
    else:
        guard = _Guard(endpoint, choose_policy(None))
        endpoint.create_request, endpoint._send = guard.create_request, guard.send
    return client


class _Guard:
    """Sits where the endpoint sends: below its retries, hooks and parser."""

    def __init__(self, endpoint: Any, policy: Policy) -> None:
        self._create_request, self._send = endpoint.create_request, endpoint._send
        self.policy = policy

    def create_request(self, fields: dict[str, Any], operation: Any = None) -> Any:
        request = self._create_request(fields, operation)
        request._lastword_with_body = partial(self._with_body, fields, operation)
        return request

    def send(self, request: Any) -> Any:
        return send_guarded(self._send, request._lastword_with_body, self.policy, request)

    def _with_body(self, fields: dict[str, Any], operation: Any, body: bytes) -> Any:
        headers = {k: v for k, v in fields["headers"].items() if k.lower() != "content-length"}
        return self._create_request(fields | {"body": body, "headers": headers}, operation)
