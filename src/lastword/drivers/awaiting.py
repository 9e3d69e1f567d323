"""What the async libraries share: timed waits, under asyncio or trio."""

from collections.abc import Awaitable
from typing import TypeVar

from lastword.drivers.intercept import Outgoing

Result = TypeVar("Result")


class AwaitingOutgoing(Outgoing):
    """Puts a call's clocks on what a subclass awaits. anyio is loaded only if there are any."""

    def next_chunk(self) -> Awaitable[bytes]:
        raise NotImplementedError

    def read(self, patience: float | None) -> Awaitable[bytes]:
        return self.next_chunk() if patience is None else self.within(patience, self.next_chunk())

    async def within(self, patience: float | None, waiting: Awaitable[Result]) -> Result:
        if patience is None:
            return await waiting
        import anyio

        with anyio.move_on_after(patience):
            return await waiting
        raise self.out_of_patience()

    async def sleep(self, seconds: float) -> None:
        import anyio

        await anyio.sleep(seconds)
