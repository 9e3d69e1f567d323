"""Exceptions that are both lastword's and an SDK's, so that existing handlers still catch them."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from lastword.dialects.verdicts import verdict_in
from lastword.ending import Ending
from lastword.errors import (
    IncompleteResponse,
    Interrupted,
    InvalidOutput,
    ProviderFailed,
    error_for,
)

# The status that the gateway gives the same failure, since no SDK and no framework retries it.
_STATUS = 422

# The guard has already retried what was worth it. By module: a base that it does not retry.
_FINAL_UNDER = {
    "langchain_core.exceptions": "langchain_core.exceptions:ModelError",
    "langgraph": "builtins:RuntimeError",
}
_LITELLM_MARKS = "litellm.litellm_core_utils.agentic_followup_failure"


class SdkErrors(NamedTuple):
    """Classes are named as `module:class`, and used if that module is loaded."""

    agent: str
    """What its user agent says, in lower case."""
    base: tuple[str, ...]
    service: tuple[str, ...]
    """Its errors for a failure of the service, which Interrupted and ProviderFailed also are."""
    attributes: Callable[[IncompleteResponse], dict[str, Any]]
    """What handlers read from those errors, where the SDK's constructor would have set it."""


def _stainless(error: IncompleteResponse) -> dict[str, Any]:
    return dict.fromkeys(("request", "body", "type", "code", "param")) | {"status_code": _STATUS}


def _genai(error: IncompleteResponse) -> dict[str, Any]:
    status = error.ending.finish.upper()
    details = {"error": {"code": _STATUS, "message": error.message, "status": status}}
    return _stainless(error) | {
        "code": _STATUS,
        "status": status,
        "details": details,
        "response": None,
    }


def _botocore(error: IncompleteResponse) -> dict[str, Any]:
    response = {
        "Error": {"Code": type(error).__name__, "Message": error.message},
        "ResponseMetadata": {"HTTPStatusCode": _STATUS, "HTTPHeaders": {}, "RetryAttempts": 0},
    }
    operation = "Converse" if error.ending.dialect == "bedrock" else "InvokeModel"
    return {"response": response, "operation_name": operation, "kwargs": {}}


def _http(error: IncompleteResponse) -> dict[str, Any]:
    return {"status_code": _STATUS, "headers": {}, "body": error.message, "raw_response": None}


def _ollama(error: IncompleteResponse) -> dict[str, Any]:
    return {"error": error.message, "status_code": -1}  # As for an error in a stream.


def _mistral(agent: str, package: str, base: str) -> SdkErrors:
    errors = f"{package}.client.errors"
    return SdkErrors(agent, (f"{errors}:{base}",), (f"{errors}:SDKError",), _http)


_INTERACTIONS = "google.genai._interactions_errors"

SDK_ERRORS = {
    "openai": SdkErrors("openai", ("openai:OpenAIError",), ("openai:APIError",), _stainless),
    "anthropic": SdkErrors(
        "anthropic", ("anthropic:AnthropicError",), ("anthropic:APIError",), _stainless
    ),
    "google.genai": SdkErrors(
        "google-genai",
        ("google.genai.errors:APIError", f"{_INTERACTIONS}:GeminiNextGenAPIClientError"),
        (f"{_INTERACTIONS}:APIError",),
        _genai,
    ),
    "botocore": SdkErrors(
        "botocore",
        ("botocore.exceptions:BotoCoreError",),
        ("botocore.exceptions:ClientError",),
        _botocore,
    ),
    "cohere": SdkErrors("cohere", ("cohere.core.api_error:ApiError",), (), _http),
    "mistralai": _mistral("mistral-client", "mistralai", "MistralError"),
    "mistralai.azure": _mistral("mistralai-azure", "mistralai.azure", "MistralAzureError"),
    "mistralai.gcp": _mistral("mistralai-gcp", "mistralai.gcp", "MistralGCPError"),
    "ollama": SdkErrors("ollama", ("ollama:ResponseError",), (), _ollama),
}
SDK_ERRORS["google"] = SDK_ERRORS["google.genai"]
SDK_ERRORS["litellm"] = SDK_ERRORS["openai"]._replace(agent="litellm")  # Its errors are openai's.


def sdks_named_in(user_agent: str) -> tuple[str, ...]:
    agent = user_agent.lower()
    return tuple(name for name, sdk in SDK_ERRORS.items() if sdk.agent in agent)


def error_under(ending: Ending, sdks: tuple[str, ...]) -> IncompleteResponse:
    """The exception for an ending, inheriting from those of these SDKs that are loaded."""
    own: Any = type(error_for(ending))
    known = [SDK_ERRORS[sdk] for sdk in sdks if sdk in SDK_ERRORS]
    names = [name for sdk in known for name in sdk.base]
    if own in (Interrupted, ProviderFailed):
        names = [name for sdk in known for name in sdk.service] + names
    names += [name for module, name in _FINAL_UNDER.items() if module in sys.modules]
    if marks := sys.modules.get(_LITELLM_MARKS):
        _mark_ours_as_final(marks)
    bases = tuple(dict.fromkeys(filter(None, map(_loaded, names))))
    if not bases:
        return error_for(ending)
    error = _combined(own, bases, sdks)(ending)
    for sdk in known:
        vars(error).update(sdk.attributes(error))
    return error


def ending_of(error: BaseException) -> Ending | None:
    """The `Ending` behind an exception; None if it has none.

    The exception may be one that a framework made of lastword's, or an SDK of the gateway's error.
    """
    pending, seen, told = [error], set(), None
    while pending:
        if isinstance(link := pending.pop(), IncompleteResponse | InvalidOutput):
            return link.ending
        if id(link) not in seen:
            seen.add(id(link))
            told = _gateways_verdict(link) or told  # The innermost has lost the least.
            members = link.exceptions if isinstance(link, BaseExceptionGroup) else ()
            pending += filter(None, (link.__context__, link.__cause__, *reversed(members)))
    return told


def _gateways_verdict(error: BaseException) -> Ending | None:
    """SDKs keep an error's body under one of these names, or keep only its message."""
    holders = [getattr(error, "body", None), getattr(error, "details", None), str(error)]
    response: Any = getattr(error, "response", None)
    if getattr(response, "status_code", None) == _STATUS:
        with suppress(AttributeError, RuntimeError):  # The body may be unread.
            holders.insert(0, response.text)
    return next(filter(None, map(verdict_in, holders)), None)


@cache
def _mark_ours_as_final(marks: Any) -> None:
    """LiteLLM's `num_retries` repeats every error but those it has marked as already billed for.

    It rebuilds an error from its status and message, so ours cannot carry the mark themselves.
    """
    with suppress(AttributeError, TypeError):
        mark_of, mark = marks._mark_of, marks._FollowUpMark(())
        marks._mark_of = lambda error: mark_of(error) or (mark if ending_of(error) else None)


def _loaded(name: str) -> Any:
    module, _, attribute = name.partition(":")
    return getattr(sys.modules.get(module), attribute, None)


@cache
def _combined(own: Any, bases: tuple[Any, ...], sdks: tuple[str, ...]) -> type[IncompleteResponse]:
    def reduce(self: IncompleteResponse) -> tuple[Any, ...]:
        return error_under, (self.ending, sdks)

    # The SDKs' own versions print and compare fields that only an HTTP error has.
    plain = {
        name: getattr(Exception, name) for name in ("__str__", "__repr__", "__eq__", "__hash__")
    }
    return type(
        own.__name__, (own, *bases), {"__module__": own.__module__, "__reduce__": reduce, **plain}
    )
