"""Replicas, fallbacks and outages. `benchmarks/survival.py` runs the last of these at full size."""

import pytest

from benchmarks import survival
from lastword.telemetry import journal
from lastword.testing import ALWAYS, TEXT, FakeProvider
from tests.gateway.running import free_port, running, wait_for
from tests.support import sdks, wire

CHAT = "/v1/chat/completions"

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture(scope="module")
def _served(tmp_path_factory):
    folder, dead = tmp_path_factory.mktemp("failover"), f"http://127.0.0.1:{free_port()}"
    with FakeProvider() as one, FakeProvider() as other, pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARE_KEY", "spare-key")
        config = f"""
        journal = "calls.jsonl"
        upstreams = [
          {{ prefix = "/pool", url = ["{one.url}", "{other.url}"] }},
          {{ prefix = "/half", url = ["{dead}", "{other.url}"] }},
        ]"""
        options = ["--upstream", one.url, "--fallback", other.url + "/v1"]
        options += ["--fallback-key-env", "SPARE_KEY", "--fallback-model", "spare"]
        with running(folder, *options, config=config) as gateway:
            yield gateway, one, other


@pytest.fixture
def served(_served):
    for fake in _served[1:]:
        fake.clear()
    return _served


def test_calls_are_spread_over_the_replicas(served, http):
    gateway, one, other = served

    def spread():
        one.clear(), other.clear()
        for _ in range(4):
            http.post(f"{gateway.url}/pool{CHAT}", json=wire.ask())
        return len(one.requests) == len(other.requests) == 2

    wait_for(spread)  # A replica that failed in another test is avoided for a moment.


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("route", sdks.DIALECT_ROUTES)
def test_a_dead_replica_loses_no_new_call(served, route, stream):
    for _ in range(2):
        seen = sdks.call(route, served[0].url + "/half", guard=False, stream=stream)
        assert (seen.error, seen.text) == (None, TEXT)


def test_other_requests_go_to_the_first_replica_that_is_up(served, upstream, http, tmp_path):
    dead = f"http://127.0.0.1:{free_port()}"
    options = [word for url in (dead, upstream.url, served[1].url) for word in ("--upstream", url)]
    with running(tmp_path, *options) as gateway:
        assert http.put(gateway.url + "/v1/files", content=iter([b"a", b"b"])).is_success
    assert upstream.seen[0].body == b"ab"


def test_a_repair_goes_to_the_other_replica_and_the_record_says_so(served, http):
    gateway, one, other = served
    one.answer().reset(at=20, times=ALWAYS)

    def moved():
        reply = http.post(f"{gateway.url}/pool{CHAT}", json=wire.ask(stream=True))
        assert "error" not in reply.text and reply.text.endswith("[DONE]\n\n")
        return one.requests and reply.headers["lastword-call-id"]

    call = wait_for(moved)
    served_by = gateway.line(call=call)["served_by"]
    assert (served_by[0], set(served_by[1:]), len(one.requests)) == (one.url, {other.url}, 1)
    file = gateway.log_file.with_name("calls.jsonl")
    line = wait_for(lambda: [n for n in file.read_text().splitlines() if call in n])[0]
    assert [attempt.upstream for attempt in journal.decode(line).attempts] == served_by


@pytest.mark.parametrize("stream", [False, True])
def test_a_fallback_gets_its_own_key_and_model_and_nothing_of_the_callers(served, http, stream):
    gateway, one, other = served
    one.answer().reset(at=20, times=ALWAYS)
    headers = {"Authorization": "Bearer SECRET", "Cookie": "SECRET", "X-Own-Token": "SECRET"}
    ask = wire.ask(stream=stream, api_key="SECRET", extra_headers=headers, headers=headers)
    reply = http.post(f"{gateway.url}{CHAT}?key=SECRET", json=ask, headers=headers)
    assert reply.is_success and "error" not in reply.text and other.requests
    for request in other.requests:
        assert (request.headers["authorization"], request.json["model"]) == (
            "Bearer spare-key",
            "spare",
        )
        assert "SECRET" not in f"{request.path} {dict(request.headers)} {request.json}"
    assert "spare-key" not in gateway.log_file.read_text() + str(reply.headers)


def test_a_filter_never_fails_over(served, http):
    gateway, one, other = served
    one.answer().filter(at=20)
    assert http.post(gateway.url + CHAT, json=wire.ask()).status_code == 422
    assert not other.requests


def test_a_killed_replica_loses_no_stream(tmp_path):
    whole, moved, *_ = survival.streams_on_a_killed_replica(tmp_path, 20, delay=0.02)
    assert whole == 20 and moved > 0


@pytest.mark.slow
@pytest.mark.parametrize("guarded", [False, True])
def test_an_outage_is_not_amplified_and_repair_comes_back(tmp_path, guarded):
    requests, _ = survival.retry_storm(tmp_path, 500, guarded)
    assert requests <= 600


@pytest.mark.slow
def test_large_prompts_are_served_or_refused_by_name(tmp_path):
    _, measured, is_met = next(survival.memory(tmp_path))
    assert is_met, measured


@pytest.mark.slow
@pytest.mark.real_model
@pytest.mark.parametrize(("replicas", "times", "away"), [(2, 4, 0), (1, 2, 5)])
def test_a_killed_llama_server_loses_no_answer(tmp_path, replicas, times, away):
    results = survival.killed_in_mid_answer(tmp_path, replicas, times, away)
    assert results == {("text", "uncut"): times / 2, ("json", "uncut"): times / 2}
