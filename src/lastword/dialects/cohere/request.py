"""Reads and edits Cohere chat requests."""

from typing import Self

from lastword.dialects.request import Request
from lastword.jsontext import objects


class CohereRequest(Request):
    CAP = (("max_tokens",),)
    STOPS = (("stop_sequences",),)
    JSON_FORMAT = (("response_format",),)
    PER_TOKEN_DATA = (("logprobs",),)

    @property
    def is_unmistakable(self) -> bool:
        return "model" in self.fields or self.is_from_sdk

    def honours_prefill(self) -> bool:
        return False

    def with_cap(self, cap: int) -> Self:
        request, budget = super().with_cap(cap), self.get("thinking", "token_budget")
        if type(budget) is int and budget >= cap:
            return request.with_value(("thinking", "token_budget"), max(1, cap // 2))
        return request


class V1Request(CohereRequest):
    TURNS = "message"

    @property
    def may_be_empty(self) -> bool:
        return bool(self.get("tool_results"))

    @property
    def has_effects(self) -> bool:
        return bool(self.get("conversation_id"))

    @property
    def can_instruct(self) -> bool:
        return not (self.get("tool_results") or self.get("raw_prompting"))

    def instructed(self, answer: str | None, instruction: str) -> Self:
        question = self.get("message")
        if answer is None:
            return self.with_value(("message",), f"{question}\n\n{instruction}")
        history = [
            *objects(self.get("chat_history")),
            {"role": "USER", "message": question},
            {"role": "CHATBOT", "message": answer},
        ]
        return self.with_fields(self.fields | {"chat_history": history, "message": instruction})
