"""A WebSocket, such as a realtime API's, passed through message by message."""

import asyncio

import aiohttp
from aiohttp import WSCloseCode, WSMsgType, web

from lastword.gateway.failures import UPSTREAM_ERRORS, GatewayError
from lastword.gateway.headers import Headers
from lastword.gateway.relay import Relay

Socket = web.WebSocketResponse | aiohttp.ClientWebSocketResponse


async def tunnel(relay: Relay, headers: Headers, largest_message: int) -> None:
    upstream, timeouts = relay.target.upstream, relay.host.timeouts
    if not web.WebSocketResponse().can_prepare(relay.request):
        raise GatewayError(400, "bad_header", "the WebSocket handshake is not valid.")
    offered = ",".join(headers.popall("sec-websocket-protocol", ()))
    for name in ("key", "version", "extensions"):
        headers.popall(f"sec-websocket-{name}", None)
    try:
        async with asyncio.timeout(timeouts.silence):
            far = await relay.host.session.ws_connect(
                relay.target.url,
                headers=headers,
                protocols=[name.strip() for name in offered.split(",") if name.strip()],
                max_msg_size=largest_message,
                ssl=upstream.tls,
                proxy=upstream.proxy,
            )
    except aiohttp.WSServerHandshakeError as error:
        message = f"{upstream.origin} answered the WebSocket handshake with HTTP {error.status}."
        status = error.status if error.status >= 400 else 502
        raise GatewayError(status, "upstream_refused", message) from None
    except UPSTREAM_ERRORS as error:
        raise relay.no_answer(error) from None
    async with far:
        relay.reply = near = web.WebSocketResponse(
            protocols=[far.protocol] if far.protocol else [],
            max_msg_size=largest_message,
            compress=False,
        )
        await near.prepare(relay.request)
        await asyncio.gather(_carry(near, far), _carry(far, near))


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
