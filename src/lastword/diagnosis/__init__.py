"""From what was read of an answer, and its request, to an `Ending`."""

from lastword.diagnosis.judge import is_transient, judge, overall
from lastword.diagnosis.leaks import markup_start, may_be_example
from lastword.diagnosis.live_leaks import LeakWatch, leak_watch
from lastword.diagnosis.loops import LIVE_SPAN, loop_period
from lastword.diagnosis.reading import (
    EventReading,
    error_body,
    is_cut_response,
    may_open_response,
    read_body,
    read_into,
    read_object,
)
from lastword.diagnosis.rules import COUNT_ONLY_RULES, UNUSABLE_TEXT_RULES
from lastword.diagnosis.sentinel import adds_content, may_go_on

__all__ = [
    "COUNT_ONLY_RULES",
    "LIVE_SPAN",
    "UNUSABLE_TEXT_RULES",
    "EventReading",
    "LeakWatch",
    "adds_content",
    "error_body",
    "is_cut_response",
    "is_transient",
    "judge",
    "leak_watch",
    "loop_period",
    "markup_start",
    "may_be_example",
    "may_go_on",
    "may_open_response",
    "overall",
    "read_body",
    "read_into",
    "read_object",
]
