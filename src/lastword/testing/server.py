"""The fake provider on a socket: HTTP/1.1 with keep-alive, and a thread for each connection."""

import selectors
import socket
import struct
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import Any

from lastword.limits import MIB
from lastword.testing.open_count import OpenCount
from lastword.testing.replies import Reply

Respond = Callable[[str, str, dict[str, str], bytes], Reply]
"""From the method, the path with its query, the headers and the body."""

MAX_REQUEST = 64 * MIB
_MAX_LINE = 1024
# A reset makes some clients drop what they have received and not yet read.
_BEFORE_RESET = 0.03


class Server:
    def __init__(
        self, respond: Respond, host: str, port: int, connections: OpenCount, responses: OpenCount
    ) -> None:
        self.respond, self.connections, self.responses = respond, connections, responses
        self.stopping = threading.Event()
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._listener = socket.create_server((host, port), family=family, backlog=1024)
        self._listener.setblocking(False)
        self.url = (
            f"http://{f'[{host}]' if ':' in host else host}:{self._listener.getsockname()[1]}"
        )
        self._wake, self._woken = socket.socketpair()
        self._serving: dict[socket.socket, threading.Thread] = {}
        self._accepting = threading.Thread(target=self._accept, name="fake-provider", daemon=True)
        self._accepting.start()

    def stop(self) -> None:
        self.stopping.set()
        self._wake.close()
        self._accepting.join()
        for connection, thread in self._serving.copy().items():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
            thread.join()

    def _accept(self) -> None:
        with self._listener, self._woken, selectors.DefaultSelector() as selector:
            selector.register(self._listener, selectors.EVENT_READ)
            selector.register(self._woken, selectors.EVENT_READ)
            while selector.select() and not self.stopping.is_set():
                with suppress(OSError):
                    connection, address = self._listener.accept()
                    self.connections.up()
                    thread = threading.Thread(
                        target=self._serve, args=(connection, address), daemon=True
                    )
                    self._serving[connection] = thread
                    thread.start()

    def _serve(self, connection: socket.socket, address: Any) -> None:
        try:
            with connection, suppress(OSError):
                connection.setblocking(True)
                _Handler(connection, address, self)  # type: ignore[arg-type]
        finally:
            del self._serving[connection]
            self.connections.down()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    error_content_type = "text/plain"
    error_message_format = "%(message)s\n"
    server: Server  # type: ignore[assignment]

    def log_message(self, format: str, *args: Any) -> None:
        """Silent."""

    def do_POST(self) -> None:
        try:
            body = self._read_body()
        except ValueError:
            return self.send_error(400, "The length of the body is not valid.")
        if body is None:
            return self.send_error(413, f"The body is larger than {MAX_REQUEST // MIB} MiB.")
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.responses.up()
        try:
            if not self._send(self.server.respond(self.command, self.path, headers, body)):
                self.close_connection = True
        finally:
            self.server.responses.down()

    do_GET = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = do_HEAD = do_POST

    def _read_body(self) -> bytes | None:
        """None if it is too large."""
        if "chunked" not in self.headers.get("transfer-encoding", "").lower():
            size = _size(self.headers.get("content-length", "0"), 10)
            return self.rfile.read(size) if size <= MAX_REQUEST else None
        body = bytearray()
        while size := _size(self.rfile.readline(_MAX_LINE).partition(b";")[0], 16):
            if len(body) + size > MAX_REQUEST:
                return None
            body += self.rfile.read(size)
            self.rfile.readline(_MAX_LINE)
        while self.rfile.readline(_MAX_LINE).strip():
            pass  # Trailers.
        return bytes(body)

    def _send(self, reply: Reply) -> bool:
        """Whether the connection can take another request."""
        if not self._wait(reply.wait):
            return False
        sized = "content-length" in reply.headers
        # nginx speaks HTTP/1.0 to its upstream unless told otherwise.
        chunked = not sized and self.request_version != "HTTP/1.0"
        self.send_response_only(reply.status)
        for name, value in reply.headers.items():
            self.send_header(name, value)
        if chunked:
            self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        if self.command == "HEAD":
            return True
        for step in reply.steps:
            if isinstance(step, bytes):
                self.connection.sendall(b"%x\r\n%b\r\n" % (len(step), step) if chunked else step)
            elif isinstance(step, str):
                if step == "reset":
                    self._wait(_BEFORE_RESET)
                    linger = struct.pack("ii", 1, 0)
                    self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
                return False
            elif not self._wait(step):
                return False
        if chunked:
            self.connection.sendall(b"0\r\n\r\n")
        return sized or chunked

    def _wait(self, seconds: float) -> bool:
        """False as soon as the client leaves or the server stops."""
        deadline = time.monotonic() + seconds
        while (left := min(deadline - time.monotonic(), 60)) > 0:
            self.connection.settimeout(left)
            try:
                # Bytes, and not the end, are a client that sends its next request early.
                if not self.connection.recv(1, socket.MSG_PEEK) or self.server.stopping.wait(left):
                    return False
            except TimeoutError:
                pass
            finally:
                self.connection.settimeout(None)
        return True


def _size(digits: str | bytes, base: int) -> int:
    if (size := int(digits, base)) < 0:
        raise ValueError("A length is negative.")
    return size
