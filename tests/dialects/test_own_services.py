"""An application's own POST can look like a generation. It is sent once, and left alone."""

import httpx2
import pytest

import lastword
from lastword.drivers import unread
from tests.support.wire import chat

ASK = {"model": "m", "max_tokens": 99, "messages": [{"role": "user", "content": "Dose?"}]}
EVENTS = {"content-type": "text/event-stream"}
REQUESTS = [
    ("/ask", ASK),
    ("/ask", ASK | {"stream": True}),
    ("/api/chat", ASK),
    ("/api/generate", {"model": "m", "prompt": "A cat."}),
    ("/v1/chat", {"message": "Hello"}),
    ("/v1/chat", ASK),
    ("/v1/messages", {"messages": [{"to": "+1555", "body": "Hello"}]}),
    ("/surveys/1/responses", {"input": "Yes"}),
    ("/v1/customers/1/interactions", {"agent": "Ann", "note": "Called."}),
    ("/lessons/1/completions", {"prompt": "Rate it"}),
]
REPLIES = [
    (200, {}, b'{"reply": "Take two"}'),
    (200, {}, b'{"id": 7, "status": "failed", "error": {"message": "No stock."}}'),
    (200, {}, b'{"status": "incomplete"}'),
    (200, {}, b'{"response": "Take two", "done": true}'),
    (200, {}, b'{"choices": [{"message": {"content": "Take two"}}]}'),
    (200, {}, b""),
    (200, {"content-type": "text/plain"}, b"Take two"),
    (200, EVENTS, b'data: {"token": "Take"}\n\ndata: two\n\n'),
    (201, {}, b'{"id": 7}'),
    (400, {}, b'{"error": {"message": "max_tokens or model output limit was reached"}}'),
    (503, {}, b"Later."),
]


def client_of(serve):
    return lastword.guard(httpx2.Client(transport=httpx2.MockTransport(serve)), max_wait=0)


@pytest.mark.parametrize(("path", "body"), REQUESTS)
def test_it_is_sent_once_and_answered_as_without_a_guard(path, body):
    sent = []

    def serve(request):
        sent.append(request)
        status, headers, content = REPLIES[len(sent) - 1]
        return httpx2.Response(status, headers=headers, content=iter([content]))

    client = client_of(serve)
    for status, _, content in REPLIES:
        reply = client.post("http://127.0.0.1" + path, json=body)
        assert (reply.status_code, reply.content) == (status, content)
    assert len(sent) == len(REPLIES)


@pytest.mark.parametrize("kind", ["text/event-stream", "application/x-ndjson", "text/plain"])
@pytest.mark.parametrize(("path", "body"), REQUESTS[:3])
def test_its_stream_is_not_held_back(path, body, kind):
    line = b'data: {"token": "a"}\n\n' if "event" in kind else b'{"token": "a"}\n'
    written = []

    def pieces():
        for _ in range(50):
            written.append(line)
            yield line

    client = client_of(
        lambda _: httpx2.Response(200, headers={"content-type": kind}, content=pieces())
    )
    with client.stream("POST", "http://127.0.0.1" + path, json=body) as reply:
        assert next(reply.iter_bytes()).startswith(line) and len(written) < 3


def test_a_reply_in_the_dialects_shape_is_repaired_and_any_other_is_counted():
    replies = iter([chat("Take two unless", "length"), chat("Take two."), {"reply": "Take two"}])
    client = client_of(lambda _: httpx2.Response(200, json=next(replies)))
    url = "http://127.0.0.1/serving-endpoints/counted/invocations"
    assert client.post(url, json=ASK).json()["choices"][0]["message"]["content"] == "Take two."
    assert unread.counts()[f"POST {url}"] == 0
    client.post(url, json=ASK)
    assert unread.counts()[f"POST {url}"] == 1
