"""The formats of logs. Each record is told by its own shape, so a file may mix them."""

from collections.abc import Callable
from typing import Any, NamedTuple

from lastword.audit.answer import Answer, Unreadable
from lastword.audit.formats import batches, bedrock, har, journal, litellm, otlp, responses
from lastword.audit.formats.exchange import Exchange, decoded, first_of, is_chunk
from lastword.jsontext import Json, dig

FOREIGN = "JSON of no known format"

_LISTS = ("data", "logEvents", "events")
_OF_REQUESTS = {"messages", "contents", "modelInput", "params", "request", "method"}


class Format(NamedTuple):
    name: str
    fits: Callable[[Json], bool]
    read: Callable[[Json], Exchange | Answer | None]
    """None for a record of something else, such as an embedding. An answer's time is as logged."""


# Where shapes overlap, the earlier one wins.
FORMATS = (
    Format("journal", journal.fits, journal.read),
    Format("gemini-batch", batches.is_gemini, batches.read_gemini),
    Format("openai-batch", batches.is_openai, batches.read_openai),
    Format("anthropic-batch", batches.is_anthropic, batches.read_anthropic),
    Format("bedrock-batch", bedrock.is_batch, bedrock.read_batch),
    Format("bedrock-log", bedrock.is_invocation, bedrock.read_invocation),
    Format("litellm", litellm.fits, litellm.read),
    Format("har", har.fits, har.read),
    Format("otlp", otlp.fits, otlp.read),
    Format("responses", responses.is_bare, responses.read_bare),
    Format("responses", responses.is_wrapped, responses.read_wrapped),
)


def format_of(record: Any) -> Format:
    if found := _fitting(record):
        return found
    is_request = isinstance(record, dict) and not _OF_REQUESTS.isdisjoint(record)
    raise Unreadable("a request without its response" if is_request else FOREIGN)


def records_in(value: Any) -> list[Any]:
    """The value, or the records that it is a list or an API's page of."""
    listed = value
    if isinstance(value, dict):
        if value.keys().isdisjoint(_LISTS):
            return [_unwrapped(value)]
        listed = first_of(value, *_LISTS)
    if not isinstance(listed, list):
        return [value]
    if is_stream(listed):
        return [{"response": listed}]
    records = list(map(_unwrapped, listed))
    return records if any(map(_fitting, records)) else [value]


def _fitting(record: Any) -> Format | None:
    if isinstance(record, dict):
        for candidate in FORMATS:
            if candidate.fits(record):
                return candidate
    return None


def _unwrapped(value: Any) -> Any:
    """The record in an event of CloudWatch's."""
    if isinstance(value, dict) and "timestamp" in value and type(value.get("message")) is str:
        return decoded(value["message"])
    return value


def is_stream(events: list[Any]) -> bool:
    """Whether a list is one answer's chunks. Its first two elements decide."""
    first = dig(events, 0, "candidates", 0)
    # Gemini's chunks look like its responses, but only the last has a reason.
    return any(map(is_chunk, events[:2])) or (
        isinstance(first, dict) and not first.keys() & {"finishReason", "finish_reason"}
    )
