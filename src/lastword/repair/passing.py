"""Which responses go to the caller although they are not whole, and which are not repaired."""

from lastword.dialects.request import Request
from lastword.ending import Cause, Finish
from lastword.policy import Policy
from lastword.record import Outcome
from lastword.repair.attempt import BLOCKED, Reply, Result, Stop, faults_of, has_calls
from lastword.repair.state import Fate

# An error under these statuses may be a cut. Any other goes to the SDK unread.
_TELLING_STATUSES = (400, 413, 422, 424)


def is_worth_reading(status: int, policy: Policy, *, can_fail_over: bool) -> bool:
    # A server can report a full window as a 500.
    may_be_window = status == 500 and policy.shrink is not None
    is_outage = status >= 500 or status in (408, 429)
    return status in _TELLING_STATUSES or may_be_window or (is_outage and can_fail_over)


def is_foreign(reply: Reply, stream_type: str) -> bool:
    """Whether the head shows that a request which only looked like a generation was none."""
    if not reply.attempt.request.by_body_only or reply.attempt.is_repair:
        return False
    kind = reply.headers.get("content-type", "").partition(";")[0].strip().lower()
    plausible = ("", "application/json", "application/stream+json", "text/event-stream")
    return kind not in (*plausible, stream_type)


def is_from_gateway(reply: Reply) -> bool:
    """Whether a lastword gateway has judged this response, and repaired what it could."""
    return _has_verdict(reply) or reply.headers.get("lastword-guarded") == "true"


def _has_verdict(reply: Reply) -> bool:
    return reply.reader.problem is not None and reply.reader.problem.verdict is not None


def is_the_sdks_error(result: Result, policy: Policy) -> bool:
    """Whether an HTTP error before any answer is left to the SDK to raise or retry."""
    ending, request = result.ending, result.attempt.request
    if policy.accepts(ending) or request.by_body_only or request.asked_for(ending, result.reader):
        return True
    if is_from_gateway(result.reply):
        return not _has_verdict(result.reply)
    shrinks = ending.cause is Cause.CONTEXT_WINDOW and policy.shrink is not None
    return not (ending.finish is Finish.LENGTH or shrinks)


def is_callers_error(result: Result) -> bool:
    """Whether the caller's request, unedited, would have met the same HTTP error."""
    return (result.reply.status or 0) > 400 and result.reply.status not in _TELLING_STATUSES


def may_fail_over(result: Result, policy: Policy) -> bool:
    """Whether a request that no server has answered yet may go to another."""
    request = result.attempt.request
    is_blocked = result.ending.finish in BLOCKED or policy.accepts(result.ending)
    return not (is_blocked or request.has_effects or request.by_body_only)


def why_final(result: Result) -> str | None:
    """Why the server's own word rules out another request."""
    reply = result.reply
    is_unproven = reply.attempt.request.by_body_only and not reply.attempt.is_repair
    if is_unproven and not result.reader.is_answer:
        return "nothing shows that this route is a model's, so the request is not sent twice"
    if is_from_gateway(reply):
        lost_verdict = result.ending.finish is Finish.INTERRUPTED and not result.reader.problem
        if reply.answered and (lost_verdict or result.fate is Fate.UNJOINED):
            return None
        if reply.answered or _has_verdict(reply):
            return "the lastword gateway on the route has made its own repairs"
    if result.is_outage and reply.headers.get("x-should-retry") == "false":
        return "the server says not to send it again (x-should-retry)"
    return None


def outcome_if_wanted(result: Result, original: Request, policy: Policy) -> Outcome | None:
    """`accepted` or `observed`, if each fault of the result is one to deliver as it is."""
    is_passing_on = policy.observing and result.attempt.request.stream
    if result.reply.stop is Stop.ABORTED and not is_passing_on:
        return None
    if result.attempt.is_repair and result.fate is Fate.PAUSED:
        return None  # The client could not take up a request that it did not send.
    outcome: Outcome = "accepted"
    withholds_calls = has_calls(result.reader) and policy.delivery != "live"
    for fault in faults_of(result.verdict):
        if fault.cause is Cause.PENDING or original.asked_for(fault, result.reader):
            continue
        if not policy.accepts(fault) or withholds_calls:
            return None
        if policy.observing:
            outcome = "observed"
    return outcome
