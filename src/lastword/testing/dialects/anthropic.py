"""Composes messages, also as Bedrock's InvokeModel sends them."""

from lastword.dialects.anthropic.write import MessagesWriter
from lastword.framing import AwsEventStream, Event, Framer
from lastword.jsontext import Json, objects
from lastword.testing.dialects.bedrock import CLAUDE_COMPLAINTS, BedrockErrors
from lastword.testing.dialects.composer import (
    Answer,
    Composer,
    Message,
    Output,
    Part,
    strings_at,
    text_in,
)

_NO_CACHE = {"cache_creation_input_tokens": 0, "cache_read_input_tokens": 0}
# In a message's usage, but not in that of its last delta.
_SERVICE = {
    "cache_creation": {"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": 0},
    "service_tier": "standard",
}


class MessagesComposer(Composer, MessagesWriter):
    REASONS = {
        "stop": "end_turn",
        "stop_sequence": "stop_sequence",
        "tool_use": "tool_use",
        "length": MessagesWriter.CUT,
        "window": "model_context_window_exceeded",
        "content_filter": MessagesWriter.FILTERED,
        "pause": "pause_turn",
    }
    CODES = {
        400: "invalid_request_error",
        401: "authentication_error",
        403: "permission_error",
        404: "not_found_error",
        413: "request_too_large",
        429: "rate_limit_error",
        500: "api_error",
        529: "overloaded_error",
    }
    COMPLAINTS = {
        **CLAUDE_COMPLAINTS,
        "output_limit": "max_tokens: {cap} > {limit}, which is the maximum allowed number of "
        "output tokens for {model}",
        "long_prompt": "prompt is too long: {prompt} tokens > {window} maximum",
    }
    SCHEMA = (("output_config", "format", "schema"), ("output_format", "schema"))
    ID_PREFIX = "msg_"
    CALL_PREFIX = "toolu_"
    OVERLOADED = 529
    has_server_tools = True

    def message(self, turn: Json) -> Message:
        blocks, text = objects(turn.get("content")), text_in(turn.get("content"))

        def of(kind: str) -> list[Json]:
            return [block for block in blocks if block.get("type") == kind]

        answered = strings_at(blocks, "tool_use_id")
        if turn.get("role") != "assistant":
            return Message("tool" if answered else "user", text, results=answered)
        return Message(
            "assistant",
            text,
            calls=strings_at(of("tool_use"), "id"),
            thoughts=[(str(b.get("thinking")), str(b.get("signature"))) for b in of("thinking")],
            server_calls=[i for i in strings_at(of("server_tool_use"), "id") if i not in answered],
        )

    def usage_of(self, answer: Answer) -> Json:
        usage: Json = {"input_tokens": answer.input_tokens, **_NO_CACHE}
        usage["output_tokens"] = answer.output_tokens
        if answer.reasoning_tokens:
            usage["output_tokens_details"] = {"thinking_tokens": answer.reasoning_tokens}
        return usage

    def block(self, part: Part, *, done: bool = True) -> Json:
        text = part.text if done else ""
        if part.kind == "reasoning":
            return {"type": "thinking", "thinking": text, "signature": part.signature * done}
        if part.kind == "server_result":
            return {"type": "web_search_tool_result", "tool_use_id": part.id, "content": []}
        if part.kind in ("call", "server_call"):
            kind = "tool_use" if part.kind == "call" else "server_tool_use"
            arguments = part.arguments if done else {}
            call = {"type": kind, "id": part.id, "name": part.name, "input": arguments}
            return call | {"caller": {"type": "direct"}}
        return {"type": "text", "text": text}

    def ending(self, output: Output) -> Json:
        reason = self.reason(output)
        details = {"type": "refusal", "category": None, "explanation": None}
        return {
            "stop_reason": reason,
            "stop_sequence": output.stop_sequence,
            "stop_details": details if reason == "refusal" else None,
        }

    def body(self, output: Output) -> Json:
        self.start()
        [started] = objects(self.take())
        content = [self.block(part) for part in output.parts]
        return {
            **started["message"],
            "content": content,
            **self.ending(output),
            "usage": self.usage_of(self.answer) | _SERVICE,
        }

    def emit(self, event: Event) -> None:
        if isinstance(event, dict) and event.get("type") == "message_start":
            event["message"]["usage"] |= _NO_CACHE | _SERVICE
        elif isinstance(event, dict) and event.get("type") == "message_delta":
            event["delta"] = self.ending(self.answer.outputs[0])
        super().emit(event)

    def open_part(self, part: Part) -> None:
        self.start_block(self.next_index, self.block(part, done=False))
        if self.next_index == 1 and self.keep_alive():
            self.emit({"type": "ping"})

    def piece(self, part: Part, text: str) -> None:
        index = self.next_index - 1
        if part.kind == "reasoning":
            self.delta(index, {"type": "thinking_delta", "thinking": text})
        elif part.kind in ("call", "server_call"):
            self.delta(index, {"type": "input_json_delta", "partial_json": text})
        else:
            self.text_delta(index, text)

    def close_part(self, part: Part) -> None:
        index = self.next_index - 1
        if part.kind == "reasoning":
            self.delta(index, {"type": "signature_delta", "signature": part.signature})
        self.stop_block(index)


class InvokeComposer(BedrockErrors, MessagesComposer):
    def framer(self) -> Framer:
        return AwsEventStream()

    def keep_alive(self) -> bytes:
        return b""
