"""The draft of an answer that is delivered as a stream."""

from typing import Self

from lastword.diagnosis.evidence import joined
from lastword.dialects import Dialect
from lastword.ending import Ending, Finish
from lastword.jsontext import Json
from lastword.limits import Limits
from lastword.modeltext import HALF_CHARACTER
from lastword.policy import Policy
from lastword.repair.attempt import Attempt
from lastword.repair.draft import Draft, Feed
from lastword.repair.inflow import Inflow
from lastword.repair.outlet import Outlet


class StreamDraft(Draft):
    _inflow: Inflow
    _built_on = False
    _has_checkpoint = False

    def __init__(self, dialect: Dialect, policy: Policy, limits: Limits) -> None:
        super().__init__(dialect, policy, limits)
        self.outlet = Outlet(dialect, hold_all=policy.delivery == "buffered")

    def begin(self, attempt: Attempt) -> Feed:
        self.attempt, self.spare, attempt.streamed = attempt, "", True
        self._inflow = Inflow(attempt, self.outlet, self.policy, self.limits)
        if self._inflow.spliced:
            writer = self.outlet.writer(attempt)
            writer.resume(self.text)
            writer.drops_thinking |= attempt.action != "resume" and attempt.request.binds_thinking
        return self._inflow.feed

    def finish_reading(self, *, broke: bool) -> None:
        self._inflow.finish(broke=broke)
        self._is_junk = self._inflow.is_junk

    def take_stock(self) -> None:
        attempt, inflow, length_before = self.attempt, self._inflow, len(self.text)
        self._has_checkpoint |= bool(attempt.reader.resume_token)
        if not attempt.joined:
            inflow.close_seam(calls_follow=False)
        if not attempt.joined:
            inflow.drop_held()
            return
        self.kept = joined([self.kept, *inflow.released_text()])
        # The text after a call's start cannot be delivered without that call.
        keeps_all = attempt.ending.complete or attempt.ending.finish is Finish.PAUSE
        self.spare = joined(inflow.waiting_text(after_calls_too=keeps_all))
        self.note_calls(text_grew=len(self.text) > length_before)

    @property
    def committed(self) -> bool:
        return bool(self.kept) and self._is_final

    @property
    def is_visible(self) -> bool:
        return self.outlet.started and not self.outlet.hold_all

    @property
    def _is_final(self) -> bool:
        """What is written so far stays, because the caller has it or a repair builds on it."""
        return self.outlet.started and (self._built_on or not self.outlet.hold_all)

    @property
    def obstacle(self) -> str | None:
        if not self._is_final:
            return None
        if self._inflow.calls_shown:
            return 'part of a tool call was delivered. Use delivery="text" or delivery="buffered"'
        if len(self.attempt.reader.choices) > 1 or self.attempt.request.count > 1:
            return 'a live stream of several choices is not spliced. Use delivery="buffered"'
        if self.outlet.writer(self.attempt).unsigned and self.attempt.request.signs_thinking:
            return (
                "part of a signed thinking block was delivered without its signature, so the turn "
                'could not be sent back. Use delivery="buffered"'
            )
        return None

    def restarted(self) -> Self:
        if self._is_final:
            return self
        fresh = type(self)(self.dialect, self.policy, self.limits)
        if not self.outlet.hold_all:
            fresh.outlet = self.outlet  # It may have passed on keep-alives.
        return fresh

    def keep(self) -> None:
        self._built_on = True
        self._inflow.drop_held()
        if text := self.spare.rstrip(HALF_CHARACTER):
            writer = self.outlet.writer(self.attempt)
            writer.resume(self.settled + self.kept)
            writer.text(text)
            self.outlet.flush()
        self.kept, self.spare = self.kept + text, ""

    def settle(self) -> None:
        if not self.attempt.has_calls:
            self._inflow.release_blocks()
        super().settle()

    def deliver(self, usage: Json | None) -> None:
        inflow = self._inflow
        if inflow.spliced:
            self.outlet.writer(self.attempt).usage = usage
        elif usage:
            inflow.held = self.outlet.with_usage(inflow.held, usage)
        inflow.release()

    def cut_short(self, ending: Ending, marker: str, usage: Json | None) -> bool:
        attempt = self.attempt
        labelled = self._inflow.held and attempt.ending.raw == self.reason_for(attempt.ending)
        if labelled and not (marker or attempt.has_calls or attempt.reader.problem):
            self.deliver(usage)
            return True
        if len(attempt.reader.choices) > 1:
            return False
        self.keep()
        writer = self.outlet.writer(attempt)
        writer.resume(self.text)
        writer.usage = usage or attempt.reader.usage
        if marker:
            writer.text(marker)
        writer.end(self.reason_for(ending))
        self.outlet.flush(closing=True)
        return True

    def abandon(self, ending: Ending) -> None:
        if self.outlet.hold_all:
            self.outlet.discard()
        elif self.outlet.started and len(self.attempt.reader.choices) == 1:
            self.keep()
            if self._has_checkpoint:
                self.outlet.writer(self.attempt).forbid_resuming(self.reason_for(ending))
                self.outlet.flush()

    def take(self, *, last: bool) -> bytes:
        return self.outlet.take(last=last)
