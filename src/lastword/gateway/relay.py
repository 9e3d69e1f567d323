"""One request: a generation is guarded, and anything else is passed on as it is."""

import asyncio
import logging
import time
from contextlib import suppress
from typing import Protocol

import aiohttp
from aiohttp import web

from lastword import telemetry
from lastword.dialects import Dialect, may_generate
from lastword.dialects.request import Request
from lastword.drivers.loop import Drive
from lastword.ending import Ending
from lastword.gateway.admission import STEP, InFlight, Share
from lastword.gateway.calllog import Entry
from lastword.gateway.client import ClientSide
from lastword.gateway.config import Config
from lastword.gateway.delivery import deliver, pass_through
from lastword.gateway.failures import GatewayError
from lastword.gateway.generations import read_generation
from lastword.gateway.headers import Headers, ask_for_readable, end_to_end
from lastword.gateway.ids import ids_of
from lastword.gateway.overrides import overridden, take_overrides
from lastword.gateway.retries import FailedRequests, RetryWatch
from lastword.gateway.routes import Routes
from lastword.gateway.upstream import UpstreamSide
from lastword.gateway.websocket import tunnel
from lastword.record import CallRecord
from lastword.repair.call import Call

log = logging.getLogger("lastword.gateway")

CLIENT_LEFT = 499


class Host(Protocol):
    """What a relay uses of its gateway."""

    config: Config
    routes: Routes
    session: aiohttp.ClientSession
    relays: set["Relay"]
    in_flight: InFlight
    failed: FailedRequests
    draining: asyncio.Event
    long_prompts: asyncio.Lock


class Relay:
    """Owns one request from its head to its log line: both of its sides, and how it came out."""

    _upstream: UpstreamSide | None = None
    _dialect: Dialect | None = None
    """Whose shape an error takes."""
    _record: CallRecord | None = None
    _failure: GatewayError | None = None
    _is_unguarded = False

    def __init__(self, request: web.BaseRequest, gateway: Host) -> None:
        self._gateway = gateway
        self._config = config = gateway.config
        self._began = time.monotonic()
        self._task = asyncio.current_task()
        self._ids = ids_of(request.headers)
        self._id = self._ids.call or ""
        self._share = Share(gateway.in_flight, config.limits.in_flight)
        self.client = ClientSide(request, config.timeouts, gateway.draining, self._began)
        self.client.own_headers["Lastword-Call-Id"] = self._id

    async def run(self) -> None:
        try:
            await self._serve()
        except GatewayError as error:
            self._failure = error.with_traceback(None)
        except asyncio.CancelledError:
            if self._failure is None:
                raise
        except Exception:
            if not self.client.left:
                log.exception("A call failed inside the gateway.", extra={"call": self._id})
                self._failure = GatewayError(500, "internal_error", "a fault of the gateway's own.")
        finally:
            self._share.release()
            if self._upstream:
                await self._upstream.close()
        if (failure := self._failure) and self.client.reply is None:
            body = failure.body(self._dialect, self._id)
            with suppress(ConnectionError):
                await self.client.respond_json(failure.status, Headers(failure.headers), body)
        elif failure:
            self.client.break_off()

    def evict(self) -> None:
        """Ends the call with an error."""
        if self._task and self._failure is None:
            self._failure = GatewayError(503, "shutting_down", "the gateway is shutting down.")
            self._task.cancel()

    async def tick(self, now: float) -> None:
        held_back = await self.client.tick(now)
        if self._upstream:
            self._upstream.tick(now, held_back=held_back)
            self._share.hold_answer(max(0, self._upstream.received - self.client.written))

    def entry(self) -> Entry:
        request, upstream = self.client.request, self._upstream
        return Entry(
            method=request.method,
            path=request.raw_path.partition("?")[0] if upstream else "",
            upstream=upstream.destination.upstream.origin if upstream else "",
            status=CLIENT_LEFT if self.client.reply is None else self.client.reply.status,
            duration=time.monotonic() - self._began,
            error=self._failure.code if self._failure else None,
            ids=self._ids,
            record=self._record,
            is_unguarded=self._is_unguarded,
        )

    async def _serve(self) -> None:
        gateway, config, request = self._gateway, self._config, self.client.request
        destination = gateway.routes.find(request.method, request.raw_path)
        headers = end_to_end(request.headers)
        overrides = take_overrides(headers)
        upstream = UpstreamSide(
            gateway.session, config.timeouts.silence, destination, request.method, headers
        )
        dialects = may_generate(destination.path)
        self._upstream, self._dialect = upstream, dialects[0] if dialects else None
        if len(gateway.relays) > config.limits.open_calls:
            message = f"limits.open_calls ({config.limits.open_calls:,}) is reached."
            raise GatewayError(503, "too_many_calls", message, retry_after="1")
        if request.method == "POST" or request.headers.get("upgrade", "").lower() != "websocket":
            found, self._is_unguarded = await read_generation(
                self.client, upstream, config.limits, self._share
            )
            if found:
                return await self._guard(*found, upstream, overrides)
            await pass_through(self.client, upstream)
        elif dialects:
            message = "answers over a WebSocket cannot be guarded; use HTTP for this route."
            raise GatewayError(426, "unguarded_websocket", message)
        else:
            await tunnel(self.client, upstream, config)

    async def _guard(
        self, dialect: Dialect, request: Request, upstream: UpstreamSide, overrides: dict[str, str]
    ) -> None:
        client, self._dialect = self.client, dialect
        served_by, urls, _ = upstream.destination
        policy = self._config.rules.apply(served_by.policy, request, overrides.get("label"))
        policy = overridden(policy, overrides, request) if overrides else policy
        if not policy.observing:
            client.own_headers["Lastword-Guarded"] = "true"
        ask_for_readable(upstream.headers)
        if len(request.encode()) > STEP:
            upstream.turns = self._gateway.long_prompts
        # Our keep-alives stop the client's own clock, so we keep it in the client's place.
        timeout = request.route.read_timeout if request.stream and not policy.observing else None
        upstream.silence = min(upstream.silence, timeout or upstream.silence)
        retries = RetryWatch(self._gateway.failed, request, urls[0], overrides)

        def report(ending: Ending) -> None:
            self._record = ending.record
            retries.note(ending)
            telemetry.report(ending, policy)

        call = Call(
            dialect,
            request,
            policy,
            now=time.monotonic(),
            clock_time=time.time(),
            limits=self._config.limits.of_a_response(),
            replicas=urls if len(urls) > 1 else (),
            timeout=timeout,
            ids=self._ids,
            veto=retries.veto,
        )
        drive = Drive(call, upstream, report)
        try:
            await deliver(drive, client, upstream, self._id)
        finally:
            await drive.close()
