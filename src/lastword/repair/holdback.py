"""One reply's stream on its way to the caller: what goes at once, and what waits.

`state.NEXT_HOLD` has the rules. Events are passed on as the bytes that came, unless the caller has
the start of another reply. Then the outlet rewrites them as more of the same stream.
"""

import re

from lastword.diagnosis import (
    LIVE_SPAN,
    adds_content,
    leak_watch,
    loop_period,
    may_go_on,
    may_open_response,
)
from lastword.dialects.reader import CALL, FLOW, IDLE, LAST, WAIT
from lastword.errors import LimitExceeded
from lastword.framing import (
    DONE,
    AwsEventStream,
    Frame,
    Framer,
    JsonLines,
    ServerSentEvents,
    framer_for,
)
from lastword.jsontext import dumps, is_unclosed, loads
from lastword.limits import Limits
from lastword.policy import Policy
from lastword.repair.attempt import Reply, Stop, written_by
from lastword.repair.outlet import HeldEvent, Outlet
from lastword.repair.state import NEXT_HOLD, Hold

# Bytes between checks. Those for a loop grow rarer as the stream grows.
_LOOP_CHECKS = 2048
_SIZE_CHECKS = 65_536
_EVENT_OVERHEAD = 128  # Counted, so that a flood of empty events meets the limit too.
_LONGEST_HEAD = 4096
_TORN_EVENT = re.compile(rb"(?:event:.*\n)?(?:data: ?\{|(?:d|da|dat|data|data: ?)\Z)")
_LINGER = 0.25  # Seconds. Nearly every server ends the body with its sentinel.

_PASSING, _LOCKED, _ENDED = Hold.PASSING, Hold.LOCKED, Hold.ENDED


class Holdback:
    """It owns the framer of one response, and those of its events that wait."""

    def __init__(self, reply: Reply, outlet: Outlet, policy: Policy, limits: Limits) -> None:
        self.outlet, self.limits = outlet, limits
        self.rewrites = outlet.started or reply.attempt.seam is not None
        self.state = _LOCKED if outlet.holds_all else _PASSING
        self.held: list[HeldEvent] = []
        self.calls_shown = False
        self._live_calls = policy.delivery == "live" and reply.attempt.seam is None
        self._size = self._held_size = self._next_check = 0
        self._next_count = limits.text
        self._latest_delta: bytes | None = None
        """Set while nothing but deltas of one block come, which need no more than passing on."""
        # Places in the reader's list of pieces of text.
        self._released_to = 0
        self._first_call_at: int | None = None
        self._text_ends: list[tuple[int, int]] = []
        """After each held event of text: how many events are held, and that place."""
        self._leaks = None if policy.observing else leak_watch(reply.attempt.request)
        self._watched_to = 0
        self._may_be_call = False
        """The latest text may be a tool call that leaked, so it waits as a real one does."""
        self._went_on = False
        self.attach(reply)

    def attach(self, reply: Reply) -> None:
        """Takes a response's bytes from their start. A stream may be resumed in a new one."""
        self.reply, self.reader = reply, reply.reader
        while self.held and not self.held[-1][1]:
            self.held.pop()  # The start of the event in which the earlier response broke off.
        self._framer: Framer | None = None
        self._head = b""
        self._direct_until = 0
        self.is_plausible = True
        """The response begins as some stream does."""

    # The text

    def released_text(self) -> list[str]:
        return self.reader.text[: self._released_to]

    def waiting_text(self, *, after_calls_too: bool) -> list[str]:
        end = None if after_calls_too else self._first_call_at
        return self.reader.text[self._released_to : end]

    def release(self) -> None:
        """Passes on all that is held."""
        self._pass_on(len(self.held), len(self.reader.text))

    def release_text(self, characters: int) -> None:
        """Passes on the held events up to so much more text, and drops the rest."""
        pieces, events, end = self.reader.text, 0, self._released_to
        for held, place in self._text_ends:
            characters -= sum(map(len, pieces[end:place]))
            if characters < 0 or (place and "\ud800" <= pieces[place - 1][-1] <= "\udbff"):
                break  # The second case is the first half of an emoji.
            events, end = held, place
        self._pass_on(events, end)

    def release_blocks(self) -> None:
        """Passes on what is held of a paused turn's content, without its ending."""
        ends = (at for at, held in enumerate(self.held, 1) if self.outlet.place_of(held[1]))
        if events := max(ends, default=0):
            self._pass_on(events, len(self.reader.text))

    def _pass_on(self, events: int, released_to: int) -> None:
        write = self.outlet.rewrite if self.rewrites else self.outlet.forward
        write(self.held[:events], self.reply)
        self._released_to = released_to
        self._drop_held()

    def _drop_held(self) -> None:
        self.held, self._held_size, self._text_ends = [], 0, []

    # The bytes

    def feed(self, data: bytes, now: float) -> bytes:
        # Every chunk of every guarded stream comes through here, and most take the first exit.
        reply = self.reply
        if now - reply.heard_at > reply.longest_gap and reply.first_token is not None:
            reply.longest_gap = now - reply.heard_at
        reply.heard_at = now
        self._size = size = self._size + len(data)
        framer = self._framer
        if (
            size < self._direct_until
            and framer
            and (payload := framer.lone(data))
            and self.reader.read_delta(payload) is not None
        ):
            if self._leaks and self._watch_for_leak():
                self._take(data, payload, FLOW, len(self.reader.text) - 1)
                self._direct_until = 0
                return b""
            self._latest_delta, reply.spoke_at = payload, now
            return data
        try:
            self._take_frames(framer.feed(data) if framer else self._sniff(data))
        except LimitExceeded as error:
            reply.refuse(str(error))
        if size >= self._next_check:
            self._check_limits()
        self._direct_until = self._direct_limit()
        out = b"" if reply.stop else self.outlet.take(last=False)
        if out:
            reply.spoke_at = now
        return out

    def _direct_limit(self) -> int:
        """The size of the stream up to which a lone delta can be passed on as it is."""
        if self._latest_delta is None or self.reply.stop or self.reader.first.calls:
            return 0
        assert self._framer
        return 0 if self._framer.pending else min(self._next_check, self._size + self.limits.event)

    def _sniff(self, data: bytes) -> list[Frame]:
        self._head += data
        ended = not data or len(self._head) > _LONGEST_HEAD
        self._framer = framer_for(self._head, self.limits.event, ended=ended)
        if self._framer is None:
            return []
        if self.reply.reattached_at is not None and not isinstance(self._framer, ServerSentEvents):
            self.reply.refuse("The upstream sent one body for the rest of a stream.")
            self._framer = ServerSentEvents(self.limits.event)
            return []
        self.outlet.frame_as(self._framer)
        self._framer.mends = self.reader.mends and self.reply.attempt.request.reads_only_events
        self._framer.names_events = self._framer.mends and self.outlet.dialect.needs_event_names
        self.is_plausible = may_open_response(self._head)
        return self._framer.feed(self._head)

    def _take_frames(self, frames: list[Frame]) -> None:
        reader = self.reader
        pieces, thoughts = reader.text, reader.first.reasoning
        for raw, payload in frames:
            if self.reply.reattached_at is not None and self._is_repeated(payload):
                continue
            before, thought = len(pieces), len(thoughts)
            is_unread = self.state is _ENDED and not self._reopens(payload)
            kind = LAST if is_unread else reader.read(payload)
            is_delta = kind == FLOW and (len(pieces) > before or len(thoughts) > thought)
            if self._leaks and self._watch_for_leak():
                is_delta = False
            if is_delta and self._latest_delta is not None and not reader.mended:
                self._latest_delta = payload
                self.outlet.ready.append(raw)
            else:
                self._take_or_mend(raw, payload, kind, before)
                if is_delta and self.state is _PASSING and not self.rewrites:
                    self._latest_delta = b""

    def _is_repeated(self, payload: bytes) -> bool:
        """A server, or a proxy before it, may not heed where a stream was to be taken up."""
        if self.reply.moved_on or payload[:1] != b"{":
            return False
        try:
            return self.reader.has_read(loads(payload))
        except ValueError:
            return False

    def _watch_for_leak(self) -> bool:
        pieces = self.reader.text
        while self._leaks and self._watched_to < len(pieces):
            self._may_be_call = self._leaks.holds(pieces[self._watched_to])
            self._watched_to += 1
        return self._may_be_call

    def _reopens(self, payload: bytes) -> bool:
        """If this is content after the sentinel, takes the sentinel back."""
        reply, reader = self.reply, self.reader
        is_open = reader.mends and reply.stop in (None, Stop.NOT_NEEDED) and not reader.problem
        if not (is_open and adds_content(reader, payload)):
            return False
        self.held = [held for held in self.held if not held[1].startswith(DONE)]
        self.state, self._went_on, self._text_ends = _LOCKED, True, []
        reply.stop = reply.lingers_until = None
        return True

    def finish(self, *, broke: bool) -> None:
        """Reads what the body ended in."""
        reader = self.reader
        self._leave_deltas(len(reader.text))
        frames = [] if self._framer else self._sniff(b"")
        framer = self._framer
        assert framer
        if broke and self._went_on and self.state is not _ENDED:
            reader.closed = False
        if self.reply.stop or self.state is _ENDED:
            # Whatever follows the sentinel is passed on unread.
            self._hold(framer.take_pending(), b"")
            return
        self.reply.was_torn = (
            not broke and isinstance(framer, AwsEventStream) and bool(framer.pending)
        )
        for raw, payload in frames + framer.close():
            if self.reply.reattached_at is not None and self._is_repeated(payload):
                continue
            before = len(reader.text)
            kind = reader.read_last(payload) if payload else IDLE
            if kind is None or not payload:
                is_torn_line = raw.startswith(b"{") and is_unclosed(raw)
                self.reply.was_torn |= not broke and bool(is_torn_line or _TORN_EVENT.match(raw))
            if kind is None and reader.is_answer:
                continue
            # A client acts only on an event that is terminated.
            carries = len(reader.text) > before or kind == CALL
            if raw and kind is not None and (broke or (carries and self.outlet.needs_terminator)):
                raw += framer.terminator
            self._take_or_mend(raw, payload, WAIT if kind in (None, FLOW, IDLE) else kind, before)
        is_body = isinstance(framer, JsonLines) and reader.is_answer and not reader.problem
        if is_body and self.reply.attempt.request.reads_only_events:
            self.reply.refuse("The upstream sent one body for a stream. Use stream=False.")

    def _check_limits(self) -> None:
        reply, limits, choice = self.reply, self.limits, self.reader.first
        reply.check_size("The stream", self._size, limits.response)
        if self._size > self._next_count:
            self._next_count += limits.text // 2
            reply.check_size("The text", sum(map(len, written_by(self.reader))), limits.text)
        reply.check_size("The held part", self._held_size + self.outlet.held_size(), limits.held)
        watches = reply.attempt.watches_loops
        if watches and not reply.stop and choice.reason is None:
            reply.loop_period = loop_period(choice, LIVE_SPAN)
            reply.stop = Stop.ABORTED if reply.loop_period else None
        sooner = max(_LOOP_CHECKS, self._size // 16) if watches else _SIZE_CHECKS
        self._next_check = self._size + min(sooner, _SIZE_CHECKS)

    # The events

    def _leave_deltas(self, released_to: int) -> None:
        if self._latest_delta is not None:
            self.outlet.note(self._latest_delta)
            self._latest_delta, self._released_to = None, released_to

    def _take_or_mend(self, raw: bytes, payload: bytes, kind: int, before: int) -> None:
        events, self.reader.mended = self.reader.mended, None
        if not (events and self._framer):
            return self._take(raw, payload, kind, before)
        for event in events:
            self._take(self._framer.encode(event), dumps(event), kind, before)
            before = len(self.reader.text)

    def _take(self, raw: bytes, payload: bytes, kind: int, before: int) -> None:
        """`before` is how many pieces of text the reader had before this event."""
        reply, pieces = self.reply, self.reader.text
        self._leave_deltas(before)
        if reply.first_token is None and (kind in (FLOW, CALL) or len(pieces) > before):
            reply.first_token = reply.heard_at
        if kind == CALL:
            if self._first_call_at is None:
                self._first_call_at = len(pieces)
            if self._live_calls:
                kind, self.calls_shown = FLOW, True
        self._route(raw, payload, kind, before)
        if self.state is _ENDED and not reply.stop:
            self._stop_or_linger()

    def _stop_or_linger(self) -> None:
        reply, reader = self.reply, self.reader
        if reply.lingers_until is None and reader.mends and may_go_on(reader):
            reply.lingers_until, reply.is_timed = reply.heard_at + _LINGER, True
        if reply.heard_at >= (reply.lingers_until or 0):
            reply.stop = Stop.NOT_NEEDED

    def _route(self, raw: bytes, payload: bytes, kind: int, before: int) -> None:
        kind = WAIT if kind == FLOW and self._may_be_call and not self.calls_shown else kind
        if kind == WAIT and not self.reader.recognized and self.reply.attempt.request.by_body_only:
            kind = IDLE  # It may be an application's own stream, which must not be held up.
        self.state = NEXT_HOLD[self.state].get(kind, _ENDED)
        self._hold(raw, payload)
        if self.state is _PASSING:
            self.release()
        elif kind == FLOW and self._first_call_at is None:
            self._text_ends.append((len(self.held), len(self.reader.text)))

    def _hold(self, raw: bytes, payload: bytes, *, with_text: bool = True) -> None:
        self.held.append((raw, payload, with_text))
        self._held_size += len(raw) + len(payload) + _EVENT_OVERHEAD
