"""Bare HTTP requests in each dialect and variant, with no SDK in between."""

import httpx2

from lastword.framing import DONE, framer_for
from lastword.jsontext import loads

USER = {"role": "user", "content": "Tell me."}

# The buffered path, the streamed path if it differs, and the body around a cap.
WIRES = {
    "openai-chat": (
        "/v1/chat/completions",
        None,
        lambda cap: (
            {"messages": [USER], "max_tokens": cap} | {"stream_options": {"include_usage": True}}
        ),
    ),
    "openai-completions": (
        "/v1/completions",
        None,
        lambda cap: {"prompt": "Tell me.", "max_tokens": cap},
    ),
    "openai-responses": (
        "/v1/responses",
        None,
        lambda cap: {"input": "Tell me.", "max_output_tokens": cap},
    ),
    "anthropic": ("/v1/messages", None, lambda cap: {"messages": [USER], "max_tokens": cap}),
    "anthropic-invoke": (
        "/model/m/invoke",
        "/model/m/invoke-with-response-stream",
        lambda cap: {"anthropic_version": "v", "messages": [USER], "max_tokens": cap},
    ),
    "gemini": (
        "/v1beta/models/m:generateContent",
        "/v1beta/models/m:streamGenerateContent?alt=sse",
        lambda cap: (
            {"contents": [{"parts": [{"text": "Tell me."}]}]}
            | {"generationConfig": {"maxOutputTokens": cap}}
        ),
    ),
    "gemini-interactions": (
        "/v1beta/interactions",
        None,
        lambda cap: {"input": "Tell me.", "generation_config": {"max_output_tokens": cap}},
    ),
    "bedrock": (
        "/model/m/converse",
        "/model/m/converse-stream",
        lambda cap: (
            {"messages": [{"role": "user", "content": [{"text": "Tell me."}]}]}
            | {"inferenceConfig": {"maxTokens": cap}}
        ),
    ),
    "cohere": ("/v2/chat", None, lambda cap: {"messages": [USER], "max_tokens": cap}),
    "cohere-v1": ("/v1/chat", None, lambda cap: {"message": "Tell me.", "max_tokens": cap}),
    "ollama": (
        "/api/chat",
        None,
        lambda cap: {"messages": [USER], "options": {"num_predict": cap}},
    ),
    "ollama-generate": (
        "/api/generate",
        None,
        lambda cap: {"prompt": "Tell me.", "options": {"num_predict": cap}},
    ),
}
WIRES["gemini-array"] = (
    WIRES["gemini"][0],
    "/v1beta/models/m:streamGenerateContent",
    WIRES["gemini"][2],
)
WITHOUT_TURNS = ("openai-completions", "ollama-generate")


def post(fake, wire="openai-chat", *, stream=False, cap=1000, wrap=None, headers=None, **fields):
    """One request in the process. `wrap` is given the client, to guard it."""
    buffered, streamed, body = WIRES[wire]
    with httpx2.Client(transport=fake.transport(), base_url="http://127.0.0.1") as client:
        return (wrap(client) if wrap else client).post(
            (stream and streamed) or buffered,
            json={"model": "m", "stream": stream, **body(cap), **fields},
            headers=headers,
        )


def events_in(body):
    framer = framer_for(body, 1 << 30, ended=True)
    payloads = [payload for _, payload in framer.feed(body) + framer.close() if payload]
    return [{"type": "[DONE]"} if payload == DONE else loads(payload) for payload in payloads]
