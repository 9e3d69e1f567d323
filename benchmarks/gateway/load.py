"""The client's side of each measurement. Every answer is checked."""

import asyncio
import itertools
import json
import time
from collections import Counter
from functools import cache

import aiohttp

from benchmarks.gateway.rivals import MESSAGES, MODEL
from benchmarks.gateway.upstream import WORDS

KB, MB = 1000, 1_000_000
_SENTENCE = 'The "quick" brown fox jumps over a lazy dog, and then it naps near café walls.\n'


@cache
def payload(mode, chunks=0, gap_ms=0, size=KB, model=MODEL):
    prompt = f"@{mode} {chunks} {gap_ms} " + _SENTENCE * (size // len(_SENTENCE))
    body = {"model": model, "stream": mode not in ("json", "pending"), "max_tokens": 4000}
    return json.dumps({**body, "messages": [{"role": "user", "content": prompt}]}).encode()


class Load:
    def __init__(self, rival, upstream, session):
        self.rival, self.upstream, self.session = rival, upstream, session

    def _post(self, *order, size=KB, **headers):
        body = payload(*order, size=size, model=self.rival.model)
        return self.session.post(self.rival.url, data=body, headers=self.rival.headers | headers)

    async def buffered(self, size=KB, **headers):
        async with self._post("json", size=size, **headers) as reply:
            body = await reply.read()
        reason = b'"end_turn"' if self.rival.path == MESSAGES else b'"stop"'
        assert reply.status == 200 and reason in body, (self.rival.name, body[:300])

    async def streamed(self, mode, chunks, gap_ms, delay=0):
        """Returns what the caller got: `whole`, `error` or `silently cut`."""
        await asyncio.sleep(delay)
        try:
            async with self._post(mode, chunks, gap_ms) as reply:
                body = await reply.read()
        except (aiohttp.ClientError, TimeoutError):
            return "error"
        if reply.status != 200 or b'"error"' in body:
            return "error"
        events = [json.loads(line[6:]) for line in body.splitlines() if line[:7] == b"data: {"]
        if self.rival.path == MESSAGES:
            deltas = [event["delta"] for event in events if "delta" in event]
            text = "".join(delta.get("text", "") for delta in deltas)
            stopped = any(delta.get("stop_reason") == "end_turn" for delta in deltas)
        else:
            choices = [choice for event in events for choice in event["choices"]]
            text = "".join(choice["delta"].get("content") or "" for choice in choices)
            stopped = any(choice.get("finish_reason") == "stop" for choice in choices)
        return "whole" if stopped and text == "".join(WORDS[:chunks]) else "silently cut"

    async def warm_up(self, seconds):
        deadline = time.monotonic() + 300
        while True:
            try:
                await self.buffered()
                break
            except aiohttp.ClientError:
                assert time.monotonic() < deadline, f"{self.rival.name} did not start"
                await asyncio.sleep(0.2)
        await self._flood(seconds, KB, most=5000)  # Enough for a JIT compiler to settle.
        await asyncio.gather(*(self.streamed("stream", 100, 5) for _ in range(40)))

    async def _flood(self, seconds, size, most=1e9):
        end, count = time.monotonic() + seconds, 0

        async def one_connection():
            nonlocal count
            while time.monotonic() < end and count < most:
                await self.buffered(size)
                count += 1

        await asyncio.gather(*(one_connection() for _ in range(16 if size == KB else 4)))
        return count

    async def _cpu_for_each(self, work):
        before = self.rival.cpu()
        count = await work
        await asyncio.sleep(0.25)  # Some log and count after they have answered.
        return (self.rival.cpu() - before) / count * 1e6

    async def cpu_per_request(self, seconds, size):
        return await self._cpu_for_each(self._flood(seconds, size))

    async def cpu_per_chunk(self, streams, chunks, gap_ms):
        """Paced, so that each chunk is a read of its own. The cost of the request is included."""

        async def work():
            delays = (0.3 * number / streams for number in range(streams))
            got = await asyncio.gather(
                *(self.streamed("stream", chunks, gap_ms, d) for d in delays)
            )
            assert set(got) == {"whole"}, (self.rival.name, Counter(got))
            return streams * chunks

        return await self._cpu_for_each(work())

    async def latency(self, size):
        began = time.perf_counter()
        await self.buffered(size)
        return (time.perf_counter() - began) * 1000

    async def leave(self, mode, chunks=0, gap_ms=0, patience=1.0):
        """Milliseconds from the client's leaving to the upstream's close; None if it stays open."""
        body, before = (
            payload(mode, chunks, gap_ms, model=self.rival.model),
            set(self.upstream.open),
        )
        headers = {**self.rival.headers, "content-length": len(body), "host": "127.0.0.1"}
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        _, writer = await asyncio.open_connection("127.0.0.1", self.rival.port)
        writer.write(f"POST {self.rival.path} HTTP/1.1\r\n{head}\r\n".encode() + body)
        while not (opened := self.upstream.open - before):
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.1)
        (connection,), began = opened, time.perf_counter()
        writer.close()
        closed, _ = await asyncio.wait([connection.closed], timeout=patience)
        connection.transport.abort()
        return (time.perf_counter() - began) * 1000 if closed else None

    async def crowd(self, count=2000):
        """Holds `count` streams open at once; then the upstream resets every fifth."""
        upstream, before = self.upstream, self.rival.megabytes()
        upstream.released.clear()
        modes = itertools.cycle(["cut", *["hold"] * 4])
        tasks = [
            asyncio.create_task(self.streamed(next(modes), 60, 2000, number / 1000))
            for number in range(count)
        ]
        deadline = time.monotonic() + 30
        while upstream.held() < count and time.monotonic() < deadline:
            await asyncio.sleep(0.1)
        await asyncio.sleep(4)
        held, grown = upstream.held(), self.rival.megabytes() - before
        upstream.released.set()
        got = Counter(await asyncio.gather(*tasks))
        upstream.hang_up()
        return held, grown * 1000 / count, got

    async def soak(self, seconds):
        """A light load of every kind of call. Returns their number and ten readings of memory."""
        end, numbers, readings = time.monotonic() + seconds, itertools.count(), []
        self.upstream.released.set()

        async def one_client():
            while time.monotonic() < end:
                # Labels that never repeat would fill any table that has no bound.
                await self.buffered(**{"lastword-label": f"label-{next(numbers)}"})
                for mode in ("stream", "cut"):
                    assert await self.streamed(mode, 20, 10) == "whole"
                reply = await self._post("stall", 3, 1)
                reply.close()
                await asyncio.sleep(0.1)

        clients = asyncio.gather(*(one_client() for _ in range(8)))
        for _ in range(10):
            await asyncio.sleep(seconds / 10)
            readings.append(self.rival.megabytes())
        await clients
        return 4 * next(numbers), readings
