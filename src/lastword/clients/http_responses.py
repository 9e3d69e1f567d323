"""The httpx response that the caller of a guarded client gets."""

import time
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterator
from contextlib import suppress
from datetime import timedelta
from functools import cache
from typing import Any, NoReturn

from lastword.clients.exchange import Exchange
from lastword.clients.http_shortcuts import give_decoded, with_shortcuts
from lastword.clients.pump import AsyncUpstream, Upstream
from lastword.errors import IncompleteResponse
from lastword.repair.steps import OF_THE_OLD_BODY


def response_for(exchange: Exchange, upstream: Any, chunks: Any) -> Any:
    head = upstream.response
    if not exchange.call.streaming:
        return _buffered_response(exchange, head)
    kept = {"headers": head.headers, "extensions": head.extensions, "history": head.history}
    return streamed_response(
        upstream.lib, exchange, upstream, chunks, head.status_code, request=upstream.request, **kept
    )


def _buffered_response(exchange: Exchange, response: Any) -> Any:
    """The upstream's own response, holding the final body as if `read()` had put it there."""
    done = exchange.done
    assert done
    if done.unread:
        return response
    response._content, response.is_stream_consumed = done.out, True
    if done.decoded:
        give_decoded(response, done.decoded)
    elif not done.untouched:
        for name in OF_THE_OLD_BODY:
            response.headers.pop(name, None)
    if done.outcome == "marked" and not response.is_success:
        response.status_code = 200  # The head is that of a failed repair.
        response.headers["content-type"] = "application/json"
        response.extensions.pop("reason_phrase", None)
    return response


def failed_response(lib: Any, request: Any, error: IncompleteResponse) -> Any:
    """Raises the error, or leaves that to the response, under an SDK that would retry it.

    While they used httpx, openai and anthropic wrapped and retried whatever `send` raised.
    """
    if lib.__name__ != "httpx" or "x-stainless-lang" not in request.headers:
        raise error

    def is_success(response: Any) -> NoReturn:
        raise error

    # Every version asks this, itself or through `raise_for_status`, and outside its retries.
    failed = type("Response", (lib.Response,), {"is_success": property(is_success)})
    return failed(422, json={"error": {"message": str(error)}}, request=request)


def streamed_response(
    lib: Any, exchange: Exchange, upstream: Any, chunks: Any, status: int, **head: Any
) -> Any:
    """`head` has the keywords of `lib.Response`."""
    body = _stream_class(lib, hasattr(chunks, "aclose"))(exchange, upstream, chunks)
    response = with_shortcuts(lib.Response)(status, stream=body, **head)
    for name in ("content-length", "content-encoding"):
        if name in response.headers:
            del response.headers[name]
    # An SDK may read this once the stream is closed, and httpx raises if it was never set.
    response.elapsed = timedelta(seconds=time.monotonic() - exchange.call.attempts[0].sent_at)
    return response


@cache
def _stream_class(lib: Any, is_async: bool) -> Any:
    """httpx checks that a response's stream is of its own library's class."""
    bases = (_AsyncBody, lib.AsyncByteStream) if is_async else (GuardedBody, lib.SyncByteStream)
    return type("GuardedStream", bases, {})


class GuardedBody:
    def __init__(
        self, exchange: Exchange, upstream: Upstream, chunks: Generator[bytes, None, None]
    ) -> None:
        self.exchange, self.upstream, self.chunks = exchange, upstream, chunks

    def __iter__(self) -> Iterator[bytes]:
        return self.chunks

    def close(self) -> None:
        self.exchange.leave()
        if getattr(self.chunks, "gi_running", False):  # Closed from another thread.
            self.upstream.interrupt()
        else:
            with suppress(ValueError):
                self.chunks.close()


class _AsyncBody:
    def __init__(
        self, exchange: Exchange, upstream: AsyncUpstream, chunks: AsyncGenerator[bytes, None]
    ) -> None:
        self.exchange, self.upstream, self.chunks = exchange, upstream, chunks

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self.chunks

    async def aclose(self) -> None:
        self.exchange.leave()
        if getattr(self.chunks, "ag_running", False):  # Closed from another task.
            await self.upstream.close()
        else:
            await self.chunks.aclose()
