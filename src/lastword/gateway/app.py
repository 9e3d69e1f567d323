"""Takes each request: guards a generation, and passes anything else on as it is."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

import aiohttp
from aiohttp import web

from lastword.dialects import may_generate, request_for
from lastword.dialects.request import Route
from lastword.gateway.bodies import read_body, readable
from lastword.gateway.calllog import Entry
from lastword.gateway.config import Config
from lastword.gateway.failures import UPSTREAM_ERRORS, GatewayError
from lastword.gateway.guarded import GuardedCall
from lastword.gateway.headers import Headers, end_to_end
from lastword.gateway.overrides import overridden, take_overrides
from lastword.gateway.relay import ClientLeft, Relay
from lastword.gateway.routes import Routes
from lastword.gateway.websocket import tunnel
from lastword.repair.call import Call

log = logging.getLogger("lastword.gateway")

READ_BUFFER = 1 << 16
# Under the five seconds after which uvicorn and llama.cpp close an idle connection.
_UPSTREAM_IDLE = 4.0
_LONGEST_HEADER = 1 << 16
_CLIENT_LEFT = 499


class Gateway:
    draining = False

    def __init__(self, config: Config, note: Callable[[Entry], None]) -> None:
        """`note` is given an entry for each request, when it is over."""
        self.routes = Routes(config)
        self.rules = config.call_rules()
        self.limits = config.limits
        self.timeouts = config.timeouts
        self.relays: set[Relay] = set()
        self._response_limits = config.limits.of_a_response()
        self._note = note
        self.session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_UPSTREAM_IDLE),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None, connect=config.timeouts.connect),
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            read_bufsize=READ_BUFFER,
            max_field_size=_LONGEST_HEADER,
            middlewares=(_no_redirects,),
        )

    def server(self) -> web.Server:
        return web.Server(
            self._handle,
            handler_cancellation=True,
            access_log=None,
            auto_decompress=False,
            read_bufsize=READ_BUFFER,
            max_line_size=_LONGEST_HEADER,
            max_field_size=_LONGEST_HEADER,
        )

    async def keep_time(self) -> None:
        timeouts = self.timeouts
        interval = min(1.0, timeouts.silence / 4, timeouts.keep_alive / 4 or 1.0)
        while True:
            await asyncio.sleep(interval)
            now = time.monotonic()
            for relay in tuple(self.relays):
                try:
                    await relay.tick(now)
                except Exception:
                    log.exception("A keep-alive failed.")
                    relay.break_off()

    def evict(self) -> None:
        """Ends every open call with an error."""
        for relay in self.relays:
            if relay.task and not relay.evicted:
                relay.evicted = True
                relay.task.cancel()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        began, failure = time.monotonic(), None
        relay = Relay(request, self, began)
        self.relays.add(relay)
        try:
            try:
                await self._serve(relay)
            except GatewayError as error:
                failure = error.with_traceback(None)
            except asyncio.CancelledError:
                if not relay.evicted:
                    raise
                failure = GatewayError(503, "shutting_down", "the gateway is shutting down.")
            except Exception as error:
                if not (isinstance(error, ClientLeft) or relay.client_left):
                    log.exception("A call failed inside the gateway.")
                    failure = GatewayError(500, "internal_error", "a fault of the gateway's own.")
            if failure:
                await _tell(relay, failure)
        finally:
            relay.close_upstream()
            self.relays.discard(relay)
            self._note(_entry(relay, failure, began))
        return web.Response(status=_CLIENT_LEFT) if relay.reply is None else relay.reply

    async def _serve(self, relay: Relay) -> None:
        request = relay.request
        relay.target = target = self.routes.find(request.method, request.raw_path)
        dialects = may_generate(target.path)
        relay.dialect = dialects[0] if dialects else None
        if len(self.relays) > self.limits.open_calls:
            message = f"limits.open_calls ({self.limits.open_calls:,}) is reached."
            raise GatewayError(503, "too_many_calls", message, retry_after="1")
        headers = end_to_end(request.headers)
        overrides = take_overrides(headers)
        if dialects and request.method == "POST":
            await self._generate(relay, headers, overrides)
        elif request.headers.get("upgrade", "").lower() != "websocket":
            await _proxy(relay, headers, relay.upload() if request.body_exists else None)
        elif dialects:
            message = "answers over a WebSocket cannot be guarded; use HTTP for this route."
            raise GatewayError(426, "unguarded_websocket", message)
        else:
            await tunnel(relay, headers, self.limits.event)

    async def _generate(self, relay: Relay, headers: Headers, overrides: dict[str, str]) -> None:
        upstream, _, path = relay.target
        body = await read_body(relay, self.limits.body)
        plain = readable(body, headers.get("content-encoding", ""), self.limits.body)
        if not (found := request_for(Route(upstream.origin, path, headers), plain)):
            return await _proxy(relay, headers, body)
        relay.dialect, asked = found
        policy = self.rules.apply(upstream.policy, asked, overrides.get("label"))
        policy = overridden(policy, overrides, asked) if overrides else policy
        call = Call(
            *found,
            policy,
            now=time.monotonic(),
            clock_time=time.time(),
            limits=self._response_limits,
        )
        await GuardedCall(relay, call).run(headers, body)


async def _no_redirects(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """aiohttp has no other way to keep a WebSocket handshake from following a redirect."""
    response = await send(request)
    if 300 <= response.status < 400 and "upgrade" in request.headers:
        response.close()
        raise aiohttp.WSServerHandshakeError(response.request_info, (), status=response.status)
    return response


async def _proxy(relay: Relay, headers: Headers, body: bytes | AsyncIterator[bytes] | None) -> None:
    try:
        await relay.send(headers, body, decode=False)
    except UPSTREAM_ERRORS as error:
        raise relay.no_answer(error) from None
    relay.stream_head = relay.head(decoded=False)
    await relay.pass_on()


async def _tell(relay: Relay, error: GatewayError) -> None:
    relay.close_upstream()
    if relay.reply is not None:
        return relay.break_off()
    with suppress(ConnectionError):
        await relay.respond_json(error.status, Headers(error.headers), error.body(relay.dialect))


def _entry(relay: Relay, failure: GatewayError | None, began: float) -> Entry:
    request, target = relay.request, getattr(relay, "target", None)
    return Entry(
        method=request.method,
        path=request.raw_path.partition("?")[0] if target else "",
        upstream=target.upstream.origin if target else "",
        status=_CLIENT_LEFT if relay.reply is None else relay.reply.status,
        duration=time.monotonic() - began,
        error=failure.code if failure else None,
        record=relay.record,
    )
