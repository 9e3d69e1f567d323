"""The gateway as a whole: its sockets, its workers, its admin port and its signals."""

import asyncio
import os
import signal
import socket
from contextlib import AsyncExitStack
from functools import partial

from msgspec import structs

from lastword.gateway.calllog import CallLog
from lastword.gateway.config import Config, ConfigError
from lastword.gateway.pool import Pool
from lastword.gateway.process import raise_file_limit, run_with_log
from lastword.gateway.routes import Routes
from lastword.gateway.worker import BACKLOG, Worker
from lastword.telemetry import journal_writer

_SPARE_FILES = 64


def serve(config: Config) -> None:
    """Returns after a drain. Raises ConfigError if it cannot start."""
    routes = Routes(config)
    for upstream in routes.upstreams:
        if upstream.policy.journal:
            _check_writable(upstream.policy.journal)
    listener = _listen(config.host, config.port)
    admin = None
    if config.admin_port is not None:
        admin = _listen(config.admin_host or config.host, config.admin_port)
    run_with_log(partial(_run, config, routes, listener, admin))


async def _run(
    config: Config,
    routes: Routes,
    listener: socket.socket,
    admin_listener: socket.socket | None,
    log: CallLog,
) -> None:
    config = _within_file_limit(config, log)
    workers = Worker(config, log) if config.workers == 1 else Pool(config, log)
    loop, draining = asyncio.get_running_loop(), asyncio.Event()

    def stop() -> None:
        if draining.is_set():
            return workers.hurry()
        log.say("Draining. A second signal ends the open calls.")
        draining.set()
        workers.drain()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: loop.is_closed() or loop.call_soon_threadsafe(stop))
    url, admin = _url(listener), _url(admin_listener) if admin_listener else None
    mapped = {each.prefix or "/": each.origin for each in routes.upstreams}

    async def announce() -> None:
        await workers.started.wait()
        log.say("Listening.", url=url, admin=admin, workers=config.workers, upstreams=mapped)

    async with AsyncExitStack() as stack:
        if admin_listener:
            from lastword.gateway.admin import serving_admin

            await stack.enter_async_context(
                serving_admin(admin_listener, workers.reports, draining.is_set)
            )
        stack.callback(asyncio.create_task(announce()).cancel)
        await workers.run(listener)
    log.say("Stopped.")


def _within_file_limit(config: Config, log: CallLog) -> Config:
    """A call past the limit is refused in words, and not by running out of sockets."""
    files = raise_file_limit()
    most = max(1, (files - _SPARE_FILES) // 2)
    if most >= config.limits.open_calls:
        return config
    log.say(f"limits.open_calls is {most:,}, since this process may open {files:,} files.")
    return structs.replace(config, limits=structs.replace(config.limits, open_calls=most))


def _listen(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        return socket.create_server(address, family=family, backlog=BACKLOG)
    except (OSError, UnicodeError) as error:
        why = (getattr(error, "strerror", None) or "not a host name").partition(" (while")[0]
        raise ConfigError(f"cannot listen on {host} port {port}: {why}") from None


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _check_writable(path: str | os.PathLike[str]) -> None:
    """A sink that fails never fails a call, so this is the only time that anyone would notice."""
    try:
        journal_writer.check(path)
    except OSError as error:
        raise ConfigError(f"cannot write the journal {path}: {error.strerror}") from None
