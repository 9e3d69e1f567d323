"""Every reason that a provider is known to give, and what it means.

There is one table, not one per dialect, because bridges leak each API's words into the others.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from lastword.ending import Cause, Finish


class Meaning(NamedTuple):
    """What a reason or an error stands for."""

    finish: Finish
    cause: Cause | None = None
    transient: bool = False
    """The same request may well succeed."""


WORDS: dict[Meaning, tuple[str, ...]] = {
    Meaning(Finish.STOP): ("stop", "completed", "end", "finish", "finished", "normal"),
    Meaning(Finish.STOP, Cause.END_TURN): (
        "end_turn",
        "complete",
        "eos",
        "eos_token",
        "eosFound",
        "load",
        "unload",
    ),
    Meaning(Finish.STOP, Cause.STOP_SEQUENCE): (
        "stop_sequence",
        "stopStringFound",
        "word",
        "stop_criteria_met",
    ),
    Meaning(Finish.TOOL_USE): (
        "tool_calls",
        "tool_call",
        "tool_use",
        "function_call",
        "requires_action",
    ),
    Meaning(Finish.PAUSE): ("pause_turn", "compaction"),
    Meaning(Finish.PAUSE, Cause.PENDING): ("queued", "in_progress", "idle"),
    Meaning(Finish.LENGTH): (
        "length",
        "limit",
        "incomplete",
        "max_messages",
        "server_timeout",
        "continuation",
        "requires_continuation",
        "budget_exceeded",
    ),
    Meaning(Finish.LENGTH, Cause.OUTPUT_BUDGET): (
        "max_tokens",
        "max_output_tokens",
        "maxPredictedTokensReached",
    ),
    Meaning(Finish.LENGTH, Cause.REASONING_BUDGET): ("reasoning_deadline_exceeded",),
    Meaning(Finish.LENGTH, Cause.CONTEXT_WINDOW): (
        "model_length",
        "model_context_window_exceeded",
        "contextLengthReached",
        "error_limit",
    ),
    Meaning(Finish.LENGTH, Cause.REPETITION_LOOP): ("repetition",),
    Meaning(Finish.CONTENT_FILTER): (
        "content_filter",
        "content_filtered",
        "guardrail_intervened",
        "sensitive",
        "error_toxic",
        "safety",
        "recitation",
        "language",
        "blocklist",
        "prohibited_content",
        "spii",
        "model_armor",
        "escalation",
        "image_safety",
        "image_prohibited_content",
        "image_recitation",
    ),
    Meaning(Finish.REFUSAL): ("refusal",),
    Meaning(Finish.ERROR, Cause.OVERLOADED, transient=True): ("insufficient_system_resource",),
    Meaning(Finish.ERROR, Cause.PROVIDER_ERROR, transient=True): (
        "error",
        "failed",
        "abort",
        "aborted",
        "network_error",
        "timeout",
        "malformed_response",
        "malformed_model_output",
    ),
    Meaning(Finish.ERROR, Cause.PROVIDER_ERROR): (
        "cancelled",
        "user_cancel",
        "steered",
        "schema_enforcement_failed",
        "too_many_tool_calls",
        "missing_thought_signature",
        "pup_limited_disabled",
        "no_image",
        "other",
        "image_other",
        "finish_reason_unspecified",
    ),
    Meaning(Finish.ERROR, Cause.MALFORMED_TOOL_CALL): (
        "malformed_function_call",
        "malformed_tool_use",
        "unexpected_tool_call",
        "function_call_filter: malformed_function_call",
    ),
}

# Vertex sends these numbers to clients that ask for integer enums. The Gemini API numbers some
# from 6 on differently, but none of those is a whole ending in either.
_VERTEX_NUMBERS = (
    "finish_reason_unspecified",
    "stop",
    "max_tokens",
    "safety",
    "recitation",
    "other",
    "blocklist",
    "prohibited_content",
    "spii",
    "malformed_function_call",
    "model_armor",
    "image_safety",
)

_IGNORED = re.compile(r"\Afinishreason\.|(?<=[a-z])[_-]")


def _plain(reason: str) -> str:
    """Bridges write `tool_calls` as `tool-calls`, `toolCalls` or `FinishReason.TOOL_CALLS`."""
    return _IGNORED.sub("", reason.lower())


_MEANINGS = {_plain(word): meaning for meaning, words in WORDS.items() for word in words}
_MEANINGS |= {str(number): _MEANINGS[_plain(word)] for number, word in enumerate(_VERTEX_NUMBERS)}


@lru_cache(maxsize=64)
def meaning_of(reason: str | int) -> Meaning | None:
    return _MEANINGS.get(_plain(str(reason)))
