"""A cheap upstream for OpenAI's chat and Anthropic's messages.

The prompt begins with `@mode chunks gap_ms`.
"""

import asyncio
import json
import random
import re
import socket
import struct

from benchmarks import streams
from lastword.repair.seams.continuation import PROBE_QUESTION

# No word comes twice: LiteLLM ends a stream that repeats itself. A round count looks like a cap.
WORDS = [f" fox{number}" for number in range(1001)]


def _framed(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def _whole(body):
    head = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"
    return head % len(body) + body


def _events(words, stream=streams.openai_stream, opening_events=1):
    """The opening, a chunk for each word, and the ending."""
    events = stream(words)
    opening, rest = b"".join(events[:opening_events]), events[opening_events:]
    head = (
        b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
    )
    ending = _framed(b"".join(rest[len(words) :])) + b"0\r\n\r\n"
    return head + _framed(opening), [_framed(event) for event in rest[: len(words)]], ending


_OPENING, _CHUNKS, _ENDING = _events(WORDS)
_ANSWER = _whole(*streams.openai_body(streams.tokens(200)))
_MESSAGE_EVENTS = _events(WORDS, streams.anthropic_stream, 2)
_MESSAGE = _whole(*streams.anthropic_body(streams.tokens(200)))
_PROBE_ANSWER = _OPENING + b"".join(_events([" 5,", " 6"])[1]) + _ENDING


class Upstream:
    """Modes: `json` answers at once and `pending` never; `stream` sends its chunks and ends;
    `stall` sends them and hangs; `hold` sends them faster once `released` is set; `cut` does too,
    but resets half way. Prefill is honoured."""

    def __init__(self):
        self.open = set()
        self.released = asyncio.Event()

    async def start(self):
        loop = asyncio.get_running_loop()
        server = await loop.create_server(lambda: _Connection(self), "127.0.0.1", 0, backlog=4096)
        self.port = server.sockets[0].getsockname()[1]

    def held(self):
        """Other calls may be open too: some gateways send again one whose client has left."""
        return sum(connection.mode in ("hold", "cut") for connection in self.open)

    def hang_up(self):
        for connection in list(self.open):
            connection.transport.abort()


class _Connection(asyncio.Protocol):
    def __init__(self, upstream):
        self.upstream = upstream
        self.received, self.length, self.task = bytearray(), None, None
        self.closed = asyncio.get_running_loop().create_future()

    def connection_made(self, transport):
        self.transport = transport

    def connection_lost(self, error):
        self.upstream.open.discard(self)
        self.closed.set_result(None)
        if self.task:
            self.task.cancel()

    def data_received(self, data):
        self.received += data
        if self.length is None and (end := self.received.find(b"\r\n\r\n")) >= 0:
            stated = re.search(rb"(?i)content-length: *(\d+)", self.received[:end])
            self.length = int(stated[1]) if stated else 0
            self.is_messages = self.received.startswith(b"POST /v1/messages")
            del self.received[: end + 4]
        if self.length is not None and len(self.received) >= self.length:
            body, self.received, self.length = self.received, bytearray(), None
            self._answer(body)

    def _answer(self, body):
        order = re.search(rb"@(\w+) (\d+) (\d+)", body[:500])
        if not order or order[1] == b"json":
            is_probe = PROBE_QUESTION.encode() in body[:500]
            answer = _MESSAGE if self.is_messages else _ANSWER
            return self.transport.write(_PROBE_ANSWER if is_probe else answer)
        mode, count, gap = order[1].decode(), int(order[2]), int(order[3]) / 1000
        if (last := json.loads(body)["messages"][-1])["role"] == "assistant":
            rest = "".join(WORDS[:count]).removeprefix(last["content"])
            chunks = _events(re.findall(r" ?\S+", rest))[1]
            return self.transport.write(_OPENING + b"".join(chunks) + _ENDING)
        self.mode = mode
        self.upstream.open.add(self)
        if mode != "pending":
            self.task = asyncio.create_task(self._play(mode, count, gap))

    async def _play(self, mode, count, gap):
        write, released = self.transport.write, self.upstream.released
        opening, chunks, ending = (
            _MESSAGE_EVENTS if self.is_messages else (_OPENING, _CHUNKS, _ENDING)
        )
        write(opening)
        await asyncio.sleep(random.random() * gap)
        for chunk in chunks[: count // 2 if mode == "cut" else count]:
            write(chunk)
            hurried = mode in ("hold", "cut") and released.is_set()
            await asyncio.sleep(0 if hurried else gap)
        if mode == "cut":
            linger = struct.pack("ii", 1, 0)
            self.transport.get_extra_info("socket").setsockopt(
                socket.SOL_SOCKET, socket.SO_LINGER, linger
            )
            self.transport.abort()
        elif mode != "stall":
            self.upstream.open.discard(self)
            write(ending)
