"""What is sent after each ending, under each policy."""

import time

import pytest

import lastword
from lastword import Policy
from lastword.testing import ALWAYS, TEXT
from tests.support.sdks import DIALECT_ROUTES, call

CHAT, CLAUDE = "openai-chat", "anthropic"
ARGUMENTS = {"path": "a.txt", "content": TEXT}
TOKENS = -(-len(TEXT) // 4)


def run(fake, route=CHAT, policy=True, **ask):
    """What the caller saw, the call's ending, and the actions taken."""
    with lastword.capture() as endings:
        seen = call(route, fake.url, guard=policy, **ask)
    ending = endings[-1] if endings else None
    return seen, ending, [attempt.action for attempt in ending.record.attempts] if ending else []


def caps(fake):
    return [request.cap for request in fake.requests]


def test_a_buffered_cut_takes_one_jump_and_wastes_less_than_doubling(fake):
    cap = TOKENS // 3
    seen, ending, actions = run(fake, cap=cap)
    assert (seen.text, actions, caps(fake)) == (TEXT, ["first", "raise_budget"], [cap, 4096])
    assert fake.output_tokens - TOKENS <= (cap + 2 * cap) / 2
    assert seen.response.usage.completion_tokens == ending.usage.output_tokens == fake.output_tokens
    assert [attempt.finish for attempt in ending.attempts] == ["length", "stop"]


@pytest.mark.parametrize("route", [*DIALECT_ROUTES, "cohere-v1"])
@pytest.mark.parametrize("delivery", ["text", "buffered", None])
def test_the_usage_that_the_caller_sees_is_the_sum(fake, route, delivery):
    asks = route in (CHAT, "openai-completions") and delivery
    extra = {"stream_options": {"include_usage": True}} if asks else {}
    policy = Policy(delivery=delivery or "text")
    seen, ending, _ = run(fake, route, policy, cap=60, stream=bool(delivery), extra=extra)
    assert lastword.diagnose(seen.response).usage == ending.usage
    assert ending.usage.output_tokens == fake.output_tokens


def test_the_allowance_is_four_caps(fake):
    fake.answer().cut(10)
    run(fake, cap=2000)
    assert caps(fake) == [2000, 8000]


def test_without_a_cap_the_first_answers_size_counts(fake):
    fake.answer(" ".join(map(str, range(1500)))).cut(1100)
    assert run(fake, cap=None)[1].complete
    assert caps(fake) == [None, 4400]


@pytest.mark.parametrize("route", [name for name in DIALECT_ROUTES if name != "ollama"])
def test_the_models_limit_is_learnt_and_remembered(fake, route):
    fake.output_limit = 300
    assert [run(fake, route, cap=20)[0].text for _ in range(2)] == [TEXT, TEXT]
    assert caps(fake) == [20, 4096, 300, 20, 300]


def test_a_limit_that_depends_on_the_prompt_is_not_remembered(fake):
    fake.context_window = 600
    assert [run(fake, cap=20)[0].text for _ in range(2)] == [TEXT, TEXT]
    assert caps(fake)[:2] == caps(fake)[3:5] == [20, 4096]


def test_a_rejection_without_a_number_halves_the_risk(fake):
    fake.answer("Short enough.").cut(1).http_error(400, "Bad parameter.")
    assert run(fake, cap=20)[0].text == "Short enough."
    assert caps(fake) == [20, 4096, 40]


def test_the_caps_other_name_is_used_when_the_provider_asks(fake):
    fake.answer().cut(9).http_error(400, "Use 'max_completion_tokens' instead.")
    assert run(fake, cap=None)[0].text == TEXT
    assert [key for r in fake.requests for key in r.json if "max" in key] == [
        "max_tokens",
        "max_completion_tokens",
    ]


@pytest.mark.parametrize("route", DIALECT_ROUTES)
@pytest.mark.parametrize("prefill", ["honour", "echo", "ignore", "reject"])
@pytest.mark.parametrize("stream", [False, True])
def test_a_continuation_on_any_kind_of_server(fake, route, prefill, stream):
    fake.prefill = prefill
    policy = Policy(on_length="continue")
    seen, ending, actions = run(fake, route, policy, cap=60, stream=stream)
    assert (seen.error, seen.text, ending.text) == (None, TEXT, TEXT)
    assert actions[-1] == "quote" or prefill in ("honour", "echo") or route == "openai-completions"
    assert fake.output_tokens < TOKENS + 60


def test_at_the_models_own_limit_a_buffered_answer_is_continued(fake):
    fake.output_limit = 150
    seen, _, actions = run(fake, cap=150)
    assert (seen.text, actions) == (TEXT, ["first", "raise_budget", "probe", "prefill"])
    assert run(fake, cap=150)[2] == ["first", "prefill"]


def test_an_unstreamed_claude_call_stays_under_the_sdks_bound(fake):
    fake.answer().cut(10)
    run(fake, CLAUDE, cap=8000)
    assert caps(fake) == [8000, 21_333]


def test_a_thinking_budget_stays_valid(fake):
    fake.answer().reasoning().close(at=0)
    thinking = {"thinking": {"type": "enabled", "budget_tokens": 3000}}
    run(fake, CLAUDE, Policy(max_repair_tokens=2500), cap=4000, stream=True, extra=thinking)
    assert (caps(fake)[1], fake.requests[1].json["thinking"]["budget_tokens"]) == (2500, 1250)


def test_a_cut_that_comes_as_http_400_is_repaired(fake):
    for stream in (False, True):
        fake.clear()
        fake.answer().http_error(400, "max_tokens or model output limit was reached.")
        assert run(fake, cap=300, stream=stream)[0].text == TEXT


def test_raise_budget_never_edits_the_conversation(fake):
    seen, _, actions = run(fake, CHAT, Policy(on_length="raise_budget"), cap=60, stream=True)
    assert (seen.text, actions) == (TEXT, ["first", "replay"])
    assert fake.requests[0].json["messages"] == fake.requests[1].json["messages"]


def test_shorten_asks_for_an_answer_that_fits(fake):
    fake.answer("Brief.").cut(1, times=2)
    seen, _, actions = run(fake, CHAT, Policy(on_length="shorten"), cap=60)
    assert (seen.text, actions, caps(fake)) == ("Brief.", ["first", "shorten", "shorten"], [60] * 3)
    assert "30 words" in str(fake.requests[1].json) and "15 words" in str(fake.requests[2].json)


@pytest.mark.parametrize(
    ("policy", "ask", "named"),
    [
        (Policy(on_length="fail"), {}, "max_tokens=60"),
        (Policy(on_length="shorten"), {"stream": True}, 'delivery="buffered"'),
        (Policy(max_requests=1), {}, "Policy.max_requests (1)"),
        (Policy(max_repair_tokens=0), {}, "Policy.max_repair_tokens (0)"),
        (Policy(max_repair_tokens=60), {"json": True}, "Policy.max_repair_tokens (60)"),
        (Policy(), {"stream": True, "extra": {"logprobs": True}}, 'delivery="buffered"'),
        (Policy(), {"stream": True, "extra": {"n": 2}}, "several choices"),
        (Policy(accept={"length"}), {"tools": True}, "max_tokens=60"),
        (Policy(delivery="live"), {"tools": True, "stream": True}, "part of a tool call"),
    ],
)
def test_what_stands_in_the_way_is_named(fake, policy, ask, named):
    fake.tool_call("write_file", ARGUMENTS) if "tools" in ask else fake.answer(TEXT)
    seen, _, _ = run(fake, CHAT, policy, cap=60, **ask)
    assert isinstance(seen.error, lastword.Truncated)
    assert named in str(seen.error).replace("max_completion_tokens", "max_tokens")
    assert len(fake.requests) == 1


@pytest.mark.parametrize(
    ("route", "extra"),
    [
        ("openai-responses", {"conversation": "conv_1"}),
        ("openai-responses", {"tools": [{"type": "mcp", "server_label": "x"}]}),
        (CLAUDE, {"tools": [{"type": "code_execution_20250825", "name": "code_execution"}]}),
        ("gemini", {"config": {"tools": [{"code_execution": {}}]}}),
    ],
)
def test_a_request_with_effects_is_never_repeated(fake, route, extra):
    fake.answer().close(at=9)
    seen, _, _ = run(fake, route, stream=True, extra=extra)
    assert "effects on the server" in str(seen.error) and len(fake.requests) == 1


def test_a_search_is_no_effect_and_a_pause_is_sent_back_despite_effects(fake):
    fake.answer().close(at=40)
    search = {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}
    assert run(fake, CLAUDE, stream=True, extra=search)[0].text == TEXT
    fake.clear()
    fake.answer().pause(40)
    code = {"tools": [{"type": "code_execution_20250825", "name": "code_execution"}]}
    assert run(fake, CLAUDE, extra=code)[0].text == TEXT


@pytest.mark.parametrize("stream", [False, True])
def test_pauses_have_their_own_bound(fake, stream):
    fake.answer().pause(10, times=6)
    assert run(fake, CLAUDE, Policy(max_requests=1), stream=stream)[0].text == TEXT
    fake.clear()
    fake.answer().pause(10, times=ALWAYS)
    seen, ending, actions = run(fake, CLAUDE, Policy(max_pauses=2), stream=stream)
    assert isinstance(seen.error, lastword.Paused) and actions == ["first", "resume", "resume"]
    assert TEXT.startswith(ending.text) and len(ending.text) > 100


@pytest.mark.parametrize(
    ("route", "ask", "policy"),
    [
        (CHAT, {"cap": 1}, Policy()),
        (CHAT, {"cap": 60}, Policy(accept={"length"})),
        ("openai-completions", {"cap": 60, "extra": {"suffix": "."}}, Policy()),
        (
            CLAUDE,
            {"cap": 60, "extra": {"extra_body": {"resumption": {"type": "enabled"}}}},
            Policy(),
        ),
    ],
)
@pytest.mark.parametrize("stream", [False, True])
def test_an_ending_that_was_asked_for_is_delivered(fake, route, ask, policy, stream):
    seen, ending, actions = run(fake, route, policy, stream=stream, **ask)
    assert (seen.error, ending.finish, ending.record.outcome) == (None, "length", "accepted")
    assert seen.reason in ("length", "max_tokens") and actions == ["first"]


def test_a_refusal_passes_to_the_sdks_own_fallback(fake):
    fake.answer().refusal()
    headers = {"extra_headers": {"anthropic-beta": "fallback-credit-2026-07-01"}}
    assert run(fake, CLAUDE, extra=headers)[0].reason == "refusal"
    assert isinstance(run(fake, CLAUDE)[0].error, lastword.Refused)


def test_observing_tells_a_fault_from_a_wanted_ending(fake):
    outcomes = [run(fake, CHAT, Policy.observe(), cap=cap)[1].record.outcome for cap in (1, 9, 999)]
    assert outcomes == ["accepted", "observed", "whole"]


def test_whole_choices_are_kept(fake):
    fake.answer("Short.", TEXT, "Also short.")
    seen, ending, _ = run(fake, cap=60, extra={"n": 3})
    texts = [choice.message.content for choice in seen.response.choices]
    assert (texts[0], texts[2], [choice.index for choice in seen.response.choices]) == (
        "Short.",
        "Also short.",
        [0, 1, 2],
    )
    assert fake.requests[1].json["n"] == 1
    assert [choice.text for choice in ending.choices] == texts and ending.complete


def test_a_repair_that_fails_raises_the_first_cause_with_the_best_text(fake):
    fake.answer().cut(10).cut(30).http_error(500, times=ALWAYS)
    seen, ending, _ = run(fake, CHAT, Policy(max_wait=0, max_requests=5), cap=100)
    assert isinstance(seen.error, lastword.Truncated) and ending is seen.error.ending
    assert (ending.text, ending.attempts[0].text) == (TEXT[:120], TEXT[:40])
    assert "ended in error (provider_error)" in ending.advice


@pytest.mark.parametrize("fault", ["filter", "refusal", "unknown_reason", "no_reason", "loop"])
def test_a_repair_stops_at_what_is_never_resent(fake, fault):
    getattr(fake.answer().cut(10), fault)()
    seen, _, _ = run(fake, cap=300)
    assert isinstance(seen.error, lastword.Truncated) and len(fake.requests) == 2


def test_an_empty_answer_is_resent_once(fake):
    fake.answer().empty()
    assert run(fake)[0].error.ending.cause == "empty_output" and len(fake.requests) == 2


def test_an_error_that_waiting_cannot_fix_is_not_resent(fake):
    fake.answer().error(9, status=429, code="insufficient_quota")
    assert run(fake, stream=True)[1].cause == "rate_limit" and len(fake.requests) == 1


def test_the_providers_wait_is_honoured_up_to_max_wait(fake):
    fake.answer().cut(9).rate_limit(retry_after=0.3)
    start = time.monotonic()
    assert run(fake, cap=300)[0].text == TEXT and time.monotonic() - start >= 0.3
    fake.clear()
    fake.answer().rate_limit(9, retry_after=61)
    seen, ending, _ = run(fake, stream=True)
    assert (ending.retry_after, len(fake.requests)) == (61, 1) and "max_wait" in str(seen.error)


def test_only_the_stop_string_that_broke_the_json_is_dropped(fake):
    fake.json({"a": {"b": 1}, "c": 2})
    assert run(fake, CLAUDE, json=True, stop=["END", "}"])[1].complete
    assert fake.requests[1].json["stop_sequences"] == ["END"]


def test_a_stop_string_that_leaves_no_text_raises(fake):
    fake.answer("END of story")
    assert run(fake, CLAUDE, stop=["END"])[1].summary == "error (stop_sequence)"
    assert len(fake.requests) == 1


def test_shrink_answers_a_full_window(fake):
    def halve(request):
        content = request["messages"][0]["content"]
        return {**request, "messages": [{"role": "user", "content": content[: len(content) // 2]}]}

    fake.context_window = 1000
    ask = {"prompt": "word " * 1600, "cap": 300}
    assert not isinstance(run(fake, **ask)[0].error, lastword.LastwordError)
    seen, _, actions = run(fake, CHAT, Policy(shrink=halve), **ask)
    assert (seen.text, actions) == (TEXT, ["first", "shrink", "shrink"])
    for useless in (lambda request: None, lambda request: request, lambda request: 1 / 0):
        assert run(fake, CHAT, Policy(shrink=useless), **ask)[0].error.status_code == 400


def test_a_live_loop_is_ended_only_on_request_but_a_repairs_always(fake):
    fake.answer().loop(5)
    seen, ending, _ = run(fake, CHAT, Policy(abort_loops=True), cap=4000, stream=True)
    assert ending.cause == "repetition_loop" and 1800 <= len(seen.text) < 4000
    assert len(run(fake, cap=4000, stream=True)[0].text) == 16_000
    fake.clear()
    fake.answer().overthink().loop(5)
    seen, ending, _ = run(fake, cap=50, stream=True)
    assert ending.attempts[1].cause == "repetition_loop" and len(seen.text) < 4000


@pytest.mark.parametrize("route", [CLAUDE, "boto-invoke", "gemini-interactions", "bedrock"])
def test_a_stream_that_ends_after_signed_thinking_is_resent(fake, route):
    fake.answer().overthink()
    assert run(fake, route, stream=True, model="claude")[0].text == TEXT


@pytest.mark.parametrize("stream", [False, True])
def test_a_paused_turn_survives_an_error_on_its_way_back(fake, stream):
    fake.answer().pause(40).rate_limit()
    assert run(fake, CLAUDE, stream=stream)[0].text == TEXT


def test_thinking_without_its_signature_raises_unless_buffered(fake):
    fake.answer().reasoning(tokens=30).close(at=10, times=2)
    assert "signature" in str(run(fake, CLAUDE, stream=True)[0].error)
    assert run(fake, CLAUDE, Policy(delivery="buffered"), stream=True)[0].text == TEXT


def test_a_failed_seam_is_tried_in_other_words_and_then_raises(fake):
    fake.prefill = "ignore"
    fake.answer().close(at=60).on_quote(lambda tail, rest: "As I was saying, much else.")
    seen, ending, actions = run(fake, stream=True)
    assert isinstance(seen.error, lastword.Interrupted) and seen.text == ending.text == TEXT[:240]
    assert actions == ["first", "probe", "quote", "quote"]
    assert fake.requests[2].json["messages"][-1] != fake.requests[3].json["messages"][-1]


@pytest.mark.parametrize("asynchronous", [False, True])
def test_the_two_clocks(fake, asynchronous):
    def actions(policy, **stall):
        fake.clear()
        fake.answer().stall(**stall)
        seen, ending, taken = run(fake, CHAT, policy, stream=True, asynchronous=asynchronous)
        assert seen.text == TEXT
        assert len(taken) == 1 or "_timeout (0.4 s)" in ending.attempts[0].advice
        return ending.attempts[0].cause if len(taken) > 1 else None

    assert actions(Policy(idle_timeout=0.4), at=60) == "stalled"
    assert actions(Policy(idle_timeout=0.1), at=0, seconds=0.3) is None
    assert actions(Policy(idle_timeout=0.5), at=60, seconds=0.8, keep_alive=0.02) is None
    assert actions(Policy(first_token_timeout=0.4), at=0, keep_alive=0.02) == "stalled"
    assert actions(Policy(first_token_timeout=0.4), at=60, seconds=0.6) is None
