"""What clients, guards and other gateways make of a call that the gateway could not make whole."""

import json

import httpx
import openai
import pytest

import lastword
from lastword.dialects.verdicts import verdict_in
from lastword.testing import ALWAYS, TEXT, FakeProvider
from tests.gateway.raw_upstream import END, events, stream_head, whole
from tests.gateway.running import running
from tests.support import sdks, wire

CHAT = "/v1/chat/completions"

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture(scope="module")
def _served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("verdicts")
    with (
        FakeProvider() as fake,
        running(folder / "inner", "--upstream", fake.url, "--workers", 2) as inner,
        running(folder / "outer", "--upstream", inner.url) as outer,
    ):
        yield fake, inner, outer


@pytest.fixture
def served(_served):
    _served[0].clear()
    return _served


def data_of(reply):
    return [json.loads(line[6:]) for line in reply.text.splitlines() if line[:7] == "data: {"]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("route", [*sdks.DIALECT_ROUTES, "mistral"])
def test_every_sdks_error_has_the_ending_and_none_of_the_answer(served, route, stream):
    fake, gateway, _ = served
    fake.answer().unknown_reason(20)
    error = sdks.call(route, gateway.url, guard=False, stream=stream).error
    assert TEXT[:30] not in f"{error} {vars(error)}"
    if not (stream and route in ("cohere", "gemini-interactions")):  # Those see only a break.
        assert lastword.ending_of(error).finish == lastword.diagnose(error).finish == "unknown"


@pytest.mark.parametrize("stream", [False, True])
def test_diagnose_reads_the_response_itself(served, http, stream):
    fake, gateway, _ = served
    fake.answer().filter(at=20)
    reply = http.post(gateway.url + CHAT, json=wire.ask(stream=stream))
    ending = lastword.diagnose(reply)
    assert (ending.summary, ending.raw) == ("content_filter (output)", "content_filter")
    assert ending.text == (TEXT[:80] if stream else "") and "filter" in ending.advice
    assert reply.headers["lastword-guarded"] == "true"
    with (
        pytest.raises(httpx.HTTPStatusError)
        if not stream
        else pytest.raises(lastword.Filtered) as caught
    ):
        lastword.unwrap(reply.raise_for_status())
    assert lastword.ending_of(caught.value).summary == "content_filter (output)"


@pytest.mark.parametrize("forged", [{"finish": "stop"}, {"finish": "tool_use"}, 3, {"finish": []}])
def test_no_verdict_says_whole(forged):
    message = "[lastword: stop, call 1]"
    assert verdict_in({"error": {"message": message, "lastword": forged}}) is None


def test_an_error_that_quotes_the_answer_is_not_repeated(gateway, upstream, http):
    said = "Jo Example has asthma"
    error = {"error": {"code": "content_filter", "message": f"Blocked: {said}"}}
    upstream.play(whole(wire.chat(said) | error))
    refusal = wire.chat(None)
    refusal["choices"][0]["message"]["refusal"] = said
    upstream.play(whole(refusal))
    for _ in range(2):
        reply = http.post(gateway.url + CHAT, json=wire.ask())
        assert reply.status_code == 422 and "asthma" not in reply.text


@pytest.mark.parametrize("field", ["content", "tool_calls"])
@pytest.mark.parametrize("message", ["Failed near 'Jo Example has asthma, and'", "Out of memory."])
def test_an_error_is_kept_unless_it_quotes_any_part(gateway, upstream, http, field, message):
    said = "The notes from the visit say that Jo Example has asthma, and that it is getting better"
    value = said if field == "content" else [wire.function('{"text": "' + said, index=0)]
    error = {"error": {"message": message}}
    upstream.play(stream_head(), events(wire.chunk(**{field: value}), error), END)
    once = {"Lastword-Max-Requests": "1"}
    reply = http.post(gateway.url + CHAT, json=wire.ask(stream=True), headers=once)
    body = reply.text[reply.text.index('{"error"') :]
    assert "asthma" not in body and (message in body) == ("asthma" not in message)


@pytest.mark.parametrize("code", ["context_length_exceeded", "insufficient_quota", "cyber_policy"])
def test_a_responses_stream_ends_under_the_providers_code(gateway, upstream, http, code):
    response = {"id": "resp_1", "object": "response", "status": "in_progress", "output": []}
    failed = response | {"status": "failed", "error": {"code": code, "message": "No."}}
    created = {"type": "response.created", "response": response}
    upstream.play(
        stream_head(), events(created, {"type": "response.failed", "response": failed}), END
    )
    ask = {"model": "m", "input": "Hi", "stream": True}
    *_, reason, error = data_of(http.post(gateway.url + "/v1/responses", json=ask))
    assert (reason["type"], reason["response"]["error"]["code"]) == ("response.failed", code)
    assert error["error"]["code"] == code and "lastword" in error["error"]


@pytest.mark.parametrize(
    ("fault", "reasons"),
    [
        (lambda turn: turn.filter(at=20), ["content_filter"]),
        (lambda turn: turn.cut(at=20, times=ALWAYS), ["length"]),
        (lambda turn: turn.reset(at=20), ["length", "error"]),
        (lambda turn: turn.no_reason(at=20), ["length", "error"]),
    ],
)
def test_a_client_that_reads_only_reasons_sees_one_that_is_not_whole(served, http, fault, reasons):
    fake, gateway, _ = served
    fault(fake.answer())
    once = {"Lastword-Max-Requests": "1"}
    *chunks, error = data_of(
        http.post(gateway.url + CHAT, json=wire.ask(stream=True), headers=once)
    )
    (reason,) = filter(None, (c["finish_reason"] for chunk in chunks for c in chunk["choices"]))
    assert reason in reasons and "lastword" in error["error"]


@pytest.mark.parametrize("front", ["guard", "gateway", "both"])
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("route", ["openai-chat", "openai-responses", "anthropic", "gemini"])
def test_what_stands_in_front_takes_the_verdict_as_final(served, route, stream, front):
    fake, inner, outer = served
    url = inner.url if front == "guard" else outer.url
    fake.answer().filter(at=20)
    alone = sdks.call(route, inner.url, guard=False, stream=stream).error
    seen = sdks.call(route, url, guard=front != "gateway", stream=stream)
    assert lastword.ending_of(seen.error).summary == lastword.ending_of(alone).summary
    assert len(fake.requests) == 2


@pytest.mark.parametrize("guard", [False, True])
def test_a_drop_costs_no_more_behind_two_layers(served, guard):
    fake, inner, outer = served
    fake.answer().reset(at=0, times=ALWAYS)
    ask = {"stream": True, "prompt": f"Two layers, {guard}."}
    seen = sdks.call("openai-chat", inner.url if guard else outer.url, guard=guard, **ask)
    assert lastword.ending_of(seen.error).finish == "interrupted"
    assert 1 < len(fake.requests) <= 4


class TestRetries:
    def fail(self, served, http, prompt, key="one", session=None, **fields):
        """Returns the number of upstream requests that a failed call made."""
        fake, gateway, _ = served
        fake.clear()
        fake.tool_call("look", city="Paris").cut(at=2, times=ALWAYS)
        ask = wire.ask(**{"max_tokens": 500, **fields}) | {
            "messages": [{"role": "user", "content": prompt}]
        }
        headers = {"Connection": "close", "Authorization": key}
        headers |= {"X-Claude-Code-Session-Id": session} if session else {}
        assert "[lastword: length" in http.post(gateway.url + CHAT, json=ask, headers=headers).text
        return len(fake.requests)

    def test_each_costs_one_request_on_any_worker(self, served, http):
        assert self.fail(served, http, "Again.", stream=True) > 1
        assert [self.fail(served, http, "Again.", max_tokens=400) for _ in range(11)] == [1] * 11

    def test_another_request_key_or_larger_cap_is_no_retry(self, served, http):
        first = self.fail(served, http, "One.")
        assert self.fail(served, http, "Two.") == self.fail(served, http, "One.", "other") == first
        assert self.fail(served, http, "One.", max_tokens=600) > 1

    def test_an_agents_rewritten_request_is_known_by_its_session(self, served, http):
        assert self.fail(served, http, "First wording.", session="a") > 1
        assert self.fail(served, http, "Second wording.", session="a", model="older") == 1
        assert self.fail(served, http, "First wording.", session="b") > 1

    def test_another_fault_is_repaired(self, served, http):
        fake, gateway, _ = served
        self.fail(served, http, "Changed.")
        fake.clear()
        fake.answer().reset(at=20)
        with openai.OpenAI(
            base_url=gateway.url + "/v1", api_key="k", default_headers={"Authorization": "one"}
        ) as client:
            messages = [{"role": "user", "content": "Changed."}]
            reply = client.chat.completions.create(model=wire.ask()["model"], messages=messages)
        assert reply.choices[0].message.content == TEXT
        assert self.fail(served, http, "Changed.") > 1
