"""Responses as loggers and tracing tools copy them: reshaped, clipped, or with the text removed."""

import re
from collections.abc import Sequence
from typing import Any

from lastword.audit.answer import Unreadable, count_of
from lastword.audit.formats.exchange import (
    HIDDEN_TEXT,
    decoded,
    first_of,
    is_chunk,
    read_failure,
    read_logged,
    read_reasons,
)
from lastword.dialects import DIALECTS, dialect_of
from lastword.dialects.reader import Reader
from lastword.dialects.reasons import meaning_of
from lastword.ending import Cause, Ending, Finish, Usage
from lastword.jsontext import Json, dig, dumps, parses

REASON_KEYS = ("finish_reason", "stop_reason", "finishReason", "stopReason", "done_reason")
CLIPPED = "a response whose JSON is cut short or damaged, as when a logger clips it"

# Where frameworks put a reason, below their own result.
_NESTS = ("generation_info", "response_metadata", "message", "kwargs", "llm_output", "output")
_INPUT = ("input_tokens", "prompt_tokens", "input", "promptTokens", "inputTokens")
_OUTPUT = ("output_tokens", "completion_tokens", "output", "completionTokens", "outputTokens")
_CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxTokens", "maxOutputTokens")
_STATUS = re.compile(r"(?:error|code|status)\W{1,3}([45]\d\d)\b", re.IGNORECASE)
_BROKE_OFF = re.compile(
    r"RemoteProtocolError|ChunkedEncodingError|IncompleteRead|\bReadError|incomplete chunked"
    r"|stream (disconnected|closed|ended)|premature close|ECONNRESET|socket hang up"
    r"|closed (connection|before|mid)",
    re.IGNORECASE,
)
_HUNG_UP = re.compile(r"GeneratorExit|CancelledError|KeyboardInterrupt|AbortError")

_WORD = r"(?:redacted|truncated|omitted|masked|removed|hidden|filtered|scrubbed|clipped|snip)"
_PLACEHOLDER = re.compile(
    rf"[\[<(]+[^\[\]<>()\n]{{0,40}}{_WORD}[^\[\]<>()\n]{{0,60}}[\]>)]|redacted-by-|litellm_truncated"
    rf"|\A\W*{_WORD}\W*\Z|__{_WORD}__|\A[*█]{{3,}}\Z|\d+ more (?:char|byte)|(?:\.\.\.|…) ?{_WORD}",
    re.IGNORECASE,
)
_HAS_REASON_KEY = re.compile(rb'(?:finish|stop|done)_?reason"|"done":false', re.IGNORECASE)
_HAS_EMPTY_TEXT = re.compile(rb'"(?:content|text)":(?:""|\[\])')
# An answer that is really empty still counts a few tokens: its end, and any markup around it.
_MOST_FOR_NULL, _MOST_FOR_EMPTY = 4, 32
_LEAST_TELLING_CAP = 8
"""Below this, a whole one-word answer often fills the cap."""


def read_text(body: str, status: int | None) -> Reader:
    """Reads a body that a logger kept as text, and may have clipped."""
    start = body.lstrip()
    if start.startswith("{") and not parses(start.partition("\n")[0]) and not parses(start):
        if start.startswith("{'"):
            raise Unreadable("a response saved as a Python repr; save it with json.dumps")
        raise Unreadable(CLIPPED)
    reader = read_logged(body, status)
    if not reader.closed and not body.endswith("\n") and _looks_clipped(body):
        raise Unreadable(CLIPPED)
    return reader


def read_traced(output: Any, usage: Usage, cap: int | None, reasons: Sequence[Any] = ()) -> Reader:
    """Reads a tracing tool's output: a provider's body, or anything with a reason in it or not."""
    if isinstance(output, dict) and dialect_of(output) and not is_chunk(output):
        reader = read_logged(output)
        if reader.problem or reader.first.reason is not None or not reasons:
            count_if_missing(reader, usage)
            return reader
    found = list(reasons) or reasons_in(output)
    reader = read_reasons(found or [None], usage)
    if not found and cap and cap >= _LEAST_TELLING_CAP and usage.output_tokens == cap:
        reader.first.hint("length")
    return reader


def count_if_missing(reader: Reader, usage: Usage) -> None:
    """For a log that has the counts beside the body, and not in it."""
    if reader.usage is None and usage.output_tokens is not None:
        reader.usage = {
            reader.INPUT_TOKENS[0]: usage.input_tokens,
            reader.OUTPUT_TOKENS[0]: usage.output_tokens,
        }


def read_exception(text: Any, status: Any = None, kind: Any = None) -> Reader:
    """Reads a call that ended in an exception, of which the log has the words."""
    words = f"{kind or ''} {text or ''}".partition("Traceback (most")[0][:2000]
    status = status or ((found := _STATUS.search(words)) and found[1])
    if not status and (_BROKE_OFF.search(words) or hung_up(words)):
        return DIALECTS["openai-chat"].reader()
    return read_failure({"type": kind, "message": words}, status)


def hung_up(error: Any) -> bool:
    """Whether the exception is the caller's own way of leaving."""
    return isinstance(error, str) and _HUNG_UP.search(error[:100]) is not None


def reasons_in(output: Any) -> list[Any]:
    """The reason of each choice in a framework's result."""
    generations = dig(output, "generations") or dig(output, "choices")
    if isinstance(generations, list):
        rows = [row if isinstance(row, list) else [row] for row in generations]
        if found := [reason for row in rows for one in row if (reason := _reason_in(one))]:
            return found
    return [reason] if (reason := _reason_in(output)) else []


def _reason_in(value: Any, depth: int = 4) -> Any:
    if not isinstance(value, dict) or not depth:
        return None
    if reason := first_of(value, *REASON_KEYS) or dig(value, "incomplete_details", "reason"):
        return reason
    for key in _NESTS:
        reason = reason or _reason_in(value.get(key), depth - 1)
    # LangChain keeps the status of a Responses call, which is its reason.
    return reason or dig(value, "response_metadata", "status")


def usage_in(*holders: Any) -> Usage:
    """The counts of the first holder that has any."""
    for holder in holders:
        if holder and isinstance(holder := decoded(holder), dict):
            counts = count_of(first_of(holder, *_INPUT)), count_of(first_of(holder, *_OUTPUT))
            if any(counts):
                return Usage(*counts)
    return Usage()


def cap_in(*holders: Any) -> int | None:
    for holder in holders:
        if isinstance(holder, dict) and (cap := count_of(first_of(holder, *_CAPS))):
            return cap
    return None


def request_with(parameters: Any, cap: int | None) -> Json | None:
    """The request, from a tool that keeps its settings and perhaps not its messages."""
    known = parameters if isinstance(parameters, dict) else {}
    if cap is None:
        return known or None
    # Each API looks for the cap in its own place.
    places = {"max_tokens": cap, "max_output_tokens": cap}
    return known | places | {"generationConfig": known.get("generationConfig") or {_CAPS[-1]: cap}}


def has_reason_field(copy: Any) -> bool:
    """Whether the logger kept the field for a reason, although it may be null."""
    return _HAS_REASON_KEY.search(dumps(copy)) is not None


def is_altered(reader: Reader, ending: Ending, copy: Any, cap: int | None) -> bool:
    """Whether the text by which a rule overruled the provider is a logger's work."""
    texts = [ending.text, *(call.raw_arguments for call in ending.tool_calls)]
    if any(_PLACEHOLDER.search(text[:200]) or _PLACEHOLDER.search(text[-200:]) for text in texts):
        return True
    usage, choice = ending.usage, reader.first
    may_hide_tokens = (choice.reasoning or choice.has_reasoning) and not usage.reasoning_tokens
    if fills_cap(ending, cap) or may_hide_tokens:
        return False
    tokens = (reader.visible_tokens(usage) or 0) // len(reader.choices)
    size = sum(len(text.encode(errors="replace")) for text in texts)
    if size:
        # A token is at least one byte, and about four.
        was_clipped = any(map(_looks_clipped, texts)) and size < 3 * tokens
        return was_clipped or size < 1.5 * (tokens - _MOST_FOR_EMPTY)
    if choice.reasoning or not isinstance(copy, dict):
        return False  # A logger that keeps the reasoning, or each event, keeps the text too.
    written = dumps(copy)
    if ending.cause is Cause.MALFORMED_TOOL_CALL and not ending.tool_calls:
        return b'"content"' not in written  # Servers do lose calls, but they keep this field.
    return tokens > (_MOST_FOR_EMPTY if _HAS_EMPTY_TEXT.search(written) else _MOST_FOR_NULL)


def fills_cap(ending: Ending, cap: int | None) -> bool:
    return bool(cap and (ending.usage.output_tokens or 0) >= cap)


def _looks_clipped(text: str) -> bool:
    """Loggers clip at round sizes, and many leave a mark."""
    sizes = len(text), len(text.encode(errors="replace"))
    is_round = any(size >= 100 and (size % 100 == 0 or size % 128 == 0) for size in sizes)
    return is_round or text.endswith(("...", "…")) or bool(_PLACEHOLDER.search(text[-200:]))


def hide_text(reader: Reader) -> None:
    """Takes the texts and arguments out of the evidence."""
    for choice in reader.choices.values():
        meaning = meaning_of(choice.reason or "")
        choice.text[:] = [HIDDEN_TEXT]
        choice.has_builtin_call |= bool(choice.calls or (meaning and meaning[0] is Finish.TOOL_USE))
        choice.calls.clear()
