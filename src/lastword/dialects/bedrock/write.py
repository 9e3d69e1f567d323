"""Writes Converse events, and edits buffered responses."""

from lastword.dialects.bedrock.read import is_for_caller
from lastword.dialects.body import PartsEditor
from lastword.dialects.writer import BlockType, BlockWriter, Place
from lastword.ending import ToolCall
from lastword.jsontext import Json, dig


def error_body(status: int, code: str, message: str) -> Json:
    return {"message": message, "type": code}


class ConverseWriter(BlockWriter):
    CUT = "max_tokens"
    FILTERED = "content_filtered"
    USAGE_IN_EVENT = ("metadata", "usage")
    implicit_starts = True
    writes_calls = True

    def locate(self, event: Json) -> Place | None:
        name, body = next(iter(event.items()), ("", None))
        index = dig(body, "contentBlockIndex")
        if name == "contentBlockDelta":
            text, reasoning = dig(body, "delta", "text"), dig(body, "delta", "reasoningContent")
            kind: BlockType = "text" if text is not None else "thinking" if reasoning else "other"
            signs = reasoning is not None and dig(reasoning, "text") is None
            return Place(index, "delta", kind, text or "", signs)
        if name == "contentBlockStart":
            return Place(index, "start", "other" if dig(body, "start") else "text")
        return Place(index, "stop") if name == "contentBlockStop" else None

    def renumber(self, event: Json, index: int) -> None:
        next(iter(event.values()))["contentBlockIndex"] = index

    def carry_outside(self, event: Json) -> None:
        if "messageStart" in event and self.continuing:
            return
        if "messageStop" in event:
            self.close_dangling()
        self.emit(event)

    def start(self) -> None:
        self.emit({"messageStart": {"role": "assistant"}})

    def delta(self, index: int, delta: Json) -> None:
        self.emit({"contentBlockDelta": {"contentBlockIndex": index, "delta": delta}})

    def text_delta(self, index: int, text: str) -> None:
        self.delta(index, {"text": text})

    def _call(self, position: int, call: ToolCall) -> None:
        index, start = self.new_block(), {"toolUse": {"toolUseId": call.id, "name": call.name}}
        self.emit({"contentBlockStart": {"contentBlockIndex": index, "start": start}})
        self.delta(index, {"toolUse": {"input": call.raw_arguments}})

    def stop_block(self, index: int) -> None:
        self.emit({"contentBlockStop": {"contentBlockIndex": index}})

    def _end(self, reason: str) -> None:
        self.emit({"messageStop": {"stopReason": reason}})
        if self.usage:
            self.emit({"metadata": {"usage": self.usage, "metrics": {"latencyMs": 0}}})

    def error(self, body: Json) -> None:
        self.emit({"error": body})


class ConverseEditor(PartsEditor):
    PARTS = ("output", "message", "content")
    REASON = ("stopReason",)

    def is_call(self, part: Json) -> bool:
        return is_for_caller(part)

    def call_entry(self, call: ToolCall) -> Json:
        return {"toolUse": {"toolUseId": call.id, "name": call.name, "input": call.arguments}}

    def text_part(self, text: str) -> Json:
        return {"text": text}
