import json
from itertools import pairwise

import pytest
from botocore.eventstream import EventStreamBuffer
from hypothesis import given, settings
from hypothesis import strategies as st

from lastword.errors import LimitExceeded
from lastword.framing import (
    DONE,
    AwsEventStream,
    JsonArray,
    JsonLines,
    ServerSentEvents,
    framer_for,
)

FRAMERS = [ServerSentEvents, JsonLines, JsonArray, AwsEventStream]
texts = st.text(st.sampled_from('ab {}[]",:\\\n\ré漢'), max_size=12)
events = st.lists(
    st.fixed_dictionaries({"delta": st.fixed_dictionaries({"text": texts})}), min_size=1
)


def frames_of(framer, body, cuts=()):
    edges = sorted({0, len(body), *(cut % (len(body) + 1) for cut in cuts)})
    return [f for a, b in pairwise(edges) for f in framer.feed(body[a:b])] + framer.close()


def payloads(body):
    return [payload for _, payload in frames_of(ServerSentEvents(), body) if payload]


@pytest.mark.parametrize("kind", FRAMERS)
@settings(derandomize=True, max_examples=60, deadline=None)
@given(events=events, cuts=st.lists(st.integers(0, 2000)))
def test_events_survive_any_split(kind, events, cuts):
    body = b"".join(kind().encode(e, first=not at) for at, e in enumerate(events)) + kind.closing
    frames = frames_of(kind(), body, cuts)
    assert b"".join(raw for raw, _ in frames) == body
    assert [json.loads(payload) for _, payload in frames if payload != DONE] == events
    assert type(framer_for(body, 1000)) is kind


@settings(derandomize=True, max_examples=400, deadline=None)
@given(
    pieces=st.lists(
        st.sampled_from(
            [b"data: {", b"}", b"\n", b"\n\n", b"\r\n", b"\r", b"event: error", b": x", b"event: a"]
        )
    ),
    cuts=st.lists(st.integers(0, 200)),
)
def test_any_event_stream_splits_alike(pieces, cuts):
    body = b"".join(pieces)
    whole, split = frames_of(ServerSentEvents(), body), frames_of(ServerSentEvents(), body, cuts)
    assert b"".join(raw for raw, _ in split) == body
    assert [p.strip() for _, p in split if p] == [p.strip() for _, p in whole if p]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (b'data:{"a":1}\r\r', [b'{"a":1}']),
        (b'id: 4\r\nevent: x\r\ndata: {"a":1}\r\n\r\n', [b'{"a":1}']),
        (b'data: {\ndata:  "a":1\ndata: }\n\n', [b'{\n "a":1\n}']),
        (b'data: {"a":1}\ndata: {"a":2}\ndata: [DONE]\n', [b'{"a":1}', b'{"a":2}', DONE]),
        (b": comment\n\n", []),
        (b'error: {"code":400}\n\n', [b'{"error":{"code":400}}']),
        (b'event: error\ndata: {"message":"x"}\n\n', [b'{"error":{"message":"x"}}']),
        (b"event: error\ndata: gone\n\n", [b'{"error":"gone"}']),
        (b'{\n "error": 1\n}\n', [b'{\n "error": 1\n}']),
    ],
)
def test_event_stream_forms(body, expected):
    assert payloads(body) == expected


def test_botocore_reads_our_frames():
    buffer = EventStreamBuffer()
    buffer.add_data(AwsEventStream().encode({"messageStop": {"stopReason": "end_turn"}}))
    buffer.add_data(AwsEventStream().encode({"error": {"type": "throttlingException"}}))
    stop, error = buffer
    assert stop.headers[":event-type"] == "messageStop"
    assert json.loads(stop.payload) == {"stopReason": "end_turn"}
    assert error.headers[":exception-type"] == "throttlingException"


@pytest.mark.parametrize("event", [{}, {"a": {}, "b": {}}, {"x" * 70_000: {}}, {"\ud83d": {}}])
def test_any_object_can_be_framed_for_aws(event):
    assert len(AwsEventStream().feed(AwsEventStream().encode(event))) == 1


def test_a_frame_with_a_wrong_checksum_is_not_read():
    frame = AwsEventStream().encode({"messageStop": {"stopReason": "max_tokens"}})
    [(_, payload)] = AwsEventStream().feed(frame.replace(b"max_tokens", b"end_turn  "))
    assert b"end_turn" not in payload


@pytest.mark.parametrize("kind", FRAMERS)
@pytest.mark.parametrize("step", [10, 10_000])
def test_an_event_past_the_limit_is_refused(kind, step):
    body, framer = kind().encode({"delta": {"text": "x" * 500}}, first=True), kind(max_event=200)
    with pytest.raises(LimitExceeded, match="200 bytes"):
        for at in range(0, len(body), step):
            framer.feed(body[at : at + step])
