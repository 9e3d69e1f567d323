"""Sequences of responses that the fake provider would not give, written out by hand."""

import json

import httpx2
import pytest

import lastword
from lastword.dialects import DIALECTS
from lastword.limits import Limits
from lastword.repair import memory
from lastword.repair.call import Call
from tests.support.wire import ask, chat, chunk, function, gemini, message, sse

CALL = {"tool_calls": [function('{"a": 1}', index=0)]}
HALF_CALL = {"tool_calls": [function('{"a"', index=0)]}
GEMINI = "/v1beta/models/m:streamGenerateContent"


def post(bodies, path="/v1/chat/completions", request=None, headers=None, **policy):
    """The body that the caller gets, and the requests that were sent."""
    sent = []

    def upstream(request):
        sent.append(json.loads(request.content))
        body = bodies[len(sent) - 1]
        return httpx2.Response(200, **{"json" if isinstance(body, dict) else "content": body})

    memory.forget()
    with lastword.http_client(transport=httpx2.MockTransport(upstream), **policy) as client:
        request = request or ask(stream=isinstance(bodies[0], bytes), max_tokens=50)
        return client.post("http://127.0.0.1" + path, json=request, headers=headers).content, sent


def test_the_text_before_a_cut_call_is_shown_once_however_the_resend_words_it():
    first = sse(chunk("Writing it."), chunk(**HALF_CALL), chunk(None, "length"))
    second = sse(chunk("Sure, one moment."), chunk(**CALL), chunk(None, "tool_calls"))
    ending = lastword.diagnose(post([first, second])[0])
    assert (ending.text, ending.tool_calls[0].arguments) == ("Writing it.", {"a": 1})


def test_text_that_came_in_one_event_with_the_cut_call_is_not_lost():
    first = sse(chunk("Writing "), chunk("it.", **HALF_CALL))
    second = sse(chunk("Sure."), chunk(**CALL), chunk(None, "tool_calls"))
    assert lastword.diagnose(post([first, second])[0]).text == "Writing it."


def test_calls_never_follow_half_a_text():
    cut_call, cut_text = sse(chunk(**HALF_CALL)), sse(chunk("Writing th"))
    reworded = sse(chunk("Sure."), chunk(**CALL), chunk(None, "tool_calls"))
    with pytest.raises(lastword.Interrupted):
        post([cut_call, cut_text, reworded, reworded])


def test_a_resend_without_calls_cannot_replace_the_text_that_led_to_one():
    first, other = sse(chunk("Writing it."), chunk(**HALF_CALL)), sse(chunk("No need.", "stop"))
    with pytest.raises(lastword.Interrupted):
        post([first, other, other, other])


def test_a_paused_turn_without_text_keeps_its_blocks():
    search = [{"type": "server_tool_use", "id": n, "name": "web_search", "input": {}} for n in "ab"]
    turns = [message([search[0]], "pause_turn"), message([search[1]], "pause_turn"), message("Hi.")]
    body, sent = post(turns, "/v1/messages")
    assert json.loads(body)["content"] == [*search, {"type": "text", "text": "Hi."}]
    assert sent[2]["messages"][1:] == [{"role": "assistant", "content": search}]


def test_a_continuation_token_is_followed_unless_the_sdk_will():
    first = gemini("One, ", "CONTINUATION")
    first["candidates"][0]["continuationToken"] = "dG9r"
    bodies, request = [sse(first), sse(gemini("two."))], {"contents": [{"parts": [{"text": "Go"}]}]}
    body, sent = post(bodies, GEMINI, request)
    assert (lastword.unwrap(body), sent[1]) == (
        "One, two.",
        request | {"continuationToken": "dG9r"},
    )
    agent = {"user-agent": "google-genai-sdk/3 gl-python/3.11"}
    assert post(bodies, GEMINI, request, agent)[0] == bodies[0]


def test_a_stream_that_breaks_at_a_checkpoint_is_taken_up_from_it():
    first = gemini("One, ", None)
    first["candidates"][0]["continuationToken"] = "dG9r"
    body, sent = post([sse(first), sse(gemini("two."))], GEMINI, {"contents": []})
    assert (lastword.unwrap(body), sent[1]["continuationToken"]) == ("One, two.", "dG9r")


def test_a_json_array_is_spliced_as_one():
    cut = json.dumps([gemini("One, ", None)]).encode()[:-1]
    whole = json.dumps([gemini("One, ", None), gemini("two.")]).encode()
    body, _ = post([cut, whole], GEMINI, {"contents": []})
    assert lastword.unwrap(json.loads(body)) == "One, two."


def test_compaction_passes_only_if_it_was_asked_for():
    turns = [message([{"type": "compaction", "content": "So far."}], "compaction"), message("Hi.")]
    assert len(post(turns, "/v1/messages", ask(max_tokens=9, compaction={}))[1]) == 1
    assert lastword.unwrap(post(turns, "/v1/messages")[0]) == "Hi."


def test_half_a_character_is_dropped_before_a_seam():
    bodies = [chat("Sunflowers are \ufffd", "length"), chat("Sunflowers are 🌻.")]
    body, _ = post(bodies, on_length="continue", max_requests=2)
    assert lastword.unwrap(body) == "Sunflowers are 🌻."


def test_a_last_event_with_text_is_terminated_so_that_the_sdk_sees_it():
    body = sse(chunk("Hel"), chunk("lo.", "stop"))
    assert post([body.rstrip()])[0] == body


@pytest.mark.parametrize("stream", [False, True])
def test_a_page_in_place_of_an_answer_is_named_and_not_resent(stream):
    with pytest.raises(lastword.ProviderFailed, match="no LLM response"):
        post([b"<html>Sign in</html>"], request=ask(stream=stream))


@pytest.mark.parametrize("broken", ["with_cap", "carry", "merge"])
def test_a_bug_of_ours_is_named_as_ours_under_the_first_cause(broken, monkeypatch):
    dialect = DIALECTS["openai-chat"]
    owner = {"with_cap": dialect.request, "carry": dialect.writer, "merge": type(dialect.editor)}
    monkeypatch.setattr(owner[broken], broken, lambda *args, **more: None.oops)
    start, rest = "The tide comes in twice a", " day, and goes out again."
    bodies = [sse(chunk(start), chunk(None, "length")), sse(chunk(start + rest, "stop"))]
    fields = {"seams": {"replay"}}
    if broken == "merge":
        bodies = [chat(start, "length"), chat(" 5, 6", "length"), chat(" a" + rest)]
        fields = {"on_length": "continue", "seams": {"prefill"}}
    with pytest.raises(lastword.Truncated, match="lastword itself failed, with AttributeError"):
        post(bodies, **fields)


def test_a_marked_choice_is_marked_alone():
    body = chat("Whole.")
    body["choices"].append({**chat("Cu", "content_filter")["choices"][0], "index": 1})
    marked = lastword.diagnose(post([body], request=ask(n=2), on_incomplete="mark", marker="…")[0])
    assert [(c.text, c.finish) for c in marked.choices] == [
        ("Whole.", "stop"),
        ("Cu…", "content_filter"),
    ]


@pytest.mark.parametrize(
    ("limits", "piece", "named"),
    [
        (Limits(event=1000), b"data: " + b"x" * 100, "One event"),
        (Limits(held=1000), sse(chunk(**HALF_CALL)), "held part"),
        (Limits(response=1000), sse(chunk("again ")), "The stream"),
    ],
)
def test_a_stream_that_never_ends_is_refused(limits, piece, named):
    dialect = DIALECTS["openai-chat"]
    policy = lastword.Policy(accept={"error"})
    call = Call(
        dialect, dialect.request(ask(stream=True)), policy, now=0, clock_time=0, limits=limits
    )
    call.start()
    call.begin(200, {}, 0)
    reads = next(count for count in range(2000) if not call.feed(piece, 0) and call.reply.stop)
    done = call.end(0)
    assert done.failed and named in done.ending.advice and reads * len(piece) < 70_000
