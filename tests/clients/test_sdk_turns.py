"""The turns that a repair adds, against the orders that each API is known to reject."""

import json

import httpx2
import openai
import pytest

import lastword
from lastword.repair import memory
from lastword.testing import TEXT, FakeProvider
from tests.support.sdks import KEY, TOOL, call, make_client

SHORTEN = lastword.Policy(on_length="shorten")
QUESTION = {"role": "user", "content": "Tell me."}
HIGH_EFFORT = {"type": "enabled", "maxReasoningEffort": "high"}
PROMPT_ARN = "arn:aws:bedrock:us-east-1:123456789012:prompt/ABCDEFGHIJ:1"


@pytest.fixture
def fake():
    memory.forget()
    with FakeProvider() as provider:
        yield provider


def test_gemini_gets_no_text_beside_function_responses(fake):
    fake.answer(TEXT).cut(20)
    contents = [
        {"role": "user", "parts": [{"text": "Tell me."}]},
        {"role": "model", "parts": [{"function_call": {"name": TOOL, "args": {}}}]},
        {"role": "user", "parts": [{"function_response": {"name": TOOL, "response": {}}}]},
    ]
    call("gemini", fake.url, guard=SHORTEN, extra={"contents": contents})
    first, second = (sent.json["contents"] for sent in fake.requests[:2])
    assert second[:-1] == first
    assert second[-1]["role"] == "user" and "Keep your whole" in second[-1]["parts"][0]["text"]


def test_gemini_keeps_a_question_given_as_a_lone_part(fake):
    fake.answer(TEXT).cut(20)
    body = {"contents": {"role": "user", "parts": {"text": "Tell me."}}}
    with lastword.guard(httpx2.Client(), SHORTEN.replace(on_incomplete="pass")) as client:
        client.post(f"{fake.url}/v1beta/models/m:generateContent", json=body)
    assert fake.requests[1].json["contents"][0]["parts"][0] == {"text": "Tell me."}


def test_deepseek_gets_reasoning_on_the_turn_that_is_added(fake):
    fake.prefill = "reject"
    fake.answer(TEXT).close(40)
    client = openai.OpenAI(
        api_key=KEY,
        base_url="https://api.deepseek.com",
        http_client=httpx2.Client(transport=fake.transport()),
    )
    seen = call("openai-chat", client=lastword.guard(client), stream=True, tools=True)
    assert seen.text == TEXT
    assert fake.requests[-1].json["messages"][1]["reasoning_content"]


@pytest.mark.parametrize("variables", [{}, {"promptVariables": {"topic": {"text": "tides"}}}])
def test_a_stored_prompt_is_guarded_and_not_probed(fake, variables):
    fake.answer(TEXT).close(40)
    client = lastword.guard(make_client("bedrock", fake.url))
    events = client.converse_stream(modelId=PROMPT_ARN, **variables)["stream"]
    deltas = (event.get("contentBlockDelta", {}).get("delta", {}) for event in events)
    assert "".join(delta.get("text", "") for delta in deltas) == TEXT
    _, second = (sent.json for sent in fake.requests)
    assert [turn["role"] for turn in second.pop("messages")] == ["assistant", "user"]
    assert second == variables


def test_a_probe_is_billed_to_the_calls_project(fake):
    fake.answer(TEXT).close(40)
    extra = {"projectIdentifier": "project", "requestMetadata": {"team": "a"}}
    assert call("bedrock", fake.url, stream=True, extra=extra).text == TEXT
    assert fake.requests[1].kind == "probe" and fake.requests[1].json.items() >= extra.items()


def shortened(fake, route, messages, model="m"):
    fake.answer(TEXT).cut(20)
    call(route, fake.url, guard=SHORTEN, model=model, extra={"messages": messages})
    return fake.requests[1].json["messages"]


@pytest.mark.parametrize(
    ("route", "model", "added"),
    [
        ("mistral", "m", ["assistant", "user"]),
        ("openai-chat", "mistralai/Devstral-Small", ["assistant", "user"]),
        ("openai-chat", "gpt-4.1", ["user"]),
    ],
)
def test_mistral_gets_no_user_turn_after_a_result(fake, route, model, added):
    function = {"name": TOOL, "arguments": "{}"}
    messages = [
        QUESTION,
        {"role": "assistant", "tool_calls": [{"id": "a", "function": function}]},
        {"role": "tool", "tool_call_id": "a", "content": "ok"},
    ]
    assert [turn["role"] for turn in shortened(fake, route, messages, model)[3:]] == added


@pytest.mark.parametrize(
    ("model", "blocks"),
    [
        ("meta.llama4", [["toolResult"], ["text"], ["text"]]),
        ("anthropic.claude-opus", [["toolResult", "text"]]),
    ],
)
def test_only_claude_gets_text_in_the_turn_of_a_result(fake, model, blocks):
    use = {"toolUse": {"toolUseId": "a", "name": TOOL, "input": {}}}
    messages = [
        {"role": "user", "content": [{"text": "Tell me."}]},
        {"role": "assistant", "content": [use]},
        {"role": "user", "content": [{"toolResult": {"toolUseId": "a", "content": []}}]},
    ]
    sent = shortened(fake, "bedrock", messages, model)[2:]
    assert [[name for block in turn["content"] for name in block] for turn in sent] == blocks


@pytest.mark.parametrize(
    ("route", "last"),
    [
        ("anthropic", {"role": "system", "content": "Be kind."}),
        ("anthropic", {"role": "assistant", "content": "Well,"}),
        ("mistral", {"role": "assistant", "content": "Well,", "prefix": True}),
    ],
)
def test_a_prefill_or_system_turn_stays_last(fake, route, last):
    question, sent_last = shortened(fake, route, [QUESTION, last])
    assert "Keep your whole" in question["content"] and sent_last == last


def test_json_that_a_block_prefills_is_joined_as_json(fake):
    rest = json.dumps({"story": TEXT}).removeprefix('{"story": "')
    fake.answer(rest).close(40)
    messages = [
        {"role": "user", "content": [{"text": "Tell me."}]},
        {"role": "assistant", "content": [{"text": '{"story": "'}]},
    ]
    seen = call("bedrock", fake.url, stream=True, extra={"messages": messages})
    assert (seen.error, seen.text) == (None, rest)


@pytest.mark.parametrize(
    "ask",
    [
        {"model": PROMPT_ARN},
        {"extra": {"additionalModelRequestFields": {"reasoningConfig": HIGH_EFFORT}}},
    ],
    ids=["stored prompt", "Nova's high effort"],
)
def test_a_request_that_takes_no_cap_is_continued_without_one(fake, ask):
    fake.answer(TEXT).cut(40)
    assert call("bedrock", fake.url, cap=None, **ask).text == TEXT
    assert [sent.cap for sent in fake.requests if sent.kind != "probe"] == [None, None]

    fake.clear()
    fake.answer("").tool_call(TOOL, {"path": TEXT}).cut(40)
    seen = call("bedrock", fake.url, cap=None, **ask)
    assert "cannot be given a budget" in str(seen.error) and len(fake.requests) == 1


@pytest.mark.parametrize("route", ["anthropic", "bedrock"])
@pytest.mark.parametrize(("model", "blocks"), [("claude-opus-5-5", 1), ("claude-opus-5", 2)])
def test_bound_thinking_is_not_put_after_another_attempts(fake, route, model, blocks):
    arguments = {"path": TEXT}
    fake.answer("").tool_call(TOOL, arguments).reasoning(tokens=12).close(40)
    seen = call(route, fake.url, model=model, stream=True, tools=True)
    assert (seen.calls, seen.error) == ([(TOOL, arguments)], None)
    events = [event if route == "bedrock" else event.to_dict() for event in seen.response]
    deltas = [str(event) for event in events if "delta" in str(event).lower()]
    assert sum("'signature'" in delta for delta in deltas) == blocks
    assert list(seen.parts) == [blocks]
