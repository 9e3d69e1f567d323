"""The caller's handlers, exceptions, settings and keys stay its own."""

import pickle
import signal
from importlib import import_module

import anthropic
import httpx
import httpx2
import openai
import pydantic
import pytest

import lastword
from lastword.checks.framework_retries import CHECKS
from lastword.testing import ALWAYS, TEXT, FakeProvider
from tests.clients.libraries import LIBRARIES, PATH, post
from tests.support import needs
from tests.support.sdks import AWS_KEY, KEY, call, make_client, ways
from tests.support.wire import ask

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


class Rows(pydantic.BaseModel):
    rows: list[str]


@pytest.fixture(autouse=True)
def uninstalled():
    yield
    lastword.uninstall()


@pytest.mark.parametrize(
    ("fault", "handled"),
    [("cut", openai.LengthFinishReasonError), ("filter", openai.ContentFilterFinishReasonError)],
)
def test_the_handlers_around_parse_still_run(fake, fault, handled):
    getattr(fake.json({"rows": [TEXT]}), fault)(20, times=ALWAYS)
    client = make_client("openai-chat", fake.url, guard=lastword.Policy(max_requests=1))
    with pytest.raises(handled) as caught:
        client.chat.completions.parse(**ask(), response_format=Rows)
    error = caught.value
    assert TEXT[:20] not in f"{error} {error!r} {error.args} {vars(error)}"
    for each in (error, pickle.loads(pickle.dumps(error))):
        assert each.completion.choices[0].message.content == error.ending.text
        assert each.completion.usage.completion_tokens == error.ending.usage.output_tokens


@pytest.mark.parametrize("route", ["openai-chat", "anthropic"])
def test_instructors_handler_still_runs(fake, route):
    instructor = needs.package("instructor")
    incomplete = import_module("instructor.core").IncompleteOutputException
    fake.tool_call("Rows", rows=[TEXT]).cut(20, times=ALWAYS)
    wrap = instructor.from_anthropic if route == "anthropic" else instructor.from_openai
    client = wrap(make_client(route, fake.url, guard=lastword.Policy(max_requests=1)))
    with pytest.raises(incomplete) as caught:
        client.create(**ask(max_tokens=999), response_model=Rows, max_retries=3)
    assert caught.value.last_completion.usage and len(fake.requests) == 1


def test_langchains_handlers_still_run(fake):
    errors = needs.package("langchain_core.exceptions")
    model = needs.package("langchain_openai").ChatOpenAI(base_url=fake.url, api_key="dummy")
    fake.answer(TEXT).disconnect(20, times=ALWAYS)
    lastword.install(max_requests=1)
    with pytest.raises(lastword.Interrupted) as caught:
        model.invoke("Go.")
    assert isinstance(caught.value, openai.APIConnectionError)
    assert isinstance(caught.value, errors.ModelConnectionError) and len(fake.requests) == 1


@pytest.mark.parametrize(("module", "kind", "name"), [check[:3] for check in CHECKS])
def test_each_frameworks_retry_check_is_where_we_look(module, kind, name):
    owner = needs.package(module)
    assert callable(getattr(getattr(owner, kind) if kind else owner, name))


def test_mistral_does_not_retry_our_connection_error(fake):
    utils = import_module("mistralai.client.utils")
    retries = utils.RetryConfig("backoff", utils.BackoffStrategy(1, 1, 1, 2000), True)
    fake.answer(TEXT).disconnect(20, times=ALWAYS)
    policy = lastword.Policy(max_requests=1)
    error = call(
        "mistral", client=make_client("mistral", fake.url, guard=policy, retry_config=retries)
    ).error
    assert isinstance(error, httpx2.TransportError) and len(fake.requests) == 1


@pytest.mark.parametrize(("package", "name"), [("groq", "Groq"), ("together", "Together")])
@pytest.mark.parametrize("guard", [lastword.guard, lambda client: lastword.install() or client])
def test_the_other_sdks_of_openais_generator(fake, package, name, guard):
    sdk = needs.package(package)
    client = guard(getattr(sdk, name)(base_url=fake.url, api_key="dummy"))
    fake.answer(TEXT)
    assert call("openai-chat", client=client.with_options(timeout=9), cap=20).text == TEXT
    for stream, handled in [(False, sdk.APIConnectionError), (True, httpx.RemoteProtocolError)]:
        fake.clear()
        fake.answer(TEXT).disconnect(20, times=ALWAYS)
        with lastword.options(max_requests=1):
            error = call("openai-chat", client=client, stream=stream).error
        assert isinstance(error, lastword.Interrupted) and isinstance(error, handled)
        assert len(fake.requests) == 1


def test_a_part_that_would_bypass_the_guard_is_refused(fake, monkeypatch):
    client = make_client("anthropic", fake.url, middleware=[lambda request, go: go(request)])
    monkeypatch.delattr(anthropic._base_client.BaseClient, "middleware")
    with pytest.raises(TypeError, match="unguarded client"):
        lastword.guard(client)


@pytest.mark.parametrize("error", [KeyError, TimeoutError, PermissionError])
@pytest.mark.parametrize("stream", [False, True])
def test_a_hooks_exception_passes_through_a_repair(fake, error, stream):
    def hook(request):
        if fake.requests:
            raise error

    fake.answer(TEXT).cut(20)
    client = lastword.http_client(event_hooks={"request": [hook]})
    with pytest.raises(error) as caught, lastword.capture() as endings:
        client.post(fake.url + PATH, json=ask(stream=stream))
    assert (type(caught.value), len(fake.requests)) == (error, 1)
    assert [ending.record.outcome for ending in endings] == ["left"]


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="there are no alarms here")
@pytest.mark.parametrize("library", ["httpx2", "requests"])
@pytest.mark.parametrize("at", [0, 40])
def test_a_signals_exception_passes_through_a_repair(fake, library, at):
    class TimeIsUp(Exception):
        pass

    def ring(*_):
        if len(fake.requests) == 2:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise TimeIsUp

    fake.answer(TEXT).cut(20).stall(at)
    lastword.install(on_length="raise_budget", delivery="buffered", idle_timeout=60)
    usual = signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, 0.1, 0.1)
    try:
        with pytest.raises(TimeIsUp):
            post(library, fake.url, stream=True)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, usual)
    assert fake.wait_idle() and len(fake.requests) == 2


@pytest.mark.parametrize("lib", [httpx, httpx2])
def test_settings_take_effect_on_the_client_that_gets_them(fake, lib):
    fake.answer(TEXT)
    original, hooked = lib.Client(), []
    guarded = lastword.guard(original)
    guarded.auth, guarded.event_hooks = ("ann", "dummy"), {"request": [hooked.append]}
    original.headers = {"x-team": "blue"}
    lastword.guard(guarded).post(fake.url + PATH, json=ask(max_tokens=20))
    original.post(fake.url + PATH, json=ask())
    assert ["authorization" in sent.headers for sent in fake.requests] == [True, True, False]
    assert len(hooked) == 2 and {sent.headers["x-team"] for sent in fake.requests} == {"blue"}
    original.close()
    with pytest.raises(RuntimeError, match="closed"):
        guarded.get(fake.url)


@pytest.fixture
def spare(fake):
    fake.answer(TEXT).disconnect(20, times=ALWAYS)
    with FakeProvider() as provider:
        provider.answer(TEXT)
        yield provider


def everything_sent(provider):
    assert provider.requests
    return repr([(dict(sent.headers), sent.query) for sent in provider.requests])


class Signing(httpx2.HTTPTransport):
    def handle_request(self, request):
        request.headers["x-signature"] = "secret"
        return super().handle_request(request)


async def add_key(request, send=None):
    request.headers["x-hooked"] = "secret"
    return send and await send(request)


def credentials(library):
    """Every way that a client of this library has to add one."""
    given = {"headers": {"x-token": "secret"}, "cookies": {"session": "secret"}}
    if library == "aiohttp":
        return given | {"middlewares": [add_key]}
    given |= {"auth": ("secret", ""), "params": {"key": "secret"}}
    if library == "requests":
        return given | {
            "cookies": import_module("requests.cookies").cookiejar_from_dict(given["cookies"])
        }
    hook = add_key if "async" in library else lambda sent: sent.headers.update({"hooked": "secret"})
    return (
        given
        | {"event_hooks": {"request": [hook]}}
        | ({"transport": Signing()} if library == "httpx2" else {})
    )


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_fallback_gets_none_of_a_clients_credentials(fake, spare, library):
    lastword.install(fallbacks=[lastword.Fallback(spare.url + "/v1", "spare-key")])
    assert (
        lastword.unwrap(post(library, fake.url, stream=True, client=credentials(library)).body)
        == TEXT
    )
    assert "secret" in everything_sent(fake)
    assert "secret" not in everything_sent(spare)
    assert {sent.headers["authorization"] for sent in spare.requests} == {"Bearer spare-key"}


@pytest.mark.parametrize(
    ("route", "asynchronous"), ways(["openai-chat", "anthropic-bedrock", "gemini", "bedrock"])
)
def test_a_fallback_gets_none_of_an_sdks(spare, route, asynchronous):
    base = spare.url + "/v1" * (route == "openai-chat")
    policy = lastword.Policy(fallbacks=[lastword.Fallback(base)])
    with FakeProvider() as first:
        first.answer(TEXT).disconnect(20, times=ALWAYS)
        seen = call(route, first.url, guard=policy, asynchronous=asynchronous)
    assert (seen.text, seen.error) == (TEXT, None)
    assert KEY not in everything_sent(spare) and AWS_KEY not in everything_sent(spare)
