"""The `on_ending` callback."""

from collections.abc import Callable, Coroutine
from types import CoroutineType
from typing import Any

from lastword.ending import Ending
from lastword.telemetry.log_lines import sink_failed

_SINK = "The on_ending callback"

# An event loop holds its tasks only weakly.
_tasks: set[object] = set()


def call(on_ending: Callable[[Ending], object], ending: Ending) -> None:
    try:
        result = on_ending(ending)
    except Exception as error:
        sink_failed(_SINK, error)
    else:
        if type(result) is CoroutineType:
            _start(result)


def _start(work: Coroutine[Any, Any, object]) -> None:
    """An `async def` callback runs as a task, which the call does not wait for."""
    import asyncio

    def finished(task: asyncio.Task[object]) -> None:
        _tasks.discard(task)
        if not task.cancelled() and (error := task.exception()) is not None:
            sink_failed(_SINK, error)

    try:
        task = asyncio.get_running_loop().create_task(work)
    except RuntimeError as error:
        work.close()
        sink_failed(f"{_SINK} is async and no asyncio loop is running, so it", error)
    else:
        _tasks.add(task)
        task.add_done_callback(finished)
