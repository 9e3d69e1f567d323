"""botocore as the upstream of a call, and the response that botocore gets back."""

import io
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import unquote, urlsplit

import urllib3
from botocore import exceptions
from botocore.awsrequest import AWSResponse
from botocore.response import StreamingBody

from lastword.clients.exchange import Exchange, Head
from lastword.clients.http_responses import GuardedBody
from lastword.clients.pump import pump
from lastword.dialects import may_generate, request_for
from lastword.dialects.request import Route
from lastword.ending import Cause
from lastword.policy import Policy

_STALLED = (exceptions.ReadTimeoutError, urllib3.exceptions.ReadTimeoutError, TimeoutError)
_LOST = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    urllib3.exceptions.HTTPError,
    OSError,
)


def send_guarded(
    send: Callable[[Any], Any], with_body: Callable[[bytes], Any], policy: Policy, request: Any
) -> Any:
    """Stands in for `send`. `with_body` makes and signs the same request with another body."""
    if (exchange := _exchange(request, policy)) is None:
        return send(request)
    upstream = BotoUpstream(request, send, with_body)
    chunks = pump(exchange, upstream)
    next(chunks)
    response = upstream.response
    if exchange.call.streaming:
        response.headers.pop("content-length", None)
        source = _EventSource(exchange, upstream, chunks)
        return AWSResponse(request.url, response.status_code, response.headers, source)
    done = exchange.done
    assert done
    next(chunks, None)
    response._content = upstream.read_all() if done.unread else done.out
    if not done.untouched:
        response.headers["content-length"] = str(len(response.content))
    if done.outcome == "marked":
        response.status_code = 200  # The head may be that of a failed repair.
    if upstream.is_streamed:  # InvokeModel's caller reads the body itself.
        response.raw = io.BytesIO(response.content)
    return response


def _exchange(request: Any, policy: Policy) -> Exchange | None:
    upstream, path = _place(request.url)
    if request.method != "POST" or not may_generate(path):
        return None
    if hasattr(request.body, "read"):  # InvokeModel takes a file.
        request.body = request.body.read()
    headers = {}
    # The one header that bears on an ending here. botocore's are slow to walk, and may be bytes.
    if "/invoke" in path and (beta := request.headers.get("anthropic-beta")):
        headers["anthropic-beta"] = _as_bytes(beta).decode("latin-1")
    found = request_for(Route(upstream, path, headers), _as_bytes(request.body))
    return Exchange(*found, policy, ("botocore",)) if found else None


@lru_cache(maxsize=64)
def _place(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}", unquote(parts.path)


def _as_bytes(value: str | bytes | bytearray | None) -> bytes:
    return value.encode() if isinstance(value, str) else bytes(value or b"")


class _EventSource(GuardedBody):
    """What botocore's `EventStream` needs of urllib3's response."""

    def stream(self) -> Iterator[bytes]:
        return iter(self)


class BotoUpstream:
    response: Any = None

    def __init__(
        self, request: Any, send: Callable[[Any], Any], with_body: Callable[[bytes], Any]
    ) -> None:
        self._request = request
        self._send = send
        self._with_body = with_body
        self.is_streamed = request.stream_output

    def cause_of(self, error: Exception) -> Cause | None:
        if isinstance(error, _STALLED):
            return Cause.STALLED
        return Cause.CONNECTION_LOST if isinstance(error, _LOST) else None

    def send(self, body: bytes | None, patience: float | None) -> Head:
        request = self._request if body is None else self._with_body(body)
        # Or botocore would read the body before we see the head.
        request.stream_output = True
        context = getattr(request, "context", None)
        if patience is None or not context:
            self.response = self._send(request)
        else:
            usual = context.get("read_timeout") or context["client_config"].read_timeout
            request.context = context | {
                "read_timeout": max(0.001, min(patience, usual or patience))
            }
            self.response = self._send(request)
            if not self.response.raw.closed:  # The patience was for the head alone.
                StreamingBody(self.response.raw, None).set_socket_timeout(usual)
        self.response.raw.enforce_content_length = True
        return self.response.status_code, self.response.headers

    def chunks(self) -> Iterator[bytes]:
        chunks: Iterator[bytes] = self.response.raw.stream()
        return chunks if self.is_streamed else self._as_botocore_reads(chunks)

    def _as_botocore_reads(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        """A body that botocore would have read itself fails with the errors that it retries."""
        url = self._request.url
        try:
            yield from chunks
        except urllib3.exceptions.HTTPError as error:
            if isinstance(error, _STALLED):
                raise exceptions.ReadTimeoutError(endpoint_url=url, error=error) from error
            raise exceptions.ConnectionClosedError(endpoint_url=url, error=error) from error

    def read_all(self) -> bytes:
        try:
            return b"".join(self.chunks())
        finally:
            self.close()

    def interrupt(self) -> None:
        # Before urllib3 2.3 there is no such method, and the reader wakes at its own timeout.
        with suppress(AttributeError, RuntimeError, ValueError, OSError):
            self.response.raw.shutdown()

    def close(self) -> None:
        # urllib3 puts the connection back itself once it has read the body.
        if self.response is not None and (raw := self.response.raw).connection:
            raw.close()
            raw.release_conn()
