"""Drives one `Call` over a relay: it sends, reads, writes and sleeps, and decides nothing."""

import asyncio
from time import monotonic

from lastword import telemetry
from lastword.dialects.failures import INCOMPLETE, failure_for
from lastword.ending import Cause, Ending
from lastword.framing import ServerSentEvents
from lastword.gateway.express import Express
from lastword.gateway.failures import UPSTREAM_ERRORS
from lastword.gateway.headers import Headers, add_verdict, ask_for_readable, for_another_body
from lastword.gateway.relay import ClientLeft, Relay
from lastword.repair.call import Call
from lastword.repair.steps import Done

_LEAST_PATIENCE = 0.01


class GuardedCall:
    _head: tuple[int, Headers] | None = None
    """Of the response that the client's is made from."""
    _broke: Exception | None = None

    def __init__(self, relay: Relay, call: Call) -> None:
        self.relay = relay
        self.call = call

    async def run(self, headers: Headers, body: bytes) -> None:
        relay, call = self.relay, self.call
        ask_for_readable(headers)
        try:
            while True:
                step = call.end(*await self._attempt(headers, body))
                if isinstance(step, Done):
                    break
                relay.close_upstream()
                if step.out:
                    await relay.write(step.out)
                await asyncio.sleep(step.wait)
                if relay.client_left:
                    raise ClientLeft
                headers, body = for_another_body(headers), step.body
        except (asyncio.CancelledError, ClientLeft, ConnectionError):
            relay.close_upstream()
            self._report(call.leave(monotonic()))
            raise
        finally:
            relay.keep_alive = b""
        self._report(step.ending)
        try:
            await (self._fail(step) if step.failed else self._deliver(step))
        finally:
            self._broke = None  # Its traceback leads back here.

    def _report(self, ending: Ending) -> None:
        self.relay.record = ending.record
        telemetry.report(ending, self.call.policy)

    async def _attempt(self, headers: Headers, body: bytes) -> tuple[float, Cause | None]:
        """Sends one request and reads its response. Returns when it ended, and if it broke."""
        relay, call = self.relay, self.call
        self._broke = None
        try:
            patience = call.patience(monotonic())
            response = await relay.send(headers, body, decode=True, patience=patience)
            call.begin(response.status, response.headers, monotonic())
            self._note_head()
            if not call.over:
                await self._read()
            return monotonic(), None
        except UPSTREAM_ERRORS as error:
            self._broke = error
        if relay.client_left:
            raise ClientLeft
        stalled = isinstance(self._broke, TimeoutError)
        return monotonic(), Cause.STALLED if stalled else Cause.CONNECTION_LOST

    def _note_head(self) -> None:
        relay, call, attempt = self.relay, self.call, self.call.attempt
        if relay.reply is not None or relay.stream_head:
            return
        if self._head is None or (attempt.answered and attempt.action != "probe"):
            self._head = relay.head(decoded=True)
        if call.streaming:
            status, headers = self._head
            relay.stream_head = status, (headers := for_another_body(headers))
            headers.setdefault("X-Accel-Buffering", "no")  # For an nginx on its defaults.
            is_sse = headers.get("content-type", "").startswith(ServerSentEvents.content_type)
            if is_sse and relay.host.timeouts.keep_alive and not call.policy.observing:
                relay.keep_alive = call.dialect.keep_alive

    async def _read(self) -> None:
        relay, call = self.relay, self.call
        assert relay.upstream
        if Express.suits(relay.upstream, relay.request, call):
            relay.express = Express(relay.upstream, relay.writer, call)
        read, taken = self._read_in_time if call.has_clocks else relay.read, 0
        while not call.over and (data := await read()):
            taken += len(data)
            if out := call.feed(data, monotonic()):
                await relay.write(out)
                if relay.express and not call.over:
                    await relay.express.run(taken)

    async def _read_in_time(self) -> bytes:
        patience = self.call.patience(monotonic())
        async with asyncio.timeout(None if patience is None else max(patience, _LEAST_PATIENCE)):
            return await self.relay.read()

    async def _deliver(self, done: Done) -> None:
        relay, call = self.relay, self.call
        if self._head is None:
            raise relay.no_answer(self._broke)
        # The client gets the break as well, unless the answer was whole before it.
        forgiving = done.outcome == "whole" and not call.policy.observing
        broken = done.untouched and self._broke is not None and not forgiving
        if not call.streaming:
            status, headers = self._head
            if not done.untouched:
                headers = for_another_body(headers)
                headers["Content-Type"] = "application/json"
            add_verdict(headers, done)
            if not (done.unread or broken):
                return await relay.respond(status, headers, done.out)
            if broken:
                headers.popall("content-length", None)
            relay.stream_head = status, headers
        if broken:
            await relay.write(done.out)
            relay.break_off()
        elif done.untouched and relay.upstream and not self._broke and not _at_end(relay):
            await relay.write(done.out)
            await relay.pass_on(forgiving=forgiving)
        else:
            relay.close_upstream()
            await relay.finish(done.out)

    async def _fail(self, done: Done) -> None:
        relay, call = self.relay, self.call
        relay.close_upstream()
        body = failure_for(call.dialect, done.ending, call.attempt.reader.problem, "0").body
        if relay.reply is None and not (call.streaming and done.out):
            # The upstream's headers hold its request id and what is left of the rate limits.
            headers = for_another_body(self._head[1]) if self._head else Headers()
            headers["X-Should-Retry"] = "false"
            add_verdict(headers, done)
            await relay.respond_json(INCOMPLETE, headers, body)
        elif call.dialect.sdk_ignores_errors:
            await relay.write(done.out + call.error_event(body))
            relay.break_off()
        else:
            await relay.finish(done.out + call.error_event(body))


def _at_end(relay: Relay) -> bool:
    return relay.upstream is None or relay.upstream.content.at_eof()
