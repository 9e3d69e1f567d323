"""The one loop that drives a call. It sends, reads, sleeps and closes, and decides nothing.

It is written as coroutines. Under a blocking library none of them ever suspends, so sync code runs
the same loop with `blocking.finish`. It is no generator, so no event loop has to finalize it.

    await drive.open()                  # Now `status` and `headers` are the caller's head.
    while data := await drive.read():
        ...                             # Now `done` says how the call ended.
"""

from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from time import monotonic
from typing import Protocol

from lastword.ending import Cause, Ending
from lastword.repair.call import Call
from lastword.repair.steps import Done, Send, Then, Wait

Head = tuple[int, Mapping[str, str]]

being_sent: ContextVar[bytes | None] = ContextVar("lastword.sending", default=None)
"""The body that a drive is sending. A guard in a lower layer lets that request by."""

_LONGEST_NAP = 0.1
# A caller who was slow to ask must still get what has arrived meanwhile.
_LEAST_PATIENCE = 0.01
# Some SDKs copy the rest of a read for each event in it, which is quadratic in its size.
_LARGEST_PIECE = 4096


class Upstream(Protocol):
    """Owns the latest response. `patience` is the longest that a method may wait, in seconds."""

    def send(self, step: Send, patience: float | None) -> Awaitable[Head]:
        """Sends `step.body` to `step.target`."""

    def read(self, patience: float | None) -> Awaitable[bytes]:
        """The next bytes of the body, decompressed; none at its end."""

    def close(self) -> Awaitable[None]:
        """Closes the latest response, if there is one and it is still open."""

    def sleep(self, seconds: float) -> Awaitable[None]: ...

    def cause_of(self, error: Exception) -> Cause | None:
        """CONNECTION_LOST or STALLED for a failure of the connection. Any other is the caller's."""


class Drive:
    """Owns the steps of one call, and the bytes that wait for its caller."""

    status: int | None = None
    """With `headers`, the caller's head. None after `open` if no response ever came."""
    headers: Mapping[str, str] = {}
    done: Done | None = None
    broke: Exception | None = None
    """The transport's error that ended the latest response, or kept it from coming."""
    first_broke: Exception | None = None
    """The same for the first request: what the caller would have met without a guard."""
    left = False
    """The caller wants no more."""
    is_over = False
    """There is nothing more to send or to read."""

    def __init__(self, call: Call, upstream: Upstream, report: Callable[[Ending], object]) -> None:
        """`report` gets the call's ending, once, whether it ends or is left."""
        self.call = call
        self.upstream = upstream
        self._report = report
        self._step: Send | Wait | None = None
        self._is_first = True
        self._is_reading = False
        self._latest_head: tuple[int | None, Mapping[str, str]] = None, {}
        self._held: deque[bytes] = deque()

    async def open(self) -> None:
        """Runs to the start of a stream, or to the end of any other call."""
        if early := await self.read(head_only=True):
            self._held.append(early)
        if self.status is None and not self.done:
            self.status, self.headers = self._latest_head

    def whole_body(self) -> bytes | None:
        """Takes all that is left for the caller, if nothing more can follow it."""
        if not (self.done and self.done.then is Then.CLOSE):
            return None
        held, self._held = self._held, deque()
        return b"".join(held)

    async def read(self, *, head_only: bool = False, resumable: bool = False) -> bytes:
        """The caller's next bytes; none at the end.

        It raises the transport's error where the call says so, and any exception of the caller's
        own, after which the drive is closed. An ending that failed is left in `done`.
        `resumable` keeps it open after a cancelled read, for an upstream that loses nothing by one.
        """
        call = self.call
        call.clock.asked_at = monotonic()
        try:
            while not (self.left or (head_only and (self.done or call.streaming))):
                if self._held:
                    return self._held.popleft()
                if self.done:
                    return await self._follow(self.done.then)
                if not self._is_reading:
                    await self._next_request()
                    continue
                data, broke, reply = b"", None, call.reply
                try:
                    if not reply.stop:
                        patience = self._patience() if reply.is_timed else None
                        data = await self.upstream.read(patience)
                except Exception as error:
                    broke = error
                if not data or self.left:
                    await self._end(broke)
                elif out := call.feed(data, monotonic()):
                    return out
        except GeneratorExit:  # It is being collected, and can wait for nothing more.
            self.leave()
            raise
        except BaseException as error:
            if self.left and isinstance(error, Exception):  # Another thread left in mid-step.
                await self.close()
                return b""
            if isinstance(error, Exception) or not (resumable and self._is_reading):
                await self.close()
            raise
        if self.left:
            await self.close()
        return b""

    def leave(self) -> None:
        """The caller is gone. Safe from another thread or task, since it closes nothing."""
        if not self.left:
            self.left = True
            if not self.done:
                self._report(self.call.leave(monotonic()))

    async def close(self) -> None:
        """Leaves, unless the call has ended, and closes the upstream's response."""
        self.is_over = True
        self.broke = self.first_broke = None  # Their tracebacks lead back here.
        try:
            self.leave()
        finally:
            await self.upstream.close()

    def _patience(self) -> float | None:
        patience = self.call.clock.patience(self.call.reply, monotonic())
        return None if patience is None else max(patience, _LEAST_PATIENCE)

    async def _next_request(self) -> None:
        if (step := self._step) is None:
            return await self._take(self.call.start())
        rest = step.wait if isinstance(step, Send) else step.seconds
        until = monotonic() + rest
        while rest > 0:
            await self.upstream.sleep(min(rest, _LONGEST_NAP))  # So that leaving ends the wait.
            if self.left:
                return
            rest = min(rest - _LONGEST_NAP, until - monotonic())  # A test may have frozen time.
        if isinstance(step, Send):
            return await self._send(step)
        await self._take(self.call.wake(monotonic()))

    async def _send(self, step: Send) -> None:
        call = self.call
        patience = self._patience() if call.reply.is_timed else None
        mark = being_sent.set(call.request.encode() if step.body is None else step.body)
        error = None
        try:
            self._latest_head = head = await self.upstream.send(step, patience)
        except Exception as caught:
            error = caught
        finally:
            with suppress(ValueError):  # The collector runs this in another context.
                being_sent.reset(mark)
        if error or self.left:
            return await self._end(error)
        self._is_reading = True
        call.begin(*head, monotonic())

    async def _end(self, error: Exception | None) -> None:
        """The latest response is over, or never came."""
        if self.left:
            return
        cause = None if error is None else self.upstream.cause_of(error)
        if error and not cause:
            raise error
        self.broke, self._is_reading = error, False
        if self._is_first:
            self.first_broke, self._is_first = error, False
        await self._take(self.call.end(monotonic(), cause))

    async def _take(self, step: Send | Wait | Done) -> None:
        if self.status is not None:
            size = _LARGEST_PIECE
            self._held.extend(step.out[at : at + size] for at in range(0, len(step.out), size))
        elif step.out:
            self._held.append(step.out)
        if not isinstance(step, Done):
            self._step = step
            return await self.upstream.close()
        self.done = step
        if self.status is None:
            self.status, self.headers = step.status, step.headers
        self._report(step.ending)
        if step.then not in (Then.FORWARD, Then.DRAIN):
            await self.upstream.close()
            self.is_over = True

    async def _follow(self, then: Then) -> bytes:
        # Where no response ever came, the latest error may be of a server that was tried later.
        broke = self.broke if self.status else self.first_broke
        if then is Then.RERAISE and broke:
            raise broke
        if self.is_over:
            return b""
        try:
            # Reading to the end also lets the connection be used again.
            if data := await self.upstream.read(None):
                return data
        except Exception as error:
            if not (self.left or (then is Then.DRAIN and self.upstream.cause_of(error))):
                raise
        self.is_over = True
        await self.upstream.close()
        return b""
