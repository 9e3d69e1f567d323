"""A real model's JSON, joined from replies of 48 tokens, is the JSON that it writes uncut."""

import json

import httpx2
import openai
import pytest

import lastword
from lastword.repair import memory
from tests.real.routes import openai_client
from tests.support.model_servers import llama_cpp  # noqa: F401

pytestmark = [pytest.mark.real_model, pytest.mark.slow]

LIMIT = 48
PROMPT = "Write these as JSON: 4 apples, 7 pears, 2 plums, 9 lemons, 5 figs, 3 limes."
ITEM = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "count": {"type": "integer"}},
    "required": ["name", "count"],
    "additionalProperties": False,
}
SCHEMA = {
    "type": "object",
    "properties": {"items": {"type": "array", "items": ITEM, "minItems": 6, "maxItems": 6}},
    "required": ["items"],
    "additionalProperties": False,
}


class HardLimit(httpx2.HTTPTransport):
    """Lowers every cap in silence, as a server does whose model writes no more."""

    def handle_request(self, request):
        body = json.loads(request.read())
        body["max_tokens"] = min(body["max_tokens"], LIMIT)
        clamped = httpx2.Request("POST", request.url, json=body, extensions=request.extensions)
        return super().handle_request(clamped)


def limited_client(url):
    # llama.cpp may close a connection that has served a stream, so none is used twice.
    transport = HardLimit(limits=httpx2.Limits(max_keepalive_connections=0))
    http = httpx2.Client(transport=transport, timeout=300)
    return lastword.guard(openai.OpenAI(base_url=f"{url}/v1", api_key="none", http_client=http))


def ask(client, cap, stream):
    reply = client.chat.completions.create(
        model="smol",
        messages=[{"role": "user", "content": PROMPT}],
        response_format={"type": "json_schema", "json_schema": {"name": "fruit", "schema": SCHEMA}},
        max_tokens=cap,
        temperature=0,
        stream=stream,
    )
    if not stream:
        return reply.choices[0].message.content
    return "".join(choice.delta.content or "" for chunk in reply for choice in chunk.choices)


@pytest.fixture(scope="module")
def uncut(llama_cpp):  # noqa: F811
    with openai_client(llama_cpp.url) as client:
        return json.loads(ask(client, 400, False))


@pytest.mark.parametrize("stream", [False, True])
def test_json_under_a_hard_limit_equals_the_uncut_one(llama_cpp, uncut, stream):  # noqa: F811
    memory.forget()
    with limited_client(llama_cpp.url) as client, lastword.capture() as endings:
        assert json.loads(ask(client, LIMIT, stream)) == uncut
    attempts = endings[-1].record.attempts
    assert attempts[-1].action == "prefill"
    assert sum(attempt.finish == "length" for attempt in attempts) >= 2
