"""A repaired answer, as the SDK's own accumulator puts it together, is a turn like any other.

The fake provider is strict: it rejects a bad signature, an unknown call id and an unknown
previous response.
"""

import json

import pytest
from google.genai import types

import lastword
from lastword.repair import memory
from lastword.testing import TEXT, FakeProvider
from tests.support.sdks import FUNCTION, PARAMETERS, TOOL, call, make_client

QUESTION = {"role": "user", "content": "Tell me."}
THANKS = {"role": "user", "content": "Thanks."}
PREAMBLE = "I will write the file now, and then tell you how it went, as you asked me to do."
ARGUMENTS = {"path": "a.txt", "content": TEXT}
THINKING = 12

# Where each fault strikes, in tokens. The reasoning ends at 12, and the preamble at 32.
FAULTS = {
    "cut in the text": lambda turn: turn.cut(24),
    "cut later": lambda turn: turn.cut(60),
    "cut, then closed": lambda turn: turn.cut(24).close(30),
    "closed in the text": lambda turn: turn.close(24),
    "reset later": lambda turn: turn.reset(60),
    "error later": lambda turn: turn.error(60),
}

pytestmark = [
    pytest.mark.parametrize("tools", [False, True], ids=["text", "call"]),
    pytest.mark.parametrize(
        ("stream", "fault", "prefill"),
        [
            (False, "cut later", "honour"),
            (False, "limit", "honour"),
            (False, "limit", "reject"),
            *((True, fault, prefill) for fault in FAULTS for prefill in ("honour", "reject")),
        ],
    ),
    pytest.mark.filterwarnings("ignore::DeprecationWarning"),
]


@pytest.fixture(scope="module")
def provider():
    # Few events, since some SDKs take milliseconds to parse one.
    with FakeProvider(strict=True, chunk=24) as provider:
        provider.clients = {}
        yield provider


@pytest.fixture
def fake(provider, tools, fault, prefill):
    """Its first answer needs a repair. Afterwards, the second turn must have been accepted."""
    provider.clear()
    memory.forget()
    provider.prefill = prefill
    # At its own limit a model can only be continued. Not every API shows a call that was cut, so
    # here its budget is raised.
    provider.output_limit = 160 if fault == "limit" and not tools else None
    turn = provider.answer(PREAMBLE).tool_call(TOOL, ARGUMENTS) if tools else provider.answer(TEXT)
    FAULTS.get(fault, lambda turn: None)(turn.reasoning(tokens=THINKING))
    provider.answer("Done.")
    yield provider
    assert len(provider.requests) > 2
    assert provider.requests[-1].status == 200


@pytest.fixture
def cap(fault):
    return 160 if fault == "limit" else 2000


def client_of(fake, route):
    if route not in fake.clients:
        fake.clients[route] = make_client(route, fake.url, guard=True)
    return fake.clients[route]


def said(tools):
    return PREAMBLE if tools else TEXT


def test_openai_chat(fake, cap, tools, stream):
    completions = client_of(fake, "openai-chat").chat.completions
    ask = {"model": "m", "max_tokens": cap}
    if tools:
        ask["tools"] = [{"type": "function", "function": FUNCTION}]
    if stream:
        with completions.stream(messages=[QUESTION], **ask) as events:
            done = [event.content for event in events if event.type == "content.done"]
            message = events.get_final_completion().choices[0].message
        assert done == [said(tools)]
    else:
        message = completions.create(messages=[QUESTION], **ask).choices[0].message
    assert message.content == said(tools)
    calls = message.tool_calls or []
    assert [json.loads(one.function.arguments) for one in calls] == [ARGUMENTS] * tools
    results = [{"role": "tool", "tool_call_id": one.id, "content": "ok"} for one in calls]
    second = completions.create(messages=[QUESTION, message, *(results or [THANKS])], **ask)
    assert second.choices[0].message.content == "Done."


@pytest.mark.parametrize("stored", [False, True], ids=["items", "previous_response_id"])
def test_openai_responses(fake, cap, tools, stream, stored):
    responses = client_of(fake, "openai-responses").responses
    ask = {"model": "m", "max_output_tokens": cap}
    if tools:
        ask["tools"] = [{"type": "function", **FUNCTION}]
    if stream:
        with responses.stream(input=[QUESTION], **ask) as events:
            seen = list(events)
            response = events.get_final_response()
        numbers = [event.sequence_number for event in seen]
        assert numbers == list(range(numbers[0], numbers[0] + len(seen)))
        deltas = [event for event in seen if event.type == "response.output_text.delta"]
        assert deltas[-1].snapshot == said(tools)
    else:
        response = responses.create(input=[QUESTION], **ask)
    assert response.output_text == said(tools)
    calls = [item for item in response.output if item.type == "function_call"]
    assert [json.loads(one.arguments) for one in calls] == [ARGUMENTS] * tools
    results = [
        {"type": "function_call_output", "call_id": one.call_id, "output": "ok"} for one in calls
    ]
    if stored:
        second = responses.create(
            previous_response_id=response.id, input=results or [THANKS], **ask
        )
    else:
        second = responses.create(input=[QUESTION, *response.output, *(results or [THANKS])], **ask)
    assert second.output_text == "Done."
    turns = fake.conversations[second.id]
    on_server = "".join(turn.text for turn in turns if turn.role == "assistant")
    assert said(tools)[:30] in on_server and said(tools)[-30:] in on_server


@pytest.mark.parametrize("route", ["anthropic", "anthropic-bedrock"])
def test_anthropic(fake, cap, tools, stream, route):
    messages = client_of(fake, route).messages
    ask = {"model": "m", "max_tokens": cap, "thinking": {"type": "adaptive"}}
    if tools:
        ask["tools"] = [{"name": TOOL, "input_schema": PARAMETERS}]
    if stream:
        with messages.stream(messages=[QUESTION], **ask) as events:
            assert "".join(events.text_stream) == said(tools)
            message = events.get_final_message()
    else:
        message = messages.create(messages=[QUESTION], **ask)
    assert [block.type for block in message.content] == ["thinking", "text"] + ["tool_use"] * tools
    assert message.content[0].signature and message.content[1].text == said(tools)
    calls = message.content[2:]
    assert [one.input for one in calls] == [ARGUMENTS] * tools
    results = [{"type": "tool_result", "tool_use_id": one.id, "content": "ok"} for one in calls]
    history = [QUESTION, {"role": "assistant", "content": message.content}]
    second = messages.create(
        messages=[*history, {"role": "user", "content": results or "Thanks."}], **ask
    )
    assert second.content[0].text == "Done."


def test_gemini_chat(fake, cap, tools, stream):
    config = {"max_output_tokens": cap, "thinking_config": {"include_thoughts": True}}
    if tools:
        config["tools"] = [{"function_declarations": [{"name": TOOL}]}]
    chat = client_of(fake, "gemini").chats.create(model="m", config=config)
    list(chat.send_message_stream("Tell me.")) if stream else chat.send_message("Tell me.")
    parts = [part for turn in chat.get_history(curated=True)[1:] for part in turn.parts]
    assert "".join(part.text for part in parts if part.text and not part.thought) == said(tools)
    calls = [part.function_call for part in parts if part.function_call]
    assert [one.args for one in calls] == [ARGUMENTS] * tools
    results = [
        types.Part(function_response={"id": one.id, "name": one.name, "response": {}})
        for one in calls
    ]
    assert chat.send_message(results or "Thanks.").text == "Done."


def test_gemini_interactions(fake, cap, tools, stream):
    route = "gemini-interactions"
    seen = call(route, client=client_of(fake, route), cap=cap, tools=tools, stream=stream)
    assert (seen.text, seen.calls, seen.error) == (said(tools), [(TOOL, ARGUMENTS)] * tools, None)
    if stream:
        stored = seen.response[-1].interaction.id
        steps = [event.step for event in seen.response if event.event_type == "step.start"]
    else:
        stored, steps = seen.response.id, seen.response.steps
    results = [
        {"type": "function_result", "call_id": step.id, "name": TOOL, "result": "ok"}
        for step in steps
        if step.type == "function_call"
    ]
    extra = {"previous_interaction_id": stored, "input": results or "Thanks."}
    second = call(route, client=client_of(fake, route), cap=cap, tools=tools, extra=extra)
    assert (second.text, second.error) == ("Done.", None)


def converse_blocks(events):
    """boto3 has no accumulator. Here a block ends at its stop event."""
    blocks, open_blocks = [], {}
    for event in events:
        [(kind, fields)] = event.items()
        index = fields.get("contentBlockIndex")
        if kind == "contentBlockStop":
            assert index == len(blocks)
            blocks.append(open_blocks.pop(index))
        for name, piece in (fields.get("start") or fields.get("delta") or {}).items():
            block = open_blocks.setdefault(index, {})
            if name == "text":
                block[name] = block.get(name, "") + piece
            else:
                for key, value in piece.items():
                    block.setdefault(name, {})[key] = block.get(name, {}).get(key, "") + value
    assert not open_blocks
    for block in blocks:
        if "toolUse" in block:
            block["toolUse"]["input"] = json.loads(block["toolUse"]["input"])
        if "reasoningContent" in block:
            block["reasoningContent"] = {"reasoningText": block["reasoningContent"]}
    return blocks


def test_bedrock(fake, cap, tools, stream):
    client = client_of(fake, "bedrock")
    seen = call("bedrock", client=client, cap=cap, tools=tools, stream=stream)
    assert (seen.text, seen.calls, seen.error) == (said(tools), [(TOOL, ARGUMENTS)] * tools, None)
    blocks = (
        converse_blocks(seen.response) if stream else seen.response["output"]["message"]["content"]
    )
    assert [name for block in blocks for name in block] == ["reasoningContent", "text"] + [
        "toolUse"
    ] * tools
    results = [
        {"toolResult": {"toolUseId": block["toolUse"]["toolUseId"], "content": [{"text": "ok"}]}}
        for block in blocks[2:]
    ]
    messages = [
        {"role": "user", "content": [{"text": "Tell me."}]},
        {"role": "assistant", "content": blocks},
        {"role": "user", "content": results or [{"text": "Thanks."}]},
    ]
    second = call("bedrock", client=client, cap=cap, tools=tools, extra={"messages": messages})
    assert (second.text, second.error) == ("Done.", None)


@pytest.mark.parametrize("route", ["cohere", "mistral", "ollama"])
def test_sdks_with_no_accumulator(fake, cap, tools, stream, route):
    client = client_of(fake, route)
    seen = call(route, client=client, cap=cap, tools=tools, stream=stream)
    assert (seen.text, seen.calls, seen.error) == (said(tools), [(TOOL, ARGUMENTS)] * tools, None)
    calls = lastword.tool_calls(seen.response)
    turn = {"role": "assistant", "content": seen.text}
    if calls:
        arguments = ARGUMENTS if route == "ollama" else calls[0].raw_arguments
        function = {"name": TOOL, "arguments": arguments}
        turn["tool_calls"] = [{"id": calls[0].id, "type": "function", "function": function}]
    results = [{"role": "tool", "tool_call_id": one.id, "content": "ok"} for one in calls]
    messages = [QUESTION, turn, *(results or [THANKS])]
    second = call(route, client=client, cap=cap, tools=tools, extra={"messages": messages})
    assert (second.text, second.error) == ("Done.", None)
