"""What `guard` promises of every official SDK's client, sync and async."""

import asyncio
import gc
import json
import pickle
from contextvars import copy_context
from importlib import import_module

import anthropic
import httpx
import httpx2
import openai
import pytest

import lastword
from lastword.testing import ALWAYS, TEXT, FakeProvider
from tests.support.sdks import ROUTES, acall, aclose, call, close, make_client, ways

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
every_way = pytest.mark.parametrize(("route", "asynchronous"), ways())
# One for each adapter.
SDKS = ["openai-chat", "anthropic", "gemini", "gemini-interactions", "cohere", "mistral", "ollama"]


@pytest.fixture
def run():
    """Calls with a client of either kind. One loop serves a test, as it would a program."""
    with asyncio.Runner() as loop:
        used = []

        def call_with(client, route, asynchronous, **ask):
            used[:] = [(client, asynchronous)]
            if asynchronous:
                return loop.run(acall(route, client=client, **ask), context=copy_context())
            return call(route, client=client, **ask)

        yield call_with
        for client, asynchronous in used:
            loop.run(aclose(client)) if asynchronous else close(client)


@pytest.fixture
def collect():
    """Collects what the test made. All the SDKs' modules would take a second each time."""
    gc.freeze()
    yield gc.collect
    gc.unfreeze()


@every_way
def test_a_whole_answer_takes_the_same_one_request(fake, run, route, asynchronous):
    fake.answer(TEXT)
    bare = make_client(route, fake.url, asynchronous=asynchronous)
    expected = run(bare, route, asynchronous)
    guarded = lastword.guard(bare)
    seen = run(guarded, route, asynchronous)
    assert type(guarded) is type(bare)
    assert (seen.text, seen.reason, seen.error) == (TEXT, expected.reason, None)
    first, second = fake.requests
    assert (first.path, first.query, first.body) == (second.path, second.query, second.body)
    for name in ("user-agent", "x-api-key", "api-key", "x-goog-api-key"):
        assert first.headers.get(name) == second.headers.get(name)


@every_way
def test_cut_answers_are_repaired(fake, run, route, asynchronous):
    fake.chunk = 24  # Some SDKs take milliseconds to parse an event.
    client = make_client(route, fake.url, guard=True, asynchronous=asynchronous)
    for stream, fault in [(False, "cut"), (False, "disconnect"), (True, "cut"), (True, "reset")]:
        fake.clear()
        getattr(fake.answer(TEXT), fault)(20)
        with lastword.capture() as endings:
            seen = run(client, route, asynchronous, stream=stream)
        assert (seen.text, seen.error) == (TEXT, None), (stream, fault)
        assert fake.wait_idle()
        assert [len(ending.attempts) for ending in endings] == [len(fake.requests)]


def sdk_errors(route):
    """The SDK's base error, its error for a failing service, and what handlers read from them."""
    http = ("status_code", "body", "headers")
    if route.startswith(("openai", "azure")):
        return openai.OpenAIError, openai.APIError, ("message", "request", "body", "code", "type")
    if route.startswith("anthropic"):
        return anthropic.AnthropicError, anthropic.APIError, ("message", "request", "body")
    if route == "gemini-interactions":
        errors = import_module("google.genai._interactions_errors")
        return errors.GeminiNextGenAPIClientError, errors.APIError, ("message", "body", "request")
    if route.startswith("gemini"):
        error = import_module("google.genai.errors").APIError
        return error, error, ("code", "status", "message", "details", "response")
    if route in ("bedrock", "boto-invoke"):
        errors = import_module("botocore.exceptions")
        return errors.BotoCoreError, errors.ClientError, ("response", "operation_name")
    if route.startswith("cohere"):
        error = import_module("cohere.core.api_error").ApiError
        return error, error, http
    if route.startswith("mistral"):
        errors = import_module(
            route.replace("mistral", "mistralai").replace("-", ".") + ".client.errors"
        )
        return errors.SDKError.__base__, errors.SDKError, (*http, "message", "raw_response")
    error = import_module("ollama").ResponseError
    return error, error, ("error", "status_code")


@every_way
def test_our_errors_are_the_sdks_too_and_are_not_retried(fake, run, route, asynchronous):
    base, service, attributes = sdk_errors(route)
    policy = lastword.Policy(max_requests=1)
    client = make_client(route, fake.url, guard=policy, asynchronous=asynchronous)
    faults = [("cut", lastword.Truncated, base), ("disconnect", lastword.Interrupted, service)]
    for stream in (False, True):
        for fault, ours, theirs in faults:
            fake.clear()
            getattr(fake.answer(TEXT), fault)(20, times=ALWAYS)
            error = run(client, route, asynchronous, stream=stream).error
            assert len(fake.requests) == 1, (stream, fault)
            for instance in (error, pickle.loads(pickle.dumps(error))):
                assert isinstance(instance, ours), repr(error)
                assert isinstance(instance, theirs) and isinstance(instance, base)
                assert str(instance) == f"{error.ending.summary}. {error.ending.advice}"
                assert TEXT[:20] not in repr(instance)
                assert instance in {instance}
                assert [name for name in attributes if not hasattr(instance, name)] == []


@pytest.mark.parametrize(("route", "asynchronous"), ways([*SDKS, "bedrock"]))
def test_http_errors_are_the_sdks_own(fake, route, asynchronous):
    for status in (400, 401):
        fake.clear()
        fake.answer(TEXT).http_error(status, "No such thing.", times=ALWAYS)
        bare = call(route, fake.url, guard=False, asynchronous=asynchronous).error
        guarded = call(route, fake.url, asynchronous=asynchronous).error
        assert type(guarded).__name__ == type(bare).__name__ != "NoneType"
        assert ("No such thing." in str(guarded)) == ("No such thing." in str(bare))
        assert len(fake.requests) == 2


@pytest.mark.parametrize(("route", "asynchronous"), ways(SDKS))
@pytest.mark.parametrize("survivor", ["original", "guarded"])
def test_either_client_outlives_the_other(fake, run, collect, route, asynchronous, survivor):
    fake.answer(TEXT)
    clients = {"original": make_client(route, fake.url, asynchronous=asynchronous)}
    for name in ("original", "guarded"):  # The original's lazy resources exist before the guard.
        clients.setdefault(name, lastword.guard(clients["original"]))
        assert run(clients[name], route, asynchronous).text == TEXT
    client = clients[survivor]
    run(client, route, asynchronous)
    clients.clear()
    collect()
    seen = run(client, route, asynchronous, cap=20)
    assert seen.error is None
    assert seen.text == (TEXT if survivor == "guarded" else TEXT[:80])


@pytest.mark.parametrize(("route", "asynchronous"), ways([*SDKS, "bedrock"]))
def test_guarding_twice_only_changes_the_policy(fake, run, collect, route, asynchronous):
    fake.answer(TEXT).cut(20, times=ALWAYS)
    endings = []
    client = make_client(route, fake.url, asynchronous=asynchronous)
    client = lastword.guard(lastword.guard(client, on_ending=endings.append), max_requests=1)
    collect()
    assert isinstance(run(client, route, asynchronous).error, lastword.Truncated)
    assert (len(fake.requests), len(endings)) == (1, 1)


@pytest.mark.parametrize(("route", "asynchronous"), ways([*SDKS, "bedrock"]))
def test_closing_the_guarded_client_closes_its_connections(fake, route, asynchronous):
    fake.answer(TEXT).cut(20)
    assert call(route, fake.url, asynchronous=asynchronous).text == TEXT
    assert fake.wait_idle(connections=True)


def own_http_client(route, asynchronous, **settings):
    """The constructor's keywords that give this SDK an HTTP client of the caller's."""
    if route == "ollama":
        return settings
    lib = httpx if route == "cohere" else httpx2
    http = (lib.AsyncClient if asynchronous else lib.Client)(**settings)
    names = {
        "gemini": ("httpx_client", "httpx_async_client"),
        "cohere": ("httpx_client", "httpx_client"),
        "mistral": ("client", "async_client"),
    }.get(route.removesuffix("-interactions"), ("http_client", "http_client"))
    return {names[asynchronous]: http}


@pytest.mark.parametrize(("route", "asynchronous"), ways(SDKS))
def test_repairs_go_through_the_callers_proxy_with_its_headers(fake, route, asynchronous, run):
    fake.answer(TEXT).cut(20)
    with FakeProvider() as behind:
        settings = own_http_client(route, asynchronous, proxy=fake.url, headers={"x-team": "blue"})
        client = make_client(route, behind.url, guard=True, asynchronous=asynchronous, **settings)
        assert run(client, route, asynchronous).text == TEXT
        assert behind.requests == []
    assert [request.headers["x-team"] for request in fake.requests] == ["blue", "blue"]


@pytest.mark.parametrize("route", [name for name in SDKS if name != "ollama"])
def test_http_client_tells_the_sdk_by_its_requests(fake, route):
    fake.answer(TEXT).disconnect(20)
    [name] = own_http_client(route, False)
    http = httpx.Client() if route == "cohere" else lastword.http_client()
    client = make_client(route, fake.url, **{name: lastword.guard(http, max_requests=1)})
    error = call(route, client=client).error
    assert isinstance(error, lastword.Interrupted) and isinstance(error, sdk_errors(route)[1])
    assert len(fake.requests) == 1


def test_mistrals_retries_repeat_http_errors_but_not_ours(fake):
    utils = import_module("mistralai.client.utils")
    retries = utils.RetryConfig("backoff", utils.BackoffStrategy(1, 1, 1, 20_000), True)
    fake.answer(TEXT).http_error(503).filter(20)
    client = make_client("mistral", fake.url, guard=True, retry_config=retries)
    assert isinstance(call("mistral", client=client).error, lastword.Filtered)
    assert len(fake.requests) == 2


TIMEOUTS = {
    "openai-chat": {"timeout": 0.2, "max_retries": 0},
    "anthropic": {"timeout": 0.2, "max_retries": 0},
    "gemini": {"timeout": 200},
    "cohere": {"timeout": 0.2, "max_retries": 0},
    "mistral": {"timeout_ms": 200},
    "ollama": {"timeout": 0.2},
}


@pytest.mark.parametrize("route", TIMEOUTS)
def test_the_callers_timeout_is_kept(fake, route):
    fake.answer(TEXT).stall(times=ALWAYS, seconds=20)
    client = make_client(route, fake.url, guard=True, **TIMEOUTS[route])
    assert "Timeout" in type(call(route, client=client).error).__name__
    assert len(fake.requests) == 1


@pytest.mark.parametrize("route", ["openai-chat", "anthropic", "cohere"])
def test_the_callers_retries_are_kept(fake, route):
    fake.answer(TEXT).http_error(429, headers={"retry-after-ms": "1"}, times=ALWAYS)
    error = call(route, client=make_client(route, fake.url, guard=True, max_retries=1)).error
    assert (error.status_code, len(fake.requests)) == (429, 2)


def test_coheres_settings_and_checks_are_kept(fake):
    fake.answer(TEXT)
    client = make_client("cohere", fake.url, guard=True, client_name="garden")
    with pytest.raises(ValueError, match="chat_stream"):
        client.chat(model="m", messages=[], stream=True)
    assert call("cohere", client=client.v2, cap=20).text == TEXT
    assert {request.headers["x-client-name"] for request in fake.requests} == {"garden"}


STAINLESS = [name for name in ROUTES if name.startswith(("openai", "azure", "anthropic"))]


@pytest.mark.parametrize("route", STAINLESS)
def test_copies_are_guarded(fake, route):
    fake.answer(TEXT)
    client = make_client(route, fake.url, guard=True)
    copies = [
        client.with_options(timeout=30).with_options(max_retries=0),
        client.copy(http_client=httpx2.Client()),
    ]
    for copy in copies:
        assert type(copy) is type(client)
        assert call(route, client=copy, cap=20).text == TEXT
    assert (copies[0].timeout, copies[0].max_retries) == (30, 0)


def test_raw_responses_are_guarded(fake):
    fake.answer(TEXT)
    bare = make_client("openai-chat", fake.url)
    keywords = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 20}
    bare.with_raw_response.chat.completions.create(**keywords)
    client = lastword.guard(bare)
    raw = client.with_raw_response.chat.completions.create(**keywords)
    assert raw.parse().choices[0].message.content == TEXT
    with client.with_streaming_response.chat.completions.create(**keywords) as streamed:
        assert json.loads(streamed.read())["choices"][0]["message"]["content"] == TEXT


def test_anthropic_middleware_runs_above_the_guard(fake):
    fake.answer(TEXT)
    passed = []

    def middleware(request, call_next):
        passed.append(request)
        return call_next(request)

    before = make_client("anthropic", fake.url, guard=True, middleware=[middleware])
    after = make_client("anthropic", fake.url, guard=True).with_middleware(middleware)
    assert [call("anthropic", client=client, cap=20).text for client in (before, after)] == [
        TEXT
    ] * 2
    assert (len(passed), len(fake.requests)) == (2, 4)


def test_a_subclass_stays_itself(fake):
    class Garden(openai.OpenAI):
        bed = "north"

    fake.answer(TEXT)
    client = lastword.guard(Garden(base_url=fake.url, api_key="dummy"))
    assert (type(client), client.bed) == (Garden, "north")
    assert call("openai-chat", client=client, cap=20).text == TEXT


def without(client, *path):
    """A client of some other version, whose insides differ."""
    *owners, name = path
    owner = client
    for step in owners:
        owner = getattr(owner, step)
    setattr(owner, name, object())
    return client


UNGUARDABLE = {
    "a module": lambda url: openai,
    "a class": lambda url: openai.OpenAI,
    "nothing": lambda url: None,
    "a URL": lambda url: url,
    "another service": lambda url: make_client("bedrock", url, service="s3"),
    "Bedrock's control plane": lambda url: make_client("bedrock", url, service="bedrock"),
    "a boto3 session": lambda url: import_module("botocore.session").Session(),
    "openai's resource": lambda url: make_client("openai-chat", url).chat,
    "anthropic's resource": lambda url: make_client("anthropic", url).messages,
    "genai's resource": lambda url: make_client("gemini", url).models,
    "genai's chat": lambda url: make_client("gemini", url).chats.create(model="m"),
    "cohere's resource": lambda url: make_client("cohere-v1", url).v2,
    "mistral's resource": lambda url: make_client("mistral", url).chat,
    "mistral's group": lambda url: make_client("mistral", url).beta,
    "an answer": lambda url: import_module("ollama").Message(role="assistant"),
    "odd openai": lambda url: without(make_client("openai-chat", url), "_client"),
    "odd genai": lambda url: without(make_client("gemini", url), "_api_client", "_httpx_client"),
    "odd cohere": lambda url: without(make_client("cohere", url), "_client_wrapper"),
    "odd mistral": lambda url: without(make_client("mistral", url), "sdk_configuration", "client"),
    "odd ollama": lambda url: without(make_client("ollama", url), "_client"),
    "odd boto3": lambda url: without(make_client("bedrock", url), "_endpoint"),
    "openai with an X.509 identity": lambda url: openai.OpenAI(
        base_url=url.replace("http:", "https:"),
        workload_identity={"type": "x509", "identity_provider_id": "a", "service_account_id": "b"},
    ),
    "cohere on Bedrock": lambda url: import_module("cohere").BedrockClient(
        aws_access_key="dummy", aws_secret_key="dummy", aws_region="us-east-1"
    ),
}


@pytest.mark.parametrize("make", UNGUARDABLE.values(), ids=UNGUARDABLE)
def test_what_cannot_be_guarded_is_refused(fake, make):
    thing = make(fake.url)
    with pytest.raises(TypeError, match=r"cannot guard .*openai, anthropic.*bedrock-runtime"):
        lastword.guard(thing)
