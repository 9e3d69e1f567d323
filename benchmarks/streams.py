"""Synthetic responses for the benchmarks, shaped and sized like real ones."""

import json
import random

WORDS = [
    "the",
    "a",
    "of",
    "to",
    "and",
    "in",
    "that",
    "it",
    "for",
    "on",
    "with",
    "as",
    "model",
    "token",
    "answer",
    "stream",
    "whole",
    "cut",
]
HANZI = "的一是不了人我在有他这中大来上国个到说们"


def tokens(count, *, cjk=False):
    rng = random.Random(count)
    return [rng.choice(HANZI) if cjk else " " + rng.choice(WORDS) for _ in range(count - 1)] + ["."]


def prompt(size):
    return ("A line of the prompt, with a few words in it.\n" * size)[:size]


def _sse(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return (
        f"{name}data: {json.dumps(event, separators=(',', ':'), ensure_ascii=False)}\n\n".encode()
    )


def _usage(count):
    details = {"reasoning_tokens": 0, "audio_tokens": 0, "accepted_prediction_tokens": 0}
    return {
        "prompt_tokens": 20,
        "completion_tokens": count,
        "total_tokens": count + 20,
        "prompt_tokens_details": {"cached_tokens": 0, "audio_tokens": 0},
        "completion_tokens_details": details,
    }


_HEAD = {
    "id": "chatcmpl-C9x2kQ7vLm3nB8sT1uYw5eRz0aHj4",
    "created": 1780000000,
    "model": "gpt-4o-mini-2024-07-18",
    "service_tier": "default",
    "system_fingerprint": "fp_560af6e559",
}


def _chunk(delta, reason=None):
    choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": reason}
    more = {"choices": [choice], "usage": None, "obfuscation": "Xk3pQ"}
    return _sse({**_HEAD, "object": "chat.completion.chunk", **more})


def openai_stream(pieces, *, as_call=False):
    """One bytes object for each event."""
    if as_call:
        start = {"index": 0, "id": "call_1", "type": "function"}
        start["function"] = {"name": "write_file", "arguments": '{"content":"'}
        parts = [{"index": 0, "function": {"arguments": piece}} for piece in [*pieces, '"}']]
        deltas = [{"tool_calls": [part]} for part in [start, *parts]]
    else:
        deltas = [{"content": piece} for piece in pieces]
    usage = {"object": "chat.completion.chunk", "choices": [], "usage": _usage(len(pieces))}
    return [
        _chunk({"role": "assistant", "content": "", "refusal": None}),
        *map(_chunk, deltas),
        _chunk({}, "tool_calls" if as_call else "stop"),
        _sse(_HEAD | usage),
        b"data: [DONE]\n\n",
    ]


def openai_body(pieces):
    message = {"role": "assistant", "content": "".join(pieces), "refusal": None, "annotations": []}
    choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": "stop"}
    more = {"object": "chat.completion", "choices": [choice], "usage": _usage(len(pieces))}
    return [json.dumps(_HEAD | more).encode()]


def _message(content, reason, count):
    usage = {"input_tokens": 20, "cache_read_input_tokens": 0, "output_tokens": count}
    head = {"id": "msg_01XFDUDYJgAACzvnptvVoYEL", "type": "message", "role": "assistant"}
    ending = {"stop_reason": reason, "stop_sequence": None, "usage": usage}
    return {**head, "model": "claude-haiku-4-5", "content": content, **ending}


def anthropic_stream(pieces):
    ending = {"stop_reason": "end_turn", "stop_sequence": None}
    events = [
        {"type": "message_start", "message": _message([], None, 1)},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *(
            {
                "type": "content_block_delta",
                "index": 0,
                "delta": {"type": "text_delta", "text": text},
            }
            for text in pieces
        ),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": ending, "usage": {"output_tokens": len(pieces)}},
        {"type": "message_stop"},
    ]
    return list(map(_sse, events))


def anthropic_body(pieces):
    content = [{"type": "text", "text": "".join(pieces)}]
    return [json.dumps(_message(content, "end_turn", len(pieces))).encode()]


def gemini_call(pieces):
    """A call whose one argument comes in pieces, as on Vertex."""
    start = {"name": "write_file", "willContinue": True}
    more = (
        {"partialArgs": [{"jsonPath": "$.content", "stringValue": piece}], "willContinue": True}
        for piece in pieces
    )
    candidates = [{"content": {"parts": [{"functionCall": call}]}} for call in (start, *more, {})]
    candidates[-1]["finishReason"] = "STOP"
    return b"".join(_sse({"candidates": [candidate]}) for candidate in candidates)
