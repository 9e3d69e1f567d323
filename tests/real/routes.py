"""Each API of the local servers, asked for a greedy answer through its official SDK."""

from collections.abc import Callable
from typing import NamedTuple

import anthropic
import ollama
import openai


class Route(NamedTuple):
    client: Callable
    """From the server's URL."""
    ask: Callable
    """From a client, a model, messages, a cap and whether to stream, to the answer's text."""


def openai_client(url):
    return openai.OpenAI(base_url=f"{url}/v1", api_key="none")


def ask_chat(client, model, messages, cap, stream):
    reply = client.chat.completions.create(
        model=model, messages=messages, max_tokens=cap, temperature=0, stream=stream
    )
    if not stream:
        return reply.choices[0].message.content
    return "".join(choice.delta.content or "" for chunk in reply for choice in chunk.choices)


def ask_responses(client, model, messages, cap, stream):
    reply = client.responses.create(
        model=model, input=messages, max_output_tokens=cap, temperature=0, stream=stream
    )
    if not stream:
        return reply.output_text
    events = list(reply)
    text = "".join(event.delta for event in events if event.type == "response.output_text.delta")
    assert events[-1].response.output_text == text
    return text


def ask_messages(client, model, messages, cap, stream):
    request = {"model": model, "messages": messages, "max_tokens": cap}
    request["extra_body"] = {"temperature": 0}
    if stream:
        with client.messages.stream(**request) as events:
            message = events.get_final_message()
    else:
        message = client.messages.create(**request)
    return "".join(block.text for block in message.content)


def ask_ollama(client, model, messages, cap, stream):
    options = {"num_predict": cap, "temperature": 0}
    reply = client.chat(model, messages, options=options, stream=stream)
    return "".join(part.message.content for part in (reply if stream else [reply]))


ROUTES = {
    "chat": Route(openai_client, ask_chat),
    "responses": Route(openai_client, ask_responses),
    "messages": Route(lambda url: anthropic.Anthropic(base_url=url, api_key="none"), ask_messages),
    "native": Route(ollama.Client, ask_ollama),
}
