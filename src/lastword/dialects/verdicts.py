"""A gateway's verdict: the ending of a call that it could not make whole, inside an API's error.

It is written twice. The `lastword` field has every detail. A tag in the message has the finish and
the cause, since some SDKs and most frameworks keep nothing of an error but its message.
"""

import re
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from lastword.ending import WHOLE, Cause, Ending, Finish, Usage, summary_of
from lastword.jsontext import Json, loads

FIELD = "lastword"

_FAULTS = "|".join(finish for finish in Finish if finish not in WHOLE)
_TAG = re.compile(rf"\[lastword: ({_FAULTS})(?: \((\w+)\))?, call [\w-]+\]")
_COUNTS = ("input_tokens", "output_tokens", "reasoning_tokens")
_LONGEST_ERROR = 1 << 16
_SHORTEST_ANSWER, _QUOTE, _LONGEST_SEARCHED = 8, 20, 1000


class _Verdict(Struct):
    """The field, as it is read. A cause is text here, since a later release may add some."""

    finish: Finish
    cause: str | None = None
    raw: str | int | None = None
    usage: Usage = Usage()
    categories: tuple[str, ...] = ()
    retry_after: float | None = None
    detail: str | None = None
    choices: tuple["_Verdict", ...] = ()


def tag_for(ending: Ending, call_id: str) -> str:
    return f"[lastword: {ending.summary}, call {call_id}]"


def field_for(ending: Ending) -> Json:
    """It holds no word of the answer, because SDKs put an error's body in their logs."""
    usage = {name: getattr(ending.usage, name) for name in _COUNTS}
    return _described(ending) | {"attempts": len(ending.attempts), "usage": usage}


def safe_detail(ending: Ending) -> str | None:
    """The provider's error message, unless it may quote the answer."""
    detail = ending.detail
    if not detail or ending.cause is Cause.MALFORMED_TOOL_CALL:
        return None
    written = (ending.text, ending.refusal or "", *(c.raw_arguments for c in ending.tool_calls))
    return None if any(_may_quote(detail, text.strip()) for text in written) else detail


def _may_quote(message: str, text: str) -> bool:
    if len(text) <= _SHORTEST_ANSWER:
        return False
    if len(message) > _LONGEST_SEARCHED or text[:_QUOTE] in message or text[-_QUOTE:] in message:
        return True
    return any(message[at : at + _QUOTE] in text for at in range(0, len(message) - _QUOTE + 1, 4))


def _described(ending: Ending) -> Json:
    where_they_apply = {
        "raw": ending.raw,
        "categories": ending.categories,
        "retry_after": ending.retry_after,
        "detail": safe_detail(ending),
        "choices": [_described(choice) for choice in ending.choices],
    }
    present = {key: value for key, value in where_they_apply.items() if value}
    return {"finish": ending.finish, "cause": ending.cause, **present}


def verdict_in(error: Any) -> Ending | None:
    """The verdict in an error's body or in any text that quotes its message. It is never whole."""
    if isinstance(error, str):
        error = error[:_LONGEST_ERROR]
        with suppress(ValueError):
            if error.startswith("{") and (verdict := verdict_in(loads(error))):
                return verdict
        return _in_message(error)
    if not isinstance(error, dict):
        return None
    error = inner if isinstance(inner := error.get("error"), dict) else error
    message = error.get("message") or error.get("Message") or error.get("error")
    tagged = _in_message(message) if isinstance(message, str) else None
    if FIELD in error:
        with suppress(msgspec.ValidationError, RecursionError):
            stated = msgspec.convert(error[FIELD], _Verdict)
            if stated.finish not in WHOLE:
                return _ending(stated, tagged.advice if tagged else "")
    return tagged


def _in_message(message: str) -> Ending | None:
    if not (tag := _TAG.search(message)):
        return None
    ending = _ending(_Verdict(Finish(tag[1]), tag[2]))
    advice = message[: tag.start()].partition(summary_of(ending.finish, ending.cause) + ". ")[2]
    return msgspec.structs.replace(ending, advice=advice.strip())


def _ending(verdict: _Verdict, advice: str = "") -> Ending:
    return Ending(
        verdict.finish,
        next((cause for cause in Cause if cause == verdict.cause), None),
        verdict.raw,
        advice=advice,
        usage=verdict.usage,
        categories=verdict.categories,
        retry_after=verdict.retry_after,
        detail=verdict.detail,
        choices=tuple(map(_ending, verdict.choices)),
    )
