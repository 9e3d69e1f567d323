"""boto3's bedrock-runtime client. It cannot be copied, so it is guarded in place."""

import inspect
from functools import partial
from typing import Any

from lastword.clients.boto_upstream import send_guarded
from lastword.clients.sdks import ChoosePolicy, Unguardable, clone
from lastword.policy import Policy

_SERVICE = "bedrock-runtime"


def guard_client(client: Any, package: str, choose_policy: ChoosePolicy) -> Any:
    if (service := client.meta.service_model.service_name) != _SERVICE:
        raise Unguardable(f"It is a client of {service}, not of {_SERVICE}.")
    endpoint = client._endpoint
    if inspect.iscoroutinefunction(endpoint._send):
        raise Unguardable("aiobotocore has an HTTP stack of its own.")
    earlier = endpoint.make_request
    policy = choose_policy(earlier.policy if isinstance(earlier, _GuardedRequests) else None)
    endpoint.make_request = _GuardedRequests(endpoint, policy)
    return client


class _GuardedRequests:
    """Puts the guard where the endpoint sends: below its retries, hooks and parser."""

    def __init__(self, endpoint: Any, policy: Policy) -> None:
        self.endpoint = endpoint
        self.policy = policy

    def __call__(self, operation: Any, fields: dict[str, Any]) -> Any:
        def with_body(body: bytes) -> Any:
            headers = {k: v for k, v in fields["headers"].items() if k.lower() != "content-length"}
            return self.endpoint.create_request(
                fields | {"body": body, "headers": headers}, operation
            )

        # A copy for each call, since threads share the endpoint.
        send = partial(send_guarded, self.endpoint._send, with_body, self.policy)
        endpoint = clone(self.endpoint, _send=send)
        return type(endpoint).make_request(endpoint, operation, fields)
