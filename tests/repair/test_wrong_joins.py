"""Replies that look whole and must not become the answer."""

import json

import pytest

import lastword
from lastword import Policy
from lastword.testing import TEXT
from tests.repair.simulation import World, in_turn
from tests.support.sdks import DIALECT_ROUTES, ROUTES, TOOL, call
from tests.support.wire import ask, chat, chat_usage, chunk, function, response, sse

SAID = "I'll refund order 1041 for $20."
STREAM = ask(stream=True, max_tokens=100)


def turn(text, calls, reason=None):
    listed = [function(a, n, f"call_{at}", index=at) for at, (n, a) in enumerate(calls)]
    ending = [chunk(None, reason), "[DONE]"] if reason else []
    return sse(chunk(text), *(chunk(tool_calls=[each]) for each in listed), *ending)


def pay(arguments):
    return ("pay", arguments)


@pytest.mark.parametrize(
    ("begun", "again", "agrees"),
    [
        ([pay('{"order": 1041, "sum": 2')], [pay('{"order":1041,"sum":20}')], True),
        ([pay('{"order": 1041, "sum": 2')], [pay('{"order": 2077, "sum": 20}')], False),
        ([pay('{"order": 1041, "sum": 2')], [pay('{"order": 1041, "sum": 950}')], False),
        ([pay('{"order": 104,')], [pay('{"order": 1041, "sum": 2}')], False),
        ([pay('{"order": 104 ')], [pay('{"order": 1041}')], False),
        ([pay('{"to": "Zo\\u00eb B')], [pay('{"to":"Zoë Berg"}')], True),
        ([pay('{"to": "Zo\\u00')], [pay('{"to":"Zoë"}')], True),
        ([pay('{"to": "Zo"')], [pay('{"to":"Zoë"}')], False),
        ([pay('{"how": {}, "s')], [pay('{"how": {"force": true}, "sum": 2}')], False),
        ([pay("")], [pay('{"sum": 2}')], True),
        ([pay("")], [("delete", "{}")], False),
        ([pay('{"a": 1, "b": 2}'), pay('{"a"')], [pay('{"b":2,"a":1}'), pay('{"a":3}')], True),
        ([pay('{"a": 1}'), pay('{"a"')], [pay('{"a": 1}')], False),
        ([pay('{"a": 1}'), pay('{"a"')], [pay('{"a": 2}'), pay('{"a": 3}')], False),
        ([pay('{"a": 1}'), pay('{"a"')], [pay('{"a": true}'), pay('{"a": 3}')], False),
        ([pay('{"a"')], [pay('{"a": 1}'), pay('{"a": 2}')], True),
    ],
)
def test_calls_after_delivered_text_must_extend_the_cut_ones(begun, again, agrees):
    world = World(in_turn(turn(SAID, begun), turn("Another plan.", again, "tool_calls")))
    done = world.call(STREAM)
    seen = lastword.diagnose(done.out)
    assert (done.failed, seen.text) == (not agrees, SAID)
    assert [(c.name, c.raw_arguments) for c in seen.tool_calls] == (again if agrees else [])
    *_, said, asked = world.sent[1].json["messages"]
    assert said == {"role": "assistant", "content": SAID} and begun[-1][1] in asked["content"]


@pytest.mark.parametrize(
    ("cut", "whole"), [('{"sum": 2', '{"sum": 20}'), ('{"to": "/srv/da', '{"to": "/srv/data"}')]
)
def test_half_a_value_is_not_taken_for_a_whole_one_unless_the_model_predicts_it(cut, whole):
    copied = cut + ('"}' if "/" in cut else "}")
    for meant in (whole, copied):

        def model(sent, meant=meant):
            if sent.action == "first":
                return turn(SAID, [pay(cut)])
            saw_it = cut in sent.json["messages"][-1]["content"]
            return turn("", [pay(copied if saw_it else meant)], "tool_calls")

        done = World(model).call(STREAM)
        assert [call.raw_arguments for call in lastword.diagnose(done.out).tool_calls] == [meant]


def test_with_no_text_delivered_any_new_sample_will_do():
    world = World(in_turn(turn("", [pay('{"a')]), turn("", [("delete", "{}")], "tool_calls")))
    assert not world.call(STREAM).failed and world.actions == ["first", "resend"]


def test_without_quotation_a_replay_must_have_the_text_and_the_calls():
    for text, failed in ((SAID, False), ("Another plan.", True)):
        world = World(in_turn(turn(SAID, [pay("")]), turn(text, [pay("{}")], "tool_calls")))
        assert world.call(STREAM, policy=Policy(seams={"replay"})).failed is failed
        assert world.sent[1].json == STREAM


@pytest.mark.parametrize("route", [name for name in DIALECT_ROUTES if ROUTES[name].has_tools])
def test_a_call_that_is_cut_after_text_comes_once_and_whole(fake, route):
    arguments = {"path": "a.txt", "content": TEXT}
    fake.answer(SAID).tool_call(TOOL, arguments).close(at=60)
    seen = call(route, fake.url, stream=True, tools=True)
    assert (seen.error, seen.text, seen.calls) == (None, SAID, [(TOOL, arguments)])


@pytest.mark.parametrize(("again", "joined"), [(7000, True), (6999, True), (4096, False)])
def test_a_repair_that_lost_part_of_the_prompt_is_not_joined(again, joined):
    cut = chat("The notice period is", "length", chat_usage(256, 7000))
    done = World(in_turn(cut, chat("None.", usage=chat_usage(2, again)))).call(ask(max_tokens=256))
    assert done.ending.text == ("None." if joined else "The notice period is")
    assert joined or ("dropped part of the prompt" in done.ending.advice and done.failed)


def test_nor_does_a_stream_end_whole_after_one():
    def stream(text, reason, prompt):
        return sse(chunk(text, reason), {"choices": [], "usage": chat_usage(100, prompt)}, "[DONE]")

    world = World(in_turn(stream("It is", "length", 900), stream("It is none.", "stop", 400)))
    done = world.call(STREAM, policy=Policy(seams={"replay"}))
    assert done.failed and b'"stop"' not in done.out and done.ending.fingerprint is None


def test_a_repaired_choice_has_another_seed_than_the_kept_ones():
    first = chat("Cat.", usage=chat_usage(60))
    first["choices"].append({**chat("Do", "length")["choices"][0], "index": 1})
    world = World(in_turn(first, chat("Dog.")))
    done = world.call(ask(n=2, seed=7, max_tokens=30))
    assert [c["message"]["content"] for c in json.loads(done.out)["choices"]] == ["Cat.", "Dog."]
    assert world.sent[1].json["seed"] not in (7, 8)


def test_nothing_is_resent_once_a_hosted_tool_has_had_effects():
    ran = {"type": "mcp_call", "id": "mcp_1", "name": "refund", "arguments": "{}", "output": "ok"}
    cut = response([ran], "incomplete", incomplete_details={"reason": "max_output_tokens"})
    world = World(in_turn(cut))
    done = world.call({"input": "Refund.", "max_output_tokens": 50}, path="/v1/responses")
    assert len(world.sent) == 1 and "effects on the server" in done.ending.advice


@pytest.mark.parametrize(("kind", "requests"), [("mcp_call", 1), ("web_search_call", 2)])
def test_a_body_that_is_torn_anywhere_after_such_a_tool_is_not_asked_for_again(kind, requests):
    said = {"type": "message", "content": [{"type": "output_text", "text": "Refunded."}]}
    whole = response([{"type": kind, "id": "1", "name": "refund", "output": "ok"}, said])
    body = json.dumps(whole).encode()
    for end in range(body.index(kind.encode()) + len(kind) + 1, len(body)):
        world = World(in_turn(body[:end], whole))
        world.call({"model": "m", "input": "Refund."}, path="/v1/responses")
        assert len(world.sent) == requests


def test_a_stream_that_only_a_count_calls_cut_is_never_extended_by_quotation():
    text = "Tomorrow there will be rain over the whole of the city in the afternoon so bring"
    usage = {"choices": [], "usage": chat_usage(16)}
    world = World(
        in_turn(sse(chunk(text), chunk(None, "stop"), usage, "[DONE]"), sse(chunk("Else.", "stop")))
    )
    done = world.call(STREAM | {"max_tokens": 16})
    assert done.ending.rule == "text_at_cap" and "quote" not in world.actions


def test_accept_takes_a_cause():
    cut = chat("The tide", "length", chat_usage(100))
    for cause, outcome in (("output_budget", "accepted"), ("reasoning_budget", "raised")):
        policy = Policy(accept={cause}, max_requests=1)
        assert World(in_turn(cut)).call(ask(max_tokens=100), policy=policy).outcome == outcome
    assert lastword.unwrap(cut, ask(max_tokens=100), accept={"output_budget"}) == "The tide"
