"""One attempt's stream on its way to the outlet: what goes at once, what waits, and the seam.

Frames are passed on as they came, unless the caller has the start of another attempt. Then they go
through the dialect's writer, which makes them more of the same stream.
"""

from lastword.diagnosis import LIVE_SPAN, loop_period, may_open_response
from lastword.dialects.reader import CALL, FLOW, IDLE, LAST
from lastword.dialects.writer import BlockWriter
from lastword.errors import LimitExceeded
from lastword.framing import Frame, Framer, JsonLines, framer_for
from lastword.jsontext import WRONG_SHAPE, Json, loads
from lastword.limits import Limits
from lastword.policy import Policy
from lastword.repair.attempt import UNEDITABLE, Attempt
from lastword.repair.outlet import HeldFrame, Outlet

# Bytes between checks. Those for a loop grow rarer as the stream grows.
_LOOP_CHECKS = 2048
_SIZE_CHECKS = 65_536
_FRAME_OVERHEAD = 128  # Counted, so that a flood of empty events meets the limit too.
_LONGEST_HEAD = 4096


class Inflow:
    def __init__(self, attempt: Attempt, outlet: Outlet, policy: Policy, limits: Limits) -> None:
        self.attempt, self.outlet, self.limits = attempt, outlet, limits
        self.spliced = outlet.started or attempt.seam is not None
        self.held: list[HeldFrame] = []
        self.calls_shown = self.is_junk = False
        self._live_calls = policy.delivery == "live"
        is_repair = attempt.action not in ("first", "resume")
        self._watches_loops = is_repair or (policy.abort_loops and not policy.observing)

        self._read, self._pieces = attempt.reader.read, attempt.reader.text
        self._framer: Framer = outlet.framer
        self._split = self._sniff
        self._is_sniffed = False
        self._head = b""
        self._size = self._held_size = self._next_check = self._direct_until = 0
        self._next_count = limits.text

        self._direct = False
        """Nothing is held or rewritten, so more deltas of this block can go straight out."""
        self._locked = False
        """All that follows waits for the verdict."""
        self._in_call = False
        """A call is being held, and more of it can only go out as it came, or be dropped."""
        self._latest = b""
        self._thoughts = 0
        self._usage: Json | None = None

        # Places in the reader's list of pieces of text.
        self._joined_at = self._released_to = 0
        self._first_call_at: int | None = None
        self._from_seam: list[str] = []
        self._seam_event: Json | None = None

    def released_text(self) -> list[str]:
        return [*self._from_seam, *self._pieces[self._joined_at : self._released_to]]

    def waiting_text(self, *, after_calls_too: bool) -> list[str]:
        return self._pieces[self._released_to : None if after_calls_too else self._first_call_at]

    def feed(self, data: bytes, now: float) -> bytes:
        # Every chunk of every guarded stream comes through here, and most take the first exit.
        attempt = self.attempt
        if now - attempt.heard_at > attempt.longest_gap and attempt.first_token is not None:
            attempt.longest_gap = now - attempt.heard_at
        attempt.heard_at = now
        self._size = size = self._size + len(data)
        if (
            size < self._direct_until
            and (payload := self._framer.lone(data))
            and attempt.reader.read_delta(payload) is not None
        ):
            self._latest = payload
            return data
        try:
            self._take_frames(self._split(data))
        except LimitExceeded as error:
            attempt.refuse(str(error))
        except WRONG_SHAPE:
            attempt.refuse(UNEDITABLE)
        if size >= self._next_check:
            self._check()
        self._direct_until = self._direct_limit() if self._direct else 0
        return b"" if attempt.over else self.outlet.take(last=False)

    def _direct_limit(self) -> int:
        """The size of the stream up to which a lone delta can be passed on as it is."""
        attempt = self.attempt
        if attempt.over or attempt.reader.first.calls or self._framer.pending:
            return 0
        return 0 if self.outlet.hold_all else min(self._next_check, self._size + self.limits.event)

    def _take_frames(self, frames: list[Frame]) -> None:
        reader, pieces = self.attempt.reader, self._pieces
        self._thoughts = len(reader.first.reasoning)
        for raw, payload in frames:
            before = len(pieces)
            kind = self._read(payload)
            if kind == FLOW and self._direct and (len(pieces) > before or self._thought()):
                self._latest = payload
                self.outlet.ready.append(raw)
            elif kind == CALL and self._in_call and reader.usage is self._usage:
                self._hold(raw, b"", with_text=True)
            else:
                self._take(raw, payload, kind, before)

    def finish(self, *, broke: bool) -> None:
        self._leave_direct(len(self._pieces))
        frames = [] if self._is_sniffed else self._sniff(b"")
        if self.attempt.over:
            # Whatever follows the sentinel is passed on unread.
            self._hold(self._framer.take_pending(), b"", with_text=True)
            return
        self._locked = True
        for raw, payload in frames + self._framer.close():
            before = len(self._pieces)
            kind = self.attempt.reader.read_last(payload) if payload else IDLE
            if kind is None:
                continue
            # A client acts only on an event that is terminated.
            carries = len(self._pieces) > before or kind == CALL
            if raw and (broke or (carries and self.outlet.dialect.needs_terminator)):
                raw += self._framer.terminator
            self._take(raw, payload, kind, before)
        reader = self.attempt.reader
        is_body = isinstance(self._framer, JsonLines) and reader.is_answer and not reader.problem
        if is_body and self.attempt.request.reads_only_events:
            self.attempt.refuse("The upstream sent one body for a stream. Use stream=False.")

    def close_seam(self, *, calls_follow: bool) -> None:
        self._from_seam.append(self.attempt.close_seam(calls_follow=calls_follow))
        if self.attempt.joined:
            self._join()

    def release(self) -> None:
        if self.spliced:
            self.outlet.carry(self.attempt, self.held)
        else:
            self.outlet.forward(self.held)
        self.drop_held()
        self._released_to = len(self._pieces)

    def release_blocks(self) -> None:
        """Releases what is held of a paused turn's content, without its ending."""
        writer = self.outlet.writer(self.attempt)
        if isinstance(writer, BlockWriter):
            ends = (
                at for at, (_, payload, _) in enumerate(self.held, 1) if _in_block(writer, payload)
            )
            self.held = self.held[: max(ends, default=0)]
            self.release()

    def drop_held(self) -> None:
        self.held, self._held_size = [], 0

    def _sniff(self, data: bytes) -> list[Frame]:
        self._head += data
        ended = not data or len(self._head) > _LONGEST_HEAD
        if framer := framer_for(self._head, self.limits.event, ended=ended):
            self._framer, self._split, self._is_sniffed = framer, framer.feed, True
            self.outlet.frame_as(framer)
            head, self._head = self._head, b""
            self.is_junk = not may_open_response(head)
            return framer.feed(head)
        return []

    def _thought(self) -> bool:
        """Whether reasoning has been added since the last time this was asked."""
        before, self._thoughts = self._thoughts, len(self.attempt.reader.first.reasoning)
        return self._thoughts > before

    def _check(self) -> None:
        attempt, limits = self.attempt, self.limits
        attempt.check_size("The stream", self._size, limits.response)
        if self._size > self._next_count:
            self._next_count += limits.text // 2
            attempt.check_size("The text", sum(map(len, attempt.pieces())), limits.text)
        attempt.check_size("The held part", self._held_size + self.outlet.held_size(), limits.held)
        if self._watches_loops and not attempt.over and attempt.reader.first.reason is None:
            attempt.looped = loop_period(attempt.reader.first, LIVE_SPAN)
            attempt.over = attempt.aborted = attempt.looped is not None
        sooner = max(_LOOP_CHECKS, self._size // 16) if self._watches_loops else _SIZE_CHECKS
        self._next_check = self._size + min(sooner, _SIZE_CHECKS)

    def _leave_direct(self, released_to: int) -> None:
        if self._direct:
            self._direct, self._released_to = False, released_to
            self.outlet.note(self._latest)

    def _take(self, raw: bytes, payload: bytes, kind: int, before: int) -> None:
        attempt = self.attempt
        self._leave_direct(before)
        has_text = len(self._pieces) > before
        is_delta = self._thought() or has_text
        if attempt.first_token is None and (kind in (FLOW, CALL) or has_text):
            attempt.first_token = attempt.heard_at
        if attempt.over:
            kind = LAST
        elif kind == LAST:
            attempt.over, self._read = True, _unread
        if kind == CALL and self._first_call_at is None:
            self._first_call_at = len(self._pieces)
        if not attempt.joined:
            self._take_before_seam(payload, kind, before)
            return
        if kind == CALL and self._live_calls:
            kind, self.calls_shown = FLOW, True
        self._locked |= kind >= CALL
        self._in_call = kind == CALL and not self.spliced
        self._usage = attempt.reader.usage
        self._hold(raw, payload, with_text=True)
        if not self._locked and (kind == FLOW or (kind == IDLE and len(self.held) == 1)):
            self.release()
            self._direct = kind == FLOW and is_delta and not self.spliced
            self._latest = b""

    def _hold(self, raw: bytes, payload: bytes, *, with_text: bool) -> None:
        self.held.append((raw, payload, with_text))
        self._held_size += len(raw) + len(payload) + _FRAME_OVERHEAD

    def _take_before_seam(self, payload: bytes, kind: int, before: int) -> None:
        attempt, seam = self.attempt, self.attempt.seam
        assert seam
        if len(self._pieces) > before:
            self._seam_event = loads(payload)
            self._from_seam.append(seam.feed("".join(self._pieces[before:])))
        if kind == FLOW:
            for skipped in (*(frame[1] for frame in self.held), payload):
                if skipped[:1] == b"{":
                    self.outlet.writer(attempt).skip(loads(skipped))
            self.drop_held()
        elif kind != IDLE:
            self._hold(b"", payload, with_text=False)
        self._locked |= kind >= CALL
        if seam.joined or kind == CALL:
            self.close_seam(calls_follow=kind == CALL)
        is_settled = kind == CALL or seam.joined or (seam.failed and attempt.cut_call is None)
        if is_settled and not attempt.joined:
            attempt.over = attempt.mismatched = True

    def _join(self) -> None:
        writer = self.outlet.writer(self.attempt)
        if self._seam_event:
            writer.join(self._seam_event)
        self._released_to = self._joined_at = len(self._pieces)
        if text := "".join(self._from_seam):
            writer.text(text)
        self.outlet.flush()


def _in_block(writer: BlockWriter, payload: bytes) -> bool:
    return payload[:1] == b"{" and writer.locate(loads(payload)) is not None


def _unread(payload: bytes) -> int:
    """No client reads past an error or the sentinel, so what follows cannot change the verdict."""
    return LAST
