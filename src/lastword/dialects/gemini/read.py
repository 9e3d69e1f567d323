"""Reads generateContent responses. A stream's chunks have the shape of a whole response."""

import re
from itertools import pairwise
from typing import Any, Literal

from msgspec import Raw, Struct
from msgspec.json import Decoder

from lastword.dialects.reader import (
    CALL,
    FLOW,
    IDLE,
    IGNORED,
    WAIT,
    Call,
    Choice,
    Plain,
    Reader,
    as_object,
)
from lastword.ending import Usage
from lastword.jsontext import Json, dig, loads, objects

_MEDIA = ("inlineData", "fileData", "audioTranscription")
_SERVER_TOOLS = ("executableCode", "codeExecutionResult", "toolCall", "toolResponse")
_BESIDE_TEXT = frozenset({"functionCall", "thought", *_MEDIA, *_SERVER_TOOLS})
_SNAKE_KEYS = frozenset({"usage_metadata", "prompt_feedback", "model_version"})
_PATH_STEP = re.compile(r"""\.([^.\[]+)|\[(\d{1,6})\]|\[['"](.*?)['"]\]""")
# The parts of a response whose keys are the API's, and not the model's.
_SNAKE_CASED = ("candidates", "content", "parts", "usageMetadata", "promptFeedback", "functionCall")


class _Part(Plain):
    """Text or a thought."""

    text: str
    thought: bool = False


class _Content(Plain):
    """Content of one part."""

    parts: tuple[_Part]
    role: Raw = IGNORED


class _Rating(Struct, gc=False):
    """A safety rating that did not block."""

    blocked: Literal[False] = False


class _Candidate(Plain, rename="camel"):
    """The first candidate, while it has not ended."""

    content: _Content
    index: Literal[0] = 0
    safety_ratings: list[_Rating] | None = None


class _Chunk(Plain, rename="camel"):
    """A chunk with one candidate. Its usage is decoded only if it turns out to be the last."""

    candidates: tuple[_Candidate]
    usage_metadata: dict[str, Raw] | None = None
    model_version: Raw = IGNORED
    response_id: Raw = IGNORED
    create_time: Raw = IGNORED


_plain_chunk = Decoder(_Chunk).decode


def _camel_cased(value: Any) -> Any:
    """The SDK's `model_dump()`, and so many logs, spell the keys in snake case."""
    if isinstance(value, list):
        return [_camel_cased(item) for item in objects(value)]
    if not isinstance(value, dict):
        return value
    renamed = {
        re.sub(r"_(.)", lambda letter: letter[1].upper(), key): item
        for key, item in value.items()
        if item is not None
    }
    return {k: _camel_cased(item) if k in _SNAKE_CASED else item for k, item in renamed.items()}


class GeminiReader(Reader):
    """Owns a response's candidates, and the token by which Gemini can take it up again."""

    dialect = "gemini"
    INPUT_TOKENS = ("promptTokenCount",)
    CACHED_TOKENS = ("cachedContentTokenCount",)
    OUTPUT_TOKENS = ("candidatesTokenCount",)
    REASONING_TOKENS = ("thoughtsTokenCount",)
    reasoning_is_extra = True

    _latest_usage: dict[str, Raw] | None = None
    _pieces_at_token: int = -1

    @property
    def _pieces(self) -> int:
        return self.first.content + len(self.first.reasoning)

    @property
    def at_checkpoint(self) -> bool:
        """The stream broke off just where its latest token would take it up."""
        broke_off = self.first.reason is None and not (self.problem or self.first.calls)
        return broke_off and self._pieces_at_token == self._pieces

    @staticmethod
    def recognizes(event: Json) -> bool:
        first = dig(event, "candidates", 0)
        if isinstance(first, dict):
            has_reason = "finishReason" in first or "finish_reason" in first
            return has_reason or isinstance(first.get("content"), dict)
        keys = ("promptFeedback", "usageMetadata", "prompt_feedback")
        return any(isinstance(event.get(key), dict) for key in keys)

    def read_delta(self, payload: bytes) -> int | None:
        try:
            chunk = _plain_chunk(payload)
        except (ValueError, RecursionError):
            return None
        part = chunk.candidates[0].content.parts[0]
        if not part.text:
            return None
        (self.first.reasoning if part.thought else self.text).append(part.text)
        self._latest_usage = chunk.usage_metadata or self._latest_usage
        return FLOW

    def read_last(self, payload: bytes) -> int | None:
        kind = super().read_last(payload)
        if kind is None and payload[:1] == b"{":
            # With no sentinel, a torn chunk is the only sign that a STOP was not the last.
            self.first.content_at_reason = -1
        return kind

    def tokens(self) -> Usage:
        if self._latest_usage:
            self.note_usage({key: loads(value) for key, value in self._latest_usage.items()})
        return super().tokens()

    def note_usage(self, usage: Any) -> bool:
        if self._latest_usage and as_object(usage):
            self._latest_usage = None
        return super().note_usage(usage)

    def _take(self, event: Json) -> int:
        if not _SNAKE_KEYS.isdisjoint(event) or dig(event, "candidates", 0, "finish_reason"):
            event = _camel_cased(event)
        self.id = self.id or event.get("responseId")
        self.model = self.model or event.get("modelVersion")
        kinds = list(map(self._take_candidate, objects(event.get("candidates"))))
        blocked = "promptFeedback" in event and dig(event, "promptFeedback", "blockReason")
        if blocked and not str(blocked).endswith("_UNSPECIFIED"):
            self.prompt_blocked = True
            self.first.categorize(blocked, *_blocked(event["promptFeedback"]))
        has_usage = self.note_usage(event.get("usageMetadata"))
        return max(kinds) if kinds else WAIT if has_usage or blocked else IDLE

    def _take_candidate(self, candidate: Json) -> int:
        choice = self.choice(candidate.get("index"))
        kinds = [_take_part(choice, part) for part in objects(dig(candidate, "content", "parts"))]
        kind = CALL if CALL in kinds else FLOW if FLOW in kinds else WAIT
        if token := candidate.get("continuationToken"):
            self.resume_token, self._pieces_at_token = token, self._pieces
        if "safetyRatings" in candidate:
            choice.categorize(*_blocked(candidate))
        reason = candidate.get("finishReason")
        if reason in (0, "FINISH_REASON_UNSPECIFIED") and kind == FLOW:
            return kind  # Clients that write out defaults put this on every chunk.
        return max(kind, WAIT) if choice.end(reason) else kind


def _blocked(holder: Json) -> list[Any]:
    ratings = objects(holder.get("safetyRatings"))
    return [rating.get("category") for rating in ratings if rating.get("blocked")]


def _take_part(choice: Choice, part: Json) -> int:
    if _BESIDE_TEXT.isdisjoint(part):
        return FLOW if choice.say(part.get("text")) else WAIT
    if (function := part.get("functionCall")) is not None:
        _take_call(choice, as_object(function))
        return CALL
    if part.get("thought"):
        choice.has_reasoning = True
        choice.think(part.get("text"))
    elif any(part.get(key) is not None for key in _MEDIA):
        choice.has_media = True
    elif tool := next((key for key in _SERVER_TOOLS if part.get(key) is not None), None):
        choice.use_hosted_tool(dig(part, tool, "toolType") or dig(part, tool, "tool_type") or tool)
    elif not choice.say(part.get("text")):
        return WAIT
    return FLOW


def _take_call(choice: Choice, function: Json) -> None:
    if function.get("name") or not choice.calls:
        arguments = as_object(function.get("args"))
        started = Call(function.get("id"), function.get("name"), parsed=arguments.copy())
        choice.calls[len(choice.calls)] = started
    call = choice.calls[len(choice.calls) - 1]
    call.unfinished = bool(function.get("willContinue")) or call.parsed is None
    for piece in objects(function.get("partialArgs")):
        call.unfinished |= not _set_argument(call, piece)


def _set_argument(call: Call, piece: Json) -> bool:
    """Applies one streamed piece of the arguments, which names its place by a JSON path.

    If the piece has no place, the arguments are lost for good.
    """
    found = _PATH_STEP.findall(str(piece.get("jsonPath")))[:200]
    path = [int(index) if index else name or quoted for name, index, quoted in found] or [""]
    holder, last = call.parsed, path[-1]
    for step, following in pairwise(path):
        if dig(holder, step) is None:
            _assign(holder, step, [] if isinstance(following, int) else {})
        holder = dig(holder, step)
    if isinstance(more := piece.get("stringValue"), str):
        # CPython grows a string in place if nothing else refers to it, and else copies it all.
        text = dig(holder, last)
        text = text if isinstance(text, str) else ""
        _assign(holder, last, None)
        text += more
        placed = _assign(holder, last, text)
    else:
        placed = _assign(holder, last, piece.get("numberValue", piece.get("boolValue")))
    call.parsed = call.parsed if placed else None
    return placed


def _assign(holder: Any, step: str | int, value: Any) -> bool:
    if isinstance(holder, dict):
        holder[step] = value
    elif isinstance(holder, list) and isinstance(step, int) and step <= len(holder):
        holder[step : step + 1] = [value]
    else:
        return False
    return True
