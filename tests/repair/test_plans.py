"""The next request after each sequence of responses, from the state machine itself."""

import json
import re

import pytest

from lastword import Cause, Policy
from lastword.dialects import request_for
from lastword.dialects.request import Route
from lastword.repair import clock, memory
from lastword.repair.call import Call
from lastword.repair.steps import Done
from tests.support.wire import ask, chat, chat_usage, chunk, function, message, sse

TEXT = "The tide comes in twice a day. It goes out again about six hours after"
MORE = (
    " it has turned, and leaves the whole of the bay dry for a while. Then the birds come down" * 2
)
JSON_MODE = {"response_format": {"type": "json_object"}}
UNREACHABLE = None


def cut(tokens, text=TEXT, prompt=10):
    return chat(text, "length", chat_usage(tokens, prompt))


def streamed(text=TEXT, reason=None, tokens=None):
    usage = [{"choices": [], "usage": chat_usage(tokens)}] if tokens else []
    return sse(chunk(text), *([chunk(None, reason), *usage, "[DONE]"] if reason else []))


def rejected(message="No.", status=400, **headers):
    return status, {"error": {"message": message}}, headers


def several(*reasons, tokens=40):
    entry = chat(TEXT)["choices"][0]
    choices = [{**entry, "index": at, "finish_reason": why} for at, why in enumerate(reasons)]
    return chat(usage=chat_usage(tokens)) | {"choices": choices}


HONOURS, IGNORES = streamed(" 5, 6", "length", 5), streamed("1, 2,", "length", 5)
DROP, OTHER = streamed(), streamed("Something else altogether.", "stop")


@pytest.fixture(autouse=True)
def longest_waits(monkeypatch):
    monkeypatch.setattr(clock, "jitter", lambda low, high: 1.0)


def plan(responses, request, *, forget=True, path="/v1/chat/completions", **policy):
    """Each later request as `action cap wait`, and last the advice if the call is over."""
    if forget:
        memory.forget()
    found = request_for(Route("http://127.0.0.1", path), json.dumps(request).encode())
    call, steps = Call(*found, Policy(**policy), now=0, clock_time=0), []
    call.start()
    for response in responses:
        if response is not UNREACHABLE:
            status, body, headers = response if isinstance(response, tuple) else (200, response, {})
            call.begin(status, {name.replace("_", "-"): v for name, v in headers.items()}, 0)
            call.feed(body if isinstance(body, bytes) else json.dumps(body).encode(), 0)
        step = call.end(0, Cause.CONNECTION_LOST if response is UNREACHABLE else None)
        if isinstance(step, Done):
            return [*steps, step.ending.advice.rpartition(": ")[2] if step.failed else step.outcome]
        wait = f" after {step.wait:g}" if step.wait > 0.05 else ""
        steps.append(f"{call.reply.attempt.action} {call.reply.attempt.request.cap!r}{wait}")
    call.leave(0)
    return steps


def spent(field, number):
    return f"Policy.{field} ({number}) " + ("is spent." if field == "max_requests" else NO_MORE)


NO_MORE = "does not allow a larger budget."
BUFFERED, STREAM, UNCAPPED = ask(max_tokens=100), ask(max_tokens=100, stream=True), ask(stream=True)
AS_JSON = BUFFERED | JSON_MODE
LIMIT, WINDOW = "supports at most {} completion tokens", "maximum context length is {} tokens"

# The responses, the request, the policy, and the plan. `...` stands for any advice.
PLANS = [
    # The allowance
    ([cut(100)], ask(max_tokens=2000, n=2), {}, ["raise_budget 8000"]),
    ([several("length", "length", tokens=3000)], ask(n=2), {"max_repair_tokens": 3002}, ["raise_budget 1501"]),
    ([several("length", "length", tokens=3000)], ask(n=2), {"max_repair_tokens": 3001}, [spent("max_repair_tokens", "3,001")]),
    ([several("stop", "length", tokens=30)], ask(max_tokens=20, n=2), {}, ["raise_budget 4096"]),
    ([several("length", "content_filter")], ask(max_tokens=20, n=2), {}, [...]),
    ([cut(100), cut(3000, TEXT * 2)], BUFFERED, {}, ["raise_budget 4096", "probe 5"]),
    ([cut(100), cut(4096, TEXT * 2)], BUFFERED, {}, ["raise_budget 4096", spent("max_repair_tokens", "4,096")]),
    ([cut(100)], AS_JSON, {"max_repair_tokens": 101}, ["raise_budget 101"]),
    ([cut(100)], BUFFERED, {"max_repair_tokens": 150}, ["raise_budget 150"]),
    ([cut(100)], BUFFERED, {"max_repair_tokens": 149}, ["probe 5"]),
    ([cut(100)], BUFFERED, {"max_repair_tokens": 6}, ["probe 5"]),
    ([cut(100)], BUFFERED, {"max_repair_tokens": 5}, ["quote 5"]),
    ([cut(100)], BUFFERED, {"max_repair_tokens": 1}, ["quote 1"]),
    ([cut(100)], BUFFERED, {"max_repair_tokens": 120, "on_length": "raise_budget"}, ["raise_budget 120"]),
    ([cut(100)], BUFFERED, {"max_repair_tokens": 100, "on_length": "shorten"}, ["shorten 100"]),
    ([cut(100)], BUFFERED, {"max_repair_tokens": 99, "on_length": "shorten"}, [spent("max_repair_tokens", 99)]),
    ([chat("", "length", tool_calls=[function("{")])], BUFFERED, {"on_length": "continue"}, ["raise_budget 4096"]),
    ([chat(TEXT, "length", tool_calls=[function("{")])], BUFFERED, {"on_length": "continue"}, ["raise_budget 4096"]),
    # A drop keeps the budget, and waits only when the server is in trouble
    ([b""] * 4, STREAM, {}, ["resend 100", "resend 100 after 0.25", "resend 100 after 0.5", "3 requests had little to show. Set Policy.max_requests for more."]),
    ([b""], UNCAPPED, {}, ["resend None"]),
    ([b""], UNCAPPED, {"max_repair_tokens": 70}, ["resend 70"]),
    ([b""], STREAM, {"max_repair_tokens": 70}, ["resend 70"]),
    ([b'{"choices": [{"mess'], BUFFERED, {"on_length": "fail"}, ["resend 100"]),
    ([b"", UNREACHABLE, rejected(status=503), UNREACHABLE], STREAM, {"max_requests": 9, "max_wait": 1.5}, ["resend 100", "resend 100 after 0.5", "resend 100 after 0.96", "the server was not back within Policy.max_wait (1.5 s)."]),
    ([b"", rejected(status=429, retry_after="60")], STREAM, {}, ["resend 100", "resend 100 after 60"]),
    ([chat(reason="network_error")], BUFFERED, {}, ["resend 100 after 0.5"]),
    ([chat(reason="cancelled")], BUFFERED, {}, [...]),
    ([chat(reason="error", choice={"native_finish_reason": "OTHER"})], BUFFERED, {}, [...]),
    ([chat(reason="error", choice={"native_finish_reason": "stop"})], BUFFERED, {}, ["resend 100 after 0.5"]),
    ([chat(""), chat("")], BUFFERED, {}, ["resend 100", ...]),
    # Rejections of a raised cap
    *[([cut(100), rejected(status=status)], AS_JSON, {}, ["raise_budget 4096", "raise_budget 200"]) for status in (400, 402, 413, 422)],
    ([cut(100), rejected(status=401)], AS_JSON, {}, ["raise_budget 4096", ...]),
    ([cut(100), rejected(), rejected()], AS_JSON, {}, ["raise_budget 4096", "raise_budget 200", "the model takes no budget above 100 tokens here."]),
    ([cut(100), rejected()], AS_JSON, {"max_repair_tokens": 201}, ["raise_budget 201", "raise_budget 200"]),
    ([cut(100), rejected(LIMIT.format(4096))], AS_JSON, {}, ["raise_budget 4096", "raise_budget 200"]),
    ([cut(100), rejected(WINDOW.format(1000))], AS_JSON, {}, ["raise_budget 4096", "raise_budget 990"]),
    ([cut(100), rejected(WINDOW.format(4106))], AS_JSON, {}, ["raise_budget 4096", "raise_budget 200"]),
    ([cut(100), rejected(WINDOW.format(10))], AS_JSON, {}, ["raise_budget 4096", ...]),
    ([cut(100), rejected(WINDOW.format(1000))], BUFFERED, {"on_length": "continue", "max_requests": 2}, ["quote 4096", spent("max_requests", 2)]),
    ([streamed(reason="length", tokens=100), IGNORES, rejected(WINDOW.format(1000))], STREAM, {}, ["probe 5", "quote 4091", "quote 762"]),
    ([b"", rejected()], UNCAPPED, {}, ["resend None", ...]),
    ([b"", rejected()], STREAM, {}, ["resend 100", ...]),
    ([cut(100), rejected("Context size has been exceeded.", 500)], AS_JSON, {}, ["raise_budget 4096", "raise_budget 200"]),
    ([cut(12, prompt=500)], BUFFERED, {"shrink": lambda request: 1 / 0}, ["Policy.shrink raised ZeroDivisionError."]),
    ([cut(12, prompt=500)], BUFFERED, {"shrink": lambda request: request}, ["Policy.shrink returned no smaller request."]),
    # Seams
    ([DROP, HONOURS, rejected("This model does not support prefill")], STREAM, {}, ["probe 5", "prefill 100", "quote 100"]),
    ([DROP, HONOURS, rejected()], STREAM, {}, ["probe 5", "prefill 100", "quote 100"]),
    ([DROP, HONOURS, OTHER], STREAM | {"temperature": 0}, {}, ["probe 5", "prefill 100", "replay 100"]),
    ([DROP, HONOURS, OTHER], STREAM, {}, ["probe 5", "prefill 100", "quote 100"]),
    ([DROP, HONOURS, b""], STREAM, {}, ["probe 5", "prefill 100", "prefill 100 after 0.25"]),
    ([DROP, IGNORES, streamed("", "length")], STREAM, {}, ["probe 5", "quote 100", "quote 4091"]),
    ([DROP, IGNORES, streamed("", "content_filter")], STREAM, {}, ["probe 5", "quote 100", ...]),
    ([DROP, IGNORES, *[OTHER] * 4], STREAM, {"max_requests": 9}, ["probe 5", *["quote 100"] * 3, "replay 100", "no continuation repeated the end of the text, so none was joined."]),
    ([DROP, HONOURS, OTHER, streamed(TEXT[31:] + MORE)], STREAM, {"max_requests": 9}, ["probe 5", "prefill 100", "quote 100", "prefill 100"]),
    ([streamed(reason="length"), OTHER], STREAM, {"on_length": "raise_budget"}, ["replay 4096", "the answer, begun again, differed from the text that was delivered."]),
    ([streamed(reason="length")], STREAM, {"on_length": "raise_budget", "max_repair_tokens": 100}, [spent("max_repair_tokens", 100)]),
    ([streamed(reason="tool_calls"), OTHER], STREAM, {}, ["quote 100", ...]),
    ([streamed("\n\n"), streamed("\nHi.", "stop")], STREAM, {}, ["replay 100", "repaired"]),
    ([streamed('```json\n{"a": 12')], STREAM, {}, ["replay 100"]),
    ([streamed("[1043, 10")], STREAM, {}, ["replay 100"]),
    ([streamed("[1] is the first of the notes")], STREAM, {}, ["probe 5"]),
    ([streamed('"a": 12')], STREAM | {"messages": [{"role": "assistant", "content": "{"}]}, {}, ["replay 100"]),
    ([streamed("<think>" + TEXT), IGNORES], STREAM, {}, ["probe 5", "replay 100"]),
    ([DROP, IGNORES, streamed(TEXT + ".", "stop"), streamed(TEXT + ".", "stop")], STREAM, {}, ["probe 5", "quote 100", "replay 100", "repaired"]),
    # A replay must outgrow the largest budget that has proved too small
    ([streamed(reason="length", tokens=100), HONOURS, streamed(" after" + MORE, "length", 150), OTHER], STREAM | {"temperature": 0}, {"max_requests": 9, "max_repair_tokens": 600}, ["probe 5", "prefill 595", "prefill 445", "quote 438"]),
    ([cut(100), cut(150, "")], AS_JSON, {"max_repair_tokens": 2000}, ["raise_budget 2000", spent("max_repair_tokens", "2,000")]),
    ([streamed("", "tool_calls", 30), streamed("", "error", 30)], STREAM, {"max_repair_tokens": 120}, ["resend 100", "resend 90 after 0.5"]),
    ([cut(100), rejected("max_tokens or model output limit was reached")], AS_JSON, {}, ["raise_budget 4096", spent("max_repair_tokens", "4,096")]),
    ([cut(12, prompt=500)], BUFFERED | {"agent_id": "a"}, {"shrink": lambda request: {}}, [...]),
    ([DROP], STREAM | {"logprobs": True}, {}, ['this output is never stitched, and part of it was delivered. Use delivery="buffered".']),
    # Stop strings
    ([chat('{"a": {"b": 1')], ask(stop="}"), {}, ["drop_stop None"]),
    ([chat("", choice={"stop_reason": "x"})], ask(stop="x", **JSON_MODE), {}, ["drop_stop None"]),
    ([chat(None, tool_calls=[function("{")], choice={"stop_reason": "}"})], ask(stop="}"), {}, ["drop_stop None"]),
]  # fmt: skip


@pytest.mark.parametrize(
    ("responses", "request_", "policy", "expected"), PLANS, ids=range(len(PLANS))
)
def test_plan(responses, request_, policy, expected):
    steps = plan(responses, request_, **policy)
    if expected[-1] is ... and steps[-1].endswith("."):
        steps[-1] = ...
    assert steps == expected


@pytest.mark.parametrize(
    ("answers", "next_time"),
    [
        ([HONOURS], "prefill 100"),
        ([IGNORES], "quote 100"),
        ([rejected()], "quote 100"),
        ([rejected(status=422)], "quote 100"),
        ([rejected(status=503)], "probe 5"),
        ([HONOURS, rejected("This model does not support prefill")], "quote 100"),
        ([HONOURS, rejected()], "prefill 100"),
    ],
)
def test_what_is_remembered_of_prefill(answers, next_time):
    plan([DROP, *answers], STREAM)
    assert plan([DROP], STREAM, forget=False) == [next_time]


def test_text_without_spaces_is_prefilled_up_to_a_token():
    memory.forget()
    found = request_for(Route("http://127.0.0.1", "/chat/completions"), json.dumps(STREAM).encode())
    call = Call(*found, Policy(), now=0, clock_time=0)
    call.start()
    for body in (
        sse(chunk("长江发源于青藏高原，流经十一个"), chunk("省区，"), chunk("最后注入")),
        HONOURS,
    ):
        call.begin(200, {}, 0)
        call.feed(body, 0)
        step = call.end(0, Cause.STALLED)
    assert json.loads(step.body)["messages"][-1]["content"].endswith("省区，")
    assert (
        call.results[0].ending.cause is Cause.STALLED and call.results[1].ending.finish == "length"
    )


def test_a_bare_prompt_is_never_sent_an_instruction():
    def completion(text):
        return sse({"object": "text_completion", "choices": [{"text": text}]})

    request = {"prompt": "Go.", "stream": True}
    steps = plan([completion(TEXT), completion("Else.")], request, path="/v1/completions")
    assert steps == ["prefill None", "replay None"]


def test_pauses_spend_neither_requests_nor_tokens():
    paused = message("Searching. ", "pause_turn", output=3000)
    limits = {"max_requests": 2, "max_repair_tokens": 5000, "on_length": "raise_budget"}
    replies = [paused, paused, paused, message(TEXT, "max_tokens", output=3500)]
    steps = plan(replies, ask(max_tokens=3500), path="/v1/messages", **limits)
    assert steps == [*["resume 3500"] * 3, "raise_budget 5000"]
    assert plan([paused] * 2, BUFFERED, path="/v1/messages", max_pauses=1) == [
        "resume 100",
        "it paused more than Policy.max_pauses (1) times.",
    ]


def test_each_try_at_a_shorter_answer_asks_for_half_as_much():
    found = request_for(Route(path="/chat/completions"), json.dumps(BUFFERED).encode())
    call, asked = Call(*found, Policy(on_length="shorten"), now=0, clock_time=0), []
    call.start()
    for _ in range(3):
        call.begin(200, {}, 0)
        call.feed(json.dumps(cut(100)).encode(), 0)
        asked += re.findall(rb"under (\d+) words", call.end(0).body)
    assert asked == [b"50", b"25", b"12"]
