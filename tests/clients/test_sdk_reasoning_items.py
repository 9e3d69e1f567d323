"""OpenAI takes a reasoning item back only in front of the very item that followed it.

The strict fake provider holds that rule, and rejects a `status` on a reasoning item.
"""

import openai
import pytest

import lastword
from lastword.repair import memory
from lastword.testing import TEXT, FakeProvider
from tests.support.sdks import FUNCTION, TOOL, make_client
from tests.support.wire import sse

QUESTION = {"role": "user", "content": "Tell me."}
THANKS = {"role": "user", "content": "Thanks."}
PREAMBLE = "I will write the file now, and then tell you how it went, as you asked me to do."
ARGUMENTS = {"path": "a.txt", "content": TEXT}
ASK = {"model": "m", "max_output_tokens": 2000, "tools": [{"type": "function", **FUNCTION}]}
THINKING = 12


@pytest.fixture
def fake():
    memory.forget()
    with FakeProvider(strict=True, prefill="reject") as provider:
        yield provider


@pytest.fixture
def responses(fake):
    with make_client("openai-responses", fake.url, guard=True) as client:
        yield client.responses


def streamed(responses):
    """The items of the closing events, and those of the final response."""
    with responses.stream(input=[QUESTION], **ASK) as events:
        seen, output = list(events), events.get_final_response().output
    done = [event.item for event in seen if event.type == "response.output_item.done"]
    in_items = [event for event in seen if hasattr(event, "item_id")]
    assert all(event.item_id == done[event.output_index].id for event in in_items)
    return done, output


def send_back(fake, responses, items):
    fake.answer("Done.")
    results = [
        {"type": "function_call_output", "call_id": item.call_id, "output": "ok"}
        for item in items
        if item.type == "function_call"
    ]
    return responses.create(input=[QUESTION, *items, *(results or [THANKS])], **ASK).output_text


def test_the_fake_rejects_reasoning_without_its_item(fake, responses):
    fake.answer(TEXT).reasoning(tokens=THINKING)
    items = responses.create(input=[QUESTION], **ASK).output
    with pytest.raises(openai.BadRequestError, match="required following item"):
        send_back(fake, responses, items[:1])


@pytest.mark.parametrize("fault", ["close", "cut"])
@pytest.mark.parametrize("at", [THINKING // 2, THINKING])
def test_reasoning_that_led_nowhere_is_not_in_the_final_output(fake, responses, fault, at):
    getattr(fake.answer(TEXT).reasoning(tokens=THINKING), fault)(at)
    done, output = streamed(responses)
    assert [item.type for item in output] == ["reasoning", "message"]
    assert [item.id for item in output] == [item.id for item in done[-2:]]
    assert [item.status for item in done[:-1]] == [None, None]
    assert send_back(fake, responses, output) == "Done."


def test_nor_is_the_reasoning_of_a_cut_call(fake, responses):
    fake.answer("").tool_call(TOOL, ARGUMENTS).reasoning(tokens=THINKING).close(40)
    _, output = streamed(responses)
    assert [item.type for item in output] == ["reasoning", "function_call"]
    assert send_back(fake, responses, output) == "Done."


def test_a_call_that_was_asked_for_again_comes_with_its_own_reasoning(fake, responses):
    fake.answer(PREAMBLE).tool_call(TOOL, ARGUMENTS).reasoning(tokens=THINKING).close(60)
    done, output = streamed(responses)
    assert [item.type for item in output] == ["reasoning", "message", "reasoning", "function_call"]
    assert [item.id for item in done] == [item.id for item in output]
    assert send_back(fake, responses, output) == "Done."


def test_a_call_after_a_seam_has_an_id_that_no_reasoning_is_bound_to(fake, responses):
    fake.answer(PREAMBLE).tool_call(TOOL, ARGUMENTS).reasoning(tokens=THINKING).close(24)
    done, output = streamed(responses)
    assert [item.type for item in output] == ["reasoning", "message", "function_call"]
    assert [item.id for item in done] == [item.id for item in output]
    assert output[-1].id == output[-1].call_id.replace("call_", "fc_")
    assert send_back(fake, responses, output) == "Done."


def test_so_has_one_in_a_continued_body(fake):
    fake.answer(PREAMBLE).tool_call(TOOL, ARGUMENTS).reasoning(tokens=THINKING).cut(24)
    policy = lastword.Policy(on_length="continue")
    with make_client("openai-responses", fake.url, guard=policy) as client:
        output = client.responses.create(input=[QUESTION], **ASK).output
        assert [item.type for item in output] == ["reasoning", "message", "function_call"]
        assert output[-1].id == output[-1].call_id.replace("call_", "fc_")
        assert send_back(fake, client.responses, output) == "Done."


def test_hidden_reasoning_that_led_nowhere_is_not_even_streamed(fake, responses):
    item = {"id": "rs_hidden", "type": "reasoning", "summary": []}
    response = {"id": "resp_1", "object": "response", "output": []}
    cut = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    events = [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.added", "output_index": 0, "item": item},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.incomplete", "response": response | cut | {"output": [item]}},
    ]
    fake.answer(TEXT).http_error(200, body=sse(*events))
    done, output = streamed(responses)
    assert [item.type for item in done] == [item.type for item in output] == ["message"]
