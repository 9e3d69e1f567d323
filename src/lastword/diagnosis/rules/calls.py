"""Rules about tool calls."""

from lastword.diagnosis.evidence import Evidence
from lastword.diagnosis.leaks import markup_start
from lastword.dialects.reasons import Meaning
from lastword.dialects.request_facts import required_arguments
from lastword.ending import Cause, Finish
from lastword.jsontext import is_unclosed

_LENGTH = Meaning(Finish.LENGTH)
_MALFORMED_CALL = Meaning(Finish.ERROR, Cause.MALFORMED_TOOL_CALL)


def broken_arguments(e: Evidence, verdict: Meaning) -> Meaning | None:
    if not e.calls:
        return None
    last = e.calls[-1]
    if not e.has_broken_call:
        # Arguments that were cut can still parse: a server may close them, or send none.
        if not e.spent or e.spent != e.cap:
            return None
        required = required_arguments(e.request, last.name) if e.request else []
        lacks_one = isinstance(last.arguments, dict) and not last.arguments.keys() >= set(required)
        return _LENGTH if lacks_one or not (last.raw_arguments or last.arguments) else None
    if e.at_cap:
        return _LENGTH
    if e.stop_cause() is Cause.STOP_SEQUENCE:
        return Meaning(Finish.ERROR, Cause.STOP_SEQUENCE)
    # With no count to say otherwise, or a round one, arguments that just stop were cut by a cap.
    is_uncounted = not e.spent and e.request is not None and e.request.stream
    was_cut = (is_uncounted or e.spent_is_round) and is_unclosed(last.raw_arguments)
    return _LENGTH if was_cut and last.raw_arguments else _MALFORMED_CALL


def lost_arguments(e: Evidence, verdict: Meaning) -> Meaning | None:
    for call in e.calls:
        if (
            call.arguments in ({}, [], "")
            and e.request
            and required_arguments(e.request, call.name)
        ):
            return _MALFORMED_CALL
    return None


def whole_calls(e: Evidence, verdict: Meaning) -> Meaning | None:
    return Meaning(Finish.TOOL_USE) if e.calls or e.choice.has_builtin_call else None


def missing_calls(e: Evidence, verdict: Meaning) -> Meaning | None:
    if e.calls or e.choice.has_builtin_call:
        return None
    # Some gateways give the text and the calls of one turn a choice each.
    if e.request and e.request.count == 1 and any(c.calls for c in e.reader.choices.values()):
        return None
    return _LENGTH if e.at_cap else _MALFORMED_CALL


def leaked_call(e: Evidence, verdict: Meaning) -> Meaning | None:
    # With no answer at all, the call may have stayed in the reasoning.
    if markup_start(e.text if e.has_answer else e.thoughts, e.request) is None:
        return None
    return _LENGTH if e.at_cap else _MALFORMED_CALL
