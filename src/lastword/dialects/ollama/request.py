"""Reads and edits Ollama's requests."""

from typing import Self

from lastword.dialects.reader import Reader
from lastword.dialects.request import Request
from lastword.ending import Ending, Finish


class OllamaRequest(Request):
    CAP = (("options", "num_predict"),)
    STOPS = (("options", "stop"),)
    TEMPERATURE = (("options", "temperature"),)
    SEED = (("options", "seed"),)
    JSON_FORMAT = (("format",),)
    PER_TOKEN_DATA = (("logprobs",),)
    # Other options would make the server load the model again.
    KEPT_IN_PROBE = ("model", "stream", "options", "keep_alive", "think")

    @property
    def is_generation(self) -> bool:
        return "model" in self.fields and super().is_generation

    @property
    def is_unmistakable(self) -> bool:
        # Many web applications have an /api/chat that takes a model and messages.
        has_own_field = any(key in self.fields for key in ("options", "keep_alive", "think"))
        return has_own_field or self.route.upstream.endswith(":11434") or self.is_from_sdk

    @property
    def stream(self) -> bool:
        return self.get("stream") is not False

    def for_repair(self) -> Self:
        # Otherwise a longer request that overflows the window loses its prompt in silence.
        return self.with_fields(self.fields | {"truncate": False, "shift": False})


class GenerateRequest(OllamaRequest):
    STORED_CONTEXT = (("context",),)
    TURNS = "prompt"

    @property
    def can_instruct(self) -> bool:
        return not self.get("raw")

    def honours_prefill(self) -> bool:
        return bool(self.get("raw"))

    def asked_for(self, ending: Ending, reader: Reader) -> bool:
        fills_in = bool(self.get("suffix")) and ending.finish is Finish.LENGTH
        return fills_in or super().asked_for(ending, reader)

    def prefilled(self, text: str) -> Self:
        return self.with_value(("prompt",), f"{self.get('prompt')}{text}")

    def instructed(self, answer: str | None, instruction: str) -> Self:
        so_far = "" if answer is None else f"\n\nYour answer so far:\n\n{answer}"
        return self.prefilled(f"{so_far}\n\n{instruction}")
