"""Reads a body with a deadline that can differ for each read."""

import time
from collections.abc import AsyncIterator, Callable, Iterator
from queue import Empty, SimpleQueue
from threading import Thread

from lastword.repair.call import Call


class OutOfPatience(TimeoutError):
    """One of the policy's clocks ran out, and none of the HTTP library's."""


def patiently(
    chunks: Iterator[bytes], call: Call, interrupt: Callable[[], None]
) -> Iterator[bytes]:
    """Reads in a thread, because the HTTP libraries fix one timeout for a whole body."""
    wanted: SimpleQueue[bool] = SimpleQueue()
    results: SimpleQueue[bytes | Exception | None] = SimpleQueue()

    def read() -> None:
        while wanted.get():
            try:
                results.put(next(chunks, None))
            except Exception as error:
                results.put(error)

    reader = Thread(target=read, name="lastword-reader", daemon=True)
    reader.start()
    try:
        while True:
            patience = _patience(call)
            wanted.put(True)
            try:
                result = results.get(timeout=patience)
            except Empty:
                interrupt()
                wanted.put(False)
                reader.join(0.1)
                raise OutOfPatience from None
            if isinstance(result, Exception):
                raise result
            if result is None:
                return
            yield result
    finally:
        wanted.put(False)


async def patiently_async(chunks: AsyncIterator[bytes], call: Call) -> AsyncIterator[bytes]:
    import anyio

    while True:
        with anyio.move_on_after(_patience(call)) as wait:
            data = await anext(chunks, None)
        if wait.cancelled_caught:
            raise OutOfPatience
        if data is None:
            return
        yield data


def _patience(call: Call) -> float | None:
    patience = call.patience(time.monotonic())
    # A caller who was slow to ask must still get what has arrived meanwhile.
    return None if patience is None else max(patience, 0.01)
