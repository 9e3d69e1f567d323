"""The seven official SDKs, and two that are made by the same generator as OpenAI's."""

import anthropic
import boto3
import cohere
import groq
import ollama
import openai
import together
from cases import CLAUDE, NOVA, URL, V1, both_ways, chat_cases, report, streams_both_ways, turns
from google import genai
from mistralai.client import Mistral


def asking(method, model="m", **more):
    return lambda question: method(model=model, messages=turns(question), **more)


def like_openai(name, *clients):
    return chat_cases(name, *(client.chat.completions.create for client in clients))


def anthropic_cases():
    creates = anthropic.Anthropic().messages.create, anthropic.AsyncAnthropic().messages.create
    calls = [asking(create, CLAUDE, max_tokens=999) for create in creates]
    streams = [asking(create, CLAUDE, max_tokens=999, stream=True) for create in creates]
    return both_ways("anthropic", *calls, lambda reply: reply.content[0].text) | streams_both_ways(
        "anthropic",
        *streams,
        lambda event: event.type == "content_block_delta" and event.delta.text,
    )


def gemini_cases(client):
    def calls(method):
        methods = (getattr(models, method) for models in (client.models, client.aio.models))
        return [lambda text, ask=ask: ask(model="m", contents=text) for ask in methods]

    return both_ways("gemini", *calls("generate_content"), lambda r: r.text) | streams_both_ways(
        "gemini", *calls("generate_content_stream"), lambda chunk: chunk.text
    )


def bedrock_cases():
    client = boto3.client("bedrock-runtime")

    def ask(method, question):
        return method(modelId=NOVA, messages=turns([{"text": question}]))

    return {
        "bedrock": lambda q: ask(client.converse, q)["output"]["message"]["content"][0]["text"],
        "bedrock_stream": lambda q: [
            event["contentBlockDelta"]["delta"]["text"]
            for event in ask(client.converse_stream, q)["stream"]
            if "contentBlockDelta" in event
        ],
    }


def cohere_cases():
    clients = cohere.ClientV2(base_url=URL), cohere.AsyncClientV2(base_url=URL)
    return both_ways(
        "cohere", *(asking(c.chat) for c in clients), lambda reply: reply.message.content[0].text
    ) | streams_both_ways(
        "cohere",
        *(asking(client.chat_stream) for client in clients),
        lambda event: event.type == "content-delta" and event.delta.message.content.text,
    )


def mistral_cases(client):
    chat = client.chat
    return both_ways(
        "mistral",
        *map(asking, (chat.complete, chat.complete_async)),
        lambda reply: reply.choices[0].message.content,
    ) | streams_both_ways(
        "mistral",
        *map(asking, (chat.stream, chat.stream_async)),
        lambda event: event.data.choices[0].delta.content,
    )


def ollama_cases():
    chats = ollama.Client().chat, ollama.AsyncClient().chat
    return both_ways(
        "ollama", *map(asking, chats), lambda r: r.message.content
    ) | streams_both_ways(
        "ollama", *(asking(chat, stream=True) for chat in chats), lambda r: r.message.content
    )


gemini, mistral = genai.Client(), Mistral(api_key="fake", server_url=URL)
report(
    **like_openai("openai", openai.OpenAI(), openai.AsyncOpenAI()),
    **anthropic_cases(),
    **gemini_cases(gemini),
    **bedrock_cases(),
    **cohere_cases(),
    **mistral_cases(mistral),
    **ollama_cases(),
    **like_openai("groq", *(c(base_url=URL, api_key="fake") for c in (groq.Groq, groq.AsyncGroq))),
    **like_openai(
        "together",
        *(c(base_url=V1, api_key="fake") for c in (together.Together, together.AsyncTogether)),
    ),
)
