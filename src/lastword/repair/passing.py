"""Which endings go to the caller although they are not whole."""

from lastword.dialects.request import Request
from lastword.ending import Cause, Finish
from lastword.policy import Policy
from lastword.record import Outcome
from lastword.repair.attempt import Attempt

# An error under these statuses may be a cut. Any other goes to the SDK unread.
_TELLING_STATUSES = (400, 413, 422)


def is_worth_reading(status: int, policy: Policy) -> bool:
    # llama.cpp can report a full window as a 500.
    return status in _TELLING_STATUSES or (status == 500 and policy.shrink is not None)


def is_the_sdks_error(first: Attempt, policy: Policy) -> bool:
    """Whether a first response that is an HTTP error is left to the SDK to raise or retry."""
    ending = first.ending
    shrinks = ending.cause is Cause.CONTEXT_WINDOW and policy.shrink is not None
    is_wanted = ending.finish in policy.accept or first.request.asked_for(ending, first.reader)
    return is_wanted or not (ending.finish is Finish.LENGTH or shrinks)


def outcome_if_wanted(attempt: Attempt, original: Request, policy: Policy) -> Outcome | None:
    """`accepted` or `observed`, if each fault of the attempt is one to deliver as it is."""
    if attempt.aborted and not (policy.observing and attempt.streamed):
        return None
    if attempt.action != "first" and attempt.resumed:
        return None  # The client could not take up a request that it did not send.
    outcome: Outcome = "accepted"
    withholds_calls = attempt.has_calls and policy.delivery != "live"
    for fault in attempt.faults:
        if fault.cause is Cause.PENDING or original.asked_for(fault, attempt.reader):
            continue
        if fault.finish not in policy.accept or withholds_calls:
            return None
        if policy.observing:
            outcome = "observed"
    return outcome
