"""Composes generateContent responses."""

from lastword.dialects.gemini.write import GeminiWriter
from lastword.framing import DONE, Event, Framer, JsonArray
from lastword.jsontext import Json, dig, objects
from lastword.testing.dialects.composer import (
    Answer,
    Composer,
    Message,
    Output,
    Part,
    Tool,
    strings_at,
    text_in,
)

GOOGLE_COMPLAINTS = {
    "output_limit": "Unable to submit request because it has a maxOutputTokens value of {cap} but "
    "the supported range is from 1 (inclusive) to {above_limit} (exclusive). Update the value "
    "and try again.",
    "long_prompt": "The input token count ({prompt}) exceeds the maximum number of tokens allowed "
    "({window}).",
    "prefill": "Requests ending with a model turn are not supported.",
    "signature": "Corrupted thought signature.",
    "unanswered_call": "Please ensure that the number of function response parts is equal to the "
    "number of function call parts of the function call turn.",
    "unknown_call": "Please ensure that function response turn comes immediately after a function "
    "call turn.",
}


class GeminiComposer(Composer, GeminiWriter):
    REASONS = {"stop": "STOP", "length": GeminiWriter.CUT, "content_filter": GeminiWriter.FILTERED}
    CODES = {
        400: "INVALID_ARGUMENT",
        401: "UNAUTHENTICATED",
        403: "PERMISSION_DENIED",
        404: "NOT_FOUND",
        429: "RESOURCE_EXHAUSTED",
        500: "INTERNAL",
        503: "UNAVAILABLE",
    }
    COMPLAINTS = GOOGLE_COMPLAINTS
    SCHEMA = (("generationConfig", "responseJsonSchema"), ("generationConfig", "responseSchema"))

    def message(self, turn: Json) -> Message:
        parts = objects(turn.get("parts"))
        if turn.get("role") != "model":
            answered = strings_at(parts, "functionResponse", "name")
            return Message("tool" if answered else "user", text_in(parts), results=answered)
        return Message(
            "assistant",
            text_in(parts),
            calls=strings_at(parts, "functionCall", "name"),
            thoughts=[(None, found) for found in strings_at(parts, "thoughtSignature")],
        )

    def tools(self) -> list[Tool]:
        config = self.request.get("toolConfig", "functionCallingConfig")
        declared = [
            function
            for tool in objects(self.request.get("tools"))
            for function in objects(tool.get("functionDeclarations"))
            if dig(config, "mode") != "NONE"
        ]
        keys = ("parameters", "parametersJsonSchema", "parameters_json_schema")
        return self.offered(declared, dig(config, "allowedFunctionNames", 0), *keys)

    def framer(self) -> Framer:
        return super().framer() if "alt=sse" in self.query else JsonArray()

    def usage_of(self, answer: Answer) -> Json:
        usage = {
            "promptTokenCount": answer.input_tokens,
            "candidatesTokenCount": answer.output_tokens - answer.reasoning_tokens,
            "totalTokenCount": answer.input_tokens + answer.output_tokens,
            "promptTokensDetails": [{"modality": "TEXT", "tokenCount": answer.input_tokens}],
            "thoughtsTokenCount": answer.reasoning_tokens,
        }
        return {name: count for name, count in usage.items() if count}

    def part(self, part: Part, output: Output) -> Json:
        if part.kind != "call":
            return {"text": part.text} | ({"thought": True} if part.kind == "reasoning" else {})
        call: Json = {"functionCall": {"name": part.name, "args": part.arguments, "id": part.id}}
        if part is output.of("call")[0] and (thoughts := output.of("reasoning")):
            call["thoughtSignature"] = thoughts[0].signature
        return call

    def body(self, output: Output) -> Json:
        for index, choice in enumerate(self.answer.outputs):
            self.index = index
            # A call is sent whole or not at all.
            parts = [part for part in choice.parts if not (part.kind == "call" and part.cut)]
            self.chunk(
                [self.part(part, choice) for part in parts], finishReason=self.reason(choice)
            )
        chunks = objects(self.take())
        return chunks[0] | {"candidates": [chunk["candidates"][0] for chunk in chunks]}

    def emit(self, event: Event) -> None:
        if isinstance(event, dict) and (candidate := dig(event, "candidates", 0)):
            candidate["index"] = self.index
            if candidate.get("finishReason", "") is None:
                del candidate["finishReason"]
            event.setdefault(
                "usageMetadata", self.usage_of(Answer([], self.answer.input_tokens, 0, 0))
            )
        super().emit(event)

    def piece(self, part: Part, text: str) -> None:
        if part.kind != "call":
            self.chunk([self.part(Part(part.kind, text), self.answer.outputs[self.index])])

    def close_part(self, part: Part) -> None:
        if part.kind == "call" and not part.cut:
            self.chunk([self.part(part, self.answer.outputs[self.index])])

    def finish(self, output: Output) -> None:
        super().finish(output)
        if self.index == len(self.answer.outputs) - 1 and self.framer().closing:
            self.emit(DONE)
