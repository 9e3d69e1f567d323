"""A generation's request body, which is kept in memory because a repair needs it.

Work on a large one is done in steps, between which the other calls go on.
"""

import asyncio
import zlib
from io import BytesIO

from lastword.gateway.admission import STEP, Share, has_few_values
from lastword.gateway.client import ClientSide
from lastword.gateway.config import SizeLimits
from lastword.gateway.failures import GatewayError

_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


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
            packed, used = body[used : used + STEP], used + STEP
        try:
            piece = inflater.decompress(packed, STEP)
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


def _check_size(size: int, limits: SizeLimits) -> None:
    if size > limits.body:
        message = f"the request body is larger than limits.body ({limits.body:,} bytes)."
        raise GatewayError(413, "body_too_large", message)
