"""AWS signs a request's body, so an edited request needs a signature of its own."""

import hashlib
import hmac
import re
from urllib.parse import quote

import pytest

import lastword
from lastword.testing import TEXT, FakeProvider
from tests.support.sdks import AWS_KEY, AWS_SECRET, call, make_client, ways

SIGNING = ["bedrock", "boto-invoke", "openai-bedrock"]
SIGNING += ["anthropic-bedrock", "anthropic-mantle", "anthropic-aws"]
AUTHORIZATION = r"AWS4-HMAC-SHA256 Credential=(\w+)/(\S+), SignedHeaders=(\S+), Signature=(\w+)"


@pytest.fixture
def fake():
    with FakeProvider() as provider:
        provider.answer(TEXT)
        yield provider


def is_signed(request, key=AWS_KEY, secret=AWS_SECRET):
    """Signature Version 4 as the service checks it, from the bytes that arrived."""
    sent_key, scope, names, signature = re.fullmatch(
        AUTHORIZATION, request.headers["authorization"]
    ).groups()
    digest = hashlib.sha256(request.body).hexdigest()
    headers = "".join(
        f"{name}:{' '.join(request.headers[name].split())}\n" for name in names.split(";")
    )
    canonical = "\n".join(["POST", quote(request.path), request.query, headers, names, digest])
    statement = "\n".join(
        [
            "AWS4-HMAC-SHA256",
            request.headers["x-amz-date"],
            scope,
            hashlib.sha256(canonical.encode()).hexdigest(),
        ]
    )
    derived = f"AWS4{secret}".encode()
    for part in (*scope.split("/"), statement):
        derived = hmac.digest(derived, part.encode(), "sha256")
    stated = request.headers.get("x-amz-content-sha256", digest)
    return (sent_key, stated, signature) == (key, digest, derived.hex())


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("route", "asynchronous"), ways(SIGNING))
def test_every_request_of_a_repair_is_signed(fake, route, asynchronous, stream):
    assert call(route, fake.url, asynchronous=asynchronous, stream=stream, cap=20).text == TEXT
    first, *repairs = fake.requests
    assert repairs and all(map(is_signed, fake.requests))
    first.body = repairs[0].body
    assert not is_signed(first)


def test_a_copy_signs_with_its_own_credentials(fake):
    client = make_client("anthropic-bedrock", fake.url, guard=True).with_options(
        aws_access_key="AKIDOTHER", aws_secret_key="other-secret", aws_session_token="token"
    )
    assert call("anthropic-bedrock", client=client, cap=20).text == TEXT
    assert [is_signed(sent, "AKIDOTHER", "other-secret") for sent in fake.requests] == [True] * 2
    assert [sent.headers["x-amz-security-token"] for sent in fake.requests] == ["token"] * 2


def test_a_header_added_after_signing_stays_out_of_the_signature(fake):
    client = make_client("anthropic-bedrock", fake.url)
    client._client.event_hooks["request"] = [lambda sent: sent.headers.update({"traceparent": "1"})]
    assert call("anthropic-bedrock", client=lastword.guard(client), cap=20).text == TEXT
    for sent in fake.requests:
        assert is_signed(sent) and "traceparent" not in sent.headers["authorization"]


def test_a_bearer_token_is_sent_as_it_is(fake):
    keys = {"aws_access_key_id": None, "aws_secret_access_key": None, "api_key": "token"}
    client = make_client("openai-bedrock", fake.url, guard=True, **keys)
    assert call("openai-bedrock", client=client, cap=20).text == TEXT
    assert [sent.headers["authorization"] for sent in fake.requests] == ["Bearer token"] * 2
