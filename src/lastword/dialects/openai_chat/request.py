"""Reads and edits chat completion requests."""

from typing import Self

from lastword.dialects.openai_chat import imitators
from lastword.dialects.openai_chat.endpoints import OpenAIRequest
from lastword.dialects.problems import Problem
from lastword.dialects.reader import Reader
from lastword.dialects.request import Path, Request
from lastword.ending import Ending, Finish
from lastword.jsontext import Json, objects

_OLD_CAP, _NEW_CAP = ("max_tokens",), ("max_completion_tokens",)
_PREFILL_FLAGS = ("prefix", "partial")


class ChatRequest(OpenAIRequest):
    CAP = (imitators.NATIVE_CAP, _NEW_CAP, _OLD_CAP)
    STOPS = (("stop",),)
    COUNT = (("n",),)
    SEED = (("seed",), ("random_seed",))
    JSON_FORMAT = imitators.JSON_FORMATS
    GRAMMAR = imitators.GRAMMARS
    PER_TOKEN_DATA = (*imitators.PER_TOKEN_FIELDS, ("audio",))
    KEPT_IN_PROBE = ("model", "stream", "stream_options", "provider", "chat_template_kwargs")

    def place_of(self, places: tuple[Path, ...]) -> Path:
        if places is self.CAP and self.find(places) is None:
            return _NEW_CAP if self.profile.needs_new_cap_field else _OLD_CAP
        return super().place_of(places)

    @property
    def fills_in(self) -> bool:
        return "messages" not in self.fields and "prompt" in self.fields

    @property
    def is_generation(self) -> bool:
        # xAI answers a deferred request with an id to poll.
        is_deferred = "deferred" in self.fields and self.get("deferred")
        return (super().is_generation or self.fills_in) and not is_deferred

    @property
    def is_unmistakable(self) -> bool:
        return not self.route.path.rstrip("/").endswith("/chat") or self.is_from_sdk

    @property
    def forbids_joins(self) -> bool:
        return super().forbids_joins or self.fills_in

    @property
    def may_be_empty(self) -> bool:
        return self.fills_in or super().may_be_empty

    @property
    def takes_cap(self) -> bool:
        # OpenAI's Predicted Outputs reject one. A caller who sent both is on some other server.
        return super().takes_cap and (self.cap is not None or not self.get("prediction"))

    @property
    def has_effects(self) -> bool:
        hosted = ("mcp", "code_interpreter", "code_execution")
        tools = objects(self.get("tools"))
        return "agent_id" in self.fields or any(tool.get("type") in hosted for tool in tools)

    def asked_for(self, ending: Ending, reader: Reader) -> bool:
        return super().asked_for(ending, reader) or (
            self.fills_in and ending.finish is Finish.LENGTH
        )

    def corrected(self, problem: Problem) -> Self | None:
        if "max_completion_tokens" in problem.message and "instead" in problem.message:
            cap = self.get(*_OLD_CAP)
            return self.with_value(_OLD_CAP, None).with_value(_NEW_CAP, cap) if cap else None
        return None

    def turn(self, role: str, text: str) -> Json:
        turn = super().turn(role, text)
        if role == self.ASSISTANT and self.profile.needs_reasoning_with_tools and self.get("tools"):
            turn["reasoning_content"] = " "
        return turn

    def prefilled(self, text: str) -> Self:
        request, profile = super().prefilled(text), self.profile
        if flag := profile.prefill_flag:
            *earlier, last = request.turns
            return request.with_turns([*earlier, {**last, flag: True}])
        if profile.rejects_unknown_fields:
            return request
        flags = {"continue_final_message": True, "add_generation_prompt": False}
        return request.with_fields(request.fields | flags)

    def instructed(self, answer: str | None, instruction: str) -> Self:
        if answer is None:
            return super().instructed(answer, instruction)
        # The caller's own prefill is no longer the last turn.
        turns = [{k: v for k, v in turn.items() if k not in _PREFILL_FLAGS} for turn in self.turns]
        plain = self.with_turns(turns)
        for flag in ("continue_final_message", "add_generation_prompt"):
            plain = plain.with_value((flag,), None)
        return Request.instructed(plain, answer, instruction)
