"""The guard under requests. It stands in for `Session.send`, above hooks and adapters."""

import copy
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import unquote, urlsplit

import requests
import urllib3
from requests.structures import CaseInsensitiveDict

from lastword.dialects import may_be_generation, may_generate
from lastword.dialects.request import Route
from lastword.drivers.blocking import BlockingOutgoing, Body, finish
from lastword.drivers.intercept import FindGuard, intercept, is_callers_own
from lastword.drivers.loop import Head
from lastword.ending import Cause
from lastword.repair.steps import Send

_errors = requests.exceptions
_LOST = (_errors.ConnectionError, _errors.ChunkedEncodingError, _errors.ContentDecodingError)
_READ_SIZE = 65536


def send_guarded(
    find_guard: FindGuard, send: Any, session: Any, request: Any, **options: Any
) -> Any:
    """Stands in for `send(session, request)`."""
    outgoing = _outgoing(send, session, request, options)
    if not (outgoing and (drive := intercept(outgoing, find_guard))):
        return send(session, request, **options)
    finish(drive.open())
    head = next(each for each in outgoing.responses if each.headers is drive.headers)
    response = requests.Response()
    for name in ("url", "reason", "encoding", "history", "cookies", "elapsed", "connection"):
        setattr(response, name, getattr(head, name, None))
    response.status_code = drive.status or head.status_code
    response.request = head.request if head is outgoing.responses[0] else request
    response.raw, response.headers = Body(drive), head.headers.copy()
    # Tracers read these from what they take for urllib3's response.
    vars(response.raw).update(
        status=response.status_code,
        reason=response.reason,
        version=getattr(head.raw, "version", None),
        headers=response.headers,
    )
    for name in drive.outdated_headers(head.headers):
        response.headers.pop(name, None)
    if not options.get("stream", session.stream):
        response.content  # noqa: B018 - reads it, as requests does.
    return response


def _outgoing(send: Any, session: Any, request: Any, options: Any) -> "_Requests | None":
    if not isinstance(request, requests.PreparedRequest):
        return None
    method, sent = request.method or "", request.body
    # Much quicker than `urlsplit`, and this is all that other traffic pays for.
    path = unquote("/" + (request.url or "").partition("?")[0].split("/", 3)[-1])
    if not isinstance(sent, str | bytes | None) and method == "POST" and may_generate(path):
        request.body = sent = b"".join(map(_as_bytes, sent))
        request.headers.pop("transfer-encoding", None)
        request.prepare_content_length(sent)
    body = _as_bytes(sent) if isinstance(sent, str | bytes) else b""
    if not may_be_generation(method, path, body):
        return None
    return _Requests(send, session, request, body, options)


def _as_bytes(piece: str | bytes) -> bytes:
    return piece.encode(errors="replace") if isinstance(piece, str) else piece


def _as_text(value: str | bytes) -> str:
    return value if isinstance(value, str) else value.decode("latin-1")


class _Requests(BlockingOutgoing):
    """A request of a `requests` session."""

    def __init__(self, send: Any, session: Any, request: Any, body: bytes, options: Any) -> None:
        self._send, self._session, self._request, self.body = send, session, request, body
        self._options = options | {"stream": True}
        self.responses: list[Any] = []
        url = urlsplit(request.url)
        origin = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
        headers = CaseInsensitiveDict({k: _as_text(v) for k, v in request.headers.items()})
        self.route = Route(origin, unquote(url.path), headers, url.query, request.method)
        timeout = options.get("timeout")
        timeout = timeout[1] if isinstance(timeout, tuple) else timeout
        self.timeout = timeout if isinstance(timeout, int | float) else None

    def cause_of(self, error: Exception) -> Cause | None:
        # requests reports a timeout in mid-body as a ConnectionError around urllib3's.
        inner = error.args[0] if isinstance(error, _LOST) and error.args else None
        if isinstance(error, _errors.Timeout) or type(inner) is urllib3.exceptions.ReadTimeoutError:
            return Cause.STALLED
        return Cause.CONNECTION_LOST if isinstance(error, _LOST) else None

    def timeout_error(self) -> Exception:
        late = urllib3.exceptions.ReadTimeoutError(None, "", "Read timed out.")  # type: ignore[arg-type]
        return _errors.ConnectionError(late, request=self._request)

    async def send(self, step: Send, patience: float | None) -> Head:
        session, request, options = self._session, self._request, self._options
        if self.readable_codings() or not is_callers_own(step):
            request = request.copy()
            edited = self.edited(step, request.url, self.route.headers.items())
            request.method, request.url, headers, request.body = edited
            request.headers = CaseInsensitiveDict(headers)
            request.headers.update(self.readable_codings())
            request.prepare_content_length(request.body)
        if step.target.headers is not None:
            request.hooks, options = {}, options | {"allow_redirects": False}
            session = _without_credentials(session, request.url)
        if hurried := self.is_shorter(patience):
            options = options | {"timeout": patience}
        self.response = response = self._send(session, request, **options)
        self.responses.append(response)
        if hurried:  # That was for the head alone.
            with suppress(AttributeError):
                response.raw.connection.sock.settimeout(self.timeout)
        if isinstance(response.raw, urllib3.HTTPResponse) and hasattr(response.raw, "read1"):
            response.raw = _AsItArrives(response.raw)
        self.chunks = filter(None, response.iter_content(_READ_SIZE))
        return response.status_code, response.headers

    def close_response(self) -> None:
        self.response.close()


def _without_credentials(session: Any, url: str) -> Any:
    """An adapter of the caller's own could add them, so another party's host gets a plain one."""
    if type(session.get_adapter(url)) is requests.adapters.HTTPAdapter:
        return session
    plain = copy.copy(session)
    plain.adapters = requests.Session().adapters
    return plain


class _AsItArrives:
    """urllib3's response, whose own `stream` waits for a full read unless the body is chunked."""

    def __init__(self, raw: Any) -> None:
        self._raw = raw

    def stream(self, most: int, decode_content: bool) -> Iterator[bytes]:
        return iter(partial(self._raw.read1, most, decode_content), b"")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._raw, name)
