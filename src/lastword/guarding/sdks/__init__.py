"""One module for each SDK: where its client keeps its HTTP client.

Each has `guard_client(client, package, choose_policy)`. For an object of that package that is no
client, or whose insides are not as expected, it raises `Unguardable`, `AttributeError` or
`TypeError`.
"""

from collections.abc import Callable
from typing import Any

from lastword.drivers.intercept import Guard
from lastword.guarding.http_clients import guard_http, guard_of, library_of
from lastword.policy import Policy

ChoosePolicy = Callable[[Policy | None], Policy]
"""From the policy that the client already has, if it is guarded, to the one that it gets."""


class Unguardable(Exception):
    """Its message, if it has one, is a sentence that says what to do."""


def guarded_http(http: Any, sdk: str | None, choose_policy: ChoosePolicy, sign: Any = None) -> Any:
    """A guarded twin of the httpx or httpx2 client that an SDK's client holds."""
    if not library_of(http):
        raise Unguardable
    earlier = guard_of(http)
    return guard_http(http, Guard(choose_policy(earlier.policy if earlier else None), sdk, sign))
