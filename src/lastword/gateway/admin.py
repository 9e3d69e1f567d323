"""The admin port: health, readiness and metrics."""

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from lastword.gateway.metrics import Metrics
from lastword.gateway.worker import Report

# Often, so that counting never holds up the loop for long and a dying worker takes little with it.
_COLLECT_EVERY = 0.1


@asynccontextmanager
async def serving_admin(
    listener: socket.socket,
    reports: Callable[[], Awaitable[list[Report]]],
    is_draining: Callable[[], bool],
) -> AsyncIterator[None]:
    metrics, one_at_a_time = Metrics(), asyncio.Lock()

    async def collect() -> int:
        """Returns how many workers answered."""
        async with one_at_a_time:
            answers = await reports()
        metrics.add(answers)
        return len(answers)

    async def keep_collecting() -> None:
        while True:
            await asyncio.sleep(_COLLECT_EVERY)
            await collect()

    async def handle(request: web.BaseRequest) -> web.Response:
        match request.path:
            case "/healthz" | "/health":
                return web.Response(text="ok\n")
            case "/readyz" | "/ready":
                if is_draining():
                    return web.Response(status=503, text="draining\n")
                if not await collect():
                    return web.Response(status=503, text="no worker answers\n")
                return web.Response(text="ready\n")
            case "/metrics":
                await collect()
                body = await asyncio.to_thread(generate_latest, metrics.registry)
                return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})
        return web.Response(status=404, text="There are /healthz, /readyz and /metrics.\n")

    runner = web.ServerRunner(web.Server(handle, access_log=None), shutdown_timeout=1)
    await runner.setup()
    await web.SockSite(runner, listener).start()
    collecting = asyncio.create_task(keep_collecting())
    try:
        yield
    finally:
        collecting.cancel()
        await runner.cleanup()
