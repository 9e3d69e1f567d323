"""The draft of an answer that is delivered as a stream.

The first attempt's frames are passed on as they came. A later attempt's go through the dialect's
writer, which makes them more of the same stream.
"""

from typing import Self

from lastword.diagnosis import LIVE_SPAN, loop_period, may_open_response
from lastword.diagnosis.evidence import joined
from lastword.dialects import Dialect
from lastword.dialects.reader import CALL, FLOW, IDLE, LAST
from lastword.ending import Ending, Finish
from lastword.errors import LimitExceeded
from lastword.framing import Frame, Framer, framer_for
from lastword.jsontext import WRONG_SHAPE, Json, loads
from lastword.limits import Limits
from lastword.policy import Policy
from lastword.repair.attempt import Attempt
from lastword.repair.draft import HALF_CHARACTER, UNEDITABLE, Draft, close_seam
from lastword.repair.outlet import Outlet

# Bytes between checks.
_LOOP_CHECKS = 2048
_SIZE_CHECKS = 65_536
_FRAME_OVERHEAD = 128  # Counted, so that a flood of empty events meets the limit too.


class StreamDraft(Draft):
    def __init__(self, dialect: Dialect, policy: Policy, limits: Limits) -> None:
        super().__init__(dialect, policy, limits)
        self.outlet = Outlet(dialect, hold_all=policy.delivery == "buffered")
        self._calls_shown = self._built_on = self._has_checkpoint = False

    def begin(self, attempt: Attempt) -> None:
        self.attempt, self.spare = attempt, ""
        self._length_before = len(self.text)
        self._read, self._pieces = attempt.reader.read, attempt.reader.text
        self._framer: Framer | None = None
        self._split = self._sniff
        self._head = b""
        self._size = 0
        self._watches_loops = attempt.action not in ("first", "resume") or (
            self.policy.abort_loops and not self.policy.observing
        )
        self._next_check = self._direct_until = 0
        self._next_count = self.limits.text
        self._spliced = self.outlet.started or attempt.seam is not None
        """The caller has the start of another attempt, so this one's events must be rewritten."""
        self._usage: Json | None = None
        self._direct = False
        """Nothing is held or rewritten, so more deltas of this block can go straight out."""
        self._latest = b""
        self._thoughts = 0
        self._held: list[tuple[bytes, bytes, bool]] = []
        """Frames, and whether each one's text is still to be delivered."""
        self._held_size = 0
        self._locked = False
        self._counted = 0
        """How many of the reader's pieces of text came in frames that are out or dropped."""
        self._joined_at = 0
        self._pieces_at_call: int | None = None
        self._from_seam: list[str] = []
        self._seam_event: Json | None = None
        attempt.streamed = True
        if self._spliced:
            self.outlet.writer(attempt).resume(self.settled + self.kept)

    def feed(self, data: bytes, now: float) -> bytes:
        # Every chunk of every guarded stream comes through here.
        attempt = self.attempt
        if now - attempt.heard_at > attempt.longest_gap and attempt.first_token is not None:
            attempt.longest_gap = now - attempt.heard_at
        attempt.heard_at = now
        self._size += len(data)
        try:
            frames = self._split(data)
            for raw, payload in frames:
                before = len(self._pieces)
                kind = self._read(payload)
                if (
                    kind
                    or not self._direct
                    or (len(self._pieces) == before and not self._thought())
                ):
                    self._take(raw, payload, kind, before)
                    continue
                self._latest = payload
                if raw is data and self._size < self._direct_until:
                    return raw
                self.outlet.ready.append(raw)
        except LimitExceeded as error:
            self.refuse(str(error))
        except WRONG_SHAPE:
            self.refuse(UNEDITABLE)
        if self._size >= self._next_check:
            self._check()
        return b"" if attempt.over else self.outlet.take(last=False)

    def _thought(self) -> bool:
        """Whether reasoning has been added since the last time this was asked."""
        before, self._thoughts = self._thoughts, len(self.attempt.reader.first.reasoning)
        return self._thoughts > before

    def _sniff(self, data: bytes) -> list[Frame]:
        self._head += data
        ended = not data or len(self._head) > 4096
        if framer := framer_for(self._head, self.limits.event, ended=ended):
            self._framer, self._split = framer, framer.feed
            self.outlet.frame_as(framer)
            head, self._head = self._head, b""
            self._is_junk = not may_open_response(head)
            return framer.feed(head)
        return []

    def _check(self) -> None:
        attempt, limits = self.attempt, self.limits
        self.check_size("The stream", self._size, limits.response)
        if self._size > self._next_count:
            self._next_count += limits.text // 2
            self.check_size("The text", sum(map(len, attempt.pieces())), limits.text)
        self.check_size("The held part", self._held_size + self.outlet.held_size(), limits.held)
        if self._watches_loops and not attempt.over and attempt.reader.first.reason is None:
            attempt.looped = loop_period(attempt.reader.first, LIVE_SPAN)
            attempt.over = attempt.aborted = attempt.looped is not None
        self._next_check = self._size + (_LOOP_CHECKS if self._watches_loops else _SIZE_CHECKS)
        self._direct_until = 0 if self.outlet.hold_all else self._next_check

    def _take(self, raw: bytes, payload: bytes, kind: int, before: int) -> None:
        attempt = self.attempt
        if self._direct:
            self._direct, self._counted = False, before
            self.outlet.note(self._latest)
        has_text = len(self._pieces) > before
        is_delta = self._thought() or has_text
        if attempt.first_token is None and (kind in (FLOW, CALL) or has_text):
            attempt.first_token = attempt.heard_at
        if attempt.over:
            kind = LAST
        elif kind == LAST:
            attempt.over, self._read = True, _unread
        if kind == CALL and self._pieces_at_call is None:
            self._pieces_at_call = len(self._pieces)
        if not attempt.joined:
            self._take_before_seam(payload, kind, before)
            return
        if kind == CALL and self.policy.delivery == "live":
            kind, self._calls_shown = FLOW, True
        self._locked |= kind >= CALL
        # The rest of a call can only go out as it came, or be dropped.
        has_usage, self._usage = attempt.reader.usage is not self._usage, attempt.reader.usage
        is_needed = kind != CALL or has_usage or self._spliced
        self._hold(raw, payload if is_needed else b"", with_text=True)
        if not self._locked and (kind == FLOW or (kind == IDLE and len(self._held) == 1)):
            self._release()
            self._direct = kind == FLOW and is_delta and not self._spliced
            self._latest = b""

    def _hold(self, raw: bytes, payload: bytes, *, with_text: bool) -> None:
        self._held.append((raw, payload, with_text))
        self._held_size += len(raw) + len(payload) + _FRAME_OVERHEAD

    def _take_before_seam(self, payload: bytes, kind: int, before: int) -> None:
        attempt, writer = self.attempt, self.outlet.writer(self.attempt)
        assert attempt.seam
        if len(self._pieces) > before:
            self._seam_event = loads(payload)
            self._from_seam.append(attempt.seam.feed("".join(self._pieces[before:])))
            attempt.joined = attempt.seam.joined
        if kind == FLOW:
            for skipped in (*(frame[1] for frame in self._held), payload):
                if skipped[:1] == b"{":
                    writer.skip(loads(skipped))
            self._held, self._held_size = [], 0
        elif kind != IDLE:
            self._hold(b"", payload, with_text=False)
        if kind == CALL and not attempt.joined:
            self._from_seam.append(close_seam(attempt, calls_follow=True))
        if attempt.joined:
            self._locked = kind >= CALL
            self._join()
        elif kind == CALL or (attempt.seam.failed and not attempt.only_calls_matter):
            attempt.over = True

    def _join(self) -> None:
        writer = self.outlet.writer(self.attempt)
        if self._seam_event:
            writer.join(self._seam_event)
        self._counted = self._joined_at = len(self._pieces)
        if text := "".join(self._from_seam):
            writer.text(text)
            self.kept += text
        self.outlet.flush()

    def _release(self) -> None:
        if self._spliced:
            self.outlet.carry(self.attempt, self._held)
        else:
            self.outlet.forward(self._held)
        self._held.clear()
        self._held_size = 0
        self._counted = len(self._pieces)

    def finish_reading(self, *, broke: bool) -> None:
        attempt, reader = self.attempt, self.attempt.reader
        if self._direct:
            self._direct, self._counted = False, len(self._pieces)
            self.outlet.note(self._latest)
        frames = self._sniff(b"") if self._framer is None else []
        assert self._framer
        if attempt.over:
            # Whatever follows the sentinel is passed on unread.
            self._held.append((self._framer.take_pending(), b"", True))
            return
        for raw, payload in frames + self._framer.close():
            before = len(self._pieces)
            kind = reader.read_last(payload) if payload else IDLE
            if kind is None:
                continue
            # A client acts only on an event that is terminated.
            carries = len(self._pieces) > before or kind == CALL
            if raw and (broke or (carries and self.dialect.needs_terminator)):
                raw += self._framer.terminator
            self._locked = True
            self._take(raw, payload, kind, before)

    def take_stock(self) -> None:
        attempt = self.attempt
        self._has_checkpoint |= bool(attempt.reader.resume_token)
        if not attempt.joined:
            self._from_seam.append(close_seam(attempt, calls_follow=False))
            if not attempt.joined:
                self._held.clear()
                return
            self._join()
        self.kept = joined([self.kept, *self._pieces[self._joined_at : self._counted]])
        # The text after a call's start cannot be delivered without that call.
        keeps_all = attempt.ending.complete or attempt.ending.finish is Finish.PAUSE
        self.spare = joined(
            self._pieces[self._counted : None if keeps_all else self._pieces_at_call]
        )
        self.note_calls(text_grew=len(self.text) > self._length_before)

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
        if self._calls_shown:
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
        if text := self.spare.rstrip(HALF_CHARACTER):
            writer = self.outlet.writer(self.attempt)
            writer.resume(self.settled + self.kept)
            writer.text(text)
            self.outlet.flush()
        self.kept, self.spare = self.kept + text, ""

    def deliver(self, usage: Json | None) -> None:
        if self._spliced:
            self.outlet.writer(self.attempt).usage = usage
        elif usage:
            self._held = self.outlet.with_usage(self._held, usage)
        self._release()

    def cut_short(self, ending: Ending, marker: str, usage: Json | None) -> bool:
        attempt = self.attempt
        labelled = attempt.joined and attempt.ending.raw == self.reason_for(attempt.ending)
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


def _unread(payload: bytes) -> int:
    """No client reads past an error or the sentinel, so what follows cannot change the verdict."""
    return LAST
