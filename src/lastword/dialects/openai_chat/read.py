"""Reads chat completions and their chunks."""

import json
from typing import Any, Literal

from msgspec import Struct
from msgspec.json import Decoder

from lastword.dialects.problems import filtered_categories, has_error, own_problem, problem_in
from lastword.dialects.reader import CALL, FLOW, IDLE, WAIT, Call, Choice, Reader
from lastword.ending import Usage
from lastword.jsontext import Json, dig, objects

# These types fit only a chunk that adds one piece to the first choice and says nothing else.


class _Arguments(Struct, gc=False):
    arguments: str
    name: Literal[""] | None = None


class _Fragment(Struct, gc=False):
    index: int
    function: _Arguments
    id: Literal[""] | None = None


class _Delta(Struct, gc=False):
    content: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    tool_calls: list[_Fragment] | None = None
    function_call: None = None
    refusal: None = None


class _Choice(Struct, gc=False):
    delta: _Delta
    index: Literal[0] = 0
    finish_reason: Literal[""] | None = None
    error: None = None


class _Chunk(Struct, gc=False):
    choices: tuple[_Choice]
    usage: None = None
    error: None = None
    x_groq: None = None


_plain_chunk = Decoder(_Chunk).decode
_ONLY_TEXT = {"role", "content"}


class ChatReader(Reader):
    dialect = "openai-chat"
    INPUT_TOKENS = ("prompt_tokens",)
    CACHED_TOKENS = ("prompt_tokens_details", "cached_tokens")
    CACHE_WRITE_TOKENS = ("prompt_tokens_details", "cache_write_tokens")
    OUTPUT_TOKENS = ("completion_tokens",)
    REASONING_TOKENS = ("completion_tokens_details", "reasoning_tokens")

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
        return str(event.get("object")).startswith("chat.completion")

    def read_delta(self, payload: bytes) -> int | None:
        try:
            delta = _plain_chunk(payload).choices[0].delta
        except (ValueError, RecursionError):
            return None
        if delta.tool_calls:
            [fragment, *others] = delta.tool_calls
            call = self.first.calls.get(fragment.index)
            if call and not others and not delta.content:
                call.pieces.append(fragment.function.arguments)
                return CALL
        elif delta.content:
            self.text.append(delta.content)
            return FLOW
        elif self.first.think(delta.reasoning_content or delta.reasoning):
            return FLOW
        return None

    def _take(self, event: Json) -> int:
        self.id = self.id or event.get("id")
        self.model = self.model or event.get("model")
        kinds = [self._take_choice(entry) for entry in objects(event.get("choices"))]
        groq = event.get("x_groq")
        if (
            self.note_usage(event.get("usage") or (groq and groq.get("usage")))
            and FLOW not in kinds
        ):
            # Usage alone follows the last content, on servers that send content after the reason.
            for choice in self.choices.values():
                choice.content_at_reason = choice.content
            self.has_final_usage = not kinds and self.first.reason is not None
            kinds.append(WAIT)
        if groq and groq.get("error"):
            return self.fail(problem_in(groq))
        return max(kinds, default=WAIT if "choices" in event else IDLE)

    def _take_choice(self, entry: Json) -> int:
        index = entry.get("index")
        choice = self.choice(index) if index else self.first
        kind = self._take_content(choice, entry)
        if results := entry.get("content_filter_results"):
            choice.categorize(*filtered_categories(results))
        if choice.end(entry.get("finish_reason")):
            kind = max(kind, WAIT)
            _take_native_reason(choice, entry)
            if entry.get("matched_stop") == "NaN happened":  # SGLang labels this `stop`.
                return self.fail(own_problem("The model's output turned to NaN.", transient=True))
        return self.fail(problem_in(entry)) if has_error(entry) else kind

    def _take_content(self, choice: Choice, entry: Json) -> int:
        delta = entry.get("delta")
        # Perplexity sends both: the text so far in `message`, and a delta that may be empty.
        if "message" in entry and entry.get("finish_reason") and not choice.content:
            delta = delta if dig(delta, "content") or dig(delta, "tool_calls") else None
        message = entry.get("message") or entry.get("delta") if delta is None else delta
        if not isinstance(message, dict):
            return WAIT
        get = message.get
        if get("role") == "tool":  # Mistral streams the results of its connectors.
            choice.use_hosted_tool("connector")
        flows = _take_text(choice, get("content"))
        if message.keys() <= _ONLY_TEXT:
            return FLOW if flows else WAIT
        flows |= choice.think(get("reasoning_content") or get("reasoning"))
        flows |= choice.refuse(get("refusal")) or bool(get("reasoning_details"))
        if get("audio") or get("images"):
            flows = choice.has_media = True
        for tool in objects(get("executed_tools")):
            choice.use_hosted_tool(tool.get("type"))
        calls = objects(get("tool_calls"))
        if (legacy := get("function_call")) and any(legacy.values()):
            calls.append({"index": "legacy", "function": legacy})
        for position, call in enumerate(calls):
            _take_call(choice, call, None if message is entry.get("delta") else position)
        return CALL if calls else FLOW if flows else WAIT

    def visible_tokens(self, usage: Usage) -> int | None:
        # xAI counts reasoning outside completion_tokens, which its total shows.
        if usage.reasoning_tokens and self.count("total_tokens") == (
            (usage.input_tokens or 0) + (usage.output_tokens or 0) + usage.reasoning_tokens
        ):
            return usage.output_tokens
        return super().visible_tokens(usage)


def _take_text(choice: Choice, content: Any) -> bool:
    if isinstance(content, dict):  # Cloudflare sends JSON answers parsed.
        return choice.say(json.dumps(content, ensure_ascii=False))
    if not isinstance(content, list):
        return choice.say(content)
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


def _take_call(choice: Choice, entry: Json, position: int | None) -> None:
    function = entry.get("function") or entry.get("custom") or {}
    id, name, calls = entry.get("id"), function.get("name"), choice.calls
    if not (id or any(function.values())):
        return  # Snowflake pads with empty calls.
    key = entry.get("index") if position is None else position
    if key is None:  # Without an index, a name or a new id begins the next call.
        latest = next(reversed(calls), None)
        same = latest is not None and (calls[latest].id == id if id else not name)
        key = latest if same else ("unnumbered", len(calls))
    elif (known := calls.get(key)) and id and name and known.id and known.id != id:
        # Some servers give every call the same index.
        calls["earlier", len(calls)] = calls.pop(key)
    call = calls.get(key) or calls.setdefault(key, Call())
    call.id = call.id or id
    call.name = call.name or name
    call.free_text |= bool(entry.get("custom"))
    call.add(function.get("input" if call.free_text else "arguments"))


def _take_native_reason(choice: Choice, entry: Json) -> None:
    choice.hint(entry.get("native_finish_reason"))
    if fields := entry.get("provider_specific_fields"):
        choice.hint(dig(fields, "native_finish_reason"))
    # vLLM and SGLang give the stop string that matched, or a token id for the end of the turn.
    matched = entry.get("stop_reason") or entry.get("matched_stop")
    if isinstance(matched, str):
        choice.stop_sequence = matched
    elif matched is not None:
        choice.ended_turn = True
