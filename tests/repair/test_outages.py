"""Waiting for a restart, replicas, and the budget that calls share, in simulated time."""

from collections import Counter
from itertools import pairwise

import pytest

import lastword
from lastword import Fallback, Policy
from lastword.repair.steps import Then
from tests.repair.simulation import HANGS, REFUSED, ROUND_TRIP, World, http_error, in_turn
from tests.support.wire import ask, chunk, sse

START, REST = "The tide comes in twice a day. It goes out again about six", " hours later."
STREAM = ask(stream=True, max_tokens=100)
DROP, NOTHING = sse(chunk(START)), b""
WHOLE = sse(chunk(START + REST, "stop"), "[DONE]")
REPLAYS = Policy(seams={"replay"})
REPLICAS = [f"http://{name}.test/v1/chat/completions" for name in "abc"]


def hosts(world):
    return [sent.url.split("/")[2].partition(".")[0] for sent in world.sent]


def away(until, failure):
    def serve(sent):
        if sent.action == "first":
            return DROP
        return failure if sent.time < until else WHOLE

    return serve


@pytest.mark.parametrize("failure", [REFUSED, http_error(502), http_error(503)])
def test_a_restart_spends_waiting_and_no_requests(failure):
    world = World(away(20, failure))
    done = world.call(STREAM, policy=REPLAYS.replace(max_requests=2))
    assert (done.outcome, lastword.unwrap(done.out)) == ("repaired", START + REST)
    assert 20 < world.now < 29 and len(world.sent) < 20


@pytest.mark.parametrize(
    ("failure", "said"),
    [(REFUSED, "got no response from http://own.test"), (http_error(503), "503")],
)
def test_the_waiting_ends_at_max_wait_and_the_error_says_so(failure, said):
    world = World(away(999, failure))
    done = world.call(STREAM, policy=REPLAYS.replace(max_wait=10))
    assert done.failed and done.ending.text == START and 10 <= world.now < 10.5
    assert said in done.ending.advice and "Policy.max_wait (10 s)" in done.ending.advice


def test_waits_grow_and_differ():
    def gaps():
        world = World(away(999, REFUSED))
        world.call(STREAM, policy=REPLAYS)
        return [b.time - a.time - ROUND_TRIP for a, b in pairwise(world.sent)]

    one, other = gaps(), gaps()
    assert one != other and 0 < one[0] < 0.05 < one[1] < one[4] < one[8]


def test_a_deadline_bounds_the_whole_call():
    world = World(away(999, REFUSED))
    done = world.call(STREAM, policy=REPLAYS.replace(deadline=5))
    assert done.failed and world.now <= 5 and "Policy.deadline (5 s)" in done.ending.advice


def test_silence_is_bounded_by_twice_the_callers_timeout():
    world = World(away(999, REFUSED))
    done = world.call(STREAM, policy=REPLAYS, timeout=3)
    assert done.failed and world.now <= 6 and "twice the client's timeout" in done.ending.advice


def test_the_server_can_forbid_a_retry():
    world = World(in_turn(DROP, http_error(503, x_should_retry="false")))
    done = world.call(STREAM, policy=REPLAYS)
    assert len(world.sent) == 2 and "x-should-retry" in done.ending.advice


@pytest.mark.parametrize("failure", [DROP, NOTHING, sse({"error": {"type": "overloaded_error"}})])
def test_an_outage_is_not_amplified_and_repair_comes_back(failure):
    world = World(lambda sent: failure)
    ends = world.calls(500, STREAM, at_a_time=10)
    assert all(done.failed for done in ends) and world.actions.count("first") == 500
    assert len(world.sent) <= 600 and "repair budget" in ends[-1].ending.advice
    world.serve, world.now = away(0, None), world.now + 2
    assert {done.outcome for done in world.calls(20, STREAM, at_a_time=1, policy=REPLAYS)} == {
        "repaired"
    }


@pytest.mark.parametrize("failure", [REFUSED, http_error(503), http_error(429)])
@pytest.mark.parametrize(
    "others", [{"replicas": REPLICAS}, {"policy": Policy(fallbacks=[Fallback("http://b.test/v1")])}]
)
def test_failover_does_not_amplify_an_outage_of_every_server(failure, others):
    world = World(lambda sent: failure)
    world.calls(500, STREAM, at_a_time=10, **others)
    assert world.actions.count("first") == 500 and len(world.sent) <= 600
    world.serve, world.now = lambda sent: WHOLE if "//b." in sent.url else failure, world.now + 2
    assert {done.out for done in world.calls(100, STREAM, at_a_time=10, **others)} == {WHOLE}


def test_calls_stop_waiting_for_replicas_that_all_stay_away():
    world = World(away(float("inf"), http_error(503)))
    ends = world.calls(500, STREAM, at_a_time=10, replicas=REPLICAS, policy=Policy(max_wait=2))
    assert len(world.sent) <= 700 and "repair budget" in ends[-1].ending.advice


def test_streams_that_drop_together_all_end_whole_after_one_probe():
    def serve(sent):
        if sent.action == "first":
            return DROP
        if sent.time < 5:
            return REFUSED
        if sent.action == "probe":
            return sse(chunk(" 5, 6", "length"), "[DONE]")
        said = sent.json["messages"][-1]["content"]
        return sse(chunk((START + REST).removeprefix(said), "stop"), "[DONE]")

    world = World(serve)
    ends = world.calls(300, STREAM, policy=Policy(seams={"prefill"}))
    assert {lastword.unwrap(done.out) for done in ends} == {START + REST}
    assert [sent.action for sent in world.sent if sent.time >= 5].count("probe") == 1


def test_replies_that_do_not_join_do_not_spend_the_shared_budget():
    other = sse(chunk("Something else altogether.", "stop"), "[DONE]")
    world = World(lambda sent: DROP if sent.action == "first" else other)
    ends = world.calls(100, STREAM, at_a_time=1, policy=REPLAYS)
    assert "differed" in ends[-1].ending.advice


def test_calls_are_spread_over_the_replicas_that_are_up():
    world = World(lambda sent: REFUSED if "//b." in sent.url else WHOLE)
    ends = world.calls(30, STREAM, at_a_time=1, replicas=REPLICAS)
    assert {done.out for done in ends} == {WHOLE}
    counts = Counter(hosts(world))
    assert counts["b"] == 1 and abs(counts["a"] - counts["c"]) <= 2


def test_one_call_at_a_time_waits_for_a_replica_that_times_out():
    world = World(lambda sent: HANGS if "//b." in sent.url and sent.time < 30 else WHOLE)
    ends = world.calls(2000, STREAM, at_a_time=3, replicas=REPLICAS)
    while world.now < 50:
        world.now += 0.1
        ends += world.calls(10, STREAM, replicas=REPLICAS)
    assert {done.out for done in ends} == {WHOLE}
    times = [sent.time for sent in world.sent if "//b." in sent.url]
    assert len([time for time in times if 1 < time < 30]) == 2 and times[-1] > 49


def test_a_repair_goes_to_another_replica_at_once():
    world = World(in_turn(DROP, WHOLE))
    done = world.call(STREAM, policy=REPLAYS, replicas=REPLICAS)
    assert hosts(world) == ["a", "b"] and world.now == pytest.approx(2 * ROUND_TRIP)
    assert [a.upstream for a in done.ending.record.attempts] == ["http://a.test", "http://b.test"]


@pytest.mark.parametrize("reason", ["content_filter", "refusal"])
def test_a_filter_or_a_refusal_never_fails_over(reason):
    world = World(in_turn(sse(chunk(START, reason), "[DONE]"), WHOLE))
    policy = Policy(fallbacks=[Fallback("http://spare.test/v1")])
    assert world.call(STREAM, policy=policy, replicas=REPLICAS).failed and len(world.sent) == 1


def test_a_fallback_that_rejects_its_key_gives_way_to_the_next():
    world = World(in_turn(DROP, http_error(401), WHOLE))
    spares = [Fallback(f"http://{name}.test/v1") for name in ("x", "y")]
    assert world.call(STREAM, policy=REPLAYS.replace(fallbacks=spares)).outcome == "repaired"
    assert hosts(world) == ["own", "x", "y"]


@pytest.mark.parametrize("spare", [REFUSED, http_error(401), http_error(500)])
def test_if_no_server_answers_the_caller_gets_its_own_servers_error(spare):
    policy = Policy(fallbacks=[Fallback("http://spare.test/v1")])
    done = World(in_turn(http_error(429, "Slow down."), spare)).call(STREAM, policy=policy)
    assert (done.outcome, done.status, b"Slow down." in done.out) == ("passed", 429, True)
    done = World(in_turn(REFUSED, spare)).call(STREAM, policy=policy)
    assert (done.status, done.then) == (None, Then.RERAISE)


@pytest.mark.parametrize(
    ("first", "more"), [(http_error(400), {}), (http_error(503), {"agent_id": "a"})]
)
def test_a_bad_request_or_one_with_effects_stays_with_its_server(first, more):
    world = World(in_turn(first, WHOLE))
    done = world.call(STREAM | more, policy=Policy(fallbacks=[Fallback("http://spare.test/v1")]))
    assert (done.outcome, hosts(world)) == ("passed", ["own"])


@pytest.mark.parametrize(
    ("path", "asked", "stored"),
    [
        ("/v1/responses", {"model": "m", "input": "And?"}, {"previous_response_id": "resp_1"}),
        ("/v1/responses", {"model": "m", "input": "And?"}, {"prompt": {"id": "pmpt_1"}}),
        ("/v1beta/models/m:generateContent", {"contents": []}, {"cachedContent": "c/1"}),
        ("/v1beta/interactions", {"model": "m", "input": "And?"}, {"previous_interaction_id": "1"}),
        ("/api/generate", {"model": "m", "prompt": "And?", "think": False}, {"context": [1, 2]}),
    ],
)
def test_a_prompt_that_is_partly_on_its_server_does_not_fail_over(path, asked, stored):
    policy = Policy(fallbacks=[Fallback("http://spare.test")])
    for request, expected in ((asked, ["own", "spare"]), (asked | stored, ["own"])):
        world = World(lambda sent: http_error(503))
        world.call(request, path=path, policy=policy)
        assert hosts(world) == expected
