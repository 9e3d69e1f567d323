"""One chat request through each plain HTTP library."""

import asyncio
from typing import NamedTuple

import aiohttp
import httpx
import httpx2
import requests

from tests.support.wire import ask

PATH = "/v1/chat/completions"
LIBRARIES = ["httpx", "httpx2", "async httpx", "async httpx2", "requests", "aiohttp"]


class Reply(NamedTuple):
    status: int
    headers: dict
    body: bytes


def post(library, url, *, path=PATH, fields=None, client=None, **asked):
    """`client` has keywords for the library's client, or for requests, its session's attributes."""
    url, body, settings = url + path, fields or ask(**asked), client or {}
    lib = httpx2 if library.endswith("2") else httpx

    async def awaiting():
        if library == "aiohttp":
            async with aiohttp.ClientSession(**settings) as session:
                async with session.post(url, json=body) as response:
                    return Reply(response.status, response.headers, await response.read())
        async with lib.AsyncClient(**settings) as http:
            return reply_of(await http.post(url, json=body))

    if library.startswith("a"):
        return asyncio.run(awaiting())
    with requests.Session() if library == "requests" else lib.Client(**settings) as http:
        if library == "requests":
            vars(http).update(settings)
        return reply_of(http.post(url, json=body))


def reply_of(response):
    return Reply(response.status_code, response.headers, response.content)
