"""Tool calls that were cut after some text: asking for them again, and checking that they agree.

The caller has read text that announces those calls, so other calls must not run in their place.
"""

import json
import re
from collections.abc import Sequence
from itertools import zip_longest

from msgspec import Struct

from lastword.dialects.reader import Reader
from lastword.ending import Cause, Ending, ToolCall
from lastword.jsontext import loads, parses
from lastword.modeltext import HALF_CHARACTER
from lastword.repair.seams.base import Seam
from lastword.repair.seams.structured import goes_on_from, open_word

ASK_AGAIN = (
    "Your turn was cut off, and none of its tool calls was run. Make them again now, with no "
    "other text: the same tools in the same order, each with its arguments in full."
)
_BEGUN = " They must begin exactly as they did:\n"


class BegunCall(Struct, frozen=True):
    """A tool call as far as it came. Calls are held, so the caller has none of it."""

    name: str
    """Empty if not even that came."""
    text: str
    """Its arguments."""
    id: str | None = None


def begun_calls(ending: Ending, reader: Reader | None = None) -> list[BegunCall]:
    """The calls of a turn that was to have some."""
    calls = [BegunCall(call.name, call.raw_arguments, call.id) for call in ending.tool_calls]
    if not calls:
        return [BegunCall("", "")]
    last, read = calls[-1], list(reader.first.calls.values()) if reader else []
    if ending.cause is Cause.MALFORMED_TOOL_CALL:
        # No valid call could begin as a malformed one does.
        return [
            call if parses(call.text) else BegunCall(call.name, _valid_start(call.text), call.id)
            for call in calls
        ]
    if parses(last.text) and (ending.rule or (read and read[-1].unfinished)):
        # The brackets were closed by the server or the reader, and not by the model.
        calls[-1] = BegunCall(last.name, last.text.rstrip("}] \n").removesuffix('"'), last.id)
    return calls


class CallsOnly(Seam):
    """The seam of a reply that was asked for calls alone. Any text in it is left out."""

    def __init__(self, *, shows_half: bool = False) -> None:
        self.shows_half = shows_half
        """The model saw what may be half a value, so ending it there would only be copying."""

    def feed(self, text: str) -> str:
        return ""

    def finish(self, whole: bool, *, calls_follow: bool = False) -> str:
        self.joined = calls_follow
        return ""


def ask_again(begun: Sequence[BegunCall], tries: int) -> tuple[str, CallsOnly]:
    """The instruction and the seam. The last word is shown at first, and then must be predicted."""
    *earlier, last = begun
    half = open_word(last.text.rstrip(HALF_CHARACTER))
    shown = [*earlier, BegunCall(last.name, last.text[: half if tries else None])]
    lines = [f"{call.name} {call.text}" for call in shown if call.name]
    instruction = ASK_AGAIN + (_BEGUN + "\n".join(lines) if lines else "")
    return instruction, CallsOnly(shows_half=half is not None and not tries)


def extend(begun: Sequence[BegunCall], ending: Ending, seam: Seam | None = None) -> bool:
    """Whether the reply has the same tools in order, with the arguments as far as they had come."""
    pairs = list(zip_longest(begun, ending.tool_calls[: len(begun)]))
    if isinstance(seam, CallsOnly) and seam.shows_half:
        old, new = pairs[-1]
        start = old.text.rstrip(HALF_CHARACTER)
        if not (new and goes_on_from(start, new.raw_arguments, may_end_value=False)):
            return False
    return all(not old.name or (new is not None and _extends(old, new)) for old, new in pairs)


def _extends(old: BegunCall, new: ToolCall) -> bool:
    if new.name != old.name:
        return False
    if new.raw_arguments.startswith(old.text):
        return True
    if parses(old.text):
        return _canonical(loads(old.text)) == _canonical(new.arguments)
    return goes_on_from(old.text.rstrip(HALF_CHARACTER), new.raw_arguments)


def _canonical(value: object) -> str:
    return json.dumps(value, sort_keys=True)  # Python itself takes 1 and true for equal.


def _valid_start(arguments: str) -> str:
    """Malformed arguments up to the end of their last whole value."""
    end = 0
    for comma in re.finditer(r",\s*\"", arguments[:4096]):
        if parses(arguments[: comma.start()] + "}"):
            end = comma.start()
    return arguments[:end]
