"""A generation's request body, which is kept in memory because a repair needs it."""

import zlib

from lastword.gateway.failures import GatewayError
from lastword.gateway.relay import Relay

_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


async def read_body(relay: Relay, limit: int) -> bytes:
    request = relay.request
    if (request.content_length or 0) > limit:
        raise _too_large(limit)
    if request.content.is_eof() and request.content.total_bytes <= limit:
        return request.content.read_nowait()
    pieces, size = [], 0
    async for piece in relay.upload():
        pieces.append(piece)
        if (size := size + len(piece)) > limit:
            raise _too_large(limit)
    return b"".join(pieces)


def readable(body: bytes, coding: str, limit: int) -> bytes:
    """The body's JSON. One that we cannot read is refused, or its answer would go unjudged."""
    coding = coding.strip().lower()
    if coding in ("gzip", "x-gzip", "deflate"):
        body = _inflated(body, coding, limit)
    elif coding not in ("", "identity"):
        message = "a generation's request may be compressed with gzip or deflate only."
        raise GatewayError(415, "unreadable_body", message, accept_encoding="gzip, deflate")
    return body


def _inflated(body: bytes, coding: str, limit: int) -> bytes:
    inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
    try:
        plain = inflater.decompress(body, limit + 1)
    except zlib.error:
        plain = b""
    if len(plain) > limit:
        raise _too_large(limit)
    if not inflater.eof or inflater.unused_data:
        raise GatewayError(400, "unreadable_body", f"the request body is not one {coding} stream.")
    return plain


def _too_large(limit: int) -> GatewayError:
    message = f"the request body is larger than limits.body ({limit:,} bytes)."
    return GatewayError(413, "body_too_large", message)
