"""A loopback TCP proxy that drops one connection in the middle of a response."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit


class CuttingProxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, upstream_url):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.upstream = ("127.0.0.1", urlsplit(upstream_url).port)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.relayed = 0
        """Response bytes so far."""
        self.cut_at = None

    def cut_after(self, size):
        self.cut_at = self.relayed + size


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(self.server.upstream) as upstream:
            threading.Thread(target=self.relay_requests, args=[upstream], daemon=True).start()
            with suppress(OSError):
                self.relay_responses(upstream)
            _hang_up(self.request)
            _hang_up(upstream)

    def relay_requests(self, upstream):
        with suppress(OSError):
            while data := self.request.recv(65536):
                upstream.sendall(data)
        _hang_up(upstream)

    def relay_responses(self, upstream):
        proxy = self.server
        while data := upstream.recv(65536):
            if proxy.cut_at is not None and proxy.relayed + len(data) > proxy.cut_at:
                last, proxy.cut_at = data[: proxy.cut_at - proxy.relayed], None
                self.request.sendall(last)
                return
            proxy.relayed += len(data)
            self.request.sendall(data)


def _hang_up(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


@contextmanager
def cutting_proxy(upstream_url):
    with CuttingProxy(upstream_url) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
