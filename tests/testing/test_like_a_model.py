"""Caps, limits, prefill, continuations, turns and history."""

import datetime
import json
import random
from typing import Literal

import jsonschema
import pydantic
import pytest

import lastword
from lastword.dialects.problems import problem_in
from lastword.repair.seams.continuation import PROBE_PREFILL, PROBE_QUESTION, honours_prefill
from lastword.testing import TEXT, FakeProvider
from tests.testing.raw import USER, WIRES, post

everywhere = pytest.mark.parametrize("wire", WIRES)


def user(text):
    return {"role": "user", "content": text}


def assistant(content):
    return {"role": "assistant", "content": content}


def said(fake, *messages, **fields):
    return lastword.diagnose(post(fake, messages=list(messages), **fields)).text


@everywhere
def test_reasoning_spends_the_cap(fake, wire):
    fake.answer().reasoning(tokens=10)
    ending = lastword.diagnose(post(fake, wire, cap=25))
    assert (ending.finish, ending.text, ending.usage.output_tokens) == ("length", TEXT[:60], 25)
    assert fake.requests[0].output_tokens == 25


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("wire", "fields"),
    [
        ("openai-chat", {"n": 3}),
        ("openai-completions", {"n": 3}),
        ("gemini-array", {"generationConfig": {"candidateCount": 3, "maxOutputTokens": 5}}),
    ],
)
def test_several_choices(fake, wire, fields, stream):
    fake.answer("One.", TEXT)
    choices = lastword.diagnose(post(fake, wire, stream=stream, cap=5, **fields)).choices
    expected = [("stop", "One."), ("length", TEXT[:20]), ("stop", "One.")]
    assert [(choice.finish, choice.text) for choice in choices] == expected


def test_asked_again_for_fewer_choices_it_gives_those_that_were_cut(fake):
    fake.answer("One.", TEXT)
    reply = post(fake, cap=8, n=2, wrap=lastword.guard)
    assert [choice["message"]["content"] for choice in reply.json()["choices"]] == ["One.", TEXT]


@everywhere
def test_limits_are_rejected_in_words_that_give_the_numbers(fake, wire):
    fake.output_limit = 30
    reply = post(fake, wire, cap=31)
    if wire.startswith("ollama"):
        assert lastword.diagnose(reply).text == TEXT[:120]
    else:
        assert (reply.status_code, problem_in(reply.json()).model_limit()) == (400, 30)
    fake.context_window = 2
    assert lastword.diagnose(post(fake, wire, cap=30)).summary == "error (context_window)"


def test_an_answer_that_fills_the_window(fake):
    fake.context_window = 12
    assert problem_in(post(fake, cap=50).json()).room_in_window(None) == 10
    ending = lastword.diagnose(post(fake, "anthropic", cap=50))
    assert (ending.raw, ending.text) == ("model_context_window_exceeded", TEXT[:40])


@pytest.mark.parametrize(
    ("mode", "text"), [("honour", TEXT[30:]), ("echo", TEXT), ("ignore", TEXT), ("reject", "")]
)
def test_prefill_and_its_probe(fake, mode, text):
    fake.prefill = mode
    fake.answer().http_error()
    probed = said(fake, user(PROBE_QUESTION), assistant(PROBE_PREFILL), cap=5)
    assert honours_prefill(probed) == (mode in ("honour", "echo"))
    assert post(fake).status_code == 500
    assert said(fake, USER, assistant(TEXT[:30])) == text


def test_it_repeats_a_tail_or_just_goes_on(fake):
    turn = fake.answer()
    history = USER, assistant(TEXT[:120])
    assert said(fake, *history, user("Repeat and go on:\n\n" + TEXT[84:120])) == TEXT[84:]
    assert said(fake, *history, user("Please continue.")) == TEXT[120:]
    turn.on_quote(lambda tail, rest: f"Sure: {tail}|{rest[:3]}")
    assert said(fake, *history, user(TEXT[84:120])) == f"Sure: {TEXT[84:120]}|{TEXT[120:123]}"
    assert [request.kind for request in fake.requests] == ["quote", "continue", "quote"]


def test_a_follow_up_that_shares_words_with_the_answer_is_a_new_question(fake):
    fake.answer()
    fake.answer("Second.")
    assert said(fake, USER) == TEXT
    assert (
        said(fake, USER, assistant(TEXT), user("Say more: springs from the mainland.")) == "Second."
    )


def test_an_error_in_the_scripts_own_function_is_not_lost():
    with pytest.raises(ZeroDivisionError), FakeProvider() as fake:
        fake.answer().on_quote(lambda tail, rest: 1 / 0)
        said(fake, USER, assistant(TEXT[:50]), user(TEXT[20:50]))


@pytest.mark.parametrize("prefill", ["honour", "echo", "ignore", "reject"])
@everywhere
def test_the_guard_can_finish_a_dropped_stream(fake, wire, prefill):
    fake.prefill, fake.chunk, choose = prefill, 20, random.Random(wire + prefill)
    for _ in range(4):
        fake.clear()
        fake.answer().reset(at=choose.randint(12, 200))
        assert lastword.unwrap(post(fake, wire, stream=True, wrap=lastword.guard)) == TEXT


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("pending_call", [False, True])
def test_a_paused_turn_is_taken_back(fake, stream, pending_call):
    fake.prefill = "reject"
    fake.answer().reasoning().pause(at=50, pending_call=pending_call, times=2)
    reply = post(fake, "anthropic", stream=stream, wrap=lastword.guard)
    assert lastword.unwrap(reply) == TEXT
    assert [request.kind for request in fake.requests] == ["answer", "resume", "resume"]
    assert reply.text.count('"web_search_tool_result"') == 2 * pending_call


def test_turns_go_to_new_questions_and_a_resend_gets_its_own_again(fake):
    for text in ("First answer.", "Second answer.", "Third answer."):
        fake.answer(text)
    assert said(fake, user("Question 1"), cap=1) == "Firs"
    assert said(fake, user("Question 10")) == "Second answer."
    assert said(fake, user("Question 1")) == "First answer."
    assert [said(fake, user("Question 1")) for _ in range(2)] == ["Third answer."] * 2


def test_a_lasting_refusal_moves_the_script_on(fake):
    fake.answer("Never said.").refusal()
    fake.answer("Said late.").filter(at=0, times=1)
    fake.answer("Last.")
    assert [said(fake, USER) for _ in range(4)] == ["", "", "Said late.", "Last."]


def test_tool_loops_that_overlap_each_follow_the_script(fake):
    fake.tool_call("read")
    fake.tool_call("write")
    fake.answer("Finished.")

    def step(history):
        message = post(fake, messages=history).json()["choices"][0]["message"]
        calls = message.get("tool_calls", [])
        history += [message, *({"role": "tool", "tool_call_id": call["id"]} for call in calls)]
        return message["content"] or calls[0]["function"]["name"]

    one, other = [user("One")], [user("Other")]
    steps = [step(history) for history in (one, one, other, one, other, other)]
    assert steps == ["read", "write", "read", "Finished.", "write", "Finished."]


USE = {"type": "tool_use", "id": "toolu_1", "name": "a", "input": {}}
THINKING = {"type": "thinking", "thinking": "Hm", "signature": "made up"}


@pytest.mark.parametrize(
    ("wire", "fields", "words"),
    [
        ("anthropic", {"messages": [USER, assistant("Well ")]}, "trailing whitespace"),
        ("anthropic", {"messages": [USER, assistant([THINKING]), USER]}, "Invalid `signature`"),
        ("anthropic", {"messages": [USER, assistant([USE]), USER]}, "without `tool_result`"),
        ("openai-chat", {"messages": [USER, {"role": "tool", "tool_call_id": "x"}]}, "'x' not"),
        ("openai-responses", {"previous_response_id": "resp_1"}, "'resp_1' not found"),
    ],
)
def test_only_when_strict_it_rejects_a_broken_history(fake, wire, fields, words):
    reply = post(fake, wire, **fields)
    assert (reply.status_code, words in reply.text) == (400, True)
    fake.strict = False
    assert post(fake, wire, **fields).status_code == 200


def test_a_signature_covers_the_thinking(fake):
    fake.answer().reasoning("Let me see.")
    thinking, text = post(fake, "anthropic").json()["content"]
    statuses = [
        post(fake, "anthropic", messages=[USER, assistant([block, text]), USER]).status_code
        for block in (thinking, thinking | {"thinking": "Let me"})
    ]
    assert statuses == [200, 400]


def test_unscripted_a_cut_text_does_not_answer_a_request_for_a_call(fake):
    post(fake, cap=5)
    tools = [{"type": "function", "function": {"name": name}} for name in "ab"]
    reply = post(fake, tools=tools, tool_choice={"type": "function", "function": {"name": "b"}})
    assert [call.name for call in lastword.tool_calls(reply)] == ["b"]
    assert lastword.unwrap(post(fake, tools=tools, tool_choice="none")) == TEXT


class Node(pydantic.BaseModel):
    name: str = pydantic.Field(max_length=9)
    code: str = pydantic.Field(min_length=30)
    kind: Literal["leaf", "branch"]
    share: float = pydantic.Field(gt=0, lt=1)
    count: int = pydantic.Field(gt=10, multiple_of=4)
    debt: int = pydantic.Field(lt=0)
    day: datetime.date
    pair: tuple[int, bool]
    parent: "Node | None"
    children: list["Node"]


def with_schema(fake, schema):
    wanted = {"type": "json_schema", "json_schema": {"name": "it", "schema": schema}}
    return post(fake, cap=100_000, response_format=wanted)


def test_unscripted_json_fits_the_schema(fake):
    text = lastword.unwrap(with_schema(fake, Node.model_json_schema()))
    jsonschema.validate(json.loads(text), Node.model_json_schema())
    assert Node.model_validate_json(text).children


@pytest.mark.parametrize(
    "schema", [{"$ref": "#"}, {"type": "array", "minItems": 10**9}, {"enum": []}, {"type": 3}]
)
def test_a_schema_that_nothing_small_fits_is_rejected(fake, schema):
    reply = with_schema(fake, schema)
    assert (reply.status_code, "schema" in reply.text) == (400, True)
