"""Carrying on from a failed call's ending, and from a stream that the server still has."""

import pickle

import msgspec
import openai
import pytest

import lastword
from lastword import Policy
from lastword.testing import ALWAYS, TEXT, FakeProvider
from tests.repair.simulation import REFUSED, World, http_error, in_turn
from tests.support.sdks import DIALECT_ROUTES, call
from tests.support.wire import response, sse

CAP = 100


def failed(fake, route="openai-chat", **ask):
    fake.answer(TEXT)
    return call(route, fake.url, guard=Policy(on_length="fail"), cap=CAP, **ask).error.ending


@pytest.mark.parametrize("route", DIALECT_ROUTES)
@pytest.mark.parametrize("stream", [False, True])
def test_the_same_request_goes_on_from_what_was_paid_for(fake, route, stream):
    ending = pickle.loads(pickle.dumps(failed(fake, route, stream=stream)))
    with lastword.options(resume=ending):
        seen = call(route, fake.url, cap=CAP, stream=stream)
    assert (seen.error, seen.text) == (None, TEXT)
    assert lastword.unwrap(seen.response, dialect=ending.dialect) == TEXT
    assert fake.output_tokens < len(TEXT) / 4 + CAP / 2


def test_an_ending_can_be_stored_as_json_and_resumed_under_another_cap_as_a_stream(fake):
    ending = msgspec.json.decode(msgspec.json.encode(failed(fake)), type=lastword.Ending)
    with lastword.options(resume=ending):
        assert call("openai-chat", fake.url, cap=500, stream=True).text == TEXT
    assert [request.kind for request in fake.requests].count("answer") == 1


@pytest.mark.parametrize("stream", [False, True])
def test_a_bad_key_in_a_resumed_call_is_the_sdks_own_error(fake, stream):
    ending = failed(fake)
    with FakeProvider() as locked, lastword.options(resume=ending):
        locked.answer(TEXT).http_error(401, times=ALWAYS)
        seen = call("openai-chat", locked.url, cap=CAP, stream=stream)
    assert isinstance(seen.error, openai.AuthenticationError)


def test_another_request_in_the_block_is_not_continued(fake):
    ending = failed(fake)
    fake.answer("Paris.")
    with lastword.options(resume=ending), lastword.capture() as endings:
        assert call("openai-chat", fake.url, prompt="Capital of France?").text == "Paris."
    assert endings[0].record.outcome == "whole"


def test_a_resumed_call_that_fails_can_be_resumed_in_its_turn(fake):
    fake.output_limit = 60
    fake.answer(TEXT)
    ending, texts = None, []
    for _ in range(8):
        with lastword.options(resume=ending, max_requests=2):
            seen = call("openai-chat", fake.url, cap=60)
        if not seen.error:
            break
        texts.append((ending := seen.error.ending).text)
    assert seen.text == TEXT and len(texts) > 1 and texts == sorted(texts, key=len)


def test_filtered_text_is_not_carried_on(fake):
    fake.answer(TEXT).filter(at=30)
    ending = call("openai-chat", fake.url).error.ending
    with lastword.options(resume=ending):
        call("openai-chat", fake.url)
    assert [request.kind for request in fake.requests] == ["answer", "answer"]


def events():
    item = {"type": "message", "id": "msg_1", "role": "assistant", "content": []}
    whole = response("One, two, three.")
    listed = [
        {"type": "response.created", "response": whole | {"status": "in_progress", "output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": item},
        *(
            {"type": "response.output_text.delta", "output_index": 0, "delta": piece}
            for piece in ("One, ", "two, ", "three.")
        ),
        {"type": "response.completed", "response": whole},
    ]
    return [event | {"sequence_number": number} for number, event in enumerate(listed)]


BACKGROUND = {"model": "m", "input": "Count.", "stream": True, "background": True}


@pytest.mark.parametrize("delivery", ["text", "buffered"])
def test_a_background_stream_is_fetched_from_where_it_dropped(delivery):
    listed = events()
    torn = sse(*listed[:3]) + sse(listed[3])[:30]
    world = World(in_turn(torn, REFUSED, sse(listed[3]), sse(*listed[4:])))
    done = world.call(BACKGROUND, path="/v1/responses", policy=Policy(delivery=delivery))
    assert (done.out, done.ending.text) == (sse(*listed), "One, two, three.")
    assert [(sent.method, sent.url.rpartition("=")[2]) for sent in world.sent[1:]] == [
        ("GET", "2"),
        ("GET", "2"),
        ("GET", "3"),
    ]
    assert done.ending.usage.output_tokens == 5


def test_a_background_stream_that_is_gone_is_not_generated_again():
    world = World(in_turn(sse(*events()[:3]), http_error(404)))
    done = world.call(BACKGROUND, path="/v1/responses")
    assert (done.ending.summary, done.ending.text) == ("interrupted (connection_lost)", "One, ")
    assert world.actions == ["first", "reattach"]
