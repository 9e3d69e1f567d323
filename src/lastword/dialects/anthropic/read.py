"""Reads messages and their events."""

from typing import TYPE_CHECKING, Any, Literal

from msgspec import Raw, Struct, field
from msgspec.json import Decoder

from lastword.dialects.guardrails import note_guardrail
from lastword.dialects.problems import own_problem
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
from lastword.jsontext import Json, dig, loads, objects

if TYPE_CHECKING:
    from lastword.dialects.request import Request

_EVENTS = (
    "message_start",
    "content_block_start",
    "content_block_delta",
    "content_block_stop",
    "message_delta",
    "message_stop",
)
_THINKING = ("thinking", "redacted_thinking")
_NO_OUTPUT = ("fallback", "mcp_tool_listing")
_BEGAN_AGAIN = "A second message began in the middle of the first, so the text is doubled."


def is_server_call(block: Json) -> bool:
    return block.get("type") in ("server_tool_use", "mcp_tool_use")


def _with_text_as_delta(start: Json, block: Json) -> list[Json]:
    """The SDK's `text_stream` leaves out text that comes with its block's start."""
    delta = {"type": "text_delta", "text": block["text"]}
    return [
        start | {"content_block": block | {"text": ""}},
        {"type": "content_block_delta", "index": start.get("index"), "delta": delta},
    ]


class _Delta(Plain):
    """Text, thinking or arguments."""

    type: Raw = IGNORED
    text: str | None = None
    thinking: str | None = None
    partial_json: str | None = None


class _DeltaEvent(Plain):
    """An event that adds to a block."""

    type: Literal["content_block_delta"]
    index: int
    delta: _Delta


_delta_event = Decoder(_DeltaEvent).decode


class _Block(Struct):
    """A block as it began, and where its pieces are in the choice's lists."""

    start: Json
    text_from: int
    reasoning_from: int
    input: Call


class MessagesReader(Reader):
    """Owns a message's blocks, which a paused turn has to send back as they came."""

    dialect = "anthropic"
    INPUT_TOKENS = ("input_tokens",)
    OUTPUT_TOKENS = ("output_tokens",)
    CACHED_TOKENS = ("cache_read_input_tokens",)
    CACHE_WRITE_TOKENS = ("cache_creation_input_tokens",)
    cache_is_extra = True
    REASONING_TOKENS = ("output_tokens_details", "thinking_tokens")

    container: Any = None
    resumption: Any = None
    _is_for_sdk: bool = False
    _blocks: dict[Any, _Block] = field(default_factory=dict)
    _renumbered: dict[Any, int] = field(default_factory=dict)
    """For each index that a server has used twice, the one that its latest block has instead."""
    _call_ids: set[Any] = field(default_factory=set)

    @staticmethod
    def recognizes(event: Json) -> bool:
        if event.get("type") == "message" or isinstance(event.get("content"), list):
            return "stop_reason" in event or (event.get("type") == "message" and "usage" in event)
        return event.get("type") in _EVENTS

    def note_request(self, request: "Request") -> None:
        self._is_for_sdk = self.mends and request.stream and request.reads_only_events

    def read_delta(self, payload: bytes) -> int | None:
        try:
            event = _delta_event(payload)
        except (ValueError, RecursionError):
            return None
        delta = event.delta
        if delta.text:
            self.text.append(delta.text)
            return FLOW
        if delta.thinking:
            self.first.reasoning.append(delta.thinking)
            return FLOW
        call = None if self._renumbered else self.first.calls.get(event.index)
        if delta.partial_json and call:
            call.pieces.append(delta.partial_json)
            return CALL
        return None

    def _take(self, event: Json) -> int:
        kind = event.get("type")
        if kind == "message" or kind is None:
            self._take_message(event)
            note_guardrail(self, event)
            return WAIT
        index = self._index_of(event)
        match kind:
            case "content_block_delta":
                return self._take_delta(index, as_object(event.get("delta")))
            case "content_block_start":
                block = as_object(event.get("content_block"))
                if self._is_for_sdk and block.get("type") == "text" and block.get("text"):
                    self.mended = _with_text_as_delta(event, block)
                return self._take_block(index, block)
            case "content_block_stop":
                if call := self.first.calls.get(index):
                    call.unfinished = bool(event.get("incomplete"))
                    return CALL
                return WAIT if self._waits_for_more(index) else FLOW
            case "message_start":
                if self.first.content and self.first.reason is None:
                    return self.fail(own_problem(_BEGAN_AGAIN, transient=False))
                self.first.reopened_at = len(self.text)
                self._take_message(as_object(event.get("message")))
                # Its count of output is a placeholder, which a cut stream must not report.
                self.usage = {k: v for k, v in (self.usage or {}).items() if k != "output_tokens"}
            case "message_delta":
                self._take_ending(as_object(event.get("delta")), event.get("usage"))
            case "message_stop":
                self.closed = True
                note_guardrail(self, event)
            case _:
                return IDLE
        return WAIT

    def _index_of(self, event: Json) -> Any:
        """Some bridges give a call the index of an earlier block, into which the SDK merges it."""
        index = as_key(event.get("index"))
        if event.get("type") == "content_block_start" and index in self._blocks:
            is_call = dig(event, "content_block", "type") == "tool_use"
            is_repeat = dig(event, "content_block", "id") == self._blocks[index].input.id
            if is_call and not is_repeat and self.first.reason is None:
                self._renumbered[index] = len(self._blocks)
        if index is None or index not in self._renumbered:
            return index
        if self.mends:
            self.mended = [event | {"index": self._renumbered[index]}]
        return self._renumbered[index]

    def _waits_for_more(self, index: Any) -> bool:
        """Text stays open for a continuation, and a server's call goes out with its result.

        The result of a paused turn's call waits too, since a resend would bring it again.
        """
        start = self._blocks[index].start if index in self._blocks else {"type": "text"}
        if answered := as_key(start.get("tool_use_id")):
            return answered not in self._call_ids
        return start.get("type") == "text" or is_server_call(start)

    def _take_message(self, message: Json) -> None:
        self.id, self.model = message.get("id"), message.get("model")
        blocks = objects(message.get("content"))
        if "incomplete_content" in message:
            blocks += objects(message["incomplete_content"])
        for position, block in enumerate(blocks):
            self._take_block(("given", position), block)
        self._take_ending(message, message.get("usage"))

    def _take_ending(self, ending: Json, usage: Any) -> None:
        choice = self.first
        choice.end(ending.get("stop_reason"))
        if isinstance(matched := ending.get("stop_sequence"), str):
            choice.stop_sequence = matched
        if (details := ending.get("stop_details")) and isinstance(details, dict):
            choice.categorize(details.get("category"))
            if choice.reason == "refusal":
                choice.refuse(details.get("explanation"))
            self.resumption = details.get("resumption")
        if container := ending.get("container"):
            self.container = dig(container, "id") or self.container
        if self.usage and isinstance(usage, dict):
            usage = self.usage | {key: value for key, value in usage.items() if value is not None}
        if self.note_usage(usage) and "iterations" in usage:
            self.counts_steps |= len(objects(usage["iterations"])) > 1

    def _take_block(self, index: Any, start: Json) -> int:
        choice, kind = self.first, start.get("type")
        call = Call(start.get("id"), start.get("name"), parsed=start.get("input"))
        self._blocks[index] = _Block(start, len(choice.text), len(choice.reasoning), call)
        if kind == "text":
            return FLOW if choice.say(start.get("text")) else WAIT
        if kind == "tool_use":
            choice.calls[index] = call
            return CALL
        if kind in _THINKING:
            choice.has_reasoning = True
            choice.think(start.get("thinking"))
        elif kind and kind not in _NO_OUTPUT:
            choice.use_hosted_tool(call.name if kind == "server_tool_use" else kind)
            self._call_ids.add(as_key(call.id))
        return WAIT

    def _take_delta(self, index: Any, delta: Json) -> int:
        if self.first.say(delta.get("text")) or self.first.think(delta.get("thinking")):
            return FLOW
        if (block := self._blocks.get(index)) is None:
            return IDLE
        if "partial_json" in delta:
            block.input.add(delta["partial_json"])
        elif "signature" in delta:
            block.start["signature"] = delta["signature"]
            return FLOW
        elif "citation" in delta:
            if not isinstance(block.start.get("citations"), list):
                block.start["citations"] = []
            block.start["citations"].append(delta["citation"])
        elif "content" in delta:  # A compaction summary.
            block.start |= {key: value for key, value in delta.items() if key != "type"}
        return CALL if index in self.first.calls else WAIT

    def results_of(self, ids: list[Any]) -> list[Json]:
        """The blocks that answer these calls of the server's own tools."""
        starts = (block.start for block in self._blocks.values())
        return [dict(start) for start in starts if start.get("tool_use_id") in ids]

    def content(self) -> list[Json]:
        """The message's blocks, as a buffered response would have them."""
        choice, blocks, content = self.first, list(self._blocks.values()), []
        for block, following in zip(blocks, [*blocks[1:], None], strict=False):
            whole = dict(block.start)
            if whole.get("type") == "text":
                whole["text"] = "".join(
                    choice.text[block.text_from : following.text_from if following else None]
                )
            elif whole.get("type") == "thinking":
                until = following.reasoning_from if following else None
                whole["thinking"] = "".join(choice.reasoning[block.reasoning_from : until])
            elif arguments := "".join(block.input.pieces):
                whole["input"] = loads(arguments)
            if whole.get("text") != "":
                content.append(whole)
        return content
