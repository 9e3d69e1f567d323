"""Random dialects, answers, faults, byte splits and policies, through the real SDKs."""

import os
import random

import pytest

import lastword
from lastword.repair import memory
from lastword.testing import TEXT, FakeProvider
from tests.support.sdks import DIALECT_ROUTES, ROUTES, call, close, make_client

RUNS = int(os.environ.get("LASTWORD_PROPERTY_RUNS", "60"))
NAMES = [*DIALECT_ROUTES, "mistral", "anthropic-bedrock", "cohere-v1", "ollama-generate"]

TEXTS = [
    TEXT,
    "长江发源于青藏高原，流经十一个省区，最后注入东海。沿岸城市众多，航运发达。每年夏季，中下游常有洪水，因此修建了许多水库。",
    "```python\ndef area(width, height):\n    return width * height\n\n\n"
    "print(area(3, 4))\n```\nIt prints 12.",
]
LEAD_IN = "I will write the file now, and then tell you what is in it."
ARGUMENTS = {"path": "a.txt", "content": TEXT[:200]}
RECORD = {
    "name": "Ada",
    "items": [{"part": number, "note": f"crate {number}"} for number in range(9)],
}


def script(fake, rng, has_tools):
    """Scripts a turn, and returns it with the request's fields, the text and the calls."""
    kind = rng.choice(["text", "text", "json", "call", "text and calls"][: 5 if has_tools else 3])
    if kind == "text":
        text = rng.choice(TEXTS)
        return fake.answer(text), {}, text, []
    if kind == "json":
        turn = fake.json(RECORD)
        return turn, {"json": has_tools}, turn.texts[0], []
    text, count = ("", 1) if kind == "call" else (LEAD_IN, 2)
    turn = fake.answer(text)
    for _ in range(count):
        turn.tool_call("write_file", ARGUMENTS)
    return turn, {"tools": True}, text, [("write_file", ARGUMENTS)] * count


def add_fault(turn, rng, route):
    at = rng.choice([0, 1, rng.randrange(60), rng.randrange(60), None])
    place = {"at": at} if rng.random() < 0.5 else {"byte": rng.randrange(3000)}
    faults = [
        lambda: turn.cut(at),
        lambda: turn.overthink(),
        lambda: turn.close(**place),
        lambda: turn.close(**place),
        lambda: turn.http_error(503),
        lambda: turn.disconnect(**place),
        lambda: turn.reset(**place),
        lambda: turn.error(at),
        lambda: turn.rate_limit(at),
        lambda: (
            turn.empty(times=1) if route.has_tools else turn.cut(at)
        ),  # Completions may be empty.
        lambda: turn.pause(at) if route.dialect == "anthropic" else turn.close(at),
        lambda: rng.choice([turn.filter, turn.unknown_reason, turn.no_reason, turn.loop])(at),
    ]
    rng.choice(faults)()


def draw_policy(rng):
    choices = {
        "on_length": ["raise_budget", "continue", "fail"],
        "delivery": ["live", "buffered"],
        "on_incomplete": ["mark", "pass"],
        "max_requests": [1, 2, 3, 8],
        "max_repair_tokens": [0, 30, 150, 600],
        "abort_loops": [True],
    }
    fields = {name: rng.choice(values) for name, values in choices.items() if rng.random() < 0.25}
    return lastword.Policy(max_wait=0.01, **fields)


def one_run(name, client, fake, seed):
    rng, route = random.Random(f"{name} {seed}"), ROUTES[name]
    memory.forget()
    fake.clear()
    fake.prefill = rng.choice(["honour", "echo", "ignore", "reject"])
    fake.chunk, fake.split = rng.choice([4, 4, 9, 40]), rng.choice([None, None, 53, 700])
    turn, fields, text, calls = script(fake, rng, route.has_tools)
    if rng.random() < 0.3 and route.has_tools:
        turn.reasoning(tokens=8)
    if rng.random() < 0.15 and route.dialect in ("anthropic", "openai-responses"):
        turn.search("tides")
    for _ in range(rng.choice([0, 1, 1, 2, 2, 3, 4])):
        add_fault(turn, rng, route)
    if any(fault.kind == "pause" for fault in turn.faults):
        fake.prefill = "honour"  # A server that pauses a turn also takes it back.
        turn.faults = [
            fault for fault in turn.faults if fault.kind != "empty"
        ]  # And may add nothing.
    cap, stream, policy = rng.choice([20, 70, 1000, 1000]), rng.random() < 0.7, draw_policy(rng)
    fake.output_limit = rng.choice([None, None, max(cap, 120)])
    options = {field: getattr(policy, field) for field in policy.__struct_fields__}
    with lastword.options(**options), lastword.capture() as endings:
        seen = call(name, client=client, cap=cap, stream=stream, **fields)
    assert fake.wait_idle(connections=False)
    if not endings:  # An HTTP error before any answer is the SDK's own.
        assert (
            seen.error and not seen.text and all(r.status != 200 or r.fault for r in fake.requests)
        )
        return "passed"
    [ending] = endings
    check_bounds(ending, fake, policy)
    loops = any(fault.kind == "loop" for fault in turn.faults)
    if ending.complete:
        assert (seen.error, seen.text, seen.calls, ending.text) == (None, text, calls, text)
        return "whole"
    shown = seen.text.removesuffix(policy.marker) if policy.on_incomplete == "mark" else seen.text
    assert loops or (text.startswith(shown) and text.startswith(ending.text))
    assert not seen.calls or policy.delivery == "live"
    if ending.record.outcome == "marked":
        assert seen.error is None
        assert not lastword.diagnose(seen.response, dialect=route.dialect).complete
        assert (shown != seen.text) == (policy.on_incomplete == "mark")
    else:
        assert isinstance(seen.error, lastword.IncompleteResponse)
        assert ending.text.startswith(shown)
    return "named"


def check_bounds(ending, fake, policy):
    attempts = ending.record.attempts
    taken = [a for a in attempts if a.action != "resume" and a.status not in (None, 503)]
    little_to_show = [a for a in taken if a.finish != "length" and a.status == 200]
    assert len(taken if policy.max_requests else little_to_show) <= (policy.max_requests or 4)
    # The SDK may have retried before the first answer.
    assert sum(r.status == 200 and not r.fault for r in fake.requests) <= len(attempts)
    repairs = [a for a in attempts if a.action not in ("first", "resume")]
    allowance = 4096 if policy.max_repair_tokens is None else policy.max_repair_tokens
    assert sum(attempt.output_tokens or 0 for attempt in repairs) <= allowance


@pytest.mark.parametrize("name", NAMES)
def test_the_whole_answer_or_its_cause(name):
    with FakeProvider() as fake:
        retries = {"max_retries": 0} if name.startswith(("openai", "anthropic")) else {}
        client = make_client(name, fake.url, guard=True, **retries)
        results = []
        for seed in range(RUNS):
            try:
                results.append(one_run(name, client, fake, seed))
            except AssertionError as error:
                error.add_note(f"seed {seed}: {[(r.kind, r.fault, r.cap) for r in fake.requests]}")
                raise
        close(client)
    assert results.count("whole") > RUNS / 4 and results.count("named") > RUNS / 20
