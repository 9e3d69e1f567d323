"""The checks that need no guard, on each SDK's own objects and streams."""

import inspect

import pytest

import lastword
from lastword.testing import TEXT, FakeProvider
from tests.support.sdks import DIALECT_ROUTES, ROUTES, TOOL, Ask, aclose, call, make_client

CLIENTS = [*DIALECT_ROUTES, "mistral", "boto-invoke", "cohere-v1", "ollama-generate"]
ARGUMENTS = {"path": "a.txt", "content": None, "nested_key": {"camelCase": [1, 2.5]}}

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:NEW_REASON")


@pytest.fixture
def fake():
    with FakeProvider() as provider:
        yield provider


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("route", CLIENTS)
def test_diagnose_unwrap_and_tool_calls(fake, route, stream):
    client = make_client(route, fake.url)

    def answer(**ask):
        seen = call(route, client=client, stream=stream, **ask)
        fake.clear()
        assert seen.error is None
        return seen.response

    fake.answer(TEXT).reasoning()
    whole = answer()
    ending = lastword.diagnose(whole)
    assert (ending.finish, ending.dialect) == ("stop", ROUTES[route].dialect)
    assert lastword.unwrap(whole) == TEXT
    assert stream or ending.usage.output_tokens

    fake.answer(TEXT)
    with pytest.raises(lastword.Truncated) as cut:
        lastword.unwrap(answer(cap=20))
    assert cut.value.ending.text == TEXT[:80]

    fake.answer(TEXT).unknown_reason(20, label="NEW_REASON")
    ending = lastword.diagnose(answer())
    assert (ending.finish, ending.raw) == ("unknown", "NEW_REASON")

    if ROUTES[route].dialect != "ollama":
        fake.answer(TEXT).filter(20)
        assert lastword.diagnose(answer()).finish in ("content_filter", "refusal")

    if ROUTES[route].has_tools:
        fake.tool_call(TOOL, ARGUMENTS)
        calls = lastword.tool_calls(answer(tools=True))
        assert [(one.name, one.arguments) for one in calls] == [(TOOL, ARGUMENTS)]
        fake.tool_call(TOOL, path="a.txt", content=TEXT)
        with pytest.raises(lastword.Truncated):
            lastword.tool_calls(answer(tools=True, cap=20))


FAULTS = {
    "cut": lastword.Truncated,
    "close": lastword.Interrupted,
    "reset": lastword.Interrupted,
    "error": lastword.ProviderFailed,
}


@pytest.mark.parametrize("route", CLIENTS)
def test_watch(fake, route):
    client = make_client(route, fake.url)
    fake.answer(TEXT)
    chunks = list(lastword.watch(ROUTES[route].send(client, Ask(stream=True), False)))
    assert lastword.unwrap(chunks) == TEXT
    for fault, error in FAULTS.items():
        fake.clear()
        getattr(fake.answer(TEXT), fault)(20)
        with pytest.raises(error) as caught:
            list(lastword.watch(ROUTES[route].send(client, Ask(stream=True), False)))
        assert caught.value.ending.text == TEXT[:80], fault


@pytest.mark.parametrize("route", [name for name in CLIENTS if ROUTES[name].has_async])
async def test_watch_async(fake, route):
    client = make_client(route, fake.url, asynchronous=True)

    async def watched():
        stream = ROUTES[route].send(client, Ask(stream=True), True)
        stream = await stream if inspect.isawaitable(stream) else stream
        return [chunk async for chunk in lastword.watch(stream)]

    fake.answer(TEXT)
    assert lastword.unwrap(await watched()) == TEXT
    for fault, error in FAULTS.items():
        fake.clear()
        getattr(fake.answer(TEXT), fault)(20)
        with pytest.raises(error):
            await watched()
    await aclose(client)
