"""Reads and edits chat completion requests."""

import re
from typing import Self

from lastword.dialects.problems import Problem
from lastword.dialects.reader import Reader
from lastword.dialects.request import Path, Request
from lastword.ending import Ending, Finish
from lastword.jsontext import Json, objects

OPENAI_DOMAINS = ("openai.com", "openai.azure.com", "cognitiveservices.azure.com")
_OLD_CAP, _NEW_CAP = ("max_tokens",), ("max_completion_tokens",)
# These reject a field that they do not know, such as the prefill flags of vLLM.
_STRICT_DOMAINS = ("groq.com", "cerebras.ai", "fireworks.ai")
_PREFILL_FLAGS = ("prefix", "partial")


class ChatRequest(Request):
    CAP = (_NEW_CAP, _OLD_CAP)
    STOPS = (("stop",),)
    COUNT = (("n",),)
    JSON_FORMAT = (("response_format",), ("guided_json",), ("structured_outputs", "json"))
    PER_TOKEN_DATA = (("logprobs",), ("audio",))
    KEPT_IN_PROBE = ("model", "stream", "stream_options", "provider", "chat_template_kwargs")

    def place_of(self, places: tuple[Path, ...]) -> Path:
        place = super().place_of(places)
        if place == _NEW_CAP and self.get(*place) is None:
            # Reasoning models reject the old name, and many other servers ignore the new one.
            reasons = re.match(r"o\d|gpt-[5-9]", self.model or "")
            return place if reasons or self.route.is_at(*OPENAI_DOMAINS) else _OLD_CAP
        return place

    @property
    def fills_in(self) -> bool:
        return "messages" not in self.fields and "prompt" in self.fields

    @property
    def is_generation(self) -> bool:
        # xAI answers a deferred request with an id to poll.
        is_deferred = "deferred" in self.fields and self.get("deferred")
        return (super().is_generation or self.fills_in) and not is_deferred

    @property
    def can_continue(self) -> bool:
        return super().can_continue and not self.fills_in

    @property
    def may_be_empty(self) -> bool:
        return self.fills_in or super().may_be_empty

    @property
    def takes_text_after_result(self) -> bool:
        # Mistral's models refuse it on every host.
        return not (self.is_for_mistral or re.search("[sx]tral", (self.model or "").lower()))

    @property
    def is_for_mistral(self) -> bool:
        agent = self.route.headers.get("user-agent", "")
        return "mistral" in agent.lower() or self.route.is_at("mistral.ai")

    @property
    def has_effects(self) -> bool:
        hosted = ("mcp", "code_interpreter", "code_execution")
        tools = objects(self.get("tools"))
        return "agent_id" in self.fields or any(tool.get("type") in hosted for tool in tools)

    def asked_for(self, ending: Ending, reader: Reader) -> bool:
        return super().asked_for(ending, reader) or (
            self.fills_in and ending.finish is Finish.LENGTH
        )

    def honours_prefill(self) -> bool | None:
        if self.route.is_at("deepseek.com") and not self.route.path.startswith("/beta/"):
            return False
        return False if self.route.is_at(*OPENAI_DOMAINS, "googleapis.com") else None

    def corrected(self, problem: Problem) -> Self | None:
        if "max_completion_tokens" in problem.message and "instead" in problem.message:
            cap = self.get(*_OLD_CAP)
            return self.with_value(_OLD_CAP, None).with_value(_NEW_CAP, cap) if cap else None
        return None

    def turn(self, role: str, text: str) -> Json:
        turn = super().turn(role, text)
        # Thinking with tools, DeepSeek can reject an assistant's turn that has no reasoning.
        if role == self.ASSISTANT and self.route.is_at("deepseek.com") and self.get("tools"):
            turn["reasoning_content"] = " "
        return turn

    def prefilled(self, text: str) -> Self:
        request, route = super().prefilled(text), self.route
        if self.is_for_mistral or route.is_at("deepseek.com"):
            flag = "prefix"
        elif route.is_at("moonshot.ai", "moonshot.cn", "aliyuncs.com"):
            flag = "partial"
        elif route.is_at(*_STRICT_DOMAINS):
            return request
        else:
            flags = {"continue_final_message": True, "add_generation_prompt": False}
            return request.with_fields(request.fields | flags)
        *earlier, last = request.turns
        return request.with_turns([*earlier, {**last, flag: True}])

    def instructed(self, answer: str | None, instruction: str) -> Self:
        if answer is None:
            return super().instructed(answer, instruction)
        # The caller's own prefill is no longer the last turn.
        turns = [{k: v for k, v in turn.items() if k not in _PREFILL_FLAGS} for turn in self.turns]
        plain = self.with_turns(turns)
        for flag in ("continue_final_message", "add_generation_prompt"):
            plain = plain.with_value((flag,), None)
        return Request.instructed(plain, answer, instruction)
