import anthropic
import httpx2
import openai
import pytest

import lastword
from tests.support.wire import ask, chunk, sse

WHOLE = [chunk("Hel"), chunk("lo."), chunk(None, "stop")]


def sdk_stream(*pieces):
    """The openai SDK's stream over these bytes; an exception among them is raised there."""

    def body():
        for piece in pieces:
            if isinstance(piece, Exception):
                raise piece
            yield piece

    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, content=body()))
    http = httpx2.Client(transport=transport)
    client = openai.OpenAI(base_url="http://127.0.0.1", api_key="none", http_client=http)
    return client.chat.completions.create(**ask(max_tokens=2), stream=True)


async def asynchronous(chunks):
    for item in chunks:
        yield item


def test_chunks_pass_as_they_are():
    assert all(a is b for a, b in zip(lastword.watch(WHOLE), WHOLE, strict=True))
    assert list(lastword.watch([sse(*WHOLE)])) == [sse(*WHOLE)]


def test_a_cut_raises_after_the_last_chunk():
    seen = []
    with pytest.raises(lastword.Interrupted) as caught:
        seen.extend(lastword.watch(WHOLE[:2]))
    assert (seen, caught.value.ending.text) == (WHOLE[:2], "Hello.")
    assert list(lastword.watch(WHOLE[:2], accept={"interrupted"})) == WHOLE[:2]


async def test_async():
    assert [item async for item in lastword.watch(asynchronous(WHOLE))] == WHOLE
    with pytest.raises(lastword.Truncated):
        _ = [item async for item in lastword.watch(asynchronous([chunk("a", "length")]))]


def test_an_empty_stream_is_interrupted():
    with pytest.raises(lastword.Interrupted):
        list(lastword.watch([]))


def test_leaving_early_closes_the_stream_and_raises_nothing():
    stream = sdk_stream(sse(*WHOLE[:2]))
    watched = lastword.watch(stream)
    next(watched)
    watched.close()
    assert stream.response.is_closed


def test_the_sdks_stream_brings_its_request():
    with pytest.raises(lastword.Truncated, match="max_tokens=2"):
        list(lastword.watch(sdk_stream(sse(*WHOLE[:2], chunk(None, "length")))))


@pytest.mark.parametrize(
    ("last", "summary"),
    [
        (httpx2.ReadError("reset"), "interrupted (connection_lost)"),
        (httpx2.ReadTimeout("slow"), "interrupted (stalled)"),
        (sse({"error": {"type": "overloaded_error"}}), "error (overloaded)"),
    ],
)
def test_the_sdks_errors_become_endings_with_the_text(last, summary):
    with pytest.raises(lastword.IncompleteResponse) as caught:
        list(lastword.watch(sdk_stream(sse(*WHOLE[:2]), last)))
    assert (caught.value.ending.summary, caught.value.ending.text) == (summary, "Hello.")
    assert isinstance(caught.value, openai.APIError) or isinstance(last, Exception)
    assert not isinstance(caught.value, anthropic.AnthropicError)


def test_a_reset_after_the_reason_is_not_hidden():
    with pytest.raises(lastword.Interrupted, match="broken_connection"):
        list(lastword.watch(sdk_stream(sse(*WHOLE), httpx2.ReadError("reset"))))


def test_other_errors_are_left_alone():
    with pytest.raises(KeyError):
        list(lastword.watch(sdk_stream(sse(*WHOLE[:2]), KeyError("mine"))))
