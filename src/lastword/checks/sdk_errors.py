"""Exceptions that are both lastword's and an SDK's, so that existing handlers still catch them."""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from lastword.ending import Ending
from lastword.errors import IncompleteResponse, Interrupted, ProviderFailed, error_for

# The status under which an answer is cut. No SDK and no handler retries it.
_OK = 200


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
    return {"request": None, "body": None, "type": None}


def _genai(error: IncompleteResponse) -> dict[str, Any]:
    status = error.ending.finish.upper()
    details = {"error": {"code": _OK, "message": error.message, "status": status}}
    return _stainless(error) | {"code": _OK, "status": status, "details": details, "response": None}


def _botocore(error: IncompleteResponse) -> dict[str, Any]:
    response = {
        "Error": {"Code": type(error).__name__, "Message": error.message},
        "ResponseMetadata": {"HTTPStatusCode": _OK, "HTTPHeaders": {}, "RetryAttempts": 0},
    }
    operation = "Converse" if error.ending.dialect == "bedrock" else "InvokeModel"
    return {"response": response, "operation_name": operation, "kwargs": {}}


def _http(error: IncompleteResponse) -> dict[str, Any]:
    return {"status_code": _OK, "headers": {}, "body": error.message, "raw_response": None}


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


def sdks_named_in(user_agent: str) -> tuple[str, ...]:
    agent = user_agent.lower()
    return tuple(name for name, sdk in SDK_ERRORS.items() if sdk.agent in agent)


def error_under(ending: Ending, sdks: tuple[str, ...]) -> IncompleteResponse:
    """The exception for an ending, inheriting from those of these SDKs that are loaded."""
    own = type(error_for(ending))
    known = [SDK_ERRORS[sdk] for sdk in sdks if sdk in SDK_ERRORS]
    names = [name for sdk in known for name in sdk.base]
    if own in (Interrupted, ProviderFailed):
        names = [name for sdk in known for name in sdk.service] + names
    bases = tuple(dict.fromkeys(filter(None, map(_loaded, names))))
    if not bases:
        return own(ending)
    error = _combined(own, bases, sdks)(ending)
    for sdk in known:
        vars(error).update(sdk.attributes(error))
    return error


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
