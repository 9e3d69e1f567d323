"""A guarded response must act like any other."""

import json
import pickle

import httpx
import httpx2
import pytest

import lastword
from lastword.testing import FakeProvider
from tests.support import sdks
from tests.support.wire import ask, chat, chunk, sse

URL = "http://127.0.0.1/v1/chat/completions"
WHOLE = json.dumps(chat("Hello.")).encode()
STREAM = sse(chunk("Hel"), chunk("lo."), chunk(reason="stop"))

pytestmark = [
    pytest.mark.parametrize("lib", [httpx, httpx2]),
]


def client_for(lib, *reads, kind="Client", policy=None):
    class Body(lib.SyncByteStream, lib.AsyncByteStream):
        def __iter__(self):
            for read in reads:
                if isinstance(read, Exception):
                    raise read
                yield read

        async def __aiter__(self):
            for read in self:
                yield read

    transport = lib.MockTransport(lambda _: lib.Response(200, stream=Body()))
    return lastword.guard(getattr(lib, kind)(transport=transport), policy)


def test_each_call_of_json_gives_a_value_of_its_own(lib):
    response = client_for(lib, WHOLE).post(URL, json=ask())
    response.json().clear()
    assert response.json() == json.loads(WHOLE)


def test_json_follows_its_options_and_a_replaced_body(lib):
    client = client_for(lib, WHOLE)
    assert client.post(URL, json=ask()).json(object_pairs_hook=len) == len(json.loads(WHOLE))
    response = client.post(URL, json=ask())
    response._content = b'{"redacted": true}'
    assert response.json() == {"redacted": True}


@pytest.mark.parametrize("number", ["1" + "0" * 40, "-0.0", "1e400", "-Infinity", "0.1e-7", "1.0"])
def test_numbers_are_the_standard_librarys(lib, number):
    body = WHOLE[:-1] + b', "n": %b}' % number.encode()
    assert repr(client_for(lib, body).post(URL, json=ask()).json()) == repr(json.loads(body))


@pytest.mark.parametrize("damage", [b"\xff", b"\x01"])
def test_a_body_that_only_lastword_can_read_fails_as_it_would_unguarded(lib, damage):
    response = client_for(lib, WHOLE.replace(b"Hello", b"Hel%blo" % damage)).post(URL, json=ask())
    with pytest.raises(ValueError):
        response.json()


def test_a_captured_ending_shares_no_arguments_with_the_sdk(lib):
    with FakeProvider() as fake, lastword.capture() as endings:
        fake.tool_call(sdks.TOOL, path="a")
        client = lastword.guard(lib.Client(transport=fake.transport()))
        response = client.post("http://127.0.0.1/v1/messages", json=ask(max_tokens=99))
    endings[0].tool_calls[0].arguments.clear()
    assert response.json()["content"][0]["input"] == {"path": "a"}


@pytest.mark.parametrize(("body", "stream"), [(WHOLE, False), (STREAM, True)])
def test_a_response_survives_pickling(lib, body, stream):
    response = client_for(lib, body).post(URL, json=ask(stream=stream))
    copy = pickle.loads(pickle.dumps(response))
    assert (type(copy), copy.content, copy.status_code) == (lib.Response, body, 200)


def test_a_stream_is_read_once_counted_and_closed(lib):
    client = client_for(lib, STREAM[:50], STREAM[50:])
    with client.stream("POST", URL, json=ask(stream=True)) as response:
        assert b"".join(response.iter_bytes()) == STREAM
        assert (response.is_closed, response.num_bytes_downloaded) == (True, len(STREAM))
        with pytest.raises(lib.StreamConsumed):
            next(response.iter_bytes())
    with client.stream("POST", URL, json=ask(stream=True)) as response:
        assert len(next(response.iter_bytes(7))) == 7
    assert b"".join(client.post(URL, json=ask(stream=True)).iter_bytes()) == STREAM


async def test_so_is_an_async_stream(lib):
    client = client_for(lib, STREAM[:50], STREAM[50:], kind="AsyncClient")
    async with client.stream("POST", URL, json=ask(stream=True)) as response:
        assert b"".join([data async for data in response.aiter_bytes()]) == STREAM
        assert (response.is_closed, response.num_bytes_downloaded) == (True, len(STREAM))
        with pytest.raises(lib.StreamConsumed):
            await anext(response.aiter_bytes())
    async with client.stream("POST", URL, json=ask(stream=True)) as response:
        assert max([len(data) async for data in response.aiter_bytes(7)]) == 7


def test_what_was_held_comes_in_small_reads(lib):
    """botocore and cohere take quadratic time over one large read."""
    body = sse(*[chunk("word ")] * 2000, chunk(reason="stop"))
    client = client_for(lib, body, policy=lastword.Policy(delivery="buffered"))
    with client.stream("POST", URL, json=ask(stream=True)) as response:
        reads = list(response.iter_bytes())
    assert b"".join(reads) == body and max(map(len, reads)) <= 16_384


@pytest.mark.parametrize("stream", [False, True])
def test_an_observed_read_error_names_its_request(lib, stream):
    start = (STREAM if stream else WHOLE)[:40]
    client = client_for(lib, start, lib.ReadError("Reset."), policy=lastword.Policy.observe())
    with pytest.raises(lib.ReadError) as caught:
        client.post(URL, json=ask(stream=stream))
    assert caught.value.request.url == URL
