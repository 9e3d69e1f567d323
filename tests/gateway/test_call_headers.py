"""`Lastword-*` headers."""

import pytest

from lastword import Policy
from lastword.dialects import request_for
from lastword.dialects.request import Route
from lastword.gateway.overrides import overridden
from tests.gateway.raw_upstream import whole
from tests.support import wire

CHAT = "/v1/chat/completions"
CUT = wire.chat("So far", "length", wire.chat_usage(9))


def verdict(reply):
    names = ("finish", "cause", "attempts", "outcome")
    return [reply.headers.get(f"lastword-{name}") for name in names]


def test_a_buffered_response_gives_the_ending(gateway, upstream, http):
    upstream.play(whole(CUT))
    reply = http.post(gateway.url + CHAT, json=wire.ask(max_tokens=9))
    assert verdict(reply) == ["stop", "end_turn", "2", "repaired"]


def test_accept_and_label_hold_for_one_call(gateway, upstream, http):
    upstream.play(whole(CUT))
    headers = [("lastword-accept", "refusal"), ("Lastword-Accept", "length")]
    headers.append(("Lastword-Label", "titres café".encode()))
    reply = http.post(gateway.url + CHAT, json=wire.ask(max_tokens=9), headers=headers)
    assert reply.json() == CUT and verdict(reply) == ["length", "output_budget", "1", "accepted"]
    assert gateway.line(label="titres café")["outcome"] == "accepted"
    upstream.play(whole(CUT))
    assert verdict(http.post(gateway.url + CHAT, json=wire.ask()))[-1] == "repaired"


def test_a_marked_answer(gateway, upstream, http):
    upstream.play(whole(CUT))
    headers = {"Lastword-On-Length": "fail", "Lastword-On-Incomplete": "mark"}
    headers["Lastword-Marker"] = r'"\n[cut]"'
    reply = http.post(gateway.url + CHAT, json=wire.ask(), headers=headers)
    assert reply.json()["choices"][0]["message"]["content"] == "So far\n[cut]"


def test_a_header_cannot_buy_more_requests(gateway, upstream, http):
    for _ in range(5):
        upstream.play(whole({"error": {"message": "Overloaded. Try again in 1ms"}}))
    headers = {"Lastword-Max-Requests": "5"}
    assert http.post(f"{gateway.url}/team{CHAT}", json=wire.ask(), headers=headers).is_error
    assert len(upstream.seen) == 2


def test_no_header_makes_an_observing_upstream_repair(gateway, upstream, http):
    upstream.play(whole(CUT))
    headers = {"Lastword-Accept": "refusal", "Lastword-Delivery": "text", "Lastword-Label": "seen"}
    reply = http.post(f"{gateway.url}/team/watched{CHAT}", json=wire.ask(), headers=headers)
    assert reply.json() == CUT and gateway.line(label="seen")["outcome"] == "observed"


@pytest.mark.parametrize(
    ("field", "operators", "text", "result"),
    [
        ("max_requests", 4, "2", 2),
        ("max_pauses", 10, "11", 10),
        ("max_wait", 60, "1e9", 60),
        ("max_wait", 60, "0.5", 0.5),
        ("max_repair_tokens", 100, "101", 100),
        ("max_repair_tokens", None, "8000", 8000),
        ("max_repair_tokens", None, "8001", None),
        ("idle_timeout", 5, "inf", 5),
        ("idle_timeout", None, "9", 9),
        ("first_token_timeout", 5, "6", 5),
        ("abort_loops", True, "false", True),
        ("abort_loops", False, "true", True),
        ("reasons", {"a": "stop"}, "b = length, =stop", {"a": "stop", "b": "length", "": "stop"}),
    ],
)
def test_bounds_go_down_only(field, operators, text, result):
    _, request = request_for(Route(path=CHAT), b'{"messages": [], "max_tokens": 2000}')
    policy = overridden(Policy(**{field: operators}), {field: text}, request)
    assert getattr(policy, field) == result


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("Lastword-Acept", "length", "Lastword-Accept"),
        ("Lastword-Journal", "calls.jsonl", "the headers are"),
        ("Lastword-Accept", "lenght", "not 'lenght'"),
        ("Lastword-Delivery", "", "'buffered'"),
        ("Lastword-Max-Requests", "0", "from 1 up"),
        ("Lastword-Max-Requests", "many", "a whole number"),
        ("Lastword-Max-Wait", "nan", "seconds"),
        ("Lastword-Reasons", "eos", "eos_reached=stop"),
        ("Lastword-Marker", '"open', "truncated"),
        ("Lastword-Label", "x" * 201, "200 characters"),
    ],
)
def test_a_wrong_header_is_named_before_anything_is_spent(
    gateway, upstream, http, name, value, words
):
    reply = http.post(gateway.url + CHAT, json=wire.ask(), headers={name: value})
    message = reply.json()["error"]["message"]
    assert reply.status_code == 400 and f"{name}: " in message and words in message
    assert not upstream.seen
