"""Finds a text that has begun to repeat itself."""

import re

from lastword.dialects.reader import Choice
from lastword.modeltext import HALF_CHARACTER

REPEATS = 3
CUT_SPAN = 300
"""Characters of repetition that make a loop of an answer that was cut anyway."""
LIVE_SPAN = 1800
"""Characters of repetition that justify ending a stream. Requested repetition looks the same."""
LONGEST_PERIOD = 2000

_ANCHOR = 16
_WINDOW = REPEATS * LONGEST_PERIOD + _ANCHOR
_WORD = re.compile(r"[^\W\d_]{2}")
_EMPTY_VALUE = re.compile(r"null|none|nan|true|false", re.IGNORECASE)


def period_of(text: str, span: int) -> int | None:
    """The shortest period with which the text's end repeats, often and far enough."""
    text = text[-_WINDOW:].rstrip(HALF_CHARACTER)
    size = len(text)
    if size < span:
        return None
    if text[-span:].isspace():
        return 1  # Under a grammar, a model that is stuck can write only white space, of any kind.
    anchor, earliest = text[-_ANCHOR:], max(0, size - _ANCHOR - LONGEST_PERIOD)
    end = size - 1
    while (at := text.rfind(anchor, earliest, end)) >= 0:
        period = size - _ANCHOR - at
        needed = max(span, REPEATS * period)
        if needed > size:
            return None
        if text.endswith(text[size - needed : size - period]):
            return period
        end = at + _ANCHOR - 1
    return None


def loop_period(choice: Choice, span: int = CUT_SPAN) -> int | None:
    """The period of a loop in whatever the model was writing last."""
    last_call = next(reversed(choice.calls.values()), None)
    pieces = last_call.pieces if last_call else choice.text or choice.reasoning
    text = "".join(pieces[-_WINDOW:])
    period = period_of(text, span)
    if period and period > 1 and span < LIVE_SPAN and _is_data(text[-span:]):
        return period_of(text, LIVE_SPAN)
    return period


def _is_data(run: str) -> bool:
    """A row of zeros or a grid repeats honestly, and then ends."""
    return not _WORD.search(_EMPTY_VALUE.sub("", run)[5:-5])
