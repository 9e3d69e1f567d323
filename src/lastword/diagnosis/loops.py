"""Finds a text that has begun to repeat itself."""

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


def period_of(text: str, span: int) -> int | None:
    """The shortest period with which the text's end repeats, often and far enough."""
    text = text[-_WINDOW:].rstrip(HALF_CHARACTER)
    size = len(text)
    if size < span:
        return None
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
    return period_of("".join(pieces[-_WINDOW:]), span)
