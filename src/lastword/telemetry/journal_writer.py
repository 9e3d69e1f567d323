"""Gets each record into its journal without letting the journal block a call.

A regular file is written at once, so the record is there when the call returns. Anything else, such
as standard output, can block for ever, and so is written by a thread.
"""

import atexit
import os
import stat
import sys
from functools import partial

from lastword.record import CallRecord
from lastword.telemetry import journal, log_lines
from lastword.telemetry.backlog import Backlog, write_all

_STANDARD_STREAMS = {
    f"{folder}/{name}": descriptor
    for descriptor, stream in ((1, "stdout"), (2, "stderr"))
    for folder, name in (("/dev", stream), ("/dev/fd", descriptor), ("/proc/self/fd", descriptor))
}
# A healthy pipe takes a line well within this, and a process may end without warning after it.
_PATIENCE = 0.05
_PATIENCE_AT_EXIT = 2.0

_backlogs: dict[str, Backlog] = {}
_may_wait = True


def never_wait() -> None:
    """For a server, whose one loop carries every call: even a regular file goes to the thread."""
    global _may_wait
    _may_wait = False


def write(path: str | os.PathLike[str], record: CallRecord) -> None:
    name, line = os.fspath(path), journal.encode(record)
    if sys.is_finalizing() or (_may_wait and _is_regular(name)):
        return _write_now(name, line)
    backlog = _backlogs.get(name) or _backlogs.setdefault(
        name, Backlog(partial(_write_now, name), partial(_warn_of_loss, name))
    )
    backlog.add(line)
    if _may_wait and not backlog.is_blocked:
        backlog.flush(_PATIENCE)


def check(path: str | os.PathLike[str]) -> None:
    """Makes the file if need be, and raises the OSError that writing to it would."""
    if _is_regular(name := os.fspath(path)) or os.path.isdir(os.path.expanduser(name)):
        journal.touch(name)


def _is_regular(name: str) -> bool:
    try:
        return name not in _STANDARD_STREAMS and stat.S_ISREG(
            os.stat(os.path.expanduser(name)).st_mode
        )
    except OSError:
        return True  # It will be, once it is made.


def _write_now(name: str, lines: bytes) -> None:
    try:
        if name in _STANDARD_STREAMS:  # A socket, as under systemd, cannot be opened by its name.
            write_all(_STANDARD_STREAMS[name], lines)
        elif _is_regular(name):
            journal.append_lines(name, lines)
        else:
            with open(os.path.expanduser(name), "ab") as pipe:
                pipe.write(lines)
    except Exception as error:
        log_lines.sink_failed(f"Writing the journal {name!r}", error)


def _warn_of_loss(name: str, count: int) -> None:
    log_lines.log.warning("The journal %r was blocked, and lost %d records.", name, count)


@atexit.register
def _flush_at_exit() -> None:
    for backlog in list(_backlogs.values()):
        backlog.flush(_PATIENCE_AT_EXIT)


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_backlogs.clear)  # Their threads are the parent's.
