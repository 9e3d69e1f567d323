"""A server in another process that asks the fake provider once, and then repeats its reply.

Each event is an HTTP chunk, and all are ready at once. So the client never waits, which would add
the kernel's work to both sides of a ratio and flatter it.
"""

import multiprocessing
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2

from lastword.testing import FakeProvider


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *line):
        pass

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        key = self.path, self.headers["user-agent"], len(body)
        if key not in self.server.replies:
            self.server.replies[key] = _recorded(self.server.fake, self.path, self.headers, body)
        self.wfile.write(self.server.replies[key])


def _recorded(fake, path, headers, body):
    client = httpx2.Client(transport=fake.transport(), headers=headers.items())
    with client.stream("POST", f"http://127.0.0.1{path}", content=body) as response:
        reads = list(response.raise_for_status().iter_raw())
    head = "".join(f"{name}: {value}\r\n" for name, value in response.headers.items())
    if "content-length" not in response.headers:
        head += "transfer-encoding: chunked\r\n"
        reads = [b"%x\r\n%b\r\n" % (len(read), read) for read in [*reads, b""]]
    return b"".join([f"HTTP/1.1 200 OK\r\n{head}\r\n".encode(), *reads])


def _serve(pipe, script):
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    server.fake, server.replies = FakeProvider(keep=1), {}
    script(server.fake)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    pipe.send(f"http://127.0.0.1:{server.server_port}")
    pipe.recv()


@contextmanager
def replaying(script):
    """The URL of a server for a `FakeProvider` that has been given to `script`."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.Process(target=_serve, args=(theirs, script))
    process.start()
    try:
        yield ours.recv()
    finally:
        ours.send(None)
        process.join()
