"""The base of every dialect's composer: the server's side of an API, for the fake provider.

A composer reads one request as a conversation, and writes a whole answer to it as a body or a
stream. It extends the dialect's writer. `import lastword` loads none of them.
"""

import time
from collections.abc import Iterator, Mapping
from http import HTTPStatus
from typing import Any, ClassVar, Literal, NamedTuple

from msgspec import Struct

from lastword.dialects.base import Dialect
from lastword.dialects.request import Request
from lastword.dialects.writer import Writer
from lastword.framing import Event, Framer
from lastword.jsontext import Json, dig, loads, objects

TOKEN = 4
"""Characters."""

End = Literal[
    "stop", "stop_sequence", "tool_use", "length", "window", "content_filter", "refusal", "pause"
]


def tokens_in(text: str) -> int:
    return -(-len(text) // TOKEN)


class Part(Struct):
    """A piece of an answer. The text of a call is its arguments, as JSON."""

    kind: Literal["text", "reasoning", "refusal", "call", "server_call", "server_result"]
    text: str = ""
    name: str = ""
    id: str = ""
    signature: str = ""
    cut: bool = False

    @property
    def arguments(self) -> Any:
        """For APIs that send a value: of a cut call, the arguments that were finished."""
        end = len(self.text)
        candidate = self.text
        while end > 0:
            try:
                return loads(candidate)
            except ValueError:
                end = self.text.rfind(', "', 0, end)
                candidate = self.text[:end] + "}"
        return {}


class Output(Struct):
    """One choice."""

    parts: list[Part]
    end: End
    label: str | None = None
    """Sent in place of the dialect's word for `end`; "" for no reason at all."""
    stop_sequence: str | None = None

    def of(self, *kinds: str) -> list[Part]:
        return [part for part in self.parts if part.kind in kinds]

    def said(self, *kinds: str) -> str:
        return "".join(part.text for part in self.of(*kinds))


class Answer(Struct):
    outputs: list[Output]
    input_tokens: int
    output_tokens: int
    """With the reasoning."""
    reasoning_tokens: int


class Message(Struct):
    """One turn of a conversation, in no provider's shape."""

    role: Literal["system", "user", "assistant", "tool"]
    text: str = ""
    calls: list[str] = []
    """The ids of the calls that it makes; their names, where the API has no ids."""
    results: list[str] = []
    """The ids of the calls that it answers."""
    thoughts: list[tuple[str | None, str]] = []
    """The text, if the API sends it back, and the signature of each piece of reasoning."""
    server_calls: list[str] = []
    """The ids of the server's own calls that have no result yet."""


class Tool(NamedTuple):
    name: str
    schema: Any


class Failure(Exception):
    """An error, in the provider's words."""

    def __init__(self, status: int, message: str = "", code: str = "") -> None:
        super().__init__(message)
        self.status, self.message, self.code = status, message, code


def text_in(content: Any) -> str:
    """The visible text of a string, or of a list of parts."""
    if isinstance(content, str):
        return content
    texts = (part.get("text") for part in objects(content) if not part.get("thought"))
    return "".join(text for text in texts if isinstance(text, str))


def strings_at(items: Any, *path: str) -> list[str]:
    return [value for item in objects(items) if isinstance(value := dig(item, *path), str)]


class Composer(Writer):
    REASONS: ClassVar[Mapping[End, str]]
    """The dialect's words. An ending that it has none for gets its nearest neighbour's."""
    CODES: ClassVar[Mapping[int, str]] = {}
    """Error codes by HTTP status. Those of 400 and 500 stand for the rest."""
    COMPLAINTS: ClassVar[Mapping[str, str]] = {}
    """How this provider words the rejections in `_COMPLAINTS`; "" for one that it never makes."""
    COMPLAINT_CODES: ClassVar[Mapping[str, str]] = {}
    SCHEMA: ClassVar[tuple[tuple[str, ...], ...]] = ()
    PREVIOUS: ClassVar[str] = ""
    """The field that names a stored response to build on."""
    ID_PREFIX: ClassVar[str] = ""
    CALL_PREFIX: ClassVar[str] = "call_"
    OVERLOADED: ClassVar[int] = 503
    has_server_tools: ClassVar[bool] = False
    bare_prompt: ClassVar[bool] = False
    """The request is one string, with no turns."""

    answer: Answer
    index = 0
    """The choice being written."""

    def __init__(self, dialect: Dialect, request: Request, serial: str, query: str = "") -> None:
        super().__init__(self.ID_PREFIX + serial, request.model or "fake")
        self.dialect, self.request, self.serial, self.query = dialect, request, serial, query
        self.created = int(time.time())

    # The request

    def messages(self) -> list[Message]:
        """The conversation, with neighbouring turns of one role merged."""
        merged: list[Message] = []
        for message in map(self.message, self.request.turns):
            if not merged or (last := merged[-1]).role != message.role:
                merged.append(message)
                continue
            last.text += message.text
            last.calls += message.calls
            last.results += message.results
            last.thoughts += message.thoughts
        return merged

    def message(self, turn: Json) -> Message:
        text = text_in(turn.get("content"))
        if turn.get("role") == "assistant":
            return Message("assistant", text, strings_at(turn.get("tool_calls"), "id"))
        if self.request.is_tool_result(turn):
            return Message("tool", text, results=strings_at([turn], "tool_call_id"))
        return Message("user" if turn.get("role") == "user" else "system", text)

    def check_turns(self) -> None:
        """Raises a Failure for a rule of this API's own that the conversation breaks."""

    def tools(self) -> list[Tool]:
        """The caller's functions that the request lets the model call."""
        choice = self.request.get("tool_choice")
        functions = [tool.get("function", tool) for tool in objects(self.request.get("tools"))]
        if (dig(choice, "type") or choice) in ("none", "NONE"):
            return []
        forced = dig(choice, "function", "name") or dig(choice, "name")
        return self.offered(functions, forced, "parameters", "input_schema")

    def offered(self, functions: Any, forced: Any, *schema_keys: str) -> list[Tool]:
        return [
            Tool(name, next(filter(None, map(function.get, schema_keys)), {}))
            for function in objects(functions)
            if isinstance(name := function.get("name"), str) and forced in (None, name)
        ]

    def schema(self) -> Any:
        """The schema of the JSON that the request asks for, if it gives one."""
        return self.request.find(self.SCHEMA)

    # Errors

    def complaint(self, kind: str, **facts: object) -> Failure | None:
        """The provider's rejection of a request; None if it lets this pass."""
        wording = self.COMPLAINTS.get(kind, _COMPLAINTS[kind])
        names = {"model": self.model, "field": self.request.cap_name, "cap": self.request.cap}
        code = self.COMPLAINT_CODES.get(kind, "")
        return Failure(400, wording.format(**names, **facts), code) if wording else None

    def worded(self, failure: Failure) -> tuple[str, str]:
        """The code and the message, each the provider's usual one unless it was given."""
        status = failure.status
        code = self.CODES.get(status) or self.CODES.get(400 if 400 <= status < 500 else 500, "")
        return failure.code or code, failure.message or _PHRASES.get(status, _PHRASES[500])

    def error_body(self, failure: Failure) -> Json:
        return self.dialect.error_body(failure.status, *self.worded(failure))

    def error_headers(self, failure: Failure) -> dict[str, str]:
        return {}

    # The answer

    def framer(self) -> Framer:
        return self.dialect.framer()

    def keep_alive(self) -> bytes:
        return self.dialect.keep_alive

    def reason(self, output: Output) -> Any:
        """The label to send; None for none."""
        if output.label is not None:
            return output.label or None
        end = output.end
        while end not in self.REASONS and end in _NEIGHBOURS:
            end = _NEIGHBOURS[end]
        return self.REASONS.get(end, "pause_turn")

    def buffered(self, answer: Answer) -> Json:
        self.answer, self.usage = answer, self.usage_of(answer)
        return self.body(answer.outputs[0])

    def streamed(self, answer: Answer, size: int, mark: int | None) -> Iterator[Event | int | None]:
        """The events, each piece's count of characters, and None once `mark` tokens are out.

        Pieces have `size` characters. An event must be encoded before the next is asked for.
        """
        self.answer, self.usage = answer, self.usage_of(answer)
        writing = {
            index: self._write(output, size, None if index else mark)
            for index, output in enumerate(answer.outputs)
        }
        while writing:
            for index, steps in list(writing.items()):
                self.index = index
                step = next(steps, -1)
                yield from self.take()
                if step == -1:
                    del writing[self.index]
                else:
                    yield step
        for index, output in enumerate(answer.outputs):
            self.index = index
            self.finish(output)
            yield from self.take()

    def _write(self, output: Output, size: int, mark: int | None) -> Iterator[int | None]:
        self.start()
        self.started = True
        left = None if mark is None else min(mark, sum(tokens_in(p.text) for p in output.parts))
        if left == 0:
            left = None
            yield None
        for part in output.parts:
            self.open_part(part)
            ends = {*range(size, len(part.text), size), len(part.text)} - {0}
            marked = None
            if left is not None and left <= tokens_in(part.text):
                ends.add(marked := min(left * TOKEN, len(part.text)))
            start = 0
            for end in sorted(ends):
                self.piece(part, part.text[start:end])
                yield end - start
                if (start := end) == marked:
                    yield None
            left = None if left is None or marked else left - tokens_in(part.text)
            self.close_part(part)

    def usage_of(self, answer: Answer) -> Json:
        raise NotImplementedError

    def body(self, output: Output) -> Json:
        """The buffered response, given its first choice."""
        raise NotImplementedError

    def open_part(self, part: Part) -> None:
        """Writes what comes before a part's pieces."""

    def piece(self, part: Part, text: str) -> None:
        raise NotImplementedError

    def close_part(self, part: Part) -> None:
        """Writes what comes after a part's pieces."""

    def finish(self, output: Output) -> None:
        self.end(self.reason(output))


_NEIGHBOURS: dict[End, End] = {
    "stop_sequence": "stop",
    "tool_use": "stop",
    "window": "length",
    "refusal": "content_filter",
    "content_filter": "length",
}

_PHRASES = {status.value: status.phrase for status in HTTPStatus} | {529: "Overloaded"}

# OpenAI's words where it has any, since most servers copy them.
_COMPLAINTS = {
    "output_limit": "{field} is too large: {cap}. This model supports at most {limit} completion "
    "tokens, whereas you provided {cap}.",
    "long_prompt": "This model's maximum context length is {window} tokens. However, your "
    "messages resulted in {prompt} tokens. Please reduce the length of the messages.",
    "overflow": "",
    "prefill": "This model does not support assistant message prefill. The conversation must end "
    "with a user message.",
    "trailing_space": "",
    "signature": "Invalid `signature` in `thinking` block",
    "unanswered_call": "An assistant message with 'tool_calls' must be followed by tool messages "
    "responding to each 'tool_call_id'. The following tool_call_ids did not have response "
    "messages: {id}",
    "unknown_call": "Invalid parameter: 'tool_call_id' of '{id}' not found in 'tool_calls' of "
    "previous message.",
    "unknown_previous": "Previous response with id '{id}' not found.",
}
