"""The two loops that drive a call: they send, read, sleep and close, and decide nothing.

Each yields the bytes for the caller. The first thing yielded is b"", once it is known what the
head of the caller's response is: at the start of a stream, or at the end of any other call.
"""

import time
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterator
from contextlib import suppress
from typing import Protocol

from lastword.clients.exchange import Exchange, Head, Transport
from lastword.clients.patience import patiently, patiently_async
from lastword.repair.steps import Send

_READ_SIZE = 4096


class Upstream(Transport, Protocol):
    def send(self, body: bytes | None, patience: float | None) -> Head:
        """Sends the caller's request, or one with this body in its place."""

    def chunks(self) -> Iterator[bytes]:
        """The latest response's body, decompressed."""

    def interrupt(self) -> None:
        """Wakes another thread that is reading the latest response."""

    def close(self) -> None:
        """Closes the latest response."""


class AsyncUpstream(Transport, Protocol):
    async def send(self, body: bytes | None, patience: float | None) -> Head: ...

    def chunks(self) -> AsyncIterator[bytes]: ...

    async def close(self) -> None: ...


def _in_reads(held: bytes) -> Iterator[bytes]:
    """Some SDKs copy the rest of a read for each event in it, which is quadratic in its size."""
    return (held[at : at + _READ_SIZE] for at in range(0, len(held), _READ_SIZE))


def pump(exchange: Exchange, upstream: Upstream) -> Generator[bytes, None, None]:
    call, now, body, opened, handed_over = exchange.call, time.monotonic, None, False, False
    try:
        while not call.left:
            error = None
            chunks: Iterator[bytes] = iter(())
            try:
                patience = call.patience(now()) if call.has_clocks else None
                status, headers = upstream.send(body, patience)
                call.begin(status, headers, now())
                if call.streaming and not opened:
                    opened = True
                    yield b""
                if not (call.attempt.over or call.left):
                    feed, chunks = call.feed, upstream.chunks()
                    if call.has_clocks:
                        chunks = patiently(chunks, call, upstream.interrupt)
                    for data in chunks:
                        if out := feed(data, now()):
                            yield out
                        elif call.attempt.over:
                            break
            except Exception as caught:
                error = caught
            step = exchange.end(error, upstream)
            if not isinstance(step, Send):
                break
            upstream.close()
            yield from _in_reads(step.out)
            for nap in exchange.naps(step.wait):
                time.sleep(nap)
            body = step.body
        if call.left or not (done := exchange.done):
            return
        if not opened:
            exchange.raise_if_failed()
            handed_over = done.unread
            yield b""
            return
        yield from _in_reads(done.out)
        exchange.raise_if_failed()
        if done.untouched:
            # Reading to the end lets the connection be used again.
            with suppress(Exception):
                yield from chunks
    finally:
        if not handed_over:
            upstream.close()
        exchange.leave()


async def pump_async(exchange: Exchange, upstream: AsyncUpstream) -> AsyncGenerator[bytes, None]:
    import anyio

    call, now, body, opened, handed_over = exchange.call, time.monotonic, None, False, False
    try:
        while not call.left:
            error, chunks = None, None
            try:
                patience = call.patience(now()) if call.has_clocks else None
                status, headers = await upstream.send(body, patience)
                call.begin(status, headers, now())
                if call.streaming and not opened:
                    opened = True
                    yield b""
                if not (call.attempt.over or call.left):
                    feed, chunks = call.feed, upstream.chunks()
                    if call.has_clocks:
                        chunks = patiently_async(chunks, call)
                    async for data in chunks:
                        if out := feed(data, now()):
                            yield out
                        elif call.attempt.over:
                            break
            except Exception as caught:
                error = caught
            step = exchange.end(error, upstream)
            if not isinstance(step, Send):
                break
            await upstream.close()
            for data in _in_reads(step.out):
                yield data
            for nap in exchange.naps(step.wait):
                await anyio.sleep(nap)
            body = step.body
        if call.left or not (done := exchange.done):
            return
        if not opened:
            exchange.raise_if_failed()
            handed_over = done.unread
            yield b""
            if not handed_over:
                await upstream.close()  # Not left to the shield below, which is slow to set up.
                handed_over = True
            return
        for data in _in_reads(done.out):
            yield data
        exchange.raise_if_failed()
        if done.untouched and chunks:
            with suppress(Exception):
                async for data in chunks:
                    yield data
    finally:
        exchange.leave()
        if not handed_over:
            with anyio.CancelScope(shield=True):
                await upstream.close()
