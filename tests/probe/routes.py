"""Servers and layers to probe, all on loopback."""

import json
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
from typer.testing import CliRunner

from lastword.cli.main import app
from tests.support import needs


def run(*arguments, env=None):
    result = CliRunner().invoke(app, ["probe", *map(str, arguments)], env=env)
    assert result.exception is None or isinstance(result.exception, SystemExit), result.exception
    return result


class Probed(dict):
    """The checks by name."""

    def __init__(self, url, *options, model="fake", env=None):
        self.result = run(url, "--model", model, "--json", *options, env=env)
        assert self.result.stdout, self.result.stderr
        self.report = json.loads(self.result.stdout)
        super().__init__({check["name"]: check for check in self.report["checks"]})
        self.not_run = {name for name, check in self.items() if not check["ran"]}
        assert self.result.exit_code == (1 if self.named("fault") else 2 if self.not_run else 0)
        assert self.report["clean"] == (self.result.exit_code == 0)

    def named(self, status):
        return {name for name, check in self.items() if check["status"] == status}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def do_POST(self):
        self.body = self.rfile.read(int(self.headers["content-length"]))
        self.close_connection = True
        with suppress(OSError, httpx2.TransportError):
            self.server.answer(self)

    def reply(self, status, body, **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.begin(status, {"content-length": len(body), **headers})
        self.wfile.write(body)

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def stream(self, status, headers, pieces):
        chunked = self.request_version == "HTTP/1.1"
        self.begin(status, {**headers, "transfer-encoding": "chunked"} if chunked else headers)
        for piece in filter(None, pieces):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece) if chunked else piece)
        self.wfile.write(b"0\r\n\r\n" * chunked)


@contextmanager
def serving(answer):
    """`answer` is given the handler of each POST."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answer, server.block_on_close = answer, False
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def ordinary(pace, *, think=0.0, most=10**6, all_at_once=False):
    """A chat server that knows nothing of lastword, and writes a word each `pace` seconds."""

    def answer(handler):
        request = json.loads(handler.body)
        count = min(request["max_tokens"], most)
        words = [f" word{number}" for number in range(count)]
        usage = {"prompt_tokens": 20, "completion_tokens": count}
        ending = {"index": 0, "finish_reason": "length" if count < most else "stop"}

        def event(**fields):
            chunk = {"id": "chatcmpl-" + "0" * 32, "object": "chat.completion.chunk", **fields}
            return b"data: %s\n\n" % json.dumps(chunk).encode()

        def events():
            time.sleep(think)
            for word in words:
                time.sleep(pace)
                yield event(choices=[{"index": 0, "delta": {"content": word}}])
            yield event(choices=[{**ending, "delta": {}}], usage=usage) + b"data: [DONE]\n\n"

        if request["stream"]:
            pieces = [b"".join(events())] if all_at_once else events()
            return handler.stream(200, {"content-type": "text/event-stream"}, pieces)
        time.sleep(think + pace * count)
        message = {"role": "assistant", "content": "".join(words)}
        handler.reply(200, {"choices": [{**ending, "message": message}], "usage": usage})

    return serving(answer)


def layer(
    upstream,
    *,
    pieces=iter,
    request=dict,
    refuse=lambda fields: None,
    status=400,
    unpaced=False,
    passes_headers=True,
):
    """A proxy that may edit or refuse the request's fields, and edit the response's pieces.

    `unpaced` keeps the fake provider instant, so that waiting for a whole body holds nothing back.
    """
    client = httpx2.Client(timeout=None, limits=httpx2.Limits(max_keepalive_connections=0))

    def answer(handler):
        own = ("host", "content-length", "transfer-encoding", "connection")
        own += () if passes_headers else ("x-lastword-mock", "x-lastword-pace")
        headers = {k: v for k, v in handler.headers.items() if k.lower() not in own}
        if unpaced:
            headers.pop("x-lastword-pace", None)
        fields = request(json.loads(handler.body))
        if message := refuse(fields):
            return handler.reply(status, {"error": {"message": message}})
        with client.stream("POST", upstream + handler.path, json=fields, headers=headers) as got:
            kept = {name: value for name, value in got.headers.items() if name not in own}
            handler.stream(got.status_code, kept, pieces(got.iter_bytes()))

    return serving(answer)


def replacing(upstream, old, new):
    return layer(upstream, pieces=lambda pieces: (piece.replace(old, new) for piece in pieces))


def holding(upstream):
    return layer(upstream, pieces=lambda pieces: [b"".join(pieces)])


@contextmanager
def total_limit(upstream, seconds):
    """Closes every connection that is `seconds` old."""

    def pump(source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)

    def answer(handler):
        with socket.create_connection(("127.0.0.1", httpx2.URL(upstream).port)) as behind:
            head = f"{handler.requestline}\r\n" + "".join(
                f"{name}: {value}\r\n" for name, value in handler.headers.items()
            )
            behind.sendall(head.encode() + b"\r\n" + handler.body)
            relay = threading.Thread(target=pump, args=(behind, handler.connection), daemon=True)
            relay.start()
            relay.join(seconds)
            handler.connection.shutdown(socket.SHUT_RDWR)
            behind.shutdown(socket.SHUT_RDWR)

    with serving(answer) as url:
        yield url


STREAMING = "proxy_http_version 1.1; proxy_buffering off;"


@contextmanager
def nginx(folder, upstream, settings):
    program = needs.program("nginx")
    port = free_port()
    temporary = "".join(
        f"{kind}_temp_path {folder}/{kind};"
        for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/pid; events {{}} http {{ access_log off;"
        f"{temporary} server {{ listen 127.0.0.1:{port};"
        f"location / {{ proxy_pass {upstream}; {settings} }} }} }}"
    )
    command = [program, "-p", folder, "-c", folder / "nginx.conf", "-e", folder / "errors"]
    with subprocess.Popen(command) as process:
        try:
            while not _listens(port):
                assert process.poll() is None, (folder / "errors").read_text()
                time.sleep(0.02)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _listens(port):
    with socket.socket() as attempt:
        return attempt.connect_ex(("127.0.0.1", port)) == 0
