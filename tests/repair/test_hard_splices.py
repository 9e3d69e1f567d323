"""Splices around searches, citations, inline reasoning and filters."""

import json

import pytest

import lastword
from tests.repair.test_scripted_attempts import GEMINI, HALF_CALL, post
from tests.support.wire import ask, chat, chunk, function, gemini, message, sse

SAID = "The tide comes in twice a day. It goes out again about six hours after"
REST = " it has turned, and leaves the bay dry."
TAIL = SAID  # It is short enough to be quoted whole.
CLAUDE = {
    "path": "/v1/messages",
    "request": ask(model="claude-opus-4-6", stream=True, max_tokens=50),
}
SEARCH = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {}}
RESULT = {"type": "web_search_tool_result", "tool_use_id": "s1", "content": []}


def claude(*blocks, reason=None):
    """A stream of these blocks; a pair is a text and its citation. Without a reason it is cut."""
    events = [{"type": "message_start", "message": message([], None)}]
    for index, block in enumerate(blocks):
        deltas = []
        if not isinstance(block, dict):
            text, *cited = [block] if isinstance(block, str) else block
            deltas = [{"type": "citations_delta", "citation": {"url": url}} for url in cited]
            deltas.append({"type": "text_delta", "text": text})
            block = {"type": "text", "text": ""}
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    ending = {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {}}
    return sse(*events, *([ending, {"type": "message_stop"}] if reason else []))


def blocks_of(body):
    reader = lastword.diagnosis.read_body(body)
    return [block.get("text") or block["type"] for block in reader.content()]


def test_a_search_that_is_cut_leaves_no_call_without_its_result():
    body, _ = post([claude(SEARCH), claude(SEARCH, RESULT, "Hi.", reason="end_turn")], **CLAUDE)
    assert blocks_of(body) == [SEARCH["type"], RESULT["type"], "Hi."]


def test_a_buffered_continuation_drops_a_call_without_its_result():
    bodies = [message([{"type": "text", "text": SAID}, SEARCH], "max_tokens"), message(TAIL + REST)]
    request = CLAUDE["request"] | {"stream": False}
    body, _ = post(bodies, "/v1/messages", request, on_length="continue")
    assert blocks_of(body) == [SAID + REST]


def test_a_paused_calls_result_is_delivered_once_and_sent_back():
    paused = claude(SEARCH, reason="pause_turn")
    bodies = [paused, claude(RESULT), claude(RESULT, SAID), claude(TAIL + REST, reason="end_turn")]
    body, sent = post(bodies, **CLAUDE)
    assert blocks_of(body) == [SEARCH["type"], RESULT["type"], SAID + REST]
    assert sent[-1]["messages"][1]["content"] == [SEARCH, RESULT, {"type": "text", "text": SAID}]


def test_a_continuations_search_is_kept_for_the_text_that_cites_it():
    later = claude(SEARCH, RESULT, TAIL + REST * 5, (" So it says.", "u"), reason="end_turn")
    body, _ = post([claude(SAID), later], **CLAUDE)
    assert blocks_of(body) == [SAID + REST * 5, SEARCH["type"], RESULT["type"], " So it says."]


def test_a_citation_never_spreads_over_the_continuation():
    body, _ = post([claude((SAID, "u")), claude(TAIL + REST, reason="end_turn")], **CLAUDE)
    assert blocks_of(body) == [SAID, REST]


def test_a_continuations_offsets_are_dropped():
    later = gemini(TAIL + REST)
    later["candidates"][0]["groundingMetadata"] = {"groundingSupports": [1], "groundingChunks": [2]}
    body, _ = post([sse(gemini(SAID, None)), sse(later)], GEMINI, {"contents": []})
    assert lastword.unwrap(body) == SAID + REST
    assert b"groundingChunks" in body and b"groundingSupports" not in body


def quoted(*events, **policy):
    return post([sse(chunk(SAID)), sse(*events)], max_requests=2, **policy)[0]


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_inline_reasoning_that_quotes_the_tail_is_not_joined(size):
    reply = f"<think>\nOkay, I am to go on from: {TAIL} - it stops there.</think>\n\n{TAIL}{REST}"
    pieces = [chunk(reply[at : at + size]) for at in range(0, len(reply), size)]
    assert lastword.unwrap(quoted(*pieces, chunk(None, "stop"))) == SAID + REST


@pytest.mark.parametrize(
    "reply",
    [
        chunk(f"<think>So: {TAIL} and so on.", "stop"),
        chunk(f"I'm sorry, my answer stopped at: {TAIL} and I cannot see more.", "stop"),
        chunk(f"{TAIL} [the response was cut off here]", "stop"),
        chunk(TAIL, "tool_calls", tool_calls=[function("{}", index=0)]),
        chunk(TAIL + REST, "stop", images=[{}]),
    ],
)
def test_what_only_looks_like_a_continuation(reply):
    with pytest.raises(lastword.Interrupted, match="did not join"):
        quoted(reply)


def test_the_text_for_one_tool_is_not_followed_by_a_call_to_another():
    first = sse(chunk("I will write it."), chunk(**HALF_CALL))
    other = sse(
        chunk("Deleting."), chunk(None, "tool_calls", tool_calls=[function("{}", "delete")])
    )
    with pytest.raises(lastword.Interrupted):
        post([first, other], max_requests=2)


def test_filtered_text_never_goes_out_under_a_milder_reason():
    bodies = [chat("Cut", "length"), chat("A longer text, which was filtered", "content_filter")]
    assert lastword.diagnose(post(bodies, on_incomplete="pass")[0]).text == "Cut"
    with pytest.raises(lastword.Truncated, match="A filter stopped the answer"):
        post(bodies)
    streamed = quoted(chunk(TAIL + REST * 5), chunk(None, "content_filter"), on_incomplete="mark")
    assert lastword.diagnose(streamed).finish == "content_filter"


def test_a_body_for_a_stream_is_named_where_the_sdk_would_see_nothing():
    body = json.dumps(chat()).encode()
    assert post([body])[0] == body
    with pytest.raises(lastword.ProviderFailed, match="stream=False"):
        post([body], headers={"x-stainless-lang": "python"})
