"""boto3's InvokeModel with Nova's bodies and with chat bodies."""

import json

import pytest

import lastword
from lastword.framing.aws import AwsChunkStream
from lastword.testing import TEXT
from tests.support.sdks import make_client
from tests.support.wire import chat, chunk

NOVA, GPT = "us.amazon.nova-pro-v1:0", "openai.gpt-oss-20b-1:0"
INTERVENED = {"amazon-bedrock-guardrailAction": "INTERVENED"}


@pytest.fixture
def client(fake):
    return make_client("bedrock", fake.url, guard=True)


def invoke(client, model, cap=2000, *, stream):
    """The body, or the events."""
    body = {"messages": [{"role": "user", "content": "Tell me."}], "max_completion_tokens": cap}
    if model == NOVA:
        turn = {"role": "user", "content": [{"text": "Tell me."}]}
        body = {"messages": [turn], "inferenceConfig": {"max_new_tokens": cap}}
    ask = {"modelId": model, "body": json.dumps(body)}
    if not stream:
        return [json.loads(client.invoke_model(**ask)["body"].read())]
    events = client.invoke_model_with_response_stream(**ask)["body"]
    return [json.loads(event["chunk"]["bytes"]) for event in events]


def text_of(events):
    parts = [event.get("contentBlockDelta", {}).get("delta", {}) for event in events]
    parts += events[0].get("output", {}).get("message", {}).get("content", [])
    choices = [choice for event in events for choice in event.get("choices", [])]
    parts += [choice.get("message") or choice["delta"] for choice in choices]
    return "".join(part.get("text") or part.get("content") or "" for part in parts)


def framed(*events):
    return b"".join(map(AwsChunkStream().encode, events))


def nova_blocks(*pieces):
    """On this route Nova gives each piece a block of its own."""
    yield {"messageStart": {"role": "assistant"}}
    for index, piece in enumerate(pieces):
        yield {"contentBlockDelta": {"delta": {"text": piece}, "contentBlockIndex": index}}
        yield {"contentBlockStop": {"contentBlockIndex": index}}


@pytest.mark.parametrize("model", [NOVA, GPT, "qwen.qwen3-32b-v1:0"])
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("fault", [None, "cap", "close", "error"])
def test_the_answer_is_whole(fake, client, model, stream, fault):
    turn = fake.answer(TEXT)
    if stream and fault in ("close", "error"):
        getattr(turn, fault)(40)
    with lastword.capture() as endings:
        assert text_of(invoke(client, model, 40 if fault == "cap" else 2000, stream=stream)) == TEXT
    assert endings[0].complete and (fault or len(fake.requests) == 1)
    assert not any("continue_final_message" in sent.json for sent in fake.requests)


def test_novas_cap_keeps_its_name(fake, client):
    fake.answer(TEXT)
    invoke(client, NOVA, 40, stream=False)
    assert fake.requests[1].json["inferenceConfig"] == {"max_new_tokens": 4096}


@pytest.mark.parametrize("model", [NOVA, GPT])
def test_every_event_of_a_resent_stream_is_a_chunk(fake, client, model):
    fake.answer(TEXT)
    with lastword.options(delivery="buffered"):
        assert text_of(invoke(client, model, 40, stream=True)) == TEXT


def test_novas_many_blocks_are_joined(fake, client):
    pieces = [TEXT[at : at + 4] for at in range(0, len(TEXT), 4)]
    whole = framed(*nova_blocks(*pieces), {"messageStop": {"stopReason": "end_turn"}})
    turn = fake.answer(TEXT).http_error(200, body=framed(*nova_blocks(*pieces[:40])))
    turn.http_error(200, body=whole)
    with lastword.options(on_length="raise_budget", max_requests=2):
        events = invoke(client, NOVA, stream=True)
    assert text_of(events) == TEXT
    stops = [event["contentBlockStop"] for event in events if "contentBlockStop" in event]
    assert [stop["contentBlockIndex"] for stop in stops] == list(range(len(stops)))


NOTICES = {
    (NOVA, False): {
        "output": {"message": {"content": [{"text": "No."}]}},
        "stopReason": "end_turn",
    },
    (GPT, False): chat("No."),
    (GPT, True): chunk("No."),
}


@pytest.mark.parametrize(("model", "stream"), NOTICES)
def test_a_guardrails_notice_is_no_answer(fake, client, model, stream):
    notice = NOTICES[model, stream] | INTERVENED
    body = framed(notice, chunk(None, "stop")) if stream else json.dumps(notice).encode()
    fake.answer(TEXT).http_error(200, body=body)
    with pytest.raises(lastword.Filtered):
        invoke(client, model, stream=stream)


def test_json_after_inline_reasoning_is_joined_as_json(fake, client):
    answer = "<reasoning>Easy.</reasoning>" + json.dumps({"story": TEXT})
    fake.answer(answer).close(40)
    events = invoke(client, GPT, stream=True)
    deltas = [choice["delta"] for event in events for choice in event["choices"]]
    assert "".join(delta.get("content") or "" for delta in deltas) == answer
