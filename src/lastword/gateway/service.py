"""The gateway as a whole: its sockets, its workers, its admin port and its signals."""

import asyncio
import signal
import socket
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial

from msgspec import structs

from lastword.config import ConfigError
from lastword.gateway.calllog import CallLog
from lastword.gateway.config import Config
from lastword.gateway.pool import Pool
from lastword.gateway.process import raise_file_limit, run_with_log
from lastword.gateway.reloading import check, reloaded
from lastword.gateway.retries import shared_file
from lastword.gateway.routes import Routes
from lastword.gateway.worker import BACKLOG, Worker

_SPARE_FILES = 64


def serve(load: Callable[[], Config]) -> None:
    """Returns after a drain. Raises ConfigError if it cannot start. SIGHUP calls `load` again."""
    config = check(load())
    listener = _listen(config.host, config.port)
    admin = None
    if config.admin_port is not None:
        admin = _listen(config.admin_host or config.host, config.admin_port)
    run_with_log(partial(_run, config, load, listener, admin))


async def _run(
    config: Config,
    load: Callable[[], Config],
    listener: socket.socket,
    admin_listener: socket.socket | None,
    log: CallLog,
) -> None:
    kind = Worker if config.workers == 1 else Pool
    workers = kind(_within_file_limit(config, log), shared_file(), log)
    loop, draining = asyncio.get_running_loop(), asyncio.Event()

    def stop() -> None:
        if draining.is_set():
            return workers.hurry()
        log.say("Draining. A second signal ends the open calls.")
        draining.set()
        workers.drain()

    def reload() -> None:
        if new := reloaded(config, load, log):
            workers.configure(_within_file_limit(new, log))
            log.say("Reloaded.", upstreams=_upstreams(new))

    for name, action in {"SIGTERM": stop, "SIGINT": stop, "SIGHUP": reload}.items():
        if number := getattr(signal, name, None):  # Windows has no SIGHUP.
            signal.signal(number, partial(_soon, loop, action))
    url, admin = _url(listener), _url(admin_listener) if admin_listener else None

    async def announce() -> None:
        await workers.started.wait()
        upstreams = _upstreams(config)
        log.say("Listening.", url=url, admin=admin, workers=config.workers, upstreams=upstreams)

    async with AsyncExitStack() as stack:
        if admin_listener:
            from lastword.gateway.admin import serving_admin

            await stack.enter_async_context(
                serving_admin(admin_listener, workers.reports, draining.is_set)
            )
        stack.callback(asyncio.create_task(announce()).cancel)
        await workers.run(listener)
    log.say("Stopped.")


def _soon(loop: asyncio.AbstractEventLoop, action: Callable[[], None], *_: object) -> None:
    if not loop.is_closed():
        loop.call_soon_threadsafe(action)


def _upstreams(config: Config) -> dict[str, str]:
    return {each.prefix or "/": " ".join(each.origins) for each in Routes(config).upstreams}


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
