"""A logged call as the library's diagnosis takes it."""

from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct

from lastword.audit.answer import count_of, name_of
from lastword.diagnosis import EventReading, read_body, read_object
from lastword.dialects import DIALECTS, dialect_of
from lastword.dialects.problems import problem_in
from lastword.dialects.reader import Reader
from lastword.dialects.reasons import meaning_of
from lastword.ending import Finish, Usage
from lastword.jsontext import Json, dig, dumps, loads, objects

_CHAT = DIALECTS["openai-chat"]
_EVENT_KEYS = {
    "event_type",
    "messageStart",
    "messageStop",
    "contentBlockStart",
    "contentBlockDelta",
    "contentBlockStop",
}
_LONGEST_URL = 8192
_NO_USAGE = Usage()
_TOOL_USE = Finish.TOOL_USE
HIDDEN_TEXT = "…"
"""Stands for text that the log leaves out. It looks finished, so the label decides."""


class Exchange(Struct):
    """One logged call. A field of type Any is as the log has it, and may be anything."""

    reader: Reader
    request: Any = None
    id: Any = None
    time: Any = None
    model: Any = None
    label: Any = None
    upstream: str = ""
    duration: float | None = None
    streamed: bool = False
    left: bool = False
    """The caller hung up."""
    copy: Any = None
    """The response as a logger copied it. None where the log has what the provider sent."""
    producer: str | None = None
    """What wrote the record, where that may be a program that does not record endings."""
    key: str | None = None
    """Names the call in any copy of its session."""


class _Reported(Reader):
    """A call of which the log has only the reasons and the counts."""

    dialect = _CHAT.name

    counts: Usage = _NO_USAGE

    def tokens(self) -> Usage:
        return self.counts


def read_logged(body: Any, status: int | None = None) -> Reader:
    """Reads a body that a log holds as an object, as a stream's events, or as text."""
    if isinstance(body, dict):
        return read_object(body, None, status)
    if isinstance(body, str):
        return read_body(body.encode(errors="replace"), None, status)
    if isinstance(body, list):
        reading = EventReading()
        for event in objects(body):
            if reading.reader:
                reading.reader.read(dumps(event))  # A reader is quickest on the bytes of a delta.
            else:
                reading.add(event)
        return reading.finish(status)
    return read_object({}, None, status)


def read_failure(error: Any, status: Any = None) -> Reader:
    """Reads a call that got an error, in any envelope, instead of an answer."""
    reader = _CHAT.reader()
    reader.closed = True
    status = count_of(status)
    reader.fail(problem_in(error, status if status and status >= 400 else None))
    return reader


def read_reasons(reasons: list[Any], usage: Usage, text: Any = HIDDEN_TEXT) -> Reader:
    """Reads a call of which the log has each choice's reason, and no body of a known dialect."""
    reader = _Reported()
    reader.closed, reader.counts = True, usage
    for index, reason in enumerate(reasons):
        choice = reader.choice(index) if index else reader.first
        choice.say(text)
        choice.end(_respelled(reason))
        meaning = meaning_of(choice.reason or "")
        choice.has_builtin_call = meaning is not None and meaning.finish is _TOOL_USE
    return reader


def _respelled(reason: Any) -> Any:
    """Vercel's AI SDK writes `tool-calls` and `content-filter`."""
    if isinstance(reason, str) and "-" in reason and meaning_of(word := reason.replace("-", "_")):
        return word
    return reason


def is_chunk(value: Any) -> bool:
    """Whether this is an event of a stream, which says nothing of the ending on its own."""
    if not isinstance(value, dict):
        return False
    choice = dig(value, "choices", 0)
    if isinstance(choice, dict):
        return "delta" in choice and "message" not in choice
    is_event = value.get("type") not in (None, "message") or not _EVENT_KEYS.isdisjoint(value)
    return (is_event or value.get("done") is False) and dialect_of(value) is not None


def decoded(value: Any) -> Any:
    """A field that some exports hold as JSON text."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        try:
            return loads(value)
        except ValueError:
            return value
    return value


def time_in(body: Any) -> Any:
    """The time that a response gives for itself."""
    if not isinstance(body, dict):
        return None
    return body.get("created") or body.get("created_at") or body.get("createTime")


def first_of(record: Json, *keys: str) -> Any:
    for key in keys:
        if key in record and (value := record[key]) is not None and value != "":
            return value
    return None


def origin_of(url: Any) -> str:
    """Scheme, host and port. The rest of a URL may hold a key."""
    return _origin(url[:_LONGEST_URL]) if isinstance(url, str) else ""


@lru_cache(maxsize=64)
def _origin(url: str) -> str:
    try:
        scheme, place, *_ = urlsplit(url)
    except ValueError:
        return ""
    return place and (name_of(f"{scheme}://{place.rpartition('@')[2]}") or "")
