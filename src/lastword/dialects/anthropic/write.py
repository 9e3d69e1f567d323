"""Writes message events, and edits buffered messages."""

from itertools import chain

from lastword.dialects.anthropic.read import is_server_call
from lastword.dialects.body import PartsEditor
from lastword.dialects.writer import BlockType, BlockWriter, Place
from lastword.ending import ToolCall
from lastword.framing import Event
from lastword.jsontext import Json, dig

_TYPES: dict[object, BlockType] = {
    "text": "text",
    "thinking": "thinking",
    "redacted_thinking": "thinking",
}
_SERVER_BLOCKS = ("_tool_use", "_tool_result")


def error_body(status: int, code: str, message: str) -> Json:
    return {"type": "error", "error": {"type": code, "message": message}}


def _tool_use(call: ToolCall) -> Json:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}


class MessagesWriter(BlockWriter):
    CUT = "max_tokens"
    FILTERED = "refusal"
    writes_calls = True

    def __init__(self, id: str = "", model: str = "") -> None:
        super().__init__(id, model)
        self._skipped: dict[object, list[Json]] = {}
        """The server's calls and results from before the seam, which later text may cite."""

    def sent(self, event: Json) -> None:
        super().sent(event)
        if dig(event, "delta", "citation") and event.get("index") in self.open:
            self.cited.add(event["index"])

    def resume(self, shown: str) -> None:
        super().resume(shown)
        self._skipped = {}

    def skip(self, event: Json) -> None:
        index, kind = event.get("index"), str(dig(event, "content_block", "type"))
        if index in self._skipped or kind.endswith(_SERVER_BLOCKS):
            self._skipped.setdefault(index, []).append(event)

    def carry(self, event: Json, *, with_text: bool = True) -> None:
        if event.get("type") == "content_block_start":
            skipped, self._skipped = self._skipped, {}
            for earlier in chain.from_iterable(skipped.values()):
                super().carry(earlier)
        super().carry(event, with_text=with_text)

    def locate(self, event: Json) -> Place | None:
        index = event.get("index")
        match event.get("type"):
            case "content_block_start":
                block = event.get("content_block")
                kind = _TYPES.get(str(dig(block, "type")), "other")
                signed = dig(block, "signature") or dig(block, "data")
                return Place(index, "start", kind, signs=bool(signed))
            case "content_block_delta":
                text = dig(event, "delta", "text") or ""
                signs = dig(event, "delta", "type") == "signature_delta"
                return Place(index, "delta", "text" if text else "other", text, signs)
            case "content_block_stop":
                return Place(index, "stop")
        return None

    def carry_outside(self, event: Json) -> None:
        if event.get("type") == "message_start" and self.continuing:
            return
        if event.get("type") == "message_delta":
            self.close_dangling()
        self.emit(event)

    def start(self) -> None:
        usage = {"input_tokens": dig(self.usage, "input_tokens") or 0, "output_tokens": 1}
        message: Json = {
            "id": self.id,
            "type": "message",
            "role": "assistant",
            "model": self.model,
            "content": [],
            "stop_reason": None,
            "stop_sequence": None,
            "usage": usage,
        }
        self.emit({"type": "message_start", "message": message})

    def start_block(self, index: int, block: Json) -> None:
        self.emit({"type": "content_block_start", "index": index, "content_block": block})

    def delta(self, index: int, delta: Json) -> None:
        self.emit({"type": "content_block_delta", "index": index, "delta": delta})

    def start_text(self, index: int) -> None:
        self.start_block(index, {"type": "text", "text": ""})

    def text_delta(self, index: int, text: str) -> None:
        self.delta(index, {"type": "text_delta", "text": text})

    def _call(self, position: int, call: ToolCall) -> None:
        self.start_block(index := self.new_block(), {**_tool_use(call), "input": {}})
        self.delta(index, {"type": "input_json_delta", "partial_json": call.raw_arguments})

    def stop_block(self, index: int) -> None:
        self.emit({"type": "content_block_stop", "index": index})

    def is_closing(self, event: Event) -> bool:
        return event == {"type": "message_stop"}

    def _end(self, reason: str) -> None:
        delta = {"stop_reason": reason, "stop_sequence": None}
        usage = {"output_tokens": 0, **(self.usage or {})}
        self.emit({"type": "message_delta", "delta": delta, "usage": usage})
        self.emit({"type": "message_stop"})


class MessagesEditor(PartsEditor):
    PARTS = ("content",)
    REASON = ("stop_reason",)

    def is_call(self, part: Json) -> bool:
        return part.get("type") == "tool_use"

    def call_entry(self, call: ToolCall) -> Json:
        return _tool_use(call)

    def text_holder(self, part: Json) -> Json | None:
        return None if part.get("citations") else super().text_holder(part)

    def drop_unanswered(self, body: Json) -> None:
        parts = self.parts(body)
        body["content"] = [part for part in parts if not _awaits_result(part, parts)]

    def after_seam(self, parts: list[Json]) -> list[Json]:
        # The result of a server's call that is still open comes in the next turn, and needs it.
        return [part for part in parts if self.is_call(part) or _awaits_result(part, parts)]


def _awaits_result(part: Json, parts: list[Json]) -> bool:
    return is_server_call(part) and all(p.get("tool_use_id") != part.get("id") for p in parts)
