"""Rules about the text: none, only reasoning, doubled, or JSON that is open or padded."""

from lastword.diagnosis.evidence import Evidence
from lastword.diagnosis.text_shape import (
    begins_again,
    breaks_off,
    ends_in_open_json,
    ends_sentence,
    is_cut_json,
    is_doubled,
    is_padded_json,
)
from lastword.dialects import request_facts
from lastword.dialects.reasons import Meaning
from lastword.ending import Cause, Finish
from lastword.jsontext import parses, past_preamble
from lastword.modeltext import THINK, THINK_END, is_thinking

_MOST_TOKENS_IN_NOTHING = 5
"""What a turn with no text costs: its opening and closing marks."""
_LEAST_LOST_TOKENS = 16

_EMPTY = Meaning(Finish.ERROR, Cause.EMPTY_OUTPUT)
_OWN_STOP_STRING = Meaning(Finish.ERROR, Cause.STOP_SEQUENCE)


def padded_json(e: Evidence, verdict: Meaning) -> Meaning | None:
    if e.calls or e.reader.problem or not (e.request and e.request.wants_json):
        return None
    return Meaning(Finish.STOP) if is_padded_json(e.text) else None


def doubled_text(e: Evidence, verdict: Meaning) -> Meaning | None:
    # Two parts of one body may well be alike.
    pieces = e.choice.text
    repeats = is_doubled(pieces) and (len(pieces) > 2 or e.request is None or e.request.stream)
    if repeats or begins_again(pieces, e.choice.reopened_at):
        return Meaning(Finish.ERROR, Cause.PROVIDER_ERROR)
    return None


def no_output(e: Evidence, verdict: Meaning) -> Meaning | None:
    if (e.text and not e.text.isspace()) or e.choice.has_media or e.choice.has_server_tools:
        return None
    stopped = e.stop_cause() is Cause.STOP_SEQUENCE
    if e.at_cap and not stopped and (e.reasoned or e.spent == e.cap):
        return Meaning(Finish.LENGTH)
    if _needs_no_answer(e) or (_is_the_models_answer(e) and not stopped):
        return None
    return _OWN_STOP_STRING if stopped else _EMPTY


def _needs_no_answer(e: Evidence) -> bool:
    if e.reader.may_be_empty or e.request is None or not e.request.may_be_empty:
        return e.reader.may_be_empty
    if not request_facts.follows_tool_result(e.request):
        return True
    # A tool may have done all the work. But then nothing was being written.
    if thoughts := e.thoughts.strip():
        return not breaks_off(thoughts)
    has_uncounted_reasoning = e.choice.has_reasoning and not e.usage.reasoning_tokens
    return has_uncounted_reasoning or (e.visible or 0) < _LEAST_LOST_TOKENS


def _is_the_models_answer(e: Evidence) -> bool:
    request, output = e.request, e.usage.output_tokens
    if request is None or output is None or output > _MOST_TOKENS_IN_NOTHING:
        return False
    if e.reasoned or request_facts.asks_for_reasoning(request) or not e.usage.prompt_tokens:
        return False
    has_tools = any(map(request.get, request_facts.TOOLS))
    return not (has_tools or request_facts.has_format(request))


def only_thinking(e: Evidence, verdict: Meaning) -> Meaning | None:
    if e.has_answer:
        # A server that never saw the reasoning end may file it as both.
        is_copy = e.choice.reasoning and e.text.strip() == e.thoughts.strip()
        return _EMPTY if is_copy and breaks_off(e.text) else None
    if not e.text.strip() or e.choice.has_media or _needs_no_answer(e) or _wants_thoughts(e):
        return None
    if not is_thinking(e.text):
        return _EMPTY
    if e.stop_cause() is Cause.STOP_SEQUENCE:
        return _OWN_STOP_STRING
    # Some models never close the tag, and go straight on to the answer.
    thoughts = e.thoughts.strip()
    is_finished = thoughts and not (thoughts[-1].isalnum() or thoughts[-1] in ",:;(")
    may_have_stopped = e.possible_stops() and not ends_sentence(e.text)
    return None if is_finished and not may_have_stopped else _EMPTY


def _wants_thoughts(e: Evidence) -> bool:
    """Whether the caller stops at the closing tag, or has asked for text in these tags."""
    if e.request is None or not (tag := THINK.match(e.text)):
        return False
    if any(map(THINK_END.search, e.stops)):
        return True
    is_taught = any(tag[0].strip() in text for text in request_facts.instructions(e.request))
    return is_taught and not is_thinking(e.text)


def unclosed_json(e: Evidence, verdict: Meaning) -> Meaning | None:
    asked_for_json = e.request is not None and e.request.wants_json
    stops = e.possible_stops()
    if not (asked_for_json or stops):
        return None
    if not (ends_in_open_json(e.text) if asked_for_json else is_cut_json(e.text)):
        return None
    for stop in stops:
        if parses(past_preamble(e.text) + stop) or _closes_last_document(e.text, stop):
            return None
    if stops and (asked_for_json or any(stop.strip()[:1] in ("}", "]") for stop in stops)):
        return _OWN_STOP_STRING
    if not asked_for_json:
        return None
    return _OWN_STOP_STRING if e.stop_cause() is Cause.STOP_SEQUENCE else Meaning(Finish.ERROR)


def _closes_last_document(text: str, stop: str) -> bool:
    openings = (text.rfind("\n") + 1, text.find("{"))
    return any(parses(text[at:] + stop) for at in openings if at > 0 and text[at : at + 1] == "{")
