"""Lines that a thread writes, so that a file or pipe that blocks holds up no call."""

import os
import select
import threading
import time
from collections.abc import Callable
from queue import SimpleQueue

MOST_WAITING = 10_000
_ATOMIC_WRITE = 4096  # Up to this size, several processes' writes to one pipe do not mix.


class Backlog:
    """Owns the lines that wait for one destination, and the thread that writes them in order.

    `write` gets whole lines and must not raise. Past `MOST_WAITING` lines, new ones are dropped,
    and `on_dropped` gets their number once writing goes on. A `pause` lets lines gather, since
    waking the thread costs more than writing does.
    """

    def __init__(
        self, write: Callable[[bytes], None], on_dropped: Callable[[int], None], pause: float = 0
    ) -> None:
        self._write, self._on_dropped, self._pause = write, on_dropped, pause
        self._queue: SimpleQueue[bytes | threading.Event] = SimpleQueue()
        self._dropped = 0
        self._overdue: threading.Event | None = None
        threading.Thread(target=self._write_forever, name="lastword-writer", daemon=True).start()

    def add(self, line: bytes) -> None:
        if self._queue.qsize() < MOST_WAITING:
            self._queue.put(line)
        else:
            self._dropped += 1

    def flush(self, seconds: float) -> None:
        """Waits for what was added, but for no longer than this."""
        self._queue.put(written := threading.Event())
        if not written.wait(seconds):
            self._overdue = written

    @property
    def is_blocked(self) -> bool:
        """A flush gave up, and its lines are still not written."""
        return self._overdue is not None and not self._overdue.is_set()

    def _write_forever(self) -> None:
        while True:
            items = [self._queue.get()]
            if self._pause:
                time.sleep(self._pause)
            items += [self._queue.get() for _ in range(self._queue.qsize())]
            self._write_in_batches([item for item in items if isinstance(item, bytes)])
            for item in items:
                if isinstance(item, threading.Event):
                    item.set()
            if dropped := self._dropped:
                self._dropped -= dropped
                self._on_dropped(dropped)

    def _write_in_batches(self, lines: list[bytes]) -> None:
        batch = b""
        for line in lines:
            if batch and len(batch) + len(line) > _ATOMIC_WRITE:
                self._write(batch)
                batch = b""
            batch += line
        if batch:
            self._write(batch)


def write_all(descriptor: int, data: bytes) -> None:
    """Also to a descriptor that another program has made non-blocking. Raises OSError."""
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:
            select.select([], [descriptor], [])
