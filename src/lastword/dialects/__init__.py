"""The registry of APIs. Every provider's words are in this package and nowhere else."""

from functools import lru_cache

from lastword.dialects import (
    anthropic,
    bedrock,
    cohere,
    gemini,
    gemini_interactions,
    llamacpp,
    ollama,
    openai_chat,
    openai_completions,
    openai_responses,
)
from lastword.dialects.base import Dialect
from lastword.dialects.bedrock import invoke, invoke_text
from lastword.dialects.guessing import (
    guess_dialect,
    has_prompt_field,
    looks_like_generation,
)
from lastword.dialects.request import Request, Route
from lastword.jsontext import Json

__all__ = [
    "DIALECTS",
    "Dialect",
    "dialect_named",
    "dialect_of",
    "is_unread_generation",
    "may_be_generation",
    "may_generate",
    "request_for",
]

# Where paths or shapes overlap, the earlier one wins.
_VARIANTS = (
    openai_chat.DIALECT,
    openai_completions.DIALECT,
    openai_responses.DIALECT,
    anthropic.DIALECT,
    gemini.DIALECT,
    gemini_interactions.DIALECT,
    bedrock.DIALECT,
    cohere.DIALECT,
    cohere.V1,
    ollama.DIALECT,
    ollama.GENERATE,
    invoke.CHAT,
    invoke.MISTRAL_CHAT,
    invoke.COMMAND_R,
    invoke.NOVA,
    *invoke_text.DIALECTS,
    llamacpp.DIALECT,
)

# How the last word of each of their paths ends. Most other paths need no closer look.
_PATH_ENDS = (
    *("completions", "completion", "responses", "messages", "Predict", "Content", "interactions"),
    *("converse", "invoke", "stream", "chat", "generate", "/"),
)

DIALECTS: dict[str, Dialect] = {}
for _variant in _VARIANTS:
    DIALECTS.setdefault(_variant.name, _variant)


def dialect_named(name: str) -> Dialect:
    if name not in DIALECTS:
        raise ValueError(f"dialect must be one of {', '.join(DIALECTS)}, not {name!r}")
    return DIALECTS[name]


def dialect_of(event: Json) -> Dialect | None:
    """The dialect of a body or stream event, if its shape tells."""
    for dialect in _VARIANTS:
        if dialect.reader.recognizes(event):
            return dialect
    return None


def may_generate(path: str) -> tuple[Dialect, ...]:
    """The dialects that a POST to this path (decoded, without its query) could be in."""
    return _dialects_at(path) if path.endswith(_PATH_ENDS) else ()


@lru_cache(maxsize=256)
def _dialects_at(path: str) -> tuple[Dialect, ...]:
    return tuple(dialect for dialect in _VARIANTS if dialect.paths.search(path.rstrip("/")))


def may_be_generation(method: str, path: str, body: bytes = b"") -> bool:
    """A first look, quick enough for every request that a process sends."""
    if method == "POST":
        return bool(may_generate(path)) or has_prompt_field(body)
    return method == "GET" and openai_responses.RETRIEVAL.paths.search(path) is not None


def request_for(route: Route, body: bytes) -> tuple[Dialect, Request] | None:
    """Reads a request; None if it is for no generation that a dialect knows."""
    if not may_be_generation(route.method, route.path, body):
        return None
    for dialect in (
        may_generate(route.path) if route.method == "POST" else (openai_responses.RETRIEVAL,)
    ):
        request = dialect.request(body, route)
        if request.is_generation:
            request.by_body_only = not request.is_unmistakable
            return dialect, request
    if guessed := guess_dialect(Request(body, route)):
        request = guessed.request(body, route)
        request.by_body_only = True
        return (guessed, request) if request.is_generation else None
    return None


def is_unread_generation(route: Route, body: bytes) -> bool:
    """Whether a request for which `request_for` has nothing looks like a generation even so."""
    return route.method == "POST" and looks_like_generation(Request(body, route))
