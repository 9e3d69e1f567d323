"""Composes Converse responses."""

from typing import Any

from lastword.dialects.bedrock.write import ConverseWriter, error_body
from lastword.jsontext import Json, dig, loads, objects, parses
from lastword.testing.dialects.composer import (
    Answer,
    Composer,
    Failure,
    Message,
    Output,
    Part,
    Tool,
    strings_at,
    text_in,
)

CLAUDE_COMPLAINTS = {
    "trailing_space": "messages: final assistant content cannot end with trailing whitespace",
    "unanswered_call": "`tool_use` ids were found without `tool_result` blocks immediately "
    "after: {id}. Each `tool_use` block must have a corresponding `tool_result` block in the "
    "next message.",
    "unknown_call": "unexpected `tool_use_id` found in `tool_result` blocks: {id}. Each "
    "`tool_result` block must have a corresponding `tool_use` block in the previous message.",
}
_EXCEPTIONS = {
    400: "ValidationException",
    401: "UnrecognizedClientException",
    403: "AccessDeniedException",
    404: "ResourceNotFoundException",
    429: "ThrottlingException",
    500: "InternalServerException",
    503: "ServiceUnavailableException",
}


class BedrockErrors(Composer):
    CODES = _EXCEPTIONS
    OVERLOADED = 503

    def error_body(self, failure: Failure) -> Json:
        return error_body(failure.status, *self.worded(failure))

    def error_headers(self, failure: Failure) -> dict[str, str]:
        return {"x-amzn-errortype": self.worded(failure)[0]}

    def error(self, body: Json) -> None:
        # In a stream, the exceptions' names begin with a small letter.
        name = body["type"]
        self.emit({"error": {**body, "type": name[:1].lower() + name[1:]}})


class ConverseComposer(BedrockErrors, ConverseWriter):
    REASONS = {
        "stop": "end_turn",
        "stop_sequence": "stop_sequence",
        "tool_use": "tool_use",
        "length": ConverseWriter.CUT,
        "window": "model_context_window_exceeded",
        "content_filter": ConverseWriter.FILTERED,
    }
    COMPLAINTS = {
        **CLAUDE_COMPLAINTS,
        "output_limit": "The maximum tokens you requested exceeds the model limit of {limit}. "
        "Try again with a maximum tokens value that is lower than {limit}.",
        "long_prompt": "Input is too long for requested model.",
    }
    SCHEMA = (("outputConfig", "textFormat", "structure", "jsonSchema", "schema"),)
    CALL_PREFIX = "tooluse_"

    def message(self, turn: Json) -> Message:
        blocks = objects(turn.get("content"))
        if turn.get("role") != "assistant":
            answered = strings_at(blocks, "toolResult", "toolUseId")
            return Message("tool" if answered else "user", text_in(blocks), results=answered)
        thoughts = objects([dig(block, "reasoningContent", "reasoningText") for block in blocks])
        return Message(
            "assistant",
            text_in(blocks),
            calls=strings_at(blocks, "toolUse", "toolUseId"),
            thoughts=[(str(found.get("text")), str(found.get("signature"))) for found in thoughts],
        )

    def tools(self) -> list[Tool]:
        config = self.request.get("toolConfig")
        specs = [tool.get("toolSpec") for tool in objects(dig(config, "tools"))]
        tools = self.offered(specs, dig(config, "toolChoice", "tool", "name"), "inputSchema")
        return [Tool(name, dig(schema, "json")) for name, schema in tools]

    def schema(self) -> Any:
        schema = super().schema()
        return loads(schema) if isinstance(schema, str) and parses(schema) else None

    def usage_of(self, answer: Answer) -> Json:
        return {
            "inputTokens": answer.input_tokens,
            "outputTokens": answer.output_tokens,
            "totalTokens": answer.input_tokens + answer.output_tokens,
        }

    def block(self, part: Part) -> Json:
        if part.kind == "reasoning":
            signed = {"text": part.text, "signature": part.signature}
            return {"reasoningContent": {"reasoningText": signed}}
        if part.kind == "call":
            return {"toolUse": {"input": part.arguments, "name": part.name, "toolUseId": part.id}}
        return {"text": part.text}

    def body(self, output: Output) -> Json:
        return {
            "metrics": {"latencyMs": 0},
            "output": {
                "message": {"content": [*map(self.block, output.parts)], "role": "assistant"}
            },
            "stopReason": self.reason(output),
            "usage": self.usage,
        }

    def open_part(self, part: Part) -> None:
        self._block = self.next_index
        if part.kind == "call":
            start = {"toolUse": {"name": part.name, "toolUseId": part.id}}
            self.emit({"contentBlockStart": {"contentBlockIndex": self._block, "start": start}})

    def piece(self, part: Part, text: str) -> None:
        if part.kind == "reasoning":
            self.delta(self._block, {"reasoningContent": {"text": text}})
        elif part.kind == "call":
            self.delta(self._block, {"toolUse": {"input": text}})
        else:
            self.text_delta(self._block, text)

    def close_part(self, part: Part) -> None:
        if part.kind == "reasoning":
            self.delta(self._block, {"reasoningContent": {"signature": part.signature}})
        self.stop_block(self._block)
