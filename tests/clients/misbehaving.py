"""An upstream that breaks its answers on cue. It shares no code with lastword or its fake."""

import json
import socket
import socketserver
import struct
import threading
import zlib
from contextlib import suppress
from typing import NamedTuple

TRUTH = (
    "Maps of the northern coast were drawn in 1820. Each sheet shows depths in fathoms, and marks "
    "every rock that dries at low water. The surveyors worked from two open boats, in all weathers."
)
CHATTER = "I am sorry, but I cannot see where we were. Would you like me to go on?"
CUT_BY_400 = "Could not finish the message because max_tokens or model output limit was reached."


class Cue(NamedTuple):
    """What to do with one request. `share` is how much of the answer comes before the fault."""

    fault: str = "none"
    share: float = 1.0


def pieces(text):
    return [text[at : at + 9] for at in range(0, len(text), 9)]


def sse(*events, named=False):
    return [
        (f"event: {event['type']}\n" * named if named else "") + f"data: {json.dumps(event)}\n\n"
        for event in events
    ]


def chat(text, reason, stream):
    reason = {"filter": "content_filter"}.get(reason, reason)
    head = {"id": "c", "created": 1, "model": "m"}
    usage = {"prompt_tokens": 9, "completion_tokens": len(text) // 4, "total_tokens": 99}
    if not stream:
        choice = {"index": 0, "message": {"role": "assistant", "content": text}}
        choices = [choice | {"finish_reason": reason}]
        return head | {"object": "chat.completion", "choices": choices, "usage": usage}

    def chunk(delta, finish=None):
        choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
        return head | {"object": "chat.completion.chunk", "choices": choices}

    events = sse(*(chunk({"role": "assistant", "content": piece}) for piece in pieces(text)))
    if reason == "error":
        return events + sse({"error": {"message": "Busy.", "type": "server_error"}})
    return [*events, *sse(chunk({"content": ""}, reason)), "data: [DONE]\n\n"]


def messages(text, reason, stream):
    reason = {"stop": "end_turn", "length": "max_tokens", "filter": "refusal"}.get(reason, reason)
    usage = {"input_tokens": 9, "output_tokens": len(text) // 4}
    message = {"id": "m", "type": "message", "role": "assistant", "model": "m", "usage": usage}
    if not stream:
        return message | {"content": [{"type": "text", "text": text}], "stop_reason": reason}
    deltas = [{"type": "text_delta", "text": piece} for piece in pieces(text)]
    events = [
        {"type": "message_start", "message": message | {"content": [], "stop_reason": None}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
    ]
    ending = [
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
        {"type": "message_stop"},
    ]
    error = [{"type": "error", "error": {"type": "overloaded_error", "message": "Busy."}}]
    return sse(*events, *(error if reason == "error" else ending), named=True)


def gemini(text, reason, stream):
    def part(piece, **ending):
        content = {"role": "model", "parts": [{"text": piece}]}
        return {"candidates": [{"index": 0, "content": content, **ending}]}

    named = {"stop": "STOP", "length": "MAX_TOKENS", "filter": "SAFETY"}.get(reason)
    if not stream:
        return part(text, finishReason=named)
    error = {"error": {"code": 503, "message": "Busy.", "status": "UNAVAILABLE"}}
    return sse(*map(part, pieces(text)), part("", finishReason=named) if named else error)


def ollama(text, reason, stream):
    def part(piece, **ending):
        return {"model": "m", "message": {"role": "assistant", "content": piece}, **ending}

    ending = {"done": True, "done_reason": {"filter": "length"}.get(reason, reason)}
    if not stream:
        return part(text, **ending)
    last = {"error": "Busy."} if reason == "error" else part("", **ending)
    return [
        json.dumps(line) + "\n" for line in (*(part(p, done=False) for p in pieces(text)), last)
    ]


def cohere(text, reason, stream):
    named = {"stop": "COMPLETE", "length": "MAX_TOKENS"}.get(reason, "ERROR")
    if not stream:
        message = {"role": "assistant", "content": [{"type": "text", "text": text}]}
        return {"id": "c", "finish_reason": named, "message": message}

    def block(kind, **content):
        return {"type": kind, "index": 0, "delta": {"message": {"content": content}}}

    return sse(
        {"type": "message-start", "id": "c", "delta": {"message": {"role": "assistant"}}},
        block("content-start", type="text", text=""),
        *(block("content-delta", text=piece) for piece in pieces(text)),
        {"type": "content-end", "index": 0},
        {"type": "message-end", "delta": {"finish_reason": named}},
        named=True,
    )


def aws_frame(name, payload, kind="event"):
    fields = {":message-type": kind, f":{kind}-type": name, ":content-type": "application/json"}
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for key, value in fields.items()
    )
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + body
    return frame + struct.pack(">I", zlib.crc32(frame))


def converse(text, reason, stream):
    named = {"stop": "end_turn", "length": "max_tokens", "filter": "content_filtered"}.get(reason)
    usage = {"usage": {"inputTokens": 9, "outputTokens": len(text) // 4, "totalTokens": 99}}
    if not stream:
        message = {"role": "assistant", "content": [{"text": text}]}
        return {"output": {"message": message}, "stopReason": named, **usage}
    at = {"contentBlockIndex": 0}
    frames = [aws_frame("messageStart", {"role": "assistant"})]
    frames += [aws_frame("contentBlockDelta", at | {"delta": {"text": p}}) for p in pieces(text)]
    if not named:
        return [*frames, aws_frame("throttlingException", {"message": "Busy."}, "exception")]
    ending = [("contentBlockStop", at), ("messageStop", {"stopReason": named}), ("metadata", usage)]
    return frames + [aws_frame(*event) for event in ending]


# By a word in the path: the writer, and the type of its streams.
APIS = {
    "/completions": (chat, "text/event-stream"),
    "/messages": (messages, "text/event-stream"),
    "enerateContent": (gemini, "text/event-stream"),
    "/api/chat": (ollama, "application/x-ndjson"),
    "/v2/chat": (cohere, "text/event-stream"),
    "/converse": (converse, "application/vnd.amazon.eventstream"),
}


class Handler(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        path, length = self.rfile.readline().decode().partition(" ")[2], 0
        while line := self.rfile.readline().strip():
            name, _, value = line.decode().partition(":")
            length = int(value) if name.lower() == "content-length" else length
        if not length:
            return
        stream = json.loads(self.rfile.read(length)).get("stream") or "stream" in path.lower()
        write, content_type = next(api for word, api in APIS.items() if word in path)
        cue = self.server.next_cue()
        with suppress(OSError):  # The client may have heard enough.
            self.respond(cue, write, content_type if stream else None)

    def respond(self, cue, write, stream_type):
        fault, text, reason = cue.fault, TRUTH, "stop"
        if fault.isdigit():
            message = CUT_BY_400 if fault == "400" else "Not now."
            body = json.dumps({"error": {"message": message, "code": int(fault)}}).encode()
            return self.send(fault, "application/json", [body], whole=True)
        if fault in ("length", "filter", "error"):
            text = TRUTH[: int(len(TRUTH) * cue.share)]
            reason = "length" if fault == "error" and not stream_type else fault
        written = write(CHATTER if fault == "chatter" else text, reason, bool(stream_type))
        events = written if stream_type else [json.dumps(written)]
        events = [event.encode() if isinstance(event, str) else event for event in events]
        if fault in ("drop", "reset", "stall", "close"):
            body = b"".join(events)
            events = [body[: int(len(body) * cue.share)]]
        whole = fault not in ("drop", "reset", "stall")
        self.send("200", stream_type or "application/json", events, whole)
        if fault == "stall":
            self.rfile.read(1)  # Until the client hangs up.
        elif fault == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    def send(self, status, content_type, events, whole):
        head = f"HTTP/1.1 {status} X\r\ncontent-type: {content_type}\r\nconnection: close\r\n"
        chunks = [b"%x\r\n%b\r\n" % (len(event), event) for event in events if event]
        body = b"".join(chunks) + b"0\r\n\r\n" * whole
        self.wfile.write(f"{head}transfer-encoding: chunked\r\n\r\n".encode() + body)


class Misbehaving(socketserver.ThreadingTCPServer):
    """Follows a list of cues, one for each request, and repeats the last."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def play(self, *cues):
        self.cues, self.requests = cues, 0

    def next_cue(self):
        self.requests += 1
        return self.cues[min(self.requests, len(self.cues)) - 1]

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()
