"""A count of open things that a test can wait on."""

from threading import Condition


class OpenCount:
    def __init__(self) -> None:
        self.open = 0
        self.total = 0
        self._changed = Condition()

    def up(self) -> None:
        with self._changed:
            self.open += 1
            self.total += 1

    def down(self) -> None:
        with self._changed:
            self.open -= 1
            self._changed.notify_all()

    def reaches_zero(self, timeout: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self.open, timeout)
