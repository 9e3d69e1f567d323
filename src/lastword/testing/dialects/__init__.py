"""The registry of composers, apart from the dialects' so that only the fake provider loads it."""

from lastword.dialects.base import Dialect
from lastword.dialects.request import Request
from lastword.jsontext import Json
from lastword.testing.dialects.anthropic import InvokeComposer, MessagesComposer
from lastword.testing.dialects.bedrock import ConverseComposer
from lastword.testing.dialects.cohere import CohereComposer, V1Composer
from lastword.testing.dialects.composer import Composer
from lastword.testing.dialects.gemini import GeminiComposer
from lastword.testing.dialects.gemini_interactions import InteractionsComposer
from lastword.testing.dialects.ollama import GenerateComposer, OllamaComposer
from lastword.testing.dialects.openai_chat import ChatComposer, CompletionsComposer
from lastword.testing.dialects.openai_responses import ResponsesComposer

# Each extends its dialect's writer; the first that does is the one.
_COMPOSERS: tuple[type[Composer], ...] = (
    ChatComposer,
    CompletionsComposer,
    ResponsesComposer,
    MessagesComposer,
    GeminiComposer,
    InteractionsComposer,
    ConverseComposer,
    CohereComposer,
    V1Composer,
    OllamaComposer,
    GenerateComposer,
)

_URL_VARIABLES = {
    "OPENAI_BASE_URL": "/v1",
    "OPENAI_API_BASE": "/v1",
    "AZURE_OPENAI_ENDPOINT": "",
    "ANTHROPIC_BASE_URL": "",
    "ANTHROPIC_BEDROCK_BASE_URL": "",
    "GOOGLE_GEMINI_BASE_URL": "",
    "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": "",
    "OLLAMA_HOST": "",
}
_KEY_VARIABLES = (
    "OPENAI_API_KEY",
    "AZURE_OPENAI_API_KEY",
    "ANTHROPIC_API_KEY",
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "CO_API_KEY",
    "MISTRAL_API_KEY",
)


def has_composer(dialect: Dialect) -> bool:
    return any(issubclass(kind, dialect.writer) for kind in _COMPOSERS)


def composer_for(dialect: Dialect, request: Request, serial: str, query: str = "") -> Composer:
    kind = next(kind for kind in _COMPOSERS if issubclass(kind, dialect.writer))
    if kind is MessagesComposer and "/invoke" in request.route.path:
        kind = InvokeComposer
    return kind(dialect, request, serial, query)


def sdk_environment(url: str) -> dict[str, str]:
    """The variables that send the official SDKs to a server, with dummy keys."""
    urls = {name: url + path for name, path in _URL_VARIABLES.items()}
    return urls | dict.fromkeys(_KEY_VARIABLES, "fake-key")


def model_list(path: str, names: list[str]) -> Json | None:
    """The answer to a GET of this path, if it lists models."""
    if path.endswith("/api/tags"):
        return {"models": [{"name": name, "model": name} for name in names]}
    if path.endswith("/models"):
        models = [{"id": name, "object": "model", "created": 0, "owned_by": ""} for name in names]
        return {"object": "list", "data": models}
    return None
