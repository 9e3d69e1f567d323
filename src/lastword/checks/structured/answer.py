"""Finds the one payload of a whole answer: its text, or the arguments of its only call."""

import json
import re
from typing import Any

import msgspec

from lastword.checks.inputs import Examination
from lastword.checks.structured.repeated_keys import with_repeated_keys
from lastword.diagnosis.evidence import Evidence
from lastword.dialects.reader import Call, Choice, Reader
from lastword.ending import Ending, ToolCall
from lastword.jsontext import parses
from lastword.modeltext import after_thinking
from lastword.validation.faults import Fault
from lastword.validation.strict_json import require_size, too_deep

_FENCE = re.compile(r"(`{3,}+|~{3,}+)[ \t]*+(?:[A-Za-z][\w+-]*+[ \t]*+\r?\n|(?i:json)\b)?")
# A caller's dict may hold what no wire does, such as a Decimal from a database.
_write = json.JSONEncoder(
    ensure_ascii=False, separators=(",", ":"), default=msgspec.to_builtins
).encode


class Answer(Examination):
    """An examination that keeps what an `Ending` leaves out."""

    _reader: Reader
    _body: bytes | bytearray | memoryview | str | None = None

    def _read(self, response: Any) -> Reader:
        if isinstance(response, bytes | bytearray | memoryview | str):
            self._body = response
        self._reader = super()._read(response)
        return self._reader

    def payload(self, ending: Ending) -> str:
        """Of the first choice, as with `unwrap`."""
        choices = [choice for _, choice in sorted(self._reader.choices.items())]
        # Choices may be numbered from 1, and then the reader's first one is blank.
        choice = choices[-(len(ending.choices) or 1)]
        text = after_thinking(ending.text.lstrip().removeprefix("\ufeff"))
        if choice.has_media:
            raise Fault("media", "the answer has an image, audio or a file in it")
        if len(ending.tool_calls) + choice.has_builtin_call > 1:
            raise Fault("several_calls", "the answer has more than one tool call")
        if ending.tool_calls or choice.has_builtin_call:
            if text.strip():
                raise Fault("text_beside_call", "the answer has both text and a tool call")
            if ending.tool_calls:
                (call,) = choice.calls.values()
                return self._arguments(ending.tool_calls[0], call)
        if not text.strip():
            raise Fault("no_output", "the answer has neither text nor a function call")
        require_size(len(text))
        _require_unicode(text, choice.text)
        return self._closed(text, choice, ending)

    def _arguments(self, whole: ToolCall, call: Call) -> str:
        raw = whole.raw_arguments
        require_size(len(raw))
        if call.free_text or "".join(call.pieces).strip() not in ("", "null"):
            _require_unicode(raw, call.pieces)
            return raw
        # Sent as an object. Written out again so that NaN and repeated keys are still there.
        try:
            arguments = with_repeated_keys(whole.arguments, self._body)
            raw = _write(arguments)
        except RecursionError:
            raise too_deep() from None
        _require_unicode(raw, [raw])
        return raw

    def _closed(self, text: str, choice: Choice, ending: Ending) -> str:
        """The text out of its fence, with the caller's own stop string back if that closes it."""
        bare = _unfenced(text)
        request = self._read_request(self._reader)
        stops = Evidence(self._reader, choice, request, {}, ending.usage, text).possible_stops()
        if not stops or parses(bare):
            return bare
        closed = {whole for stop in stops if parses(whole := _unfenced(text + stop))}
        return closed.pop() if len(closed) == 1 else bare


def _unfenced(text: str) -> str:
    text = text.strip()
    if (opening := _FENCE.match(text)) and text.endswith(opening[1], opening.end()):
        return text[opening.end() :].rstrip(opening[1][0]).strip()
    return text


def _require_unicode(text: str, pieces: list[str]) -> None:
    """Looks at the pieces, since joining them has turned half a pair into U+FFFD."""
    if text.isascii():
        return
    try:
        "".join(pieces).encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeError:
        raise Fault("invalid_json", "the output has half of a surrogate pair") from None
