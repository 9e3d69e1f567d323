"""Reads and edits generateContent requests."""

import re
from typing import Self

from lastword.dialects.gemini.read import GeminiReader
from lastword.dialects.reader import Reader
from lastword.dialects.request import Path, Request
from lastword.ending import Ending
from lastword.jsontext import Json, dig, objects

# The API takes either spelling of every key, and the SDK's own keyword is `config`.
_CONFIGS = ("generationConfig", "generation_config", "config")


def _setting(*names: str) -> tuple[Path, ...]:
    return tuple((config, name) for config in _CONFIGS for name in names)


def _listed(value: object) -> list[Json]:
    """The API takes a lone object for a list of one."""
    return objects(value if isinstance(value, list) else [value])


_FORMATS = _setting("responseFormat", "response_format")


class GeminiRequest(Request):
    CAP = _setting("maxOutputTokens", "max_output_tokens")
    STOPS = _setting("stopSequences", "stop_sequences")
    COUNT = _setting("candidateCount", "candidate_count")
    TEMPERATURE = _setting("temperature")
    SEED = _setting("seed")
    JSON_FORMAT = _setting("responseMimeType", "response_mime_type")
    PER_TOKEN_DATA = _setting("responseLogprobs", "response_logprobs", "speechConfig")
    STORED_CONTEXT = (("cachedContent",), ("cached_content",))
    TURNS = "contents"
    ASSISTANT = "model"
    KEPT_IN_PROBE = ()
    ENDPOINT = re.compile(r"(/v1\w*/(projects/.+/|publishers/.+/)?)?/?\w+/(?P<model>[^/]+):\w+$")
    KEY_HEADER = ("x-goog-api-key", "{}")

    def place_of(self, places: tuple[Path, ...]) -> Path:
        place = super().place_of(places)
        present = (other for other in places if other[0] in self.fields)
        return place if place[0] in self.fields else next(present, place)

    @property
    def stream(self) -> bool:
        return self.route.path.endswith(":streamGenerateContent")

    @property
    def wants_json(self) -> bool:
        texts = objects([entry.get("text") for entry in _listed(self.find(_FORMATS))])
        types = (str(text.get("mimeType") or text.get("mime_type")).lower() for text in texts)
        return super().wants_json or any(kind.endswith("json") for kind in types)

    @property
    def turns(self) -> list[Json]:
        contents = self.get("contents")
        turns = [contents] if isinstance(contents, dict) else super().turns
        return [{"role": "user", **turn} for turn in turns]

    def is_tool_result(self, turn: Json) -> bool:
        parts = _listed(turn.get("parts"))
        return any(part.get("functionResponse") or part.get("function_response") for part in parts)

    @property
    def has_effects(self) -> bool:
        hosted = ("codeExecution", "code_execution", "mcpServers", "mcp_servers")
        return any(
            tool.get(key) is not None for tool in _listed(self.get("tools")) for key in hosted
        )

    def honours_prefill(self) -> bool:
        # Newer models reject it, and a probe's few tokens would go to thinking.
        return False

    @property
    def forbids_joins(self) -> bool:
        # A token is valid only with the very request that it came from.
        is_choice = self.find(self.JSON_FORMAT) == "text/x.enum"
        return super().forbids_joins or is_choice or "continuationToken" in self.fields

    def asked_for(self, ending: Ending, reader: Reader) -> bool:
        agent = self.route.headers.get("user-agent", "")
        sdk_follows = "google-genai-sdk" in agent and "gl-python" in agent
        resumable = sdk_follows and ending.raw == "CONTINUATION" and bool(reader.resume_token)
        return resumable or super().asked_for(ending, reader)

    def turn(self, role: str, text: str) -> Json:
        return {"role": role, "parts": [{"text": text}]}

    def extended(self, turn: Json, text: str) -> Json:
        return {**turn, "parts": [*_listed(turn.get("parts")), {"text": text}]}

    def with_text(self, role: str, text: str) -> Self:
        # Text after function responses in one turn is taken for the model's, and rejected.
        if self.is_tool_result(dig(self.turns, -1) or {}):
            return self.with_turns([*self.turns, self.turn(role, text)])
        return super().with_text(role, text)

    def resumed(self, reader: Reader) -> Self | None:
        assert isinstance(reader, GeminiReader)
        if reader.resume_token and (reader.first.reason == "CONTINUATION" or reader.at_checkpoint):
            return self.with_value(("continuationToken",), reader.resume_token)
        return None
