"""Guesses the dialect of a response that has no event to tell it by."""

from lastword.dialects import DIALECTS, Dialect
from lastword.jsontext import Json, dig

COMMONEST = DIALECTS["openai-chat"]


def marked_dialect(start: bytes) -> Dialect | None:
    """The dialect of a response that is cut inside its first JSON value."""
    head = start[:4096]
    # Responses comes before Anthropic, whose marks its items also carry.
    return next((dialect for dialect in DIALECTS.values() if dialect.marks.search(head)), None)


def dialect_of_error(body: Json) -> Dialect:
    if body.get("type") == "error":
        return DIALECTS["anthropic" if "error" in body else "openai-responses"]
    if isinstance(dig(body, "error", "status"), str):
        return DIALECTS["gemini"]
    is_bare = list(body) == ["error"] and type(body["error"]) is str
    return DIALECTS["ollama"] if is_bare else COMMONEST


def opens_stream(line: Json) -> bool:
    """Whether a lone object is the first line of a stream that was cut, and no whole body."""
    return line.get("is_finished") is False
