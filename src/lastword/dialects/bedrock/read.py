"""Reads Converse responses and their events."""

from typing import Any

from msgspec import Struct
from msgspec.json import Decoder

from lastword.dialects.guardrails import read_trace
from lastword.dialects.problems import problem_in
from lastword.dialects.reader import CALL, FLOW, IDLE, WAIT, Call, Reader
from lastword.jsontext import Json, dig, objects

_EVENTS = ("messageStart", "contentBlockStart", "contentBlockDelta", "messageStop")


class _Piece(Struct, gc=False, forbid_unknown_fields=True):
    text: str = ""
    input: str = ""


class _Delta(Struct, gc=False, rename="camel"):
    text: str = ""
    tool_use: _Piece | None = None
    reasoning_content: _Piece | None = None


class _BlockDelta(Struct, gc=False, rename="camel"):
    delta: _Delta
    content_block_index: int | None = None


class _DeltaEvent(Struct, gc=False, rename="camel"):
    content_block_delta: _BlockDelta


_delta_event = Decoder(_DeltaEvent).decode


def is_for_caller(block: Json) -> bool:
    return "toolUse" in block and dig(block, "toolUse", "type") != "server_tool_use"


class ConverseReader(Reader):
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
        if delta.text:
            self.text.append(delta.text)
            return FLOW
        if delta.tool_use and (call := self.first.calls.get(event.content_block_index)):
            call.pieces.append(delta.tool_use.input)
            return CALL
        if delta.reasoning_content and self.first.think(delta.reasoning_content.text):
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
        body = event[name]
        index = body.get("contentBlockIndex")
        match name:
            case "contentBlockStart":
                return max(self._take_block(index, body.get("start") or {}), WAIT)
            case "contentBlockDelta":
                return self._take_block(index, body["delta"])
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
        if (use := block.get("toolUse")) is not None:
            if "name" in use and is_for_caller(block):
                choice.calls[index] = Call(use.get("toolUseId"), use["name"])
            if call := choice.calls.get(index):
                call.add(use.get("input"))
                return CALL
            self._server_call = index
            if "name" in use:
                choice.use_hosted_tool(use["name"])
        if (reasoning := block.get("reasoningContent")) is not None:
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
