"""Subclasses of httpx's `Response` that do not repeat what the guard has done.

It has decompressed a stream and decoded a body, and doing either again costs about as much as the
rest of its work.
"""

from collections.abc import AsyncGenerator, Iterator
from functools import cache
from typing import Any

from lastword.jsontext import Json


def give_decoded(response: Any, decoded: Json) -> None:
    """Has the next `response.json()` return this, which must be nobody else's."""
    response._decoded = response._content, decoded
    response.__class__ = with_shortcuts(response.__class__)


@cache
def with_shortcuts(plain: Any) -> Any:
    """A response of this class must not have a compressed stream."""
    if hasattr(plain, "_decoded"):
        return plain  # A mock transport may give the same response again.

    class Response(plain):  # type: ignore[misc]
        is_stream_consumed: bool
        _decoded: tuple[bytes, Json] | None = None

        def json(self, **options: Any) -> Any:
            decoded, self._decoded = self._decoded, None
            # Middleware may have replaced the content.
            if decoded and decoded[0] is self._content and not options:
                return decoded[1]
            return super().json(**options)

        def iter_bytes(self, chunk_size: int | None = None) -> Iterator[bytes]:
            if chunk_size or self.is_stream_consumed or self.is_closed:
                yield from super().iter_bytes(chunk_size)
                return
            self.is_stream_consumed = True
            try:
                for data in self.stream:
                    self._num_bytes_downloaded += len(data)
                    yield data
            finally:
                self.close()

        async def aiter_bytes(self, chunk_size: int | None = None) -> AsyncGenerator[bytes, None]:
            if chunk_size or self.is_stream_consumed or self.is_closed:
                async for data in super().aiter_bytes(chunk_size):
                    yield data
                return
            self.is_stream_consumed = True
            try:
                async for data in self.stream:
                    self._num_bytes_downloaded += len(data)
                    yield data
            finally:
                await self.aclose()

        def __reduce__(self) -> tuple[Any, ...]:
            return object.__new__, (plain,), self.__getstate__()

    return Response
