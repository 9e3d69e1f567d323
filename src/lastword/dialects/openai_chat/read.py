"""Reads chat completions and their chunks."""

import json
from typing import TYPE_CHECKING, Any

from msgspec import structs

from lastword.dialects.openai_chat.chunks import plain_chunk
from lastword.dialects.problems import filtered_categories, has_error, own_problem, problem_in
from lastword.dialects.reader import (
    CALL,
    FLOW,
    IDLE,
    WAIT,
    Call,
    Choice,
    Reader,
    as_key,
    as_object,
)
from lastword.dialects.reasons import meaning_of
from lastword.ending import Usage
from lastword.jsontext import Json, dig, objects

if TYPE_CHECKING:
    from lastword.dialects.request import Request

_PLAIN = {"role", "content"}
_NATIVE_REASONS = frozenset(
    {"native_finish_reason", "provider_specific_fields", "stop_reason", "matched_stop"}
)
_LEAST_HIDDEN_REASONING = 8  # Some totals also count a few tokens of the template.


class ChatReader(Reader):
    """Owns the choices of a chat completion, and the numbering of its calls."""

    dialect = "openai-chat"
    INPUT_TOKENS = ("prompt_tokens",)
    CACHED_TOKENS = ("prompt_tokens_details", "cached_tokens")
    CACHE_WRITE_TOKENS = ("prompt_tokens_details", "cache_write_tokens")
    OUTPUT_TOKENS = ("completion_tokens",)
    REASONING_TOKENS = ("completion_tokens_details", "reasoning_tokens")

    _has_one_choice: bool = False
    _has_deltas: bool = False
    _is_for_sdk: bool = False
    """The client reads nothing but deltas, and tells calls apart by their index alone."""
    _was_edited: bool = False
    _renumbered: dict[Any, int] | None = None
    """For each index that a server has used twice, the one that its latest call has instead."""

    @staticmethod
    def recognizes(event: Json) -> bool:
        if "choices" not in event:
            return False
        first = dig(event, "choices", 0)
        if isinstance(first, dict):
            if isinstance(first.get("message"), dict) or isinstance(first.get("delta"), dict):
                return True
            if "text" in first:
                return False
        return str(event.get("object")).startswith(("chat.completion", "chat.multi_completion"))

    @staticmethod
    def is_from_model(event: Json) -> bool:
        choice = as_object(dig(event, "choices", 0))
        has_marks = not event.keys().isdisjoint(("model", "object", "usage"))
        return has_marks or "finish_reason" in choice or "message" not in choice

    def note_request(self, request: "Request") -> None:
        self._is_for_sdk = self.mends and request.stream and request.reads_only_events
        # Some servers number their chunks in the field that is meant for the choice.
        self._has_one_choice = request.stream and request.count == 1
        if self._has_one_choice and self._has_deltas:
            for index in sorted(self.choices)[1:]:
                if self.first.reason is None or self.choices[index].reason is None:
                    self.first.absorb(self.choices.pop(index))

    def read_delta(self, payload: bytes) -> int | None:
        try:
            delta = plain_chunk(payload).choices[0].delta
        except (ValueError, RecursionError):
            return None
        self._has_deltas = True
        thought = delta.reasoning_content or delta.reasoning
        if delta.tool_calls:
            [fragment, *others] = delta.tool_calls
            call = self.first.calls.get(fragment.index)
            is_alone = not (others or delta.content or thought or self._renumbered)
            if call and is_alone and fragment.function.arguments and not call.free_text:
                call.pieces.append(fragment.function.arguments)
                return CALL
        elif not thought:
            if delta.content:
                self.text.append(delta.content)
                return FLOW
        elif not delta.content:
            self.first.reasoning.append(thought)
            return FLOW
        return None

    def _take(self, event: Json) -> int:
        self.id = self.id or event.get("id")
        self.model = self.model or event.get("model")
        self.drops_input |= event.get("system_fingerprint") == "fp_ollama"
        kinds = []
        for entry in objects(event.get("choices")):
            kinds.append(self._take_choice(entry))
        if self._was_edited:
            self.mended, self._was_edited = [event], False
        groq = as_object(event["x_groq"]) if "x_groq" in event else {}
        if self.note_usage(event.get("usage") or groq.get("usage")) and FLOW not in kinds:
            # Usage alone follows the last content, on servers that send content after the reason.
            for choice in self.choices.values():
                choice.content_at_reason = choice.content
            self.has_final_usage = not kinds and self.first.reason is not None
            kinds.append(WAIT)
        if steps := event.get("usage_breakdown") or groq.get("usage_breakdown"):
            self.counts_steps = len(objects(dig(steps, "models"))) > 1
        if groq.get("error"):
            return self.fail(problem_in(groq))
        return max(kinds) if kinds else WAIT if "choices" in event else IDLE

    def _take_choice(self, entry: Json) -> int:
        index = entry.get("index")
        is_first = self._has_one_choice and "delta" in entry and self.first.reason is None
        choice = self.choice(index) if index and not is_first else self.first
        kind = self._take_content(choice, entry)
        if results := entry.get("content_filter_results"):
            choice.categorize(*filtered_categories(results))
        if choice.end(entry.get("finish_reason")):
            kind = CALL if kind == CALL else WAIT
            if not _NATIVE_REASONS.isdisjoint(entry):
                _take_native_reason(choice, entry)
            if entry.get("matched_stop") == "NaN happened":  # SGLang labels this `stop`.
                return self.fail(own_problem("The model's output turned to NaN.", transient=True))
        return self.fail(problem_in(entry)) if "error" in entry and has_error(entry) else kind

    def _take_content(self, choice: Choice, entry: Json) -> int:
        delta, message = entry.get("delta"), entry.get("message")
        if delta is None and not message:  # Mistral lists the turns of its hosted tools.
            turns = objects(entry.get("messages"))
            return max((self._take_message(choice, turn) for turn in turns), default=WAIT)
        self._has_deltas |= delta is not None
        if message and not (delta and (dig(delta, "content") or dig(delta, "tool_calls"))):
            # Beside or after the deltas, `message` is a copy of all that has come so far.
            is_last = entry.get("finish_reason")
            if self._has_deltas and choice.content:
                return self._take_copy(choice, as_object(message)) if is_last else WAIT
            if delta is None or is_last:
                if self._is_for_sdk:
                    entry["delta"], self._was_edited = _as_delta(as_object(message)), True
                return self._take_message(choice, as_object(message))
        return self._take_message(choice, as_object(delta), is_delta=True)

    def _take_copy(self, choice: Choice, copy: Json) -> int:
        """Reads a stream's final copy, for what no delta has brought."""
        text = copy.get("content")
        if isinstance(text, str) and choice is self.first:
            self.compare_with_copy(text)
        if choice.calls or not copy.get("tool_calls"):
            return WAIT
        return self._take_message(choice, {"tool_calls": copy["tool_calls"]})

    def _take_message(self, choice: Choice, message: Json, *, is_delta: bool = False) -> int:
        get = message.get
        if get("role") == "tool":
            _take_hosted_result(choice, get("tool_call_id"))
            return WAIT
        flows = choice.say(text := get("content")) or _take_parts(choice, text)
        if is_delta and not flows and "role" in message:
            choice.reopened_at = choice.reopened_at or len(choice.text)
        for name in message:
            if name not in _PLAIN and message[name]:
                break
        else:
            return FLOW if flows else WAIT
        flows |= choice.think(get("reasoning_content") or get("reasoning"))
        flows |= choice.refuse(get("refusal")) or bool(get("reasoning_details"))
        if is_delta and _ends_speech(get("audio")):
            choice.implied_reason, choice.content_at_reason = "stop", choice.content
        elif get("audio") or get("images"):
            flows = choice.has_media = True
        for tool in objects(get("executed_tools")):
            choice.use_hosted_tool(tool.get("type"))
        calls = objects(get("tool_calls"))
        if any((legacy := as_object(get("function_call"))).values()):
            calls.append({"index": "legacy", "function": legacy})
        for call in calls:
            function = as_object(call.get("function") or call.get("custom"))
            if call.get("id") or any(function.values()):  # Snowflake pads with empty calls.
                key = self._key_of(choice, call, function) if is_delta else _unused_key(choice)
                _take_call(choice.calls.get(key) or choice.calls.setdefault(key, Call()), call)
        return CALL if calls else FLOW if flows else WAIT

    def _key_of(self, choice: Choice, fragment: Json, function: Json) -> Any:
        """Tells which call a fragment belongs to, and numbers it so that a client can tell too."""
        calls, id, name = choice.calls, fragment.get("id"), function.get("name")
        index = as_key(fragment.get("index"))
        moved = self._renumbered if choice is self.first else None
        key = moved.get(index, index) if moved else index
        if (known := calls.get(key)) is None and index is None:
            key = next(reversed(calls), None)
            known = calls.get(key)
        if known is None:
            return key
        # Some servers give every call the same index, or none.
        is_other = id != known.id if id else bool(name) and (index is None or name != known.name)
        if is_other and (index is None or (name and known.name and (known.id or not id))):
            key = _unused_key(choice)
            if choice is self.first:
                self._renumbered = (moved or {}) | {index: key}
        if self._is_for_sdk and self._renumbered and key != index and choice is self.first:
            fragment["index"], self._was_edited = key, True
        return key

    def tokens(self) -> Usage:
        usage = Reader.tokens(self)
        if not (hidden := self._uncounted_reasoning(usage)):
            return usage
        output = (usage.output_tokens or 0) + hidden
        return structs.replace(usage, output_tokens=output, reasoning_tokens=hidden)

    def _uncounted_reasoning(self, usage: Usage) -> int:
        """xAI, and Gemini's chat route, count reasoning in the total but not in the output."""
        total, prompt, output = self.count("total_tokens"), usage.input_tokens, usage.output_tokens
        if not (total and prompt) or (rest := total - prompt - (output or 0)) <= 0:
            return 0
        if usage.reasoning_tokens:
            return rest if rest == usage.reasoning_tokens else 0
        # The rest may be cached tokens, or audio that Mistral counts apart.
        is_input = usage.prompt_tokens != prompt or rest == usage.cached_tokens
        has_audio = self.usage and self.usage.get("prompt_audio_seconds")
        return 0 if is_input or has_audio or rest < _LEAST_HIDDEN_REASONING else rest

    def capped_tokens(self, usage: Usage) -> int | None:
        # xAI, which declares its reasoning, lets it run past the cap.
        is_declared = usage.reasoning_tokens and self.count(*self.REASONING_TOKENS)
        return self.count(*self.OUTPUT_TOKENS) if is_declared else usage.output_tokens


def _take_parts(choice: Choice, content: Any) -> bool:
    if isinstance(content, dict):  # Cloudflare sends JSON answers parsed.
        return choice.say(json.dumps(content, ensure_ascii=False))
    if not isinstance(content, list):
        return False
    for part in objects(content):
        if part.get("type") in ("thinking", "reasoning"):  # Mistral's and Databricks' words.
            choice.has_reasoning = True
            for thought in objects(part.get("thinking") or part.get("summary")):
                choice.think(thought.get("text"))
        elif "text" in part:
            choice.say(part["text"])
        elif not choice.refuse(part.get("refusal")):
            choice.has_media = True
    return bool(content)


def _as_delta(message: Json) -> Json:
    calls = [{**call, "index": at} for at, call in enumerate(objects(message.get("tool_calls")))]
    return message | {"tool_calls": calls} if calls else message


def _ends_speech(audio: Any) -> bool:
    """OpenAI ends a spoken answer with its time of expiry, and with no reason."""
    parts = as_object(audio)
    return bool(parts.get("expires_at")) and not (parts.get("data") or parts.get("transcript"))


def _unused_key(choice: Choice) -> int:
    key = len(choice.calls)
    while key in choice.calls:
        key += key + 1
    return key


def _take_call(call: Call, entry: Json) -> None:
    function = as_object(entry.get("function") or entry.get("custom"))
    id, name = entry.get("id"), function.get("name")
    if id or name:
        call.id, call.name = call.id or id, call.name or name
    call.free_text |= bool(entry.get("custom"))
    call.add(function.get("input" if call.free_text else "arguments"))


def _take_hosted_result(choice: Choice, call_id: Any) -> None:
    """A call that has its result in the same response was the server's own to run."""
    key = next((key for key, call in choice.calls.items() if call.id == call_id), ())
    name = choice.calls.pop(key, Call()).name
    choice.use_hosted_tool(name if name in ("web_search", "web_search_premium") else "connector")


def _take_native_reason(choice: Choice, entry: Json) -> None:
    choice.hint(entry.get("native_finish_reason"))
    # LiteLLM says `stop` for any reason that it does not know, and keeps the original.
    original = dig(entry, "provider_specific_fields", "native_finish_reason")
    if choice.reason == "stop" and isinstance(original, str) and not meaning_of(original):
        choice.end(original)
    else:
        choice.hint(original)
    # vLLM and SGLang give the stop string that matched, or a token id for the end of the turn.
    matched = entry.get("stop_reason") or entry.get("matched_stop")
    if isinstance(matched, str):
        choice.stop_sequence = matched
    elif matched is not None:
        choice.ended_turn = True
