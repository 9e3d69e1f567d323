"""Several workers, each a process of its own on the one listening socket.

The parent speaks to each over a socket pair: the config, then one-byte commands. Running this
module is being such a worker.
"""

import asyncio
import pickle
import signal
import socket
import sys
from contextlib import suppress
from typing import Any

from lastword.gateway.calllog import CallLog
from lastword.gateway.config import Config
from lastword.gateway.process import run_with_log
from lastword.gateway.worker import Report, Worker

_REPORT, _DRAIN, _HURRY = b"r", b"d", b"h"
_REPORT_PATIENCE = 2.0
_RESTART_PAUSE = 1.0
_LENGTH_BYTES = 4


def _send(writer: asyncio.StreamWriter, message: Config | Report) -> None:
    # Both ends are ours, and unlike JSON, pickle takes any text that a client or server sent.
    if not writer.is_closing():
        data = pickle.dumps(message)
        writer.write(len(data).to_bytes(_LENGTH_BYTES) + data)


async def _receive(reader: asyncio.StreamReader) -> Any:
    length = int.from_bytes(await reader.readexactly(_LENGTH_BYTES))
    return pickle.loads(await reader.readexactly(length))


class _Child:
    def __init__(self, writer: asyncio.StreamWriter) -> None:
        self.writer = writer
        self.answered = asyncio.Event()
        self.open_calls = 0

    def command(self, byte: bytes) -> None:
        if not self.writer.is_closing():
            self.writer.write(byte)


class Pool:
    def __init__(self, config: Config, log: CallLog) -> None:
        self._config = config
        self._log = log
        self._children: set[_Child] = set()
        self._unreported = Report([], 0)
        self._command = b""
        self._listener: socket.socket | None = None
        self.started = asyncio.Event()

    async def reports(self) -> list[Report]:
        """One for each worker that answers in time."""
        children = list(self._children)
        for child in children:
            child.answered.clear()
            child.command(_REPORT)
        with suppress(TimeoutError):
            async with asyncio.timeout(_REPORT_PATIENCE):
                for child in children:
                    await child.answered.wait()
        alive = [c for c in children if c.answered.is_set() and c in self._children]
        reports = [Report([], child.open_calls) for child in alive]
        if reports:
            reports[0].entries, self._unreported.entries = self._unreported.entries, []
        return reports

    def drain(self) -> None:
        self._stop(_DRAIN)

    def hurry(self) -> None:
        self._stop(_HURRY)

    def _stop(self, command: bytes) -> None:
        self._command = command
        if self._listener:
            self._listener.close()
        for child in self._children:
            child.command(command)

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
            handles = (shared.fileno(), theirs.fileno())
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
                child.open_calls = report.open_calls
                child.answered.set()
        self._children.discard(child)
        child.answered.set()
        writer.close()
        return await process.wait()

    def _welcome(self, child: _Child) -> None:
        self._children.add(child)
        child.command(self._command)
        if len(self._children) == self._config.workers:
            self.started.set()


async def _work(log: CallLog) -> None:
    listener, channel = (socket.socket(fileno=int(handle)) for handle in sys.argv[1:])
    reader, writer = await asyncio.open_connection(sock=channel)
    worker = Worker(await _receive(reader), log)
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, worker.drain)

    def report() -> None:
        _send(writer, worker.report())

    async def obey() -> None:
        await worker.started.wait()
        report()
        actions = {_REPORT: report, _DRAIN: worker.drain, _HURRY: worker.hurry}
        with suppress(ConnectionError):
            while command := await reader.read(1):
                actions[command]()
        worker.drain()  # The parent is gone.

    obeying = asyncio.create_task(obey())
    await worker.run(listener)
    obeying.cancel()
    report()
    writer.close()
    with suppress(ConnectionError):
        await writer.wait_closed()


if __name__ == "__main__":
    # A terminal sends Ctrl-C to the whole group. The parent decides what it means.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    run_with_log(_work)
