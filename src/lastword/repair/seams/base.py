"""What every kind of seam is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import NamedTuple

from lastword.jsontext import Json
from lastword.policy import Way


class Seam(ABC):
    """Joins one reply to what came before it, and owns whatever of the reply is still held.

    All of the reply goes through `feed`, also after the join. What `feed` and `finish` return has
    been checked, and is part of the answer for good.
    """

    joined = False
    """The join is verified."""
    failed = False
    """Nothing more of this reply can be used, nor its ending. It may follow `joined`."""
    added_nothing = False
    """The reply repeated the text and ended, so perhaps little or nothing was missing."""

    @abstractmethod
    def feed(self, text: str) -> str:
        """Takes the next piece of the reply, and returns what is now safe to append."""

    @abstractmethod
    def finish(self, whole: bool, *, calls_follow: bool = False) -> str:
        """Settles the seam at the end of the reply, and returns any held text that is safe.

        `whole` is true for a normal ending, and false if the reply was itself cut or dropped.
        `calls_follow` says that it goes on to tool calls, so it need not add any text.
        """


class Cut(NamedTuple):
    """A text, a JSON document or a call's arguments, as far as it came."""

    text: str
    delivered: int = 0
    """How many of its characters cannot be taken back."""
    last_piece: str = ""
    """Its last stream delta, if that is known."""
    prompt: str = ""
    """What the user said last."""
    schema: Json | None = None
    """What the request says that the JSON must meet."""
    has_stops: bool = False
    """The request has stop strings, so a whole answer may end anywhere."""


class Means(NamedTuple):
    """What the next request may use to get the rest."""

    ways: Collection[Way]
    """Those that the policy, the server and the budget allow."""
    failed: Sequence[str] = ()
    """The ways already tried at this place, once for each try."""
    deterministic: bool = False
    """The same request is likely to give the same answer."""


class Continuation(NamedTuple):
    """One try at the rest: the turns to append to the request, and the seam for its reply."""

    action: Way
    kept: int
    """How many characters of the cut text stay. What the seam returns follows them."""
    assistant: str | None
    """The assistant's turn to append: a prefill if no instruction follows."""
    instruction: str | None
    seam: Seam
