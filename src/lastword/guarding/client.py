"""`guard`: one line on any official SDK's client."""

from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any, TypeVar, Unpack

from lastword.guarding.http_clients import library_of
from lastword.guarding.process import chosen_policy
from lastword.guarding.sdks import ChoosePolicy, Unguardable, guarded_http
from lastword.policy import Policy, PolicyFields

Client = TypeVar("Client")

# By the package of the client's class: the module in `sdks` that knows its insides.
_ADAPTERS = {
    "openai": "stainless",
    "anthropic": "stainless",
    "google.genai": "genai",
    "botocore": "boto",
    "cohere": "cohere",
    "mistralai": "mistral",
    "ollama": "ollama",
}
_STAINLESS_BASES = ("SyncAPIClient", "AsyncAPIClient")

_GUARDABLE = (
    "It guards the clients of openai, anthropic, groq, together, google-genai, cohere, mistralai "
    "and ollama, boto3's bedrock-runtime client, and httpx and httpx2 clients. "
    "Give a framework one of those or lastword.http_client(), or call lastword.install()."
)
_UNKNOWN_INSIDES = "It is no client, or is of a version that lastword does not know."


def guard(client: Client, policy: Policy | None = None, **fields: Unpack[PolicyFields]) -> Client:
    """A client of the same type, whose answers are whole, repaired if need be, or raise.

    The original stays unguarded, except for a boto3 client, which is guarded in place. Guarding a
    guarded client only changes its policy. What cannot be guarded raises `TypeError`.
    """
    chosen_policy(policy, None, fields)  # A wrong field is not the client's fault.
    try:
        guarded: Client = _guard(client, lambda earlier: chosen_policy(policy, earlier, fields))
    except Unguardable as obstacle:
        raise _refusal(client, str(obstacle)) from None
    except (AttributeError, TypeError) as surprise:
        raise _refusal(client, _UNKNOWN_INSIDES) from surprise
    return guarded


def _guard(client: object, choose_policy: ChoosePolicy) -> Any:
    if library_of(client):
        return guarded_http(client, None, choose_policy)
    for kind in type(client).__mro__:
        for package, adapter in _ADAPTERS.items():
            if f"{kind.__module__}.".startswith(f"{package}."):
                return _adapter(adapter)(client, package, choose_policy)
        # Any other SDK from the generator that made openai's.
        if kind.__name__ in _STAINLESS_BASES and kind.__module__.endswith("._base_client"):
            package = kind.__module__.removesuffix("._base_client")
            return _adapter("stainless")(client, package, choose_policy)
    raise Unguardable


def _adapter(name: str) -> Callable[..., Any]:
    guard_client: Callable[..., Any] = import_module(f"lastword.guarding.sdks.{name}").guard_client
    return guard_client


def _refusal(client: object, why: str) -> TypeError:
    sentences = (f"lastword cannot guard {_described(client)}.", why, _GUARDABLE)
    return TypeError(" ".join(filter(None, sentences)))


def _described(thing: object) -> str:
    if isinstance(thing, ModuleType | type):
        return f"the {'class' if isinstance(thing, type) else 'module'} {thing.__name__}"
    return f"this {type(thing).__name__}"
