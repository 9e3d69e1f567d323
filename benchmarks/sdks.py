"""The CPU that the guard, `watch` and `unwrap` add under every SDK, over a loopback socket.

Arguments choose routes and shapes: python -m benchmarks.sdks ollama bedrock "1 token"
"""

import asyncio
import inspect
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

import lastword
from benchmarks import streams
from benchmarks.replay import replaying
from benchmarks.timing import added, allowed_to_add, table
from tests.support import sdks

ROUTES = [*sdks.DIALECT_ROUTES, "mistral", "boto-invoke"]
WHOLE_CALLS = ("gemini", "ollama", "mistral")  # One event holds a call, so there is no long stream.
CHUNKS = 5000
_MANY_SHORT_ROUNDS = {"rounds": 41, "least": 0.03, "fewest_runs": 12}


class Shape(NamedTuple):
    tokens: int
    stream: bool = False
    cjk: bool = False
    as_call: bool = False
    prompt_size: int = 1000
    asynchronous: bool = False
    delivery: str = "text"
    check: Callable | None = None
    """Applied to what the bare SDK returns, in place of a guard."""


STREAMS = {
    "text": Shape(CHUNKS, stream=True),
    "CJK": Shape(CHUNKS, stream=True, cjk=True),
    "async text": Shape(CHUNKS, stream=True, asynchronous=True),
    "held text": Shape(CHUNKS, stream=True, delivery="buffered"),
    "held call": Shape(CHUNKS, stream=True, as_call=True),
    "watch": Shape(CHUNKS, stream=True, check=lastword.watch),
}
CALLS = {
    "1 token": Shape(1),
    "250 tokens": Shape(250),
    "async": Shape(250, asynchronous=True),
    "call": Shape(50, as_call=True),
    "1 MB call": Shape(250_000, as_call=True),
    "5 MB prompt": Shape(250, prompt_size=5_000_000),
    "unwrap": Shape(250, check=lastword.unwrap),
}


def _script(shape, fake):
    text = "".join(f"{word:4.4}" for word in streams.tokens(shape.tokens))
    if shape.cjk:
        text = "".join(streams.tokens(4 * shape.tokens, cjk=True))
    if shape.as_call:
        fake.tool_call(sdks.TOOL, path="notes.txt", content=text)
    else:
        fake.answer(text)


def _call(route, client, ask, check=None):
    result = sdks.ROUTES[route].send(client, ask, False)
    result = check(result) if check else result
    assert sum(1 for _ in result) >= CHUNKS if ask.stream else result


async def _call_async(route, client, ask):
    result = sdks.ROUTES[route].send(client, ask, True)
    result = await result if inspect.isawaitable(result) else result
    assert sum([1 async for _ in result]) >= CHUNKS if ask.stream else result


def _cell(route, shape, url, loop):
    way = sdks.ROUTES[route]
    if (shape.as_call and not way.has_tools) or (shape.asynchronous and not way.has_async):
        return ""
    if shape.as_call and shape.stream and route in WHOLE_CALLS:
        return ""
    prompt = streams.prompt(shape.prompt_size)
    # The anthropic SDK refuses a large cap for a buffered call that has no timeout of its own.
    extra = {"timeout": 600} if route == "anthropic" else {}
    ask = sdks.Ask(prompt, cap=2 * shape.tokens + 999, stream=shape.stream, tools=shape.as_call)
    ask.extra = extra if ask.cap > 20_000 else {}
    clients = [
        sdks.make_client(route, url, guard=guard, asynchronous=shape.asynchronous)
        for guard in (False, lastword.Policy(delivery=shape.delivery))
    ]
    jobs = [partial(_call, route, client, ask) for client in clients]
    if shape.check:
        jobs[1] = partial(_call, route, clients[0], ask, shape.check)
    if shape.asynchronous:
        jobs = [
            lambda client=client: loop.run_until_complete(_call_async(route, client, ask))
            for client in clients
        ]
    bare, share = added(*jobs, rounds=9) if shape.stream else added(*jobs, **_MANY_SHORT_ROUNDS)
    for client in clients:
        loop.run_until_complete(sdks.aclose(client)) if shape.asynchronous else sdks.close(client)
    size = shape.prompt_size + 4 * shape.tokens
    allowed = 0.2 if shape.stream else allowed_to_add(bare, size) / bare
    micros = f"{bare / shape.tokens * 1e6:.1f}" if shape.stream else f"{bare * 1e6:,.0f}"
    return f"{share:+.0%} of {micros}" + " (over)" * (share > allowed and not shape.check)


def _table(title, routes, shapes):
    loop = asyncio.new_event_loop()
    with ExitStack() as stack:
        urls = [stack.enter_context(replaying(partial(_script, s))) for s in shapes.values()]
        served = list(zip(shapes.values(), urls, strict=True))
        rows = ([route, *(_cell(route, *each, loop) for each in served)] for route in routes)
        table(title, ["Route", *shapes], rows)
    loop.close()


def main(names):
    routes = [name for name in names if name in sdks.ROUTES] or ROUTES
    chosen = set(names) - set(routes)
    for title, shapes in (("streamed token", STREAMS), ("buffered call", CALLS)):
        if shapes := {k: shape for k, shape in shapes.items() if not chosen or k in chosen}:
            _table(f"Added to the SDK's µs for a {title}", routes, shapes)


if __name__ == "__main__":
    main(sys.argv[1:])
