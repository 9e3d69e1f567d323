"""Rules about counts of tokens."""

import re

from lastword.diagnosis.causes import total_tokens
from lastword.diagnosis.evidence import Evidence
from lastword.diagnosis.rules.prompt import SMALLEST_WINDOW
from lastword.diagnosis.text_shape import (
    breaks_in_row_or_bracket,
    breaks_off,
    ends_sentence,
    is_cut_json,
)
from lastword.dialects import request_facts
from lastword.dialects.reasons import Meaning
from lastword.ending import Cause, Finish
from lastword.jsontext import parses
from lastword.modeltext import is_thinking

_LEAST_TELLING_CAP = 8
"""Below this, a whole one-word answer often fills the cap."""
_NEAR_CAP = 1.1
_SENTENCE_OR_LINE = re.compile(r"[.!?,] |[\n。！？，]")
_RUN = re.compile(r"(.{1,12})\1{29}\Z", re.DOTALL)


def text_at_cap(e: Evidence, verdict: Meaning) -> Meaning | None:
    if not _fills_cap(e) or e.stop_cause() is Cause.STOP_SEQUENCE:
        return None
    return None if _looks_finished(e.text) else Meaning(Finish.LENGTH)


def _fills_cap(e: Evidence) -> bool:
    cap, spent = e.cap, e.spent
    if not cap or not spent or cap < _LEAST_TELLING_CAP or spent < cap:
        return False
    if e.choice.has_media:
        return e.choice.implied_reason is not None
    if e.has_several_steps and spent > cap:
        return breaks_in_row_or_bracket(e.text)
    if spent == cap:
        return True
    # Past the cap, the count holds something that the cap does not apply to.
    visible = e.visible or 0
    if visible < cap or e.cap_was_ignored or len(e.text.encode()) < 2 * cap:
        return False
    return visible <= _NEAR_CAP * cap + 2 or breaks_off(e.text)


def _looks_finished(text: str) -> bool:
    return parses(text) or (ends_sentence(text) and not (is_thinking(text) or is_cut_json(text)))


def text_at_window(e: Evidence, verdict: Meaning) -> Meaning | None:
    if e.reader.labels_cuts or (e.spent or 0) < _LEAST_TELLING_CAP:
        return None
    total = total_tokens(e)
    if total < SMALLEST_WINDOW or total.bit_count() > 1 or _looks_finished(e.text):
        return None
    return Meaning(Finish.LENGTH, Cause.CONTEXT_WINDOW)


def hidden_cap(e: Evidence, verdict: Meaning) -> Meaning | None:
    if not e.spent_is_round or e.has_several_steps or not _breaks_off_unstopped(e):
        return None
    # Mock servers give a round count with a few words, or with a long run of bare ones.
    fits_count = len(e.text.encode(errors="replace")) >= (e.visible or 0)
    return Meaning(Finish.LENGTH) if fits_count and _SENTENCE_OR_LINE.search(e.text) else None


def abandoned_run(e: Evidence, verdict: Meaning) -> Meaning | None:
    # A server that gives up after 31 identical tokens then counts nothing.
    if e.usage.output_tokens != 0 or e.usage.input_tokens != 0:
        return None
    return Meaning(Finish.INTERRUPTED, Cause.NO_REASON) if _RUN.search(e.text[-400:]) else None


def invented_ending(e: Evidence, verdict: Meaning) -> Meaning | None:
    output = e.usage.output_tokens
    if output or (output is None and not (e.request and request_facts.asks_for_usage(e.request))):
        return None
    return Meaning(Finish.INTERRUPTED, Cause.CONNECTION_LOST) if _breaks_off_unstopped(e) else None


def _breaks_off_unstopped(e: Evidence) -> bool:
    """Whether the text breaks off, with no stop string, prefill or media to explain that."""
    if e.choice.has_media or e.reader.may_be_empty or not breaks_off(e.text) or parses(e.text):
        return False
    return not e.possible_stops() and e.stop_cause() is not Cause.STOP_SEQUENCE
