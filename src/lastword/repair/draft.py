"""The answer that the caller will get, as the attempts build it up."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Self

from lastword.dialects import Dialect
from lastword.ending import WHOLE, Cause, Ending
from lastword.jsontext import Json
from lastword.limits import Limits
from lastword.policy import Policy
from lastword.repair.attempt import BLOCKED, Attempt

Feed = Callable[[bytes, float], bytes]
"""Takes bytes of a body and the time, and returns the bytes that the caller may have now."""


class Draft(ABC):
    """Its text has three parts, in this order:

    `settled`, from turns that the provider paused and took up again; `kept`, which a repair must
    carry on from; and `spare`, the rest of the latest attempt, which a resend may still replace.
    """

    attempt: Attempt
    settled = ""
    kept = ""
    spare = ""
    cut_call: str | None = None
    """Set if the text was whole, and a tool call after it was cut: its name, if known."""
    _is_junk = False

    def __init__(self, dialect: Dialect, policy: Policy, limits: Limits) -> None:
        self.dialect = dialect
        self.policy = policy
        self.limits = limits

    @property
    def text(self) -> str:
        return self.settled + self.kept + self.spare

    @property
    def committed(self) -> bool:
        """There is kept text, so the answer cannot be begun again."""
        return bool(self.kept)

    @property
    def can_keep(self) -> bool:
        return True

    @property
    def whole_choices(self) -> int:
        """How many choices a resend need not ask for again."""
        return 0

    @property
    def is_foreign(self) -> bool:
        """The response has content, but nothing in it is of this dialect."""
        reader = self.attempt.reader
        return self._is_junk and not (reader.is_answer or reader.problem)

    def is_better_than(self, other: "Draft") -> bool:
        mine, theirs = (
            (draft.whole_choices, draft.can_keep, len(draft.text)) for draft in (self, other)
        )
        return self.is_visible or (mine >= theirs and not self.attempt.was_blocked)

    @property
    def is_visible(self) -> bool:
        """The caller has part of it."""
        return False

    @property
    def obstacle(self) -> str | None:
        """Why nothing more can be added to what the caller has."""
        return None

    @abstractmethod
    def begin(self, attempt: Attempt) -> Feed:
        """An attempt's answer starts to arrive."""

    @abstractmethod
    def finish_reading(self, *, broke: bool) -> None:
        """The attempt's response is over."""

    @abstractmethod
    def take_stock(self) -> None:
        """The attempt has its ending: settles its seam, and brings the text up to date."""

    @abstractmethod
    def restarted(self) -> Self:
        """The draft for a resend, which is this one only if the caller has part of it."""

    @abstractmethod
    def keep(self) -> None:
        """Makes the spare text part of what is kept."""

    def settle(self) -> None:
        """Keeps all of a paused turn."""
        self.keep()
        self.settled, self.kept, self.cut_call = self.text, "", None

    @abstractmethod
    def deliver(self, usage: Json | None) -> None:
        """Completes the answer with the latest attempt's own ending. `usage` replaces its own."""

    @abstractmethod
    def cut_short(self, ending: Ending, marker: str, usage: Json | None) -> bool:
        """Completes the answer without its calls, and with a reason that is not a whole one."""

    @abstractmethod
    def abandon(self, ending: Ending) -> None:
        """An exception follows."""

    @abstractmethod
    def take(self, *, last: bool) -> bytes:
        """The bytes that are ready for the caller."""

    def note_calls(self, *, text_grew: bool) -> None:
        attempt = self.attempt
        if attempt.has_calls or attempt.ending.cause is Cause.MALFORMED_TOOL_CALL:
            self.cut_call = next((call.name for call in attempt.ending.tool_calls), "")
        elif text_grew:
            self.cut_call = None

    def reason_for(self, ending: Ending) -> str:
        """The provider's reason if it is true, else the dialect's word for such an ending."""
        if isinstance(ending.raw, str) and ending.rule is None and ending.finish not in WHOLE:
            return ending.raw
        filtered = ending.finish in BLOCKED
        return self.dialect.writer.FILTERED if filtered else self.dialect.writer.CUT
