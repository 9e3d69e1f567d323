"""The face that `clients/` and the gateway's own loop still use. It goes when they do."""

from types import SimpleNamespace
from typing import Any

from lastword.repair import call


class Call(call.Call):
    records_whole = True

    def __init__(self, *args: Any, **keywords: Any) -> None:
        super().__init__(*args, **keywords)
        self._clock.wait_for_probe = lambda: 0.0  # type: ignore[method-assign]
        self.has_clocks = self.start().timed  # type: ignore[union-attr]
        self.attempts = [self._reception.reply]

    @property
    def attempt(self) -> Any:
        reply = self._reception.reply
        return SimpleNamespace(
            over=self.over,
            action=reply.attempt.action,
            status=reply.status,
            answered=reply.answered,
            reader=reply.reader,
        )
