"""A generation's request body, which is kept in memory because a repair needs it.

Work on a large one is done in steps, between which the other calls go on.
"""

import asyncio
import zlib
from io import BytesIO

from aiohttp import web

from lastword.gateway.admission import Share
from lastword.gateway.client import ClientSide
from lastword.gateway.config import SizeLimits
from lastword.gateway.failures import GatewayError

_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_STEP = 1 << 18
# What a decoded JSON value takes beyond its text.
_BYTES_FOR_A_VALUE = 32


def is_plain_json(request: web.BaseRequest, limits: SizeLimits) -> bool:
    """Whether its head promises a body that can be read with no risk of refusing it."""
    headers = request.headers
    is_json = "json" in headers.get("content-type", "") and "content-encoding" not in headers
    return is_json and 0 < (request.content_length or 0) <= limits.body


async def read_body(client: ClientSide, limits: SizeLimits, share: Share) -> bytes:
    content = client.request.content
    if content.is_eof() and content.total_bytes <= limits.body:
        share.take(content.total_bytes)
        return content.read_nowait()
    body, stated = BytesIO(), client.request.content_length or 0
    _check_size(stated, limits)
    share.take(0, stated)
    async for piece in client.upload():
        _check_size(body.tell() + len(piece), limits)
        share.take(len(piece), stated)
        body.write(piece)
    return body.getvalue()


async def readable(body: bytes, coding: str, limits: SizeLimits, share: Share) -> bytes:
    """The body's JSON. One that we cannot read is refused, or its answer would go unjudged."""
    coding = coding.strip().lower()
    if coding in ("gzip", "x-gzip", "deflate"):
        body = await _inflated(body, coding, limits, share)
    elif coding not in ("", "identity"):
        message = "a generation's request may be compressed with gzip or deflate only."
        raise GatewayError(415, "unreadable_body", message, accept_encoding="gzip, deflate")
    if not await has_few_values(body, limits, share):
        message = f"the request has more JSON values than limits.values ({limits.values:,})."
        raise GatewayError(413, "body_too_large", message)
    return body


async def _inflated(body: bytes, coding: str, limits: SizeLimits, share: Share) -> bytes:
    inflater, plain, used = zlib.decompressobj(_GZIP_OR_ZLIB), BytesIO(), 0
    while not inflater.eof:
        if not (packed := inflater.unconsumed_tail):
            packed, used = body[used : used + _STEP], used + _STEP
        try:
            piece = inflater.decompress(packed, _STEP)
        except zlib.error:
            break
        if not (packed or piece):
            break
        _check_size(plain.tell() + len(piece), limits)
        share.take(plain.write(piece))
        await asyncio.sleep(0)
    if not inflater.eof or inflater.unused_data or used < len(body):
        raise GatewayError(400, "unreadable_body", f"the request body is not one {coding} stream.")
    return plain.getvalue()


async def has_few_values(body: bytes, limits: SizeLimits, share: Share) -> bool:
    """Decoding cannot pause, and a few bytes of JSON for each value take fifty times that to hold.

    Each value but the outermost follows a comma or an opening bracket that is outside any string.
    """
    if len(body) <= limits.values:
        return True
    count, in_string, escaped = 0, False, False
    for at in range(0, len(body), _STEP):
        text = body[at + escaped : at + _STEP]
        if b"\\" in text:
            text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
        parts, escaped = text.split(b'"'), text.endswith(b"\\")
        outside = b"".join(parts[in_string::2])
        in_string ^= len(parts) % 2 == 0
        count += (found := sum(map(outside.count, b",[{")))
        if count > limits.values:
            return False
        share.take(found * _BYTES_FOR_A_VALUE)
        await asyncio.sleep(0)
    return True


def _check_size(size: int, limits: SizeLimits) -> None:
    if size > limits.body:
        message = f"the request body is larger than limits.body ({limits.body:,} bytes)."
        raise GatewayError(413, "body_too_large", message)
