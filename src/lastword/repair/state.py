"""The states of a call, of a stream's holdback and of an attempt's result, as tables.

A call alternates between sending and reading until it is done. The rules:

1. One request is in flight at a time. Its response is read to its end, or until lastword has no
   use for the rest, before anything else is decided.
2. Every attempt ends in exactly one `Fate`. The fate alone says what is learnt from the attempt
   (`plan.Planner.LESSONS`), and only `WHOLE` delivers an answer as whole.
3. What the caller has had is never taken back. An ending, and a tool call, are therefore held
   until the fate is known (`NEXT_HOLD`).
4. `DONE` and `LEFT` are final, so a call is reported once.
"""

from enum import Enum, IntEnum, auto

from lastword.dialects.reader import CALL, FLOW, IDLE, LAST, WAIT


class State(IntEnum):
    """Where a call stands."""

    PLANNING = auto()
    """No request is in flight: the next one is being chosen, or waits for another call's probe."""
    SENDING = auto()
    READING = auto()
    DONE = auto()
    LEFT = auto()
    """The caller closed or cancelled the call."""


class Event(IntEnum):
    """What moves a call from one state to the next."""

    SEND = auto()
    HEAD = auto()
    END = auto()
    """The response is over, or never came."""
    FINISH = auto()
    LEAVE = auto()


NEXT_STATE = {
    State.PLANNING: {Event.SEND: State.SENDING, Event.FINISH: State.DONE, Event.LEAVE: State.LEFT},
    State.SENDING: {Event.HEAD: State.READING, Event.END: State.PLANNING, Event.LEAVE: State.LEFT},
    State.READING: {Event.END: State.PLANNING, Event.LEAVE: State.LEFT},
    State.DONE: {Event.LEAVE: State.DONE},
    # Another thread or task may leave while the driver is still waiting for a head.
    State.LEFT: {Event.HEAD: State.LEFT, Event.LEAVE: State.LEFT},
}


class Fate(Enum):
    """What came of an attempt."""

    WHOLE = auto()
    """With this reply, the answer is whole."""
    CUT = auto()
    """The reply is part of the answer, and its ending is the answer's new fault."""
    PAUSED = auto()
    """The same, and the provider offers to take the turn up again."""
    UNJOINED = auto()
    """The reply failed its seam."""
    BROKE_OFF = auto()
    """The reply ended before its seam could judge it."""
    LOST_PROMPT = auto()
    """The server read less of the prompt than it did the first time."""
    REJECTED = auto()
    """An HTTP error, or no response after a time in which the model may have run."""
    UNAVAILABLE = auto()
    """A refused connection, a 502 or a 503. Nothing was generated."""
    PROBED = auto()
    """It was the probe, which shows whether the server honours prefill."""


JOINED = (Fate.WHOLE, Fate.CUT, Fate.PAUSED)


class Hold(IntEnum):
    """What happens to a stream's events."""

    PASSING = auto()
    """Nothing is held."""
    WAITING = auto()
    """Structure or a reason is held. More text would release it."""
    LOCKED = auto()
    """Everything is held until the fate is known."""
    ENDED = auto()
    """An error or the sentinel has come. Only content after the sentinel would reopen it."""


_P, _W, _L, _E = Hold
NEXT_HOLD = {
    Hold.PASSING: {FLOW: _P, IDLE: _P, WAIT: _W, CALL: _L, LAST: _E},
    Hold.WAITING: {FLOW: _P, IDLE: _W, WAIT: _W, CALL: _L, LAST: _E},
    Hold.LOCKED: {FLOW: _L, IDLE: _L, WAIT: _L, CALL: _L, LAST: _E},
    Hold.ENDED: {LAST: _E},
}
