"""Writes Cohere chat events, and edits buffered responses."""

from lastword.dialects.body import Editor, PartsEditor, put
from lastword.dialects.openai_chat.write import function_call
from lastword.dialects.writer import BlockWriter, Place, Writer
from lastword.ending import ToolCall
from lastword.framing import DONE
from lastword.jsontext import Json, dig


def error_body(status: int, code: str, message: str) -> Json:
    return {"message": message, "error_type": code}


def _error_fields(body: Json) -> Json:
    """In an event, the message goes by another name."""
    return {"error" if key == "message" else key: value for key, value in body.items()}


class _ReasonInError(Writer):
    """Cohere's error is a field of its last event, which has the reason too."""

    error_reason = "ERROR"

    def fail(self, reason: str, body: Json, *, is_own: bool) -> None:
        self.error_reason = reason if is_own else "ERROR"


class CohereWriter(_ReasonInError, BlockWriter):
    """Calls are numbered apart from the content, so they count as outside the blocks."""

    CUT = "MAX_TOKENS"
    FILTERED = "ERROR"
    USAGE_IN_EVENT = ("delta", "usage")
    writes_calls = True

    def locate(self, event: Json) -> Place | None:
        index, content = event.get("index"), dig(event, "delta", "message", "content")
        match event.get("type"):
            case "content-start":
                return Place(
                    index, "start", "other" if dig(content, "type") == "thinking" else "text"
                )
            case "content-delta":
                text = dig(content, "text") or ""
                return Place(index, "delta", "text" if text else "other", text)
            case "content-end":
                return Place(index, "stop")
        return None

    def carry_outside(self, event: Json) -> None:
        kind = str(event.get("type"))
        # A citation's offsets count from the start of the later attempt's text.
        if self.continuing and kind.startswith(("message-start", "citation")):
            return
        self.close_dangling()
        self.emit(event)

    def start(self) -> None:
        empty: Json = {"content": [], "tool_plan": "", "tool_calls": [], "citations": []}
        delta = {"message": {"role": "assistant", **empty}}
        self.emit({"id": self.id, "type": "message-start", "delta": delta})

    def content(self, kind: str, index: int, content: Json) -> None:
        self.emit({"type": kind, "index": index, "delta": {"message": {"content": content}}})

    def start_text(self, index: int) -> None:
        self.content("content-start", index, {"type": "text", "text": ""})

    def text_delta(self, index: int, text: str) -> None:
        self.content("content-delta", index, {"text": text})

    def _call(self, position: int, call: ToolCall) -> None:
        self.close_dangling()
        opened = function_call(call, "")
        arguments = {"function": {"arguments": call.raw_arguments}}
        for kind, entry in (("tool-call-start", opened), ("tool-call-delta", arguments)):
            self.emit(
                {"type": kind, "index": position, "delta": {"message": {"tool_calls": entry}}}
            )
        self.emit({"type": "tool-call-end", "index": position})

    def stop_block(self, index: int) -> None:
        self.emit({"type": "content-end", "index": index})

    def _end(self, reason: str) -> None:
        delta = {"finish_reason": reason, "usage": self.usage or {}}
        self.emit({"type": "message-end", "delta": delta})
        self.emit(DONE)

    def error(self, body: Json) -> None:
        delta = {"finish_reason": self.error_reason, "usage": {}, **_error_fields(body)}
        self.emit({"type": "message-end", "delta": delta})


class CohereEditor(PartsEditor):
    PARTS = ("message", "content")
    REASON = ("finish_reason",)
    CALLS = (("message", "tool_calls"),)

    def call_entry(self, call: ToolCall) -> Json:
        return function_call(call, call.raw_arguments)

    def merge(self, earlier: Json, later: Json, added: str | None) -> None:
        super().merge(earlier, later, added)
        if dig(later, "message", "citations") or dig(earlier, "message", "citations"):
            put(later, ("message", "citations"), dig(earlier, "message", "citations") or [])


class V1Writer(_ReasonInError):
    CUT = "MAX_TOKENS"
    FILTERED = "ERROR_TOXIC"
    USAGE_IN_EVENT = ("response", "meta")

    _said: list[str] | None = None

    def resume(self, shown: str) -> None:
        super().resume(shown)
        self._said = [shown]

    def sent(self, event: Json) -> None:
        super().sent(event)
        if event.get("event_type") == "text-generation":
            self._said = self._said or []
            self._said.append(event.get("text") or "")

    def carry(self, event: Json, *, with_text: bool = True) -> None:
        kind = event.get("event_type")
        if self.continuing and kind in ("stream-start", "citation-generation"):
            return
        if self.continuing and isinstance(response := event.get("response"), dict):
            # The history would hold the instruction to continue.
            response.update(text="".join(self._said or ()), chat_history=None)
        if with_text or kind != "text-generation":
            self.emit(event)

    def start(self) -> None:
        self.emit({"is_finished": False, "event_type": "stream-start", "generation_id": self.id})

    def _text(self, text: str) -> None:
        self.emit({"is_finished": False, "event_type": "text-generation", "text": text})

    def _end(self, reason: str, **more: object) -> None:
        response = {"text": "".join(self._said or ()), "finish_reason": reason, "meta": self.usage}
        ending = {"event_type": "stream-end", "response": response, "finish_reason": reason}
        self.emit({"is_finished": True, **ending, **more})

    def error(self, body: Json) -> None:
        self._end(self.error_reason, **_error_fields(body))


class V1Editor(Editor):
    TEXT = ("text",)
    REASON = ("finish_reason",)
    CALLS = (("tool_calls",),)
    USAGE = "meta"

    def merge(self, earlier: Json, later: Json, added: str | None) -> None:
        super().merge(earlier, later, added)
        later.update(chat_history=earlier.get("chat_history"), citations=earlier.get("citations"))
        if dig(later, "chat_history", -1, "role") == "CHATBOT":
            later["chat_history"][-1]["message"] = later["text"]
