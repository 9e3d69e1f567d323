"""Gives a plain record the verdict that the first of its sort got when it was diagnosed in full.

Nothing is judged here, and any sign of a cut's particular cause sends a record the long way.
"""

import re
from collections.abc import Callable

from lastword.audit.answer import Answer, Verdict
from lastword.audit.formats.plain import Plain
from lastword.diagnosis.loops import CUT_SPAN, period_of
from lastword.ending import Finish
from lastword.jsontext import loads

# A string that is not blank, and does not open with a tag such as <think>. It is told by its
# first bytes, so the stretches of Unicode that hold white space are ruled out, raw and escaped.
_is_ordinary = re.compile(
    rb'"(?:\\n| )*+(?!\xc2|\xe1\x9a|\xe2[\x80\x81]|\xe3\x80\x80)'
    rb'(?:[^"\\<]|\\"|\\u(?!00[0-38aA]|1680|20[0-5]|3000))'
).match
_LENGTH = Finish.LENGTH


class Shortcut:
    def __init__(self, read: Callable[[bytes], Plain]) -> None:
        self._read = read
        self._verdicts: dict[str, Verdict] = {}
        self._verdicts_on_calls: dict[str, Verdict] = {}
        self._first_of: Plain | None = None

    def answer(self, line: bytes) -> Answer | None:
        """None if the line must be diagnosed in full, after which `learn` takes the result."""
        self._first_of = None
        try:
            plain = self._read(line)
        except (ValueError, RecursionError):
            return None
        reason, text, id, time, model, tokens_in, tokens_out, _ = plain
        if text is None:
            verdict = self._verdicts_on_calls.get(reason)
        elif _is_ordinary(text):
            verdict = self._verdicts.get(reason)
        else:
            return None
        if verdict is None:
            self._first_of = plain
            return None
        answer = Answer(verdict, id, time, model, tokens_in, tokens_out, tokens_out)
        if verdict.fate != "whole":
            if verdict.finish is _LENGTH and _may_have_cause(plain):
                return None
            answer.first_input, answer.first_length, answer.raw = tokens_in, tokens_out, reason
        return answer

    def learn(self, answer: Answer) -> None:
        plain, verdict = self._first_of, answer.verdict
        if not plain or verdict.finish is Finish.UNKNOWN:
            return  # There is no end to unknown reasons.
        if not (verdict.finish is _LENGTH and _may_have_cause(plain)):
            verdicts = self._verdicts_on_calls if plain[1] is None else self._verdicts
            verdicts[plain[0]] = verdict


def _may_have_cause(plain: Plain) -> bool:
    text, reasoning = plain[1], plain[-1]
    return text is None or bool(reasoning or period_of(loads(text), CUT_SPAN))
