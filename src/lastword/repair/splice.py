"""A reply that goes on from earlier text: its text goes through the seam, and is written anew."""

from lastword.dialects.reader import CALL, FLOW, IDLE
from lastword.limits import Limits
from lastword.policy import Policy
from lastword.repair.attempt import Reply, Stop
from lastword.repair.holdback import Holdback
from lastword.repair.outlet import Outlet
from lastword.repair.state import NEXT_HOLD, Hold


class Splice(Holdback):
    """It owns the text that the seam has passed, until that is written.

    Up to a tool's use, or the end of the block in which the seam joined, the reply's own events of
    text are left out. From there on it is locked: events are held with their text, which keeps
    their citations true, and follow once the seam has passed all of it.
    """

    def __init__(
        self, reply: Reply, outlet: Outlet, policy: Policy, limits: Limits, lead: str
    ) -> None:
        """`lead` is the end of the kept text, which has not been written yet."""
        super().__init__(reply, outlet, policy, limits)
        assert reply.attempt.seam
        self.state = Hold.PASSING
        self._seam = reply.attempt.seam
        self._written: list[str] = []
        self._unwritten = [lead]
        self._locked_at: int | None = None
        """The place in the reader's pieces of text from which the held events have their own."""
        self._text_event = b""

    def released_text(self) -> list[str]:
        return self._written

    def waiting_text(self, *, after_calls_too: bool) -> list[str]:
        return self._unwritten

    def finish_seam(self, *, whole: bool, calls_follow: bool) -> None:
        seam = self._seam
        self._unwritten.append(seam.finish(whole, calls_follow=calls_follow))
        if whole and not "".join(self._unwritten).endswith(self._held_text()):
            seam.failed = True

    def release_text(self, characters: int) -> None:
        self._drop_held()

    def _pass_on(self, events: int, released_to: int) -> None:
        text, own = "".join(self._unwritten), self._held_text()
        if text.endswith(own):
            self._write(text.removesuffix(own))
            self._written.append(own)
            super()._pass_on(events, released_to)

    def _held_text(self) -> str:
        return "" if self._locked_at is None else "".join(self.reader.text[self._locked_at :])

    def _write(self, text: str) -> None:
        self.outlet.join(self._text_event, text, self.reply)
        self._written.append(text)
        self._unwritten = []

    def _starts_hosted_tool(self, payload: bytes) -> bool:
        """One that follows text is part of the answer, even while the seam holds that text."""
        follows_text = self.reader.first.has_server_tools and self.reader.text
        place = self.outlet.place_of(payload) if follows_text else None
        return place is not None and (place.phase, place.type) == ("start", "other")

    def _route(self, raw: bytes, payload: bytes, kind: int, before: int) -> None:
        seam, text = self._seam, "".join(self.reader.text[before:])
        if text and not seam.failed:
            self._unwritten.append(seam.feed(text))
        if seam.failed:
            self.reply.stop = self.reply.stop or Stop.UNJOINED
        self.state = NEXT_HOLD[self.state].get(kind, Hold.ENDED)
        if self._locked_at is None and not text and self._starts_hosted_tool(payload):
            self._locked_at = len(self.reader.text)
        if self._locked_at is not None:
            self._hold(b"", payload)
            return
        if text:
            self._text_event = payload
        if kind == FLOW:
            for skipped in (*(held[1] for held in self.held), payload):
                self.outlet.skip(skipped, self.reply)
            self._drop_held()
        elif kind != IDLE:
            self._hold(b"", payload, with_text=False)
        if seam.joined and self._unwritten and not (self.outlet.holds_all or self._may_be_call):
            self._write("".join(self._unwritten))
        place = seam.joined and kind != FLOW and self.outlet.place_of(payload)
        if kind == CALL or (place and place.phase == "stop"):
            self._locked_at = len(self.reader.text)
