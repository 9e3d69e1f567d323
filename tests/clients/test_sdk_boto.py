"""boto3's bedrock-runtime client, whose driver is not the one that the other SDKs share."""

import io
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from botocore.config import Config
from botocore.exceptions import ClientError, ConnectionClosedError
from botocore.stub import Stubber

import lastword
from lastword.testing import ALWAYS, TEXT
from tests.support.sdks import call, make_client

ROUTES = ["bedrock", "boto-invoke"]
ONCE = Config(retries={"total_max_attempts": 1})
MESSAGES = [{"role": "user", "content": [{"text": "Tell me."}]}]


def test_it_is_guarded_in_place_and_alone(fake):
    fake.answer(TEXT)
    client, other = make_client("bedrock", fake.url), make_client("bedrock", fake.url)
    assert lastword.guard(client) is client
    assert call("bedrock", client=client, cap=20).text == TEXT
    assert call("bedrock", client=other, cap=20).text == TEXT[:80]


@pytest.mark.parametrize("mode", ["legacy", "standard"])
def test_botocores_retries_and_errors_are_unchanged(fake, mode, monkeypatch):
    monkeypatch.setattr("botocore.endpoint.time.sleep", lambda seconds: None)
    config = Config(retries={"total_max_attempts": 3, "mode": mode})
    client = make_client("bedrock", fake.url, guard=True, config=config)
    fake.answer(TEXT).http_error(429, code="ThrottlingException", times=2)
    response = call("bedrock", client=client).response
    assert (response["ResponseMetadata"]["RetryAttempts"], len(fake.requests)) == (2, 3)

    fake.clear()
    fake.answer(TEXT).http_error(429, code="ThrottlingException", times=ALWAYS)
    assert isinstance(call("bedrock", client=client).error, client.exceptions.ThrottlingException)
    assert len(fake.requests) == 3

    fake.clear()
    fake.answer(TEXT).disconnect(20, times=ALWAYS)
    with lastword.options(max_requests=2, max_wait=5):
        error = call("bedrock", client=client).error
    assert isinstance(error, ClientError) and error.response["Error"]["Code"] == "Interrupted"
    assert len(fake.requests) == 2


def test_an_observer_leaves_a_broken_body_to_botocore(fake):
    fake.answer(TEXT).disconnect(20, times=ALWAYS)
    for guard in (False, lastword.Policy.observe()):
        client = make_client("bedrock", fake.url, guard=guard, config=ONCE)
        assert type(call("bedrock", client=client).error) is ConnectionClosedError


@pytest.mark.parametrize("wrap", [str, str.encode, lambda text: io.BytesIO(text.encode())])
def test_invoke_model_takes_any_body_and_returns_a_streaming_one(fake, wrap):
    fake.answer(TEXT)
    fields = {"anthropic_version": "bedrock-2023-05-31", "max_tokens": 20}
    body = json.dumps(fields | {"messages": [{"role": "user", "content": "Hi"}]})
    model = "arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.anthropic.claude-v1:0"
    response = make_client("bedrock", fake.url, guard=True).invoke_model(
        modelId=model, body=wrap(body)
    )
    assert json.loads(b"".join(response["body"].iter_chunks(7)))["content"][0]["text"] == TEXT
    assert response["contentType"] == "application/json"


def test_the_limit_is_read_from_a_schema_error(fake):
    message = "Malformed input request: #/max_gen_len: 4096 is not less or equal to 2048, please"
    fake.answer(TEXT).cut(20).http_error(400, message)
    assert call("bedrock", fake.url, cap=20, model="meta.llama").text == TEXT
    assert [sent.cap for sent in fake.requests] == [20, 4096, 2048]


def test_other_vendors_bodies_pass_through(fake):
    client = make_client("bedrock", fake.url, guard=True)
    with lastword.capture() as endings, pytest.raises(ClientError, match="400"):
        client.invoke_model(modelId="amazon.titan-embed", body=json.dumps({"inputText": "Hi"}))
    assert (endings, len(fake.requests)) == ([], 1)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(("clock", "at"), [("first_token_timeout", 0), ("idle_timeout", 20)])
def test_the_clocks_end_a_stall(fake, route, clock, at):
    fake.answer(TEXT).stall(at)
    seen = call(route, fake.url, guard=lastword.Policy(**{clock: 0.5}), stream=True)
    assert (seen.text, seen.error) == (TEXT, None)
    assert fake.wait_idle()


def test_the_first_token_clock_does_not_time_later_gaps(fake):
    fake.answer(TEXT).stall(20, seconds=0.8)
    seen = call("bedrock", fake.url, guard=lastword.Policy(first_token_timeout=0.5), stream=True)
    assert (seen.text, len(fake.requests)) == (TEXT, 1)


def test_botocores_read_timeout_is_a_stall(fake):
    fake.answer(TEXT).stall(20)
    client = make_client("bedrock", fake.url, guard=True, config=Config(read_timeout=0.5))
    with lastword.capture() as endings:
        assert call("bedrock", client=client, stream=True).text == TEXT
    assert endings[0].attempts[0].cause == "stalled"


@pytest.mark.parametrize("from_another_thread", [False, True])
def test_closing_a_stream_leaves_without_repair(fake, from_another_thread):
    fake.answer(TEXT).stall(20)
    client = make_client("bedrock", fake.url, guard=True)
    stream = client.converse_stream(modelId="m", messages=MESSAGES)["stream"]
    events = iter(stream)
    next(events)
    if from_another_thread:
        threading.Timer(0.2, stream.close).start()
        assert all("messageStop" not in event for event in events)
    else:
        stream.close()
    assert fake.wait_idle() and len(fake.requests) == 1


def test_connections_are_used_again(fake):
    fake.answer(TEXT)
    client = make_client("bedrock", fake.url, guard=True)
    for stream in (False, True, False, True):
        assert call("bedrock", client=client, stream=stream).text == TEXT
    assert fake.connections == 1


def test_threads_share_a_client(fake):
    fake.answer(TEXT)
    client = make_client("bedrock", fake.url, guard=True)

    def ask(number):
        return call("bedrock", client=client, cap=20, prompt=f"Question {number}.").text

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ask, range(12))) == [TEXT] * 12
    prompts = sorted(sent.json["messages"][0]["content"][0]["text"] for sent in fake.requests)
    assert prompts == sorted([f"Question {number}." for number in range(12)] * 2)


def test_a_marked_answer_follows_a_failed_repair(fake):
    fake.answer(TEXT).cut(20).http_error(403, times=ALWAYS)
    seen = call("bedrock", fake.url, guard=lastword.Policy(on_incomplete="mark"))
    assert (seen.text, seen.reason) == (TEXT[:80] + "\n\n[incomplete]", "max_tokens")


def test_a_stubbed_client_sends_nothing(fake):
    client = make_client("bedrock", fake.url, guard=True)
    with Stubber(client) as stubber, pytest.raises(client.exceptions.ValidationException):
        stubber.add_client_error("converse", "ValidationException")
        client.converse(modelId="m", messages=MESSAGES)
    assert fake.requests == []
