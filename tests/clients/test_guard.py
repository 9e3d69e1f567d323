"""The guard as the openai and anthropic SDKs' users meet it."""

import asyncio
import gzip
import json
import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import anthropic
import httpx2
import openai
import pydantic
import pytest

import lastword
from lastword.repair import memory
from lastword.testing import TEXT, FakeProvider
from tests.support.wire import ask, chat, chunk, sse


class Invoice(pydantic.BaseModel):
    lines: list[str]


INVOICE = Invoice(lines=[f"crate {number}" for number in range(30)])


@pytest.fixture
def fake():
    memory.forget()
    with FakeProvider() as provider:
        yield provider


def guarded(fake, kind=openai.OpenAI, **settings):
    return lastword.guard(kind(base_url=fake.url, api_key="none", **settings))


def text_of(stream):
    return "".join(part.choices[0].delta.content or "" for part in stream if part.choices)


def test_parse_stream_and_raw_responses(fake):
    chats, messages = guarded(fake).chat.completions, guarded(fake, anthropic.Anthropic).messages
    request = ask(max_tokens=20)
    assert chats.with_raw_response.create(**request).parse().choices[0].message.content == TEXT
    with chats.with_streaming_response.create(**request) as response:
        assert response.json()["choices"][0]["message"]["content"] == TEXT
    with chats.stream(**request) as stream:
        assert stream.get_final_completion().choices[0].message.content == TEXT
    raw = messages.with_raw_response.create(**request)
    assert raw.parse().content[0].text == TEXT and raw.elapsed.total_seconds() > 0
    with messages.stream(**request) as stream:
        assert stream.get_final_text() == TEXT
    fake.json(INVOICE.model_dump())
    assert chats.parse(**request, response_format=Invoice).choices[0].message.parsed == INVOICE
    assert messages.parse(**request, output_format=Invoice).parsed_output == INVOICE


async def test_the_async_helpers(fake):
    async with guarded(fake, anthropic.AsyncAnthropic) as client:
        async with client.messages.stream(**ask(max_tokens=20)) as stream:
            assert await stream.get_final_text() == TEXT
    fake.json(INVOICE.model_dump())
    async with guarded(fake, openai.AsyncOpenAI) as client:
        reply = await client.chat.completions.parse(**ask(max_tokens=20), response_format=Invoice)
    assert reply.choices[0].message.parsed == INVOICE


def test_other_calls_and_the_sdks_errors_and_retries_are_unchanged():
    def outcomes(wrap):
        sent = []

        def upstream(request):
            sent.append((request.url.path, request.content))
            if "embeddings" in request.url.path:
                return httpx2.Response(200, json={"data": [{"embedding": [0.5]}]})
            status = int(json.loads(request.content)["model"])
            if not status:
                raise httpx2.ConnectError("refused")
            error = {"error": {"message": "No.", "code": "content_filter"}}
            return httpx2.Response(status, json=error, headers={"retry-after-ms": "1"})

        http = httpx2.Client(transport=httpx2.MockTransport(upstream))
        client = wrap(openai.OpenAI(base_url="http://127.0.0.1", api_key="none", http_client=http))
        seen = [client.embeddings.create(model="m", input="x").data[0].embedding]
        for status in ("0", "400", "401", "429", "500"):
            for stream in (False, True):
                with pytest.raises(openai.APIError) as caught:
                    retrying = client.with_options(max_retries=int(status != "0"))
                    retrying.chat.completions.create(**ask(model=status), stream=stream)
                seen.append((type(caught.value), str(caught.value)))
        return seen, sent

    assert outcomes(lastword.guard) == outcomes(lambda client: client)


def test_the_clients_own_proxy_and_hooks_carry_the_repairs_too(fake):
    hooked = []
    http = httpx2.Client(proxy=fake.url, event_hooks={"request": [hooked.append]})
    client = openai.OpenAI(base_url="http://127.0.0.1:9/v1", api_key="none", http_client=http)
    reply = lastword.guard(client).chat.completions.create(**ask(max_tokens=20))
    assert (reply.choices[0].message.content, len(hooked)) == (TEXT, 2)


@pytest.mark.parametrize("stream", [False, True])
def test_compressed_responses(stream):
    bodies = [chat("Cu", "length"), chat("Cut no more.")]
    if stream:
        bodies = [sse(chunk("Cu")), sse(chunk("Cut no more.", "stop"))]

    def upstream(request):
        body = bodies.pop(0)
        packed = gzip.compress(body if stream else json.dumps(body).encode())
        return httpx2.Response(200, headers={"content-encoding": "gzip"}, content=iter([packed]))

    with lastword.http_client(transport=httpx2.MockTransport(upstream), max_requests=2) as http:
        response = http.post("http://127.0.0.1/chat/completions", json=ask(stream=stream))
    assert lastword.unwrap(response) == "Cut no more."


def test_text_flows_before_the_stream_ends_and_leaving_repairs_nothing(fake):
    fake.answer().stall(at=5)
    with lastword.capture() as endings:
        with guarded(fake).chat.completions.create(**ask(), stream=True) as stream:
            assert next(part for part in stream if part.choices[0].delta.content)
    assert fake.wait_idle() and len(fake.requests) == 1
    assert (endings[0].record.outcome, endings[0].cause) == ("left", None)


def test_closing_from_another_thread_repairs_nothing(fake):
    fake.answer().stall(at=5)
    stream = guarded(fake).chat.completions.create(**ask(), stream=True)
    threading.Timer(0.2, stream.close).start()
    assert TEXT.startswith(text_of(stream))
    assert fake.wait_idle() and len(fake.requests) == 1


def test_closing_during_a_wait_sends_nothing_more(fake):
    fake.answer().rate_limit(at=5, retry_after=50)
    stream = guarded(fake).chat.completions.create(**ask(), stream=True)
    threading.Timer(0.3, stream.close).start()
    assert text_of(stream) == TEXT[:20] and len(fake.requests) == 1


@pytest.mark.parametrize("stream", [False, True])
async def test_cancelling_closes_the_upstream(fake, stream):
    fake.answer().stall(at=5)
    async with guarded(fake, openai.AsyncOpenAI) as client:
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.5):
                async for _ in await client.chat.completions.create(**ask(), stream=stream):
                    pass
        assert await asyncio.to_thread(fake.wait_idle) and len(fake.requests) == 1


def test_options_nest_and_end(fake):
    def finish():
        return guarded(fake).chat.completions.create(**ask(max_tokens=20)).choices[0].finish_reason

    with lastword.capture() as outer:
        with lastword.options(accept={"length"}), lastword.options(label="a"):
            with lastword.capture() as inner:
                assert finish() == "length"
        assert finish() == "stop"
    assert [ending.record.label for ending in outer] == ["a", None] and inner == outer[:1]


def echoing(request):
    """Answers with the request's own prompt, and cuts every first answer."""
    body = json.loads(request.content)
    text = f"Answer {body['messages'][0]['content']}."
    if body["max_tokens"] == 8:
        return sse(chunk(text[:8]), chunk(None, "length"), "[DONE]")
    return sse(chunk(text[:8]), chunk(text[8:]), chunk(None, "stop"), "[DONE]")


def check(number, text, endings):
    accepted = number % 3 == 0
    assert text == f"Answer {number}."[: 8 if accepted else None]
    assert [(ending.text, ending.record.label) for ending in endings] == [(text, str(number))]


def options_for(number):
    accept = {"length"} if number % 3 == 0 else ()
    return lastword.options(label=str(number), accept=accept, on_length="raise_budget")


def request_for(number):
    return {"model": "m", "messages": [{"role": "user", "content": str(number)}], "max_tokens": 8}


def test_64_threads_share_a_client():
    transport = httpx2.MockTransport(lambda r: httpx2.Response(200, content=iter([echoing(r)])))
    http = httpx2.Client(transport=transport)
    client = lastword.guard(
        openai.OpenAI(base_url="http://127.0.0.1", api_key="x", http_client=http)
    )
    start = threading.Barrier(64)

    def work(first):
        start.wait()
        for number in range(first, 640, 64):
            with options_for(number), lastword.capture() as endings:
                text = text_of(client.chat.completions.create(**request_for(number), stream=True))
            check(number, text, endings)

    with ThreadPoolExecutor(64) as pool:
        list(pool.map(work, range(64)))


async def test_1000_tasks_with_cancellations_share_a_client():
    rng, still_open = random.Random(4), set()

    class Body(httpx2.AsyncByteStream):
        def __init__(self, data):
            self.data = data
            still_open.add(self)

        async def __aiter__(self):
            for at in range(0, len(self.data), 150):
                await asyncio.sleep(0)
                yield self.data[at : at + 150]

        async def aclose(self):
            still_open.discard(self)

    transport = httpx2.MockTransport(lambda r: httpx2.Response(200, stream=Body(echoing(r))))
    http = httpx2.AsyncClient(transport=transport)
    client = openai.AsyncOpenAI(base_url="http://127.0.0.1", api_key="x", http_client=http)
    chats = lastword.guard(client).chat.completions

    async def work(number):
        with options_for(number), lastword.capture() as endings:
            async with await chats.create(**request_for(number), stream=True) as stream:
                text = text_of([part async for part in stream])
        check(number, text, endings)

    await work(1000)  # The SDK's first call detects the platform in a thread.
    tasks = [asyncio.create_task(work(number)) for number in range(1000)]
    for _ in range(10):
        await asyncio.sleep(0)
        for task in rng.sample(tasks, 40):
            task.cancel()
    results = await asyncio.gather(*tasks, return_exceptions=True)
    assert {type(result) for result in results} == {type(None), asyncio.CancelledError}
    assert not still_open


def test_many_threads_leak_no_socket(fake):
    client = guarded(fake)
    fake.answer().reset(at=40, times=32)

    def work(number):
        with client.chat.completions.create(**ask(), stream=True) as stream:
            return next(stream) and TEXT if number % 4 == 0 else text_of(stream)

    with ThreadPoolExecutor(64) as pool:
        assert set(pool.map(work, range(64))) == {TEXT}
    assert fake.wait_idle(connections=False)
    client.close()
    assert fake.wait_idle()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_it_works_after_fork(fake):
    # No connection is kept, since parent and child would share its socket with or without a guard.
    client = guarded(fake, default_headers={"connection": "close"})

    def answer():
        with lastword.options(idle_timeout=5):
            return text_of(client.chat.completions.create(**ask(max_tokens=20), stream=True))

    assert answer() == TEXT
    if (child := os.fork()) == 0:
        try:
            os._exit(0 if answer() == TEXT else 1)
        finally:
            os._exit(2)
    assert answer() == TEXT and os.waitpid(child, 0)[1] == 0
