"""A streaming chat page that carries on across a dropped connection, and marks what it cannot mend.

    pip install . openai aiohttp
    python examples/chat.py 8000

With neither OPENAI_API_KEY nor OPENAI_BASE_URL set, a fake provider answers: it drops the
connection in its first answer, and filters the second. MODEL names the model.
"""

import json
import os
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from pathlib import Path

import openai
from aiohttp import web

import lastword

MODEL = os.environ.get("MODEL", "gpt-4.1-mini")
CLIENT = web.AppKey("client", openai.AsyncOpenAI)


async def answer(client: openai.AsyncOpenAI, messages: list) -> AsyncIterator[dict]:
    """Pieces of text, and then one event that says how the answer ended."""
    try:
        stream = await client.chat.completions.create(model=MODEL, messages=messages, stream=True)
        async with stream:
            # If the provider's connection drops, the guard goes on in this same stream.
            async for chunk in stream:
                for choice in chunk.choices:
                    if text := choice.delta.content or choice.delta.refusal:
                        yield {"text": text}
    except lastword.IncompleteResponse as error:
        yield {"end": error.ending.finish}
    except openai.APIError:
        yield {"end": "error"}
    else:
        yield {"end": "whole"}


async def chat(request: web.Request) -> web.StreamResponse:
    # Another site's page cannot send this content type, and so cannot spend your key.
    if request.content_type != "application/json":
        raise web.HTTPUnsupportedMediaType
    try:
        messages = await request.json()
    except ValueError:
        raise web.HTTPBadRequest(text="The body must be a JSON list of messages.") from None
    response = web.StreamResponse(headers={"content-type": "application/x-ndjson"})
    await response.prepare(request)
    with suppress(ConnectionError):  # The reader has left. Closing the stream stops the model.
        async with aclosing(answer(request.app[CLIENT], messages)) as events:
            async for event in events:
                await response.write(json.dumps(event).encode() + b"\n")
    return response


async def page(request: web.Request) -> web.FileResponse:
    return web.FileResponse(Path(__file__).with_name("chat.html"))


def use_fake_provider() -> None:
    from lastword.testing import FakeProvider

    fake = FakeProvider(delay=0.01)
    fake.answer().reset(at=60)
    fake.answer().filter(at=40)
    fake.answer()
    os.environ.update(fake.environment())


if __name__ == "__main__":
    if not {"OPENAI_API_KEY", "OPENAI_BASE_URL"} & os.environ.keys():
        use_fake_provider()
    app = web.Application()
    app[CLIENT] = lastword.guard(openai.AsyncOpenAI(), label="chat", idle_timeout=30)
    app.add_routes([web.get("/", page), web.post("/chat", chat)])
    listener = socket.create_server(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8000))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/", flush=True)
    web.run_app(app, sock=listener, print=None)
