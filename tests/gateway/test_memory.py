"""The bounds on what requests can make a worker hold."""

import asyncio
import gzip
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lastword.gateway import admission, bodies
from lastword.gateway.admission import InFlight, Share
from lastword.gateway.config import SizeLimits, load
from lastword.gateway.headers import Headers
from lastword.gateway.routes import Routes
from lastword.gateway.upstream import UpstreamSide
from tests.gateway.raw_upstream import CLOSE, END, piece, stream_head, whole
from tests.gateway.running import running, wait_for
from tests.support import wire

CHAT = "/v1/chat/completions"


@pytest.fixture(scope="module")
def tight(_upstream, tmp_path_factory):
    config = "limits = { in_flight = 4_000_000, values = 1000 }\ntimeouts.keep_alive = 0.2"
    folder = tmp_path_factory.mktemp("tight")
    with running(folder, "--upstream", _upstream.url, config=config) as gateway:
        yield gateway


def test_large_requests_are_refused_by_name_and_leave_room_for_small_ones(tight, upstream, http):
    go_on, large = threading.Event(), wire.ask(padding="x" * 2_500_000)
    packed = {
        "content": gzip.compress(json.dumps(large).encode()),
        "headers": {"Content-Encoding": "gzip"},
    }
    upstream.play(go_on, whole(wire.chat()))
    with ThreadPoolExecutor() as pool:
        first = pool.submit(http.post, tight.url + CHAT, json=large)
        wait_for(lambda: upstream.seen)
        unstated = {"content": iter([json.dumps(large).encode()])}
        for request in ({"json": large}, packed, unstated):
            refused = http.post(tight.url + CHAT, **request)
            assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
            assert refused.json()["error"]["code"] == "too_many_bytes"
        assert http.post(tight.url + CHAT, json=wire.ask()).json() == wire.chat()
        go_on.set()
        assert first.result().json() == wire.chat()
    wait_for(lambda: tight.metric("lastword_in_flight_bytes") == 0)
    assert http.post(tight.url + CHAT, **packed).json() == wire.chat()


def test_an_answer_that_is_held_counts_and_is_delivered(tight, upstream, http):
    go_on, body = threading.Event(), json.dumps(wire.chat(padding="x" * 5_000_000)).encode()
    upstream.play(stream_head(kind="application/json"), piece(body), go_on, END)
    with ThreadPoolExecutor() as pool:
        held = pool.submit(http.post, tight.url + CHAT, json=wire.ask())
        wait_for(lambda: tight.metric("lastword_in_flight_bytes") > 5_000_000)
        assert http.post(tight.url + CHAT, json=wire.ask()).status_code == 503
        go_on.set()
        assert held.result().content == body


def test_other_calls_get_turns_while_an_answer_is_unpacked(upstream):
    upstream.play(whole(gzip.compress(b" " * 20_000_000), "Content-Encoding: gzip"))
    destination = Routes(load(upstream=upstream.url)).find("GET", "/")

    async def read():
        async with aiohttp.ClientSession() as session:
            side, size = UpstreamSide(session, 60, destination, "GET", Headers()), 0
            await side.request("GET", side.url, side.headers, None)
            other_call = asyncio.create_task(asyncio.sleep(0))
            while not other_call.done() and (data := await side.read(None)):
                size += len(data)
            await side.close()
        return size

    assert 0 < asyncio.run(read()) < 5_000_000


def test_long_prompts_that_break_together_are_repaired_one_at_a_time(upstream):
    destination = Routes(load(upstream=upstream.url)).find("GET", "/")

    async def turns_at_each_break():
        turns, count = asyncio.Lock(), 0

        async def call(side):
            with pytest.raises(aiohttp.ClientPayloadError):
                await side.read(None)
            return count

        async with aiohttp.ClientSession() as session:
            sides = [UpstreamSide(session, 60, destination, "GET", Headers()) for _ in range(3)]
            for side in sides:
                upstream.play(stream_head(), CLOSE)
                await side.request("GET", side.url, side.headers, None)
                side.turns = turns
            await asyncio.sleep(0.1)
            calls = asyncio.gather(*map(call, sides))
            while not calls.done():
                count += 1
                await asyncio.sleep(0)
            return await calls

    assert len(set(asyncio.run(turns_at_each_break()))) == 3


def test_too_many_values_are_refused_but_punctuation_in_a_prompt_is_not(tight, upstream, http):
    refused = http.post(tight.url + CHAT, json=wire.ask(padding=[{}] * 1000))
    assert refused.status_code == 413 and "limits.values (1,000)" in refused.text
    quoted = wire.ask(padding=json.dumps([{"a\\": '\\"'}] * 5000))
    assert http.post(tight.url + CHAT, json=quoted).status_code == 200
    tokens = {"model": "m", "input": list(range(5000))}
    assert http.post(tight.url + "/v1/embeddings", json=tokens).status_code == 200
    assert [seen.json for seen in upstream.seen] == [quoted, tokens]


TEXT = st.text('\\",[{a')
VALUES = st.recursive(TEXT, lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner))


def count(value):
    inner = value.values() if isinstance(value, dict) else value
    return 0 if isinstance(value, str) else max(len(value), 1) + sum(map(count, inner))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(VALUES, st.integers(1, 9))
def test_steps_of_any_size_count_and_inflate_exactly(value, step):
    async def check():
        body, share = json.dumps([value]).encode(), Share(InFlight(), 1)
        exact = count([value])
        assert not await admission.has_few_values(body, SizeLimits(values=exact - 1), share)
        limits = SizeLimits(values=exact)
        assert await bodies.readable(gzip.compress(body), "gzip", limits, share) == body

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bodies, "STEP", step)
        patch.setattr(admission, "STEP", step)
        asyncio.run(check())
