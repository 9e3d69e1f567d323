"""Why an answer ended, in words that are the same for every provider."""

from enum import StrEnum


class Finish(StrEnum):
    """What ended the generation. Only `STOP` and `TOOL_USE` are whole."""

    STOP = "stop"
    TOOL_USE = "tool_use"
    PAUSE = "pause"
    LENGTH = "length"
    INTERRUPTED = "interrupted"
    CONTENT_FILTER = "content_filter"
    REFUSAL = "refusal"
    ERROR = "error"
    UNKNOWN = "unknown"


class Cause(StrEnum):
    """Why it ended that way, where the evidence decides."""

    END_TURN = "end_turn"
    STOP_SEQUENCE = "stop_sequence"
    PENDING = "pending"
    OUTPUT_BUDGET = "output_budget"
    REASONING_BUDGET = "reasoning_budget"
    CONTEXT_WINDOW = "context_window"
    REPETITION_LOOP = "repetition_loop"
    CONNECTION_LOST = "connection_lost"
    STALLED = "stalled"
    NO_REASON = "no_reason"
    PROMPT = "prompt"
    OUTPUT = "output"
    OVERLOADED = "overloaded"
    RATE_LIMIT = "rate_limit"
    PROVIDER_ERROR = "provider_error"
    MALFORMED_TOOL_CALL = "malformed_tool_call"
    EMPTY_OUTPUT = "empty_output"


WHOLE = frozenset({Finish.STOP, Finish.TOOL_USE})


def summary_of(finish: Finish, cause: Cause | None) -> str:
    """As in `length (output_budget)`."""
    return f"{finish} ({cause})" if cause else str(finish)
