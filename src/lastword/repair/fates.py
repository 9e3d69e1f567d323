"""From a response that is over to its ending, and to its fate."""

from lastword.diagnosis import error_body, judge
from lastword.dialects.problems import own_problem, problem_in, wait_in_headers
from lastword.ending import Cause, Ending
from lastword.policy import Policy
from lastword.repair.answer import Answer
from lastword.repair.attempt import Reply
from lastword.repair.buffered import BufferedAnswer
from lastword.repair.passing import is_from_gateway
from lastword.repair.state import Fate
from lastword.repair.summary import aborted_loop

_UNAVAILABLE = (502, 503)
_QUICK_REFUSAL = 3.0  # Seconds. A server that hangs up later may have been generating.


def ending_of_reply(
    reply: Reply, reading: Answer | None, policy: Policy, broke: Cause | None, clock_time: float
) -> Ending:
    """`reading` is what took the response, if one came."""
    reader = reply.reader
    is_plausible = reading is None or reading.finish_reading(broke=broke is not None)
    if reply.status and not reply.answered and isinstance(reading, BufferedAnswer):
        reader.problem = problem_in(error_body(reading.original), reply.status)
        wait = wait_in_headers(reply.headers, clock_time)
        reader.problem.retry_after = reader.problem.retry_after if wait is None else wait
    elif not (is_plausible or broke or reader.is_answer or reader.problem):
        reader.fail(own_problem("The upstream sent no LLM response.", transient=False))
    # A gateway's answer may be the sum of several, which the request's cap says nothing of.
    request = None if reader.closed and is_from_gateway(reply) else reply.attempt.request
    ending = judge(reader, request, policy.reasons, broke=broke)
    if reply.loop_period and not ending.complete:
        return aborted_loop(ending, reply.loop_period)
    return ending


def fate_of_reply(reply: Reply, reading: Answer | None, ending: Ending, now: float) -> Fate:
    """Also adds to `reading` whatever of the reply joins it."""
    is_quick = now - reply.sent_at < _QUICK_REFUSAL
    was_refused = reply.status is None and ending.cause is Cause.CONNECTION_LOST and is_quick
    if was_refused or reply.status in _UNAVAILABLE:
        return Fate.UNAVAILABLE
    if reply.attempt.action == "probe":
        return Fate.PROBED
    if reading is None or not reply.answered:
        return Fate.REJECTED
    fate = reading.take(ending)
    if fate is Fate.CUT and reading.can_keep and reply.attempt.request.resumed(reply.reader):
        return Fate.PAUSED
    return fate
