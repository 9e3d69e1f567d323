import json

import httpx
import pytest

import lastword
from lastword.testing import TEXT
from tests.frameworks.faults import (
    ARGUMENTS,
    each_cut_call,
    each_lasting_fault,
    fails_once,
    streamed_or_not,
)
from tests.support import needs
from tests.support.sdks import FUNCTION, make_client

litellm = needs.package("litellm")
handlers = needs.package("litellm.llms.custom_httpx.http_handler")

MESSAGES = [{"role": "user", "content": "Write it."}]
TOOLS = [{"type": "function", "function": FUNCTION}]
sync_or_async = pytest.mark.parametrize("asynchronous", [False, True], ids=["sync", "async"])


@pytest.fixture(autouse=True)
def unguarded_afterwards(monkeypatch):
    for name in ("client_session", "aclient_session"):
        monkeypatch.setattr(litellm, name, None)
    monkeypatch.setattr(litellm, "module_level_client", handlers.HTTPHandler())
    monkeypatch.setattr(litellm, "module_level_aclient", handlers.AsyncHTTPHandler())
    monkeypatch.setattr(litellm, "suppress_debug_info", True)
    yield
    lastword.uninstall()
    litellm.in_memory_llm_clients_cache.flush_cache()


@pytest.fixture(params=["openai", "anthropic"])
def target(request, fake):
    return {"model": f"{request.param}/test-model", "api_base": fake.url, "api_key": "dummy"}


async def message_of(caller, asynchronous, stream, **keywords):
    keywords = {"messages": MESSAGES, "stream": stream, "max_tokens": 1000} | keywords
    result = await caller.acompletion(**keywords) if asynchronous else caller.completion(**keywords)
    if stream:
        chunks = [chunk async for chunk in result] if asynchronous else list(result)
        result = litellm.stream_chunk_builder(chunks)
    return result.choices[0].message


@sync_or_async
@streamed_or_not
@pytest.mark.parametrize(
    "target", ["openai", "openai/responses", "anthropic", "gemini", "mistral"], indirect=True
)
async def test_cut_text_is_made_whole(fake, target, asynchronous, stream):
    fake.answer(TEXT)
    keywords = target | {"max_tokens": 40}
    assert (await message_of(litellm, asynchronous, stream, **keywords)).content == TEXT[:160]
    lastword.guard_litellm()
    assert (await message_of(litellm, asynchronous, stream, **keywords)).content == TEXT


@each_cut_call
@streamed_or_not
async def test_only_the_whole_call_is_returned(fake, target, cut, stream):
    lastword.guard_litellm()
    cut(fake.tool_call("write_file", ARGUMENTS))
    [call] = (await message_of(litellm, True, stream, tools=TOOLS, **target)).tool_calls
    assert (json.loads(call.function.arguments), len(fake.requests)) == (ARGUMENTS, 2)


@each_lasting_fault
@sync_or_async
@streamed_or_not
@pytest.mark.parametrize("routed", [False, True], ids=["num_retries", "Router"])
async def test_its_retries_leave_our_failures_alone(
    fake, target, fault, asynchronous, stream, routed
):
    lastword.guard_litellm()
    caller, keywords = litellm, target | {"num_retries": 2}
    if routed:
        caller = litellm.Router([{"model_name": "main", "litellm_params": target}], num_retries=2)
        keywords = {"model": "main"}
    with fails_once(fake, fault):
        await message_of(caller, asynchronous, stream, tools=TOOLS, **keywords)


async def test_it_still_retries_an_http_error(fake, target):
    lastword.guard_litellm()
    fake.answer(TEXT).http_error(503, headers={"retry-after-ms": "1"})
    assert (await message_of(litellm, True, False, num_retries=1, **target)).content == TEXT


async def test_a_second_call_changes_the_policy(fake, target):
    fake.answer(TEXT)
    lastword.guard_litellm()
    assert (await message_of(litellm, False, False, max_tokens=40, **target)).content == TEXT
    lastword.guard_litellm(accept={"length"})
    assert (await message_of(litellm, False, False, max_tokens=40, **target)).content == TEXT[:160]


@each_lasting_fault
@pytest.mark.parametrize("target", ["openai"], indirect=True)
async def test_a_guarded_session_or_client_is_enough_for_openai(fake, target, fault):
    client = make_client("openai-chat", fake.url, guard=True)
    with fails_once(fake, fault):
        await message_of(litellm, False, False, client=client, num_retries=2, tools=TOOLS, **target)
    fake.clear()
    litellm.aclient_session = lastword.async_http_client()
    with fails_once(fake, fault):
        await message_of(litellm, True, False, num_retries=2, tools=TOOLS, **target)


@pytest.mark.parametrize("target", ["openai"], indirect=True)
async def test_the_callers_session_is_kept(fake, target):
    fake.answer(TEXT)
    lastword.guard_litellm()
    litellm.client_session = httpx.Client(headers={"x-team": "blue"})
    assert (await message_of(litellm, False, False, max_tokens=40, **target)).content == TEXT
    assert [sent.headers["x-team"] for sent in fake.requests] == ["blue"] * 2


@pytest.mark.parametrize("target", ["openai"], indirect=True)
async def test_a_fallback_to_another_model_still_runs(fake, target):
    lastword.guard_litellm()
    fake.answer(TEXT).filter(20, times=1)
    spare = target | {"model": "openai/spare"}
    models = [{"model_name": "main", "litellm_params": target}]
    models += [{"model_name": "spare", "litellm_params": spare}]
    router = litellm.Router(models, fallbacks=[{"main": ["spare"]}])
    assert (await message_of(router, True, False, model="main")).content == TEXT
    assert [sent.json["model"] for sent in fake.requests] == ["test-model", "spare"]
