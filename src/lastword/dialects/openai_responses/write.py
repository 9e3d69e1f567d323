"""Writes response events, and edits buffered responses.

This API repeats each part, each item and at last the whole output in its closing events, so the
writer keeps the items as the caller has them.

OpenAI binds a reasoning item to the id of the item after it, and rejects a history that has one
without the other.
"""

from collections.abc import Mapping, Sequence
from itertools import takewhile

from lastword.dialects.body import PartsEditor
from lastword.dialects.openai_responses.read import ENDINGS, TEXT_DELTA, is_for_caller, key_of
from lastword.dialects.writer import BlockType, BlockWriter, Place
from lastword.ending import ToolCall
from lastword.framing import Event
from lastword.jsontext import Json, dig, objects

ADDED, DONE = "response.output_item.added", "response.output_item.done"
_PART_ADDED, _PART_DONE = "response.content_part.added", "response.content_part.done"
_TYPES: dict[str, BlockType] = {"message": "text", "reasoning": "thinking"}
_LONGEST_ID = 64


def output_text(text: str) -> Json:
    return {"type": "output_text", "annotations": [], "logprobs": [], "text": text}


def message(id: str, content: list[Json], status: str = "completed") -> Json:
    return {"id": id, "type": "message", "status": status, "content": content, "role": "assistant"}


def _function_call(call: ToolCall) -> Json:
    """Under an item id of its own, to which no reasoning is bound."""
    id = f"fc_{str(call.id).removeprefix('call_')}"[:_LONGEST_ID]
    named = {"call_id": call.id, "name": call.name, "arguments": call.raw_arguments}
    return {"id": id, "type": "function_call", "status": "completed", **named}


def set_reason(response: Json, reason: str) -> None:
    is_status = reason in ("completed", "failed", "queued", "in_progress")
    response["status"] = reason if is_status else "incomplete"
    response["incomplete_details"] = None if is_status else {"reason": reason}


def _is_reasoning(item: Json) -> bool:
    return item.get("type") == "reasoning"


def _last_reasoning(items: Mapping[int, Json]) -> set[int]:
    """The places of the reasoning items that nothing follows."""
    return set(takewhile(lambda at: _is_reasoning(items[at]), sorted(items, reverse=True)))


class _Bonds:
    """Goes through a continuation's items, of which the caller gets only some."""

    def __init__(self) -> None:
        self._reasoning: list[Json] = []
        self._lost_reasoning = False

    def leave_out(self, item: Json) -> None:
        if _is_reasoning(item):
            self._reasoning.append(item)
        elif self._reasoning:
            self._reasoning, self._lost_reasoning = [], True

    def keep(self, item: Json) -> list[Json]:
        """The reasoning that must go in front of it. A call that has lost its own is renamed."""
        reasoning, self._reasoning = self._reasoning, []
        if reasoning or _is_reasoning(item):
            self._lost_reasoning = False
        elif self._lost_reasoning and item.get("id") and item.get("call_id"):
            prefix = item["id"].partition("_")[0]
            item["id"] = f"{prefix}_{item['call_id'].removeprefix('call_')}"[:_LONGEST_ID]
        return reasoning


class ResponsesWriter(BlockWriter):
    CUT = "max_output_tokens"
    FILTERED = "content_filter"
    USAGE_IN_EVENT = ("response", "usage")
    writes_calls = True

    def __init__(self, id: str = "", model: str = "") -> None:
        super().__init__(id, model)
        self.sequence = 0
        self.items: dict[int, Json] = {}
        self.response: Json = {
            "id": id,
            "object": "response",
            "created_at": 0,
            "status": "in_progress",
            "error": None,
            "incomplete_details": None,
            "model": model,
            "output": [],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": None,
        }
        self._part: Json | None = None
        """The open part of the latest message, whose text so far is in `_said`."""
        self._said: list[str] = []
        self._closed_text = 0
        self._bonds = _Bonds()
        self._abandoned: set[int] = set()
        """Items that an attempt broke off in, or after which it broke off."""
        self._item_status = "completed"

    def emit(self, event: Event) -> None:
        if isinstance(event, dict):
            event["sequence_number"] = self.sequence
        super().emit(event)

    def locate(self, event: Json) -> Place | None:
        kind, key = event.get("type"), key_of(event)
        if kind == ADDED:
            return Place(key, "start", _TYPES.get(str(dig(event, "item", "type")), "other"))
        if kind == DONE:
            return Place(key, "stop", signs=True)
        if kind == TEXT_DELTA:
            return Place(key, "delta", "text", event.get("delta") or "")
        return None if key is None else Place(key, "delta")

    def renumber(self, event: Json, index: int) -> None:
        event["output_index"] = index
        if (item := self.items.get(index)) and item.get("call_id") and item.get("id"):
            holder, key = (event["item"], "id") if "item" in event else (event, "item_id")
            holder[key] = item["id"]

    def sent(self, event: Json) -> None:
        kind, place = event.get("type"), self.locate(event)
        index = self.index_of(place) if place else -1
        super().sent(event)
        if type(number := event.get("sequence_number")) is int:
            self.sequence = number + 1
        if isinstance(response := event.get("response"), dict):
            self.response = response
        elif kind in (ADDED, DONE) and isinstance(item := event.get("item"), dict):
            self.items[index] = {**item, "content": []} if self.open.get(index) == "text" else item
            self._part, self._said = None, []
        elif kind == _PART_ADDED and dig(event, "part", "type") == "output_text":
            self._part, self._said = {**event["part"], "annotations": []}, []
        elif kind == TEXT_DELTA and place:
            self._part = self._part or output_text("")
            self._said.append(place.text)
        elif kind == "response.output_text.annotation.added" and self._part:
            self._part["annotations"].append(event.get("annotation"))
        elif kind == _PART_DONE and self._part and self.open.get(index) == "text":
            self.items.setdefault(index, message("", []))["content"].append(event.get("part"))
            self._closed_text += len(dig(event, "part", "text") or "")
            self._part, self._said = None, []

    def resume(self, shown: str) -> None:
        super().resume(shown)
        self._said = [shown[self._closed_text :]]
        self._bonds = _Bonds()
        self._abandoned |= {index for index, kind in self.open.items() if kind == "other"}
        self._abandoned |= _last_reasoning(self._kept())

    def skip(self, event: Json) -> None:
        item = event.get("item") or {}
        if event.get("type") == (DONE if _is_reasoning(item) else ADDED):
            self._bonds.leave_out(item)

    def carry(self, event: Json, *, with_text: bool = True) -> None:
        if event.get("type") == ADDED:
            for reasoning in self._bonds.keep(event.get("item") or {}):
                self.add_item(index := self.new_block(), reasoning)
                self.emit({"type": DONE, "output_index": index, "item": reasoning})
        super().carry(event, with_text=with_text)

    def carry_outside(self, event: Json) -> None:
        if str(event.get("type")) in ENDINGS:
            self.close_dangling()
            response = event["response"]
            if self.continuing:
                self.end_under(self.response, response)
                response["output"] = self.output()
        elif "response" in event and self.continuing:
            return
        self.emit(event)

    def _kept(self) -> dict[int, Json]:
        return {at: item for at, item in sorted(self.items.items()) if at not in self._abandoned}

    def output(self) -> list[Json]:
        return list(self._kept().values())

    def start(self) -> None:
        for kind in ("response.created", "response.in_progress"):
            self.emit({"type": kind, "response": self.response})

    def add_item(self, index: int, item: Json) -> None:
        self.emit({"type": ADDED, "output_index": index, "item": item})

    def in_part(self, index: int) -> Json:
        """The fields that place an event in the open part of a message."""
        item = self.items.setdefault(index, message(f"msg_{index}", []))
        position = len(item["content"])
        return {"item_id": item.get("id"), "output_index": index, "content_index": position}

    def start_text(self, index: int) -> None:
        id = f"msg_{str(self.response.get('id')).removeprefix('resp_')}_{index}"
        self.add_item(index, message(id, [], "in_progress"))

    def text_delta(self, index: int, text: str) -> None:
        if self._part is None:
            self.emit({"type": _PART_ADDED, **self.in_part(index), "part": output_text("")})
        self.emit({"type": TEXT_DELTA, **self.in_part(index), "delta": text, "logprobs": []})

    def end_with_calls(self, calls: Sequence[ToolCall], reason: str, reply_id: str) -> None:
        if not self.started:
            self.start()
        self.end_under(self.response, last := {"id": reply_id or self.response.get("id")})
        self.response = {**self.response, **last}
        super().end_with_calls(calls, reason, reply_id)

    def _call(self, position: int, call: ToolCall) -> None:
        index, item, kind = (
            self.new_block(),
            _function_call(call),
            "response.function_call_arguments",
        )
        place = {"item_id": item["id"], "output_index": index}
        self.add_item(index, {**item, "arguments": "", "status": "in_progress"})
        self.emit({"type": f"{kind}.delta", **place, "delta": call.raw_arguments})
        self.emit(
            {"type": f"{kind}.done", **place, "name": call.name, "arguments": item["arguments"]}
        )
        self.emit({"type": DONE, "output_index": index, "item": item})

    def stop_block(self, index: int) -> None:
        is_text = self.open[index] == "text"
        if is_text and self._part is not None:
            text, place = "".join(self._said), self.in_part(index)
            self.emit({"type": "response.output_text.done", **place, "text": text, "logprobs": []})
            self.emit({"type": _PART_DONE, **place, "part": {**self._part, "text": text}})
        item = self.items.get(index, {})
        # OpenAI's reasoning items have no status, and it takes none back that has one.
        if "status" in item or not _is_reasoning(item):
            item = {**item, "status": self._item_status if is_text else "incomplete"}
        self.emit({"type": DONE, "output_index": index, "item": item})

    def end(self, reason: str) -> None:
        self._item_status = "completed" if reason == "completed" else "incomplete"
        super().end(reason)

    def _end(self, reason: str) -> None:
        response = {**self.response, "output": self.output(), "usage": self.usage}
        set_reason(response, reason)
        self.emit({"type": f"response.{response['status']}", "response": response})

    def fail(self, reason: str, body: Json, *, is_own: bool) -> None:
        if not is_own or reason == "failed":
            # Codex reads the error here, and ignores the event that follows.
            reason = "failed"
            error = {key: body["error"].get(key) for key in ("code", "message")}
            if not self.started:
                self.start()
            self.response = {**self.response, "error": error}
        self.end(reason)

    def error(self, body: Json) -> None:
        # The documented event is flat, but the SDKs raise only on the nested object.
        self.emit({**body["error"], **body, "type": "error"})


class ResponsesEditor(PartsEditor):
    PARTS = ("output",)

    def is_call(self, part: Json) -> bool:
        return is_for_caller(part)

    def call_entry(self, call: ToolCall) -> Json:
        return _function_call(call)

    def text_part(self, text: str) -> Json:
        return message("msg_incomplete", [output_text(text)], "incomplete")

    def text_holder(self, part: Json) -> Json | None:
        last = dig(objects(part.get("content")), -1)
        return super().text_holder(last) if last and part.get("type") == "message" else None

    def after_seam(self, parts: list[Json]) -> list[Json]:
        bonds = _Bonds()
        kept: list[Json] = []
        for part in parts:
            if self.is_call(part):
                kept += [*bonds.keep(part), part]
            else:
                bonds.leave_out(part)
        return kept

    def drop_unanswered(self, body: Json) -> None:
        parts = self.parts(body)
        body["output"] = parts[: len(parts) - len(_last_reasoning(dict(enumerate(parts))))]

    def set_reason(self, body: Json, reason: str) -> None:
        set_reason(body, reason)

    def merge(self, earlier: Json, later: Json, added: str | None) -> None:
        for item in self.parts(earlier):
            if item.get("type") == "message" and later.get("status") == "completed":
                item["status"] = "completed"
        super().merge(earlier, later, added)
        later.pop("output_text", None)
