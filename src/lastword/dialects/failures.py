"""The error by which a gateway tells a client that its answer is not whole.

Clients decide what to do by an error's code and words: Codex compacts its history on one code, and
LiteLLM runs its fallbacks on others. So the error keeps those that the provider used.
"""

from typing import NamedTuple

from lastword.dialects import verdicts
from lastword.dialects.base import Dialect
from lastword.dialects.problems import Problem
from lastword.ending import Cause, Ending, Finish
from lastword.errors import error_for
from lastword.jsontext import Json

INCOMPLETE = 422
"""The one status that no official SDK retries and that all of them raise on."""

_OWN_CODE = "incomplete_response"
# Clients read the limit or the time to wait from the provider's message for these.
_TOLD_IN_WORDS = (Cause.CONTEXT_WINDOW, Cause.RATE_LIMIT, Cause.OVERLOADED)


class _Blocked(NamedTuple):
    """How an API words an error for an answer that it blocked, where it only gave a reason."""

    codes: tuple[str, ...] = ()
    message: str = ""
    finishes: tuple[Finish, ...] = (Finish.CONTENT_FILTER,)


_BLOCKED_BY_OPENAI = _Blocked(
    ("content_policy_violation", "invalid_request_error"),
    "The request was rejected as a result of the safety system.",
)
_BLOCKED = {
    "openai-chat": _BLOCKED_BY_OPENAI,
    "openai-completions": _BLOCKED_BY_OPENAI,
    "openai-responses": _BLOCKED_BY_OPENAI,
    "anthropic": _Blocked(
        ("invalid_request_error",),
        "Output blocked by content filtering policy.",
        (Finish.CONTENT_FILTER, Finish.REFUSAL),
    ),
    "gemini": _Blocked(message="The response was blocked."),
}
# Codex acts on the code in a stream's last event, and takes any 422 for a reason to try again.
_READS_CODES_ONLY_IN_STREAMS = ("openai-responses",)


class Failure(NamedTuple):
    body: Json
    needs_stream: bool
    """A client that asked for a stream must get this as an event, even if nothing came before."""


def failure_for(dialect: Dialect, ending: Ending, problem: Problem | None, call_id: str) -> Failure:
    """`problem` is the provider's latest error, if it gave one."""
    codes, words = _providers_words(dialect, ending, problem)
    parts = (error_for(ending).message, verdicts.tag_for(ending, call_id), words)
    message = " ".join(filter(None, parts))
    body = dialect.error_body(INCOMPLETE, codes[0] if codes else _OWN_CODE, message)
    error = body["error"] if isinstance(body.get("error"), dict) else body
    if len(codes) > 1 and "code" in error and "type" in error:
        error["type"] = codes[1]
    error[verdicts.FIELD] = verdicts.field_for(ending)
    return Failure(body, bool(codes) and dialect.name in _READS_CODES_ONLY_IN_STREAMS)


def _providers_words(
    dialect: Dialect, ending: Ending, problem: Problem | None
) -> tuple[tuple[str, ...], str | None]:
    """Its code and type, and its message."""
    # An error that only stopped a repair is not why the answer is cut.
    codes = problem.codes if problem and problem.meaning.finish is ending.finish else ()
    is_told = ending.cause in _TOLD_IN_WORDS or ending.finish is Finish.CONTENT_FILTER
    words = verdicts.safe_detail(ending) if is_told else None
    blocked = _BLOCKED.get(dialect.name, _Blocked())
    if ending.finish in blocked.finishes:
        return codes or blocked.codes, words or blocked.message
    return codes, words
