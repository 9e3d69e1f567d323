"""Proxies that judge nothing, one for each pair of HTTP libraries: what the libraries alone cost.

python bare.py SERVER CLIENT PORT UPSTREAM
"""

import asyncio
import os
import sys
from contextlib import asynccontextmanager

import uvloop

PATH = "/v1/chat/completions"
_OF_THE_CONNECTION = {"host", "connection", "transfer-encoding", "content-length"}


def _kept(pairs):
    return [(name, value) for name, value in pairs if name.lower() not in _OF_THE_CONNECTION]


def _text(pairs):
    return [(name.decode(), value.decode()) for name, value in pairs]


# A client is a function that posts a body, and gives the response's headers and its pieces.


def aiohttp_client(upstream):
    import aiohttp
    import yarl

    url, connector = yarl.URL(upstream + PATH), aiohttp.TCPConnector(limit=0)
    session = aiohttp.ClientSession(
        connector=connector, cookie_jar=aiohttp.DummyCookieJar(), timeout=aiohttp.ClientTimeout()
    )

    @asynccontextmanager
    async def post(headers, body):
        async with session.post(url, headers=headers, data=body) as reply:
            yield reply.headers.items(), reply.content.iter_any()

    return post


def pyreqwest_client(upstream):
    from pyreqwest.client import ClientBuilder

    client = ClientBuilder().no_proxy().build()

    async def pieces(reader):
        while (piece := await reader.read_chunk()) is not None:
            yield bytes(piece)

    @asynccontextmanager
    async def post(headers, body):
        request = client.post(upstream + PATH).headers(headers).body_bytes(body)
        async with request.streamed_read_buffer_limit(0).build_streamed() as reply:
            yield reply.headers.items(), pieces(reply.body_reader)

    return post


def httpunk_client(upstream):
    from httpunk import Backend
    from httpunk.util import connect, pool

    idle = pool.Cache(lambda _: connect(upstream, backend=Backend.asyncio), backend=Backend.asyncio)

    @asynccontextmanager
    async def post(headers, body):
        async with idle.checkout() as connection:
            headers = [("host", "upstream"), *headers]
            reply = await connection.request("POST", PATH, headers=headers, body=body)
            yield _text(reply.headers.raw_items()), reply.aiter_bytes()

    return post


def _is_stream(body):
    return b'"stream": true' in body[:100]


async def _whole(pieces):
    return b"".join([piece async for piece in pieces])


async def aiohttp_server(port, post):
    from aiohttp import web

    async def handle(request):
        body = await request.content.read()
        async with post(_kept(request.headers.items()), body) as (headers, pieces):
            if not _is_stream(body):
                return web.Response(headers=_kept(headers), body=await _whole(pieces))
            reply = web.StreamResponse(headers=_kept(headers))
            await reply.prepare(request)
            async for piece in pieces:
                await reply.write(piece)
            return reply

    server = web.Server(handle, access_log=None, handler_cancellation=True)
    await (
        await asyncio.get_running_loop().create_server(server, "127.0.0.1", port)
    ).serve_forever()


async def uvicorn_server(port, post):
    import uvicorn

    async def app(scope, receive, send):
        body, message = b"", {"more_body": True}
        while message.get("more_body"):
            body += (message := await receive())["body"]
        async with post(_kept(_text(scope["headers"])), body) as (headers, pieces):
            headers = [(name.encode(), value.encode()) for name, value in _kept(headers)]
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            if not _is_stream(body):
                return await send({"type": "http.response.body", "body": await _whole(pieces)})
            async for piece in pieces:
                await send({"type": "http.response.body", "body": piece, "more_body": True})
            await send({"type": "http.response.body"})

    config = uvicorn.Config(app, port=port, log_level="error", lifespan="off", proxy_headers=False)
    await uvicorn.Server(config).serve()


async def granian_server(port, post):
    from granian.server.embed.asyncio import Server

    async def app(scope, protocol):
        body = await protocol.read()
        async with post(_kept(scope.headers.items()), body) as (headers, pieces):
            if not _is_stream(body):
                return protocol.write_bytes(200, _kept(headers), await _whole(pieces))
            reply = protocol.writer(200, _kept(headers))
            async for piece in pieces:
                await reply.write_bytes(piece)

    await Server(app, port=port, interface="rsgi", log_enabled=False).serve()


async def httpunk_server(port, post):
    import httpunk.asyncio

    class Protocol(httpunk.asyncio.H1ServerProtocol):
        async def handle(self, request):
            body = await request.read()
            async with post(_kept(_text(request.headers.raw_items())), body) as (headers, pieces):
                if not _is_stream(body):
                    return await request.respond(
                        200, headers=_kept(headers), body=await _whole(pieces)
                    )
                reply = await request.send_response(200, headers=_kept(headers))
                async for piece in pieces:
                    await reply.send_data(piece)
                await reply.send_data(b"", end_stream=True)

    loop = asyncio.get_running_loop()
    await (await loop.create_server(Protocol, "127.0.0.1", port)).serve_forever()


async def main(server, client, port, upstream):
    await globals()[f"{server}_server"](int(port), globals()[f"{client}_client"](upstream))


if __name__ == "__main__":
    os.environ["TOKIO_WORKER_THREADS"] = "1"
    uvloop.run(main(*sys.argv[1:]))
