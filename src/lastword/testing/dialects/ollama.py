"""Composes Ollama's responses."""

import time

from lastword.dialects.ollama.write import GenerateWriter, OllamaWriter
from lastword.jsontext import Json, objects
from lastword.testing.dialects.composer import Answer, Composer, Message, Output, Part, strings_at

_DURATIONS = ("total_duration", "load_duration", "prompt_eval_duration", "eval_duration")


class OllamaComposer(Composer, OllamaWriter):
    REASONS = {"stop": "stop", "length": OllamaWriter.CUT, "content_filter": "content_filter"}
    # It checks no history, and lowers a cap without a word.
    COMPLAINTS = {
        "output_limit": "",
        "long_prompt": "the input length exceeds the context length",
        "unanswered_call": "",
        "unknown_call": "",
    }
    SCHEMA = (("format",),)

    def message(self, turn: Json) -> Message:
        message = super().message(turn)
        message.calls = strings_at(turn.get("tool_calls"), "function", "name")
        return message

    def usage_of(self, answer: Answer) -> Json:
        counts = {"prompt_eval_count": answer.input_tokens, "eval_count": answer.output_tokens}
        return dict.fromkeys(_DURATIONS, 1) | counts

    def saying(self, text: str, thinking: str, calls: list[Part]) -> Json:
        """The fields of a line. A call is sent whole or not at all."""
        fields = self.content(text)
        holder = fields.get("message", fields)
        if thinking:
            holder["thinking"] = thinking
        positions = self.answer.outputs[0].of("call")
        for call in calls:
            if not call.cut and "message" in fields:
                function = {"index": positions.index(call), "name": call.name}
                function["arguments"] = call.arguments
                holder.setdefault("tool_calls", []).append({"id": call.id, "function": function})
        return fields

    def body(self, output: Output) -> Json:
        self.finish(output)
        said = output.said("text", "refusal"), output.said("reasoning"), output.of("call")
        return objects(self.take())[0] | self.saying(*said)

    def start(self) -> None:
        self.created_at = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(self.created))

    def piece(self, part: Part, text: str) -> None:
        if part.kind == "reasoning":
            self.line({**self.saying("", text, []), "done": False})
        elif part.kind != "call":
            self.text(text)

    def close_part(self, part: Part) -> None:
        if part.kind == "call" and not part.cut:
            self.line({**self.saying("", "", [part]), "done": False})


class GenerateComposer(OllamaComposer, GenerateWriter):
    bare_prompt = True
