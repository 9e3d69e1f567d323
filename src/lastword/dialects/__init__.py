"""The registry of APIs. Every provider's words are in this package and nowhere else."""

from functools import lru_cache

from lastword.dialects import (
    anthropic,
    bedrock,
    cohere,
    gemini,
    gemini_interactions,
    ollama,
    openai_chat,
    openai_completions,
    openai_responses,
)
from lastword.dialects.base import Dialect
from lastword.dialects.bedrock import invoke
from lastword.dialects.request import Request, Route
from lastword.jsontext import Json

__all__ = ["DIALECTS", "Dialect", "dialect_named", "dialect_of", "may_generate", "request_for"]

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
    invoke.NOVA,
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


@lru_cache(maxsize=256)
def may_generate(path: str) -> tuple[Dialect, ...]:
    """The dialects that a POST to this path (decoded, without its query) could be in."""
    return tuple(dialect for dialect in _VARIANTS if dialect.paths.search(path.rstrip("/")))


def request_for(route: Route, body: bytes) -> tuple[Dialect, Request] | None:
    """Reads a POST; None if it asks for no generation."""
    for dialect in may_generate(route.path):
        request = dialect.request(body, route)
        if request.is_generation:
            return dialect, request
    return None
