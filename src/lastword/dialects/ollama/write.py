"""Writes Ollama's lines, and edits buffered responses."""

from typing import ClassVar

from lastword.dialects.body import Editor, Location, put
from lastword.dialects.writer import Writer
from lastword.jsontext import Json


def error_body(status: int, code: str, message: str) -> Json:
    return {"error": message}


class OllamaWriter(Writer):
    CUT = FILTERED = "length"
    reason_is_last = True
    TEXT: ClassVar[Location] = ("message", "content")

    created_at = "1970-01-01T00:00:00Z"

    def sent(self, event: Json) -> None:
        super().sent(event)
        self.model = event.get("model", self.model)
        self.created_at = event.get("created_at", self.created_at)

    def carry(self, event: Json, *, with_text: bool = True) -> None:
        if not with_text:
            put(event, self.TEXT, "")
        self.emit(event)

    def put_usage(self, event: Json) -> bool:
        if not (self.usage and event.get("done")):
            return False
        event.update(self.usage)
        return True

    def content(self, text: str) -> Json:
        return {"message": {"role": "assistant", "content": text}}

    def line(self, fields: Json) -> None:
        self.emit({"model": self.model, "created_at": self.created_at, **fields})

    def _text(self, text: str) -> None:
        self.line({**self.content(text), "done": False})

    def _end(self, reason: str) -> None:
        self.line({**self.content(""), "done": True, "done_reason": reason, **(self.usage or {})})


class GenerateWriter(OllamaWriter):
    TEXT = ("response",)

    def content(self, text: str) -> Json:
        return {"response": text}


class OllamaEditor(Editor):
    TEXT = OllamaWriter.TEXT
    REASON = ("done_reason",)
    CALLS = (("message", "tool_calls"),)

    def set_usage(self, body: Json, usage: Json) -> None:
        body.update(usage)


class GenerateEditor(OllamaEditor):
    TEXT = GenerateWriter.TEXT
