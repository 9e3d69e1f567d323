"""`install` guards every client of a process, in each HTTP library."""

import asyncio
import gc
import io
import json
import logging
import subprocess
import sys

import aiohttp
import httpx
import httpx2
import pytest
import requests
from aiohttp import web
from aiohttp.test_utils import RawTestServer

import lastword
from lastword.drivers import unread
from lastword.testing import ALWAYS, TEXT, FakeProvider
from tests.clients.libraries import LIBRARIES, PATH, post
from tests.clients.test_sdk_signing import SIGNING, is_signed
from tests.support import needs
from tests.support.sdks import ROUTES, Ask, aclose, call, make_client, ways
from tests.support.wire import ask, chat

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
every_library = pytest.mark.parametrize("library", LIBRARIES)
SDKS = ["openai-chat", "anthropic", "gemini", "cohere", "mistral", "ollama", "bedrock"]


@pytest.fixture(autouse=True)
def uninstalled():
    yield
    lastword.uninstall()


@pytest.mark.parametrize(("route", "asynchronous"), ways(SDKS))
def test_an_sdk_is_guarded_and_each_call_judged_once(fake, route, asynchronous):
    lastword.install()
    for stream, fault, guard in [
        (False, "cut", False),
        (True, "reset", False),
        (True, "cut", True),
    ]:
        fake.clear()
        getattr(fake.answer(TEXT), fault)(20)
        with lastword.capture() as endings:
            seen = call(route, fake.url, guard=guard, asynchronous=asynchronous, stream=stream)
        assert (seen.text, seen.error) == (TEXT, None)
        assert [len(ending.attempts) for ending in endings] == [len(fake.requests)]


@every_library
@pytest.mark.parametrize("stream", [False, True])
def test_a_plain_request_is_repaired_or_raises_as_its_library_does(fake, library, stream):
    fake.answer(TEXT).disconnect(20, times=ALWAYS)
    with pytest.raises(Exception) as bare:
        post(library, fake.url, stream=stream)
    lastword.install(max_requests=1)
    with pytest.raises(type(bare.value)) as guarded:
        post(library, fake.url, stream=stream)
    assert isinstance(guarded.value, lastword.Interrupted)

    lastword.install(lastword.Policy())
    for fault in ("cut", "disconnect"):
        fake.clear()
        getattr(fake.answer(TEXT), fault)(20)
        assert lastword.unwrap(post(library, fake.url, stream=stream).body) == TEXT
    assert fake.wait_idle(connections=True)


@every_library
@pytest.mark.parametrize("status", [None, 401, 429])
def test_whole_answers_and_http_errors_are_as_they_were(fake, library, status):
    turn = fake.answer(TEXT)
    status and turn.http_error(status, "No.", times=ALWAYS)
    bare = post(library, fake.url)
    lastword.install()
    guarded = post(library, fake.url)
    assert (guarded.status, len(guarded.body)) == (bare.status, len(bare.body))
    assert guarded.headers["content-length"] == bare.headers["content-length"]
    first, second = fake.requests
    assert (first.body, first.headers) == (second.body, second.headers)


@every_library
def test_the_clocks_run(fake, library):
    lastword.install(first_token_timeout=0.4, idle_timeout=0.4)
    fake.answer(TEXT).stall(0).stall(20)
    assert lastword.unwrap(post(library, fake.url, stream=True).body) == TEXT


def test_a_client_from_before_is_guarded_until_uninstall(fake):
    fake.answer(TEXT)
    client, send = make_client("openai-chat", fake.url), httpx2.Client.send
    lastword.install()
    lastword.install()
    assert httpx2.Client.send.__wrapped__ is send
    assert call("openai-chat", client=client, cap=20).text == TEXT
    lastword.uninstall()
    assert httpx2.Client.send is send
    assert call("openai-chat", client=client, cap=20).text == TEXT[:80]


def test_it_imports_no_library_and_guards_those_that_come_later(fake):
    fake.answer(TEXT)
    program = f"""
import sys, lastword
lastword.install()
assert not {{"httpx", "httpx2", "requests", "aiohttp", "botocore"}} & set(sys.modules)
import requests
assert type(requests.__loader__).__name__ == "SourceFileLoader"
with lastword.capture() as endings:
    print(lastword.unwrap(requests.post({fake.url + PATH!r}, json={ask(max_tokens=20)!r}).json()))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.strip() == TEXT, done.stderr


def test_a_library_that_has_changed_is_refused(monkeypatch):
    monkeypatch.delattr("botocore.endpoint.Endpoint._send")
    with pytest.raises(TypeError, match="this version of botocore"):
        lastword.install()


def test_guard_and_options_outrank_it(fake):
    fake.answer(TEXT)
    lastword.install(on_length="fail")
    assert isinstance(call("openai-chat", fake.url, guard=False, cap=20).error, lastword.Truncated)
    assert call("openai-chat", fake.url, guard=True, cap=20).text == TEXT
    with lastword.options(accept={"length"}):
        assert call("openai-chat", fake.url, guard=False, cap=20).text == TEXT[:80]


def test_guard_litellm_leaves_other_calls_alone(fake):
    fake.answer(TEXT)
    lastword.guard_litellm()
    assert call("openai-chat", fake.url, guard=False, cap=20).text == TEXT[:80]


def summarise(client):
    return client.chat.completions.create(**ask(max_tokens=20)).choices[0].message.content


async def translate(client):
    await client.chat.completions.create(**ask())


def test_the_label_is_the_call_site_and_rules_can_match_it(fake, tmp_path):
    fake.answer(TEXT)
    config = tmp_path / "lastword.toml"
    config.write_text('[[rules]]\nlabel = "*:summarise"\npolicy = { accept = ["length"] }')
    lastword.install(config=config)
    client = make_client("openai-chat", fake.url)
    with lastword.capture() as endings:
        assert summarise(client) == TEXT[:80]
        asyncio.run(translate(make_client("openai-chat", fake.url, asynchronous=True)))
        with lastword.options(label="mine"):
            assert summarise(client) == TEXT
    labels = [ending.record.label for ending in endings]
    assert labels == [f"{__name__}:summarise", f"{__name__}:translate", "mine"]


async def in_task_group(call):
    async with asyncio.TaskGroup() as group:
        group.create_task(call)


@pytest.mark.parametrize(
    ("wait", "label"),
    [
        (asyncio.gather, "in_tasks"),
        (asyncio.create_task, "in_tasks"),
        (lambda call: asyncio.wait_for(asyncio.gather(call), 60), "in_tasks"),
        (in_task_group, "in_task_group"),
    ],
)
def test_a_call_in_a_task_of_its_own_is_labelled_by_who_waits_for_it(fake, wait, label):
    async def in_tasks(client):
        await wait(client.post(fake.url + PATH, json=ask()))

    async def main():
        async with httpx2.AsyncClient() as client:
            await in_tasks(client)

    lastword.install()
    with lastword.capture() as endings:
        asyncio.run(main())
    assert endings[0].record.label.endswith(label)


def test_requests_raw_response_has_its_head(fake):
    lastword.install()
    raw = requests.post(fake.url + PATH, json=ask()).raw
    assert (raw.status, raw.version, raw.headers["content-type"]) == (200, 11, "application/json")


@pytest.mark.parametrize(("route", "asynchronous"), ways(SIGNING))
def test_repairs_are_signed_again(route, asynchronous):
    lastword.install()
    with FakeProvider() as fake:
        fake.answer(TEXT)
        assert call(route, fake.url, guard=False, asynchronous=asynchronous, cap=20).text == TEXT
        assert len(fake.requests) == 2 and all(map(is_signed, fake.requests))


@every_library
def test_what_cannot_be_read_is_counted_and_warned_of_once(fake, library, caplog):
    lastword.install()
    path, body = f"/{library.replace(' ', '-')}", {"inputs": "Hi", "parameters": {"max_tokens": 9}}
    with caplog.at_level(logging.WARNING, "lastword"), lastword.capture() as endings:
        for fields in (body, body, {"order": 7, "input": "tea"}):
            post(library, fake.url, path=path + "?key=secret", fields=fields)
    assert (unread.counts()[f"POST {fake.url}{path}"], endings) == (2, [])
    assert [path in line and "secret" not in line for line in caplog.messages] == [True]


def test_an_llm_call_inside_another_is_guarded_too(fake):
    """As when a test client calls, in process, an application that calls a model."""
    fake.answer(TEXT)
    lastword.install()

    def application(request):
        return httpx2.Response(200, json=chat(summarise(make_client("openai-chat", fake.url))))

    client = httpx2.Client(transport=httpx2.MockTransport(application))
    assert lastword.unwrap(client.post("http://127.0.0.1" + PATH, json=ask())) == TEXT


def test_bodies_that_are_not_in_memory(fake):
    fake.answer(TEXT)
    lastword.install()
    body, url = json.dumps(ask(max_tokens=20)).encode(), fake.url + PATH

    async def through_aiohttp():
        async with aiohttp.request("POST", url, data=io.BytesIO(body)) as response:
            return await response.json()

    assert lastword.unwrap(httpx.post(url, content=iter([body]))) == TEXT
    assert lastword.unwrap(requests.post(url, data=io.BytesIO(body)).json()) == TEXT
    assert lastword.unwrap(asyncio.run(through_aiohttp())) == TEXT


def test_requests_gives_a_stream_as_it_arrives_and_can_leave_it(fake):
    fake.answer(TEXT).stall(5)
    lastword.install()
    with lastword.capture() as endings:
        with requests.post(fake.url + PATH, json=ask(stream=True), stream=True) as response:
            assert next(response.iter_lines()).startswith(b"data:")
            assert response.raw.read(1)
    assert fake.wait_idle() and [ending.record.outcome for ending in endings] == ["left"]


async def test_aiohttps_response_acts_like_its_own(fake):
    fake.answer(TEXT).stall(20, seconds=0.4)
    lastword.install()
    async with aiohttp.ClientSession(fake.url, raise_for_status=True) as session:
        async with session.post(PATH, json=ask(stream=True)) as response:
            assert isinstance(response, aiohttp.ClientResponse) and response.url.path == PATH
            body = b""
            while not response.content.at_eof():
                try:
                    body += await asyncio.wait_for(response.content.readany(), 0.1)
                except TimeoutError:
                    body += b": still here\n\n"
        assert b"still here" in body and lastword.unwrap(body) == TEXT

        fake.clear()
        fake.answer(TEXT).stall(5)
        async with session.post(PATH, json=ask(stream=True)) as response:
            await response.content.readline()
        with pytest.raises(aiohttp.ClientConnectionError):
            await response.read()
        assert await asyncio.to_thread(fake.wait_idle)


@pytest.mark.parametrize("route", ["openai-chat", "anthropic", "cohere", "ollama"])
async def test_dropping_an_async_stream_logs_nothing_and_closes_it(fake, route):

    fake.answer(TEXT).stall(20, times=ALWAYS)
    logged = []
    gc.collect()  # What earlier tests left behind.
    await asyncio.sleep(0.01)
    asyncio.get_running_loop().set_exception_handler(lambda _, context: logged.append(context))
    client = make_client(route, fake.url, guard=True, asynchronous=True)
    with lastword.capture() as endings:
        for _ in range(5):
            stream = ROUTES[route].send(client, Ask(stream=True), True)
            async for _ in await stream if asyncio.iscoroutine(stream) else stream:
                break
    del stream
    for _ in range(2):
        gc.collect()
        await asyncio.sleep(0.05)
    assert await asyncio.to_thread(fake.wait_idle)
    assert (logged, [ending.record.outcome for ending in endings]) == ([], ["left"] * 5)
    await aclose(client)


@every_library
@pytest.mark.parametrize("install_first", [False, True])
def test_a_cassette_is_recorded_and_played_below_the_guard(fake, tmp_path, library, install_first):
    vcr = needs.package("vcr")
    fake.answer(TEXT)
    for _ in ("record", "play"):
        install_first and lastword.install()
        with vcr.use_cassette(tmp_path / "cassette.yaml"), lastword.capture() as endings:
            lastword.install()
            assert lastword.unwrap(post(library, fake.url, max_tokens=20).body) == TEXT
        lastword.uninstall()
        assert [len(ending.attempts) for ending in endings] == [2] == [len(fake.requests)]


def test_boto3_under_vcrpy(fake, tmp_path):
    fake.answer(TEXT)
    for _ in ("record", "play"):
        with needs.package("vcr").use_cassette(tmp_path / "cassette.yaml"):
            assert call("bedrock", fake.url, cap=20).text == TEXT
    assert len(fake.requests) == 2


def test_respx():
    lastword.install()
    replies = [httpx.Response(200, json=body) for body in (chat("Cu", "length"), chat("Cut."))]
    with needs.package("respx").mock() as mock:
        mock.post("http://127.0.0.1:9" + PATH).side_effect = replies
        assert lastword.unwrap(httpx.post("http://127.0.0.1:9" + PATH, json=ask())) == "Cut."


@pytest.mark.parametrize("install_first", [False, True])
@pytest.mark.parametrize(
    ("library", "module", "name"),
    [
        ("httpx", "httpx", "HTTPXClientInstrumentor"),
        ("requests", "requests", "RequestsInstrumentor"),
        ("aiohttp", "aiohttp_client", "AioHttpClientInstrumentor"),
    ],
)
def test_opentelemetrys_instrumentors(fake, library, module, name, install_first):
    from opentelemetry.sdk.trace import TracerProvider

    instrumentor = getattr(needs.package(f"opentelemetry.instrumentation.{module}"), name)()
    fake.answer(TEXT)
    install_first and lastword.install()
    instrumentor.instrument(tracer_provider=TracerProvider(shutdown_on_exit=False))
    lastword.install()
    try:
        with lastword.capture() as endings:
            assert lastword.unwrap(post(library, fake.url, max_tokens=20).body) == TEXT
    finally:
        lastword.uninstall()
        instrumentor.uninstrument()
    assert len(endings) == 1 and all("traceparent" in sent.headers for sent in fake.requests)
    assert lastword.diagnose(post(library, fake.url, max_tokens=20).body).finish == "length"


@every_library
def test_a_proxy_that_forwards_its_clients_codings_gets_an_answer(fake, library, monkeypatch):
    for name in ("brotli", "brotlicffi"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    fake.answer(TEXT)
    lastword.install()
    settings = {"headers": {"accept-encoding": "gzip, br"}}
    assert lastword.unwrap(post(library, fake.url, client=settings, max_tokens=20).body) == TEXT
    assert [sent.headers["accept-encoding"] for sent in fake.requests] == ["gzip"] * 2


async def test_a_session_that_does_not_decompress_gets_a_plain_body():
    async def upstream(request):
        response = web.json_response(chat("Hello."))
        response.enable_compression(web.ContentCoding.gzip)
        return response

    lastword.install()
    async with (
        RawTestServer(upstream) as server,
        aiohttp.ClientSession(auto_decompress=False) as session,
    ):
        response = await session.post(server.make_url(PATH), json=ask())
        assert lastword.unwrap(await response.json()) == "Hello."
    assert b"content-encoding" not in {name.lower() for name, _ in response.raw_headers}
    assert "content-encoding" not in response.headers


async def test_a_buffered_answer_can_be_relayed_raw(fake):
    fake.answer(TEXT)
    lastword.install()
    async with httpx.AsyncClient() as client:
        async with client.stream("POST", fake.url + PATH, json=ask(max_tokens=20)) as response:
            assert lastword.unwrap(b"".join([data async for data in response.aiter_raw()])) == TEXT


@pytest.mark.parametrize("path", ["/api/chat", "/v1/messages", "/assistant"])
@pytest.mark.parametrize("stream", [False, True])
def test_an_applications_own_route_is_left_alone(path, stream):
    parts = [b'data: {"type": "text-delta", "delta": "%d"}\n\n' % number for number in range(3)]
    parts = parts if stream else [b'{"response": "Hello."}']
    sent = []

    def application(request):
        def body():
            for part in parts:
                sent.append(part)
                yield part

        kind = "text/event-stream" if stream else "application/json"
        return httpx2.Response(200, headers={"content-type": kind}, content=body())

    lastword.install()
    client = httpx2.Client(transport=httpx2.MockTransport(application))
    with client.stream("POST", "http://127.0.0.1" + path, json=ask(max_tokens=99)) as response:
        chunks = response.iter_bytes()
        assert (next(chunks), sent) == (parts[0], parts[:1])
        assert (b"".join(chunks), sent) == (b"".join(parts[1:]), parts)
