"""Carrying on, in a later call, from the text that a failed one paid for."""

from collections.abc import Sequence
from hashlib import sha256

from lastword.diagnosis import UNUSABLE_TEXT_RULES
from lastword.dialects.request import Request
from lastword.ending import Cause, Ending, Finish
from lastword.jsontext import dumps, parses
from lastword.repair.answer import Answer, Part, Text
from lastword.repair.attempt import BLOCKED, Result
from lastword.repair.seams.calls import begun_calls
from lastword.repair.state import Fate

_CAN_GO_ON = (Finish.LENGTH, Finish.INTERRUPTED, Finish.ERROR)
_UNSOUND = (Cause.REPETITION_LOOP, Cause.MALFORMED_TOOL_CALL)


def fingerprint(request: Request) -> str:
    """A digest of what was asked, which is the same under another cap, streamed or not."""
    bare = type(request)(request.encode(), request.route)  # So that the prompt is not decoded.
    digest = sha256(dumps(bare.model))
    for place in (*request.CAP, *request.STREAMING):
        if place[0] in bare.fields:
            bare = bare.with_value(place, None)
    digest.update(dumps({key: value for key, value in sorted(bare.fields.items()) if value != {}}))
    return digest.hexdigest()


def can_be_resumed(answer: Answer, results: Sequence[Result]) -> bool:
    """A failed call's ending names only its first fault, so any later one must be ruled out now."""
    lacks_a_call = answer.may_end_in_call or not all(call.name for call in answer.calls)
    return not (len(answer.turns) > 1 or lacks_a_call or any(map(_is_unsound, results)))


def _is_unsound(result: Result) -> bool:
    ending = result.ending
    is_astray = ending.cause in _UNSOUND or ending.rule in UNUSABLE_TEXT_RULES
    return is_astray or ending.finish in BLOCKED or result.fate is Fate.LOST_PROMPT


def parts_to_resume(ending: Ending | None, request: Request) -> list[Part] | None:
    """What `request` can go on from; None if it is another request, or must begin again."""
    if ending is None or ending.finish not in _CAN_GO_ON or ending.cause in _UNSOUND:
        return None
    if ending.choices or ending.refusal or not (ending.text.strip() or ending.tool_calls):
        return None
    if ending.tool_calls and parses(ending.tool_calls[-1].raw_arguments):
        return None  # The server may have closed it, and a model would copy it as if it were whole.
    if request.has_effects or ending.fingerprint != fingerprint(request):
        return None
    return [Text(ending.text), *(begun_calls(ending) if ending.tool_calls else ())]
