"""One event loop that serves calls, and drains when it is told to."""

import asyncio
import gc
import socket
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from msgspec import Struct

from lastword.gateway.app import Gateway
from lastword.gateway.calllog import CallLog, Entry
from lastword.gateway.config import Config
from lastword.gateway.retries import FailedRequests

BACKLOG = 4096
_MOST_UNREPORTED = 100_000
_POLL = 0.02
# A request may be on its way over a connection that looks idle.
_LINGER = 0.25
_LAST_WORDS = 1.0


class Report(Struct):
    """What a worker has done since it was last asked."""

    entries: list[Entry]
    open_calls: int
    in_flight: int = 0


class Worker:
    """Owns one gateway's listening and its drain, and the entries that metrics have not had yet."""

    def __init__(self, config: Config, failed_file: int, log: CallLog) -> None:
        self._log = log
        kept = 0 if config.admin_port is None else _MOST_UNREPORTED
        self._unreported: deque[Entry] = deque(maxlen=kept)
        self._gateway = Gateway(config, FailedRequests(failed_file), self._note)
        self.configure = self._gateway.configure
        self._drain, self._hurry = self._gateway.draining, asyncio.Event()
        self.started = asyncio.Event()

    def _note(self, entry: Entry) -> None:
        self._log.note(entry)
        self._unreported.append(entry)

    def report(self) -> Report:
        entries = list(self._unreported)
        self._unreported.clear()
        return Report(entries, len(self._gateway.relays), self._gateway.in_flight.total)

    async def reports(self) -> list[Report]:
        return [self.report()]

    def drain(self) -> None:
        self._drain.set()

    def hurry(self) -> None:
        """Ends the drain now."""
        self._drain.set()
        self._hurry.set()

    async def run(self, listener: socket.socket) -> None:
        loop, gateway = asyncio.get_running_loop(), self._gateway
        connect = gateway.new_connection
        accepting = await loop.create_server(connect, sock=listener.dup(), backlog=BACKLOG)
        clock = asyncio.create_task(gateway.keep_time())
        gc.freeze()  # What start-up made is never garbage, so no collection need look at it.
        self.started.set()
        await self._drain.wait()

        await self._until(lambda: False, gateway.config.timeouts.drain_delay)
        accepting.close()
        for connection in _last_connections(listener):
            await loop.connect_accepted_socket(connect, connection)
        await self._finish_calls()
        clock.cancel()
        await gateway.session.close()

    async def _finish_calls(self) -> None:
        loop, gateway, server = asyncio.get_running_loop(), self._gateway, self._gateway.server
        deadline = loop.time() + gateway.config.timeouts.drain
        await self._until(lambda: not server.connections, _LINGER)
        await self._until(lambda: not gateway.relays, deadline - loop.time())
        if gateway.relays:
            self._log.say(f"The drain is over, with {len(gateway.relays):,} calls open.", "warning")
            for relay in gateway.relays:
                relay.evict()
            await _until(lambda: not gateway.relays, _LAST_WORDS)
        for connection in server.connections:
            connection.force_close()  # What is written is still sent.
        await self._until(lambda: not server.connections, deadline - loop.time())
        await _until(lambda: not server.connections, _LAST_WORDS)

    async def _until(self, is_done: Callable[[], bool], seconds: float) -> None:
        await _until(lambda: is_done() or self._hurry.is_set(), seconds)


async def _until(is_done: Callable[[], bool], seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while not is_done():
                await asyncio.sleep(_POLL)


def _last_connections(listener: socket.socket) -> list[socket.socket]:
    """Closes the listener, after taking those that it would reset."""
    connections = []
    with listener, suppress(OSError):
        listener.setblocking(False)
        while True:
            connections.append(listener.accept()[0])
    return connections
