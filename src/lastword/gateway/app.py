"""A worker's HTTP server and client. Each request that it takes becomes a `Relay`."""

import asyncio
import logging
import time
from collections.abc import Callable
from functools import partial

import aiohttp
from aiohttp import web

from lastword.gateway.admission import InFlight
from lastword.gateway.calllog import Entry
from lastword.gateway.config import Config
from lastword.gateway.relay import CLIENT_LEFT, Relay
from lastword.gateway.retries import FailedRequests
from lastword.gateway.routes import Routes

log = logging.getLogger("lastword.gateway")

_READ_BUFFER = 1 << 16
# Under the five seconds after which uvicorn and llama.cpp close an idle connection.
_UPSTREAM_IDLE = 4.0
_LONGEST_HEADER = 1 << 16


class _Connection(web.RequestHandler):
    def handle_error(
        self,
        request: web.BaseRequest,
        status: int = 500,
        exc: BaseException | None = None,
        message: str | None = None,
    ) -> web.StreamResponse:
        """aiohttp's message quotes the line that it could not parse, which may hold a key."""
        why = f"lastword: the request is not valid HTTP ({type(exc).__name__}).\n"
        return super().handle_error(request, status, exc, why)


class Gateway:
    """Owns what a worker's calls share: the config in force, the connections, and the bounds."""

    def __init__(
        self, config: Config, failed: FailedRequests, note: Callable[[Entry], None]
    ) -> None:
        """`note` is given an entry for each request, when it is over."""
        self.configure(config)
        self.relays: set[Relay] = set()
        self.in_flight = InFlight()
        self.failed = failed
        self.draining = asyncio.Event()
        self.long_prompts = asyncio.Lock()
        self._note = note
        self.session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_UPSTREAM_IDLE),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None),
            read_bufsize=_READ_BUFFER,
            max_field_size=_LONGEST_HEADER,
        )
        self.server = web.Server(self._handle, handler_cancellation=True)
        self.new_connection = partial(
            _Connection,
            self.server,
            loop=asyncio.get_running_loop(),
            access_log=None,  # type: ignore[arg-type]
            auto_decompress=False,
            read_bufsize=_READ_BUFFER,
            max_line_size=_LONGEST_HEADER,
            max_field_size=_LONGEST_HEADER,
        )

    def configure(self, config: Config) -> None:
        """For the calls to come. An open call keeps the config that it began under."""
        self.routes, self.config = Routes(config), config

    async def keep_time(self) -> None:
        while True:
            timeouts = self.config.timeouts
            await asyncio.sleep(min(1.0, timeouts.silence / 4, timeouts.keep_alive / 4 or 1.0))
            now = time.monotonic()
            for relay in tuple(self.relays):
                try:
                    await relay.tick(now)
                except Exception:
                    log.exception("A keep-alive failed.")
                    relay.client.break_off()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        relay = Relay(request, self)
        self.relays.add(relay)
        try:
            await relay.run()
        finally:
            self.relays.discard(relay)
            self._note(relay.entry())
        reply = relay.client.reply
        return web.Response(status=CLIENT_LEFT) if reply is None else reply
