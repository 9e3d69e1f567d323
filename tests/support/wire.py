"""Small responses written out by hand, so that the readers are not tested against our writers."""

import json


def sse(*events):
    lines = []
    for event in events:
        if isinstance(event, dict) and "type" in event:
            lines.append(f"event: {event['type']}\n")
        lines.append(f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n")
    return "".join(lines).encode()


def chat_usage(output, prompt=10, reasoning=None):
    usage = {"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": prompt + output}
    if reasoning is not None:
        usage["completion_tokens_details"] = {"reasoning_tokens": reasoning}
    return usage


def chat(text="Hello.", reason="stop", usage=None, choice=None, **message):
    entry = {
        "index": 0,
        "message": {"role": "assistant", "content": text, **message},
        "finish_reason": reason,
        **(choice or {}),
    }
    body = {"id": "c1", "object": "chat.completion", "created": 1, "model": "m", "choices": [entry]}
    return body | ({"usage": usage} if usage else {})


def chunk(text=None, reason=None, index=0, **delta):
    delta = delta if text is None else {"content": text, **delta}
    choices = [{"index": index, "delta": delta, "finish_reason": reason}]
    return {
        "id": "c1",
        "object": "chat.completion.chunk",
        "created": 1,
        "model": "m",
        "choices": choices,
    }


def function(arguments, name="write_file", id="call_1", **more):
    return {
        "id": id,
        "type": "function",
        "function": {"name": name, "arguments": arguments},
        **more,
    }


def message(content, reason="end_turn", output=5, **more):
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    usage = {"input_tokens": 10, "output_tokens": output}
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m"}
    return {**head, "content": blocks, "stop_reason": reason, "usage": usage, **more}


def gemini(parts, reason="STOP", **usage):
    parts = [{"text": parts}] if isinstance(parts, str) else parts
    candidate = {"content": {"role": "model", "parts": parts}, "index": 0}
    candidate |= {"finishReason": reason} if reason is not None else {}
    return {"candidates": [candidate], "usageMetadata": {"promptTokenCount": 10, **usage}}


def response(output, status="completed", tokens=5, **more):
    if isinstance(output, str):
        output = [{"type": "message", "content": [{"type": "output_text", "text": output}]}]
    usage = {"input_tokens": 10, "output_tokens": tokens}
    head = {"id": "resp_1", "object": "response", "incomplete_details": None}
    return {**head, "status": status, "output": output, "usage": usage, **more}


def ask(**fields):
    return {"model": "m", "messages": [{"role": "user", "content": "Go."}], **fields}
