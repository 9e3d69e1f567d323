"""The formats of logs. Each record is told by its own shape, so a file may mix them."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from lastword.audit.answer import Answer, Unreadable
from lastword.audit.formats import batches, bedrock, har, journal, litellm, otlp, responses
from lastword.audit.formats.exchange import Exchange, decoded, is_chunk
from lastword.jsontext import Json, dig

FOREIGN = "JSON of no known format"

_LISTS = ("data", "logEvents", "events")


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
    if isinstance(record, dict):
        for candidate in FORMATS:
            if candidate.fits(record):
                return candidate
        if record.keys() & {"messages", "contents", "modelInput", "params", "request", "method"}:
            raise Unreadable("a request without its response")
    raise Unreadable(FOREIGN)


def records_in(value: Any) -> Iterator[Any]:
    """The value, or the records that it is a list or an API's page of."""
    if isinstance(value, dict):
        if "logStreamName" in value or ("timestamp" in value and "message" in value):
            message = decoded(value.get("message"))  # CloudWatch's envelope.
            value = message if isinstance(message, dict) and "done" not in value else value
        listed = next((value[key] for key in _LISTS if isinstance(value.get(key), list)), None)
        if not listed:
            yield value
            return
        value = listed
    if not isinstance(value, list):
        yield value
    elif _is_stream(value):
        yield {"response": value}
    else:
        for item in value:
            yield from records_in(item) if isinstance(item, dict) else [item]


def _is_stream(events: list[Any]) -> bool:
    first = dig(events, 0, "candidates", 0)
    # Gemini's chunks look like its responses, but only the last has a reason.
    return any(map(is_chunk, events[:2])) or (
        isinstance(first, dict) and not first.keys() & {"finishReason", "finish_reason"}
    )
