"""Each official SDK reads the fake provider's whole answers, and takes its turns back."""

import json

import httpx
import pydantic
import pytest

from lastword.testing import TEXT
from tests.support.sdks import DIALECT_ROUTES, ROUTES, call, make_client, ways

SAID = "Voilà: 完成 🙂. Here it is."
FILE = {"path": "a.txt", "content": 'één\n"two"'}
ASK = [{"role": "user", "content": "Write it."}]
streams = pytest.mark.parametrize("stream", [False, True])


class Invoice(pydantic.BaseModel):
    number: str
    total: float


@pytest.fixture
def loop(fake):
    turn = fake.answer(SAID).reasoning("Two files.").search("files")
    turn.tool_call("write_file", FILE).tool_call("write_file", path="b")
    fake.answer("Both are written.")
    return fake


@pytest.mark.parametrize(("route", "asynchronous"), ways())
def test_text_and_calls(loop, route, asynchronous):
    calls = [("write_file", FILE), ("write_file", {"path": "b"})] * ROUTES[route].has_tools
    loop.split = 61
    for stream in (False, True):
        seen = call(route, loop.url, guard=False, asynchronous=asynchronous, stream=stream)
        assert (seen.error, seen.text, seen.calls) == (None, SAID, calls)
        assert seen.reason
    assert {request.dialect for request in loop.requests} == {ROUTES[route].dialect}


@streams
@pytest.mark.parametrize("route", [*DIALECT_ROUTES, "mistral", "cohere-v1", "ollama-generate"])
def test_without_a_script(fake, route, stream):
    def ask(**asked):
        return call(route, fake.url, guard=False, stream=stream, **asked)

    assert ask().text == TEXT
    assert ask(cap=20).text == TEXT[:80]
    if route != "openai-completions":
        assert isinstance(json.loads(ask(json=True).text), dict)
    if route != "openai-responses":
        assert ask(stop=["dusk", "stairs"]).text == "The lighthouse keeper climbed the "
    if ROUTES[route].has_tools:
        [(name, arguments)] = ask(tools=True).calls
        assert name == "write_file"
        assert route == "cohere-v1" or arguments["path"] == TEXT


@streams
@pytest.mark.parametrize("route", ["openai-chat", "openai-responses", "anthropic"])
def test_the_sdks_own_types_validate(loop, route, stream):
    with make_client(route, loop.url, _strict_response_validation=True) as client:
        seen = call(route, client=client, stream=stream)
    assert (seen.error, seen.text) == (None, SAID)


def test_chat_helpers(loop):
    with make_client("openai-chat", loop.url) as client:
        chat = client.chat.completions
        with chat.stream(model="m", messages=ASK) as stream:
            message = stream.get_final_completion().choices[0].message
        assert json.loads(message.tool_calls[0].function.arguments) == FILE
        results = [
            {"role": "tool", "tool_call_id": c.id, "content": ""} for c in message.tool_calls
        ]
        reply = chat.create(model="m", messages=[*ASK, message.to_dict(), *results])
        assert reply.choices[0].message.content == "Both are written."
        loop.clear()
        parsed = chat.parse(model="m", messages=ASK, response_format=Invoice, n=2)
        assert [type(choice.message.parsed) for choice in parsed.choices] == [Invoice] * 2


@pytest.mark.parametrize("stored", [False, True])
def test_responses_helper(loop, stored):
    with make_client("openai-responses", loop.url) as client:
        with client.responses.stream(model="m", input=ASK) as stream:
            first = stream.get_final_response()
        kinds = ["reasoning", "web_search_call", "message", "function_call", "function_call"]
        assert ([item.type for item in first.output], first.output_text) == (kinds, SAID)
        results = [
            {"type": "function_call_output", "call_id": item.call_id, "output": "ok"}
            for item in first.output[3:]
        ]
        history = [] if stored else [*ASK, *(item.to_dict() for item in first.output)]
        link = {"previous_response_id": first.id} if stored else {}
        second = client.responses.create(model="m", input=history + results, **link)
    assert second.output_text == "Both are written."
    said = [(message.role, message.text) for message in loop.conversations[second.id]]
    assert said == [
        ("user", "Write it."),
        ("assistant", SAID),
        ("tool", "okok"),
        ("assistant", "Both are written."),
    ]


@pytest.mark.parametrize("route", ["anthropic", "anthropic-bedrock", "anthropic-vertex"])
def test_messages_helper(loop, route):
    with make_client(route, loop.url) as client:
        with client.messages.stream(model="m", max_tokens=99, messages=ASK) as stream:
            first = stream.get_final_message()
        thinking, _, _, text, one, two = first.content
        assert (thinking.thinking, text.text, one.input) == ("Two files.", SAID, FILE)
        results = [{"type": "tool_result", "tool_use_id": use.id} for use in (one, two)]
        turns = [{"role": "assistant", "content": first.content}]
        turns.append({"role": "user", "content": results})
        second = client.messages.create(model="m", max_tokens=99, messages=ASK + turns)
    assert second.content[0].text == "Both are written."


@streams
def test_gemini_runs_the_tool_loop_itself(loop, stream):
    written = []

    def write_file(path: str, content: str = "") -> str:
        written.append(path)
        return "ok"

    seen = call(
        "gemini", loop.url, guard=False, stream=stream, extra={"config": {"tools": [write_file]}}
    )
    assert (seen.error, written) == (None, ["a.txt", "b"])
    assert seen.text.endswith("Both are written.")


def test_interactions_build_on_a_stored_one(loop):
    first = call("gemini-interactions", loop.url, guard=False).response
    results = [
        {"type": "function_result", "call_id": step.id, "name": step.name, "result": "ok"}
        for step in first.steps[2:]
    ]
    extra = {"input": results, "previous_interaction_id": first.id}
    seen = call("gemini-interactions", loop.url, guard=False, extra=extra)
    assert (seen.error, seen.text) == (None, "Both are written.")


def test_converse_takes_its_turn_back(loop):
    message = call("bedrock", loop.url, guard=False).response["output"]["message"]
    results = [
        {"toolResult": {"toolUseId": block["toolUse"]["toolUseId"], "content": []}}
        for block in message["content"][2:]
    ]
    turns = [{"role": "user", "content": [{"text": "Go."}]}, message]
    turns.append({"role": "user", "content": results})
    seen = call("bedrock", loop.url, guard=False, extra={"messages": turns})
    assert (seen.error, seen.text) == (None, "Both are written.")


@streams
def test_in_the_process_under_an_httpx_sdk(fake, stream):
    fake.answer(SAID)
    with httpx.Client(transport=fake.transport()) as http:
        client = make_client("cohere", "http://127.0.0.1", httpx_client=http)
        assert call("cohere", client=client, stream=stream).text == SAID
    assert fake.connections == 0


@pytest.mark.parametrize("route", ["openai-chat", "anthropic", "bedrock", "anthropic-bedrock"])
def test_a_rate_limit_is_one_that_the_sdk_retries(fake, route):
    fake.answer(SAID).rate_limit()
    assert call(route, fake.url, guard=False).text == SAID
    assert [request.status for request in fake.requests] == [429, 200]
