"""The guard under botocore: where its endpoint sends, below its retries, hooks and parser.

botocore has no public place for that. `Endpoint.create_request` and `Endpoint._send` are wrapped,
and whoever wraps them fails if either is gone.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NoReturn
from urllib.parse import unquote, urlsplit

import urllib3
from botocore import exceptions
from botocore.awsrequest import AWSRequest, AWSResponse
from botocore.response import StreamingBody

from lastword.dialects import may_be_generation, may_generate
from lastword.dialects.request import Route
from lastword.drivers.blocking import BlockingOutgoing, Body, finish
from lastword.drivers.intercept import FindGuard, intercept, is_callers_own
from lastword.drivers.loop import Head
from lastword.ending import Cause
from lastword.errors import IncompleteResponse
from lastword.repair.steps import OF_THE_OLD_BODY, Send

_STALLED = (exceptions.ReadTimeoutError, urllib3.exceptions.ReadTimeoutError)
_LOST = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    urllib3.exceptions.HTTPError,
)
# Other services are sent prompts only to keep them: in a bucket, a queue or a table.
_GENERATING = ("bedrock-runtime", "sagemaker-runtime")


def create_request(
    create: Any, endpoint: Any, fields: dict[str, Any], operation_model: Any = None
) -> Any:
    """Stands in for `create`, and notes how to make and sign the same request with changes."""
    request = create(endpoint, fields, operation_model)
    if operation_model and operation_model.service_model.service_name in _GENERATING:
        request.lastword_made_by = partial(create, endpoint), fields, operation_model
    return request


def send_guarded(find_guard: FindGuard, send: Any, endpoint: Any, request: Any) -> Any:
    """Stands in for `send(endpoint, request)`."""
    outgoing = _outgoing(partial(send, endpoint), request)
    if not (outgoing and (drive := intercept(outgoing, find_guard))):
        return send(endpoint, request)
    try:
        finish(drive.open())
    except IncompleteResponse as error:
        return AWSResponse(request.url, 422, {}, _Failure(error))
    headers = dict(drive.headers)
    outdated = drive.outdated_headers(drive.headers)
    kept = {name: value for name, value in headers.items() if name.lower() not in outdated}
    response = AWSResponse(request.url, drive.status, kept, Body(drive))
    if not outgoing.is_streamed:
        response.content  # noqa: B018 - read here, where botocore would retry a break.
    return response


def _outgoing(send: Callable[[Any], Any], request: Any) -> "_Botocore | None":
    if not hasattr(request, "lastword_made_by"):
        return None
    url = urlsplit(request.url)
    path = unquote(url.path)
    if hasattr(request.body, "read") and may_generate(path):  # InvokeModel takes a file.
        request.body = request.body.read()
    body = b"" if hasattr(request.body, "read") else _as_bytes(request.body)
    if not may_be_generation(request.method, path, body):
        return None
    headers = {k.lower(): _as_bytes(v).decode("latin-1") for k, v in request.headers.items()}
    route = Route(f"{url.scheme}://{url.netloc}", path, headers, url.query, request.method)
    return _Botocore(send, request, route, body)


def _as_bytes(value: str | bytes | bytearray | None) -> bytes:
    return value.encode() if isinstance(value, str) else bytes(value or b"")


class _Failure:
    """A body that raises when botocore reads it, which it does past the point of retrying."""

    def __init__(self, error: Exception) -> None:
        self._error = error

    def stream(self) -> NoReturn:
        raise self._error from None


class _Botocore(BlockingOutgoing):
    """A request of a botocore endpoint, and the way to make and sign it again."""

    def __init__(self, send: Callable[[Any], Any], request: Any, route: Route, body: bytes) -> None:
        self._send, self._request, self.route, self.body = send, request, route, body
        self._create, self._fields, self._operation = request.lastword_made_by
        self.is_streamed = request.stream_output
        context = self._fields["context"]
        self.timeout = context.get("read_timeout") or context["client_config"].read_timeout

    def cause_of(self, error: Exception) -> Cause | None:
        if isinstance(error, _STALLED):
            return Cause.STALLED
        return Cause.CONNECTION_LOST if isinstance(error, _LOST) else None

    def timeout_error(self) -> Exception:
        error: Exception = exceptions.ReadTimeoutError(endpoint_url=self._request.url)
        return error

    async def send(self, step: Send, patience: float | None) -> Head:
        request = self._request if is_callers_own(step) else self._remade(step)
        request.stream_output = True  # Or botocore would read the body before we see the head.
        if hurried := self.is_shorter(patience):
            request.context = self._fields["context"] | {"read_timeout": patience}
        self.response = self._send(request)
        raw = self.response.raw
        if hurried and not raw.closed and getattr(raw, "connection", None):
            StreamingBody(raw, None).set_socket_timeout(self.timeout)  # It was for the head alone.
        raw.enforce_content_length = True
        self.chunks = filter(None, self._as_botocore_reads(raw))
        return self.response.status_code, self.response.headers

    def _remade(self, step: Send) -> Any:
        fields, target = self._fields, step.target
        method, url, headers, body = self.edited(step, fields["url"], ())
        if target.headers is not None:
            return AWSRequest(method, url, dict(headers), body).prepare()
        own = {k: v for k, v in fields["headers"].items() if k.lower() not in OF_THE_OLD_BODY}
        changes = {"method": method, "url": url, "headers": own, "body": body}
        return self._create(fields | changes, self._operation)

    def _as_botocore_reads(self, raw: Any) -> Iterator[bytes]:
        """A broken body fails with the error that it would without the guard."""
        try:
            yield from raw.stream()
        except urllib3.exceptions.HTTPError as error:
            if self._operation.has_event_stream_output:
                raise
            if isinstance(error, _STALLED):
                raise self.timeout_error() from error
            if self.is_streamed:
                raise exceptions.ResponseStreamingError(error=error) from error
            url = self._request.url
            raise exceptions.ConnectionClosedError(endpoint_url=url, error=error) from error

    def close_response(self) -> None:
        # urllib3 puts the connection back itself once it has read the body. A stand-in has none.
        if getattr(raw := self.response.raw, "connection", None):
            raw.close()
            raw.release_conn()
