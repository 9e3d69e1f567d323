"""The frames that led to a call, through the asyncio tasks that wait for it.

A framework may make its request in a task of its own, whose stack holds nothing of the
application's. Before Python 3.14, only a future's private list of callbacks shows who waits for it.
Where that is missing, the frames are those of the thread alone.
"""

import sys
from collections.abc import Iterator
from contextlib import suppress
from types import FrameType
from typing import Any

_MOST_FUTURES = 32


def callers(frame: FrameType | None) -> Iterator[FrameType]:
    """This frame and those that wait for it, innermost first."""
    task = _current_task()
    outermost = task and getattr(task.get_coro(), "cr_frame", None)
    while frame:
        yield frame
        if frame is outermost:
            yield from _waiting_for(task)
        frame = frame.f_back


def _current_task() -> Any:
    with suppress(RuntimeError, AttributeError):
        return sys.modules.get("asyncio").current_task()  # type: ignore[union-attr]
    return None


def _waiting_for(task: Any) -> Iterator[FrameType]:
    futures = [task]
    for future in futures:
        for callback, _ in getattr(future, "_callbacks", None) or ():
            for waiter in _futures_behind(callback):
                if waiter not in futures and len(futures) < _MOST_FUTURES:
                    futures.append(waiter)
                    yield from reversed(list(_suspended_frames(waiter)))


def _futures_behind(callback: Any) -> Iterator[Any]:
    """A task's own wake-up, or what `gather`, `wait_for` or a task group gives its tasks."""
    owner = getattr(callback, "__self__", None)
    held = [owner, getattr(owner, "_parent_task", None), *getattr(callback, "args", ())]
    for cell in getattr(callback, "__closure__", None) or ():
        with suppress(ValueError):  # It is empty.
            held.append(cell.cell_contents)
    held += getattr(callback, "__defaults__", None) or ()
    return filter(sys.modules["asyncio"].isfuture, held)


def _suspended_frames(future: Any) -> Iterator[FrameType]:
    awaited = future.get_coro() if hasattr(future, "get_coro") else None
    while frame := getattr(awaited, "cr_frame", None):
        yield frame
        awaited = awaited.cr_await  # type: ignore[union-attr]
