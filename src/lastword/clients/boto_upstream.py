"""botocore as the upstream of a call, and the response that botocore gets back."""

import io
from collections.abc import Callable, Iterator
from contextlib import suppress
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
    status, headers = upstream.response.status_code, upstream.response.headers
    if exchange.call.streaming:
        headers.pop("content-length", None)
        return AWSResponse(request.url, status, headers, _EventSource(exchange, upstream, chunks))
    done = exchange.done
    assert done
    try:
        body = b"".join(upstream.chunks()) if done.unread else done.out
    finally:
        chunks.close()
        upstream.close()
    if not done.untouched:
        headers["content-length"] = str(len(body))
    if done.outcome == "marked":
        status = 200  # The head may be that of a failed repair.
    raw = urllib3.HTTPResponse(io.BytesIO(body), preload_content=False)
    return AWSResponse(request.url, status, headers, raw)


def _exchange(request: Any, policy: Policy) -> Exchange | None:
    url = urlsplit(request.url)
    path = unquote(url.path)
    if request.method != "POST" or not may_generate(path):
        return None
    if hasattr(request.body, "read"):  # InvokeModel takes a file.
        request.body = request.body.read()
    # The one header that bears on an ending here. botocore's are slow to walk, and may be bytes.
    headers = {"anthropic-beta": _as_bytes(request.headers.get("anthropic-beta")).decode("latin-1")}
    found = request_for(
        Route(f"{url.scheme}://{url.netloc}", path, headers), _as_bytes(request.body)
    )
    return Exchange(*found, policy, ("botocore",)) if found else None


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
        self._is_streamed = request.stream_output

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
        """A body that botocore would have read itself fails with the errors that it retries."""
        url = self._request.url
        try:
            yield from self.response.raw.stream()
        except urllib3.exceptions.HTTPError as error:
            if self._is_streamed:
                raise
            if isinstance(error, _STALLED):
                raise exceptions.ReadTimeoutError(endpoint_url=url, error=error) from error
            raise exceptions.ConnectionClosedError(endpoint_url=url, error=error) from error

    def interrupt(self) -> None:
        # Before urllib3 2.3 there is no such method, and the reader wakes at its own timeout.
        with suppress(AttributeError, RuntimeError, ValueError, OSError):
            self.response.raw.shutdown()

    def close(self) -> None:
        if self.response is not None:
            self.response.raw.close()
            self.response.raw.release_conn()
