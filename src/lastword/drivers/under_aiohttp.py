"""The guard under aiohttp. It stands in for a session's `request`.

aiohttp has no public way to make a response, or a body that is fetched as it is read. The private
names that this takes are all in `_response` and `_Content`, and a test holds aiohttp to them.
"""

import asyncio
import json
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, cast

import aiohttp
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

from lastword.dialects import may_be_generation, may_generate
from lastword.dialects.guessing import PROMPT_NAMES
from lastword.dialects.request import Route
from lastword.drivers.awaiting import AwaitingOutgoing
from lastword.drivers.blocking import finish
from lastword.drivers.intercept import FindGuard, GuardedCall, intercept, is_callers_own
from lastword.drivers.loop import Head
from lastword.ending import Cause
from lastword.repair.steps import Send

_OF_THE_OLD_REQUEST = ("json", "params", "compress", "chunked", "upload_tracker")
_FOR_ANY_HOST = ("timeout", "ssl", "proxy", "proxy_auth", "read_bufsize")
_LONGEST_LINE = 2**26

if not hasattr(aiohttp.StreamReader, "_wait"):
    raise AttributeError("aiohttp's StreamReader is of a version that lastword does not know.")


async def request_guarded(
    find_guard: FindGuard, send: Any, session: Any, method: str, url: Any, **options: Any
) -> Any:
    """Stands in for `await send(session, method, url)`."""
    outgoing = await _outgoing(send, session, method.upper(), url, options)
    if not (outgoing and (drive := intercept(outgoing, find_guard))):
        return await send(session, method, url, **options)
    await drive.open()
    head = next(each for each in outgoing.responses if each.headers is drive.headers)
    return _response(head, drive)


async def _outgoing(
    send: Any, session: Any, method: str, url: Any, options: dict[str, Any]
) -> "_Aiohttp | None":
    try:
        place = URL(url)
        # A session's base URL has no public name, and decides whose key and limits these are.
        place = session._base_url.join(place) if session._base_url and not place.absolute else place
    except (TypeError, ValueError):
        return None  # aiohttp has its own error for it.
    path, data, fields = place.path, options.get("data"), options.get("json")
    if isinstance(fields, dict):
        if fields.keys().isdisjoint(PROMPT_NAMES) and not may_generate(path):
            return None
        data = _serialized(session, fields)
    elif method == "POST" and not isinstance(data, str | bytes | None) and may_generate(path):
        data = await _read_in(options)
    body = data.encode() if isinstance(data, str) else data if isinstance(data, bytes) else b""
    if not may_be_generation(method, path, body):
        return None
    return _Aiohttp(send, session, method, url, place, body, options)


def _serialized(session: Any, fields: dict[str, Any]) -> str:
    try:
        text: str = session.json_serialize(fields)
    except TypeError:  # The session has another serializer, which knows more types.
        return json.dumps(fields, default=str)
    return text


async def _read_in(options: dict[str, Any]) -> bytes | None:
    """A body that is a file or an iterator, which is then sent from memory."""
    try:
        payload = aiohttp.payload.get_payload(options["data"])
    except aiohttp.payload.LookupError:
        return None
    if isinstance(payload, aiohttp.MultipartWriter):
        return None
    pieces: list[bytes] = []

    async def write(piece: bytes) -> None:
        pieces.append(piece)

    await payload.write(cast(Any, SimpleNamespace(write=write)))
    body = b"".join(pieces)
    options["data"] = aiohttp.BytesPayload(body, content_type=payload.content_type)
    return body


class _Aiohttp(AwaitingOutgoing):
    """A request of an aiohttp session."""

    def __init__(
        self, send: Any, session: Any, method: str, url: Any, place: URL, body: bytes, options: Any
    ) -> None:
        self._send, self._session, self._url, self._options = send, session, url, options
        self._place = place.update_query(params) if (params := options.get("params")) else place
        self.responses: list[Any] = []
        headers = CIMultiDict(session.headers)
        headers.update(options.get("headers") or {})
        if "json" in options:
            headers.setdefault("Content-Type", "application/json")
        origin = f"{place.scheme}://{place.raw_authority.rpartition('@')[2]}"
        self.route, self.body = (
            Route(origin, place.path, headers, self._place.raw_query_string, method),
            body,
        )
        timeout = options.get("timeout", session.timeout)
        if isinstance(timeout, aiohttp.ClientTimeout):
            timeout = timeout.sock_read or timeout.total
        self.timeout = timeout if isinstance(timeout, int | float) else None

    def cause_of(self, error: Exception) -> Cause | None:
        if isinstance(error, TimeoutError):
            return Cause.STALLED
        lost = isinstance(error, aiohttp.ClientConnectionError | aiohttp.ClientPayloadError)
        return Cause.CONNECTION_LOST if lost else None

    def timeout_error(self) -> Exception:
        return aiohttp.SocketTimeoutError("No bytes came in time.")

    async def send(self, step: Send, patience: float | None) -> Head:
        self.response = response = await self.within(patience, self._request(step))
        self.responses.append(response)
        self._content = response.content
        return response.status, response.headers

    async def _request(self, step: Send) -> Any:
        session, options = self._session, self._options | {"auto_decompress": True}
        codings = self.readable_codings()
        if is_callers_own(step) and not codings:
            return await self._send(session, self.route.method, self._url, **options)
        method, url, headers, body = self.edited(step, str(self._place), self.route.headers.items())
        place = URL(url, encoded=True)
        made: dict[str, Any] = {"headers": CIMultiDict(headers), "data": body or None}
        made["headers"].update(codings)
        if step.target.headers is None:
            kept = {name: options[name] for name in options.keys() - _OF_THE_OLD_REQUEST}
            if self.responses:
                kept["raise_for_status"] = False  # The status of a repair is for the call to read.
            return await self._send(session, method, place, **kept | made)
        kept = {name: options[name] for name in _FOR_ANY_HOST if name in options}
        async with aiohttp.ClientSession(  # With none of the caller's headers, auth or cookies.
            connector=session.connector,
            connector_owner=False,
            timeout=session.timeout,
            trust_env=session.trust_env,
        ) as stranger:
            return await stranger.request(method, place, allow_redirects=False, **kept, **made)

    async def next_chunk(self) -> bytes:
        content = self._content
        try:
            data: bytes = await content.readany()
        except RuntimeError:  # aiohttp's word for a connection that is gone.
            raise aiohttp.ClientPayloadError("The connection was closed.") from None
        except aiohttp.ClientError as error:
            # aiohttp raises in place of what arrived before the fault, which may end the answer.
            content.set_exception(None)
            data = content.read_nowait()
            content.set_exception(error)
            if not data:
                raise
        return data

    async def close(self) -> None:
        if self.response is not None:
            self.response.release() if self._content.is_eof() else self.response.close()


def _response(head: Any, drive: GuardedCall) -> Any:
    """A copy of the upstream's response that holds no connection, with the drive as its body."""
    headers = CIMultiDict(head.headers)
    for name in drive.outdated_headers(headers):
        headers.popall(name, None)
    # A recorder's stand-in would read its own copy of the body.
    kind = type(head) if type(head).read is aiohttp.ClientResponse.read else aiohttp.ClientResponse
    response: Any = object.__new__(kind)
    state: Mapping[str, Any] = {
        "_connection": None,
        "_closed": not drive.call.streaming,
        "_released": False,
        "_body": None,
        "_cache": {},
        "_traces": vars(head).get("_traces") or [],
        "_headers": CIMultiDictProxy(headers),
        "_raw_headers": tuple(raw for raw in head.raw_headers or () if raw[0].decode() in headers),
    }
    vars(response).update(vars(head), status=drive.status, content=_Content(drive), **state)
    return response


def _nothing(**_: object) -> None:
    pass


_NO_CONNECTION: Any = SimpleNamespace(
    pause_reading=_nothing, resume_reading=_nothing, _reading_paused=False
)


class _Content(aiohttp.StreamReader):
    """The caller's end of a drive. Where aiohttp would wait for more bytes, it fetches them."""

    def __init__(self, drive: GuardedCall) -> None:
        super().__init__(_NO_CONNECTION, _LONGEST_LINE, loop=asyncio.get_running_loop())
        self._drive = drive

    async def _wait(self, func_name: str) -> None:
        try:
            data = await self._drive.read(resumable=True)
        except BaseException as error:
            if self._drive.is_over:  # A later read must not take the silence for the end.
                closed = aiohttp.ClientConnectionError("Connection closed")
                super().set_exception(error if isinstance(error, Exception) else closed)
            raise
        if closed_meanwhile := self.exception():
            raise closed_meanwhile
        self.feed_data(data) if data else self.feed_eof()

    def set_exception(self, *error: Any) -> None:
        """How the response tells its body that the caller has released or closed it."""
        super().set_exception(*error)
        finish(self._drive.close())

    def __del__(self) -> None:
        self._drive.leave()
