"""Bytes to events and back, for each way that providers frame a stream."""

from lastword.framing.aws import AwsEventStream
from lastword.framing.base import DONE, Event, Frame, Framer
from lastword.framing.json_values import JsonArray, JsonBody, JsonLines
from lastword.framing.sse import ServerSentEvents

__all__ = [
    "BOM",
    "DONE",
    "AwsEventStream",
    "Event",
    "Frame",
    "Framer",
    "JsonArray",
    "JsonBody",
    "JsonLines",
    "ServerSentEvents",
    "framer_for",
]

BOM = b"\xef\xbb\xbf"


def framer_for(head: bytes, max_event: int, *, ended: bool = False) -> Framer | None:
    """The framer for a body that begins with `head`, or None until there is enough to tell.

    The bytes decide, since servers omit and misstate the content type.
    """
    start = head.removeprefix(BOM).lstrip()[:2]
    if not ended and (len(start) < 2 or BOM.startswith(head)):
        return None
    if start[:1] == b"{":
        indented = start[1:] in (b"\r", b"\n")
        return JsonBody(max_event) if indented else JsonLines(max_event)
    if start[:1] == b"[":
        return JsonArray(max_event)
    # An AWS frame opens with its length, whose top byte is small.
    return AwsEventStream(max_event) if b"" < head[:1] < b"\x08" else ServerSentEvents(max_event)
