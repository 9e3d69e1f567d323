"""The fake provider on its socket."""

import gc
import random
import socket
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

import lastword
from lastword.testing import FAULT_HEADER, TEXT, FakeProvider
from tests.testing.raw import USER, WIRES, post

CHAT = {"model": "m", "messages": [USER]}
PATH = "/v1/chat/completions"


@pytest.fixture
def client(fake):
    with httpx2.Client(base_url=fake.url) as client:
        yield client


def exchange(fake, request):
    with socket.create_connection(("127.0.0.1", httpx2.URL(fake.url).port), timeout=5) as raw:
        raw.sendall(request)
        return raw.makefile("rb").read()


def test_one_connection_serves_many_requests_and_each_is_recorded(fake, client):
    for stream in (False, True, False):
        client.post(PATH + "?v=1", json=CHAT | {"stream": stream}, headers={"X-Mine": "yes"})
    assert (fake.connections, fake.open_connections, fake.wait_idle()) == (1, 1, True)
    last = fake.requests[-1]
    assert (last.path, last.query, last.headers["x-mine"]) == (PATH, "v=1", "yes")
    assert (last.json["messages"], fake.output_tokens) == ([USER], 3 * -(-len(TEXT) // 4))
    assert "Tell me" not in repr(last)


def test_a_stalled_response_is_open_until_its_client_leaves(fake, client):
    fake.answer().stall(at=1)
    with client.stream("POST", PATH, json=CHAT | {"stream": True}):
        assert (fake.wait_idle(0.05), fake.open_responses) == (False, 1)
    assert fake.wait_idle(connections=True)


@pytest.mark.filterwarnings("error")
def test_closing_ends_a_stall_and_leaves_no_thread_or_socket():
    with warnings.catch_warnings(action="ignore"):
        gc.collect()  # What other tests left.
    before = set(threading.enumerate())
    with httpx2.Client() as client, FakeProvider() as fake:
        fake.answer().stall(at=1)
        with client.stream("POST", fake.url + PATH, json=CHAT | {"stream": True}) as reply:
            fake.close()
            with pytest.raises(httpx2.RemoteProtocolError):
                reply.read()
    gc.collect()
    assert (set(threading.enumerate()) - before, fake.open_connections) == (set(), 0)


def test_calls_at_once_each_get_their_own_fault_and_repair(fake, client):
    guarded = lastword.guard(client)

    def ask(number):
        body = {"model": "close-at-40", "messages": [{"role": "user", "content": f"No. {number}"}]}
        return lastword.unwrap(guarded.post(PATH, json=body | {"stream": True}))

    with ThreadPoolExecutor(12) as pool:
        assert set(pool.map(ask, range(24))) == {TEXT}
    assert sum(request.fault == "close" for request in fake.requests) == 24


def test_a_named_fault_comes_again_once_the_answer_was_whole(fake):
    for _ in range(4):
        post(fake, headers={FAULT_HEADER: "cut-at-3-times-2"})
    assert [request.fault for request in fake.requests] == ["cut", "cut", None, "cut"]
    assert fake.requests[0].output_tokens == 3
    reply = post(fake, headers={FAULT_HEADER: "nonsense"})
    assert (reply.status_code, "no fault 'nonsense'" in reply.text) == (400, True)


@pytest.mark.parametrize("header", ["x-lastword-pace", "x-lastword-stall"])
@pytest.mark.parametrize("stream", [False, True])
def test_a_request_can_slow_its_answer(fake, header, stream):
    started = time.monotonic()
    reply = post(fake, cap=2, stream=stream, headers={header: "0.05"})
    assert time.monotonic() - started >= 0.05
    assert (lastword.diagnose(reply).text, reply.headers["x-lastword-mock"]) == (TEXT[:8], "1")
    assert post(fake, headers={header: "soon"}).status_code == 400


def test_a_chunked_request_and_an_old_client(fake, client):
    body = httpx2.Request("POST", PATH, json=CHAT | {"stream": True}).read()
    assert lastword.unwrap(client.post(PATH, content=iter([body[:9], body[9:]]))) == TEXT
    head = b"POST /chat/completions HTTP/1.0\r\nContent-Length: %d\r\n\r\n" % len(body)
    assert lastword.unwrap(exchange(fake, head + body).partition(b"\r\n\r\n")[2]) == TEXT


@pytest.mark.parametrize(("length", "status"), [(b"-1", 400), (b"x", 400), (b"9" * 12, 413)])
def test_a_bad_length_is_refused_unread(fake, length, status):
    reply = exchange(fake, b"POST /v1/messages HTTP/1.1\r\nContent-Length: %b\r\n\r\n" % length)
    assert reply.startswith(b"HTTP/1.1 %d" % status)


def test_what_is_no_generation(client):
    assert "reset" in [model["id"] for model in client.get("/v1/models").json()["data"]]
    assert client.post("/v1/embeddings", json={"input": "a"}).status_code == 404
    for body in (b"", b"<html>", b"[]", b"{}", b"[" * 100_000):
        assert client.post(PATH, content=body).status_code == 400
    assert client.post(PATH, json=CHAT | {"n": 10**6}).status_code == 400


@pytest.mark.parametrize("wire", WIRES)
def test_fields_of_any_type_never_crash_it(fake, wire):
    choose = random.Random(wire)
    names = [*WIRES[wire][2](1), "model", "tools", "tool_choice", "toolConfig", "stop", "format"]
    names += ["response_format", "previous_response_id", "chat_history", "tool_results"]
    keys = ["role", "content", "type", "parts", "text", "function", "name", "tool_calls", "id"]

    def junk(depth):
        leaves = [None, -1, 0, 2.5, True, "", "assistant", "tool", "function_call"]
        if depth == 0 or choose.random() < 0.2:
            return choose.choice(leaves)
        if choose.random() < 0.4:
            return [junk(depth - 1) for _ in range(2)]
        return {key: junk(depth - 1) for key in choose.sample(keys, 5)}

    for _ in range(150):
        fields = {name: junk(3) for name in choose.sample(names, 2)}
        reply = post(fake, wire, stream=choose.random() < 0.3, cap=3, **fields)
        assert reply.status_code in (200, 400), fields


def test_it_remembers_only_so_much(fake):
    fake.keep = 2
    for _ in range(9):
        post(fake, "openai-responses")
    assert (len(fake.requests), len(fake.conversations)) == (2, 2)


def test_the_package_alone_loads_none_of_this_and_this_needs_no_extra():
    code = (
        "import sys, lastword\n"
        "assert not [name for name in sys.modules if 'compose' in name or 'testing' in name]\n"
        "import lastword.testing\n"
        "assert not {'aiohttp', 'openai', 'pytest', 'httpx'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
