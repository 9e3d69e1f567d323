"""What crosses the gateway unchanged, and what does not cross it."""

import gzip
import json
import random
import ssl
import subprocess
import threading
import zlib

import httpx
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect
from websockets.sync.server import serve

from tests.gateway.raw_upstream import (
    CLOSE,
    END,
    RESET,
    STOP,
    head,
    piece,
    raw_upstream,
    says,
    stream_head,
    whole,
)
from tests.gateway.running import running
from tests.support import needs, wire

CHAT = "/v1/chat/completions"
ASK = json.dumps(wire.ask()).encode()


def request(target, *headers, method="POST", body=ASK):
    lines = [f"{method} {target} HTTP/1.1", "Host: elsewhere.invalid", "Connection: close, X-Hop"]
    lines += [f"Content-Length: {len(body)}", *headers, "", ""]
    return "\r\n".join(lines).encode("latin-1") + body


@pytest.mark.parametrize("path", [CHAT, "/v1/embeddings"])
def test_a_whole_exchange_keeps_its_bytes(gateway, upstream, path):
    answer = b" " + json.dumps(wire.chat("Café."), indent=3).encode()
    cookies = ("Set-Cookie: a=1", "Set-Cookie: b=2")
    upstream.play(whole(answer, *cookies, "Connection: X-Own", "X-Own: 1", "X-Request-Id: r1"))
    target = f"/a%2Fb//%7e:c{path}?key=k%2b1&x=a+b&x=%zz&empty"
    sent = ("Authorization: Bearer k", "X-Twice: 1", "X-Twice: 2", "Cookie: mine=1")
    reply = gateway.raw(request(target, *sent, "X-Hop: 1", "TE: trailers", "Lastword-Label: x"))

    (seen,) = upstream.seen
    assert seen.line == f"POST {target} HTTP/1.1".encode()
    assert seen.body == ASK
    assert [f"{name}: {value}" for name, value in seen.headers] == [
        f"Host: 127.0.0.1:{upstream.port}",
        f"Content-Length: {len(ASK)}",
        *sent,
    ]
    assert reply.endswith(b"\r\n\r\n" + answer)
    assert b"Set-Cookie: a=1\r\nSet-Cookie: b=2\r\n" in reply
    assert b"x-request-id: r1" in reply.lower() and b"X-Own" not in reply

    gateway.raw(request(path))
    assert not upstream.seen[1].header("cookie")


def test_a_long_prompt_and_its_repair(gateway, upstream, http):
    upstream.play(whole(wire.chat("Cut", "length")))
    ask = wire.ask(max_tokens=9, padding="é" * 300_000)
    assert http.post(gateway.url + CHAT, json=ask).json() == wire.chat()
    first, second = upstream.seen
    assert first.json == ask == second.json | {"max_tokens": 9}
    assert not any(seen.header("transfer-encoding") for seen in upstream.seen)


def test_a_whole_stream_keeps_its_bytes(gateway, upstream, http):
    body = b"\xef\xbb\xbf: hi\r\n\r\n" + wire.sse(wire.chunk("A."), wire.chunk(reason="stop"))
    body += b"data: [DONE]\n\n: trailing\n\n"
    pieces = [step for at in range(0, len(body), 50) for step in (piece(body[at : at + 50]), 0.002)]
    upstream.play(stream_head(), *pieces, END)
    assert http.post(gateway.url + CHAT, json=wire.ask(stream=True)).content == body


@pytest.mark.parametrize("seed", range(12))
def test_reads_of_any_shape_keep_their_bytes_and_order(gateway, upstream, http, seed):
    rng, reads, body = random.Random(seed), [stream_head()], b""
    for number in range(40):
        event, decoy = wire.sse(wire.chunk(f" {number}")), piece(b": looks like a chunk")
        shape = rng.choice(["one", "one", "one", "two", "torn", "half", "decoy"])
        event = decoy * 2 + event if shape == "decoy" else event
        body += event
        at, framed = rng.randrange(1, len(event)), piece(event)
        size, _, rest = framed.partition(decoy * 2)
        reads += {
            "one": [framed],
            "two": [piece(event[:at]) + piece(event[at:])],
            "torn": [framed[:at], framed[at:]],
            "half": [piece(event[:at]), piece(event[at:])],
            "decoy": [size, decoy, decoy, rest],
        }[shape]
    upstream.play(*(step for read in reads for step in (read, 0.001)), STOP)
    reply = http.post(gateway.url + CHAT, json=wire.ask(stream=True))
    assert reply.content == body + wire.sse(wire.chunk(reason="stop"), "[DONE]")


def test_odd_bytes_in_a_header_fail_no_call(gateway, upstream):
    upstream.play(whole(wire.chat(), "X-Name: caf\xe9", "X-Bell: \x07"))
    assert gateway.raw(request(CHAT, "X-Title: caf\xe9")).startswith(b"HTTP/1.1 200")


@pytest.mark.parametrize("header", ["Authorization: Bearer SECRET\r", "Authorization SECRET"])
def test_a_request_that_is_not_valid_http_is_not_quoted(gateway, upstream, header):
    reply = gateway.raw(request(CHAT, header))
    assert b" 400 " in reply[:13] and b"not valid HTTP" in reply and b"SECRET" not in reply
    assert not upstream.seen


def test_the_longest_prefix_wins_on_whole_segments(gateway, upstream, http):
    for path in ("/team/x?q", "/team", "/teams/x", "/team/watched/x"):
        http.get(gateway.url + path)
    assert [seen.line.split()[1] for seen in upstream.seen] == [
        b"/base/x?q",
        b"/base",
        b"/teams/x",
        b"/x",
    ]


@pytest.mark.parametrize(
    "target", ["/team/../x", "/team/%2e%2E/x", "/team/a/..%2f..", "/team/..\\x", "/team/..;/x", "*"]
)
def test_a_path_cannot_leave_its_prefix(gateway, upstream, target):
    assert b" 400 " in gateway.raw(request(target, method="OPTIONS"))[:13]
    assert not upstream.seen


def test_only_configured_upstreams_are_reached(gateway, upstream, http):
    with raw_upstream() as other:
        place = f"127.0.0.1:{other.port}"
        assert b" 400 " in gateway.raw(request(other.url + CHAT))[:13]
        assert b" 400 " in gateway.raw(request(place, method="CONNECT", body=b""))[:13]
        for target in (f"//{place}/x", f"/@{place}/x", f"/team/@{place}"):
            gateway.raw(request(target))
        http.post(gateway.url + CHAT, json=wire.ask(), headers={"Host": place})
        upstream.play(whole(b"", f"Location: {other.url}{CHAT}", status=307))
        redirect = http.post(gateway.url + CHAT, json=wire.ask())
        upstream.play(whole(b"", f"Location: {other.url}/socket", status=307))
        with pytest.raises(InvalidStatus, match="502"):
            connect(f"ws://127.0.0.1:{gateway.port}/v1/realtime", proxy=None)
        assert (redirect.status_code, redirect.headers["location"]) == (307, other.url + CHAT)
        assert len(upstream.seen) == 6 and not other.seen


def test_a_redirect_within_the_upstream_stays_behind_the_gateway(gateway, upstream, http):
    upstream.play(whole(b"", f"Location: {upstream.url}/base{CHAT}?a=1", status=308))
    reply = http.post(f"{gateway.url}/team{CHAT}/", json=wire.ask(), follow_redirects=True)
    assert reply.url == f"{gateway.url}/team{CHAT}?a=1"
    assert reply.headers["lastword-finish"] == "stop"


def test_other_routes_stream_both_ways_past_the_body_limit(gateway, upstream, http):
    go_on, packed = threading.Event(), gzip.compress(b"x" * 1000)
    upstream.play(stream_head("Content-Encoding: gzip"), piece(packed), go_on, END)
    upload = (b"y" * 100_000 for _ in range(50))
    headers = {"Accept-Encoding": "br, gzip", "Content-Encoding": "zstd"}
    with http.stream("PUT", gateway.url + "/v1/files", content=upload, headers=headers) as reply:
        pieces = reply.iter_raw()
        assert next(pieces) == packed
        go_on.set()
        assert list(pieces) == []
    assert upstream.seen[0].body == b"y" * 5_000_000
    assert upstream.seen[0].header("accept-encoding") == ["br, gzip"]


@pytest.mark.parametrize("start", [stream_head() + piece(b"abc"), whole(b"abcdef")[:-3]])
def test_a_download_that_breaks_off_breaks_off_for_the_client(gateway, upstream, http, start):
    upstream.play(start, CLOSE)
    got = []
    with pytest.raises(httpx.RemoteProtocolError), http.stream("GET", gateway.url + "/f") as reply:
        got.extend(reply.iter_raw())
    assert b"".join(got) == b"abc"


def test_responses_without_a_body(gateway, upstream, http):
    upstream.play(head("Content-Length: 1234"))
    upstream.play(head(status=204))
    assert http.head(gateway.url + "/file").headers["content-length"] == "1234"
    assert http.delete(gateway.url + "/file").status_code == 204
    assert http.get(gateway.url + "/file").json() == wire.chat()


def test_a_post_that_generates_nothing_is_not_judged(gateway, upstream, http):
    upstream.play(whole(b"<html>", kind="text/html"))
    reply = http.post(gateway.url + CHAT, content=b"not json")
    assert (reply.status_code, reply.text, upstream.seen[0].body) == (200, "<html>", b"not json")


def test_a_generation_on_an_unknown_path_is_known_by_its_body(gateway, upstream, http):
    upstream.play(whole(wire.chat("Cut", "length")))
    reply = http.post(gateway.url + "/endpoints/a/invocations", json=wire.ask(max_tokens=9))
    assert (reply.json(), len(upstream.seen)) == (wire.chat(), 2)


@pytest.mark.parametrize("path", [CHAT, "/v1/files"])
def test_expect_100_continue(gateway, upstream, path):
    with gateway.connect() as connection:
        connection.sendall(request(path, "Expect: 100-continue").removesuffix(ASK))
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(ASK)
        assert connection.recv(100).startswith(b"HTTP/1.1 200")
    assert upstream.seen[0].body == ASK and not upstream.seen[0].header("expect")


def test_an_offer_of_http2_is_ignored(gateway, upstream):
    offer = ("Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAMAAABk")
    assert b"Lastword-Finish: stop" in gateway.raw(request(CHAT, *offer))
    assert upstream.seen[0].body == ASK and not upstream.seen[0].header("upgrade")


@pytest.mark.parametrize(
    ("coding", "pack"),
    [("gzip", gzip.compress), ("deflate", zlib.compress), ("", b"\xef\xbb\xbf".__add__)],
)
def test_a_packed_request_is_guarded(gateway, upstream, http, coding, pack):
    upstream.play(whole(wire.chat("Cut", "length")))
    body = pack(json.dumps(wire.ask(max_tokens=9)).encode())
    headers = {"Content-Encoding": coding, "Idempotency-Key": "once"}
    assert http.post(gateway.url + CHAT, content=body, headers=headers).json() == wire.chat()
    first, second = upstream.seen
    assert first.body == body and first.header("idempotency-key")
    assert second.json["max_tokens"] > 9
    assert not second.header("content-encoding") and not second.header("idempotency-key")


@pytest.mark.parametrize(
    ("coding", "body", "status"),
    [
        ("zstd", ASK, 415),
        ("gzip", ASK, 400),
        ("gzip", gzip.compress(ASK)[:-9], 400),
        ("gzip", gzip.compress(b" " * 50_000_000), 413),
    ],
    ids=["unknown", "not-gzip", "cut", "bomb"],
)
def test_a_request_that_cannot_be_read_is_refused(gateway, upstream, http, coding, body, status):
    reply = http.post(gateway.url + CHAT, content=body, headers={"Content-Encoding": coding})
    assert reply.status_code == status and not upstream.seen


def test_packed_answers_are_judged(gateway, upstream, http):
    cut = gzip.compress(json.dumps(wire.chat("No", "content_filter")).encode())
    stream = wire.sse(wire.chunk("Hi."), wire.chunk(reason="stop"), "[DONE]")
    upstream.play(whole(cut, "Content-Encoding: gzip"))
    upstream.play(stream_head("Content-Encoding: gzip"), piece(gzip.compress(stream)), END)
    upstream.play(whole(gzip.compress(b"{}"), "Content-Encoding: gzip", status=429))
    offer = {"Accept-Encoding": "zstd, gzip;q=0.5, br"}
    assert http.post(gateway.url + CHAT, json=wire.ask(), headers=offer).status_code == 422
    assert http.post(gateway.url + CHAT, json=wire.ask(stream=True)).content == stream
    assert http.post(gateway.url + CHAT, json=wire.ask()).content == b"{}"
    assert upstream.seen[0].header("accept-encoding") == ["gzip;q=0.5"]


def test_an_http_1_0_client(gateway, upstream):
    upstream.play(stream_head(), says("Hi."), 0.01, STOP)
    body = json.dumps(wire.ask(stream=True)).encode()
    reply = gateway.raw(request(CHAT, body=body).replace(b"HTTP/1.1", b"HTTP/1.0"))
    assert reply.endswith(wire.sse(wire.chunk("Hi."), wire.chunk(reason="stop"), "[DONE]"))


def test_websockets(tmp_path):
    def echo(socket):
        socket.send(f"{socket.request.path} {socket.request.headers['authorization']}")
        socket.send(socket.recv())
        socket.close(4000, "bye")

    def check_key(connection, request):
        return None if "authorization" in request.headers else connection.respond(401, "")

    with serve(echo, "127.0.0.1", 0, subprotocols=["b"], process_request=check_key) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.socket.getsockname()[1]}"
        with running(tmp_path, "--upstream", url) as gateway:
            base, key = f"ws://127.0.0.1:{gateway.port}/v1", {"Authorization": "k"}
            options = {"additional_headers": key, "subprotocols": ["a", "b"], "proxy": None}
            with connect(f"{base}/realtime?model=m", **options) as socket:
                assert (socket.subprotocol, socket.recv()) == ("b", "/v1/realtime?model=m k")
                socket.send(b"\0\1")
                assert socket.recv() == b"\0\1"
                with pytest.raises(ConnectionClosed, match=r"received 4000.*bye"):
                    socket.recv()
            assert gateway.line(path="/v1/realtime")["status"] == 101
            with pytest.raises(InvalidStatus, match="401"):
                connect(f"{base}/realtime", proxy=None)
            with pytest.raises(InvalidStatus, match="426"):
                connect(f"{base}/responses", **options)


def test_tls_is_verified_and_a_proxy_is_used(tmp_path, upstream, http):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = [needs.program("openssl"), "req", "-x509", "-newkey", "ed25519", "-nodes"]
    command += ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with raw_upstream(tls) as secure, raw_upstream() as behind:
        config = f"""upstreams = [
          {{ prefix = "/trusted", url = "{secure.url}", ca_file = "certificate.pem" }},
          {{ prefix = "/unknown", url = "{secure.url}" }},
          {{ prefix = "/proxied", url = "{behind.url}", proxy = "{upstream.url}" }},
        ]"""
        with running(tmp_path, config=config) as gateway:
            trusted, unknown, proxied, nowhere = (
                http.post(f"{gateway.url}/{prefix}{CHAT}", json=wire.ask())
                for prefix in ("trusted", "unknown", "proxied", "nowhere")
            )
            paced = [stream_head(), *(step for word in "abcde" for step in (says(word), 0.02))]
            for ending in (STOP, RESET, STOP):
                secure.play(*paced, ending)
                streamed = http.post(
                    f"{gateway.url}/trusted{CHAT}",
                    json=wire.ask(stream=True),
                    headers={"Lastword-Max-Requests": "1"},
                )
                assert streamed.text.count('"content"') == 5
                assert ("connection_lost" if ending == RESET else "[DONE]") in streamed.text
    assert trusted.json() == proxied.json() == wire.chat()
    assert unknown.status_code == 502 and "self-signed certificate" in unknown.text
    assert len(secure.seen) == 4
    assert upstream.seen[0].line == f"POST {behind.url}{CHAT} HTTP/1.1".encode()
    assert nowhere.status_code == 404 and "/trusted" in nowhere.text
