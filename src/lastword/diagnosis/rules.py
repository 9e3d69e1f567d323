"""The rules by which evidence overrules a provider's label.

Each is tried in order, on the verdict so far, if that verdict's finish is one that it applies to.
"""

import re
from collections.abc import Callable, Collection

from msgspec import Struct

from lastword.diagnosis.causes import total_tokens
from lastword.diagnosis.evidence import LEAST_TELLING_CAP, Evidence
from lastword.dialects.reasons import Meaning
from lastword.ending import WHOLE, Cause, Finish
from lastword.jsontext import is_unclosed, parses, past_preamble

_LENGTH = Meaning(Finish.LENGTH)
_RUN = re.compile(r"(.{1,12})\1{29}\Z", re.DOTALL)
_MAY_OPEN_JSON = re.compile(r"\s*[{\[`<]").match
_MALFORMED_CALL = Meaning(Finish.ERROR, Cause.MALFORMED_TOOL_CALL)
_OWN_STOP_STRING = Meaning(Finish.ERROR, Cause.STOP_SEQUENCE)


def _error_in_body(e: Evidence, verdict: Meaning) -> Meaning | None:
    return e.reader.problem.meaning if e.reader.problem else None


def _blocked_prompt(e: Evidence, verdict: Meaning) -> Meaning | None:
    return Meaning(Finish.CONTENT_FILTER, Cause.PROMPT) if e.reader.prompt_blocked else None


def _native_reason(e: Evidence, verdict: Meaning) -> Meaning | None:
    for reason in e.choice.other_reasons:
        native = e.meaning(reason)
        if not native or native.finish in WHOLE or e.reader.problem:
            continue
        if verdict.finish is Finish.CONTENT_FILTER and native.finish is not Finish.REFUSAL:
            continue
        if native.finish is not verdict.finish or native.cause not in (None, verdict.cause):
            return native
    return None


def _content_after_reason(e: Evidence, verdict: Meaning) -> Meaning | None:
    went_on = e.choice.content > e.choice.content_at_reason and not e.reader.closed
    return Meaning(Finish.INTERRUPTED, Cause.CONNECTION_LOST) if went_on else None


def _broken_connection(e: Evidence, verdict: Meaning) -> Meaning | None:
    is_over = e.reader.closed or e.reader.has_final_usage
    return Meaning(Finish.INTERRUPTED, e.broke) if e.broke and not is_over else None


def _masking_guardrail(e: Evidence, verdict: Meaning) -> Meaning | None:
    return Meaning(Finish.STOP) if e.reader.only_masked else None


def _refusal_field(e: Evidence, verdict: Meaning) -> Meaning | None:
    return Meaning(Finish.REFUSAL) if e.choice.refusal else None


def _broken_arguments(e: Evidence, verdict: Meaning) -> Meaning | None:
    if not e.calls:
        return None
    if not e.has_broken_call:
        # Arguments that were cut can still parse: a server may close them, or send none.
        last = e.calls[-1]
        if not e.spent or e.spent != e.cap:
            return None
        required = e.request.required_arguments(last.name) if e.request else []
        lacks_one = isinstance(last.arguments, dict) and not last.arguments.keys() >= set(required)
        return _LENGTH if lacks_one or not (last.raw_arguments or last.arguments) else None
    if e.at_cap:
        return _LENGTH
    return _OWN_STOP_STRING if e.stop_cause() is Cause.STOP_SEQUENCE else _MALFORMED_CALL


def _whole_calls(e: Evidence, verdict: Meaning) -> Meaning | None:
    return Meaning(Finish.TOOL_USE) if e.calls or e.choice.has_builtin_call else None


def _missing_calls(e: Evidence, verdict: Meaning) -> Meaning | None:
    if e.calls or e.choice.has_builtin_call:
        return None
    return _LENGTH if e.at_cap else _MALFORMED_CALL


def _no_output(e: Evidence, verdict: Meaning) -> Meaning | None:
    if (e.text and not e.text.isspace()) or e.choice.has_media or e.choice.has_server_tools:
        return None
    stopped = e.stop_cause() is Cause.STOP_SEQUENCE
    if e.at_cap and not stopped and (e.reasoned or e.spent == e.cap):
        return _LENGTH
    if e.reader.may_be_empty or (e.request and e.request.may_be_empty):
        return None
    return _OWN_STOP_STRING if stopped else Meaning(Finish.ERROR, Cause.EMPTY_OUTPUT)


def _text_at_cap(e: Evidence, verdict: Meaning) -> Meaning | None:
    if not e.visible_text_fills_cap or e.stop_cause() is Cause.STOP_SEQUENCE:
        return None
    finished = parses(e.text) or (e.ends_sentence and not _is_cut_json(e.text))
    return None if finished else _LENGTH


def _text_at_window(e: Evidence, verdict: Meaning) -> Meaning | None:
    if e.reader.labels_cuts or (e.spent or 0) < LEAST_TELLING_CAP:
        return None
    total = total_tokens(e)
    is_window = total >= 256 and total.bit_count() == 1
    finished = not is_window or e.ends_sentence or parses(e.text)
    return None if finished else Meaning(Finish.LENGTH, Cause.CONTEXT_WINDOW)


def _abandoned_run(e: Evidence, verdict: Meaning) -> Meaning | None:
    # Ollama gives up after 31 identical tokens, and then counts nothing.
    if e.usage.output_tokens != 0 or e.usage.input_tokens != 0:
        return None
    return Meaning(Finish.INTERRUPTED, Cause.NO_REASON) if _RUN.search(e.text[-400:]) else None


def _unclosed_json(e: Evidence, verdict: Meaning) -> Meaning | None:
    if not _is_cut_json(e.text):
        return None
    stops = e.possible_stops()
    if any(parses(past_preamble(e.text) + stop) for stop in stops):
        return None
    asked_for_json = e.request and e.request.wants_json
    if stops and (asked_for_json or any(stop.strip()[:1] in ("}", "]") for stop in stops)):
        return _OWN_STOP_STRING
    if not asked_for_json:
        return None
    return _OWN_STOP_STRING if e.stop_cause() is Cause.STOP_SEQUENCE else Meaning(Finish.ERROR)


def _is_cut_json(text: str) -> bool:
    if not _MAY_OPEN_JSON(text):
        return False
    start = past_preamble(text)
    return start.startswith(("{", "[")) and is_unclosed(start)


class Rule(Struct, frozen=True):
    name: str
    applies_to: Collection[Finish]
    overrule: Callable[[Evidence, Meaning], Meaning | None]
    saying: str


_ANY = frozenset(Finish)
_STOP = frozenset({Finish.STOP})

_OF_SIGNALS = (
    Rule("error_in_body", _ANY, _error_in_body, "an error beats any reason before or after it"),
    Rule("blocked_prompt", _ANY, _blocked_prompt, "the prompt was blocked"),
    Rule("native_reason", _ANY, _native_reason, "the upstream's own reason is not a whole one"),
    Rule(
        "masking_guardrail",
        frozenset({Finish.CONTENT_FILTER}),
        _masking_guardrail,
        "the guardrail masked words and blocked nothing",
    ),
    Rule(
        "content_after_reason",
        WHOLE,
        _content_after_reason,
        "the stream went on after its reason, and then just stopped",
    ),
    Rule("broken_connection", WHOLE, _broken_connection, "the connection broke before the end"),
    Rule("refusal_field", WHOLE, _refusal_field, "the refusal field is set"),
)
_OF_CALLS = (
    Rule("broken_arguments", WHOLE, _broken_arguments, "a call's arguments are not whole"),
    Rule("whole_calls", _STOP, _whole_calls, "the turn has whole tool calls"),
    Rule("missing_calls", frozenset({Finish.TOOL_USE}), _missing_calls, "there is no tool call"),
)
_OF_TEXT = (
    Rule("no_output", _STOP, _no_output, "there is no output"),
    Rule("text_at_cap", _STOP, _text_at_cap, "the text fills the cap and is unfinished"),
    Rule(
        "text_at_window",
        _STOP,
        _text_at_window,
        "this server cannot label a cut, and the unfinished text fills a window exactly",
    ),
    Rule("abandoned_run", _STOP, _abandoned_run, "the server gave up on a run of one token"),
    Rule("unclosed_json", _STOP, _unclosed_json, "the JSON is not closed"),
)
RULES = _OF_SIGNALS + _OF_CALLS + _OF_TEXT

COUNT_ONLY_RULES = frozenset({"text_at_cap", "text_at_window"})
"""Under these the label was whole and only a count suggests a cut, so the text may be whole."""
