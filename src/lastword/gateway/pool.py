"""Several workers, each a process of its own on the one listening socket.

The parent speaks to each over a socket pair: a config or a command goes one way, and a
report the other. Running this module is being such a worker.
"""

import asyncio
import pickle
import signal
import socket
import sys
from contextlib import suppress
from typing import Any

from lastword.config import ConfigError
from lastword.gateway.calllog import CallLog
from lastword.gateway.config import Config
from lastword.gateway.process import run_with_log
from lastword.gateway.worker import Report, Worker

_REPORT, _DRAIN, _HURRY = "report", "drain", "hurry"
_REPORT_PATIENCE = 2.0
_RESTART_PAUSE = 1.0
_LENGTH_BYTES = 4


def _send(writer: asyncio.StreamWriter, message: Config | Report | str) -> None:
    # Both ends are ours, and unlike JSON, pickle takes any text that a client or server sent.
    if not writer.is_closing():
        data = pickle.dumps(message)
        writer.write(len(data).to_bytes(_LENGTH_BYTES) + data)


async def _receive(reader: asyncio.StreamReader) -> Any:
    length = int.from_bytes(await reader.readexactly(_LENGTH_BYTES))
    return pickle.loads(await reader.readexactly(length))


class _Child:
    """Owns the parent's end of one worker's socket pair, and what that worker last reported."""

    def __init__(self, writer: asyncio.StreamWriter) -> None:
        self.writer = writer
        self.answered = asyncio.Event()
        self.latest = Report([], 0)


class Pool:
    """Owns the workers' processes. It has the methods of one `Worker`, and passes each on."""

    def __init__(self, config: Config, failed_file: int, log: CallLog) -> None:
        self._config = config
        self._failed_file = failed_file
        self._log = log
        self._children: set[_Child] = set()
        self._unreported = Report([], 0)
        self._command = ""
        self._listener: socket.socket | None = None
        self.started = asyncio.Event()

    async def reports(self) -> list[Report]:
        """One for each worker that answers in time."""
        children = list(self._children)
        for child in children:
            child.answered.clear()
            _send(child.writer, _REPORT)
        with suppress(TimeoutError):
            async with asyncio.timeout(_REPORT_PATIENCE):
                for child in children:
                    await child.answered.wait()
        alive = [c for c in children if c.answered.is_set() and c in self._children]
        reports = [Report([], child.latest.open_calls, child.latest.in_flight) for child in alive]
        if reports:
            reports[0].entries, self._unreported.entries = self._unreported.entries, []
        return reports

    def configure(self, config: Config) -> None:
        self._config = config
        for child in self._children:
            _send(child.writer, config)

    def drain(self) -> None:
        self._stop(_DRAIN)

    def hurry(self) -> None:
        self._stop(_HURRY)

    def _stop(self, command: str) -> None:
        self._command = command
        if self._listener:
            self._listener.close()
        for child in self._children:
            _send(child.writer, command)

    async def run(self, listener: socket.socket) -> None:
        self._listener = listener
        await asyncio.gather(*(self._keep_one(listener) for _ in range(self._config.workers)))

    async def _keep_one(self, listener: socket.socket) -> None:
        while not self._command:
            status = await self._run_one(listener)
            if not self._command:
                self._log.say(f"A worker ended with status {status}; starting another.", "warning")
                await asyncio.sleep(_RESTART_PAUSE)

    async def _run_one(self, listener: socket.socket) -> int:
        ours, theirs = socket.socketpair()
        with theirs, listener.dup() as shared:
            handles = (shared.fileno(), theirs.fileno(), self._failed_file)
            process = await asyncio.create_subprocess_exec(
                sys.executable, "-P", "-m", __name__, *map(str, handles), pass_fds=handles
            )
        reader, writer = await asyncio.open_connection(sock=ours)
        _send(writer, self._config)
        child = _Child(writer)
        with suppress(ConnectionError, EOFError):
            while True:
                report: Report = await _receive(reader)
                if child not in self._children:
                    self._welcome(child)
                self._unreported.entries += report.entries
                child.latest = report
                child.answered.set()
        self._children.discard(child)
        child.answered.set()
        writer.close()
        return await process.wait()

    def _welcome(self, child: _Child) -> None:
        self._children.add(child)
        _send(child.writer, self._command or self._config)  # It may have missed either.
        if len(self._children) == self._config.workers:
            self.started.set()


async def _work(log: CallLog) -> None:
    *sockets, failed_file = map(int, sys.argv[1:])
    listener, channel = (socket.socket(fileno=handle) for handle in sockets)
    reader, writer = await asyncio.open_connection(sock=channel)
    worker = Worker(await _receive(reader), failed_file, log)
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, worker.drain)

    def report() -> None:
        _send(writer, worker.report())

    async def obey() -> None:
        await worker.started.wait()
        report()
        actions = {_REPORT: report, _DRAIN: worker.drain, _HURRY: worker.hurry}
        with suppress(ConnectionError, EOFError):
            while message := await _receive(reader):
                if isinstance(message, str):
                    actions[message]()
                    continue
                try:
                    worker.configure(message)
                except ConfigError as error:  # A file that it names has gone since the check.
                    log.say(f"A worker did not reload: {error}", "error")
        worker.drain()  # The parent is gone.

    obeying = asyncio.create_task(obey())
    await worker.run(listener)
    obeying.cancel()
    report()
    writer.close()
    with suppress(ConnectionError):
        await writer.wait_closed()


if __name__ == "__main__":
    # A terminal sends these to the whole group. The parent decides what they mean.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    run_with_log(_work)
