"""Odd servers' bytes through the official SDKs: what the caller reads is what lastword judged."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anthropic
import httpx2
import openai
import pytest

import lastword
from tests.support.wire import ask, chat, chat_usage, chunk, function, message, response, sse

TOOLS = [{"type": "function", "function": {"name": "tide", "parameters": {"type": "object"}}}]
LEAK = '<tool_call>\n{"name": "tide", "arguments": {"port": "Brest"}}\n</tool_call>'
CALL = function('{"port": "Brest"}', "tide", index=0)
SENTENCE = "High water is at six."


def serving(*bodies, sdk=openai.OpenAI, content_type="text/event-stream", **policy):
    """A guarded client whose server gives these bodies in turn, and the requests that it gets."""
    sent = []

    def answer(request):
        sent.append(json.loads(request.content))
        body = bodies[min(len(sent), len(bodies)) - 1]
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        events = [event + b"\n\n" for event in body.split(b"\n\n") if event]
        return httpx2.Response(200, headers={"content-type": content_type}, content=iter(events))

    http = httpx2.Client(transport=httpx2.MockTransport(answer))
    client = sdk(base_url="http://127.0.0.1:9", api_key="dummy", http_client=http, max_retries=0)
    return lastword.guard(client, max_wait=0, **policy), sent


def read_chat(client, shown=None, **fields):
    shown, calls = [] if shown is None else shown, {}
    for event in client.chat.completions.create(**ask(stream=True, **fields)):
        if delta := event.choices and event.choices[0].delta:
            shown.append(delta.content or "")
            for call in delta.tool_calls or ():
                calls[call.index] = calls.get(call.index, "") + call.function.arguments
    return "".join(shown), list(calls.values())


def in_pieces(text, *ending):
    pieces = [text[at : at + 3] for at in range(0, len(text), 3)]
    return sse(*map(chunk, pieces), *(ending or (chunk(None, "stop"), "[DONE]")))


@pytest.mark.parametrize("lead", ["", "I will look it up.\n\n"])
@pytest.mark.parametrize(
    ("markup", "ending"),
    [
        (LEAK, ()),
        (LEAK[:30], (chunk(None, "length"), "[DONE]")),
        (LEAK[:30], (chunk(""),)),
        ('tide(port="Brest")', ()),
        ('commentary to=functions.tide json{"port": "Brest"}', ()),
        ('```json\n{"name": "tide", "arguments": {"port": "Brest"}}\n```', ()),
    ],
)
def test_a_leaked_call_becomes_a_real_one_and_no_markup_is_shown(lead, markup, ending):
    real = sse(chunk(tool_calls=[CALL]), chunk(None, "tool_calls"), "[DONE]")
    client, sent = serving(in_pieces(lead + markup, *ending), real)
    assert read_chat(client, tools=TOOLS, max_tokens=50) == (lead, ['{"port": "Brest"}'])
    assert len(sent) == 2 and "<tool_call>" not in json.dumps(sent[1])


def test_a_call_that_leaks_twice_raises_with_no_markup_shown():
    client, _ = serving(in_pieces("One moment.\n" + LEAK))
    shown = []
    with pytest.raises(lastword.ProviderFailed, match="leaked_call"):
        read_chat(client, shown, tools=TOOLS)
    assert "".join(shown) == "One moment.\n"


def test_markup_that_is_no_call_is_delivered():
    text = f"It looks like this:\n```\n{LEAK}\n```"
    client, sent = serving(in_pieces(text))
    assert (read_chat(client, tools=TOOLS), len(sent)) == ((text, []), 1)


def test_a_stream_that_drops_in_an_example_of_a_call_loses_no_text():
    text = 'A call is JSON:\n{"name": "tide", "arguments": {}}\nThat is all there is to it.'
    client, sent = serving(in_pieces(text[:48], chunk("")), in_pieces(text))
    assert read_chat(client, tools=TOOLS) == (text, [])
    assert sent[0] == sent[1]


def test_a_call_cut_under_a_tool_label_with_no_usage_gets_a_larger_cap():
    cut, whole = (
        sse(chunk(None, "tool_calls", tool_calls=[call]), "[DONE]")
        for call in (function('{"port": "Br', "tide", index=0), CALL)
    )
    client, sent = serving(cut, whole)
    assert read_chat(client, tools=TOOLS, max_tokens=20) == ("", ['{"port": "Brest"}'])
    assert sent[1]["max_tokens"] > 20


def dropping(text, read):
    return in_pieces(text, chunk(None, "stop"), {"choices": [], "usage": chat_usage(9, read)})


@pytest.mark.parametrize("delivery", ["buffered", "text"])
def test_a_dropped_prompt_is_shrunk_unless_the_invented_answer_was_delivered(delivery):
    def shrink(request):
        return request | {"messages": [{"role": "user", "content": "Less."}]}

    bodies = dropping("There is no tide.", 512), dropping(SENTENCE, 9)
    client, sent = serving(*bodies, shrink=shrink, delivery=delivery)
    long = [{"role": "user", "content": "tide " * 900}]
    if delivery == "buffered":
        assert read_chat(client, messages=long) == (SENTENCE, [])
    else:
        with pytest.raises(lastword.ProviderFailed, match="read 512 tokens"):
            read_chat(client, messages=long)
        assert len(sent) == 1


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (sse(chunk("High water "), chunk(None, "stop"), "[DONE]", chunk("is at six.")), (SENTENCE, [])),
        (sse(chunk("Wait."), chunk(None, "stop"), "[DONE]", chunk(tool_calls=[CALL]), "[DONE]"), ("Wait.", ['{"port": "Brest"}'])),
        (sse(chunk(SENTENCE, "stop"), "[DONE]", {"error": {"message": "late"}}), (SENTENCE, [])),
        (in_pieces(SENTENCE).replace(b"\n\n", b"\n"), (SENTENCE, [])),
        (sse(*(chunk(tool_calls=[function(*call, index=0)]) for call in [("{}", "tide", "a"), ('{"a"', "tide", "b"), (":1}", None, None)]), chunk(None, "tool_calls"), "[DONE]"), ("", ["{}", '{"a":1}'])),
        (sse(chat(SENTENCE), "[DONE]"), (SENTENCE, [])),
        (sse(chunk(SENTENCE), chat(SENTENCE), "[DONE]"), (SENTENCE, [])),
        (sse(chunk("High water ", index=1), chunk("is at six.", "stop", index=2)), (SENTENCE, [])),
        (sse(chunk(audio={"data": "AAAA"}), chunk(audio={"expires_at": 1}), "[DONE]"), ("", [])),
    ],
)  # fmt: skip
def test_the_sdk_reads_the_whole_answer(body, expected):
    client, sent = serving(body)
    assert (read_chat(client, tools=TOOLS), len(sent)) == (expected, 1)


def test_a_server_that_stays_open_after_its_sentinel_does_not_hold_the_caller():
    over = threading.Event()

    class Lingering(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response_only(200)
            self.end_headers()
            self.wfile.write(in_pieces("High water"))
            over.wait(60)

    with ThreadingHTTPServer(("127.0.0.1", 0), Lingering) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        with lastword.guard(openai.OpenAI(base_url=url, api_key="dummy", timeout=None)) as client:
            got = read_chat(client, tools=TOOLS)
        over.set()
    assert got == ("High water", [])


def messages_stream(*texts):
    deltas = [{"type": "text_delta", "text": text} for text in texts]
    return sse(
        {"type": "message_start", "message": message([], None)},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "end_turn"},
            "usage": {"output_tokens": 6},
        },
        {"type": "message_stop"},
    )


def test_a_chunk_with_no_field_name_gets_one():
    bare = sse(chunk("is at six.")).removeprefix(b"data: ")
    body = sse(chunk("High water ")) + bare + sse(chunk(None, "stop"), "[DONE]")
    assert read_chat(serving(body)[0]) == (SENTENCE, [])


def test_events_with_no_name_get_one():
    body = messages_stream("High ", "water ", "is at six.")
    client, _ = serving(body.replace(b"event: content_block_delta\n", b""), sdk=anthropic.Anthropic)
    with client.messages.stream(**ask(max_tokens=99)) as stream:
        assert stream.get_final_text() == SENTENCE


def responses_stream(*deltas):
    place = {"output_index": 0, "content_index": 0, "item_id": "m"}
    return sse(
        {"type": "response.created", "response": response([], "in_progress")},
        *({"type": "response.output_text.delta", "delta": delta, **place} for delta in deltas),
        {"type": "response.output_text.done", "text": SENTENCE, **place},
        {"type": "response.completed", "response": response(SENTENCE)},
    )


def read_responses(stream):
    return "".join(getattr(event, "delta", "") for event in stream)


@pytest.mark.parametrize("deltas", [(), ("High ",), ("High ", "water is at six.")])
def test_deltas_that_stop_short_of_the_final_copy_are_completed(deltas):
    client, sent = serving(responses_stream(*deltas))
    stream = client.responses.create(model="m", input="Go.", stream=True)
    assert (read_responses(stream), len(sent)) == (SENTENCE, 1)


@pytest.mark.parametrize("has_item_event", [False, True])
def test_a_message_that_comes_only_whole_gets_its_deltas(has_item_event):
    whole = response(SENTENCE)
    done = {"type": "response.output_item.done", "output_index": 0, "item": whole["output"][0]}
    body = sse(
        {"type": "response.created", "response": response([], "in_progress")},
        *[done] * has_item_event,
        {"type": "response.completed", "response": whole},
    )
    with serving(body)[0].responses.stream(model="m", input="Go.") as stream:
        assert read_responses(stream) == stream.get_final_response().output_text == SENTENCE


def test_calls_in_blocks_of_one_index_are_kept_apart():
    def call(id, arguments):
        start = {"type": "tool_use", "id": id, "name": "tide", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": arguments}
        return [
            {"type": "content_block_start", "index": 0, "content_block": start},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
        ]

    body = sse(
        {"type": "message_start", "message": message([], None)},
        *call("a", '{"n": 1}'),
        *call("b", '{"n": 2}'),
        {
            "type": "message_delta",
            "delta": {"stop_reason": "tool_use"},
            "usage": {"output_tokens": 9},
        },
        {"type": "message_stop"},
    )
    with serving(body, sdk=anthropic.Anthropic)[0].messages.stream(**ask(max_tokens=99)) as stream:
        assert [block.input for block in stream.get_final_message().content] == [{"n": 1}, {"n": 2}]


def test_a_delta_that_is_lost_in_the_middle_raises():
    body = responses_stream("High ", "is at six.")
    assert lastword.unwrap(body) == SENTENCE
    with pytest.raises(lastword.ProviderFailed, match="do not add up"):
        read_responses(serving(body)[0].responses.create(model="m", input="Go.", stream=True))
    with pytest.raises(lastword.ProviderFailed, match="do not add up"):
        list(lastword.watch([body]))


def test_a_final_copy_may_begin_with_the_callers_prefill():
    create = serving(responses_stream("water is at six."))[0].responses.create
    turns = [{"role": "user", "content": "Go."}, {"role": "assistant", "content": "High"}]
    events = list(create(model="m", input=turns, stream=True))
    assert events[-1].type == "response.completed"
    with pytest.raises(lastword.ProviderFailed, match="do not add up"):
        list(create(model="m", input="Go.", stream=True))


def test_a_delta_that_comes_twice_raises():
    body = responses_stream("High ", "High ", "water is at six.")
    assert lastword.unwrap(body) == SENTENCE
    with pytest.raises(lastword.ProviderFailed, match="do not add up"):
        read_responses(serving(body)[0].responses.create(model="m", input="Go.", stream=True))


def item_events(index, item, *, closed=None):
    added = {"type": "response.output_item.added", "output_index": index}
    events = [added | {"item": item | {"arguments": ""} if "arguments" in item else item}]
    if "arguments" in item:
        kind = "response.function_call_arguments.delta"
        events.append({"type": kind, "output_index": index, "delta": item["arguments"]})
    done = {"type": "response.output_item.done", "output_index": index, "item": closed or item}
    return [*events, done]


FIRST, SECOND = (
    {"type": "function_call", "call_id": port, "name": "tide", "arguments": f'{{"port": "{port}"}}'}
    for port in ("Brest", "Cork")
)
THOUGHT = {"type": "reasoning", "summary": []}
SAID = response(SENTENCE)["output"][0]


@pytest.mark.parametrize(
    ("events", "output"),
    [
        (item_events(0, THOUGHT), [THOUGHT, FIRST]),
        (item_events(0, THOUGHT), [THOUGHT, SAID]),
        (item_events(0, FIRST), [FIRST, SECOND]),
        (item_events(0, FIRST)[:-1], [FIRST]),
        (item_events(0, FIRST, closed=FIRST | {"arguments": ""}), [FIRST]),
        (item_events(0, FIRST), [FIRST | {"call_id": "renamed"}]),
    ],
)
def test_each_item_of_the_final_copy_is_closed_once(events, output):
    created = {"type": "response.created", "response": response([], "in_progress")}
    body = sse(created, *events, {"type": "response.completed", "response": response(output)})
    with serving(body)[0].responses.stream(model="m", input="Go.") as stream:
        closed = [event.item for event in stream if event.type == "response.output_item.done"]
    wanted = [item.get("arguments") for item in output]
    assert [getattr(item, "arguments", None) for item in closed] == wanted
    calls = lastword.diagnose(body).tool_calls
    assert [call.raw_arguments for call in calls] == list(filter(None, wanted))


def test_text_in_the_start_of_a_block_becomes_a_delta():
    body = messages_stream("is at six.").replace(b'"text": ""', b'"text": "High water "')
    with serving(body, sdk=anthropic.Anthropic)[0].messages.stream(**ask(max_tokens=99)) as stream:
        assert "".join(stream.text_stream) == stream.get_final_text() == SENTENCE


def test_a_body_is_a_body_whatever_its_content_type():
    client, _ = serving(chat(SENTENCE))
    assert client.chat.completions.create(**ask()).choices[0].message.content == SENTENCE


def test_a_stream_in_reply_to_a_request_for_a_body_raises():
    client, sent = serving(in_pieces(SENTENCE))
    with pytest.raises(lastword.ProviderFailed, match="stream=True"):
        client.chat.completions.create(**ask())
    assert len(sent) == 1


def test_a_turn_of_hosted_tools_is_whole():
    turns = [
        {"role": "assistant", "content": "", "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "call_1", "content": "six"},
        {"role": "assistant", "content": SENTENCE},
    ]
    body = {
        "object": "chat.multi_completion",
        "choices": [{"finish_reason": "stop", "messages": turns}],
    }
    assert lastword.unwrap(body) == SENTENCE


@pytest.mark.parametrize(
    ("usage", "output", "reasoning"),
    [
        ({"total_tokens": 110}, 100, 96),
        ({"total_tokens": 110, "completion_tokens_details": {"reasoning_tokens": 96}}, 100, 96),
        ({"total_tokens": 16}, 4, None),
        ({"total_tokens": 110, "prompt_audio_seconds": 3}, 4, None),
        ({"total_tokens": 110, "prompt_tokens_details": {"cached_tokens": 96}}, 4, None),
    ],
)
def test_reasoning_that_shows_only_in_the_total_is_output(usage, output, reasoning):
    counted = lastword.diagnose(chat(usage=chat_usage(4) | usage)).usage
    assert (counted.output_tokens, counted.reasoning_tokens) == (output, reasoning)


@pytest.mark.parametrize(("original", "finish"), [("gave_up", "unknown"), ("end_turn", "stop")])
def test_the_reason_that_litellm_replaced(original, finish):
    body = chat(choice={"provider_specific_fields": {"native_finish_reason": original}})
    assert lastword.diagnose(body).finish == finish


def test_a_second_message_in_the_middle_of_the_first():
    first = messages_stream("High ").partition(b"event: content_block_stop")[0]
    assert lastword.diagnose(first + messages_stream(SENTENCE)).finish == "error"


def test_the_earlier_shape_of_an_interaction():
    outputs = [{"type": "thought"}, {"type": "text", "text": SENTENCE}]
    body = {"object": "interaction", "status": "completed", "outputs": outputs}
    assert lastword.unwrap(body) == SENTENCE


@pytest.mark.parametrize(
    "body", [b"da", b'{"id": "c', b'data: {"id": "c', b"data: hello", b'data: {"a": 1}']
)
def test_a_torn_event_on_an_unknown_route_raises_and_is_not_sent_again(body):
    sent = []

    def answer(request):
        sent.append(request)
        return httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=body)

    client = lastword.http_client(transport=httpx2.MockTransport(answer))
    if body.endswith((b"}", b"hello")):
        assert client.post("http://127.0.0.1:9/ask", json=ask(stream=True)).content == body
    else:
        with pytest.raises(lastword.Interrupted):
            client.post("http://127.0.0.1:9/ask", json=ask(stream=True))
    assert len(sent) == 1


def test_a_cut_stream_of_coheres_first_api_raises_under_its_real_content_type():
    events = [{"event_type": "stream-start"}, {"event_type": "text-generation", "text": "High"}]
    body = "".join(json.dumps(event) + "\n" for event in events)
    headers = {"content-type": "application/stream+json"}
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, headers=headers, content=body))
    client = lastword.http_client(transport=transport, max_requests=1)
    with pytest.raises(lastword.Interrupted):
        client.post("http://127.0.0.1:9/v1/chat", json={"message": "Go.", "stream": True})
