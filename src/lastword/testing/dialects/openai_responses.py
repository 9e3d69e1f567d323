"""Composes responses."""

import re
from itertools import pairwise

from lastword.dialects.openai_responses.write import (
    DONE,
    ResponsesWriter,
    message,
    output_text,
    set_reason,
)
from lastword.framing import Event
from lastword.jsontext import Json, dig
from lastword.testing.dialects.composer import Answer, Failure, Message, Output, Part, strings_at
from lastword.testing.dialects.openai_chat import OpenAIComposer

# What a response repeats of its request, with the defaults.
_ECHOED: Json = {
    "background": False,
    "instructions": None,
    "max_output_tokens": None,
    "max_tool_calls": None,
    "metadata": {},
    "parallel_tool_calls": True,
    "previous_response_id": None,
    "prompt_cache_key": None,
    "reasoning": {"effort": None, "summary": None},
    "safety_identifier": None,
    "service_tier": "default",
    "store": True,
    "temperature": 1.0,
    "text": {"format": {"type": "text"}, "verbosity": "medium"},
    "tool_choice": "auto",
    "tools": [],
    "top_logprobs": 0,
    "top_p": 1.0,
    "truncation": "disabled",
    "user": None,
}
_NO_REASON = {"reason": None}
# By kind of part: the events of its text, and the field that holds it when it is done.
_TEXT_EVENTS = {
    "reasoning": ("response.reasoning_summary_text", "text"),
    "refusal": ("response.refusal", "refusal"),
    "call": ("response.function_call_arguments", "arguments"),
}


class ResponsesComposer(OpenAIComposer, ResponsesWriter):
    REASONS = {
        "stop": "completed",
        "length": ResponsesWriter.CUT,
        "content_filter": ResponsesWriter.FILTERED,
        "refusal": "completed",
    }
    COMPLAINTS = {
        "long_prompt": "Your input exceeds the context window of this model. Please adjust your "
        "input and try again.",
        "signature": "The encrypted content could not be verified.",
        "unanswered_call": "No tool output found for function call {id}.",
        "unknown_call": "No tool call found for function call output with call_id {id}.",
    }
    SCHEMA = (("text", "format", "schema"),)
    PREVIOUS = "previous_response_id"
    ID_PREFIX = "resp_"
    has_server_tools = True

    def message(self, turn: Json) -> Message:
        ids = strings_at([turn], "call_id")
        if self.request.is_tool_result(turn):
            return Message("tool", str(turn.get("output")), results=ids)
        if "role" in turn:
            return super().message(turn)
        signatures = strings_at([turn], "encrypted_content")
        return Message("assistant", calls=ids, thoughts=[(None, found) for found in signatures])

    def check_turns(self) -> None:
        # An item's id names its response and its place there, so no record of them is needed.
        for item, following in pairwise([*self.request.turns, {}]):
            if not (own := re.fullmatch(r"rs(_[0-9a-f]{16}_)(\d{1,9})", str(item.get("id")))):
                continue
            if "status" in item:
                raise Failure(400, "Unknown parameter: 'input.status'.", "unknown_parameter")
            if not str(following.get("id")).endswith(f"{own[1]}{int(own[2]) + 1}"):
                lacks = "was provided without its required following item"
                raise Failure(400, f"Item '{own[0]}' of type 'reasoning' {lacks}.")

    def usage_of(self, answer: Answer) -> Json:
        return {
            "input_tokens": answer.input_tokens,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": answer.output_tokens,
            "output_tokens_details": {"reasoning_tokens": answer.reasoning_tokens},
            "total_tokens": answer.input_tokens + answer.output_tokens,
        }

    def opened(self) -> Json:
        given = {key: value for key in _ECHOED if (value := self.request.get(key)) is not None}
        return self.response | _ECHOED | given | {"created_at": self.created}

    def item(self, part: Part, index: int, *, done: bool = True) -> Json:
        id = f"{self.serial}_{index}"
        status = ("incomplete" if part.cut else "completed") if done else "in_progress"
        if part.kind == "call":
            call = {"arguments": part.text if done else "", "call_id": part.id, "name": part.name}
            return {"id": f"fc_{id}", "type": "function_call", "status": status, **call}
        if part.kind == "server_call":
            action = {"type": "search", **part.arguments}
            return {"id": f"ws_{id}", "type": "web_search_call", "status": status, "action": action}
        content = [_content(part, part.text)] if done else []
        if part.kind == "reasoning":
            signed = {"encrypted_content": part.signature, "summary": content}
            return {"id": f"rs_{id}", "type": "reasoning", **signed}
        return message(f"msg_{id}", content, status)

    def body(self, output: Output) -> Json:
        parts = [part for part in output.parts if part.kind != "server_result"]
        items = [self.item(part, index) for index, part in enumerate(parts)]
        response = self.opened() | {"output": items, "usage": self.usage}
        set_reason(response, reason := self.reason(output) or "")
        return response if reason else _without_reason(response)

    def start(self) -> None:
        self.response = self.opened()
        super().start()

    def open_part(self, part: Part) -> None:
        if part.kind == "text":
            self.start_text(self.next_index)
        elif part.kind != "server_result":
            self.add_item(self.next_index, self.item(part, self.next_index, done=False))
            self._part_event(part, "added", "")

    def piece(self, part: Part, text: str) -> None:
        if part.kind == "text":
            self.text(text)
        elif part.kind in _TEXT_EVENTS:
            self._in_item(part, _TEXT_EVENTS[part.kind][0] + ".delta", {"delta": text})

    def close_part(self, part: Part) -> None:
        index = self.next_index - 1
        if part.kind == "text":
            self._item_status = "incomplete" if part.cut else "completed"
            self.stop_block(index)
        elif part.kind != "server_result":
            if part.kind in _TEXT_EVENTS:
                kind, field = _TEXT_EVENTS[part.kind]
                self._in_item(part, kind + ".done", {field: part.text})
            self._part_event(part, "done", part.text)
            self.emit({"type": DONE, "output_index": index, "item": self.item(part, index)})

    def _part_event(self, part: Part, phase: str, text: str) -> None:
        if part.kind in ("reasoning", "refusal"):
            name = "reasoning_summary_part" if part.kind == "reasoning" else "content_part"
            self._in_item(part, f"response.{name}.{phase}", {"part": _content(part, text)})

    def _in_item(self, part: Part, kind: str, fields: Json) -> None:
        index = self.next_index - 1
        place = {"item_id": self.items[index]["id"], "output_index": index}
        if part.kind != "call":
            place["summary_index" if part.kind == "reasoning" else "content_index"] = 0
        self.emit({"type": kind, **place, **fields})

    def emit(self, event: Event) -> None:
        if isinstance(event, dict) and dig(event, "response", "incomplete_details") == _NO_REASON:
            event = {"type": "response.completed", "response": _without_reason(event["response"])}
        super().emit(event)


def _content(part: Part, text: str) -> Json:
    if part.kind == "reasoning":
        return {"type": "summary_text", "text": text}
    return {"type": "refusal", "refusal": text} if part.kind == "refusal" else output_text(text)


def _without_reason(response: Json) -> Json:
    return response | {"status": None, "incomplete_details": None}
