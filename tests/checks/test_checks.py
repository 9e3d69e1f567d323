import copy
import gzip
import io
import json
import pickle
import subprocess
import sys

import anthropic
import httpx2
import openai
import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from rich.pretty import pretty_repr

import lastword
from tests.support.wire import ask, chat, chat_usage, chunk, function, message, sse

SECRET = "s3cret-marker"
STREAM = [chunk("Hel"), chunk("lo."), chunk(None, "stop")]
BODY = json.dumps(chat()).encode()


@pytest.mark.parametrize(
    "response",
    [
        chat(),
        BODY,
        BODY.decode(),
        bytearray(BODY),
        io.BytesIO(BODY),
        b"\xef\xbb\xbf" + json.dumps(chat(), indent=2).replace("\n", "\r\n").encode(),
        ChatCompletion.model_validate(chat()),
        httpx2.Response(200, content=BODY),
        STREAM,
        iter(STREAM),
        [ChatCompletionChunk.model_validate(event) for event in STREAM],
        sse(*STREAM),
        sse(*STREAM).replace(b"\n", b"\r\n"),
        [bytes([byte]) for byte in sse(*STREAM)],
        sse(*STREAM).decode().splitlines(),
        json.dumps(STREAM),
        "\n".join(map(json.dumps, STREAM)),
    ],
    ids=lambda response: type(response).__name__,
)
def test_every_form_of_a_response(response):
    assert lastword.unwrap(response) == "Hello."


@pytest.mark.parametrize(
    ("junk", "named"),
    [
        (b"", "empty"),
        (b" \n", "empty"),
        ([], "empty"),
        (b"<html><body>Bad gateway</body></html>", "HTML"),
        (bytes(range(256)), "neither JSON"),
        (b"\0\0\0\x18ftypmp42" * 9, "neither JSON"),
        (gzip.compress(BODY), "gzip"),
        (BODY.decode().encode("utf-16"), "UTF-16"),
        (b"HTTP/1.1 200 OK\r\n" + BODY, "headers"),
        (b'{"name": "Ada"}', "no LLM response"),
        (b'{"name": "Ada', "no LLM response"),
        (b'{"choices": ["red", "blue"], "status": "completed"}', "no LLM response"),
        (b'{"object": "list", "data": [{"embedding": [0.1]}]}', "no LLM response"),
        (b'data: {"temperature": 3}\n\n', "no LLM response"),
        (b"[1, 2]", "no LLM response"),
        (b"[]", "no LLM response"),
        (b"null", "no LLM response"),
        (b"data: hello\n\n", "no LLM response"),
        ("Hello there.", "no LLM response"),
        (ask(), "no LLM response"),
        (None, "NoneType"),
        ([1], "int"),
        (b'{"a":' * 100_000, "nested too deeply"),
    ],
    ids=range(23),
)
def test_what_is_no_response(junk, named):
    with pytest.raises(lastword.UnrecognizedResponse, match=named):
        lastword.diagnose(junk)


@pytest.mark.parametrize("junk", [b"", b"<html>", b'{"name": "Ada"}', BODY])
def test_naming_a_dialect_does_not_make_it_one(junk):
    with pytest.raises(lastword.UnrecognizedResponse):
        lastword.diagnose(junk, dialect="anthropic")


@pytest.mark.parametrize("size", [25, 60, len(BODY) - 1])
def test_a_buffered_body_that_is_cut_is_interrupted(size):
    ending = lastword.diagnose(BODY[:size], dialect=None if size > 50 else "openai-chat")
    assert ending.summary == "interrupted (connection_lost)"


def test_an_http_response_brings_its_request_status_and_wait():
    request = httpx2.Request("POST", "http://127.0.0.1/v1/messages", json=ask(max_tokens=9))
    cut = httpx2.Response(200, json=message("It opens when the", output=9), request=request)
    assert lastword.diagnose(cut).summary == "length (output_budget)"
    busy = httpx2.Response(503, html="<p>", headers={"retry-after": "3"}, request=request)
    ending = lastword.diagnose(busy)
    assert (ending.summary, ending.retry_after, ending.dialect) == (
        "error (overloaded)",
        3,
        "anthropic",
    )


def test_a_request_may_hold_the_sdks_own_objects():
    earlier = ChatCompletion.model_validate(chat()).choices[0].message
    request = ask(stop=openai.omit, response_format=ChatCompletion, messages=[earlier])
    assert lastword.diagnose(chat('{"a": 1'), request).rule == "unclosed_json"
    with pytest.raises(ValueError, match="request must be"):
        lastword.diagnose(chat(), "not JSON")
    with pytest.raises(ValueError, match="dialect must be one of openai-chat"):
        lastword.diagnose(chat(), dialect="openai")


FAULTS = [
    (chat(SECRET, "length"), lastword.Truncated),
    (sse(chunk(SECRET)), lastword.Interrupted),
    (message(SECRET, "pause_turn"), lastword.Paused),
    (chat(SECRET, "content_filter"), lastword.Filtered),
    (chat(SECRET, refusal=SECRET), lastword.Refused),
    (sse(chunk(SECRET), {"error": {"message": SECRET}}), lastword.ProviderFailed),
    (chat(SECRET, "novel"), lastword.UnknownFinish),
    (chat(SECRET, "tool_calls", tool_calls=[function(f'"{SECRET}"')]), lastword.ToolCallsPending),
]


@pytest.mark.parametrize(
    ("response", "kind"), FAULTS, ids=lambda value: getattr(value, "__name__", "")
)
def test_exceptions_carry_the_ending_and_show_no_text(response, kind):
    with pytest.raises(kind) as caught:
        lastword.unwrap(response, ask(messages=[{"role": "user", "content": SECRET}], stop=SECRET))
    error, ending = caught.value, caught.value.ending
    assert isinstance(error, lastword.IncompleteResponse)
    assert ending.text == SECRET
    assert str(error).startswith(ending.summary)
    assert SECRET not in f"{error} {error!r} {ending!r} {ending.tool_calls} {pretty_repr(ending)}"
    for twin in (pickle.loads(pickle.dumps(error)), copy.deepcopy(error)):
        assert (type(twin), twin.ending, str(twin)) == (kind, ending, str(error))
    assert lastword.unwrap(response, accept={ending.finish}) == SECRET


def test_an_ending_is_immutable_and_hashable():
    ending = lastword.diagnose(chat(None, "tool_calls", tool_calls=[function('{"a": []}')]))
    with pytest.raises(AttributeError):
        ending.finish = "stop"
    assert ending in {ending}


def test_tool_calls():
    whole = chat(None, "tool_calls", tool_calls=[function('{"a": 1}'), function("", id="2")])
    assert lastword.tool_calls(whole) == [
        lastword.ToolCall("call_1", "write_file", {"a": 1}, '{"a": 1}'),
        lastword.ToolCall("2", "write_file", {}, ""),
    ]
    assert lastword.tool_calls(chat()) == []
    with pytest.raises(lastword.Truncated):
        lastword.tool_calls(chat(None, "length", tool_calls=[function("")]))


def test_every_choice_must_be_whole_or_accepted():
    body = sse(chunk("a", "stop"), chunk("b", "length", 1), chunk("c", "content_filter", 2))
    ending = lastword.diagnose(body)
    assert (ending.text, [c.finish for c in ending.choices]) == (
        "b",
        ["stop", "length", "content_filter"],
    )
    with pytest.raises(lastword.Filtered):
        lastword.unwrap(body, accept={"length"})
    assert lastword.unwrap(body, accept={"length", "content_filter"}) == "a"


def test_a_huge_choice_index_costs_nothing_and_endless_choices_are_refused():
    assert len(lastword.diagnose(sse(chunk("a"), chunk("b", index=10**12))).choices) == 2
    with pytest.raises(lastword.LimitExceeded, match="4,096 choices"):
        lastword.diagnose([chunk("a", index=index) for index in range(5000)])


def test_arguments_nested_past_the_limit_are_refused():
    nested = []
    for _ in range(1_000_000):
        nested = [nested]
    call = {"type": "tool_use", "id": "t", "name": "f", "input": {"a": nested}}
    with pytest.raises(lastword.LimitExceeded):
        lastword.diagnose(message([call], "tool_use"))


def test_an_sdk_objects_arguments_are_not_changed():
    call = {"type": "tool_use", "id": "t", "name": "f", "input": {"a": float("inf"), "b": None}}
    reply = anthropic.types.Message.model_validate(message([call], "tool_use"))
    assert lastword.tool_calls(reply)[0].arguments == call["input"]


def test_usage_is_as_reported():
    usage = lastword.diagnose(chat(usage=chat_usage(9, 4, 2))).usage
    assert usage == lastword.Usage(input_tokens=4, output_tokens=9, reasoning_tokens=2)
    assert lastword.diagnose(chat()).usage == lastword.Usage(None, None, None)


def test_importing_loads_no_sdk_server_or_command_line_library():
    code = "import sys; from lastword import *; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    heavy = {
        "openai",
        "anthropic",
        "httpx",
        "httpx2",
        "aiohttp",
        "typer",
        "rich",
        "pydantic",
        "anyio",
    }
    assert not (heavy | {"jsonschema", "opentelemetry"}) & set(loaded.stdout.split())
