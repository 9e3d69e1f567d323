"""Reads Ollama's responses. A stream's lines have the shape of a whole response."""

from msgspec import Struct
from msgspec.json import Decoder

from lastword.dialects.reader import CALL, FLOW, WAIT, Call, Reader
from lastword.jsontext import Json, objects

COUNTS = (
    "total_duration",
    "load_duration",
    "prompt_eval_count",
    "prompt_eval_duration",
    "eval_count",
    "eval_duration",
)


class _Message(Struct, gc=False):
    content: str = ""
    thinking: str = ""
    tool_calls: None = None


class _Line(Struct, gc=False):
    done: bool
    message: _Message | None = None
    response: str = ""
    error: None = None


_line = Decoder(_Line).decode


class OllamaReader(Reader):
    dialect = "ollama"
    INPUT_TOKENS = ("prompt_eval_count",)
    OUTPUT_TOKENS = ("eval_count",)

    @staticmethod
    def recognizes(event: Json) -> bool:
        return isinstance(event.get("done"), bool) and (
            isinstance(event.get("message"), dict) or isinstance(event.get("response"), str)
        )

    def read_delta(self, payload: bytes) -> int | None:
        try:
            line = _line(payload)
        except (ValueError, RecursionError):
            return None
        if not line.done:
            message = line.message
            if text := message.content if message else line.response:
                self.text.append(text)
                return FLOW
            if message and self.first.think(message.thinking):
                return FLOW
        return None

    def _take(self, event: Json) -> int:
        choice, message = self.first, event.get("message") or event
        self.model = event.get("model")
        flows = choice.say(message.get("content") or message.get("response"))
        flows |= choice.think(message.get("thinking"))
        if message.get("images") or message.get("image"):
            flows = choice.has_media = True
        calls = objects(message.get("tool_calls"))
        for entry in calls:
            call = choice.calls[len(choice.calls)] = Call(entry.get("id"))
            call.name = entry["function"].get("name")
            call.add(entry["function"].get("arguments"))
        if event.get("done"):
            self.closed = True
            choice.end(event.get("done_reason"))
            # Loading or unloading a model generates nothing.
            self.may_be_empty = choice.reason in ("load", "unload") or "response" in event
            self.note_usage({key: event[key] for key in COUNTS if event.get(key) is not None})
        return CALL if calls else FLOW if flows and not event.get("done") else WAIT
