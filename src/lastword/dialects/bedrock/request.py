"""Reads and edits Converse requests."""

import re
from typing import ClassVar, Self

from lastword.dialects.anthropic.request import is_thinking_on, with_valid_thinking
from lastword.dialects.request import Path, Request
from lastword.jsontext import Json, dig, objects

_THINKING = ("additionalModelRequestFields", "thinking")


class ConverseRequest(Request):
    CAP: ClassVar[tuple[Path, ...]] = (("inferenceConfig", "maxTokens"),)
    STORED_CONTEXT: ClassVar[tuple[Path, ...]] = (("promptVariables",),)
    STOPS = (("inferenceConfig", "stopSequences"),)
    TEMPERATURE = (("inferenceConfig", "temperature"),)
    JSON_FORMAT = (("outputConfig", "textFormat"),)
    MODEL_FIELDS = "additionalModelRequestFields"
    KEPT_IN_PROBE: ClassVar[tuple[str, ...]] = ("projectIdentifier", "requestMetadata")
    ENDPOINT = re.compile(r"/model/(?P<model>.+)/(converse|invoke)[\w-]*$")

    @property
    def is_generation(self) -> bool:
        return super().is_generation or self.is_managed

    @property
    def is_managed(self) -> bool:
        """The model's id names a stored prompt, which has the first turns and all the settings."""
        return ":prompt/" in self.route.path

    @property
    def stream(self) -> bool:
        return self.route.path.endswith("-stream")

    def is_tool_result(self, turn: Json) -> bool:
        return any("toolResult" in block for block in objects(turn.get("content")))

    @property
    def takes_text_after_result(self) -> bool:
        # Llama, Palmyra and older Mistral models take nothing else in the turn of a result.
        return self.profile.takes_text_after_result is True

    @property
    def takes_cap(self) -> bool:
        effort = self.get(self.MODEL_FIELDS, "reasoningConfig", "maxReasoningEffort")  # Nova's.
        return not (self.is_managed or effort == "high")

    @property
    def has_effects(self) -> bool:
        tools = objects(self.get("toolConfig", "tools"))
        return any("code_interpreter" in str(dig(tool, "systemTool", "name")) for tool in tools)

    @property
    def signs_thinking(self) -> bool:
        # Other vendors' models never sign, and an ARN does not say whose model it is.
        return self.profile.signs_thinking or self.get(*_THINKING) is not None

    @property
    def binds_thinking(self) -> bool:
        return self.profile.binds_thinking

    def honours_prefill(self) -> bool | None:
        rejects = self.is_managed or is_thinking_on(self.get(*_THINKING))
        return False if rejects else super().honours_prefill()

    def with_cap(self, cap: int) -> Self:
        return with_valid_thinking(super().with_cap(cap), _THINKING)

    def marked_for_cache(self, turn: Json) -> Json:
        # Some models reject a mark that follows a document or a tool's result.
        blocks = objects(turn.get("content"))
        mark = [{"cachePoint": {"type": "default"}}] if dig(blocks, -1, "text") else []
        return {**turn, "content": blocks + mark}

    def turn(self, role: str, text: str) -> Json:
        return {"role": role, "content": [{"text": text}]}

    def extended(self, turn: Json, text: str) -> Json:
        return {**turn, "content": [*objects(turn.get("content")), {"text": text}]}
