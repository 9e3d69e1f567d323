"""google-genai has several ways out: httpx, aiohttp and google-auth's sessions."""

import asyncio
import gc
import json
import random
from contextlib import suppress

import aiohttp
import httpx2
import pytest
from google.genai import _api_client

import lastword
from lastword.testing import ALWAYS, TEXT, FakeProvider
from tests.support.sdks import acall, call, make_client

SMALL = {"max_output_tokens": 20}


async def test_chats_keep_the_whole_answer_as_history(fake):
    fake.answer(TEXT)
    client = make_client("gemini", fake.url, guard=True)
    chat = client.chats.create(model="m", config=SMALL)
    assert chat.send_message("One.").text == TEXT
    assert "".join(chunk.text or "" for chunk in chat.send_message_stream("Two.")) == TEXT
    said = [turn for turn in chat.get_history(curated=True) if turn.role == "model"]
    assert "".join(part.text or "" for turn in said for part in turn.parts) == TEXT * 2
    async with client.aio:
        assert (
            await client.aio.chats.create(model="m", config=SMALL).send_message("3")
        ).text == TEXT


async def test_the_async_half_can_be_guarded_alone(fake):
    fake.answer(TEXT)
    async with lastword.guard(make_client("gemini", fake.url).aio) as client:
        gc.collect()
        answer = await client.models.generate_content(model="m", contents="Hi", config=SMALL)
    assert answer.text == TEXT


def test_one_client_serves_several_event_loops(fake):
    fake.answer(TEXT)
    client = make_client("gemini", fake.url, guard=True)
    for _ in range(2):
        assert asyncio.run(acall("gemini", client=client, cap=20)).text == TEXT


@pytest.mark.parametrize(("stream", "fault"), [(False, "cut"), (True, "cut"), (True, "reset")])
async def test_the_callers_aiohttp_session_sends_the_repairs(fake, stream, fault):
    getattr(fake.answer(TEXT), fault)(20)
    async with aiohttp.ClientSession(headers={"x-team": "blue"}) as session:
        client = make_client("gemini", fake.url, guard=True, aiohttp_client=session)
        seen = await acall("gemini", client=lastword.guard(client), stream=stream)
    assert (seen.text, seen.error) == (TEXT, None)
    assert [sent.headers["x-team"] for sent in fake.requests] == ["blue"] * 2


async def test_arguments_that_only_aiohttp_knows_are_kept(fake):
    fake.answer(TEXT)
    arguments = {"skip_auto_headers": ["accept-encoding"]}
    client = make_client("gemini", fake.url, guard=True, async_client_args=arguments)
    async with client.aio:
        assert (await acall("gemini", client=client, cap=20)).text == TEXT
    assert ["accept-encoding" in sent.headers for sent in fake.requests] == [False] * 2
    assert await asyncio.to_thread(fake.wait_idle, connections=True)


def test_client_arguments_are_kept(fake):
    fake.answer(TEXT)
    with FakeProvider() as behind:
        client = make_client("gemini", behind.url, guard=True, client_args={"proxy": fake.url})
        assert call("gemini", client=client, cap=20).text == TEXT
        assert behind.requests == []


def test_retry_options_repeat_http_errors_but_not_ours(fake):
    fake.answer(TEXT).http_error(503).filter(20, times=ALWAYS)
    retries = {"attempts": 4, "initial_delay": 0.01, "jitter": 0.01}
    client = make_client("gemini", fake.url, guard=True, retry_options=retries)
    assert isinstance(call("gemini", client=client).error, lastword.Filtered)
    assert len(fake.requests) == 2


def test_a_device_certificate_would_bypass_the_guard_and_is_refused(fake, monkeypatch):
    client = make_client("gemini-vertex", fake.url)
    monkeypatch.setattr(_api_client.mtls, "should_use_client_cert", lambda: True)
    monkeypatch.setattr(_api_client.mtls, "has_default_client_cert_source", lambda: True)
    with pytest.raises(TypeError, match="httpx_client="):
        lastword.guard(client)


@pytest.mark.parametrize(
    ("reason", "error"),
    [
        ("SAFETY", lastword.Filtered),
        ("MAX_TOKENS", lastword.Truncated),
        (None, lastword.Interrupted),
    ],
)
def test_a_checkpoint_does_not_let_the_sdk_swallow_our_error(fake, reason, error):
    """It would go on from the checkpoint, and show the text after it twice."""
    requests = []

    def respond(request):
        requests.append(request)
        candidates = [
            {"content": {"parts": [{"text": "One two. "}]}, "continuationToken": "YWJj"},
            {"content": {"parts": [{"text": "Three four. "}]}},
            *([{"finishReason": reason}] if reason else []),
        ]
        body = "".join(f"data: {json.dumps({'candidates': [one]})}\n\n" for one in candidates)
        return httpx2.Response(200, headers={"content-type": "text/event-stream"}, text=body)

    http = httpx2.Client(transport=httpx2.MockTransport(respond))
    policy = lastword.Policy(max_requests=1)
    client = make_client("gemini", fake.url, guard=policy, httpx_client=http)
    seen = call("gemini", client=client, stream=True)
    assert isinstance(seen.error, error)
    assert (seen.text, len(requests)) == ("One two. Three four. ", 1)


async def outcome(fake, *, guard, stream=False, settings=None, **ask):
    client = make_client("gemini", fake.url, guard=guard, **settings or {})
    async with client.aio:
        return await acall("gemini", client=client, stream=stream, **ask)


async def test_more_calls_at_once_than_httpx_would_allow(fake):
    fake.answer(TEXT).stall(5, times=ALWAYS)
    client = make_client("gemini", fake.url, guard=True)
    async with client.aio, asyncio.timeout(60):
        streams = [
            await client.aio.models.generate_content_stream(model="m", contents=f"Question {n}")
            for n in range(120)
        ]
        assert all([(await anext(stream)).text for stream in streams])
        assert fake.open_responses == 120
        for stream in streams:
            await stream.aclose()
    assert await asyncio.to_thread(fake.wait_idle, connections=True)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("status", [400, 429, 503])
async def test_http_errors_through_aiohttp_are_the_sdks_own(fake, status, stream):
    fake.answer(TEXT).http_error(status, "Not now.", times=ALWAYS)
    bare, guarded = [(await outcome(fake, guard=g, stream=stream)).error for g in (False, True)]
    assert (type(guarded), guarded.code, guarded.message) == (type(bare), status, "Not now.")
    assert isinstance(guarded.response, aiohttp.ClientResponse)


@pytest.mark.parametrize("guard", [False, True, lastword.Policy.observe()])
async def test_the_sdks_own_timeout_before_the_head_is_raised(fake, guard):
    fake.answer(TEXT).stall(0, times=ALWAYS)
    seen = await outcome(fake, guard=guard, settings={"timeout": 200})
    assert (type(seen.error), len(fake.requests)) == (TimeoutError, 1)


async def test_observing_does_not_swallow_the_sdks_timeout_in_a_stream(fake):
    fake.answer(TEXT).stall(5)
    policy = lastword.Policy.observe()
    seen = await outcome(fake, guard=policy, stream=True, settings={"timeout": 300})
    assert isinstance(seen.error, TimeoutError)


@pytest.mark.parametrize("at", [0, 20])
async def test_the_clocks_run_under_aiohttp(fake, at):
    fake.answer(TEXT).stall(at)
    policy = lastword.Policy(first_token_timeout=0.5, idle_timeout=0.5)
    seen = await outcome(fake, guard=policy, stream=True)
    assert (seen.text, seen.error) == (TEXT, None)


async def test_a_marked_answer_follows_a_rejected_repair_under_aiohttp(fake):
    fake.answer(TEXT).cut(20).http_error(403)
    seen = await outcome(fake, guard=lastword.Policy(on_incomplete="mark"))
    assert (seen.text, seen.reason) == (TEXT[:80] + "\n\n[incomplete]", "MAX_TOKENS")


async def test_cancelled_calls_under_aiohttp_leave_nothing_open(fake):
    fake.delay = 0.002
    fake.answer(TEXT)
    client, rng = make_client("gemini", fake.url, guard=True), random.Random(1)

    async def one(number):
        patience = rng.choice([None, rng.random() / 2])
        with suppress(TimeoutError):
            asking = acall("gemini", client=client, prompt=str(number), cap=60, stream=number % 2)
            seen = await asyncio.wait_for(asking, patience)
            return seen.text, seen.error

    async with client.aio:
        assert set(await asyncio.gather(*map(one, range(60)))) == {None, (TEXT, None)}
        assert await asyncio.to_thread(fake.wait_idle, 10)
    assert await asyncio.to_thread(fake.wait_idle, connections=True)
