"""Reads responses and their events."""

from typing import TYPE_CHECKING, Any

from msgspec import Raw, field
from msgspec.json import Decoder

from lastword.dialects.openai_responses.missing_events import item_done, item_events, text_delta
from lastword.dialects.problems import filtered_categories, has_error, problem_in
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

if TYPE_CHECKING:
    from lastword.dialects.request import Request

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
    return as_key(event.get("item_id") or dig(event, "item", "id") if index is None else index)


class _DeltaEvent(Plain):
    """An event that adds text, reasoning or arguments."""

    type: str
    delta: str
    output_index: int | None = None
    item_id: Raw = IGNORED
    content_index: Raw = IGNORED
    summary_index: Raw = IGNORED
    sequence_number: int | None = None
    logprobs: Raw = IGNORED
    obfuscation: Raw = IGNORED


_delta_event = Decoder(_DeltaEvent).decode


class ResponsesReader(Reader):
    """Owns a response's items, and holds its deltas against the copies that follow them."""

    dialect = "openai-responses"
    INPUT_TOKENS = ("input_tokens",)
    CACHED_TOKENS = ("input_tokens_details", "cached_tokens")
    CACHE_WRITE_TOKENS = ("input_tokens_details", "cache_write_tokens")
    OUTPUT_TOKENS = ("output_tokens",)
    REASONING_TOKENS = ("output_tokens_details", "reasoning_tokens")

    _text_before_item: int = 0
    _builtin_key: Any = ()
    _request: "Request | None" = None
    _has_every_delta: bool = True
    _is_for_sdk: bool = False
    _opened_items: set[Any] = field(default_factory=set)
    _closed_items: set[Any] = field(default_factory=set)
    _opened_parts: int = 0
    """Of the latest item."""
    _copied_parts: set[Any] = field(default_factory=set)
    _latest_copy: str = ""
    _compared_to: int = 0
    """How many pieces of text had come when the latest part was closed."""
    _ahead: int = 0
    """By how many characters those pieces exceed the closed parts."""

    @staticmethod
    def recognizes(event: Json) -> bool:
        if event.get("object") == "response" or str(event.get("type")).startswith("response."):
            return True
        return str(event.get("id")).startswith("resp_") and isinstance(event.get("output"), list)

    def note_request(self, request: "Request") -> None:
        self._request, self._has_every_delta = request, not request.starts_midway
        self._is_for_sdk = self.mends and request.reads_only_events and self._has_every_delta

    def read_delta(self, payload: bytes) -> int | None:
        try:
            event = _delta_event(payload)
        except (ValueError, RecursionError):
            return None
        if event.sequence_number is not None:
            self.cursor = event.sequence_number
        if event.type == TEXT_DELTA and event.delta:
            self.text.append(event.delta)
            return FLOW
        if event.type in _REASONING_DELTAS and self.first.think(event.delta):
            return FLOW
        if event.type in _ARGUMENT_DELTAS and (call := self.first.calls.get(event.output_index)):
            call.pieces.append(event.delta)
            return CALL
        return None

    def has_read(self, event: Json) -> bool:
        number = event.get("sequence_number")
        return type(number) is int and type(self.cursor) is int and number <= self.cursor

    def _take(self, event: Json) -> int:
        kind, choice = event.get("type"), self.first
        if type(number := event.get("sequence_number")) is int:
            self.cursor = number
        if not isinstance(kind, str | None):
            return IDLE
        if kind is None or "response" in event:
            if not isinstance(response := event.get("response", event), dict):
                return IDLE
            if kind in ENDINGS and self._is_for_sdk:
                self._mend_items(event, objects(response.get("output")))
            self._take_response(response, kind)
            return WAIT
        if not kind.startswith("response."):
            return IDLE
        key, delta = key_of(event), event.get("delta")
        if kind in ("response.output_item.added", "response.output_item.done"):
            item, done = as_object(event.get("item")), kind.endswith("done")
            if not done:
                self._opened_items.add(key)
                self._opened_parts = 0
            elif item.get("type") == "message" and self._text_before_item == len(self.text):
                self._mend_item(event, key, item)
            elif item.get("type") == "function_call" and not item.get("arguments"):
                self._mend_arguments(event, key, item)
            if done:
                self._closed_items.add(key)
            return self._take_item(key, item, done=done) if item else IDLE
        self._opened_parts += kind == "response.content_part.added"
        if kind == "response.output_text.done":
            self._close_part(event, event.get("text"))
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

    def _close_part(self, event: Json, copy: Any) -> None:
        """Adds the end of a part's text, if the event that closes it has more than its deltas."""
        part = key_of(event), as_key(event.get("content_index"))
        if not isinstance(copy, str) or part in self._copied_parts:
            return
        self._copied_parts.add(part)
        self._latest_copy = copy
        streamed = "".join(self.text[self._compared_to :])
        copy = self._less_prefill(copy, streamed)
        self._ahead += len(streamed) - len(copy)
        missing = copy[len(streamed) :]
        if self._ahead == -len(missing) and missing.strip() and copy.startswith(streamed):
            self.first.say(missing)
            self._ahead = 0
            if self.mends and self._has_every_delta:
                self.mended = [text_delta(missing, event), event]
            self.deltas_fell_short |= not self.mends
        self._compared_to = len(self.text)

    def _less_prefill(self, copy: str, streamed: str) -> str:
        """llama.cpp has the request's prefill in its copies of the text, and not in its deltas."""
        if len(copy) <= len(streamed) or not (self._request and copy.endswith(streamed)):
            return copy
        is_prefill = copy.removesuffix(streamed).strip() == self._request.last_text.strip()
        return streamed if is_prefill else copy

    def _mend_item(self, event: Json, key: Any, item: Json) -> None:
        """Gives the SDK deltas for a message that came with none."""
        is_open = key in self._opened_items
        if self._is_for_sdk and _text_of(item) and (is_open or key == len(self._opened_items)):
            parts = self._opened_parts if is_open else 0
            self.mended = [*item_events(item, event, is_open=is_open, open_parts=parts), event]
            self._opened_items.add(key)

    def _mend_items(self, event: Json, output: list[Json]) -> None:
        """Gives the SDK events for the items that are whole only in the stream's last one."""
        begun = self._opened_items | self._closed_items
        if begun or self.first.content:
            has_text = self.first.text or self.first.refusal
            messages = [] if has_text else [item for item in output if _text_of(item)]
            unseen = messages + self._unseen_calls(output)
        else:
            unseen = output
        added: list[Json] = []
        place = {"sequence_number": event.get("sequence_number")}
        copies = {str(item.get("call_id")): item for item in output}
        for key, call in self.first.calls.items():
            is_open = type(key) is int and key not in self._closed_items
            if is_open and call.id and (copy := copies.get(str(call.id))):
                added.append(item_done(copy, place | {"output_index": key}))
        for index, item in enumerate(unseen, len(begun)):
            at = place | {"output_index": index}
            added += [*item_events(item, at, is_open=False), item_done(item, at)]
        self.mended = [*added, event] if added else None

    def _unseen_calls(self, output: list[Json]) -> list[Json]:
        """Some bridges give a call another id in the final copy, so only a surplus counts."""
        calls = [item for item in output if item.get("type") in _FUNCTIONS]
        seen = [call.id for call in self.first.calls.values()]
        unseen = [item for item in calls if item.get("call_id") not in seen]
        return unseen[len(unseen) - len(calls) + len(seen) :] if len(calls) > len(seen) else []

    def _mend_arguments(self, event: Json, key: Any, item: Json) -> None:
        """Gives a call's closing event the arguments that only its deltas had."""
        if self._is_for_sdk and (call := self.first.calls.get(key)) and any(call.pieces):
            self.mended = [event | {"item": item | {"arguments": "".join(call.pieces)}}]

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
        for call_item in self._unseen_calls(output) if has_calls else ():
            self._take_call(("final", len(choice.calls)), call_item, done=True)
        for position, item in enumerate(output):
            if item.get("type") in _FUNCTIONS and (call := streamed.get(str(item.get("call_id")))):
                call.unfinished |= item.get("status") == "incomplete"
                if not any(call.pieces):
                    _set_arguments(call, item)
            elif not (has_text if item.get("type") == "message" else has_calls):
                self._text_before_item = len(choice.text)
                self._take_item(position, item, done=True)
        if kind and has_text and self._has_every_delta:
            only_part = self._latest_copy if len(self._copied_parts) == 1 else ""
            copy = "".join(map(_text_of, output)) or only_part
            self.compare_with_copy(self._less_prefill(copy, "".join(self.text)))
        status, reason = response.get("status"), dig(response, "incomplete_details", "reason")
        if kind and response.get("status", "completed") == "completed":
            status = ENDINGS[kind] or status
        if reason or status not in (None, "completed"):
            choice.other_reasons = ()  # This says why an item is incomplete, which may be no cut.
        choice.end(reason or status)
        if not reason and kind != "response.incomplete" and (last := dig(output, -1)):
            is_final = last.get("phase") == "final_answer"
            choice.has_final_answer = is_final and last.get("status") == "completed"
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
                self._compared_to = len(choice.text)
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
        elif kind and kind not in _NO_OUTPUT:
            choice.use_hosted_tool(kind)
        return FLOW if done else WAIT

    def _take_call(self, key: Any, item: Json, *, done: bool) -> None:
        calls, id = self.first.calls, item.get("call_id")
        if key is None:
            key = as_key(id)
        if not done and (known := calls.get(key)) and id and known.id and known.id != id:
            calls["earlier", len(calls)] = calls.pop(key)  # Some servers use one index for all.
        call = calls.get(key) or calls.setdefault(key, Call())
        call.id, call.name = id or call.id, item.get("name") or call.name
        call.free_text = item.get("type") == "custom_tool_call"
        call.unfinished = item.get("status") == "incomplete"
        if done:
            _set_arguments(call, item)


def _text_of(item: Json) -> str:
    parts = objects(item.get("content")) if item.get("type") == "message" else []
    return "".join(text for part in parts if isinstance(text := part.get("text"), str))


def _set_arguments(call: Call, holder: Json) -> None:
    if arguments := holder.get("input" if call.free_text else "arguments"):
        call.pieces.clear()
        call.add(arguments)
