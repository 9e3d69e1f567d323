"""Composes interactions."""

from typing import Any

from lastword.dialects.gemini_interactions.write import InteractionsWriter
from lastword.jsontext import Json, dig
from lastword.testing.dialects.composer import (
    Answer,
    Composer,
    Message,
    Output,
    Part,
    strings_at,
    text_in,
)
from lastword.testing.dialects.gemini import GOOGLE_COMPLAINTS, GeminiComposer

_FILTERED = {"code": "content_filter", "message": "Output blocked by content filtering policy."}


class InteractionsComposer(Composer, InteractionsWriter):
    REASONS = {
        "stop": "completed",
        "tool_use": "requires_action",
        "length": InteractionsWriter.CUT,
        "content_filter": InteractionsWriter.FILTERED,
    }
    CODES = {status: code.lower() for status, code in GeminiComposer.CODES.items()}
    COMPLAINTS = {**GOOGLE_COMPLAINTS, "unknown_previous": "Requested entity was not found."}
    PREVIOUS = "previous_interaction_id"
    ID_PREFIX = "v1_"

    def message(self, turn: Json) -> Message:
        match turn.get("type"):
            case "function_result":
                return Message(
                    "tool", str(turn.get("result")), results=strings_at([turn], "call_id")
                )
            case "function_call":
                return Message("assistant", calls=strings_at([turn], "id"))
            case "thought":
                return Message("assistant", thoughts=[(None, str(turn.get("signature")))])
        said = turn.get("type") == "model_output" or turn.get("role") == "model"
        return Message("assistant" if said else "user", text_in(turn.get("content")))

    def schema(self) -> Any:
        wanted = self.request.get("response_format")
        return dig(wanted, "schema") or dig(wanted, 0, "schema") or wanted

    def usage_of(self, answer: Answer) -> Json:
        return {
            "total_input_tokens": answer.input_tokens,
            "total_output_tokens": answer.output_tokens - answer.reasoning_tokens,
            "total_thought_tokens": answer.reasoning_tokens,
            "total_tokens": answer.input_tokens + answer.output_tokens,
        }

    def step(self, part: Part) -> Json:
        if part.kind == "call":
            call = {"id": part.id, "name": part.name, "arguments": part.arguments}
            return {"type": "function_call", **call}
        content = [{"type": "text", "text": part.text}]
        if part.kind == "reasoning":
            return {"type": "thought", "signature": part.signature, "summary": content}
        return {"type": "model_output", "content": content}

    def interaction(self, status: str) -> Json:
        errors = {"errors": [_FILTERED]} if status == self.FILTERED else {}
        return super().interaction(status) | errors

    def body(self, output: Output) -> Json:
        steps = [self.step(part) for part in output.parts]
        return self.interaction(self.reason(output)) | {"steps": steps, "usage": self.usage}

    def open_part(self, part: Part) -> None:
        step = self.step(part)
        opened = step | {"arguments": {}} if part.kind == "call" else {"type": step["type"]}
        self.start_step(self.next_index, opened)

    def piece(self, part: Part, text: str) -> None:
        index = self.next_index - 1
        if part.kind == "reasoning":
            self.delta(
                index, {"type": "thought_summary", "content": {"type": "text", "text": text}}
            )
        elif part.kind == "call":
            self.delta(index, {"type": "arguments_delta", "arguments": text})
        else:
            self.text_delta(index, text)

    def close_part(self, part: Part) -> None:
        index = self.next_index - 1
        if part.kind == "reasoning":
            self.delta(index, {"type": "thought_signature", "signature": part.signature})
        self.stop_block(index)
