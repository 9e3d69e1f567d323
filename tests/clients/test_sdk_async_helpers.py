"""The SDKs' async stream helpers, on spliced streams. A clock changes who reads the body."""

import pytest

import lastword
from lastword.testing import TEXT, FakeProvider
from tests.support.sdks import make_client

MESSAGES = [{"role": "user", "content": "Tell me."}]

pytestmark = pytest.mark.parametrize("clock", [None, 30])


@pytest.fixture
def fake():
    with FakeProvider(strict=True, prefill="reject") as provider:
        provider.answer(TEXT).reasoning().reset(60)
        yield provider


def client_of(fake, route, clock):
    policy = lastword.Policy(idle_timeout=clock)
    return make_client(route, fake.url, guard=policy, asynchronous=True)


async def test_chat(fake, clock):
    async with (
        client_of(fake, "openai-chat", clock) as client,
        client.chat.completions.stream(model="m", messages=MESSAGES) as stream,
    ):
        assert (await stream.get_final_completion()).choices[0].message.content == TEXT


async def test_responses(fake, clock):
    async with (
        client_of(fake, "openai-responses", clock) as client,
        client.responses.stream(model="m", input=MESSAGES) as stream,
    ):
        response = await stream.get_final_response()
    assert response.output_text == TEXT
    assert TEXT.endswith(fake.conversations[response.id][-1].text)


async def test_messages(fake, clock):
    async with (
        client_of(fake, "anthropic", clock) as client,
        client.messages.stream(model="m", messages=MESSAGES, max_tokens=1000) as stream,
    ):
        assert await stream.get_final_text() == TEXT
