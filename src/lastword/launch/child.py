"""Runs the command so that its signals, its terminal and its exit status are its own."""

import os
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NoReturn

_WITNESS = os.path.join(os.path.dirname(__file__), "witness.py")
_FORWARDED = "HUP INT QUIT TERM USR1 USR2 ALRM WINCH"


def run_to_its_end(
    command: Sequence[str], environment: Mapping[str, str], folder: str, helpers: Sequence[int]
) -> int:
    """Its exit status, or minus the signal that ended it. Raises OSError if it cannot start.

    Should this process be killed, so are the command and `helpers`, and `folder` is removed.
    """
    if sys.platform == "win32":
        signal.signal(signal.SIGINT, lambda *_: None)  # The console tells the command too.
        return subprocess.call(command, env=environment)
    forwarder = _Forwarder()
    # Files that the shell has opened for it, as for <(...), stay open.
    child = subprocess.Popen(command, env=environment, close_fds=False)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    witness = subprocess.Popen(
        [sys.executable, "-I", "-S", _WITNESS, folder, *map(str, (child.pid, *helpers))],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
    )
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    with witness:
        forwarder.begin(child.pid, witness)
        child.returncode = _wait(child.pid)
        forwarder.end()
        witness.kill()
    return child.returncode


def exit_as(status: int) -> NoReturn:
    """Ends this process the way the command ended, so that a shell's loop stops on Ctrl-C."""
    if status < 0 and sys.platform != "win32":
        import resource

        sys.stderr.flush()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError):  # SIGKILL has no handler to reset.
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(128 - status if status < 0 else status)


def _wait(child: int) -> int:
    while True:
        # As a container's first process, this one also reaps the orphans.
        process, status = os.waitpid(-1 if os.getpid() == 1 else child, os.WUNTRACED)
        if process != child:
            continue
        if not os.WIFSTOPPED(status):
            return os.waitstatus_to_exitcode(status)
        if os.WSTOPSIG(status) == signal.SIGTSTP:
            # It has suspended itself, and the shell takes the terminal back only if we do too.
            os.kill(os.getpid(), signal.SIGTSTP)
            os.kill(child, signal.SIGCONT)


class _Forwarder:
    """Owns the signal handlers, and passes on each signal that the command did not get itself."""

    def __init__(self) -> None:
        self._waiting: deque[int] = deque()
        self._target: tuple[int, subprocess.Popen[bytes]] | None = None
        self._is_busy = False
        for name in _FORWARDED.split():
            number = signal.Signals[f"SIG{name}"]
            if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup, which it inherits.
                signal.signal(number, self._take)

    def begin(self, child: int, witness: "subprocess.Popen[bytes]") -> None:
        self._target = child, witness
        self._pass_on()

    def end(self) -> None:
        self._target = None

    def _take(self, number: int, frame: object) -> None:
        self._waiting.append(number)
        self._pass_on()

    def _pass_on(self) -> None:
        while self._waiting and self._target and not self._is_busy:
            self._is_busy = True  # One handler can interrupt another.
            (child, witness), number = self._target, self._waiting.popleft()
            with suppress(OSError):
                if not (_went_to_group(witness, number) and os.getpgid(child) == os.getpgrp()):
                    os.kill(child, number)
            self._is_busy = False


def _went_to_group(witness: "subprocess.Popen[bytes]", number: int) -> bool:
    assert witness.stdin and witness.stdout
    with suppress(OSError):
        witness.stdin.write(bytes([number]))
        return witness.stdout.read(1) == b"\1"
    return False
