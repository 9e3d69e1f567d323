"""What the blocking libraries share: a way to run the loop, timed reads, and the caller's body."""

import io
import socket
import time
from collections.abc import Coroutine, Generator, Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Thread
from types import coroutine
from typing import Any, TypeVar

from lastword.drivers.intercept import GuardedCall, Outgoing

Result = TypeVar("Result")


def finish(work: Coroutine[Any, Any, Result]) -> Result:
    """Runs a coroutine that never suspends."""
    try:
        work.send(None)
    except StopIteration as end:
        result: Result = end.value
        return result
    raise RuntimeError("A blocking call tried to wait for an event loop.")


class BlockingOutgoing(Outgoing):
    """Reads `chunks`, which a subclass sets for each response."""

    chunks: Iterator[bytes]
    _reader: "_Reader | None" = None

    def interrupt(self) -> None:
        """Wakes another thread that is reading the latest response, which is urllib3's."""
        with suppress(AttributeError, RuntimeError, ValueError, OSError):
            if hasattr(raw := self.response.raw, "shutdown"):
                raw.shutdown()
            else:  # Before urllib3 2.3.
                with socket.fromfd(raw.fileno(), socket.AF_INET, socket.SOCK_STREAM) as copy:
                    copy.shutdown(socket.SHUT_RDWR)

    def close_response(self) -> None:
        raise NotImplementedError

    def is_shorter(self, patience: float | None) -> bool:
        return patience is not None and (self.timeout is None or patience < self.timeout)

    async def read(self, patience: float | None) -> bytes:
        if patience is None or not self.is_shorter(patience):
            return next(self.chunks, b"")
        self._reader = self._reader or _Reader(self.chunks)
        try:
            if (data := self._reader.read(patience)) is None:
                raise self.out_of_patience()
        except BaseException:
            self.interrupt()
            raise
        return data

    async def close(self) -> None:
        reader, self._reader = self._reader, None
        if reader:
            reader.stop()
        if self.response is not None:
            self.close_response()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


class _Reader:
    """A thread that reads on request, because the libraries fix one timeout for a whole body."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._wanted: SimpleQueue[bool] = SimpleQueue()
        self._results: SimpleQueue[bytes | Exception] = SimpleQueue()
        self._thread = Thread(target=self._run, args=[chunks], name="lastword-reader", daemon=True)
        self._thread.start()

    def read(self, patience: float) -> bytes | None:
        self._wanted.put(True)
        try:
            result = self._results.get(timeout=patience)
        except Empty:
            return None
        if isinstance(result, Exception):
            raise result
        return result

    def stop(self) -> None:
        self._wanted.put(False)
        with suppress(RuntimeError):  # The collector may call this on the thread itself.
            self._thread.join(0.1)

    def _run(self, chunks: Iterator[bytes]) -> None:
        while self._wanted.get():
            try:
                self._results.put(next(chunks, b""))
            except Exception as error:
                self._results.put(error)


@coroutine  # It may then run the loop itself, which is quicker than `finish` for each piece.
def _pieces_of(drive: Any) -> Generator[bytes, None, None]:
    while data := (yield from drive.read()):
        yield data


class Body(io.RawIOBase):
    """The caller's end of a drive, as a file and as urllib3's `stream`. Collecting it closes it."""

    def __init__(self, drive: GuardedCall) -> None:
        self._drive = drive
        self._unread = memoryview(b"")
        self.pieces: Any = _pieces_of(drive)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._take(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def read(self, amt: int | None = -1, decode_content: bool | None = None) -> bytes:
        return b"".join(self.stream()) if amt is None or amt < 0 else self._take(amt)

    def stream(self, amt: int | None = None, decode_content: bool | None = None) -> Iterator[bytes]:
        while (amt or self._unread) and (data := self._take(amt)):
            yield data
        for data in self.pieces:  # Not `yield from`, which would close them with this.
            yield data

    def _take(self, most: int | None) -> bytes:
        self._unread = self._unread or memoryview(next(self.pieces, b""))
        taken = self._unread[:most]
        self._unread = self._unread[len(taken) :]
        return bytes(taken)

    def close(self) -> None:
        upstream = self._drive.upstream
        if getattr(self.pieces, "gi_running", False) and isinstance(upstream, BlockingOutgoing):
            self._drive.leave()  # Another thread is reading, and will close it when it wakes.
            upstream.interrupt()
        elif not self.closed:
            finish(self._drive.close())
        super().close()
