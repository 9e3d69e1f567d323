"""An answer that is delivered as a stream."""

from collections.abc import Sequence
from typing import Self

from lastword.diagnosis.evidence import joined as text_of
from lastword.dialects import Dialect
from lastword.ending import Ending, Finish
from lastword.jsontext import WRONG_SHAPE, Json
from lastword.limits import Limits
from lastword.modeltext import HALF_CHARACTER
from lastword.policy import Policy
from lastword.repair.answer import Answer, Feed, Part, Text, has_true_reason
from lastword.repair.attempt import Reply, has_calls
from lastword.repair.holdback import Holdback
from lastword.repair.outlet import Outlet
from lastword.repair.seams.structured.arguments import RestOfCall
from lastword.repair.splice import Splice


class StreamedAnswer(Answer):
    """It owns the outlet, and the holdback of the latest reply."""

    _holdback: Holdback | None = None
    _before = ""
    """What had been written of the open turn when that holdback began."""
    _has_checkpoint = False

    def __init__(
        self, dialect: Dialect, policy: Policy, limits: Limits, parts: Sequence[Part] = (Text(),)
    ) -> None:
        super().__init__(dialect, policy, limits, parts)
        self.outlet = Outlet(dialect, holds_all=policy.delivery == "buffered")

    @property
    def is_visible(self) -> bool:
        return self.outlet.started and not self.outlet.holds_all

    @property
    def _must_stay(self) -> bool:
        """The caller has what is written, or it holds a paused turn."""
        return self.is_visible or len(self.turns) > 1

    @property
    def can_restart(self) -> bool:
        return not (self._must_stay and self.open_turn.delivered)

    @property
    def obstacle(self) -> str | None:
        if not (self._must_stay and self._holdback and (reply := self.reply)):
            return None
        if self._holdback.calls_shown:
            return 'part of a tool call was delivered. Use delivery="text" or delivery="buffered"'
        if len(reply.reader.choices) > 1 or reply.attempt.request.count > 1:
            return 'a live stream of several choices is not spliced. Use delivery="buffered"'
        if self.outlet.writer(reply).unsigned and reply.attempt.request.signs_thinking:
            return (
                "part of a signed thinking block was delivered without its signature, so the turn "
                'could not be sent back. Use delivery="buffered"'
            )
        return None

    def begin(self, reply: Reply) -> Feed:
        attempt, earlier, self.reply = reply.attempt, self._holdback, reply
        if earlier and earlier.reader is reply.reader:
            earlier.attach(reply)
            return earlier.feed
        self._release(attempt.kept if attempt.seam else -1)
        turn, settings = self.open_turn, (reply, self.outlet, self.policy, self.limits)
        self._before = turn.text[: turn.delivered]
        if attempt.seam:
            self._holdback = Splice(*settings, turn.text[turn.delivered : attempt.kept])
        else:
            self._holdback = Holdback(*settings)
        if self.outlet.started:
            writer = self.outlet.writer(reply)
            writer.resume(self._written)
            writer.drops_thinking |= attempt.action != "resume" and attempt.request.binds_thinking
        return self._holdback.feed

    @property
    def _written(self) -> str:
        return "".join(turn.text[: turn.delivered] for turn in self.turns)

    def finish_reading(self, *, broke: bool) -> bool:
        assert self._holdback
        self._holdback.finish(broke=broke)
        self._has_checkpoint |= bool(self._holdback.reader.resume_token)
        return self._holdback.is_plausible

    def _finish_seam(self, ending: Ending, *, whole: bool, calls_follow: bool) -> None:
        assert isinstance(self._holdback, Splice)
        self._holdback.finish_seam(whole=whole, calls_follow=calls_follow)

    def _add(self, ending: Ending, *, joined: bool) -> Text:
        assert self._holdback
        written = self._written_of_turn(self._holdback)
        if not joined:
            self._holdback.release_text(-1)
            grew = len(written) > len(self._before)
            return Text(written if grew else self.open_turn.text, len(written))
        # The text after a call's start cannot be delivered without that call.
        keeps_all = ending.complete or ending.finish is Finish.PAUSE
        waiting = self._holdback.waiting_text(after_calls_too=keeps_all)
        return Text(
            text_of([self._before, *self._holdback.released_text(), *waiting]), len(written)
        )

    def _before_leak(self, turn: Text, start: int) -> Text:
        return Text(turn.text[: max(start, turn.delivered)], turn.delivered)

    def _written_of_turn(self, holdback: Holdback) -> str:
        return text_of([self._before, *holdback.released_text()])

    def _release(self, characters: int) -> None:
        """Writes the held events of the open turn up to so much text, and drops the others."""
        if holdback := self._holdback:
            holdback.release_text(characters - self.open_turn.delivered)
            self._note_written(holdback)

    def _note_written(self, holdback: Holdback) -> None:
        turn = self.open_turn
        written = max(turn.delivered, len(self._written_of_turn(holdback)))
        self.parts[len(self.turns) - 1] = Text(turn.text, written)

    def _write_rest(self, reply: Reply) -> None:
        """Writes what the caller has not had of the open turn's text."""
        text = self.open_turn.text
        self._release(len(text))
        delivered, writer = self.open_turn.delivered, self.outlet.writer(reply)
        writer.resume(self._written)
        if rest := text[delivered:].rstrip(HALF_CHARACTER):
            writer.text(rest)
            self.outlet.flush()
        self.parts[len(self.turns) - 1] = Text(text[:delivered] + rest, delivered + len(rest))

    def restarted(self) -> Self:
        if self._must_stay:
            self.parts = [*self.turns[:-1], Text()]
            return self
        fresh = type(self)(self.dialect, self.policy, self.limits)
        if not self.outlet.holds_all:
            fresh.outlet = self.outlet  # It may have passed on keep-alives.
        return fresh

    def settle(self) -> None:
        assert self._holdback and self.reply
        if not has_calls(self.reply.reader):
            self._holdback.release_blocks()
            self._note_written(self._holdback)
        self._write_rest(self.reply)
        self._holdback = None
        super().settle()

    def deliver(self, usage: Json | None) -> None:
        holdback = self._holdback
        assert self.reply and holdback
        if isinstance(self.reply.attempt.seam, RestOfCall) and self.ending.complete:
            return self._deliver_joined_calls(self.reply, usage)
        if holdback.rewrites:
            self.outlet.writer(self.reply).usage = usage
        elif usage:
            holdback.held = self.outlet.with_usage(holdback.held, usage)
        holdback.release()

    def _deliver_joined_calls(self, reply: Reply, usage: Json | None) -> None:
        """The reply's own events have only the last part of a call, so they are left out."""
        self._write_rest(reply)
        writer = self.outlet.writer(reply)
        writer.usage = usage or reply.reader.usage
        writer.end_with_calls(self.ending.tool_calls, str(self.ending.raw), str(reply.reader.id))
        self.outlet.flush(closing=True)

    def cut_short(self, ending: Ending, marker: str, usage: Json | None) -> bool:
        if (reply := self.reply) is None:
            return False
        labelled = self._holdback and self._holdback.held and has_true_reason(self.ending)
        if labelled and not (marker or has_calls(reply.reader) or reply.reader.problem):
            self.deliver(usage)
            return True
        if len(reply.reader.choices) > 1:
            return False
        self._write_rest(reply)
        writer = self.outlet.writer(reply)
        writer.usage = usage or reply.reader.usage
        if marker:
            writer.text(marker)
        writer.end(self.reason_for(self._told(ending)))
        self.outlet.flush(closing=True)
        return True

    def abandon(self, ending: Ending) -> None:
        if self.outlet.holds_all:
            self.outlet.discard()
        elif self.outlet.started and self.reply and len(self.reply.reader.choices) == 1:
            self._write_rest(self.reply)
            if self._has_checkpoint:
                self.outlet.writer(self.reply).forbid_resuming(self.reason_for(ending))
                self.outlet.flush()

    def error_event(self, ending: Ending, body: Json) -> bytes:
        """After `abandon`: a reason that is not a whole one, and then the error in `body`."""
        assert self.reply
        ending = self._told(ending)
        try:
            writer = self.outlet.writer(self.reply)
            if not (self._has_checkpoint and writer.started):
                writer.fail(self.reason_for(ending), body, is_own=has_true_reason(ending))
        except WRONG_SHAPE:
            self.outlet.discard()
            writer = self.outlet.writer(self.reply)
        writer.error(body)
        self.outlet.flush(closing=True)
        return self.outlet.take(last=True)

    def output(self, *, last: bool) -> bytes:
        return self.outlet.take(last=last)
