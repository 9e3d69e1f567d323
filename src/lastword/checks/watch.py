"""Passes a stream's chunks on, and raises at its end unless the answer was whole."""

from collections.abc import AsyncIterable, AsyncIterator, Collection, Iterable, Iterator, Mapping
from typing import Any, TypeVar, overload

from lastword.checks.inputs import Examination
from lastword.checks.sdk_errors import error_under
from lastword.checks.whole import first_fault
from lastword.dialects.problems import own_problem, problem_in
from lastword.dialects.reader import LOST_TEXT
from lastword.ending import Cause, Ending, Finish
from lastword.errors import LastwordError, UnrecognizedResponse
from lastword.jsontext import dig, loads, parses
from lastword.policy import acceptable

Chunk = TypeVar("Chunk")

# By class name, since no SDK is imported.
_TIMEOUTS = {"TimeoutException", "APITimeoutError", "TimeoutError", "ReadTimeoutError"}
_BROKEN = {"TransportError", "APIConnectionError", "ConnectionError", "ProtocolError"}
_BROKEN |= {"ClientPayloadError", "ResponseStreamingError", "UnknownApiResponseError"}
_REPORTED = {"APIError", "EventStreamError", "ResponseError"}


@overload
def watch(
    stream: AsyncIterable[Chunk],
    request: object = None,
    *,
    accept: Collection[str] = (),
    dialect: str | None = None,
    status: int | None = None,
    reasons: Mapping[str, str] | None = None,
) -> AsyncIterator[Chunk]: ...


@overload
def watch(
    stream: Iterable[Chunk],
    request: object = None,
    *,
    accept: Collection[str] = (),
    dialect: str | None = None,
    status: int | None = None,
    reasons: Mapping[str, str] | None = None,
) -> Iterator[Chunk]: ...


def watch(
    stream: Any,
    request: object = None,
    *,
    accept: Collection[str] = (),
    dialect: str | None = None,
    status: int | None = None,
    reasons: Mapping[str, str] | None = None,
) -> Iterator[Any] | AsyncIterator[Any]:
    """Yields the stream's chunks, sync or async. Leaving the loop early raises nothing."""
    if request is None:
        request = _request_of(stream)
    watcher = _Watcher(Examination(request, dialect, status, reasons), acceptable(accept), dialect)
    if isinstance(stream, Mapping) and "ResponseMetadata" in stream:
        stream = stream.get("stream") or stream["body"]
    if isinstance(stream, AsyncIterable):
        return watcher.follow_async(stream)
    if not isinstance(stream, Iterable) or hasattr(stream, "model_dump"):
        raise UnrecognizedResponse(f"A {type(stream).__name__} is no stream. Use unwrap().")
    return watcher.follow(stream)


def _request_of(stream: Any) -> bytes | None:
    """The openai and anthropic streams know what was sent."""
    try:
        body: bytes = stream.response.request.content
    except (AttributeError, RuntimeError):
        return None
    return body if body.startswith(b"{") else None


class _Watcher:
    def __init__(self, seen: Examination, accepted: Collection[str], dialect: str | None) -> None:
        self.seen = seen
        self.accepted = accepted
        self.dialect = dialect

    def follow(self, stream: Iterable[Chunk]) -> Iterator[Chunk]:
        try:
            for chunk in stream:
                self.seen.add(chunk)
                yield chunk
        except Exception as error:
            self.judge(error)
        else:
            self.judge(None)
        finally:
            if close := getattr(stream, "close", None):
                close()

    async def follow_async(self, stream: AsyncIterable[Chunk]) -> AsyncIterator[Chunk]:
        try:
            async for chunk in stream:
                self.seen.add(chunk)
                yield chunk
        except Exception as error:
            self.judge(error)
        else:
            self.judge(None)
        finally:
            if close := getattr(stream, "aclose", None) or getattr(stream, "close", None):
                closing = close()
                if hasattr(closing, "__await__"):
                    await closing

    def judge(self, error: Exception | None) -> None:
        """Raises unless the answer is whole. An error that is no ending is raised as it is."""
        kinds = {kind.__name__ for kind in type(error).__mro__}
        broke = kinds & (_TIMEOUTS | _BROKEN)
        if "ResponseValidationError" in kinds and '"error"' in str(getattr(error, "body", "")):
            kinds |= _REPORTED  # Mistral's SDK knows no error event.
        if error and (isinstance(error, LastwordError) or not (broke or kinds & _REPORTED)):
            raise error
        if self.seen.is_empty and error:
            raise error
        how = Cause.STALLED if kinds & _TIMEOUTS else Cause.CONNECTION_LOST
        ending = self._ending(None, how) if broke else self._ending(error, None)
        if (fault := first_fault(ending, self.accepted)) is not None:
            raise error_under(fault, (type(error).__module__.partition(".")[0],)) from error

    def _ending(self, reported: Exception | None, broke: Cause | None) -> Ending:
        if self.seen.is_empty:
            advice = "The stream ended before its first chunk. Send the request again."
            return Ending(
                Finish.INTERRUPTED, Cause.CONNECTION_LOST, None, self.dialect or "", advice
            )
        reader = self.seen.finish_chunks()
        if reader.deltas_fell_short:
            reader.fail(own_problem(LOST_TEXT, transient=False))
        if reported:
            reader.fail(problem_in(_error_body(reported)))
        return self.seen.ending(reader, broke=broke)


def _error_body(error: Exception) -> Any:
    if isinstance(boto := dig(getattr(error, "response", None), "Error"), dict):
        return {"type": boto.get("Code"), "message": boto.get("Message")}
    body = getattr(error, "body", None) or getattr(error, "details", None) or str(error)
    return loads(body) if isinstance(body, str) and parses(body) else body
