"""The answer that the caller will get, as the attempts build it up."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Self

from msgspec import Struct

from lastword.diagnosis import UNUSABLE_TEXT_RULES, markup_start, may_be_example
from lastword.dialects import Dialect
from lastword.ending import WHOLE, Cause, Ending, Finish
from lastword.jsontext import Json
from lastword.limits import Limits
from lastword.policy import Policy
from lastword.repair.attempt import BLOCKED, Reply, Stop, broke_off, has_calls
from lastword.repair.seams.calls import BegunCall, begun_calls, extend
from lastword.repair.seams.structured.arguments import RestOfCall
from lastword.repair.state import Fate

Feed = Callable[[bytes, float], bytes]
"""Takes bytes of a body and the time, and returns the bytes that the caller may have now."""


class Text(Struct, frozen=True):
    """The text of one turn, as far as it has come."""

    text: str = ""
    delivered: int = 0
    """How many of its characters have been written for the caller, and so must stay."""


Part = Text | BegunCall


class Answer(ABC):
    """It owns the parts. Its two kinds turn them into one body, or into one stream.

    The parts are the texts of any turns that the provider paused and took up again, then the text
    of the open turn, and then the tool calls that followed that text.
    """

    reply: Reply | None = None
    """The latest one that was read into it."""
    ending: Ending = Ending(Finish.INTERRUPTED)
    """That of the latest reply that joined, with the whole choices of earlier ones."""
    may_end_in_call = False
    """The text was cut in JSON that only the rest could show to be a leaked call or an example."""

    def __init__(
        self, dialect: Dialect, policy: Policy, limits: Limits, parts: Sequence[Part] = (Text(),)
    ) -> None:
        self.dialect = dialect
        self.policy = policy
        self.limits = limits
        self.parts = list(parts)

    # What it holds

    @property
    def turns(self) -> list[Text]:
        return [part for part in self.parts if isinstance(part, Text)]

    @property
    def open_turn(self) -> Text:
        return self.turns[-1]

    @property
    def calls(self) -> list[BegunCall]:
        return [part for part in self.parts if isinstance(part, BegunCall)]

    @property
    def text(self) -> str:
        return "".join(turn.text for turn in self.turns)

    @property
    def size(self) -> int:
        return sum([len(part.text) for part in self.parts])

    @property
    def can_restart(self) -> bool:
        """Whether another sample of the open turn could replace it."""
        return True

    @property
    def is_unusable(self) -> bool:
        """Its text is no beginning of the answer, so only a new sample can help."""
        return self.ending.rule in UNUSABLE_TEXT_RULES

    @property
    def can_keep(self) -> bool:
        """Whether what it holds could be added to."""
        return True

    @property
    def whole_choices(self) -> int:
        """How many choices a resend need not ask for again."""
        return 0

    @property
    def is_visible(self) -> bool:
        """The caller has part of it."""
        return False

    @property
    def obstacle(self) -> str | None:
        """Why nothing more can be added to what the caller has."""
        return None

    def is_better_than(self, other: "Answer") -> bool:
        mine, theirs = ((each.whole_choices, each.can_keep, each.size) for each in (self, other))
        return self.is_visible or (mine >= theirs and self.ending.finish not in BLOCKED)

    # Taking a reply

    @abstractmethod
    def begin(self, reply: Reply) -> Feed:
        """A reply starts to arrive."""

    @abstractmethod
    def finish_reading(self, *, broke: bool) -> bool:
        """The response is over. Returns whether it could be of this dialect at all."""

    def take(self, ending: Ending) -> Fate:
        """Settles the seam of the latest reply, and adds whatever of it joined."""
        assert self.reply
        reply, seam = self.reply, self.reply.attempt.seam
        if seam:
            # The provider goes on after all of a paused reply, so its seam may keep nothing back.
            pauses = reply.attempt.request.resumed(reply.reader) is not None
            more = pauses or has_calls(reply.reader)
            self._finish_seam(ending, whole=ending.complete or pauses, calls_follow=more)
        if isinstance(seam, RestOfCall):
            ending = seam.join(ending)
        fate = self._fate_of(reply, ending)
        joined = fate is Fate.CUT
        turn = self._add(ending, joined=joined)
        if not joined:
            calls = self.calls
        else:
            self.ending = self._with_kept_choices(ending)
            made_calls = has_calls(reply.reader)
            wanted_one = made_calls or ending.cause is Cause.MALFORMED_TOOL_CALL
            self.may_end_in_call = False
            if not (ending.complete or made_calls or self.policy.accepts(ending)):
                leak = markup_start(turn.text, reply.attempt.request)
                if leak is not None and not wanted_one and may_be_example(turn.text, leak):
                    self.may_end_in_call = True
                elif leak is not None:
                    turn, wanted_one = self._before_leak(turn, leak), True
            calls = begun_calls(ending, reply.reader) if wanted_one else []
            fate = Fate.WHOLE if self.ending.complete else Fate.CUT
        self.parts = [*self.turns[:-1], turn, *calls]
        return fate

    def _fate_of(self, reply: Reply, ending: Ending) -> Fate:
        seam = reply.attempt.seam
        if reply.lost_prompt():
            return Fate.LOST_PROMPT
        if seam is None:
            return Fate.CUT
        agrees = isinstance(seam, RestOfCall) or extend(self.calls, ending, seam)
        agrees &= not reply.reader.first.has_media
        if seam.joined and not seam.failed and agrees:
            return Fate.CUT
        is_excused = broke_off(ending) and reply.stop is not Stop.UNJOINED
        return Fate.BROKE_OFF if is_excused else Fate.UNJOINED

    @abstractmethod
    def _finish_seam(self, ending: Ending, *, whole: bool, calls_follow: bool) -> None:
        """Gives the seam the last of the reply."""

    @abstractmethod
    def _add(self, ending: Ending, *, joined: bool) -> Text:
        """The open turn with the reply. If that did not join, only with what its seam passed."""

    def _before_leak(self, turn: Text, start: int) -> Text:
        """The turn without the markup of a leaked call, where a real call could follow it."""
        return turn

    def _with_kept_choices(self, ending: Ending) -> Ending:
        return ending

    @abstractmethod
    def restarted(self) -> Self:
        """The answer for a resend, which is this one only if the caller has part of it."""

    def settle(self) -> None:
        """Keeps all of a paused turn, and opens the next."""
        self.parts = [*self.turns, Text()]

    # Ending it

    @abstractmethod
    def deliver(self, usage: Json | None) -> None:
        """Completes it with the latest reply's own ending. `usage` replaces that reply's."""

    @abstractmethod
    def cut_short(self, ending: Ending, marker: str, usage: Json | None) -> bool:
        """Completes it without its calls, under a reason that is not a whole one, if it can."""

    def abandon(self, ending: Ending) -> None:  # noqa: B027
        """An exception follows."""

    @abstractmethod
    def output(self, *, last: bool) -> bytes:
        """The bytes that are ready for the caller."""

    def _told(self, ending: Ending) -> Ending:
        """Text that a filter ended must not go out under an earlier, milder reason."""
        return self.ending if self.ending.finish in BLOCKED else ending

    def reason_for(self, ending: Ending) -> str:
        """The provider's reason if it is true, else the dialect's word for such an ending."""
        if has_true_reason(ending):
            return str(ending.raw)
        filtered = ending.finish in BLOCKED
        return self.dialect.writer.FILTERED if filtered else self.dialect.writer.CUT


def has_true_reason(ending: Ending) -> bool:
    """Whether the provider itself said that the answer is not whole."""
    return isinstance(ending.raw, str) and ending.rule is None and ending.finish not in WHOLE
