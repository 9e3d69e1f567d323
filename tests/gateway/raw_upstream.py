"""An upstream that plays scripts of raw bytes, for what no well-behaved server would send."""

import json
import select
import socket
import socketserver
import struct
import threading
import time
from collections import deque
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from tests.support import wire

RESET, CLOSE, HANG = "reset", "close", "hang"
END = b"0\r\n\r\n"


@dataclass
class Seen:
    line: bytes
    headers: list
    body: bytes = b""
    sent: int = 0
    hung_up: threading.Event = field(default_factory=threading.Event)

    def header(self, name):
        return [value for key, value in self.headers if key.lower() == name]

    @property
    def json(self):
        return json.loads(self.body)


def head(*headers, status=200):
    return "\r\n".join([f"HTTP/1.1 {status} Whatever", *headers, "", ""]).encode("latin-1")


def whole(body, *headers, status=200, kind="application/json"):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    lengths = (f"Content-Type: {kind}", f"Content-Length: {len(body)}")
    return head(*lengths, *headers, status=status) + body


def stream_head(*headers, kind="text/event-stream"):
    return head(f"Content-Type: {kind}", "Transfer-Encoding: chunked", *headers)


def piece(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def events(*items):
    return piece(wire.sse(*items))


def says(text):
    return events(wire.chunk(text))


STOP = events(wire.chunk(reason="stop"), "[DONE]") + END


class RawUpstream(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 256

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.port = self.server_address[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.tls = tls
        self.clear()

    def clear(self):
        self.scripts, self.seen = deque(), []

    def play(self, *steps):
        """Adds one response: bytes, pauses in seconds, events to wait for, RESET, CLOSE or HANG."""
        self.scripts.append(steps)


class _Handler(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError, ValueError):
            if self.server.tls:
                self.connection = self.server.tls.wrap_socket(self.connection, server_side=True)
                self.rfile = self.connection.makefile("rb")
            while line := self.rfile.readline().strip():
                seen = self._read(line)
                scripts = self.server.scripts
                script = scripts.popleft() if scripts else [whole(wire.chat())]
                self.server.seen.append(seen)
                try:
                    if not all(self._step(step, seen) for step in script):
                        return
                except OSError:
                    return seen.hung_up.set()

    def _read(self, line):
        lines = iter(lambda: self.rfile.readline().strip(b"\r\n").decode("latin-1"), "")
        seen = Seen(line, [tuple(each.split(": ", 1)) for each in lines])
        if seen.header("transfer-encoding"):
            while size := int(self.rfile.readline(), 16):
                seen.body += self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
        else:
            seen.body = self.rfile.read(int(*seen.header("content-length")))
        return seen

    def _step(self, step, seen):
        if isinstance(step, bytes):
            self.connection.sendall(step)
            seen.sent += len(step)
        elif isinstance(step, threading.Event):
            step.wait(60)
        elif step == HANG:
            if select.select([self.connection], [], [], 60)[0]:
                seen.hung_up.set()
        elif step == RESET:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
        elif step != CLOSE:
            time.sleep(step)
        return step not in (HANG, RESET, CLOSE)


@contextmanager
def raw_upstream(tls=None):
    with RawUpstream(tls) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
