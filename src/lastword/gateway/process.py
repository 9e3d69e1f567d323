"""What every process of the gateway sets up: its log, its file limit and its event loop."""

import asyncio
import gc
import logging
import sys
from collections.abc import Callable, Coroutine
from contextlib import closing, suppress
from typing import Any

from lastword.gateway.calllog import CallLog
from lastword.telemetry import journal_writer

_MOST_FILES = 1 << 20
# At the usual 700, the collector keeps looking through calls that are merely open.
_OBJECTS_BETWEEN_COLLECTIONS = 10_000


def run_with_log(main: Callable[[CallLog], Coroutine[Any, Any, None]]) -> None:
    with closing(CallLog()) as log:
        logging.getLogger().addHandler(log)
        journal_writer.never_wait()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        if sys.platform == "win32":
            return asyncio.run(main(log))
        import uvloop

        uvloop.run(main(log))


def raise_file_limit() -> int:
    """Each call needs two sockets, and the usual soft limit is 1,024. Returns the new limit."""
    if sys.platform == "win32":
        return _MOST_FILES
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MOST_FILES if hard == resource.RLIM_INFINITY else hard
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
        return wanted
    return _MOST_FILES if soft == resource.RLIM_INFINITY else soft
