"""What must hold under every supported version of the openai and anthropic SDKs."""

import gc

import anthropic
import openai
import pytest

import lastword
from lastword.testing import TEXT, FakeProvider
from tests.support.sdks import call, make_client

ROUTES = ["openai-chat", "openai-responses", "azure-chat", "anthropic"]
ARGUMENTS = {"path": "a.txt", "content": TEXT}
ASK = {"model": "m", "messages": [{"role": "user", "content": "Go."}], "max_tokens": 40}

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def fake():
    with FakeProvider() as provider:
        yield provider


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("asynchronous", [False, True])
def test_repairs_and_failures(fake, route, stream, asynchronous):
    def ask(**fields):
        return call(route, fake.url, stream=stream, asynchronous=asynchronous, **fields)

    assert ask(cap=60).text == TEXT
    fake.clear()
    fake.tool_call("write_file", ARGUMENTS).reset(at=30)
    assert ask(tools=True).calls == [("write_file", ARGUMENTS)]
    fake.clear()
    fake.answer().unknown_reason()
    error = ask().error
    assert isinstance(error, lastword.UnknownFinish) and len(fake.requests) == 1
    assert isinstance(
        error, anthropic.AnthropicError if route == "anthropic" else openai.OpenAIError
    )
    fake.clear()
    fake.answer().http_error(400, "Not that.")
    assert "Not that." in str(ask().error)


def test_the_stream_helpers(fake):
    chats = make_client("openai-chat", fake.url, guard=True)
    with chats.chat.completions.stream(**ASK) as stream:
        assert stream.get_final_completion().choices[0].message.content == TEXT
    with chats.responses.stream(model="m", input="Go.", max_output_tokens=40) as stream:
        assert stream.get_final_response().output_text == TEXT
    with make_client("anthropic", fake.url, guard=True).messages.stream(**ASK) as stream:
        assert stream.get_final_text() == TEXT


def test_a_client_that_was_in_use_is_guarded_all_through(fake):
    original = make_client("openai-chat", fake.url)
    cut = original.with_raw_response.chat.completions.create(**ASK).parse()
    guarded = lastword.guard(original)
    assert lastword.diagnose(cut, ASK).cause == "output_budget"
    assert original.chat.completions.create(**ASK).choices[0].finish_reason == "length"
    del original
    gc.collect()
    assert lastword.unwrap(guarded.with_raw_response.chat.completions.create(**ASK)) == TEXT
    assert lastword.unwrap(guarded.with_options(timeout=9).chat.completions.create(**ASK)) == TEXT
