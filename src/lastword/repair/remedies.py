"""Which endings can be repaired, and by what."""

from enum import Enum, auto

from lastword.diagnosis import LIVE_SPAN, is_transient, loop_period
from lastword.ending import Cause, Ending, Finish
from lastword.policy import Policy
from lastword.repair.attempt import Result, faults_of


class Remedy(Enum):
    """What must change for the next request to get further."""

    NONE = auto()
    AGAIN = auto()
    """Resend or continue, with the same budget."""
    ONCE_MORE = auto()
    MORE_BUDGET = auto()
    LESS_INPUT = auto()
    FEWER_STOPS = auto()


# A pause is the provider's to take up, and is not listed. Nor is anything that a retry only pays
# for again: a loop, a filter, a refusal, a missing or unknown reason.
REMEDIES = {
    (Finish.LENGTH, None): Remedy.MORE_BUDGET,
    (Finish.LENGTH, Cause.OUTPUT_BUDGET): Remedy.MORE_BUDGET,
    (Finish.LENGTH, Cause.REASONING_BUDGET): Remedy.MORE_BUDGET,
    (Finish.LENGTH, Cause.CONTEXT_WINDOW): Remedy.LESS_INPUT,
    (Finish.INTERRUPTED, Cause.CONNECTION_LOST): Remedy.AGAIN,
    (Finish.INTERRUPTED, Cause.STALLED): Remedy.AGAIN,
    (Finish.ERROR, Cause.OVERLOADED): Remedy.AGAIN,
    (Finish.ERROR, Cause.RATE_LIMIT): Remedy.AGAIN,
    (Finish.ERROR, Cause.PROVIDER_ERROR): Remedy.AGAIN,
    (Finish.ERROR, None): Remedy.ONCE_MORE,
    (Finish.ERROR, Cause.MALFORMED_TOOL_CALL): Remedy.ONCE_MORE,
    (Finish.ERROR, Cause.EMPTY_OUTPUT): Remedy.ONCE_MORE,
    (Finish.ERROR, Cause.STOP_SEQUENCE): Remedy.FEWER_STOPS,
    (Finish.ERROR, Cause.CONTEXT_WINDOW): Remedy.LESS_INPUT,
}


_LETTERS_IN_A_LOOP = 3  # A unit with fewer is a row of zeros or of an empty board.


def remedy_for(result: Result, policy: Policy) -> Remedy:
    """With several choices it is the first fault's, provided that each fault has one."""
    remedies = [_remedy(result, fault, policy) for fault in faults_of(result.verdict)]
    return remedies[0] if remedies and Remedy.NONE not in remedies else Remedy.NONE


def _remedy(result: Result, ending: Ending, policy: Policy) -> Remedy:
    if policy.accepts(ending) or ending.refusal:
        return Remedy.NONE
    if ending.finish is Finish.LENGTH and policy.on_length == "fail":
        return Remedy.NONE
    if ending.cause is Cause.REPETITION_LOOP and _is_short_run(result, ending):
        return Remedy.MORE_BUDGET
    remedy = REMEDIES.get((ending.finish, ending.cause), Remedy.NONE)
    if remedy is Remedy.AGAIN and ending.finish is Finish.ERROR:
        return remedy if is_transient(result.reader) else Remedy.NONE
    if remedy is Remedy.FEWER_STOPS:
        # A stop string that left no text at all is what the caller asked for, unless it is JSON.
        request = result.attempt.request
        is_json = request.wants_json or ending.text or ending.tool_calls
        return remedy if is_json and request.stops else Remedy.NONE
    return remedy


def _is_short_run(result: Result, ending: Ending) -> bool:
    """Whether a first answer was cut in repetition that may well be meant."""
    choice = result.reader.first
    if result.attempt.is_repair or loop_period(choice, LIVE_SPAN):
        return False
    written = ending.tool_calls[-1].raw_arguments if ending.tool_calls else ending.text
    unit = written[-period:] if (period := loop_period(choice)) else ""
    return bool(unit) and len(set(filter(str.isalpha, unit))) < _LETTERS_IN_A_LOOP
