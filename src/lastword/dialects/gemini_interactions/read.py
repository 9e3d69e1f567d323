"""Reads interactions and their events."""

from typing import Any, Literal

from msgspec import Raw, field
from msgspec.json import Decoder

from lastword.dialects.problems import problem_in
from lastword.dialects.reader import (
    CALL,
    FLOW,
    IDLE,
    IGNORED,
    WAIT,
    Call,
    Plain,
    Reader,
    as_key,
    as_object,
)
from lastword.jsontext import Json, dig, objects

RUNNING = ("in_progress", "queued")
_INPUTS = ("user_input", "system_input", "function_result")
_MEDIA = ("image", "audio", "video", "document")


class _Text(Plain):
    """More text."""

    type: Literal["text"]
    text: str


class _TextEvent(Plain):
    """An event that adds text to a step."""

    event_type: Literal["step.delta"]
    delta: _Text
    index: int | None = None
    event_id: str | None = None
    metadata: Raw = IGNORED


_text_event = Decoder(_TextEvent).decode


class InteractionsReader(Reader):
    """Owns an interaction's steps. Until May 2026 the API called them contents and outputs."""

    dialect = "gemini-interactions"
    INPUT_TOKENS = ("total_input_tokens",)
    CACHED_TOKENS = ("total_cached_tokens",)
    OUTPUT_TOKENS = ("total_output_tokens",)
    REASONING_TOKENS = ("total_thought_tokens",)
    reasoning_is_extra = True

    _in_output: bool = False
    _ids: set[str] = field(default_factory=set)

    @staticmethod
    def recognizes(event: Json) -> bool:
        if str(event.get("event_type")).startswith(("interaction.", "step.")):
            return True
        has_steps = isinstance(event.get("steps"), list) and ("model" in event or "agent" in event)
        return "status" in event and (has_steps or event.get("object") == "interaction")

    def read_delta(self, payload: bytes) -> int | None:
        try:
            event = _text_event(payload)
        except (ValueError, RecursionError):
            return None
        self._note_id(event.event_id)
        return (
            FLOW
            if event.index not in self.first.calls and self.first.say(event.delta.text)
            else None
        )

    def has_read(self, event: Json) -> bool:
        return as_key(event.get("event_id")) in self._ids

    def _note_id(self, id: str | None) -> None:
        if id:
            self.cursor = id
            self._ids.add(id)

    def _take(self, event: Json) -> int:
        index, choice = as_key(event.get("index")), self.first
        interaction = as_object(event.get("interaction", event))
        self._note_id(as_key(event.get("event_id")))
        match event.get("event_type"):
            case "step.start" | "content.start":
                return self._take_step(index, as_object(event.get("step") or event.get("content")))
            case "step.delta" | "content.delta":
                return self._take_delta(index, as_object(event.get("delta")))
            case "step.stop" | "content.stop":
                return CALL if index in choice.calls else WAIT if self._in_output else FLOW
            case "interaction.created" | "interaction.start":
                self.id, self.model = interaction.get("id"), interaction.get("model")
            case "interaction.status_update":
                if event.get("status") not in RUNNING:
                    choice.end(event.get("status"))
                self.resume_token = event.get("continuation_token")
                self.note_usage(event.get("usage"))
            case "interaction.completed" | "interaction.complete" | None:
                self._take_interaction(interaction)
            case _:
                return IDLE
        return WAIT

    def _take_interaction(self, interaction: Json) -> None:
        self.id = interaction.get("id") or self.id
        self.model = interaction.get("model") or self.model
        if not self.first.content:
            steps = objects(interaction.get("steps") or interaction.get("outputs"))
            # A fetched interaction lists its input too.
            inputs = [at for at, step in enumerate(steps) if step.get("type") in _INPUTS]
            for at in range(max(inputs, default=-1) + 1, len(steps)):
                self._take_step(at, steps[at])
        self.first.end(interaction.get("status"))
        self.resume_token = interaction.get("continuation_token") or self.resume_token
        self.note_usage(interaction.get("usage"))
        self.closed = True
        if interaction.get("status") == "failed" and interaction.get("errors"):
            self.fail(problem_in(dig(interaction, "errors", 0)))

    def _take_step(self, index: Any, step: Json) -> int:
        choice, kind = self.first, step.get("type")
        if kind == "text" or kind in _MEDIA:
            step, kind = {"content": [step]}, "model_output"
        self._in_output = kind == "model_output"
        if kind == "function_call":
            choice.calls[index] = Call(step.get("id"), step.get("name"))
            choice.calls[index].add(step.get("arguments"))
            return CALL
        if self._in_output:
            kinds = [self._take_delta(index, content) for content in objects(step.get("content"))]
            return self.fail(problem_in(step)) if step.get("error") else min(kinds, default=WAIT)
        if kind == "thought":
            choice.has_reasoning = True
            for summary in objects(step.get("summary")):
                choice.think(summary.get("text"))
        elif kind and kind not in _INPUTS:
            choice.use_hosted_tool(kind)
        return WAIT

    def _take_delta(self, index: Any, delta: Json) -> int:
        choice, kind = self.first, delta.get("type")
        if call := choice.calls.get(index):
            call.id, call.name = call.id or delta.get("id"), call.name or delta.get("name")
            call.add(delta.get("arguments"))
            return CALL
        if kind == "text":
            return FLOW if choice.say(delta.get("text")) else WAIT
        if kind in _MEDIA:
            choice.has_media = True
        elif kind == "thought_summary":
            choice.think(dig(delta, "content", "text"))
        elif kind != "thought_signature":
            return WAIT
        return FLOW
