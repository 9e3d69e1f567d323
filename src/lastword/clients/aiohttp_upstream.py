"""An aiohttp session as the upstream of a call. google-genai sends through one where it can."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from lastword.clients.exchange import Exchange, Head
from lastword.clients.http_responses import streamed_response
from lastword.clients.pump import pump_async
from lastword.dialects import request_for
from lastword.dialects.request import Route
from lastword.ending import Cause
from lastword.policy import Policy
from lastword.repair.steps import OF_THE_OLD_BODY


class GuardedSession(NamedTuple):
    """What that SDK uses of a session. It also takes a stream as a response of httpx, `lib`."""

    session: aiohttp.ClientSession
    lib: Any
    policy: Policy
    sdk: str

    async def request(
        self, method: str, url: str, *, headers: Any = None, data: Any = None, **options: Any
    ) -> Any:
        send = partial(self.session.request, method, url, **options)
        place, named = URL(url), CIMultiDict(headers or {})
        route = Route(f"{place.scheme}://{place.host_port_subcomponent}", place.path, named)
        body = data.encode() if isinstance(data, str) else data
        is_json_post = method.upper() == "POST" and isinstance(body, bytes)
        if not (is_json_post and (found := request_for(route, body))):
            return await send(headers=headers, data=data)
        exchange = Exchange(*found, self.policy, (self.sdk,))
        upstream = _Upstream(send, named, data)
        chunks = pump_async(exchange, upstream)
        await anext(chunks)
        response = upstream.response
        if exchange.call.streaming:
            return streamed_response(
                self.lib, exchange, upstream, chunks, response.status, headers=response.raw_headers
            )
        await anext(chunks, None)
        assert exchange.done
        if not exchange.done.unread:
            response._body = exchange.done.out
        if exchange.done.outcome == "marked":
            response.status = 200  # The head may be that of a failed repair.
        return response


class _Upstream:
    response: Any = None

    def __init__(
        self, send: Callable[..., Awaitable[Any]], headers: CIMultiDict[str], data: Any
    ) -> None:
        self._send = send
        self._headers = headers
        self._data = data

    def cause_of(self, error: Exception) -> Cause | None:
        if isinstance(error, TimeoutError):
            return Cause.STALLED
        return Cause.CONNECTION_LOST if isinstance(error, aiohttp.ClientError | OSError) else None

    async def send(self, body: bytes | None, patience: float | None) -> Head:
        if body is not None:
            for name in OF_THE_OLD_BODY:
                self._headers.popall(name, None)
        sending = self._send(headers=self._headers, data=body or self._data)
        self.response = await (sending if patience is None else asyncio.wait_for(sending, patience))
        return self.response.status, self.response.headers

    def chunks(self) -> AsyncIterator[bytes]:
        chunks: AsyncIterator[bytes] = self.response.content.iter_any()
        return chunks

    async def close(self) -> None:
        if self.response is not None:
            self.response.close()
