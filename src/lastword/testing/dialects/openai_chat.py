"""Composes chat completions, and legacy completions."""

from typing import Any

from lastword.dialects.openai_chat.write import ChatWriter
from lastword.dialects.openai_completions import CompletionsWriter
from lastword.framing import DONE, Event
from lastword.jsontext import Json
from lastword.testing.dialects.composer import Answer, Composer, Message, Output, Part, Tool

_FIELDS = {"text": "content", "refusal": "refusal", "reasoning": "reasoning_content"}


class OpenAIComposer(Composer):
    """The errors that all of OpenAI's APIs share."""

    CODES = {
        400: "invalid_request_error",
        401: "invalid_api_key",
        404: "model_not_found",
        429: "rate_limit_exceeded",
        500: "server_error",
        503: "server_is_overloaded",
    }
    COMPLAINT_CODES = dict.fromkeys(("long_prompt", "overflow"), "context_length_exceeded")


def function_call(part: Part, arguments: str) -> Json:
    function = {"name": part.name, "arguments": arguments}
    return {"id": part.id, "type": "function", "function": function}


class ChatComposer(OpenAIComposer, ChatWriter):
    REASONS = {
        "stop": "stop",
        "tool_use": "tool_calls",
        "length": ChatWriter.CUT,
        "content_filter": ChatWriter.FILTERED,
        "refusal": "stop",
    }
    COMPLAINTS = {
        "overflow": "This model's maximum context length is {window} tokens. However, you "
        "requested {total} tokens ({prompt} in the messages, {cap} in the completion). Please "
        "reduce the length of the messages or completion."
    }
    SCHEMA = (("response_format", "json_schema", "schema"),)
    ID_PREFIX = "chatcmpl-"

    def usage_of(self, answer: Answer) -> Json:
        return {
            "prompt_tokens": answer.input_tokens,
            "completion_tokens": answer.output_tokens,
            "total_tokens": answer.input_tokens + answer.output_tokens,
            "prompt_tokens_details": {"cached_tokens": 0, "audio_tokens": 0},
            "completion_tokens_details": {"reasoning_tokens": answer.reasoning_tokens},
        }

    def body(self, output: Output) -> Json:
        return {
            "id": self.id,
            "object": self.OBJECT.removesuffix(".chunk"),
            "created": self.created,
            "model": self.model,
            "choices": [
                {"index": index, **self.content(choice), "logprobs": None}
                | {"finish_reason": self.reason(choice)}
                for index, choice in enumerate(self.answer.outputs)
            ],
            "usage": self.usage,
            "system_fingerprint": None,
        }

    def content(self, output: Output) -> Json:
        message: Json = {"role": "assistant", "content": None, "refusal": None, "annotations": []}
        message |= {name: text for kind, name in _FIELDS.items() if (text := output.said(kind))}
        if calls := output.of("call"):
            message["tool_calls"] = [function_call(call, call.text) for call in calls]
        elif not message["refusal"]:
            message["content"] = output.said("text")
        return {"message": message}

    def choice(self, text: str | None, reason: str | None = None) -> Json:
        return super().choice(text, reason) | {"index": self.index}

    def chunk(self, choices: list[Json], **more: Any) -> None:
        more["system_fingerprint"] = None
        super().chunk(choices, **more)

    def emit(self, event: Event) -> None:
        if event != DONE:  # `finish` writes it, after the last choice and the usage.
            super().emit(event)

    def delta(self, delta: Json) -> None:
        self.chunk([self.choice(None) | {"delta": delta}])

    def call_delta(self, part: Part, fields: Json) -> None:
        position = self.answer.outputs[self.index].of("call").index(part)
        self.delta({"tool_calls": [{"index": position, **fields}]})

    def open_part(self, part: Part) -> None:
        if part.kind == "call":
            self.call_delta(part, function_call(part, ""))

    def piece(self, part: Part, text: str) -> None:
        if part.kind == "call":
            # Mistral's SDK wants a name in every delta.
            name = {"name": ""} if self.is_mistral else {}
            self.call_delta(part, {"function": {**name, "arguments": text}})
        elif part.kind in _FIELDS:
            self.delta({_FIELDS[part.kind]: text})

    @property
    def is_mistral(self) -> bool:
        return "mistral" in self.request.route.headers.get("user-agent", "").lower()

    def finish(self, output: Output) -> None:
        usage, last = self.usage, self.index == len(self.answer.outputs) - 1
        self.usage = usage if last and self.is_mistral else None
        super().finish(output)
        self.usage = usage
        if last:
            if self.request.get("stream_options", "include_usage"):
                self.chunk([], usage=self.usage_of(self.answer))
            super().emit(DONE)


class CompletionsComposer(ChatComposer, CompletionsWriter):
    ID_PREFIX = "cmpl-"
    bare_prompt = True

    def messages(self) -> list[Message]:
        prompt = self.request.get("prompt")
        return [Message("user", prompt if isinstance(prompt, str) else str(prompt))]

    def tools(self) -> list[Tool]:
        return []

    def content(self, output: Output) -> Json:
        return {"text": output.said("text", "refusal")}

    def open_part(self, part: Part) -> None:
        """There are no calls."""

    def piece(self, part: Part, text: str) -> None:
        if part.kind in ("text", "refusal"):
            self.text(text)

    def reason(self, output: Output) -> object:
        unsaid = output.end == "refusal" and output.label is None
        return self.FILTERED if unsaid else super().reason(output)
