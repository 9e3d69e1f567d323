"""Reads and edits response requests."""

from urllib.parse import quote, urlencode

from lastword.dialects.openai_chat import imitators
from lastword.dialects.openai_chat.endpoints import OpenAIRequest
from lastword.dialects.reader import Reader
from lastword.ending import Ending, Finish
from lastword.jsontext import Json, dig, objects

_LOCAL = (None, "local")


class ResponsesRequest(OpenAIRequest):
    CAP = (("max_output_tokens",),)
    JSON_FORMAT = (("text", "format"), ("text_format",))
    GRAMMAR = imitators.GRAMMARS
    PER_TOKEN_DATA = (("top_logprobs",),)
    STORED_CONTEXT = (("previous_response_id",), ("prompt", "id"))
    TURNS = "input"
    KEPT_IN_PROBE = ("model", "stream", "store")

    @property
    def is_generation(self) -> bool:
        return any(key in self.fields for key in ("input", "model", "prompt"))

    @property
    def is_unmistakable(self) -> bool:
        return ("model" in self.fields and "input" in self.fields) or self.is_from_sdk

    @property
    def turns(self) -> list[Json]:
        # llama.cpp wants the type on every item once the list has an assistant's.
        return [{"type": "message", **turn} if "role" in turn else turn for turn in super().turns]

    @property
    def may_be_empty(self) -> bool:
        return self.get("prompt_cache_options", "prewarm") is True or super().may_be_empty

    def is_tool_result(self, turn: Json) -> bool:
        return str(turn.get("type")).endswith(("_output", "_approval_response"))

    @property
    def has_effects(self) -> bool:
        if self.get("conversation") or self.get("background"):
            return True
        return any(
            tool.get("type") in ("mcp", "code_interpreter", "programmatic_tool_calling")
            or (tool.get("type") == "shell" and dig(tool, "environment", "type") not in _LOCAL)
            for tool in objects(self.get("tools"))
        )

    @property
    def signs_thinking(self) -> bool:
        return "reasoning.encrypted_content" in str(self.get("include"))

    @property
    def forbids_joins(self) -> bool:
        return super().forbids_joins or "output_text.logprobs" in str(self.get("include"))

    def reattachment(self, reader: Reader) -> str | None:
        if not (self.get("background") is True and self.stream and reader.id):
            return None
        path = f"{quote(self.route.path.rstrip('/'))}/{quote(str(reader.id), safe='')}"
        return self._stream_after(path, reader)

    def _stream_after(self, path: str, reader: Reader) -> str | None:
        if reader.cursor is None:
            return None
        query = self.route.parameters | {"stream": "true", "starting_after": reader.cursor}
        return f"{path}?{urlencode(query)}"

    def turn(self, role: str, text: str) -> Json:
        return {"type": "message", "role": role, "content": text}

    def extended(self, turn: Json, text: str) -> Json:
        if not isinstance(content := turn.get("content"), list):
            return super().extended(turn, text)
        kind = "output_text" if turn.get("role") == "assistant" else "input_text"
        return {**turn, "content": [*content, {"type": kind, "text": text}]}


class RetrievalRequest(ResponsesRequest):
    """The GET that polls or streams a background response. It can be judged, and never redone."""

    @property
    def is_generation(self) -> bool:
        return True

    @property
    def stream(self) -> bool:
        return self.route.parameters.get("stream", "").lower() == "true"

    @property
    def starts_midway(self) -> bool:
        return "starting_after" in self.route.parameters

    @property
    def may_be_empty(self) -> bool:
        return True  # Only the request that started the job could tell.

    @property
    def has_effects(self) -> bool:
        return True

    def encode(self) -> bytes:
        return b""

    def asked_for(self, ending: Ending, reader: Reader) -> bool:
        """Only a job's failure is news. Any other stored response was judged when it was made."""
        if not self.stream and dig(reader.body, "background") is not True:
            return ending.finish is not Finish.INTERRUPTED
        return ending.raw == "cancelled" or (self.starts_midway and ending.raw == "completed")

    def reattachment(self, reader: Reader) -> str | None:
        return self._stream_after(quote(self.route.path), reader) if self.stream else None
