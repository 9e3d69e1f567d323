"""`guard`: one line on any official SDK's client."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, TypeVar, Unpack

from lastword.clients.http_clients import guard_http, guarding_of, library_of
from lastword.policy import Policy, PolicyFields

Client = TypeVar("Client")

# By the package of the client's class: the module in `clients.sdks` that knows its insides.
_ADAPTERS = {"openai": "stainless", "anthropic": "stainless", "ollama": "ollama"}

_GUARDABLE = "the clients of openai and anthropic, and httpx and httpx2 clients"


def guard(client: Client, policy: Policy | None = None, **fields: Unpack[PolicyFields]) -> Client:
    """A client of the same type, whose answers are whole, repaired if need be, or raise.

    The original stays unguarded. Guarding a guarded client only changes its policy.
    """
    if policy is not None and not isinstance(policy, Policy):
        raise TypeError(f"policy must be a lastword.Policy, not {type(policy).__name__}.")

    def choose_policy(earlier: Policy | None) -> Policy:
        return (policy or earlier or Policy()).replace(**fields)

    if library_of(client):
        guarding = guarding_of(client)
        return guard_http(client, choose_policy(guarding.policy if guarding else None))
    for kind in type(client).__mro__:
        if adapter := _ADAPTERS.get(package := kind.__module__.partition(".")[0]):
            module = import_module(f"lastword.clients.sdks.{adapter}")
            guard_client: Callable[..., Any] = module.guard_client
            guarded: Client | None = guard_client(client, package, choose_policy)
            if guarded is not None:
                return guarded
    raise TypeError(f"lastword cannot guard a {type(client).__name__}. It guards {_GUARDABLE}.")
