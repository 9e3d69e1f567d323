"""The fake provider's bodies have the fields and the event order of real ones."""

from collections import defaultdict
from itertools import pairwise

import pytest

from lastword.jsontext import dig, loads
from tests.support.shared import body_of, records
from tests.testing.raw import WITHOUT_TURNS, events_in, post

# The dialect's recordings, and the vendors and the path by which to pick the maker's own.
SOURCES = {
    "openai-chat": ("openai-chat", {"openai"}, ""),
    "openai-completions": ("openai-completions", {"openai"}, ""),
    "openai-responses": ("openai-responses", {"openai"}, ""),
    "anthropic": ("anthropic", {"anthropic"}, ""),
    "gemini": ("gemini", {"google"}, ""),
    "bedrock": ("bedrock", {"bedrock"}, ""),
    "cohere": ("cohere", {"cohere"}, "/v2/chat"),
    "cohere-v1": ("cohere", {"cohere"}, "/v1/chat"),
    "ollama": ("ollama", {"ollama"}, "/api/chat"),
}
FREE_FORM = {"input", "args", "arguments", "parameters"}
# Random padding, and what belongs to a feature that every recorded call happens to use.
PADDING = {"p", "obfuscation", "namespace"}
# What the SDKs' types have, although no recording shows it.
UNRECORDED = {
    "openai-completions": ("system_fingerprint", "usage"),
    "bedrock": ("signature",),
    "cohere": (("content-end", "content-start"),),
    "cohere-v1": ("tool_calls", "tool-calls-generation"),
}


def kind_of(event):
    name = event.get("type") or event.get("event_type")
    if "choices" in event:
        return "ending" if dig(event, "choices", 0, "finish_reason") else bool(event["choices"])
    if "done" in event or "candidates" in event:
        return (
            "ending" if event.get("done") or dig(event, "candidates", 0, "finishReason") else True
        )
    return name or (next(iter(event)) if len(event) == 1 else "body")


def objects_in(value, place):
    """(place, keys) of each object; a typed object's place holds its type."""
    if isinstance(value, list):
        for item in value:
            yield from objects_in(item, place)
    elif isinstance(value, dict):
        place = (*place, value["type"]) if isinstance(value.get("type"), str) else place
        place = ("response",) if value.get("object") == "response" else place
        yield place, set(value) - PADDING
        for key in value.keys() - FREE_FORM:
            yield from objects_in(value[key], (*place, key))


def shapes(answers):
    found = defaultdict(list)
    for events in answers:
        for event in events:
            for place, keys in objects_in(event, (kind_of(event),)):
                found[place].append(keys)
    return found


def orders(answers):
    kinds = ([kind_of(event) for event in events] for events in answers)
    return {pair for each in kinds for pair in pairwise(["start", *each, "end"])}


def recorded(wire, stream, *, makers_only):
    dialect, vendors, path = SOURCES[wire]
    return [
        events_in(body_of(record)) if stream else [loads(body_of(record))]
        for record in records(f"recordings/{dialect}.jsonl")
        if (record["stream"], record["status"]) == (stream, 200) and record["path"].endswith(path)
        if not makers_only or (record["vendor"] in vendors and record["fidelity"] != "edited")
    ]


def faked(fake, wire, stream):
    replies = []
    for turn in (
        lambda: fake.answer("Some text."),
        lambda: fake.answer("Some text that the cap will cut." * 9),
        lambda: fake.answer("Some text.").reasoning(),
        lambda: fake.tool_call("a", x=1).tool_call("b", y=2),
    ):
        fake.clear()
        if turn().calls and wire in WITHOUT_TURNS:
            continue
        replies.append(post(fake, wire, stream=stream, cap=50))
    return [events_in(reply.content) if stream else [reply.json()] for reply in replies]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("wire", SOURCES)
def test_fields(fake, wire, stream):
    ours, excused = shapes(faked(fake, wire, stream)), set(UNRECORDED.get(wire, ()))
    makers = shapes(recorded(wire, stream, makers_only=True))
    anyones = shapes(recorded(wire, stream, makers_only=False))
    assert len(ours.keys() & makers.keys()) >= 2
    missing, invented = set(), set()
    for place, objects in ours.items():
        for keys in objects if not excused & set(place) else ():
            always = set.intersection(*makers[place]) if makers[place] else set()
            missing |= {(*place, key) for key in always - keys}
            invented |= {(*place, key) for key in keys.difference(excused, *anyones[place])}
    assert not missing
    assert not invented


@pytest.mark.parametrize("wire", SOURCES)
def test_event_order(fake, wire):
    unseen = orders(faked(fake, wire, True)) - orders(recorded(wire, True, makers_only=False))
    excused = set(UNRECORDED.get(wire, ()))
    assert not {pair for pair in unseen if not {pair, *pair} & excused}
