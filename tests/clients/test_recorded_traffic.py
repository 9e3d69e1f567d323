"""Real providers' traffic through a guarded client."""

import json
import random
from itertools import pairwise

import httpx2
import pytest

import lastword
from lastword.dialects import may_generate
from lastword.repair import memory
from tests.support.shared import body_of, records


def guardable():
    found = records("recordings/*.jsonl") + records("local-servers.jsonl") + records("cases.jsonl")
    return [r for r in found if r["request"] and may_generate(path_of(r))]


def path_of(record):
    return "/" + record["path"].partition("?")[0].partition("/")[2]


def call(record, replies, policy):
    """What the caller gets, and the requests that were sent. `replies` are bodies, in order."""
    sent, rng = [], random.Random(record["id"])

    def upstream(request):
        body = replies[min(len(sent), len(replies) - 1)]
        sent.append(request.content)
        cuts = sorted({0, len(body), *(rng.randint(0, len(body)) for _ in range(20))})
        pieces = iter([body[a:b] for a, b in pairwise(cuts)])
        headers = {"content-type": record["content_type"]}
        return httpx2.Response(record["status"], headers=headers, content=pieces)

    memory.forget()
    with lastword.http_client(policy, transport=httpx2.MockTransport(upstream)) as client:
        request = json.dumps(record["request"]).encode()
        return client.post("http://127.0.0.1" + path_of(record), content=request).content, sent


def ending_of(record, body):
    return lastword.diagnose(body, record["request"], status=record["status"])


def test_a_whole_answer_passes_byte_for_byte_in_one_request():
    for record in guardable():
        body = body_of(record)
        if ending_of(record, body).complete:
            for delivery in ("text", "live", "buffered"):
                got, sent = call(record, [body], lastword.Policy(delivery=delivery))
                assert (got, sent) == (body, [json.dumps(record["request"]).encode()]), record["id"]


def test_observing_changes_nothing():
    for record in guardable():
        with lastword.capture() as endings:
            got, sent = call(record, [body_of(record)], lastword.Policy.observe())
        assert (got, len(sent)) == (body_of(record), 1), record["id"]
        if record["status"] == 200:
            assert endings[0].finish == ending_of(record, got).finish, record["id"]


@pytest.mark.parametrize("on_incomplete", ["raise", "mark", "pass"])
def test_a_fault_that_repeats_is_never_delivered_as_whole(on_incomplete):
    policy = lastword.Policy(on_incomplete=on_incomplete, max_wait=0)
    for record in guardable():
        body = body_of(record)
        if record["status"] != 200 or ending_of(record, body).complete:
            continue
        try:
            with lastword.capture() as endings:
                got, sent = call(record, [body], policy)
        except lastword.IncompleteResponse as error:
            assert not error.ending.complete
            continue
        if endings[0].record.outcome == "repaired":
            # A mislabelled cut shows only against its cap, and this upstream ignores the new one.
            assert endings[0].attempts[0].rule, record["id"]
        elif endings[0].record.outcome == "marked":
            delivered = lastword.diagnose(got)
            assert not delivered.complete and not delivered.tool_calls, record["id"]
        else:
            assert (got, len(sent)) == (body, 1), record["id"]


def test_a_dropped_stream_is_spliced_to_exactly_the_recorded_answer():
    rng, spliced = random.Random(3), 0
    for record in guardable():
        body, terminal = body_of(record), record.get("expect", {}).get("terminal_offset")
        if not terminal or not (whole := ending_of(record, body)).complete:
            continue
        for at in (rng.randrange(terminal) for _ in range(4)):
            try:
                got, _ = call(
                    record, [body[:at], body], lastword.Policy(max_requests=6, max_wait=0)
                )
            except lastword.IncompleteResponse as error:
                assert "It was not repaired" in str(error), (record["id"], at)
                continue
            ending = lastword.diagnose(got)
            assert (ending.text, ending.tool_calls) == (whole.text, whole.tool_calls), (
                record["id"],
                at,
            )
            assert ending.finish == whole.finish or not whole.text.strip(), (record["id"], at)
            spliced += 1
    assert spliced > 300


def test_a_whole_body_is_handed_over_as_it_came():
    handed_over = 0
    for record in guardable():
        body = body_of(record)
        if ending_of(record, body).complete and "json" in record["content_type"]:
            transport = httpx2.MockTransport(lambda _, b=body: httpx2.Response(200, content=b))
            client = lastword.http_client(transport=transport)
            response = client.post("http://127.0.0.1" + path_of(record), json=record["request"])
            handed_over += 1
            assert response.content == body, record["id"]
    assert handed_over > 100
