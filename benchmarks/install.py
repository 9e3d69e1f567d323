"""What `install` costs: at start-up, on traffic that generates nothing, and on a generation."""

import json
import subprocess
import sys
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

import aiohttp
import botocore.endpoint
import httpx2
import requests
from botocore.awsrequest import AWSRequest

import lastword
from benchmarks import streams
from benchmarks.library import api_of, ask, sdk_over
from benchmarks.timing import best_of, table
from lastword.drivers.blocking import finish

URL = "http://127.0.0.1/api/orders/17"
ORDER = {"customer": "Ann", "lines": [{"item": number, "count": 2} for number in range(40)]}
START_UP = """
import time
start = time.process_time()
import lastword
imported = time.process_time()
lastword.install()
print(imported - start, time.process_time() - imported)
"""


async def _nothing(*arguments, **options):
    pass


def _senders(method):
    """Each library's guarded method, to be replaced by nothing, and a call of it."""
    fields = ORDER if method == "POST" else None
    body = json.dumps(fields).encode() if fields else None
    endpoint = botocore.endpoint.Endpoint("http://127.0.0.1", "s3", None)
    session = SimpleNamespace(_base_url=None)
    return {
        "httpx2": (httpx2.Client, "send", None, httpx2.Request(method, URL, content=body)),
        "requests": (
            requests.Session,
            "send",
            None,
            requests.Request(method, URL, data=body).prepare(),
        ),
        "aiohttp": (aiohttp.ClientSession, "_request", session, method, URL),
        "botocore": (
            type(endpoint),
            "_send",
            endpoint,
            AWSRequest(method, URL, data=body).prepare(),
        ),
    }, fields


def _added_to_other_traffic(library, method):
    senders, fields = _senders(method)
    owner, name, *arguments = senders[library]
    with patch.object(owner, name, _nothing if library == "aiohttp" else lambda *_: None):
        bare = getattr(owner, name)
        lastword.install()
        jobs = {"bare": bare, "installed": getattr(owner, name)}
        for job, send in jobs.items():
            awaited = lambda send=send: finish(send(*arguments, json=fields))  # noqa: E731
            jobs[job] = awaited if library == "aiohttp" else partial(send, *arguments)
        cpu = best_of(jobs, least=0.02)
        lastword.uninstall()
    return f"{(cpu['installed'] - cpu['bare']) * 1e6:.1f}"


def _generation():
    client = sdk_over("openai", streams.openai_body(streams.tokens(500)), stream=False)
    guarded = lastword.guard(client)

    def installed():
        lastword.install()
        for _ in range(50):
            api_of(client).create(**ask())
        lastword.uninstall()

    def fifty(each):
        for _ in range(50):
            api_of(each).create(**ask())

    jobs = {"bare": partial(fifty, client), "guard": partial(fifty, guarded), "install": installed}
    return [[name, f"{cpu / 50 * 1e6:.0f}"] for name, cpu in best_of(jobs, rounds=15).items()]


def main():
    runs = [subprocess.check_output([sys.executable, "-c", START_UP]).split() for _ in range(5)]
    times = [f"{min(map(float, each)) * 1000:.1f}" for each in zip(*runs, strict=True)]
    table("CPU at start-up, ms", ["import lastword", "lastword.install()"], [times])
    rows = (
        [library, *(_added_to_other_traffic(library, method) for method in ("GET", "POST"))]
        for library in ("httpx2", "requests", "aiohttp", "botocore")
    )
    table("Added to a request that generates nothing, µs", ["Library", "GET", "POST, 1 KB"], rows)
    table("A buffered call through openai", ["Client", "µs"], _generation())


if __name__ == "__main__":
    main()
