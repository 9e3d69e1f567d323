"""JSON and tool calls that are longer than the model's limit, through the official SDKs."""

import json

import pytest

import lastword
from benchmarks.scorecard import long_answer
from lastword import Policy
from tests.support.sdks import FUNCTION, TOOL, call, make_client

LIMIT = 250
QUESTION = {"role": "user", "content": "Tell me."}
FILE = long_answer("tool", 3 * LIMIT)
BEDS = long_answer("json", 3 * LIMIT)
BEFORE, AFTER = {"path": "a.txt", "content": "First."}, {"path": "z.txt", "content": "Last."}
PREAMBLE = "I will write the three files now."

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture
def fake(fake):
    fake.output_limit, fake.chunk = LIMIT, 64
    return fake


def three_calls(fake):
    turn = fake.answer(PREAMBLE).reasoning(tokens=8)
    turn.tool_call(TOOL, BEFORE).tool_call(TOOL, FILE).tool_call(TOOL, AFTER)
    fake.answer("Done.")
    return turn


@pytest.mark.parametrize(
    ("route", "stream", "delivery"),
    [
        *((route, False, "text") for route in ("openai-chat", "openai-responses", "cohere")),
        *((route, True, "text") for route in ("bedrock", "cohere", "gemini-interactions")),
        *((route, True, "buffered") for route in ("openai-responses", "anthropic")),
    ],
)
def test_the_other_calls_of_the_turn_are_kept(fake, route, stream, delivery):
    three_calls(fake)
    with lastword.capture() as endings:
        guard = Policy(delivery=delivery)
        seen = call(route, fake.url, guard=guard, cap=LIMIT, tools=True, stream=stream)
    assert (seen.error, seen.text) == (None, PREAMBLE)
    assert seen.calls == [(TOOL, BEFORE), (TOOL, FILE), (TOOL, AFTER)]
    assert [each.arguments for each in endings[-1].tool_calls] == [BEFORE, FILE, AFTER]


def test_a_joined_call_is_valid_history_for_chat(fake):
    three_calls(fake)
    completions = make_client("openai-chat", fake.url, guard=True).chat.completions
    ask = {"model": "m", "max_tokens": LIMIT, "tools": [{"type": "function", "function": FUNCTION}]}
    with completions.stream(messages=[QUESTION], **ask) as events:
        message = events.get_final_completion().choices[0].message
    calls = message.tool_calls
    assert [json.loads(each.function.arguments) for each in calls] == [BEFORE, FILE, AFTER]
    assert len({each.id for each in calls}) == 3
    results = [{"role": "tool", "tool_call_id": each.id, "content": "ok"} for each in calls]
    second = completions.create(messages=[QUESTION, message, *results], **ask)
    assert second.choices[0].message.content == "Done."


def test_a_joined_call_is_valid_history_for_anthropic(fake):
    three_calls(fake)
    messages = make_client("anthropic", fake.url, guard=True).messages
    tool = {"name": TOOL, "input_schema": FUNCTION["parameters"]}
    ask = {"model": "m", "max_tokens": LIMIT, "tools": [tool], "thinking": {"type": "adaptive"}}
    with messages.stream(messages=[QUESTION], **ask) as events:
        message = events.get_final_message()
    assert [block.type for block in message.content] == ["thinking", "text", *["tool_use"] * 3]
    calls = message.content[2:]
    assert [each.input for each in calls] == [BEFORE, FILE, AFTER]
    results = [{"type": "tool_result", "tool_use_id": each.id, "content": "ok"} for each in calls]
    turns = [
        {"role": "assistant", "content": message.content},
        {"role": "user", "content": results},
    ]
    assert messages.create(messages=[QUESTION, *turns], **ask).content[0].text == "Done."


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("stored", [False, True], ids=["items", "previous_response_id"])
def test_a_joined_call_is_valid_history_for_responses(fake, stream, stored):
    fake.tool_call(TOOL, FILE).reasoning(tokens=8)
    fake.answer("Done.")
    responses = make_client("openai-responses", fake.url, guard=True).responses
    ask = {"model": "m", "max_output_tokens": LIMIT, "tools": [{"type": "function", **FUNCTION}]}
    if stream:
        with responses.stream(input=[QUESTION], **ask) as events:
            response = events.get_final_response()
    else:
        response = responses.create(input=[QUESTION], **ask)
    [made] = [item for item in response.output if item.type == "function_call"]
    assert json.loads(made.arguments) == FILE
    result = {"type": "function_call_output", "call_id": made.call_id, "output": "ok"}
    history = {"input": [QUESTION, *response.output, result]}
    if stored:
        history = {"input": [result], "previous_response_id": response.id}
    assert responses.create(**history, **ask).output_text == "Done."


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("task", ["text", "json", "tool"])
def test_twenty_times_the_limit_needs_only_the_tokens(fake, task, stream):
    fake.output_limit, fake.chunk, fake.prefill = 1000, 256, "ignore"
    answer = long_answer(task, 20_000)
    {"text": fake.answer, "json": fake.json, "tool": lambda a: fake.tool_call(TOOL, a)}[task](
        answer
    )
    ask = {"cap": 1000, "stream": stream, "json": task == "json", "tools": task == "tool"}
    seen = call("openai-chat", fake.url, guard=Policy(max_repair_tokens=25_000), **ask)
    assert seen.error is None
    got = {"text": lambda: seen.text, "json": lambda: json.loads(seen.text)}
    assert got.get(task, lambda: seen.calls[0][1])() == answer
    size = len(answer if task == "text" else json.dumps(answer)) / 4
    assert len(fake.requests) <= 23
    assert sum(request.output_tokens for request in fake.requests) <= size / 0.9


@pytest.mark.parametrize("prefill", ["honour", "echo", "ignore", "reject"])
def test_a_dropped_stream_extends_the_bytes_that_the_caller_has(fake, prefill):
    fake.prefill, fake.chunk, fake.output_limit = prefill, 4, None
    value = {"名": "潮汐 😀", "rows": [{"n": -1.25e-7 * n, "s": f'é\\"{n}'} for n in range(1, 4)]}
    text, client = json.dumps(value), make_client("openai-chat", fake.url, guard=True)
    for at in range(1, len(text) // 4 + 1, 3):
        fake.clear()
        fake.answer(text).close(at)
        seen = call("openai-chat", client=client, stream=True, json=True)
        assert (seen.error, seen.text) == (None, text), at


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("prefill", ["honour", "ignore"])
@pytest.mark.parametrize("opening", ["", "The beds:\n\n"])
def test_text_goes_on_after_a_block_of_json(fake, opening, prefill, stream):
    block = json.dumps(long_answer("json", 2 * LIMIT))
    text = f"{opening}```json\n{block}\n```\n\n{long_answer('text', 2 * LIMIT)}"
    fake.prefill = prefill
    fake.answer(text)
    seen = call("openai-chat", fake.url, cap=LIMIT, stream=stream)
    assert (seen.error, seen.text) == (None, text)


@pytest.mark.parametrize("stream", [False, True])
def test_a_joined_document_that_breaks_the_schema_raises_unclosed(fake, stream):
    fake.json(BEDS)
    schema = {"type": "object", "properties": {"beds": {"type": "array", "maxItems": 30}}}
    wanted = {"type": "json_schema", "json_schema": {"name": "beds", "schema": schema}}
    seen = call(
        "openai-chat", fake.url, cap=LIMIT, stream=stream, extra={"response_format": wanted}
    )
    assert isinstance(seen.error, lastword.Truncated)
    assert json.dumps(BEDS).startswith(seen.text) and not seen.text.endswith("]}")


def test_a_joined_call_with_a_key_twice_never_reaches_the_caller(fake):
    fake.tool_call(TOOL, json.dumps(FILE)[:-1] + ', "path": "other.txt"}')
    seen = call("anthropic", fake.url, cap=LIMIT, tools=True, stream=True)
    assert isinstance(seen.error, lastword.Truncated) and not seen.calls


def test_a_part_that_is_dropped_keeps_what_it_brought(fake):
    fake.tool_call(TOOL, FILE).cut(LIMIT).reset(100)
    seen = call("openai-chat", fake.url, cap=LIMIT, tools=True, stream=True)
    assert (seen.error, seen.calls) == (None, [(TOOL, FILE)])


@pytest.mark.parametrize("task", ["json", "tool"])
def test_forbidding_parts_leaves_the_limit_in_place(fake, task):
    fake.json(BEDS) if task == "json" else fake.tool_call(TOOL, FILE)
    ask = {"cap": LIMIT, "json": task == "json", "tools": task == "tool"}
    seen = call("openai-chat", fake.url, guard=Policy(seams={"replay", "quote"}), **ask)
    assert isinstance(seen.error, lastword.Truncated)
    assert "parts" not in [request.kind for request in fake.requests]


@pytest.mark.parametrize("stream", [False, True])
def test_a_call_is_carried_on_later(fake, stream):
    fake.tool_call(TOOL, FILE)
    ask = {"cap": LIMIT, "tools": True, "stream": stream}
    failed = call("openai-chat", fake.url, guard=Policy(max_repair_tokens=LIMIT), **ask)
    before = len(fake.requests)
    with lastword.options(resume=failed.error.ending):
        seen = call("openai-chat", fake.url, **ask)
    assert (seen.error, seen.calls) == (None, [(TOOL, FILE)])
    assert [each.kind for each in fake.requests[before:] if each.status == 200] == ["parts"] * 2
