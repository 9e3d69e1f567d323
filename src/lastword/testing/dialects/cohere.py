"""Composes Cohere chat responses, of either version."""

from lastword.dialects.cohere.write import CohereWriter, V1Writer
from lastword.framing import Event
from lastword.jsontext import Json, dig, objects
from lastword.testing.dialects.composer import (
    Answer,
    Composer,
    Message,
    Output,
    Part,
    Tool,
    strings_at,
)
from lastword.testing.dialects.openai_chat import function_call

_V1_TYPES = {"int": "integer", "float": "number", "bool": "boolean", "list": "array"}


class _EitherVersion(Composer):
    CODES = {400: "INVALID_REQUEST", 429: "TOO_MANY_REQUESTS", 500: "INTERNAL", 503: "UNAVAILABLE"}
    COMPLAINTS = {
        "output_limit": "too many tokens: max tokens must be less than or equal to {limit}, the "
        "maximum output length for this model - received {cap}.",
        "long_prompt": "too many tokens: total number of tokens in the prompt cannot exceed "
        "{window} - received {prompt}. Try using a shorter prompt, or enabling prompt truncating.",
    }
    COMPLAINT_CODES = dict.fromkeys(COMPLAINTS, "TOO_MANY_TOKENS")
    SCHEMA = (("response_format", "json_schema"), ("response_format", "schema"))

    def usage_of(self, answer: Answer) -> Json:
        counts = {"input_tokens": answer.input_tokens, "output_tokens": answer.output_tokens}
        return {"billed_units": counts, "tokens": counts}


class CohereComposer(_EitherVersion, CohereWriter):
    REASONS = {
        "stop": "COMPLETE",
        "stop_sequence": "STOP_SEQUENCE",
        "tool_use": "TOOL_CALL",
        "length": CohereWriter.CUT,
        "content_filter": V1Writer.FILTERED,
    }

    def body(self, output: Output) -> Json:
        message: Json = {"role": "assistant"}
        if said := output.of("reasoning", "text", "refusal"):
            message["content"] = [_content(part, part.text) for part in said]
        if calls := output.of("call"):
            message["tool_calls"] = [function_call(call, call.text) for call in calls]
        ending = {"finish_reason": self.reason(output), "usage": self.usage}
        return {"id": self.id, "message": message, **ending}

    def call_event(self, kind: str, part: Part, call: Json | None = None) -> None:
        delta = {"delta": {"message": {"tool_calls": call}}} if call else {}
        self.emit({"type": kind, "index": self.answer.outputs[0].of("call").index(part), **delta})

    def open_part(self, part: Part) -> None:
        if part.kind == "call":
            self.call_event("tool-call-start", part, function_call(part, ""))
        else:
            self.content("content-start", self.next_index, _content(part, ""))

    def piece(self, part: Part, text: str) -> None:
        if part.kind == "call":
            self.call_event("tool-call-delta", part, {"function": {"arguments": text}})
        elif part.kind == "reasoning":
            self.content("content-delta", self.next_index - 1, {"thinking": text})
        else:
            self.text(text)

    def close_part(self, part: Part) -> None:
        if part.kind == "call":
            self.call_event("tool-call-end", part)
        else:
            self.stop_block(self.next_index - 1)


def _content(part: Part, text: str) -> Json:
    kind = "thinking" if part.kind == "reasoning" else "text"
    return {"type": kind, kind: text}


class V1Composer(_EitherVersion, V1Writer):
    REASONS = {
        "stop": "COMPLETE",
        "stop_sequence": "STOP_SEQUENCE",
        "length": V1Writer.CUT,
        "window": "ERROR_LIMIT",
        "content_filter": V1Writer.FILTERED,
    }

    def messages(self) -> list[Message]:
        messages = [
            Message("assistant", str(turn.get("message") or ""), _names(turn))
            if turn.get("role") == "CHATBOT"
            else Message("tool", results=_answered(turn.get("tool_results")))
            if turn.get("role") == "TOOL"
            else Message("user", str(turn.get("message")))
            for turn in objects(self.request.get("chat_history"))
        ]
        if question := self.request.get("message"):
            messages.append(Message("user", str(question)))
        if answered := _answered(self.request.get("tool_results")):
            if not (messages and messages[-1].calls):  # Each result carries its call.
                messages.append(Message("assistant", calls=answered))
            messages.append(Message("tool", results=answered))
        return messages

    def tools(self) -> list[Tool]:
        tools = self.offered(self.request.get("tools"), None, "parameter_definitions")
        return [Tool(name, _schema(definitions)) for name, definitions in tools]

    def usage_of(self, answer: Answer) -> Json:
        return {"api_version": {"version": "1"}, **super().usage_of(answer)}

    def calls(self, output: Output) -> Json:
        whole = [call for call in output.of("call") if not call.cut]
        calls = [{"name": call.name, "parameters": call.arguments} for call in whole]
        return {"tool_calls": calls} if calls else {}

    def body(self, output: Output) -> Json:
        text, calls = output.said("text", "refusal"), self.calls(output)
        history = [
            *objects(self.request.get("chat_history")),
            {"role": "USER", "message": self.request.get("message")},
            {"role": "CHATBOT", "message": text, **calls},
        ]
        ids = {"response_id": self.id, "generation_id": self.id}
        ending = {"finish_reason": self.reason(output), "meta": self.usage}
        return {**ids, "text": text, "chat_history": history, **calls, **ending}

    def piece(self, part: Part, text: str) -> None:
        if part.kind in ("text", "refusal"):
            self.text(text)

    def finish(self, output: Output) -> None:
        if calls := self.calls(output):
            self.emit({"is_finished": False, "event_type": "tool-calls-generation", **calls})
        super().finish(output)

    def emit(self, event: Event) -> None:
        if isinstance(event, dict) and event.get("finish_reason", "ERROR") != "ERROR":
            event["response"] = self.body(self.answer.outputs[0])
        super().emit(event)


def _names(turn: Json) -> list[str]:
    return strings_at(turn.get("tool_calls"), "name")


def _answered(results: object) -> list[str]:
    return strings_at(results, "call", "name")


def _schema(definitions: object) -> Json:
    properties = {
        name: {"type": _V1_TYPES.get(str(dig(definition, "type")), "string")}
        for name, definition in (definitions.items() if isinstance(definitions, dict) else ())
    }
    return {"type": "object", "properties": properties}
