"""Reads Converse responses and their events."""

from typing import Any

from msgspec import Raw
from msgspec.json import Decoder

from lastword.dialects.guardrails import read_trace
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
from lastword.jsontext import Json, dig, objects

_EVENTS = ("messageStart", "contentBlockStart", "contentBlockDelta", "messageStop")


class _Thought(Plain):
    """More reasoning."""

    text: str


class _Input(Plain):
    """More of a call's arguments."""

    input: str


class _Delta(Plain, rename="camel"):
    """Text, reasoning or arguments."""

    text: str | None = None
    tool_use: _Input | None = None
    reasoning_content: _Thought | None = None


class _BlockDelta(Plain, rename="camel"):
    """A delta and its block. `p` is padding."""

    delta: _Delta
    content_block_index: int | None = None
    p: Raw = IGNORED


class _DeltaEvent(Plain, rename="camel"):
    """An event that adds to a block."""

    content_block_delta: _BlockDelta


_delta_event = Decoder(_DeltaEvent).decode


def is_for_caller(block: Json) -> bool:
    return "toolUse" in block and dig(block, "toolUse", "type") != "server_tool_use"


class ConverseReader(Reader):
    """Owns the blocks of a Converse message, and what its guardrail's trace shows."""

    dialect = "bedrock"
    INPUT_TOKENS = ("inputTokens",)
    OUTPUT_TOKENS = ("outputTokens",)
    CACHED_TOKENS = ("cacheReadInputTokens",)
    CACHE_WRITE_TOKENS = ("cacheWriteInputTokens",)
    cache_is_extra = True

    _text_before_block: int = 0
    _server_call: Any = ()

    @staticmethod
    def recognizes(event: Json) -> bool:
        if "stopReason" in event or isinstance(dig(event, "output", "message"), dict):
            return True
        return any(isinstance(event.get(key), dict) for key in _EVENTS)

    def read_delta(self, payload: bytes) -> int | None:
        try:
            event = _delta_event(payload).content_block_delta
        except (ValueError, RecursionError):
            return None
        delta = event.delta
        text, use, thought = delta.text, delta.tool_use, delta.reasoning_content
        if text and not (use or thought):
            self.text.append(text)
            return FLOW
        if use and (call := self.first.calls.get(event.content_block_index)):
            call.pieces.append(use.input)
            return CALL
        if thought and not (text or use) and self.first.think(thought.text):
            self.first.has_reasoning = True
            return FLOW
        return None

    def _take(self, event: Json) -> int:
        choice = self.first
        if "output" in event or "stopReason" in event:
            for position, block in enumerate(objects(dig(event, "output", "message", "content"))):
                self._take_block(position, block)
            choice.end(event.get("stopReason"))
            self._take_metadata(event)
            return WAIT
        name = next(iter(event), "")
        if not isinstance(body := event.get(name), dict):
            return IDLE
        index = as_key(body.get("contentBlockIndex"))
        match name:
            case "contentBlockStart":
                return max(self._take_block(index, as_object(body.get("start"))), WAIT)
            case "contentBlockDelta":
                return self._take_block(index, as_object(body.get("delta")))
            case "contentBlockStop":
                # Text stays open for a continuation, and a server's call goes out with its result.
                waits = len(choice.text) > self._text_before_block or index == self._server_call
                self._text_before_block = len(choice.text)
                return CALL if index in choice.calls else WAIT if waits else FLOW
            case "messageStop":
                choice.end(body.get("stopReason"))
            case "metadata":
                self.closed = True
                self._take_metadata(body)
            case _ if name.endswith("Exception"):
                return self.fail(problem_in({**body, "type": name}))
            case _ if name != "messageStart":
                return IDLE
        return WAIT

    def _take_block(self, index: Any, block: Json) -> int:
        """Reads a whole block, or the start or a delta of one: they share their keys."""
        choice = self.first
        if len(block) == 1 and choice.say(block.get("text")):
            return FLOW
        if isinstance(use := block.get("toolUse"), dict):
            if "name" in use and is_for_caller(block):
                choice.calls[index] = Call(use.get("toolUseId"), use["name"])
            if call := choice.calls.get(index):
                call.add(use.get("input"))
                return CALL
            self._server_call = index
            if "name" in use:
                choice.use_hosted_tool(use["name"])
        if isinstance(reasoning := block.get("reasoningContent"), dict):
            choice.has_reasoning = True
            choice.think(reasoning.get("text") or dig(reasoning, "reasoningText", "text"))
            return FLOW
        for cited in objects(dig(block, "citationsContent", "content")):
            choice.say(cited.get("text"))
        if "toolUse" in block or "toolResult" in block:
            choice.has_server_tools = True
        elif any(key in block for key in ("image", "audio", "video")):
            choice.has_media = True
        return FLOW if choice.say(block.get("text")) else WAIT

    def _take_metadata(self, metadata: Json) -> None:
        self.note_usage(metadata.get("usage"))
        if "trace" in metadata and dig(metadata, "trace", "guardrail"):
            self.only_masked, self.prompt_blocked, categories = read_trace(metadata["trace"])
            self.first.categorize(*categories)
