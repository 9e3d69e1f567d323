"""What a call may spend, and what it learns of a model's limit."""

import random

import pytest

import lastword
from lastword import Policy
from tests.repair.simulation import World, http_error, in_turn
from tests.support.sdks import call
from tests.support.wire import ask, chat, chat_usage, chunk, message, sse

WORDS = "tide harbour keeper lantern gull rope anchor pier storm chart north oar sail mist".split()  # noqa: SIM905
JSON_MODE = {"response_format": {"type": "json_object"}}


def prose(tokens):
    rng, text = random.Random(tokens), ""
    while len(text) < 4 * tokens - 80:
        text += " ".join(rng.choices(WORDS, k=9)).capitalize() + ". "
    return text.rstrip()


def model(text, limit, *, clamps):
    """It honours prefill. A cap above its limit is rejected, or lowered in silence."""

    def serve(sent):
        cap, last = sent.json["max_tokens"], sent.json["messages"][-1]
        if cap > limit and not clamps:
            return http_error(
                400, f"max_tokens is too large: supports at most {limit} completion tokens"
            )
        if sent.action == "probe":
            return chat(" 5, 6", "length", chat_usage(5))
        rest = text[len(last["content"]) :] if last["role"] == "assistant" else text
        part = rest[: 4 * min(cap, limit)]
        return chat(part, "stop" if part == rest else "length", chat_usage(-(-len(part) // 4), 11))

    return serve


@pytest.mark.parametrize("clamps", [False, True])
@pytest.mark.parametrize(("times", "allowance"), [(3, None), (20, 30_000)])
def test_parts_at_the_models_limit_are_bounded_by_tokens_alone(clamps, times, allowance):
    text, policy = prose(1000 * times), Policy(max_repair_tokens=allowance)
    world = World(model(text, 1000, clamps=clamps))
    assert lastword.unwrap(world.call(ask(max_tokens=1000), policy=policy).out) == text
    assert len(world.sent) <= times + 3
    world.sent.clear()
    again = world.call(ask(max_tokens=1000), policy=policy).ending
    assert set(world.actions) == {"first", "prefill"}
    assert again.text == text and again.usage.output_tokens < 1.1 * len(text) / 4


def test_a_max_requests_that_is_set_is_a_hard_total():
    world = World(model(prose(3000), 300, clamps=True))
    done = world.call(ask(max_tokens=300), policy=Policy(max_requests=5))
    assert len(world.sent) == 5 and "Policy.max_requests (5)" in done.ending.advice


def test_parts_of_a_few_tokens_are_not_free():
    world = World(model(prose(3000), 10, clamps=True))
    assert world.call(ask(max_tokens=10), policy=Policy(on_length="continue")).failed
    assert len(world.sent) == 4


def test_a_part_that_loops_ends_the_call():
    start = prose(300)
    world = World(model(start + " And the tide came in again." * 999, 300, clamps=False))
    done = world.call(ask(max_tokens=300))
    assert done.failed and len(world.sent) <= 6 and done.ending.text.startswith(start[:1000])


def test_a_full_window_is_named_as_what_stops_the_parts():
    serve = model(prose(3000), 300, clamps=False)
    full = http_error(400, "The prompt is too long.")
    world = World(lambda sent: full if len(str(sent.json)) > 3000 else serve(sent))
    assert "context window" in world.call(ask(max_tokens=300)).ending.advice


def test_the_models_limit_is_named_and_no_larger_cap_is_advised():
    limit = http_error(400, "max_tokens: 4096 > 200, which is the maximum")
    cut = [chat("The proof", "length", chat_usage(tokens)) for tokens in (100, 200)]
    done = World(in_turn(cut[0], limit, cut[1])).call(ask(max_tokens=100, logprobs=True))
    assert "no budget above 200" in done.ending.advice
    assert "max_repair_tokens" not in done.ending.advice and "Raise" not in done.ending.advice


def test_a_limit_belongs_to_one_key_expires_and_never_lowers_the_callers_cap():
    def second_cap(cap, key, first=None):
        world.sent.clear()
        world.serve = in_turn(first or chat('{"a', "length", chat_usage(cap)), chat("{}"))
        world.call(ask(max_tokens=cap, **JSON_MODE), key=key)
        return world.sent[1].json["max_tokens"]

    world = World(model(prose(200), 512, clamps=False))
    world.call(ask(max_tokens=100), key="trial")
    assert (second_cap(100, "trial"), second_cap(100, "paid")) == (512, 4096)
    assert second_cap(800, "trial", b'{"choices": [{"mess') == 800
    world.now += 3600
    assert second_cap(100, "trial") == 4096


def test_pauses_after_a_raised_cap_are_paid_from_the_allowance():
    def serve(sent):
        reason = "max_tokens" if sent.action == "first" else "pause_turn"
        return message("Searching.", reason, output=sent.json["max_tokens"])

    done = World(serve).call(ask(max_tokens=100), path="/v1/messages")
    assert done.failed and done.ending.usage.output_tokens <= 100 + 4096 + 10 * 100


def test_reasoning_that_is_neither_shown_nor_counted_is_charged_at_the_cap():
    world = World(lambda sent: sse(chunk(None, "length"), "[DONE]"))
    assert world.call(ask(max_tokens=100, stream=True)).failed
    assert sum(sent.json["max_tokens"] for sent in world.sent[1:]) <= 4096


@pytest.mark.parametrize("stream", [False, True])
def test_a_short_run_of_zeros_is_repaired_and_a_resend_may_repeat_itself(fake, stream):
    row = "mask = [" + "0, " * 130 + "1]"
    fake.answer(row)
    assert call("openai-chat", fake.url, cap=90, stream=stream).text == row
    fake.clear()
    board = "The board:\n" + ". . . . . . . . . .\n" * 150 + "Your move."
    fake.answer(board).close(at=0)
    assert call("openai-chat", fake.url, stream=stream).text == board
