"""A logged call as the library's diagnosis takes it, and the verdict on it."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct

from lastword.audit.answer import Answer, Fate, count_of, id_of, name_of, names_of, verdict_of
from lastword.diagnosis import EventReading, judge, read_body, read_object
from lastword.diagnosis.advice import WHITESPACE_STOP
from lastword.dialects import DIALECTS, dialect_of
from lastword.dialects.problems import problem_in
from lastword.dialects.reader import Reader
from lastword.dialects.reasons import meaning_of
from lastword.dialects.request import Request
from lastword.ending import Cause, Finish, Usage
from lastword.jsontext import Json, dig, loads, objects

_CHAT = DIALECTS["openai-chat"]
_EVENT_KEYS = {
    "event_type",
    "messageStart",
    "messageStop",
    "contentBlockStart",
    "contentBlockDelta",
    "contentBlockStop",
}
_HIDDEN_TEXT = "…"
"""Stands for text that the log leaves out. It looks finished, so the label decides."""


class Exchange(Struct):
    """Apart from the reader, each field is as the log has it, and may be of any type."""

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


def read_logged(body: Any, status: int | None = None) -> Reader:
    """Reads a body that a log holds as an object, as a stream's events, or as text."""
    if isinstance(body, str):
        return read_body(body.encode(errors="replace"), None, status)
    if isinstance(body, list):
        reading = EventReading()
        for event in objects(body):
            reading.add(event)
        return reading.finish(status)
    return read_object(body if isinstance(body, dict) else {}, None, status)


def read_failure(error: Any, status: Any = None) -> Reader:
    """Reads a call that got an error, in any envelope, instead of an answer."""
    reader = _CHAT.reader()
    reader.closed = True
    status = count_of(status)
    reader.fail(problem_in(error, status if status and status >= 400 else None))
    return reader


def read_reasons(reasons: list[Any], usage: Usage, text: Any = _HIDDEN_TEXT) -> Reader:
    """Reads a call of which the log has each choice's reason, and no body of a known dialect."""
    reader = _CHAT.reader()
    reader.closed = True
    reader.usage = {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    }
    for index, reason in enumerate(reasons):
        choice = reader.choice(index)
        choice.say(text)
        choice.end(reason)
        meaning = meaning_of(choice.reason or "")
        choice.has_builtin_call = meaning is not None and meaning.finish is Finish.TOOL_USE
    return reader


def hide_text(reader: Reader) -> None:
    """For a log that has replaced texts and arguments, which then are no evidence."""
    for choice in reader.choices.values():
        choice.text[:] = [_HIDDEN_TEXT] if choice.text else []
        choice.has_builtin_call |= bool(choice.calls)
        choice.calls.clear()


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
        with suppress(ValueError):
            return loads(value)
    return value


def time_in(body: Any) -> Any:
    """The time that a response gives for itself."""
    if not isinstance(body, dict):
        return None
    return body.get("created") or body.get("created_at") or body.get("createTime")


def first_of(record: Json, *keys: str) -> Any:
    for key in keys:
        if (value := record.get(key)) is not None and value != "":
            return value
    return None


def origin_of(url: Any) -> str:
    """Scheme, host and port. The rest of a URL may hold a key."""
    try:
        scheme, place, *_ = urlsplit(url if isinstance(url, str) else "")
    except ValueError:
        return ""
    return place and (name_of(f"{scheme}://{place.rpartition('@')[2]}") or "")


def answer_of(exchange: Exchange, reasons: Mapping[str, Finish]) -> Answer:
    """All but the time, which the caller reads."""
    reader, request = exchange.reader, exchange.request
    if not isinstance(request, Request):
        request = DIALECTS[reader.dialect].request(request) if isinstance(request, dict) else None
    ending = judge(reader, request, reasons)
    usage, status = ending.usage, reader.problem.status if reader.problem else None
    fate: Fate = "incomplete"
    if exchange.left and ending.finish is Finish.INTERRUPTED:
        fate = "left"
    elif ending.cause is Cause.PENDING or (request and request.asked_for(ending, reader)):
        fate = "accepted"
    elif status and not reader.recognized:
        fate = "http_error"
    end = ending.finish, None if fate == "left" else ending.cause
    length = usage.output_tokens and usage.output_tokens // len(reader.choices)
    cap = request.cap if request else None
    return Answer(
        verdict_of(end, end, fate),
        id=id_of(exchange.id) or id_of(reader.id),
        model=name_of(exchange.model or (request and request.model) or reader.model),
        input_tokens=usage.input_tokens or 0,
        output_tokens=usage.output_tokens or 0,
        length=length,
        label=name_of(exchange.label),
        cap=cap or count_of(reader.echoed_cap),
        first_input=usage.input_tokens,
        first_length=length,
        reasoning_tokens=usage.reasoning_tokens,
        raw=ending.raw,
        categories=names_of(ending.categories),
        whitespace_stop=ending.advice is WHITESPACE_STOP,
        status=status,
        upstream=exchange.upstream,
        duration=exchange.duration,
        characters=len(ending.text) if exchange.streamed else None,
    )
