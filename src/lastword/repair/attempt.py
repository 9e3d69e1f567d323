"""One request of a call: as it is planned, while its response arrives, and once that is over."""

from collections.abc import Iterator, Mapping
from enum import Enum, auto
from itertools import chain

from msgspec import Struct

from lastword.diagnosis import is_transient
from lastword.dialects.problems import own_problem
from lastword.dialects.reader import Reader
from lastword.dialects.request import Request
from lastword.ending import Cause, Ending, Finish
from lastword.jsontext import Json
from lastword.record import Action, AttemptRecord
from lastword.repair.seams.base import Seam
from lastword.repair.state import Fate

BLOCKED = (Finish.CONTENT_FILTER, Finish.REFUSAL)
BYTES_PER_TOKEN = 4

_OUTAGES = (
    Cause.CONNECTION_LOST,
    Cause.STALLED,
    Cause.OVERLOADED,
    Cause.RATE_LIMIT,
    Cause.PROVIDER_ERROR,
)


class NoRepair(Exception):
    """No further request can help. The message, if there is one, says what stands in the way."""


class Attempt(Struct, frozen=True):
    """A request that is to be sent, and what its reply must meet."""

    action: Action
    request: Request
    seam: Seam | None = None
    """Joins the reply to the answer so far. Without one, the reply begins the turn again."""
    kept: int = 0
    """How many characters of the answer's text stay in front of what the seam returns."""
    least_prompt: int = 0
    """The fewest input tokens that show that the server read the whole prompt."""
    watches_loops: bool = False
    is_repair: bool = True
    """False until a server has taken the request."""


class Stop(Enum):
    """Why the rest of a response is not read."""

    NOT_NEEDED = auto()
    """Its last event has come, or it is an HTTP error that is left to the SDK."""
    UNJOINED = auto()
    TOO_LATE = auto()
    ABORTED = auto()
    """It passed a limit, or it loops."""


class Reply(Struct, eq=False):
    """A response while it arrives. It owns the reader, and the times at which bytes came."""

    attempt: Attempt
    reader: Reader
    sent_at: float
    heard_at: float
    spoke_at: float
    """When the caller last got any bytes."""
    status: int | None = None
    headers: Mapping[str, str] = {}
    first_token: float | None = None
    longest_gap: float = 0.0
    is_timed: bool = False
    """The driver must ask the clock how long it may wait for the head, and for each read."""
    stop: Stop | None = None
    """Once it is set, the driver stops reading."""
    loop_period: int | None = None
    was_torn: bool = False
    """The body ended cleanly, in the middle of an event."""
    lingers_until: float | None = None
    """The sentinel has come, and until this time the response is read in case more follows."""
    reattached_at: int | str | None = None
    """The reader's cursor, if this response is to be the rest of a stream that dropped there."""

    @property
    def moved_on(self) -> bool:
        """It is such a rest, and has brought a new event."""
        return self.reattached_at not in (None, self.reader.cursor)

    @property
    def answered(self) -> bool:
        return self.status in (200, 201)

    def refuse(self, problem: str) -> None:
        self.reader.fail(own_problem(problem, transient=False))
        self.stop = Stop.ABORTED

    def check_size(self, what: str, size: int, limit: int) -> None:
        if size > limit:
            self.refuse(f"{what} is larger than the limit of {limit:,} bytes.")

    def lost_prompt(self) -> bool:
        least = self.attempt.least_prompt
        return least > 0 and 0 < (self.reader.prompt_tokens() or 0) < least

    def record(self, ending: Ending, upstream: str, now: float, *, streamed: bool) -> AttemptRecord:
        usage = ending.usage
        return AttemptRecord(
            action=self.attempt.action,
            upstream=upstream,
            finish=ending.finish,
            cause=ending.cause,
            raw=ending.raw,
            status=self.status,
            cap=self.attempt.request.cap,
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            reasoning_tokens=usage.reasoning_tokens,
            characters=len(ending.text),
            duration=now - self.sent_at,
            first_token=None if self.first_token is None else self.first_token - self.sent_at,
            longest_gap=self.longest_gap if streamed else None,
            last_gap=now - self.heard_at if streamed else None,
        )


class Result(Struct, frozen=True):
    """What came of an attempt. The call owns the list of these, and nothing changes one."""

    reply: Reply
    fate: Fate
    ending: Ending
    verdict: Ending
    """The same, but with the whole choices that were kept from earlier replies."""
    record: AttemptRecord
    usage: Json | None
    """In the provider's shape."""
    grew: bool = False
    """The answer is longer for it."""

    @property
    def attempt(self) -> Attempt:
        return self.reply.attempt

    @property
    def reader(self) -> Reader:
        return self.reply.reader

    @property
    def is_outage(self) -> bool:
        """The connection or the server failed, which says nothing against the request."""
        is_lasting = self.ending.finish is Finish.ERROR and not is_transient(self.reader)
        return self.fate is not Fate.UNJOINED and broke_off(self.ending) and not is_lasting

    @property
    def output_tokens(self) -> int:
        """What the attempt spent; estimated where the provider does not say."""
        if self.ending.usage.output_tokens:
            return self.ending.usage.output_tokens
        size = sum(len(piece.encode(errors="replace")) for piece in written_by(self.reader))
        if self.reply.answered and self.ending.cause is Cause.REASONING_BUDGET and not size:
            return self.attempt.request.cap or 0  # Reasoning that is not shown took all of it.
        return -(-size // BYTES_PER_TOKEN)


def broke_off(ending: Ending) -> bool:
    return ending.cause in _OUTAGES


def faults_of(ending: Ending) -> list[Ending]:
    """The choices that are not whole."""
    return [choice for choice in ending.choices or (ending,) if not choice.complete]


def has_calls(reader: Reader) -> bool:
    return any(choice.calls or choice.has_builtin_call for choice in reader.choices.values())


def written_by(reader: Reader) -> Iterator[str]:
    """All that the model wrote."""
    for choice in reader.choices.values():
        yield from chain(choice.text, choice.reasoning, choice.refusal)
        for call in choice.calls.values():
            yield from call.pieces
