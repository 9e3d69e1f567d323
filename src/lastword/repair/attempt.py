"""One request of a call, and what has come back for it."""

from collections.abc import Iterator
from itertools import chain

from msgspec import Struct

from lastword.dialects.problems import own_problem
from lastword.dialects.reader import Reader
from lastword.dialects.request import Request
from lastword.ending import Cause, Ending, Finish
from lastword.record import Action, AttemptRecord
from lastword.repair.seams.text import Seam

UNEDITABLE = "The request or the response is not shaped as its API documents."
BLOCKED = (Finish.CONTENT_FILTER, Finish.REFUSAL)

_BYTES_PER_TOKEN = 4
_BROKE_OFF = (
    Cause.CONNECTION_LOST,
    Cause.STALLED,
    Cause.OVERLOADED,
    Cause.RATE_LIMIT,
    Cause.PROVIDER_ERROR,
)


class Attempt(Struct, eq=False):
    action: Action
    request: Request
    reader: Reader
    sent_at: float = 0.0
    heard_at: float = 0.0
    ended_at: float = 0.0
    status: int | None = None
    answered: bool = False
    """The status is one that an answer comes under."""
    retry_after: float | None = None
    """From the response's headers."""
    ending: Ending = Ending(Finish.INTERRUPTED)
    over: bool = False
    """Nothing that follows in this response matters."""
    aborted: bool = False
    """lastword stopped reading it, so it cannot be passed on as it is."""
    first_token: float | None = None
    longest_gap: float = 0.0
    streamed: bool = False
    seam: Seam | None = None
    """Joins this attempt's text to the text that is kept."""
    cut_call: str | None = None
    """The name of the cut call that the kept text led to; "" if it had none yet."""
    joined: bool = True
    """Its content belongs to the answer: there is no seam, or the seam holds."""
    mismatched: bool = False
    """The reply failed its seam while it was still coming."""
    looped: int | None = None
    """The period of the loop for which it was ended."""
    resumed: Request | None = None
    """The request by which the provider would take its turn up again."""
    merged: Ending | None = None
    """Its choices together with the whole ones of earlier attempts."""

    def await_seam(self, seam: Seam, cut_call: str | None = None) -> None:
        self.seam, self.joined, self.cut_call = seam, False, cut_call

    def close_seam(self, *, calls_follow: bool) -> str:
        """Settles the seam, and returns the last of the new text."""
        assert self.seam
        self.mismatched |= self.seam.failed
        rest = self.seam.finish(calls_follow or self.ending.complete, calls_follow=calls_follow)
        choice = self.reader.first
        name = next((call.name for call in choice.calls.values()), None)
        # Other words are fine only before the call that the caller's text led to.
        same_call = calls_follow and self.cut_call is not None and self.cut_call in ("", name)
        self.joined = (self.seam.joined or same_call) and not choice.has_media
        return rest if self.joined else ""

    def refuse(self, problem: str) -> None:
        self.reader.fail(own_problem(problem, transient=False))
        self.over = self.aborted = True

    def check_size(self, what: str, size: int, limit: int) -> None:
        if size > limit:
            self.refuse(f"{what} is larger than the limit of {limit:,} bytes.")

    @property
    def seam_refused(self) -> bool:
        """The reply did not join through its own fault, and not because it broke off."""
        broke_off = self.ending.cause in _BROKE_OFF and not self.mismatched
        return self.answered and not (self.joined or broke_off)

    @property
    def was_blocked(self) -> bool:
        return self.ending.finish in BLOCKED

    @property
    def verdict(self) -> Ending:
        return self.merged or self.ending

    @property
    def faults(self) -> list[Ending]:
        """The choices that are not whole."""
        verdict = self.verdict
        return [choice for choice in verdict.choices or (verdict,) if not choice.complete]

    @property
    def has_calls(self) -> bool:
        return any(c.calls or c.has_builtin_call for c in self.reader.choices.values())

    def pieces(self) -> Iterator[str]:
        """All that the model wrote."""
        for choice in self.reader.choices.values():
            yield from chain(choice.text, choice.reasoning, choice.refusal)
            for call in choice.calls.values():
                yield from call.pieces

    @property
    def output_tokens(self) -> int:
        """What the attempt spent; estimated where the provider does not say."""
        if self.ending.usage.output_tokens:
            return self.ending.usage.output_tokens
        size = sum(len(piece.encode(errors="replace")) for piece in self.pieces())
        return -(-size // _BYTES_PER_TOKEN)

    def record(self) -> AttemptRecord:
        ending, usage = self.ending, self.ending.usage
        return AttemptRecord(
            action=self.action,
            finish=ending.finish,
            cause=ending.cause,
            raw=ending.raw,
            status=self.status,
            cap=self.request.cap,
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            reasoning_tokens=usage.reasoning_tokens,
            characters=len(ending.text),
            duration=self.ended_at - self.sent_at,
            first_token=None if self.first_token is None else self.first_token - self.sent_at,
            longest_gap=self.longest_gap if self.streamed else None,
            last_gap=self.ended_at - self.heard_at if self.streamed else None,
        )
