import json

import aiohttp
import requests
from cases import V1, report, turns

CHAT = f"{V1}/chat/completions"


def body(question, stream):
    return {"model": "m", "messages": turns(question), "stream": stream}


def piece(line):
    return line.startswith(b"data: {") and json.loads(line[6:])["choices"][0]["delta"].get(
        "content"
    )


def with_requests(question):
    return requests.post(CHAT, json=body(question, False)).json()["choices"][0]["message"][
        "content"
    ]


def stream_with_requests(question):
    with requests.post(CHAT, json=body(question, True), stream=True) as response:
        return [piece(line) for line in response.iter_lines()]


async def with_aiohttp(question):
    async with aiohttp.request("POST", CHAT, json=body(question, False)) as response:
        return (await response.json())["choices"][0]["message"]["content"]


async def stream_with_aiohttp(question):
    async with aiohttp.ClientSession() as session:
        async with session.post(CHAT, json=body(question, True)) as response:
            return [piece(line) async for line in response.content]


report(
    requests=with_requests,
    requests_stream=stream_with_requests,
    aiohttp=with_aiohttp,
    aiohttp_stream=stream_with_aiohttp,
)
