"""LiteLLM. It has no client object, so the guard goes where it makes its HTTP clients."""

from importlib import import_module
from typing import Any, Unpack

from lastword.clients.http_clients import guard_http, guarding_of, library_of
from lastword.policy import Policy, PolicyFields

_SDK = "litellm"
_policy: Policy | None = None


def guard_litellm(policy: Policy | None = None, **fields: Unpack[PolicyFields]) -> None:
    """Guards this process's LiteLLM calls, to every provider. A second call changes the policy."""
    global _policy
    chosen = (policy or _policy or Policy()).replace(**fields)
    litellm = import_module(_SDK)
    if _policy is None:
        try:
            patches = _patches(litellm)
        except (ImportError, AttributeError) as error:
            raise TypeError(
                "lastword cannot guard this version of LiteLLM. Pass a guarded client to each call."
            ) from error
        for patch in patches:
            setattr(*patch)
    _policy = chosen
    litellm.in_memory_llm_clients_cache.flush_cache()


def _patches(litellm: Any) -> list[tuple[Any, str, Any]]:
    handlers = import_module("litellm.llms.custom_httpx.http_handler")
    openai = import_module("litellm.llms.openai.common_utils").BaseOpenAILLM
    return [
        _of_handler(handlers.HTTPHandler),
        _of_handler(handlers.AsyncHTTPHandler),
        _of_factory(litellm, openai, "_get_sync_http_client", "client_session"),
        _of_factory(litellm, openai, "_get_async_http_client", "aclient_session"),
    ]


def _of_handler(handler: Any) -> tuple[Any, str, Any]:
    """The handlers send to every provider but OpenAI and Azure."""
    plain = handler.client

    def client(self: Any) -> Any:
        self._client = _guarded(plain.fget(self))
        return self._client

    return handler, "client", plain.getter(client)


def _of_factory(litellm: Any, owner: Any, name: str, session: str) -> tuple[Any, str, Any]:
    """The factories make the openai SDK's HTTP clients, unless the caller has set a session."""
    plain = getattr(owner, name)

    def make(*arguments: Any, **keywords: Any) -> Any:
        # In its place, or LiteLLM would take the twin for its own and close it.
        setattr(litellm, session, _guarded(getattr(litellm, session)))
        return _guarded(plain(*arguments, **keywords))

    return owner, name, staticmethod(make)


def _guarded(http: Any) -> Any:
    """A client that the caller has guarded keeps its own policy."""
    earlier = guarding_of(http)
    if not library_of(http) or (earlier and (earlier.sdk != _SDK or earlier.policy is _policy)):
        return http
    assert _policy
    return guard_http(http, _policy, _SDK)
