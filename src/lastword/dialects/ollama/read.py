"""Reads Ollama's responses. A stream's lines have the shape of a whole response."""

from typing import Literal

from msgspec import Raw
from msgspec.json import Decoder

from lastword.dialects.reader import CALL, FLOW, IGNORED, WAIT, Call, Plain, Reader, as_object
from lastword.jsontext import Json, dig, objects

COUNTS = (
    "total_duration",
    "load_duration",
    "prompt_eval_count",
    "prompt_eval_duration",
    "eval_count",
    "eval_duration",
)


class _Message(Plain):
    """More text or thinking."""

    content: str = ""
    thinking: str = ""
    role: Raw = IGNORED


class _Line(Plain):
    """A line before the last, of either route."""

    done: Literal[False]
    message: _Message | None = None
    response: str = ""
    model: Raw = IGNORED
    created_at: Raw = IGNORED


_line = Decoder(_Line).decode


class OllamaReader(Reader):
    """Owns the answer of a chat or a generation."""

    dialect = "ollama"
    INPUT_TOKENS = ("prompt_eval_count",)
    OUTPUT_TOKENS = ("eval_count",)

    drops_input: bool = True

    @staticmethod
    def recognizes(event: Json) -> bool:
        return isinstance(event.get("done"), bool) and (
            isinstance(event.get("message"), dict) or isinstance(event.get("response"), str)
        )

    @staticmethod
    def is_from_model(event: Json) -> bool:
        has_marks = not event.keys().isdisjoint(("model", "done_reason", *COUNTS))
        return has_marks or not event["done"]

    def read_delta(self, payload: bytes) -> int | None:
        try:
            line = _line(payload)
        except (ValueError, RecursionError):
            return None
        if (message := line.message) is None:
            return FLOW if self.first.say(line.response) else None
        if message.content and not message.thinking:
            self.text.append(message.content)
            return FLOW
        return FLOW if not message.content and self.first.think(message.thinking) else None

    def _take(self, event: Json) -> int:
        choice, message = self.first, as_object(event.get("message")) or event
        self.model = self.model or event.get("model")
        flows = choice.say(message.get("content") or message.get("response"))
        flows |= choice.think(message.get("thinking"))
        if message.get("images") or message.get("image"):
            flows = choice.has_media = True
        calls = objects(message.get("tool_calls"))
        for entry in calls:
            call = choice.calls[len(choice.calls)] = Call(entry.get("id"))
            call.name = dig(entry, "function", "name")
            call.add(dig(entry, "function", "arguments"))
        if event.get("done"):
            self.closed = True
            choice.end(event.get("done_reason"))
            # Loading or unloading a model generates nothing.
            self.may_be_empty = choice.reason in ("load", "unload") or "response" in event
            self.note_usage({key: event[key] for key in COUNTS if event.get(key) is not None})
        return CALL if calls else FLOW if flows and not event.get("done") else WAIT
