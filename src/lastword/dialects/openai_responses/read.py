"""Reads responses and their events."""

from typing import Any

from msgspec import Struct
from msgspec.json import Decoder

from lastword.dialects.problems import filtered_categories, has_error, problem_in
from lastword.dialects.reader import CALL, FLOW, IDLE, WAIT, Call, Reader
from lastword.jsontext import Json, dig, objects

TEXT_DELTA = "response.output_text.delta"
# The last events, and the status that each stands for. Some gateways send `response.done`.
ENDINGS = {
    "response.completed": "completed",
    "response.incomplete": "incomplete",
    "response.failed": "failed",
    "response.cancelled": "cancelled",
    "response.done": None,
}

_FUNCTIONS = ("function_call", "custom_tool_call")
_ARGUMENT_DELTAS = (
    "response.function_call_arguments.delta",
    "response.custom_tool_call_input.delta",
)
_ARGUMENTS_DONE = ("response.function_call_arguments.done", "response.custom_tool_call_input.done")
_REASONING_DELTAS = (
    "response.reasoning_summary_text.delta",
    "response.reasoning_text.delta",
    "response.reasoning.delta",
)
_BUILTIN_CALLS = ("computer_call", "local_shell_call", "apply_patch_call", "mcp_approval_request")
_NO_OUTPUT = (
    "additional_tools",
    "configuration_update",
    "current_time_reminder",
    "mcp_list_tools",
    "reasoning_deadline",
)


def is_for_caller(item: Json) -> bool:
    """Whether the caller, not the server, has to act on this item."""
    kind = item.get("type")
    if kind == "shell_call":
        return dig(item, "environment", "type") in (None, "local")
    return kind in _FUNCTIONS or kind in _BUILTIN_CALLS or item.get("execution") == "client"


def key_of(event: Json) -> Any:
    """What tells an event's item from the others. llama.cpp gives no index."""
    index = event.get("output_index")
    return event.get("item_id") or dig(event, "item", "id") if index is None else index


class _DeltaEvent(Struct, gc=False):
    type: str
    delta: str
    output_index: int | None = None


_delta_event = Decoder(_DeltaEvent).decode


class ResponsesReader(Reader):
    dialect = "openai-responses"
    INPUT_TOKENS = ("input_tokens",)
    CACHED_TOKENS = ("input_tokens_details", "cached_tokens")
    CACHE_WRITE_TOKENS = ("input_tokens_details", "cache_write_tokens")
    OUTPUT_TOKENS = ("output_tokens",)
    REASONING_TOKENS = ("output_tokens_details", "reasoning_tokens")

    _text_before_item: int = 0
    _builtin_key: Any = ()

    @staticmethod
    def recognizes(event: Json) -> bool:
        if event.get("object") == "response" or str(event.get("type")).startswith("response."):
            return True
        return str(event.get("id")).startswith("resp_") and isinstance(event.get("output"), list)

    def read_delta(self, payload: bytes) -> int | None:
        try:
            event = _delta_event(payload)
        except (ValueError, RecursionError):
            return None
        if event.type == TEXT_DELTA and event.delta:
            self.text.append(event.delta)
            return FLOW
        if event.type in _REASONING_DELTAS and self.first.think(event.delta):
            return FLOW
        if event.type in _ARGUMENT_DELTAS and (call := self.first.calls.get(event.output_index)):
            call.pieces.append(event.delta)
            return CALL
        return None

    def _take(self, event: Json) -> int:
        kind, choice = event.get("type"), self.first
        if kind is None or "response" in event:
            self._take_response(event.get("response", event), kind)
            return WAIT
        if not kind.startswith("response."):
            return IDLE
        key, delta = key_of(event), event.get("delta")
        if kind in ("response.output_item.added", "response.output_item.done"):
            return self._take_item(key, event["item"], done=kind.endswith("done"))
        if kind in _ARGUMENT_DELTAS:
            call = choice.calls.get(key) or next(reversed(choice.calls.values()), None)
            (call or choice.calls.setdefault(key, Call())).add(delta)
            return CALL
        if kind in _ARGUMENTS_DONE and (call := choice.calls.get(key)):
            _set_arguments(call, event)  # Some models send no deltas.
        if key in choice.calls or key == self._builtin_key:
            return CALL
        if kind == TEXT_DELTA:
            return FLOW if choice.say(delta) else WAIT
        if kind in _REASONING_DELTAS:
            choice.think(delta)
        elif kind == "response.refusal.delta":
            choice.refuse(delta)
        elif kind.startswith(("response.content_part.", "response.output_text.", "response.refu")):
            return WAIT
        return FLOW

    def _take_response(self, response: Json, kind: str | None) -> None:
        choice = self.first
        self.id, self.model = response.get("id"), response.get("model")
        self.echoed_cap = response.get("max_output_tokens")
        if kind is not None and kind not in ENDINGS:
            return
        self.closed = True
        self.labels_cuts = "incomplete_details" in response or "tools" in response
        self.note_usage(response.get("usage"))
        # In a stream the items have come already, and this list may be empty.
        has_text, has_calls = bool(choice.text or choice.refusal), bool(choice.calls)
        streamed = {call.id: call for call in choice.calls.values() if isinstance(call.id, str)}
        output = objects(response.get("output"))
        for position, item in enumerate(output):
            if item.get("type") in _FUNCTIONS and (call := streamed.get(str(item.get("call_id")))):
                call.unfinished |= item.get("status") == "incomplete"
                if not any(call.pieces):
                    _set_arguments(call, item)
            elif not (has_text if item.get("type") == "message" else has_calls):
                self._text_before_item = len(choice.text)
                self._take_item(position, item, done=True)
        status, reason = response.get("status"), dig(response, "incomplete_details", "reason")
        if kind and response.get("status", "completed") == "completed":
            status = ENDINGS[kind] or status
        if reason or status not in (None, "completed"):
            choice.other_reasons = ()  # This says why an item is incomplete, which may be no cut.
        choice.end(reason or status)
        for result in objects(response.get("content_filters")):
            choice.categorize(*filtered_categories(result.get("content_filter_results")))
        if has_error(response):
            self.fail(problem_in(response))
        elif not (choice.content or choice.refusal or choice.has_builtin_call):
            images = [item for item in output if item.get("type") == "image_generation_call"]
            if images and all(map(has_error, images)):
                self.fail(problem_in(images[0]))

    def _take_item(self, key: Any, item: Json, *, done: bool) -> int:
        choice, kind = self.first, item.get("type")
        if kind == "message":
            if not done:
                self._text_before_item = len(choice.text)
            elif len(choice.text) == self._text_before_item and not choice.refusal:
                for part in objects(item.get("content")):
                    _ = choice.say(part.get("text")) or choice.refuse(part.get("refusal"))
            if done and item.get("status") == "incomplete":
                choice.hint("incomplete")
            return WAIT
        if kind in _FUNCTIONS:
            self._take_call(key, item, done=done)
            return CALL
        if is_for_caller(item):
            choice.has_builtin_call = True
            self._builtin_key = key
            if done and item.get("status") == "incomplete":
                choice.hint("incomplete")
            return CALL
        if kind == "reasoning":
            choice.has_reasoning = True
            if done and not choice.reasoning:
                for part in objects(item.get("content")) or objects(item.get("summary")):
                    choice.think(part.get("text"))
                return WAIT  # None of it is shown yet, and it is no use without the next item.
        elif kind not in _NO_OUTPUT:
            choice.use_hosted_tool(kind)
        return FLOW if done else WAIT

    def _take_call(self, key: Any, item: Json, *, done: bool) -> None:
        calls, id = self.first.calls, item.get("call_id")
        if key is None:
            key = id
        call = calls.get(key) or calls.setdefault(key, Call())
        call.id, call.name = id or call.id, item.get("name") or call.name
        call.free_text = item["type"] == "custom_tool_call"
        call.unfinished = item.get("status") == "incomplete"
        if done:
            _set_arguments(call, item)


def _set_arguments(call: Call, holder: Json) -> None:
    if arguments := holder.get("input" if call.free_text else "arguments"):
        call.pieces.clear()
        call.add(arguments)
