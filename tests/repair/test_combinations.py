"""Repairs that meet a pause, a fallback, a crowd or an earlier call, in simulated time."""

import json
import time

import httpx
import pytest

import lastword
from lastword import Fallback, Policy
from tests.repair.simulation import REFUSED, World, http_error, in_turn
from tests.repair.test_resume import BACKGROUND, events
from tests.support.wire import ask, chat, chat_usage, chunk, message, response, sse

SAID = "The tide comes in twice a day along this coast. Fishermen plan their"
REST = " work around it. Let me look up the hours."
LATER = " High water is at noon."
SEARCH = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "s1", "content": []}
CALL = {"type": "tool_use", "id": "t1", "name": "note", "input": {}}
REPLAYS = Policy(seams={"replay"})
STREAM = ask(stream=True, max_tokens=100)
DROP, WHOLE = sse(chunk(SAID)), sse(chunk(SAID + REST, "stop"), "[DONE]")
SPARE = [Fallback("http://spare.test/v1")]


def turn(reason, *blocks, stream=True):
    """A message of Anthropic's. A block is a text, a block, or a call with its raw arguments."""
    if not stream:
        return message(
            [{"type": "text", "text": b} if type(b) is str else b for b in blocks], reason
        )
    events = [{"type": "message_start", "message": message([], None)}]
    for index, block in enumerate(blocks):
        delta = None
        if type(block) is str:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": block}
        elif type(block) is tuple:
            block, delta = block[0], {"type": "input_json_delta", "partial_json": block[1]}
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": delta}] * bool(delta)
        events.append({"type": "content_block_stop", "index": index})
    end = {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 5}}
    return sse(*events, end, {"type": "message_stop"})


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("delivery", ["text", "buffered"])
@pytest.mark.parametrize("rest", [REST, " work around it."])
def test_a_continuation_that_pauses_loses_no_text_and_no_search(stream, delivery, rest):
    def serve(sent):
        if sent.action == "first":
            return turn("max_tokens", SAID, stream=stream)
        if sent.action == "resume":
            return turn("end_turn", FOUND, LATER, stream=stream)
        tail = sent.json["messages"][-1]["content"].partition(":\n")[2]
        return turn("pause_turn", (SAID + rest)[SAID.index(tail) :], SEARCH, stream=stream)

    policy = Policy(seams={"quote"}, on_length="continue", delivery=delivery)
    done = World(serve).call(ask(max_tokens=20, stream=stream), path="/v1/messages", policy=policy)
    assert lastword.unwrap(done.out) == SAID + rest + LATER
    assert (done.out.count(b'"server_tool_use"'), done.out.count(b'"tool_use_id"')) == (1, 1)


def test_a_call_that_is_cut_after_a_pause_is_asked_for_again():
    world = World(
        in_turn(
            turn("pause_turn", SAID + REST, SEARCH),
            turn("max_tokens", FOUND, LATER, (CALL, '{"at": "no')),
            turn("tool_use", (CALL, '{"at": "noon"}')),
        )
    )
    done = world.call(STREAM, path="/v1/messages")
    assert [call.arguments for call in lastword.diagnose(done.out).tool_calls] == [{"at": "noon"}]
    assert FOUND in world.sent[-1].json["messages"][1]["content"]


@pytest.mark.parametrize("most", [1, 2])
def test_max_requests_counts_a_first_request_that_failed_over(most):
    world = World(in_turn(http_error(500), DROP, WHOLE))
    done = world.call(STREAM, policy=REPLAYS.replace(fallbacks=SPARE, max_requests=most))
    assert (len(world.sent), done.outcome) == (most, "passed" if most == 1 else "raised")


def test_a_stored_stream_whose_server_is_gone_goes_to_a_fallback():
    world = World(in_turn(sse(*interaction()[:2]), REFUSED))
    request, policy = {"model": "m", "input": "Go.", "stream": True}, Policy(fallbacks=SPARE)
    world.call(request, path="/v1beta/interactions", policy=policy)
    assert world.actions[:3] == ["first", "reattach", "resend"] and "spare" in world.sent[2].url


def test_a_few_quick_failures_in_a_crowd_refuse_no_repair():
    def serve(sent):
        failing = sent.action != "first" and next(repairs) < 50
        return DROP if sent.action == "first" else http_error(500) if failing else WHOLE

    repairs = iter(range(10_000))
    ends = World(serve).calls(500, STREAM, policy=REPLAYS)
    assert {done.outcome for done in ends} == {"repaired"}


SENTENCES = [
    "The tide comes in twice a day along this coast. ",
    "Fishermen plan their work around it with care. ",
    "High water is near noon on most days this week. ",
    "Children gather shells on the wide sand at the ebb.",
]


def in_parts(*prompts):
    """Answers with one more sentence each time, and counts the input as so many tokens."""
    counts, whole = iter(enumerate(prompts, 1)), "".join(SENTENCES)

    def serve(sent):
        part, prompt = next(counts)
        tail = sent.json["messages"][-1]["content"].partition(":\n")[2]
        text = whole[whole.index(tail) : len("".join(SENTENCES[:part])) + 4]
        return chat(text, "stop" if whole.endswith(text) else "length", chat_usage(20, prompt))

    return serve


QUOTES = Policy(seams={"quote"}, on_length="continue")


@pytest.mark.parametrize(("last", "outcome"), [(3100, "repaired"), (1024, "raised")])
def test_a_late_part_whose_input_count_falls_is_not_joined(last, outcome):
    done = World(in_parts(100, 1100, 2100, last)).call(ask(max_tokens=20), policy=QUOTES)
    assert done.outcome == outcome and ("dropped part" in done.ending.advice) == done.failed


def test_a_resumed_call_notices_a_lost_prompt():
    world = World(in_parts(1000, 500, 600, 700))
    ending = world.call(ask(max_tokens=20), policy=Policy(on_length="fail")).ending
    done = world.call(ask(max_tokens=20), policy=QUOTES.replace(resume=ending))
    assert done.failed and "dropped part" in done.ending.advice


@pytest.mark.parametrize(
    "responses",
    [
        (chat(SAID, "length"), chat(SAID + " work and" * 400, "length")),
        (chat(SAID, "length"), chat(SAID + REST, "content_filter")),
        (chat('<tool_call>\n{"name": "note", "arguments": {"at": "no', "length"), http_error(401)),
    ],
    ids=["loop", "filter", "leaked call"],
)
def test_a_call_whose_text_went_astray_begins_afresh(responses):
    request = ask(max_tokens=20, tools=[{"type": "function", "function": {"name": "note"}}])
    ending = World(in_turn(*responses)).call(request).ending
    world = World(in_turn(chat(SAID + REST)))
    done = world.call(request, policy=Policy(resume=ending))
    assert (world.actions, done.ending.text) == (["first"], SAID + REST)


def test_a_silent_limit_is_not_blamed_on_the_budget():
    world = World(in_turn(chat(SAID, "length", chat_usage(2000))))
    advice = world.call(ask(max_tokens=2000, logprobs=True)).ending.advice
    assert "above 2,000 tokens" in advice and "max_repair_tokens" not in advice


def test_the_time_that_a_caller_is_busy_is_not_silence(monkeypatch):
    now, replies = [time.monotonic()], [DROP, WHOLE]
    monkeypatch.setattr("lastword.drivers.loop.monotonic", lambda: now[0])
    transport = httpx.MockTransport(lambda request: httpx.Response(200, content=replies.pop(0)))
    client = lastword.guard(httpx.Client(transport=transport, timeout=30), REPLAYS)
    url, got = "http://own.test/v1/chat/completions", b""
    with client.stream("POST", url, content=json.dumps(STREAM)) as stream:
        for data in stream.iter_bytes():
            got, now[0] = got + data, now[0] + 100
    assert lastword.unwrap(got) == SAID + REST


def test_a_call_that_the_server_closed_is_not_shown_to_the_model_as_whole():
    def call(word, reason):
        return message([CALL | {"input": {"words": ["one", "two", word]}}], reason)

    request, route = ask(max_tokens=20), {"path": "/v1/messages"}
    world = World(lambda sent: call("thr", "tool_use" if world.sent[1:] else "max_tokens"))
    ending = world.call(request, policy=Policy(on_length="fail"), **route).ending
    world.call(request, policy=Policy(resume=ending), **route)
    assert world.actions == ["first", "first"]


def test_each_servers_retry_after_is_obeyed_and_holds_up_no_other():
    def serve(sent):
        if sent.action == "first":
            return http_error(429, retry_after="3000")
        return DROP if sent.action == "resend" else REFUSED if sent.time < 5 else WHOLE

    world = World(serve)
    assert world.call(STREAM, policy=REPLAYS.replace(fallbacks=SPARE)).outcome == "repaired"
    assert all("spare" in sent.url for sent in world.sent[1:])


def interaction():
    deltas = [{"type": "text", "text": text} for text in ("One, ", "two, ", "three.")]
    listed = [
        {"event_type": "interaction.created", "interaction": {"id": "i1"}},
        {"event_type": "step.start", "index": 0, "step": {"type": "model_output"}},
        *({"event_type": "step.delta", "index": 0, "delta": delta} for delta in deltas),
        {"event_type": "interaction.completed", "interaction": {"id": "i1", "status": "completed"}},
    ]
    return [event | {"event_id": f"e{number}"} for number, event in enumerate(listed)]


STORED = [("/v1/responses", events()), ("/v1beta/interactions", interaction())]


@pytest.mark.parametrize(("path", "listed"), STORED)
@pytest.mark.parametrize("again_from", [0, 3, 4])
def test_events_that_come_again_after_reattaching_are_left_out(path, listed, again_from):
    world = World(in_turn(sse(*listed[:4]), sse(*listed[again_from:])))
    done = world.call(BACKGROUND, path=path)
    assert (done.out, done.ending.text) == (sse(*listed), "One, two, three.")


@pytest.mark.parametrize(("path", "listed"), STORED)
def test_a_body_in_place_of_the_rest_of_a_stream_is_not_its_ending(path, listed):
    done = World(in_turn(sse(*listed[:3]), response("One, two, three."))).call(
        BACKGROUND, path=path
    )
    assert done.failed and done.out == sse(*listed[:3])


def test_reattaching_goes_on_while_events_come_that_have_no_text():
    first, *rest = events()
    listed = [first, *[{"type": "response.web_search_call.searching"}] * 5, *rest]
    listed = [event | {"sequence_number": number} for number, event in enumerate(listed)]
    done = World(in_turn(*map(sse, listed))).call(BACKGROUND, path="/v1/responses")
    assert (done.outcome, done.out) == ("repaired", sse(*listed))
