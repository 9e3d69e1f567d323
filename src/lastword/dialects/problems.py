"""What a provider's error says: its class, how long to wait, and which limit was passed."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from lastword.dialects import cap_errors
from lastword.dialects.reasons import Meaning
from lastword.dialects.verdicts import verdict_in
from lastword.ending import Cause, Ending, Finish
from lastword.jsontext import Json, dig, objects
from lastword.limits import MAX_DETAIL_LENGTH

_BUSY = Meaning(Finish.ERROR, Cause.OVERLOADED, transient=True)
_THROTTLED = Meaning(Finish.ERROR, Cause.RATE_LIMIT, transient=True)
_BROKEN = Meaning(Finish.ERROR, Cause.PROVIDER_ERROR, transient=True)
_REJECTED = Meaning(Finish.ERROR, Cause.PROVIDER_ERROR)

# Matched in order against the error's codes and message, in lower case.
_CLASSES = (
    (
        r"output (token )?limit (was )?reached|reached (the|its) (maximum )?output (token )?limit"
        r"|max completion tokens reached"
        r"|^[^|]*\| token limit reached|^[^|]*\bmax_(output_)?tokens [^|]*\|",
        Meaning(Finish.LENGTH, Cause.OUTPUT_BUDGET),
    ),
    # Nova says this of a call that the cap cut.
    (r"invalid sequence as part of tooluse", Meaning(Finish.LENGTH)),
    (
        # Waiting does not help: the account is spent, or one request is above a minute's quota.
        r"insufficient_quota|(spend|usage)_limit_reached|exceeded_current_quota|^[^|]*billing_"
        r"|request too large for .* per min|insufficient balance",
        Meaning(Finish.ERROR, Cause.RATE_LIMIT),
    ),
    (r"rate.?limit|throttl|resource_exhausted|too many requests|^429 ", _THROTTLED),
    (
        r"context_length_exceeded|exceed_context_size|too_many_(prompt_)?tokens"
        r"|exceeds? (the )?(available )?context|maximum context length|max context length"
        r"|(prompt|input) (is )?too long|maximum number of tokens allowed|maximum prompt length"
        r"|reduce the length of the messages|greater than the context length"
        r"|context size has been exceeded|input tokens exceeded|tokens in the prompt cannot"
        r"|longer than the model's context|max_prompt_tokens_exceeded|context window exceeds"
        r"|exceeded model token limit|`inputs` tokens \+ `max_new_tokens`"
        r"|context length (is|of) only|longer than the maximum model length"
        r"|range of input length|maximum allowed input length"
        r"|input token count is \d+ but model only supports",
        Meaning(Finish.ERROR, Cause.CONTEXT_WINDOW),
    ),
    (
        r"output blocked by content filter|output data may contain inappropriate"
        r"|output_content_blocked|misalignment_policy|moderation_blocked [^|]*\boutput \|",
        Meaning(Finish.CONTENT_FILTER, Cause.OUTPUT),
    ),
    (
        r"content_filter|content_policy_violation|responsibleaipolicyviolation"
        r"|data_?inspection_?failed|requires moderation|flagged as potentially violating"
        r"|^[^|]*((bio|cyber)_policy|moderation_blocked)",
        Meaning(Finish.CONTENT_FILTER, Cause.PROMPT),
    ),
    (
        r"tool_use_failed|invalid_tool_generation|error parsing tool call",
        Meaning(Finish.ERROR, Cause.MALFORMED_TOOL_CALL),
    ),
    (r"overloaded|^[^|]*unavailable|^5(03|29) |at capacity|server is busy|slow_down", _BUSY),
    (
        r"^4(?!08|09|99)\d\d |^[^|]*(invalid|validation|authentication|permission|not_found)"
        r"|^[^|]*(image|data_residency|usage_not_included)",
        _REJECTED,
    ),
)

_WAIT = r"(?:try again|retry) (?:in|after) (?:(\d+)m(?!s|i))?(\d+(?:\.\d+)?) ?(ms|mil|s|min)"
_CUT_JSON = "max completion tokens reached before generating a valid document"
_SECONDS = {"ms": 0.001, "mil": 0.001, "s": 1.0, "min": 60.0}
_ENVELOPE_KEYS = frozenset(
    {"base_resp", "Response", "success", "error_msg", "msg", "code", "statusCode"}
)
_PLAIN_ENVELOPE = frozenset({"code", "statusCode", "message", "data"})
_SUCCESS_CODES = ("none", "0", "200", "ok", "success")
_MINIMAX_CODES = {
    "1000": "server_error",
    "1001": "timeout",
    "1002": "rate_limit",
    "1008": "insufficient_quota",
    "1013": "server_error",
    "1024": "server_error",
    "1026": "content_filter",
    "1027": "output_content_blocked",
    "1033": "server_error",
    "1039": "rate_limit",
}


class Problem(Struct):
    """An error, under any status or in a stream."""

    status: int | None = None
    codes: tuple[str, ...] = ()
    message: str = ""
    retry_after: float | None = None
    categories: tuple[str, ...] = ()
    fixed: Meaning | None = None
    """Set where lastword found the fault itself, and the message is its own."""
    verdict: Ending | None = None
    """Set where a lastword gateway has judged the call. That is final."""

    @property
    def meaning(self) -> Meaning:
        if self.verdict:
            return Meaning(self.verdict.finish, self.verdict.cause)
        if self.fixed:
            return self.fixed
        if self.status in (400, 422) and "max" in self.message and self.model_limit():
            return _REJECTED
        words = f"{self.status or ''} {' '.join(self.codes)} | {self.message}".lower().lstrip()
        return next((found for pattern, found in _CLASSES if re.search(pattern, words)), _BROKEN)

    @property
    def rejects_prefill(self) -> bool:
        pattern = r"prefill|ending with a model turn|last (message|role)|must end with a user"
        return re.search(pattern, self.message.lower()) is not None

    def model_limit(self) -> int | None:
        """The model's own output limit, if the error names the cap and that limit."""
        return cap_errors.model_limit(self.message)

    def room_in_window(self, known_prompt_size: int | None) -> int | None:
        """The output that fits beside this prompt, if the error names the window."""
        return cap_errors.room_in_window(self.message, known_prompt_size)

    def cap_that_fits(self, sent_cap: int, known_prompt_size: int | None) -> int | None:
        """The largest cap that this one request could have had, by the window, credit or quota."""
        room = self.room_in_window(known_prompt_size)
        return cap_errors.affordable(self.message, sent_cap) if room is None else room

    @property
    def may_blame_cap(self) -> bool:
        """Whether a quota of tokens was passed. Providers count the cap against it in advance."""
        return self.meaning.cause is Cause.RATE_LIMIT and "token" in self.message.lower()


def own_problem(message: str, *, transient: bool) -> Problem:
    return Problem(message=message, fixed=_BROKEN if transient else _REJECTED)


def has_error(holder: Json) -> bool:
    """Gateways written in Go put an error of empty fields beside a whole answer."""
    error = holder.get("error")
    return any(error.values()) if isinstance(error, dict) else bool(error)


def reports_error(event: Json) -> bool:
    """Whether a body or an event is an error, whatever its status."""
    if "error" in event and has_error(event):
        return True
    if event.get("type") == "error" or event.get("object") == "error":
        return True
    return not _ENVELOPE_KEYS.isdisjoint(event) and _in_envelope(event) is not None


def _in_envelope(body: Json) -> Json | None:
    """The error that a vendor has put in an envelope of its own."""
    if code := dig(body, "base_resp", "status_code"):
        message = dig(body, "base_resp", "status_msg")
        return {"code": _MINIMAX_CODES.get(str(code), "invalid_request"), "message": message}
    if isinstance(tencent := dig(body, "Response", "Error"), dict):
        return {"code": tencent.get("Code"), "message": tencent.get("Message")}
    if body.get("success") is False and (errors := objects(body.get("errors"))):
        return errors[0]
    code = (
        body.get("error_code") or body.get("code") or body.get("statusCode") or body.get("status")
    )
    message = body.get("error_msg") or body.get("msg")
    if ("request_id" in body and body.get("code")) or body.keys() <= _PLAIN_ENVELOPE:
        message = message or body.get("message")
    has_answer = body.get("choices") or body.get("output") or "type" in body
    failed = body.get("success") is False or str(code).lower() not in _SUCCESS_CODES
    return {"code": code, "message": message} if message and failed and not has_answer else None


def problem_in(error: Any, status: int | None = None) -> Problem:
    """Reads an error object or string, in any provider's envelope."""
    if not isinstance(error, dict):
        error = {"message": error}
    inner = error.get("error")
    error = inner if isinstance(inner, dict) else _in_envelope(error) or error
    message = error.get("message") or error.get("Message") or inner or error.get("detail") or ""
    message = message if isinstance(message, str) else ""
    if isinstance(upstream := dig(error, "metadata", "raw"), str):  # OpenRouter's provider said it.
        message = f"{message}: {upstream}"
    message = message[:MAX_DETAIL_LENGTH]
    if str(error.get("failed_generation")).startswith(_CUT_JSON):
        message = _CUT_JSON  # Otherwise that field holds the answer, which must not be quoted.
    labels = [error.get(key) for key in ("code", "type", "status", "status_code", "error_type")]
    labels += [dig(error, "details", "error_code"), dig(error, "innererror", "code")]
    labels.append(dig(error, "moderation_details", "moderation_stage"))
    numbers = [str(label) for label in labels if re.fullmatch(r"[45]\d\d", str(label))]
    return Problem(
        status=status or (int(numbers[0]) if numbers else None),
        codes=tuple(label[:64] for label in labels if isinstance(label, str) and label != "error"),
        message=message,
        retry_after=_wait_in(error, message),
        categories=filtered_categories(dig(error, "innererror", "content_filter_result")),
        verdict=verdict_in(error),
    )


def filtered_categories(results: Any) -> tuple[str, ...]:
    """The categories that an Azure filter blocked."""
    if not isinstance(results, dict):
        return ()
    return tuple(name for name, result in results.items() if dig(result, "filtered") is True)


def wait_in_headers(headers: Mapping[str, str], clock_time: float) -> float | None:
    """Seconds from `clock_time`, the time of day, until the provider wants the next request."""
    for name, unit in (("retry-after-ms", 0.001), ("x-amz-retry-after", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d{1,12}(\.\d+)?", value := headers.get(name, "").strip()):
            return float(value) * unit
    if date := headers.get("retry-after"):
        from email.utils import mktime_tz, parsedate_tz  # Slow to import, and seldom needed.

        if (parsed := parsedate_tz(date)) and 1970 <= parsed[0] <= 9999:
            return max(0.0, mktime_tz(parsed) - clock_time)
    return None


def _wait_in(error: Json, message: str) -> float | None:
    for detail in objects(error.get("details")):
        if delay := re.fullmatch(r"(\d+(?:\.\d+)?)s", str(detail.get("retryDelay"))):
            return float(delay[1])
    if wait := re.search(_WAIT, message.lower()):
        return 60 * float(wait[1] or 0) + float(wait[2]) * _SECONDS[wait[3]]
    return None
