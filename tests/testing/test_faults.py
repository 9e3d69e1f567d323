"""Every fault, in every dialect, is the ending that it is meant to be."""

import random
import time

import httpx
import httpx2
import pytest

import lastword
from lastword.testing import ALWAYS, FAULTS, TEXT, FakeProvider
from tests.testing.raw import USER, WIRES, events_in, post

HALF = TEXT[: len(TEXT) // 8 * 4]
CHAT = {"model": "m", "messages": [USER], "stream": True}
ENDINGS = {
    "cut": ({"length"}, HALF),
    "wrong_label": ({"length", "stop"}, HALF),
    "overthink": ({"length"}, ""),
    "error": ({"error"}, None),
    "rate_limit": ({"error"}, ""),
    "http_error": ({"error"}, ""),
    "filter": ({"content_filter", "refusal"}, HALF),
    "refusal": ({"refusal", "content_filter"}, None),
    "pause": ({"pause"}, HALF.rstrip()),
    "loop": ({"length"}, None),
    "unknown_reason": ({"unknown"}, HALF),
    "no_reason": ({"interrupted"}, TEXT),
    "empty": ({"error", "stop"}, ""),
}
everywhere = pytest.mark.parametrize("wire", WIRES)
streams = pytest.mark.parametrize("stream", [False, True])


@streams
@everywhere
def test_each_fault_reads_as_its_ending(fake, wire, stream):
    fake.chunk = 50
    for name, (finishes, text) in ENDINGS.items():
        fake.clear()
        FAULTS[name](fake.answer())
        ending = lastword.diagnose(post(fake, wire, stream=stream))
        assert ending.finish in finishes, name
        assert text in (None, ending.text), name
        assert name != "loop" or ending.cause == "repetition_loop"
        assert name != "rate_limit" or ending.cause == "rate_limit"


@everywhere
def test_a_stream_breaks_at_the_token_whatever_the_chunks(fake, wire):
    choose = random.Random(wire)
    for _ in range(10):
        fake.clear()
        fake.chunk, at = choose.randint(1, 40), choose.randint(2, 200)
        fake.answer().close(at).error(at)
        for finish in ("interrupted", "error"):
            ending = lastword.diagnose(post(fake, wire, stream=True))
            assert (ending.finish, ending.text) == (finish, TEXT[: at * 4])
        assert fake.output_tokens == 2 * at


@streams
@everywhere
def test_a_body_ends_at_the_byte(fake, wire, stream):
    fake.answer().close(byte=333)
    assert len(post(fake, wire, stream=stream).content) == 333


def test_faults_strike_in_order_and_as_often_as_asked(fake):
    fake.answer().http_error(503, times=2).cut(at=3).filter()
    for _ in range(5):
        post(fake)
    faults = ["http_error", "http_error", "cut", "filter", "filter"]
    assert [request.fault for request in fake.requests] == faults
    assert [request.status for request in fake.requests] == [503, 503, 200, 200, 200]


@pytest.mark.parametrize(
    ("wire", "word"), [("openai-chat", "tool_calls"), ("anthropic", "tool_use")]
)
def test_a_wrong_label_is_in_the_dialects_words(fake, wire, word):
    fake.tool_call("write_file", path="a", content=TEXT).cut(at=40, label="tool_calls")
    ending = lastword.diagnose(post(fake, wire, stream=True))
    assert (ending.raw, ending.complete) == (word, False)
    assert len(ending.tool_calls[0].raw_arguments) == 160


def test_a_cut_call_sent_as_a_value_keeps_its_finished_arguments(fake):
    fake.tool_call("write_file", path="a", content='x", "y": "' * 50).cut(at=40)
    assert post(fake, "anthropic").json()["content"][0]["input"] == {"path": "a"}


def test_mislabel_hides_only_cuts_by_the_cap(fake):
    fake.answer().mislabel("eos")
    reasons = [post(fake, cap=cap).json()["choices"][0]["finish_reason"] for cap in (9, 9, 999)]
    assert reasons == ["eos", "eos", "stop"]


def test_a_rate_limit_says_how_long_to_wait(fake):
    fake.answer().rate_limit(retry_after=1.5).rate_limit(at=5, retry_after=2)
    assert post(fake, stream=True).headers["retry-after"] == "2"
    ending = lastword.diagnose(post(fake, stream=True))
    assert (ending.text, ending.cause, ending.retry_after) == (TEXT[:20], "rate_limit", 2)


def test_any_http_error(fake):
    fake.answer().http_error(502, body=b"<html>", headers={"Content-Type": "text/html"})
    reply = post(fake)
    assert (reply.status_code, reply.text) == (502, "<html>")
    assert reply.headers["content-type"] == "text/html"


@pytest.fixture(params=["socket", "process"])
def way(request, fake):
    if request.param == "socket":
        return {"base_url": fake.url}
    return {"base_url": "http://127.0.0.1", "transport": fake.transport()}


BREAKS = pytest.mark.parametrize(
    ("fault", "error"),
    [("reset", "ReadError"), ("disconnect", "RemoteProtocolError"), ("stall", "ReadTimeout")],
)


@BREAKS
@pytest.mark.parametrize("lib", [httpx, httpx2])
def test_a_break_raises_the_librarys_error_after_the_text(fake, way, lib, fault, error):
    FAULTS[fault](fake.answer(), at=7)
    body = b""
    with (
        lib.Client(**way, timeout=0.5 if fault == "stall" else 30) as client,
        client.stream("POST", "/chat/completions", json=CHAT) as reply,
        pytest.raises(getattr(lib, error)),
    ):
        for data in reply.iter_bytes():
            body += data
    assert lastword.diagnose(body).text == TEXT[:28]
    assert fake.wait_idle(connections=True)


@BREAKS
@streams
async def test_a_break_in_async_code(fake, way, stream, fault, error):
    FAULTS[fault](fake.answer())
    async with httpx2.AsyncClient(**way, timeout=30) as client:
        patience = 0.5 if fault == "stall" else 30
        with pytest.raises(getattr(httpx2, error)):
            await client.post("/chat/completions", json=CHAT | {"stream": stream}, timeout=patience)
        again = await client.post("/chat/completions", json=CHAT | {"stream": stream})
    assert lastword.unwrap(again) == TEXT
    assert fake.wait_idle(connections=True)


def test_keep_alives_fill_a_stall_that_then_ends(fake, way):
    fake.answer().stall(at=0, seconds=0.1, keep_alive=0.03)
    started = time.monotonic()
    with httpx2.Client(**way) as client:
        reply = client.post("/chat/completions", json=CHAT)
    assert time.monotonic() - started >= 0.1
    assert reply.text.partition("The")[0].count(": keep-alive") == 3
    assert lastword.unwrap(reply) == TEXT


def test_chunks_and_splits(fake):
    fake.answer("abcdefgh")
    fake.chunk, fake.split = 3, 5
    with (
        httpx2.Client(transport=fake.transport()) as client,
        client.stream("POST", "http://127.0.0.1/api/chat", json=CHAT) as reply,
    ):
        reads = list(reply.iter_raw())
    assert max(map(len, reads)) == 5
    pieces = [event["message"]["content"] for event in events_in(b"".join(reads))]
    assert pieces == ["abc", "def", "gh", ""]


@pytest.mark.parametrize(
    ("mistake", "named"),
    [
        (lambda fake: fake.answer().cut(at=-1), "at must"),
        (lambda fake: fake.answer().reset(at=1, byte=1), "not both"),
        (lambda fake: fake.answer().close(times=0), "times must"),
        (lambda fake: fake.answer().filter(times=None), "times must"),
        (lambda fake: fake.answer().http_error(99), "status must"),
        (lambda fake: fake.answer().stall(keep_alive=0, times=ALWAYS), "seconds"),
        (lambda fake: fake.answer().rate_limit(retry_after=-1), "retry_after"),
        (lambda fake: fake.answer({"a": 1}), "json()"),
        (lambda fake: FakeProvider(chunk=0), "chunk must"),
        (lambda fake: setattr(fake, "prefill", "honor"), "honour"),
        (lambda fake: FakeProvider(fault="rest"), "reset"),
        (lambda fake: FakeProvider(fault="empty-at-3"), "no -at-N"),
    ],
)
def test_a_mistake_in_the_script_is_named_at_once(fake, mistake, named):
    with pytest.raises((ValueError, TypeError)) as caught:
        mistake(fake)
    assert named in str(caught.value)
