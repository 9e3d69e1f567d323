"""Writes chat completion chunks, and edits buffered completions."""

from collections.abc import Sequence
from typing import ClassVar

from lastword.dialects.body import Editor, put
from lastword.dialects.writer import Writer
from lastword.ending import ToolCall
from lastword.framing import DONE
from lastword.jsontext import Json, dig, objects

KEEP_ALIVE = b": keep-alive\n\n"

_MESSAGE = ("choices", 0, "message")


def error_body(status: int, code: str, message: str) -> Json:
    return {"error": {"message": message, "type": code, "param": None, "code": code}}


def function_call(call: ToolCall, arguments: str) -> Json:
    function = {"name": call.name, "arguments": arguments}
    return {"id": call.id, "type": "function", "function": function}


class ChatWriter(Writer):
    CUT = "length"
    FILTERED = "content_filter"
    writes_calls = True
    OBJECT: ClassVar[str] = "chat.completion.chunk"

    created = 0
    _identified = False
    _has_one_function = False
    """The request has the older `functions`, and not `tools`."""

    def sent(self, event: Json) -> None:
        super().sent(event)
        if not self._identified and event.get("id"):
            self._identified = True
            self.id, self.created = event["id"], event.get("created", 0)
            self.model = event.get("model", self.model)

    def carry(self, event: Json, *, with_text: bool = True) -> None:
        if self._identified and event.get("id"):
            event.update(id=self.id, created=self.created)
        for choice in objects(event.get("choices")):
            if not with_text:
                self.drop_text(choice)
            if self.continuing and isinstance(delta := choice.get("delta"), dict):
                delta.pop("role", None)
                delta.pop("annotations", None)  # Their offsets count from this attempt's start.
                choice.pop("message", None)
        self.emit(event)

    def drop_text(self, choice: Json) -> None:
        if dig(choice, "delta", "content"):
            choice["delta"]["content"] = ""

    def chunk(self, choices: list[Json], **more: Json) -> None:
        head = {"id": self.id, "object": self.OBJECT, "created": self.created, "model": self.model}
        self.emit({**head, "choices": choices, **more})

    def choice(self, text: str | None, reason: str | None = None) -> Json:
        delta = {} if text is None else {"content": text}
        return {"index": 0, "delta": delta, "logprobs": None, "finish_reason": reason}

    def start(self) -> None:
        self.chunk([{**self.choice(""), "delta": {"role": "assistant", "content": ""}}])

    def _text(self, text: str) -> None:
        self.chunk([self.choice(text)])

    def end_with_calls(self, calls: Sequence[ToolCall], reason: str, reply_id: str) -> None:
        self._has_one_function = reason == "function_call"
        super().end_with_calls(calls, reason, reply_id)

    def _call(self, position: int, call: ToolCall) -> None:
        entry = function_call(call, call.raw_arguments)
        delta: Json = {"tool_calls": [{"index": position, **entry}]}
        if self._has_one_function:
            delta = {"function_call": entry["function"]}
        self.chunk([{**self.choice(None), "delta": delta}])

    def _end(self, reason: str) -> None:
        self.chunk([self.choice(None, reason)], **({"usage": self.usage} if self.usage else {}))
        self.emit(DONE)


class ChatEditor(Editor):
    TEXT = (*_MESSAGE, "content")
    REASON = ("choices", 0, "finish_reason")
    CALLS = ((*_MESSAGE, "tool_calls"), (*_MESSAGE, "function_call"))
    CHOICES = "choices"

    def call_entry(self, call: ToolCall) -> Json:
        return function_call(call, call.raw_arguments)

    def add_calls(self, body: Json, calls: Sequence[ToolCall]) -> None:
        if dig(body, *self.REASON) != "function_call":
            return super().add_calls(body, calls)
        put(body, self.CALLS[1], self.call_entry(calls[0])["function"])

    def append_text(self, body: Json, text: str) -> None:
        content = dig(body, *self.TEXT)
        if isinstance(content, list):  # Mistral's reasoning models.
            content.append({"type": "text", "text": text})
        else:
            put(body, self.TEXT, (content if isinstance(content, str) else "") + text)

    def merge(self, earlier: Json, later: Json, added: str | None) -> None:
        super().merge(earlier, later, added)
        dig(later, *_MESSAGE).pop("annotations", None)
        for key in ("reasoning", "reasoning_content", "reasoning_details", "annotations"):
            if kept := dig(earlier, *_MESSAGE, key):
                put(later, (*_MESSAGE, key), kept)
