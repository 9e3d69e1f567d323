"""What the sync and async drivers share: a call, the caller's context, and how it ends."""

import time
from collections.abc import Iterator, Mapping
from contextvars import copy_context
from typing import Protocol

from lastword import telemetry
from lastword.checks.sdk_errors import error_under
from lastword.clients.context import captures, overrides
from lastword.clients.patience import OutOfPatience
from lastword.clients.response_ids import tell_stream_helper
from lastword.dialects import Dialect
from lastword.dialects.request import Request
from lastword.ending import Cause, Ending
from lastword.policy import Policy
from lastword.repair.old_face import Call
from lastword.repair.steps import Done, Send

_LONGEST_NAP = 0.1

Head = tuple[int, Mapping[str, str]]


class Transport(Protocol):
    def cause_of(self, error: Exception) -> Cause | None:
        """CONNECTION_LOST or STALLED for a failure of the connection; None for any other error."""


class Exchange:
    done: Done | None = None

    def __init__(
        self, dialect: Dialect, request: Request, policy: Policy, sdks: tuple[str, ...]
    ) -> None:
        """`sdks` are the packages whose errors ours must inherit from."""
        if fields := overrides.get():
            policy = policy.replace(**fields)
        self.call = Call(dialect, request, policy, now=time.monotonic(), clock_time=time.time())
        self._captures = captures.get()
        self.call.records_whole = bool(self._captures) or telemetry.is_listening(policy)
        self._began_in = copy_context()
        self._sdks = sdks
        self._error: Exception | None = None

    def end(self, error: Exception | None, transport: Transport) -> Send | Done | None:
        """The next step after a response; None if the caller has left meanwhile."""
        call = self.call
        if call.left:
            return None
        broke = None
        if error is not None:
            broke = transport.cause_of(error)
            # Whatever keeps a repair from being sent, the first answer's fault is still raised.
            if broke is None and call.attempt.action != "first" and call.attempt.status is None:
                broke = Cause.CONNECTION_LOST
            if broke is None:
                raise error
        step = call.end(time.monotonic(), broke)
        if isinstance(step, Done):
            self.done = step
            if step.ending.record:
                self._report(step.ending)
            if call.streaming and (final_id := call.final_id):
                tell_stream_helper(final_id)
            if step.outcome == "raised":
                self._error = error_under(step.ending, self._sdks)
                self._error.__suppress_context__ = True
            elif error and step.untouched and (step.outcome != "whole" or call.policy.observing):
                self._error = None if isinstance(error, OutOfPatience) else error
        return step

    def naps(self, wait: float) -> Iterator[float]:
        """A wait in short pieces, so that it ends when another thread or task closes the call."""
        until = time.monotonic() + wait
        while not self.call.left and (left := until - time.monotonic()) > 0:
            yield min(left, _LONGEST_NAP)

    def raise_if_failed(self) -> None:
        error, self._error = self._error, None
        if error:
            raise error

    def leave(self) -> None:
        """Called whenever the caller's response is closed, finished or not."""
        if not (self.done or self.call.left):
            self._report(self.call.leave(time.monotonic()))

    def _report(self, ending: Ending) -> None:
        # An HTTP error is the SDK's to retry, so it is not the ending of the caller's call.
        if not self.done or self.done.outcome != "passed":
            for endings in self._captures:
                endings.append(ending)
        telemetry.report(ending, self.call.policy, self._began_in)
