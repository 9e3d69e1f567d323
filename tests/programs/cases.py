"""What the programs in this folder share. None of them knows of lastword."""

import asyncio
import inspect
import json
import os
import sys

URL = os.environ["PROVIDER_URL"]
V1 = URL + "/v1"
CLAUDE = "claude-sonnet-4-5"
NOVA = "us.amazon.nova-pro-v1:0"


def turns(question):
    return [{"role": "user", "content": question}]


def report(**cases):
    """Asks each case two questions, and prints each answer as a line of JSON.

    A case is from a question to the answer's text or to its pieces, and may be async.
    """
    with asyncio.Runner() as runner:
        for name, ask in cases.items():
            for number in (1, 2):
                answer = ask(f"Question {number} for {name}.")
                if inspect.isawaitable(answer) or hasattr(answer, "__aiter__"):
                    answer = runner.run(_awaited(answer))
                # In one write, since a framework's own threads may be printing too.
                sys.stdout.write("\n" + json.dumps([name, "".join(filter(None, answer))]) + "\n")


async def _awaited(answer):
    return await answer if inspect.isawaitable(answer) else [piece async for piece in answer]


def both_ways(name, call, async_call, read):
    """A sync and an async case, for calls that return a reply."""

    async def ask_async(question):
        return read(await async_call(question))

    return {name: lambda question: read(call(question)), f"{name}_async": ask_async}


def streams_both_ways(name, call, async_call, read):
    """The same for calls that return a stream. `read` takes one event."""

    async def ask_async(question):
        stream = async_call(question)
        return [read(e) async for e in (await stream if inspect.isawaitable(stream) else stream)]

    return {
        f"{name}_stream": lambda question: [read(event) for event in call(question)],
        f"{name}_stream_async": ask_async,
    }


def chat_cases(name, create, async_create, **fields):
    """The four cases of a method that is like OpenAI's `chat.completions.create`."""

    def asking(method, **more):
        return lambda question: method(model="m", messages=turns(question), **fields, **more)

    return both_ways(
        name, asking(create), asking(async_create), lambda reply: reply.choices[0].message.content
    ) | streams_both_ways(
        name,
        asking(create, stream=True),
        asking(async_create, stream=True),
        lambda chunk: chunk.choices and chunk.choices[0].delta.content,
    )
