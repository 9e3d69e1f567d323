"""Where every HTTP library's request meets the guard.

A library's adapter asks `dialects.may_be_generation`, wraps the request and its way of sending it
in an `Outgoing`, and gives that to `intercept`. It then makes its library's response of the drive.
"""

import sys
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextvars import copy_context
from functools import partial
from typing import Any, NamedTuple

from lastword import telemetry
from lastword.checks.sdk_error_table import sdks_behind
from lastword.checks.sdk_errors import error_under
from lastword.dialects import is_unread_generation, request_for
from lastword.dialects.guessing import looks_like_generation
from lastword.dialects.request import Request, Route
from lastword.drivers import signing, unread
from lastword.drivers.context import captures, overrides
from lastword.drivers.loop import Drive, Upstream, being_sent
from lastword.drivers.response_ids import tell_stream_helper
from lastword.ending import Ending
from lastword.policy import Policy
from lastword.repair.call import Call
from lastword.repair.steps import OF_THE_OLD_BODY, Send, Then

HeaderList = list[tuple[str, str]]

# The HTTP libraries load one of these if they can decompress that coding.
_DECODERS = {
    "br": ("brotli", "brotlicffi"),
    "zstd": ("zstandard", "compression.zstd", "backports.zstd"),
}


class Guard(NamedTuple):
    """What one client, or the process, has been told to do about its generations."""

    policy: Policy
    sdk: str | None = None
    """The package whose errors ours inherit from; None to tell by each request."""
    sign: Callable[[Any], Awaitable[None] | None] | None = None
    """The SDK's way to sign an edited httpx request again, in place."""
    adapt: Callable[[Policy, Request], Policy] | None = None
    """From `policy` to the one for this request."""


FindGuard = Callable[[Route], Guard | None]


class Outgoing(Upstream):
    """The caller's request in one HTTP library. It owns the latest response to that or a repair."""

    route: Route
    body: bytes
    timeout: float | None = None
    """The caller's own, for one read."""
    guard: Guard
    response: Any = None
    impatience: Exception | None = None
    """The latest timeout that was the call's doing, and not the library's."""

    def timeout_error(self) -> Exception:
        """What the library raises when a read takes too long."""
        raise NotImplementedError

    def out_of_patience(self) -> Exception:
        self.impatience = self.timeout_error()
        return self.impatience

    def readable_codings(self) -> dict[str, str]:
        """A header to send in place of one that invites an answer which we could not read.

        A proxy forwards its own client's, and never decompresses what comes back.
        """
        asked = self.route.headers.get("accept-encoding", "")
        for name, decoders in _DECODERS.items():
            if name in asked and sys.modules.keys().isdisjoint(decoders):
                return {"accept-encoding": "gzip"}
        return {}

    def edited(
        self, step: Send, url: str, headers: Iterable[tuple[str, str]]
    ) -> tuple[str, str, HeaderList, bytes]:
        """The method, URL, headers and body for a step, given the caller's URL and headers."""
        target = step.target
        method, url = target.method or self.route.method, target.url or url
        body = self.body if step.body is None else step.body
        if target.headers is not None:
            return method, url, list(target.headers.items()), body
        outdated = (*OF_THE_OLD_BODY, "host") if target.url else OF_THE_OLD_BODY
        kept = [(name, value) for name, value in headers if name.lower() not in outdated]
        return (
            method,
            url,
            kept if self.guard.sign else signing.again(method, url, kept, body),
            body,
        )


def is_callers_own(step: Send) -> bool:
    target = step.target
    return step.body is None and not (target.url or target.method) and target.headers is None


def intercept(outgoing: Outgoing, find_guard: FindGuard) -> "GuardedCall | None":
    """The drive for a request; None if it is to go out as it would without lastword."""
    route, body = outgoing.route, outgoing.body
    if being_sent.get() == body:
        return None
    if (found := request_for(route, body)) is None:
        if is_unread_generation(route, body) and find_guard(route):
            unread.note(route)
        return None
    if (guard := find_guard(route)) is None:
        return None
    dialect, request = found
    policy = guard.adapt(guard.policy, request) if guard.adapt else guard.policy
    policy = policy.replace(**overrides.get() or {})
    now, outgoing.guard = time.monotonic(), guard
    call = Call(dialect, request, policy, now=now, clock_time=time.time(), timeout=outgoing.timeout)
    return GuardedCall(call, outgoing)


class GuardedCall(Drive):
    """A drive for a caller in this process, who is told of a failure by an exception."""

    upstream: Outgoing

    def __init__(self, call: Call, upstream: Outgoing) -> None:
        super().__init__(call, upstream, partial(_report, call, captures.get(), copy_context()))

    async def open(self) -> None:
        """Raises, unless there is a response to give the caller."""
        await super().open()
        if self.status is None or (self.done and self.done.failed and not self.call.streaming):
            while await self.read():
                pass

    def outdated_headers(self, headers: Mapping[str, Any]) -> tuple[str, ...]:
        """Those of the caller's head that do not describe the body that it gets."""
        if self.done and self.done.edited:
            return OF_THE_OLD_BODY
        if self.call.streaming or "content-encoding" in headers:
            return "content-length", "content-encoding"
        return ()

    async def _follow(self, then: Then) -> bytes:
        assert self.done
        if then is Then.RAISE:
            sdk, route = self.upstream.guard.sdk, self.upstream.route
            sdks = (sdk,) if sdk else sdks_behind(route.headers)
            raise error_under(self.done.ending, sdks, self.first_broke) from None
        if then is Then.RERAISE and self.status and self.broke is self.upstream.impatience:
            return b""  # Without a guard there would have been no such error.
        return await super()._follow(then)


def _report(call: Call, listeners: Iterable[list[Ending]], began_in: Any, ending: Ending) -> None:
    if call.streaming and (final_id := call.final_id):
        tell_stream_helper(final_id)
    request, results = call.request, call.results
    if request.by_body_only and results and not any(each.reader.is_answer for each in results):
        if results[0].reply.answered and looks_like_generation(request):
            unread.note(request.route)
    elif ending.record:
        # An HTTP error is the SDK's to retry, so it is not the ending of the caller's call.
        for endings in () if ending.record.outcome == "passed" else listeners:
            endings.append(ending)
        telemetry.report(ending, call.policy, began_in)
