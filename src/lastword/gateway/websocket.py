"""A WebSocket, such as a realtime API's, passed through message by message."""

import asyncio
from collections.abc import Awaitable

import aiohttp
from aiohttp import WSCloseCode, WSMsgType, web
from yarl import URL

from lastword.gateway.client import ClientSide
from lastword.gateway.config import Config
from lastword.gateway.failures import UPSTREAM_ERRORS, GatewayError, unanswered
from lastword.gateway.upstream import ADDED_BY_AIOHTTP, UpstreamSide, on_first_replica

Socket = web.WebSocketResponse | aiohttp.ClientWebSocketResponse


async def tunnel(client: ClientSide, side: UpstreamSide, config: Config) -> None:
    if not web.WebSocketResponse().can_prepare(client.request):
        raise GatewayError(400, "bad_header", "the WebSocket handshake is not valid.")
    session = aiohttp.ClientSession(
        connector=side.session.connector,
        connector_owner=False,
        timeout=side.destination.upstream.timeout,
        skip_auto_headers=ADDED_BY_AIOHTTP,
        middlewares=(_no_redirects,),
    )
    async with session, await _connect(session, side, config) as far:
        near = web.WebSocketResponse(
            protocols=[far.protocol] if far.protocol else [],
            max_msg_size=config.limits.event,
            compress=False,
        )
        await client.begin(near)
        await asyncio.gather(_carry(near, far), _carry(far, near))


async def _connect(
    session: aiohttp.ClientSession, side: UpstreamSide, config: Config
) -> aiohttp.ClientWebSocketResponse:
    upstream, urls, _ = side.destination
    offered = ",".join(side.headers.popall("sec-websocket-protocol", ()))
    for name in ("key", "version", "extensions"):
        side.headers.popall(f"sec-websocket-{name}", None)

    def connect(url: str) -> Awaitable[aiohttp.ClientWebSocketResponse]:
        return session.ws_connect(
            URL(url, encoded=True),
            headers=side.headers,
            protocols=[name.strip() for name in offered.split(",") if name.strip()],
            max_msg_size=config.limits.event,
            ssl=upstream.tls_for(url),
            proxy=upstream.proxy,
        )

    try:
        return await asyncio.wait_for(on_first_replica(urls, connect), config.timeouts.silence)
    except aiohttp.WSServerHandshakeError as error:
        message = f"{upstream.origin} answered the WebSocket handshake with HTTP {error.status}."
        status = error.status if error.status >= 400 else 502
        raise GatewayError(status, "upstream_refused", message) from None
    except UPSTREAM_ERRORS as error:
        raise unanswered(upstream.origin, error) from None


async def _no_redirects(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """aiohttp has no other way to keep a WebSocket handshake from following a redirect."""
    response = await send(request)
    if 300 <= response.status < 400:
        response.close()
        raise aiohttp.WSServerHandshakeError(response.request_info, (), status=response.status)
    return response


async def _carry(source: Socket, sink: Socket) -> None:
    try:
        while (message := await source.receive()).type in (WSMsgType.TEXT, WSMsgType.BINARY):
            await (sink.send_str if message.type is WSMsgType.TEXT else sink.send_bytes)(
                message.data
            )
    except ConnectionError:
        return  # The sink has gone, and its own reader closes the source.
    if message.type is WSMsgType.CLOSE:
        await sink.close(
            code=message.data or WSCloseCode.OK, message=(message.extra or "").encode()
        )
    elif message.type is not WSMsgType.CLOSING:
        await sink.close(code=WSCloseCode.INTERNAL_ERROR)
