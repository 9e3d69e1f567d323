"""An httpx transport over google-genai's aiohttp session, for callers who have configured one."""

from collections.abc import AsyncIterator
from typing import Any

import aiohttp

# aiohttp frames the request and decodes the response itself.
_OF_THE_WIRE = ("host", "content-length", "content-encoding", "accept-encoding", "connection")


class AiohttpTransport:
    api: Any
    """The SDK's `BaseApiClient`, which owns the sessions."""

    def __init__(self, lib: Any) -> None:
        self._lib = lib
        self._body_class = type("Body", (_Body, lib.AsyncByteStream), {})

    async def handle_async_request(self, request: Any) -> Any:
        session = await self.api._get_aiohttp_session()
        timeout = request.extensions.get("timeout", {}).get("read")
        response = await session.request(
            request.method,
            str(request.url),
            headers=_end_to_end(request.headers.multi_items()),
            data=await request.aread() or None,
            timeout=aiohttp.ClientTimeout(sock_connect=timeout, sock_read=timeout),
            **self.api._async_client_session_request_args,
        )
        return self._lib.Response(
            response.status,
            headers=_end_to_end(response.headers.items()),
            stream=self._body_class(response, self._lib),
        )

    async def aclose(self) -> None:
        """The SDK closes its sessions itself."""


def _end_to_end(headers: Any) -> list[tuple[str, str]]:
    return [(name, value) for name, value in headers if name.lower() not in _OF_THE_WIRE]


class _Body:
    def __init__(self, response: aiohttp.ClientResponse, lib: Any) -> None:
        self._response = response
        self._lib = lib

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for data in self._response.content.iter_any():
                yield data
        except TimeoutError as error:
            raise self._lib.ReadTimeout(str(error)) from error
        except aiohttp.ClientError as error:
            raise self._lib.ReadError(str(error)) from error

    async def aclose(self) -> None:
        self._response.close()
