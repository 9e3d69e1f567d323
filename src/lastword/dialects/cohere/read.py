"""Reads Cohere chat responses and their events, of either version."""

from typing import Any, Literal

from msgspec import Raw
from msgspec.json import Decoder

from lastword.dialects.problems import problem_in
from lastword.dialects.reader import (
    CALL,
    FLOW,
    IDLE,
    IGNORED,
    WAIT,
    Call,
    Plain,
    Reader,
    as_key,
    as_object,
)
from lastword.ending import Usage
from lastword.jsontext import Json, dig, objects

_EVENTS = ("message-start", "content-start", "content-delta", "tool-call-start", "message-end")
_V1_EVENTS = ("stream-start", "text-generation", "stream-end")


class _Content(Plain):
    """More text."""

    text: str


class _Message(Plain):
    """A message with only text."""

    content: _Content


class _Delta(Plain):
    """A delta with only a message."""

    message: _Message


class _TextEvent(Plain):
    """An event that adds text."""

    type: Literal["content-delta"]
    delta: _Delta
    index: Raw = IGNORED


_text_event = Decoder(_TextEvent).decode


class CohereReader(Reader):
    """Owns the answer of a Cohere chat."""

    dialect = "cohere"
    INPUT_TOKENS = ("billed_units", "input_tokens")
    CACHED_TOKENS = ("cached_tokens",)
    OUTPUT_TOKENS = ("billed_units", "output_tokens")

    _in_text: bool = True

    @staticmethod
    def recognizes(event: Json) -> bool:
        if event.get("type") in _EVENTS or event.get("event_type") in _V1_EVENTS:
            return True
        if "generation_id" in event and "text" in event:
            return True
        is_answer = dig(event, "message", "role") == "assistant" and "done" not in event
        return is_answer and ("finish_reason" in event or "usage" in event)

    def read_delta(self, payload: bytes) -> int | None:
        try:
            text = _text_event(payload).delta.message.content.text
        except (ValueError, RecursionError):
            return None
        self._in_text = True
        return FLOW if self.first.say(text) else None

    def tokens(self) -> Usage:
        billed = super().tokens()
        kinds = ("input_tokens", "output_tokens", "reasoning_tokens")
        prompt, output, reasoning = (self.count("tokens", kind) for kind in kinds)
        used = Usage(prompt, output, reasoning, billed.cached_tokens)
        return billed if used.output_tokens is None else used

    def _take(self, event: Json) -> int:
        if "event_type" in event or "generation_id" in event:
            return self._take_v1(event)
        choice, index = self.first, as_key(event.get("index"))
        message = as_object(dig(event, "delta", "message"))
        match event.get("type"):
            case "content-start" | "content-delta":
                content = as_object(message.get("content"))
                self._in_text = content.get("thinking") is None
                return FLOW if self._take_content(content) else WAIT
            case "content-end":
                return WAIT if self._in_text else FLOW
            case "tool-plan-delta":
                choice.think(message.get("tool_plan"))
                return FLOW
            case "tool-call-start" | "tool-call-delta":
                self._take_call(index, as_object(message.get("tool_calls")))
                return CALL
            case "tool-call-end":
                return CALL
            case "message-start":
                self.id = event.get("id")
            case "message-end":
                self._take_ending(as_object(event.get("delta")))
            case "citation-start" | "citation-end":
                pass
            case None if isinstance(event.get("message"), dict):
                self._take_answer(event)
            case _:
                return IDLE
        return WAIT

    def _take_answer(self, answer: Json) -> None:
        self.id, message = answer.get("id"), answer["message"]
        for content in objects(message.get("content")):
            self._take_content(content)
        self.first.think(message.get("tool_plan"))
        for position, call in enumerate(objects(message.get("tool_calls"))):
            self._take_call(position, call)
        self._take_ending(answer)

    def _take_content(self, content: Json) -> bool:
        return self.first.say(content.get("text")) or self.first.think(content.get("thinking"))

    def _take_call(self, index: Any, entry: Json) -> None:
        call = self.first.calls.setdefault(index, Call(entry.get("id")))
        call.name = call.name or dig(entry, "function", "name")
        call.add(dig(entry, "function", "arguments"))

    def _take_ending(self, ending: Json) -> None:
        self.closed = True
        self.first.end(ending.get("finish_reason"))
        self.note_usage(ending.get("usage") or ending.get("meta"))
        if ending.get("error"):
            self.fail(problem_in(ending))

    def _take_v1(self, event: Json) -> int:
        choice, kind = self.first, event.get("event_type")
        self.id = self.id or event.get("generation_id")
        if kind == "text-generation":
            return FLOW if choice.say(event.get("text")) else WAIT
        if kind in ("stream-end", None):
            answer = as_object(event.get("response")) or event
            if not choice.text:
                choice.say(answer.get("text"))
            choice.calls |= _v1_calls(answer)
            # With `search_queries_only` the queries are the answer, and nothing is looked up.
            has_queries = "search_queries" in answer or "is_search_required" in answer
            self.may_be_empty = has_queries and not answer.get("documents")
            self._take_ending({**answer, **event})
        elif str(kind).startswith("tool-calls"):
            choice.calls |= _v1_calls(event)
            return CALL
        return WAIT


def _v1_calls(holder: Json) -> dict[int, Call]:
    return {
        position: Call(None, call.get("name"), parsed=call.get("parameters") or {})
        for position, call in enumerate(objects(holder.get("tool_calls")))
    }
