"""Upstreams and clients that misbehave."""

import json
import random
import threading
import time

import httpx
import openai
import pytest

import lastword
from tests.gateway.raw_upstream import (
    CLOSE,
    END,
    HANG,
    RESET,
    STOP,
    events,
    head,
    piece,
    says,
    stream_head,
    whole,
)
from tests.gateway.running import running, wait_for
from tests.support import wire

CHAT = "/v1/chat/completions"
ONCE = {"Lastword-Max-Requests": "1"}
BULKY = events(wire.chunk(" word", padding="x" * 100_000))
OPENING = events(wire.chunk("", role="assistant"))


def last_event(reply):
    return json.loads(reply.text.rstrip().rpartition("data: ")[2])


def text_of(reply):
    chunks = [json.loads(line[6:]) for line in reply.text.splitlines() if line[:7] == "data: {"]
    return "".join(c["delta"].get("content") or "" for e in chunks for c in e.get("choices", ()))


def start(gateway, **fields):
    body = json.dumps(wire.ask(**fields))
    connection = gateway.connect()
    top = f"POST {CHAT} HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}\r\n\r\n"
    connection.sendall((top + body).encode())
    return connection


def test_a_buffered_failure_is_a_422_without_the_text(gateway, upstream, http):
    cut = wire.chat("So far", "length", wire.chat_usage(9))
    upstream.play(whole(cut, "X-Request-Id: r1", "X-Should-Retry: true"))
    reply = http.post(gateway.url + CHAT, json=wire.ask(max_tokens=9), headers=ONCE)
    assert reply.status_code == 422
    error = reply.json()["error"]
    assert error["message"].startswith("length (output_budget). ")
    assert "So far" not in reply.text
    assert error["lastword"] == {
        "finish": "length",
        "cause": "output_budget",
        "raw": "length",
        "attempts": 1,
        "usage": {"input_tokens": 10, "output_tokens": 9, "reasoning_tokens": None},
    }
    expected = {"lastword-cause": "output_budget", "x-request-id": "r1", "x-should-retry": "false"}
    assert expected.items() <= dict(reply.headers).items()


def test_ollamas_error_stays_a_string(gateway, upstream, http):
    message = {"role": "assistant", "content": "So far"}
    upstream.play(whole({"model": "m", "message": message, "done": True, "done_reason": "length"}))
    body = http.post(gateway.url + "/api/chat", json=wire.ask(stream=False), headers=ONCE).json()
    assert body["error"].startswith("length") and body["lastword"]["finish"] == "length"


def test_a_stream_that_fails_before_any_content_is_a_422(gateway, upstream, http):
    upstream.play(stream_head(), OPENING, 0.05, RESET)
    reply = http.post(gateway.url + CHAT, json=wire.ask(stream=True), headers=ONCE)
    assert (reply.status_code, reply.headers["content-type"]) == (422, "application/json")
    assert reply.json()["error"]["lastword"]["cause"] == "connection_lost"


@pytest.mark.parametrize("pause", [0, 0.05])
@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ([CLOSE], "connection_lost"),
        ([0.05, RESET], "connection_lost"),
        ([END], "connection_lost"),
        ([0.05, b"zz\r\nnot a chunk"], "connection_lost"),
        ([events("[DONE]"), END], "no_reason"),
    ],
)
def test_a_cut_stream_ends_in_an_error_event(gateway, upstream, http, pause, ending, cause):
    upstream.play(stream_head() + OPENING + says("So far"), pause, *ending)
    reply = http.post(gateway.url + CHAT, json=wire.ask(stream=True), headers=ONCE)
    assert reply.status_code == 200 and "[DONE]" not in reply.text
    found = last_event(reply)["error"]["lastword"]
    assert (found["finish"], found["cause"], text_of(reply)) == ("interrupted", cause, "So far")


def test_an_answer_that_is_whole_when_the_connection_breaks_is_whole(gateway, upstream, http):
    body = wire.sse(*(wire.chunk(f" {n}") for n in range(5000)), wire.chunk(reason="stop"))
    body += wire.sse("[DONE]")
    upstream.play(stream_head() + piece(body), CLOSE)
    assert http.post(gateway.url + CHAT, json=wire.ask(stream=True)).content == body
    assert len(upstream.seen) == 1


def test_the_connection_is_broken_where_the_sdk_would_ignore_the_event(gateway, upstream, http):
    delta = {"type": "content-delta", "index": 0, "delta": {"message": {"content": {"text": "A"}}}}
    upstream.play(stream_head(), events({"type": "message-start", "id": "1"}, delta), END)
    got, url = [], gateway.url + "/v2/chat"
    with (
        pytest.raises(httpx.RemoteProtocolError),
        http.stream("POST", url, json=wire.ask(stream=True), headers=ONCE) as reply,
    ):
        got.extend(reply.iter_text())
    assert '"cause":"connection_lost"' in "".join(got)


def test_observing_changes_nothing_not_even_a_break(gateway, upstream, http):
    upstream.play(stream_head(), OPENING + says("So"), piece(b"data: {"), CLOSE)
    got, url = [], f"{gateway.url}/team/watched{CHAT}"
    with (
        pytest.raises(httpx.RemoteProtocolError),
        http.stream("POST", url, json=wire.ask(stream=True)) as reply,
    ):
        got.extend(reply.iter_raw())
    assert (
        b"".join(got) == wire.sse(wire.chunk("", role="assistant"), wire.chunk("So")) + b"data: {"
    )
    upstream.play(whole(wire.chat("So", "length")))
    reply = http.post(url, json=wire.ask())
    assert reply.json() == wire.chat("So", "length")
    assert reply.headers["lastword-finish"] == "length"


@pytest.mark.parametrize("status", [400, 401, 429, 500])
@pytest.mark.parametrize("stream", [False, True])
def test_http_errors_pass_for_the_sdk_to_handle(gateway, upstream, http, status, stream):
    upstream.play(whole(b'{"error": "no"}', "Retry-After: 7", status=status))
    reply = http.post(gateway.url + CHAT, json=wire.ask(stream=stream))
    assert (reply.status_code, reply.text) == (status, '{"error": "no"}')
    assert reply.headers["retry-after"] == "7" and len(upstream.seen) == 1


@pytest.mark.parametrize("path", [CHAT, "/v1/embeddings"])
@pytest.mark.parametrize(
    ("prefix", "script", "code"),
    [
        ("/dead", [], "upstream_unreachable"),
        ("", [CLOSE], "upstream_closed"),
        ("", [RESET], "upstream_closed"),
        ("", [b"SSH-2.0-OpenSSH\r\n\r\n", HANG], "upstream_garbled"),
        ("", [head("Connection: upgrade", "Upgrade: tcp", status=101), HANG], "upstream_garbled"),
    ],
)
def test_an_upstream_that_does_not_answer(gateway, upstream, http, path, prefix, script, code):
    upstream.play(*script)
    reply = http.post(f"{gateway.url}{prefix}{path}?key=SECRET", json=wire.ask())
    assert (reply.status_code, reply.json()["error"]["code"]) == (502, code)
    assert "SECRET" not in reply.text


def test_the_gateways_own_errors_take_the_routes_shape(gateway, http):
    body = http.post(gateway.url + "/dead/v1/messages", json=wire.ask()).json()
    assert (body["type"], body["error"]["type"]) == ("error", "upstream_unreachable")


@pytest.mark.parametrize("stream", [False, True])
def test_garbage_never_passes_and_harms_no_other_call(gateway, upstream, http, stream):
    go_on, noise = threading.Event(), random.Random(4)
    upstream.play(stream_head(), says("Still"), go_on, says(" here."), STOP)
    with http.stream("POST", gateway.url + CHAT, json=wire.ask(stream=True)) as bystander:
        junk = [b"<html>Log in</html>", b"", b"[" * 100_000, b"data: {}\n\n", b"null"]
        for body in [*junk, *(noise.randbytes(300) for _ in range(20))]:
            upstream.play(whole(body, kind="text/event-stream" if stream else "text/html"))
            reply = http.post(gateway.url + CHAT, json=wire.ask(stream=stream), headers=ONCE)
            error = reply.json() if reply.status_code == 422 else last_event(reply)
            assert error["error"]["code"] == "incomplete_response"
        go_on.set()
        assert bystander.read().endswith(b"data: [DONE]\n\n")


def test_a_silent_upstream(hasty, upstream, http):
    upstream.play(HANG)
    assert (
        http.post(hasty.url + CHAT, json=wire.ask()).json()["error"]["code"] == "upstream_timeout"
    )
    upstream.play(stream_head(), says("So far"), HANG)
    reply = http.post(hasty.url + CHAT, json=wire.ask(stream=True), headers=ONCE)
    assert last_event(reply)["error"]["lastword"]["cause"] == "stalled"
    assert all(seen.hung_up.wait(10) for seen in upstream.seen)


def test_a_stream_that_trickles_is_not_silent_until_it_stops(hasty, upstream, http):
    upstream.play(stream_head(), *(step for _ in range(25) for step in (says("a"), 0.1)), HANG)
    reply = http.post(hasty.url + CHAT, json=wire.ask(stream=True), headers=ONCE)
    found = last_event(reply)["error"]["lastword"]
    assert (found["cause"], text_of(reply)) == ("stalled", "a" * 25)


@pytest.mark.parametrize("script", [[HANG], [stream_head(), OPENING, HANG]])
def test_the_first_token_clock_resends(gateway, upstream, http, script):
    upstream.play(*script)
    upstream.play(stream_head() + says("Here.") + STOP)
    clock = {"Lastword-First-Token-Timeout": "0.7"}
    reply = http.post(gateway.url + CHAT, json=wire.ask(stream=True), headers=clock)
    assert "Here." in reply.text and reply.text.endswith("[DONE]\n\n")
    assert upstream.seen[0].hung_up.wait(10)


@pytest.mark.parametrize(
    ("stream", "script"),
    [
        (False, [HANG]),
        (False, [whole(wire.chat())[:-5], HANG]),
        (True, [stream_head(), OPENING, HANG]),
        (True, [stream_head(), says("So far"), HANG]),
    ],
)
def test_a_client_that_leaves_takes_its_upstream_along(gateway, upstream, stream, script):
    upstream.play(*script)
    model = f"leaver-{random.random()}"
    with start(gateway, stream=stream, model=model):
        wait_for(lambda: upstream.seen)
        time.sleep(0.05)
    assert upstream.seen[0].hung_up.wait(10)
    assert gateway.line(model=model)["outcome"] == "left"
    assert len(upstream.seen) == 1


def test_a_client_that_leaves_during_a_wait_gets_no_repair(gateway, upstream):
    upstream.play(whole({"error": {"message": "Overloaded. Try again in 50s"}}))
    with start(gateway, model="waiter"):
        wait_for(lambda: upstream.seen)
        time.sleep(0.05)
    assert gateway.line(model="waiter")["outcome"] == "left"
    assert len(upstream.seen) == 1


def test_a_slow_reader_slows_the_upstream_and_loses_nothing(gateway, upstream, http):
    block, blocks = BULKY, 600
    upstream.play(stream_head(), *[block] * blocks, STOP)
    with http.stream("POST", gateway.url + CHAT, json=wire.ask(stream=True)) as reply:
        time.sleep(1)
        assert upstream.seen[0].sent < len(block) * blocks / 2
        body = reply.read()
    assert body.count(b"data: ") == blocks + 2 and body.endswith(b"[DONE]\n\n")


def test_a_slow_reader_slows_a_stream_of_small_chunks_too(gateway, upstream):
    block, blocks = events(wire.chunk(" word", padding="x" * 12_000)), 3000
    upstream.play(stream_head(), *[block, 0.0001] * blocks, STOP)
    with start(gateway, stream=True):
        wait_for(lambda: upstream.seen and upstream.seen[0].sent)
        sent = 0
        while sent != (sent := upstream.seen[0].sent):
            time.sleep(0.5)
        assert sent < len(block) * blocks


def test_a_client_that_stalls_is_let_go(hasty, upstream):
    upstream.play(stream_head(), *[BULKY] * 600, STOP)
    with start(hasty, stream=True), hasty.connect() as sender:
        sender.sendall(f"POST {CHAT} HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n{{".encode())
        assert b" 408 " in sender.recv(100)
        assert upstream.seen[0].hung_up.wait(30)


class TestKeepAlives:
    def test_while_the_model_thinks_and_while_a_repair_runs(self, hasty, upstream, http):
        go_on = threading.Event()
        upstream.play(stream_head(), OPENING, 0.3, CLOSE)
        upstream.play(go_on, stream_head(), OPENING + says("Here.") + STOP)
        with http.stream("POST", hasty.url + CHAT, json=wire.ask(stream=True)) as reply:
            lines = filter(None, reply.iter_lines())
            wait_for(lambda: next(lines).startswith(":") and len(upstream.seen) == 2)
            go_on.set()
            data = [line for line in lines if not line.startswith(":")]
        assert len(data) == 4 and data[-1] == "data: [DONE]"

    def test_never_inside_an_event_or_before_a_byte_order_mark(self, hasty, upstream, http):
        event = wire.sse(wire.chunk("Here."))
        first, rest = piece(b"\xef\xbb\xbf" + event[:30]), piece(event[30:])
        upstream.play(stream_head(), first, 0.4, rest, STOP)
        body = http.post(hasty.url + CHAT, json=wire.ask(stream=True)).content
        assert body.startswith(b":") and b"\n\n" + event in body

    def test_they_do_not_make_a_client_wait_past_its_own_timeout(self, patient, upstream, http):
        upstream.play(stream_head(), says("So far"), HANG)
        upstream.play(HANG)
        with openai.OpenAI(base_url=patient.url + "/v1", api_key="k", timeout=2) as client:
            with pytest.raises(openai.APIError) as caught:
                list(client.chat.completions.create(**wire.ask(stream=True)))
        assert lastword.ending_of(caught.value).summary == "interrupted (stalled)"
        assert "twice the client's timeout" in caught.value.message

    @pytest.fixture
    def patient(self, upstream, tmp_path):
        config = "timeouts.keep_alive = 0.05"
        with running(tmp_path, "--upstream", upstream.url, config=config) as gateway:
            yield gateway

    def test_not_where_the_sdk_would_crash(self, hasty, upstream, http):
        event = wire.sse(wire.gemini("Here."))
        upstream.play(stream_head(), 0.3, piece(event), END)
        url = hasty.url + "/v1beta/models/m:streamGenerateContent?alt=sse"
        assert http.post(url, json={"contents": []}).content == event

    def test_not_before_the_upstream_has_given_its_status(self, hasty, upstream, http):
        upstream.play(0.3, whole({}, status=429))
        assert http.post(hasty.url + CHAT, json=wire.ask(stream=True)).status_code == 429


class TestLimits:
    def test_a_body_is_refused_on_its_stated_length(self, gateway):
        with gateway.connect() as connection:
            top = f"POST {CHAT} HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\n"
            connection.sendall(f"{top}Content-Length: 2000001\r\n\r\n".encode())
            reply = connection.recv(1000)
        assert reply.startswith(b"HTTP/1.1 413") and b"Connection: close" in reply

    def test_a_body_of_no_stated_length(self, gateway, upstream, http):
        reply = http.post(gateway.url + CHAT, content=iter([b" " * 1_000_001] * 2))
        assert reply.status_code == 413 and "limits.body (2,000,000 bytes)" in reply.text
        at_the_limit = json.dumps(wire.ask()).encode().ljust(2_000_000)
        assert http.post(gateway.url + CHAT, content=iter([at_the_limit])).status_code == 200
        assert [seen.body for seen in upstream.seen] == [at_the_limit]

    @pytest.mark.parametrize(("stream", "limit"), [(True, "1,000,000"), (False, "3,000,000")])
    def test_an_endless_answer(self, gateway, upstream, http, stream, limit):
        kind = "text/event-stream" if stream else "application/json"
        upstream.play(stream_head(kind=kind), piece(b"data: "), *[piece(b"x" * 65536)] * 5000)
        reply = http.post(gateway.url + CHAT, json=wire.ask(stream=stream))
        assert reply.status_code == 422 and limit in reply.json()["error"]["message"]
        assert upstream.seen[0].hung_up.wait(10)

    def test_open_calls(self, tmp_path, upstream, http):
        config = "limits.open_calls = 1"
        with running(tmp_path, "--upstream", upstream.url, config=config) as gateway:
            upstream.play(HANG)
            with start(gateway):
                wait_for(lambda: upstream.seen)
                refused = http.post(gateway.url + CHAT, json=wire.ask())
            assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
            assert "limits.open_calls (1)" in refused.text
            gateway.line(outcome="left")
            assert http.post(gateway.url + CHAT, json=wire.ask()).status_code == 200
