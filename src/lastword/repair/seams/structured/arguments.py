"""A tool call that is longer than one reply: the model calls the tool again with the rest."""

from collections.abc import Sequence
from itertools import dropwhile

from msgspec import structs

from lastword.ending import Ending, ToolCall
from lastword.jsontext import loads, parses
from lastword.repair.seams.base import Continuation, Seam
from lastword.repair.seams.calls import BegunCall, extend
from lastword.repair.seams.structured.wording import BEFORE_ARGUMENTS, MADE_CALLS

_LONGEST_NAME = 200  # characters of an argument that may say what a call acts on


def cut_call(begun: Sequence[BegunCall]) -> int | None:
    """Which call to go on with: the last one whose arguments had begun."""
    started = [at for at, call in enumerate(begun) if call.name and call.text.strip("{ \r\n\t")]
    return (
        started[-1]
        if started and all(parses(c.text or "{}") for c in begun[: started[-1]])
        else None
    )


def instruction_for(begun: Sequence[BegunCall], at: int, chosen: Continuation) -> str:
    """Few APIs take a cut call back as history, so the user's turn tells of it."""
    made = "".join(f"{call.name} {call.text}\n" for call in begun[:at])
    so_far = f"The start of your call of {begun[at].name}{BEFORE_ARGUMENTS}{chosen.assistant}\n"
    return f"{made and MADE_CALLS + made}{so_far if chosen.assistant else ''}{chosen.instruction}"


class RestOfCall(Seam):
    """It owns the calls that were begun, and the seam of the cut one. Any text is left out."""

    def __init__(self, begun: Sequence[BegunCall], at: int, chosen: Continuation) -> None:
        self.arguments = chosen.seam
        self._earlier = [_whole(call.id, call.name, call.text or "{}") for call in begun[:at]]
        self._cut, self._later = begun[at], begun[at + 1 :]
        self._kept = self._cut.text[: chosen.kept]

    def feed(self, text: str) -> str:
        return ""

    def finish(self, whole: bool, *, calls_follow: bool = False) -> str:
        return ""

    def join(self, ending: Ending) -> Ending:
        """The reply's ending, with all the calls of the turn if its first new one joins."""
        made = [(call.name, call.arguments) for call in self._earlier]
        new = list(dropwhile(lambda call: (call.name, call.arguments) in made, ending.tool_calls))
        if not new or new[0].name != self._cut.name:
            return ending
        rest, *later = new
        is_whole = rest.arguments is not None and (ending.complete or bool(later))
        seam = self.arguments
        text = self._kept + seam.feed(rest.raw_arguments) + seam.finish(is_whole)
        if seam.failed:
            return ending
        # A server that stores the turn knows the call by the id in the last reply.
        call = (
            _whole(rest.id, rest.name, text)
            if is_whole
            else ToolCall(rest.id, rest.name, None, text)
        )
        agrees = extend(self._later, structs.replace(ending, tool_calls=tuple(later)))
        # An earlier call that comes again may be meant to run twice, or not.
        doubtful = (
            _is_same_job(call, each) or (each.name, each.arguments) in made for each in later
        )
        if (ending.complete and not agrees) or any(doubtful):
            return ending
        self.joined = True
        return structs.replace(ending, tool_calls=_with_own_ids([*self._earlier, call, *later]))


def _whole(id: str | None, name: str, text: str) -> ToolCall:
    return ToolCall(id, name, loads(text), text)


def _is_same_job(call: ToolCall, later: ToolCall) -> bool:
    """A model may spread the rest over several calls, of which each would undo the one before."""
    if later.name != call.name or not isinstance(call.arguments, dict):
        return False
    names = {key: value for key, value in call.arguments.items() if len(str(value)) < _LONGEST_NAME}
    theirs = later.arguments if isinstance(later.arguments, dict) else None
    return theirs is not None and all(theirs.get(k) == v for k, v in names.items())


def _with_own_ids(calls: list[ToolCall]) -> tuple[ToolCall, ...]:
    """Some servers number the calls of every reply from the start."""
    taken: set[str | None] = set()
    for at in reversed(range(len(calls))):
        if calls[at].id in taken:
            calls[at] = structs.replace(calls[at], id=f"{calls[at].id or 'call'}_{at}")
        taken.add(calls[at].id)
    return tuple(calls)
