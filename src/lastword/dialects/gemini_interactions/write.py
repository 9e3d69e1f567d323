"""Writes interaction events, and edits buffered interactions."""

from collections.abc import Sequence

from lastword.dialects.body import PartsEditor
from lastword.dialects.gemini_interactions.read import RUNNING
from lastword.dialects.writer import BlockType, BlockWriter, Place
from lastword.ending import ToolCall
from lastword.framing import DONE
from lastword.jsontext import Json, dig, objects

_TYPES: dict[str, BlockType] = {"model_output": "text", "thought": "thinking"}


def error_body(status: int, code: str, message: str) -> Json:
    return {"error": {"code": code, "message": message}}


def _function_call(call: ToolCall) -> Json:
    return {"type": "function_call", "id": call.id, "name": call.name, "arguments": call.arguments}


class InteractionsWriter(BlockWriter):
    CUT = "incomplete"
    FILTERED = "failed"
    USAGE_IN_EVENT = ("interaction", "usage")
    reason_is_last = True
    writes_calls = True

    def locate(self, event: Json) -> Place | None:
        index = event.get("index")
        match event.get("event_type"):
            case "step.start":
                kind = _TYPES.get(str(dig(event, "step", "type")), "other")
                return Place(index, "start", kind, signs=bool(dig(event, "step", "signature")))
            case "step.delta":
                delta = dig(event, "delta", "type")
                text = dig(event, "delta", "text") if delta == "text" else ""
                signs = delta == "thought_signature"
                return Place(index, "delta", "text" if text else "other", text or "", signs)
            case "step.stop":
                return Place(index, "stop")
        return None

    def sent(self, event: Json) -> None:
        super().sent(event)
        self.id = dig(event, "interaction", "id") or self.id

    def carry_outside(self, event: Json) -> None:
        opens = event.get("event_type") == "interaction.created" or event.get("status") in RUNNING
        if opens and self.continuing:
            return
        if not opens:
            self.close_dangling()
        if event.get("event_type") == "interaction.completed":
            interaction = event["interaction"]
            if self.continuing:
                self.end_under({"id": self.id}, interaction)
                interaction.pop("steps", None)
        self.emit(event)

    def interaction(self, status: str) -> Json:
        return {"id": self.id, "status": status, "object": "interaction", "model": self.model}

    def start(self) -> None:
        created = self.interaction("in_progress")
        self.emit({"interaction": created, "event_type": "interaction.created"})

    def start_step(self, index: int, step: Json) -> None:
        self.emit({"index": index, "step": step, "event_type": "step.start"})

    def delta(self, index: int, delta: Json) -> None:
        self.emit({"index": index, "delta": delta, "event_type": "step.delta"})

    def start_text(self, index: int) -> None:
        self.start_step(index, {"type": "model_output"})

    def text_delta(self, index: int, text: str) -> None:
        self.delta(index, {"text": text, "type": "text"})

    def end_with_calls(self, calls: Sequence[ToolCall], reason: str, reply_id: str) -> None:
        self.end_under({"id": self.id}, last := {"id": reply_id})
        self.id = last["id"] or self.id
        super().end_with_calls(calls, reason, reply_id)

    def _call(self, position: int, call: ToolCall) -> None:
        self.start_step(index := self.new_block(), {**_function_call(call), "arguments": {}})
        self.delta(index, {"type": "arguments_delta", "arguments": call.raw_arguments})

    def stop_block(self, index: int) -> None:
        self.emit({"index": index, "event_type": "step.stop"})

    def _end(self, reason: str) -> None:
        ended = self.interaction(reason) | ({"usage": self.usage} if self.usage else {})
        self.emit({"interaction": ended, "event_type": "interaction.completed"})
        self.emit(DONE)

    def forbid_resuming(self, reason: str) -> None:
        update = {"interaction_id": self.id, "status": self.CUT}
        self.emit({**update, "event_type": "interaction.status_update"})

    def error(self, body: Json) -> None:
        self.emit({**body, "event_type": "error"})


class InteractionsEditor(PartsEditor):
    PARTS = ("steps",)
    REASON = ("status",)

    def is_call(self, part: Json) -> bool:
        return part.get("type") == "function_call"

    def call_entry(self, call: ToolCall) -> Json:
        return _function_call(call)

    def text_part(self, text: str) -> Json:
        return {"type": "model_output", "content": [super().text_part(text)]}

    def text_holder(self, part: Json) -> Json | None:
        last = dig(objects(part.get("content")), -1)
        return super().text_holder(last) if last and part.get("type") == "model_output" else None

    def merge(self, earlier: Json, later: Json, added: str | None) -> None:
        super().merge(earlier, later, added)
        later.pop("output_text", None)
