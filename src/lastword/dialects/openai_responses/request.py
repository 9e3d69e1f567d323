"""Reads and edits response requests."""

from typing import Self

from lastword.dialects.openai_chat.request import OPENAI_DOMAINS
from lastword.dialects.reader import Reader
from lastword.dialects.request import Request
from lastword.ending import Ending, Finish
from lastword.jsontext import Json, dig, objects

LEAST_CAP = 16


class ResponsesRequest(Request):
    CAP = (("max_output_tokens",),)
    JSON_FORMAT = (("text", "format"), ("text_format",))
    PER_TOKEN_DATA = (("top_logprobs",),)
    TURNS = "input"
    KEPT_IN_PROBE = ("model", "stream", "store")

    @property
    def is_generation(self) -> bool:
        return any(key in self.fields for key in ("input", "model", "prompt"))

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

    def honours_prefill(self) -> bool | None:
        return False if self.route.is_at(*OPENAI_DOMAINS, "chatgpt.com") else None

    def asked_for(self, ending: Ending, reader: Reader) -> bool:
        in_background = self.get("background") is True and ending.finish is Finish.LENGTH
        return (in_background and not reader.first.calls) or super().asked_for(ending, reader)

    def turn(self, role: str, text: str) -> Json:
        return {"type": "message", "role": role, "content": text}

    def extended(self, turn: Json, text: str) -> Json:
        if not isinstance(content := turn.get("content"), list):
            return super().extended(turn, text)
        kind = "output_text" if turn.get("role") == "assistant" else "input_text"
        return {**turn, "content": [*content, {"type": kind, "text": text}]}

    def with_cap(self, cap: int) -> Self:
        return super().with_cap(max(cap, LEAST_CAP) if self.route.is_at(*OPENAI_DOMAINS) else cap)


_LOCAL = (None, "local")
