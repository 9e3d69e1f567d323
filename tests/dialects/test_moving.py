"""A request that is moved to another server goes where the SDK would send it, without our keys."""

import json

import anthropic
import cohere
import httpx
import httpx2
import ollama
import openai
import pytest
from google import genai
from mistralai.client import Mistral

from lastword.dialects import request_for
from lastword.dialects.request import Route

TURNS = [{"role": "user", "content": "Dose?"}]
KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")


class Sent(BaseException):
    """Stops an SDK at its first request, which it carries."""


def stop(request):
    raise Sent(request)


def http(library=httpx2):
    return library.Client(transport=library.MockTransport(stop))


def openai_client(url, key):
    return openai.OpenAI(base_url=url + "/v1", api_key=key, http_client=http())


def azure(url, key):
    return openai.AzureOpenAI(
        base_url=url + "/openai", api_key=key, api_version="2026-01-01", http_client=http()
    )


def gemini(url, key):
    client = genai.Client(api_key=key, http_options={"base_url": url, "httpx_client": http()})
    gemini.keep = client  # It closes its connections when it is collected.
    return client


def claude(url, key):
    return anthropic.Anthropic(base_url=url, api_key=key, http_client=http())


# What each SDK's base URL has after the host, and a call.
CALLS = {
    "chat": (
        "/v1",
        lambda u, k, m: openai_client(u, k).chat.completions.create(model=m, messages=TURNS),
    ),
    "completions": (
        "/v1",
        lambda u, k, m: openai_client(u, k).completions.create(model=m, prompt="x"),
    ),
    "responses": ("/v1", lambda u, k, m: openai_client(u, k).responses.create(model=m, input="x")),
    "azure": (
        "/openai",
        lambda u, k, m: azure(u, k).chat.completions.create(model=m, messages=TURNS),
    ),
    "anthropic": (
        "",
        lambda u, k, m: claude(u, k).beta.messages.create(model=m, messages=TURNS, max_tokens=9),
    ),
    "gemini": (
        "",
        lambda u, k, m: list(gemini(u, k).models.generate_content_stream(model=m, contents="x")),
    ),
    "interactions": ("", lambda u, k, m: gemini(u, k).interactions.create(model=m, input="x")),
    "mistral": (
        "",
        lambda u, k, m: Mistral(api_key=k, server_url=u, client=http()).chat.complete(
            model=m, messages=TURNS
        ),
    ),
    "cohere": (
        "",
        lambda u, k, m: cohere.ClientV2(k, base_url=u, httpx_client=http(httpx)).chat(
            model=m, messages=TURNS
        ),
    ),
    "ollama": (
        "",
        lambda u, k, m: ollama.Client(
            u, headers={"authorization": f"Bearer {k}"}, transport=httpx.MockTransport(stop)
        ).chat(m, TURNS),
    ),
}


def request_of(call, *arguments):
    with pytest.raises(Sent) as caught:
        call(*arguments)
    return caught.value.args[0]


@pytest.mark.parametrize("name", CALLS)
def test_it_is_the_request_that_the_sdk_would_send_there(name):
    suffix, call = CALLS[name]
    prefix = "" if name == "azure" else "/team"
    first = request_of(call, "http://127.0.0.1:1" + prefix, "SECRET", "large")
    expected = request_of(call, "http://127.0.0.1:2" + prefix, "theirs", "small")
    headers = {**first.headers, "cookie": "SECRET", "x-portkey-virtual-key": "SECRET"}
    query = first.url.query.decode() + "&key=SECRET"
    _, request = request_for(
        Route("http://127.0.0.1:1", first.url.path, headers, query), first.content
    )

    url, headers, moved = request.moved_to(
        f"http://127.0.0.1:2{prefix}{suffix}/", "theirs", "small"
    )

    assert url == str(expected.url) and moved.route.upstream == "http://127.0.0.1:2"
    assert json.loads(moved.encode()) == json.loads(expected.content) and moved.model == "small"
    keys = {name: headers[name] for name in KEY_HEADERS if name in headers}
    assert len(keys) == 1 and keys.items() <= dict(expected.headers).items()
    assert "SECRET" not in str((url, headers, moved.route.query, moved.route.headers))
    assert not set(request.moved_to("http://127.0.0.1:2")[1]) & set(KEY_HEADERS)


@pytest.mark.parametrize(
    ("path", "model", "expected"),
    [
        ("/p/model/arn:a/b/converse-stream", None, "/model/arn%3Aa%2Fb/converse-stream"),
        ("/model/a/converse", "b:0", "/model/b%3A0/converse"),
        ("/model/a/invoke", "b", "/model/b/invoke"),
        (
            "/v1/projects/p/locations/l/publishers/anthropic/models/a@1:rawPredict",
            "b@2",
            "/projects/p/locations/l/publishers/anthropic/models/b@2:rawPredict",
        ),
        (
            "/v1beta1/projects/p/locations/l/publishers/google/models/a:generateContent",
            "b",
            "/v1beta1/projects/p/locations/l/publishers/google/models/b:generateContent",
        ),
    ],
)
def test_a_model_that_the_path_names_is_replaced_there(path, model, expected):
    body = {"messages": TURNS, "contents": [], "anthropic_version": "v", "api_key": "SECRET"}
    _, request = request_for(Route(path=path), json.dumps(body).encode())
    url, _, moved = request.moved_to("http://127.0.0.1:2", None, model)
    assert url == "http://127.0.0.1:2" + expected and b"SECRET" not in moved.encode()
