"""What each SDK raises for each kind of fault, and what handlers read from those errors."""

import sys
from collections.abc import Callable, Collection, Mapping
from typing import Any, Literal, NamedTuple

from lastword.ending import Ending, Finish
from lastword.errors import IncompleteResponse

STATUS = 422
"""The status that the gateway gives the same failure, since no SDK and no framework retries it."""

# `server` and `client` are the provider's own errors, by whose fault they are. `rejected` is an
# HTTP 400 that was really a cut. `service` is any failure of the provider or of the connection.
# A `half_body` or a `half_stream` ended early with no error from the connection.
Sign = Literal[
    "any",
    "service",
    "timeout",
    "connection",
    "server",
    "client",
    "rejected",
    "length",
    "filter",
    "half_body",
    "half_stream",
]

_NOT_JSON = "json:JSONDecodeError"


class SdkErrors(NamedTuple):
    """One package's errors. Classes are named as `module:class`, and used if that is loaded."""

    classes: Mapping[Sign, tuple[str, ...]]
    attributes: Callable[[IncompleteResponse], dict[str, Any]] = lambda error: {}
    """What its constructors would have set."""
    lets_transports_errors_by: bool = True
    """Its callers meet the HTTP library's own errors. If not, it would wrap one of ours."""
    make_final: Callable[[IncompleteResponse], None] = lambda error: None
    """Keeps it from retrying an error of a class that it would retry."""

    def classes_for(self, signs: Collection[Sign]) -> list[str]:
        return [name for sign, names in self.classes.items() if sign in signs for name in names]


def _stainless_attributes(error: IncompleteResponse) -> dict[str, Any]:
    ending = error.ending
    unset = ("request", "body", "type", "param", "request_id", "workspace_id", "details")
    code = ending.raw if ending.finish is Finish.ERROR else None
    given = dict.fromkeys((*unset, "api_message", "error_code")) | {"code": code}
    if lib := sys.modules.get("httpx2") or sys.modules.get("httpx"):
        given["request"] = lib.Request("POST", ending.record.upstream if ending.record else "")
        final = {"x-should-retry": "false"}
        given["response"] = lib.Response(STATUS, headers=final, request=given["request"])
    return given | {"status_code": STATUS}


def _anthropic_never_retries(error: IncompleteResponse) -> None:
    """It retries every APIConnectionError but those in this table. There is no public way."""
    sys.modules["anthropic._base_client"].errors_not_to_retry[id(error)] = error


def _stainless(package: str) -> SdkErrors:
    def named(*names: str) -> tuple[str, ...]:
        return tuple(f"{package}:{name}" for name in names)

    # The others raise a plain APIError for an error in a stream.
    in_stream = named("APIStatusError") if package == "anthropic" else ()
    classes: dict[Sign, tuple[str, ...]] = {
        "length": named("LengthFinishReasonError"),
        "filter": named("ContentFilterFinishReasonError"),
        "timeout": named("APITimeoutError"),
        "connection": named("APIConnectionError"),
        "rejected": named("BadRequestError"),
        "server": in_stream,
        "client": in_stream,
        "service": named("APIError"),
        "any": named("APIError.__base__"),
        "half_body": (_NOT_JSON,),
    }
    # The versions that moved to httpx2 also began to wrap its errors in mid-stream.
    client = getattr(sys.modules[package], "DefaultHttpxClient", object)
    wraps = any(kind.__module__.startswith("httpx2") for kind in client.__mro__)
    errors = SdkErrors(classes, _stainless_attributes, not wraps)
    return errors._replace(make_final=_anthropic_never_retries) if in_stream else errors


def _genai(error: IncompleteResponse) -> dict[str, Any]:
    status = error.ending.finish.upper()
    details = {"error": {"code": STATUS, "message": error.message, "status": status}}
    own = {"code": STATUS, "status": status, "details": details}
    return {"response": None} | _stainless_attributes(error) | own


def _botocore(error: IncompleteResponse) -> dict[str, Any]:
    response = {
        "Error": {"Code": type(error).__name__, "Message": error.message},
        "ResponseMetadata": {"HTTPStatusCode": STATUS, "HTTPHeaders": {}, "RetryAttempts": 0},
    }
    operation = "Converse" if error.ending.dialect == "bedrock" else "InvokeModel"
    return {"response": response, "operation_name": operation, "kwargs": {}}


def _http(error: IncompleteResponse) -> dict[str, Any]:
    return {"status_code": STATUS, "headers": {}, "body": error.message, "raw_response": None}


def _ollama(error: IncompleteResponse) -> dict[str, Any]:
    return {"error": error.message, "status_code": -1}  # As for an error in a stream.


def _mistral(package: str, base: str) -> SdkErrors:
    errors = f"{package}.client.errors"
    unreadable: tuple[Sign, ...] = ("server", "client", "half_body", "half_stream")
    classes: dict[Sign, tuple[str, ...]] = {
        "service": (f"{errors}:SDKError",),
        "rejected": (f"{errors}:SDKError",),
        # It knows no error event, and takes one for a malformed chunk.
        **dict.fromkeys(unreadable, (f"{errors}:ResponseValidationError",)),
        "any": (f"{errors}:{base}",),
        # Its retries give up on this one, and raise what is in `inner`.
        "connection": (f"{package}.client.utils.retries:PermanentError",),
    }
    return SdkErrors(classes, lambda error: _http(error) | {"inner": error})


_GENAI, _INTERACTIONS = "google.genai.errors", "google.genai._interactions_errors"
_AWS = "botocore.exceptions"

_SDKS = {
    "google.genai": SdkErrors(
        {
            "timeout": (f"{_INTERACTIONS}:APITimeoutError",),
            "connection": (f"{_INTERACTIONS}:APIConnectionError",),
            "rejected": (f"{_INTERACTIONS}:BadRequestError",),
            "server": (f"{_GENAI}:ServerError",),
            "client": (f"{_GENAI}:ClientError",),
            "service": (f"{_INTERACTIONS}:APIError",),
            "any": (f"{_GENAI}:APIError", f"{_INTERACTIONS}:GeminiNextGenAPIClientError"),
            "half_body": (_NOT_JSON,),
            "half_stream": (f"{_GENAI}:UnknownApiResponseError",),
        },
        _genai,
    ),
    "botocore": SdkErrors(
        {
            "server": (f"{_AWS}:EventStreamError",),
            "client": (f"{_AWS}:EventStreamError",),
            "service": (f"{_AWS}:ClientError",),
            "any": (f"{_AWS}:BotoCoreError",),
        },
        _botocore,
    ),
    "cohere": SdkErrors(
        {
            "rejected": ("cohere.errors:BadRequestError",),
            "any": ("cohere.core.api_error:ApiError",),
        },
        _http,
    ),
    "mistralai": _mistral("mistralai", "MistralError"),
    "mistralai.azure": _mistral("mistralai.azure", "MistralAzureError"),
    "mistralai.gcp": _mistral("mistralai.gcp", "MistralGCPError"),
    "ollama": SdkErrors(
        {"any": ("ollama:ResponseError",), "half_body": (_NOT_JSON,), "half_stream": (_NOT_JSON,)},
        _ollama,
    ),
    # Its errors are openai's. It makes its own from our status, and repeats a transport's.
    "litellm": SdkErrors(
        {"service": ("openai:APIError",), "any": ("openai:OpenAIError",)},
        _stainless_attributes,
        lets_transports_errors_by=False,
    ),
}
_SDKS["google"] = _SDKS["google.genai"]

_STAINLESS_HEADER = "x-stainless-lang"
_AGENTS = {
    "google-genai": "google.genai",
    "mistral-client": "mistralai",
    "mistralai-azure": "mistralai.azure",
    "mistralai-gcp": "mistralai.gcp",
    **{name: name for name in ("botocore", "cohere", "ollama", "litellm")},
}

_LANGCHAIN = "langchain_core.exceptions"
FRAMEWORKS = {
    # The guard has already retried what was worth it, and these two do not retry these bases.
    _LANGCHAIN: SdkErrors(
        {
            "timeout": (f"{_LANGCHAIN}:ModelTimeoutError",),
            "connection": (f"{_LANGCHAIN}:ModelConnectionError",),
            "any": (f"{_LANGCHAIN}:ModelError",),
        },
        lambda error: {"is_retryable": False},
    ),
    "langgraph": SdkErrors({"any": ("builtins:RuntimeError",)}),
    "instructor": SdkErrors(
        {
            "length": (
                "instructor.v2.core.errors:IncompleteOutputException",
                "instructor.core.exceptions:IncompleteOutputException",
            )
        },
        lambda error: {"failed_attempts": None},
    ),
}
"""By a module that is loaded in any process that uses the framework."""


def errors_of(package: str) -> SdkErrors | None:
    is_stainless = f"{package}._base_client" in sys.modules and package in sys.modules
    return _SDKS.get(package) or (_stainless(package) if is_stainless else None)


def sdks_behind(headers: Mapping[str, str]) -> tuple[str, ...]:
    """The packages that may have made a request."""
    agent = headers.get("user-agent", "").lower()
    named = tuple(package for word, package in _AGENTS.items() if word in agent)
    if _STAINLESS_HEADER not in headers:
        return named
    modules = (name.rpartition(".") for name in list(sys.modules))
    loaded = tuple(package for package, _, last in modules if last == "_base_client")
    # A framework may have replaced the user agent, but leaves that header.
    return named + tuple(name for name in loaded if name.partition(".")[0] in agent) or loaded


def partial_answer(ending: Ending) -> Any:
    """What arrived, as the SDK's object that handlers of a cut answer expect, if it has one."""
    record, usage = ending.record, ending.usage
    prompt, output = usage.input_tokens or 0, usage.output_tokens or 0
    names = {"id": record and record.id, "model": record and record.model}
    if ending.dialect == "anthropic" and (types := sys.modules.get("anthropic.types")):
        return types.Message.construct(
            **names,
            type="message",
            role="assistant",
            content=[{"type": "text", "text": ending.text}],
            stop_reason=ending.raw,
            usage={"input_tokens": prompt, "output_tokens": output},
        )
    if types := sys.modules.get("openai.types.chat"):
        message = {"role": "assistant", "content": ending.text, "refusal": ending.refusal}
        counts = {"prompt_tokens": prompt, "completion_tokens": output}
        return types.ChatCompletion.construct(
            **names,
            object="chat.completion",
            created=int(record.time) if record else 0,
            choices=[{"index": 0, "finish_reason": str(ending.finish), "message": message}],
            usage=counts | {"total_tokens": prompt + output},
        )
    return None
