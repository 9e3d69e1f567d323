"""A script that runs beside the command, in its process group, with every signal blocked.

A signal that is pending here was sent to the whole group, as Ctrl-C is, so the command has it
already and must not get it twice. If `lastword run` is killed, this kills what that had started.
"""

import os
import shutil
import signal
import sys
import time
from contextlib import suppress

_DELIVERY_TIME = 0.03  # A supervisor may signal the group's processes one after another.


def main(folder: str, *processes: str) -> None:
    while asked := os.read(0, 1):
        time.sleep(_DELIVERY_TIME)
        if is_pending := asked[0] in signal.sigpending():
            signal.sigwait(asked)
        with suppress(OSError):
            os.write(1, bytes([is_pending]))
    for process in processes:
        with suppress(OSError):
            os.kill(int(process), signal.SIGKILL)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
