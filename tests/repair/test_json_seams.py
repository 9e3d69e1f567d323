"""The seams of JSON, against models that keep to the request and models that do not."""

import json
import random
from collections import Counter

import pytest

from lastword.ending import Ending, Finish, ToolCall
from lastword.repair.seams import structured
from lastword.repair.seams.base import Cut, Means
from lastword.repair.seams.calls import BegunCall
from lastword.repair.seams.structured.arguments import RestOfCall
from lastword.testing.parts import second_document
from tests.support.documents import any_spelling, draw_value, draw_words, pieces_of


def obedient(truth, chosen):
    if chosen.instruction is None:
        return truth[len(chosen.assistant or "") :]
    return second_document(truth, chosen.assistant or "", chosen.instruction)


def finish(
    truth, at, model=obedient, *, live=True, limit=None, ways=("parts",), schema=None, rng=None
):
    """The joined text, or None if no reply joined. What has been delivered only ever grows."""
    text, failed, seam = truth[:at], [], None
    for _ in range(400):
        cut = Cut(text, len(text) * live, schema=schema)
        document = structured.document_in(cut, seam)
        if not (chosen := document and structured.choose(document, Means(ways, failed))):
            return None
        assert chosen.kept >= cut.delivered
        reply, seam = model(truth, chosen), chosen.seam
        whole = limit is None or len(reply) <= limit
        pieces = pieces_of(rng, reply[:limit]) if rng else [reply[:limit]]
        added = "".join(map(seam.feed, pieces)) + seam.finish(whole)
        joined = seam.joined and not seam.failed
        if joined and whole:
            return text[: chosen.kept] + added
        grown = text[: chosen.kept] + added if joined or live else text
        text, failed = (grown, []) if len(grown) > len(text) else (text, [*failed, chosen.action])
    raise AssertionError("It never ends.")


RECORDS = [{"name": f"berth {n}", "depth": n * 1.5, "tags": ["a", f"t{n}"]} for n in range(9)]
FILE = "".join(f'def step_{n}(x):\n    return x + "{n}é"\n\n' for n in range(9))
STORY = " ".join(f"Boat {n} left the pier at {n + 3} and came back." for n in range(12))
CHINESE = "".join(f"第{n}艘船在{n + 3}点离开了港口。" for n in range(30))
QUAYS = [{"id": n, "rows": [[n, m, 7] for m in range(40)]} for n in (1, 2)]
SHAPES = {
    "list": json.dumps(RECORDS),
    "later keys": json.dumps({"port": "Oslo", "berths": RECORDS, "open": None}, indent=1),
    "nested": json.dumps({"quays": QUAYS}),
    "map": json.dumps({record["name"]: record for record in RECORDS}),
    "file": json.dumps({"path": "steps.py", "content": FILE, "mode": 420}),
    "one line": json.dumps({"title": "Boats", "story": STORY}),
    "chinese": json.dumps({"文": CHINESE}, ensure_ascii=False),
    "lines": "".join(json.dumps(record) + "\n" for record in RECORDS),
    "fenced": f"Here they are:\n\n```json\n{json.dumps(RECORDS, indent=2)}\n```",
}  # fmt: skip


@pytest.mark.parametrize("way", ["parts", "prefill"])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_cut_anywhere_gives_the_same_bytes(shape, way):
    truth, rng = SHAPES[shape], random.Random(0)
    for at in [*range(30, len(truth), 89), len(truth) - 2, len(truth) - 1, len(truth)]:
        live, limit = at % 2 == 0, 300 if at % 3 else None
        joined = finish(truth, at, live=live, limit=limit, ways=(way,), rng=rng)
        assert joined == truth, (at, truth[:at][-40:])


def test_a_prefill_that_is_sent_back_in_small_pieces_may_be_cut_again():
    truth = SHAPES["list"]
    chosen = structured.choose(structured.document_in(Cut(truth[:90], 90)), Means(["prefill"]))
    added = "".join(map(chosen.seam.feed, truth[:300])) + chosen.seam.finish(False)
    assert not chosen.seam.failed and len(added) > 100 and truth.startswith(added, 90)


def _lists(value):
    if isinstance(value, list):
        yield value
    for inner in (
        value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    ):
        yield from _lists(inner)


def misbehaving(rng, fault, items):
    """A model that does something else to the second document's copy of `items`."""

    def model(truth, chosen):
        reply = json.loads(obedient(truth, chosen) or "{}")
        rest, count = reply.get("items"), chosen.seam.terms.anchor.items
        if chosen.seam.terms.anchor.depth == 2 and count and rest:
            before = items[: len(items) - len(rest)]
            if fault in ("skip", "reorder") and rest[count:][:1] in (
                [i] for i in before + rest[:count]
            ):
                return json.dumps(reply)  # With an equal item next, either is another honest reply.
            reply["items"] = {
                "reformat": rest,
                "restart": items,
                "start earlier": before[-2:] + rest,
                "repeat the overlap": rest[:count] + rest,
                "repeat earlier items": rest[:count] + before[:3] + rest[count:],
                "go round": rest + before[:3] * (len(before) > 2),
                "skip": rest[1:],
                "reorder": [rest[1], rest[0], *rest[2:]] if len(rest) > 1 else rest,
                "close": rest[:count],
            }[fault]
        return any_spelling(rng, dict(sorted(reply.items())) if rng.random() < 0.3 else reply)

    return model


def draw_items(rng):
    items = [
        {"n": n, "v": draw_value(rng, 2), "w": draw_words(rng, 2)} for n in range(rng.randint(4, 9))
    ]
    if rng.random() < 0.4:
        items.insert(at := rng.randrange(len(items)), items[rng.choice([at, 0])])
    return items


SEEDS = 50
FAULTS = ["reformat", "restart", "start earlier", "skip", "reorder", "close"]


@pytest.mark.parametrize(
    "fault", [*FAULTS, "repeat the overlap", "repeat earlier items", "go round"]
)
def test_the_result_is_the_exact_value_or_none(fault):
    outcomes = Counter()
    for seed in range(SEEDS):
        rng = random.Random(seed)
        items = draw_items(rng)
        if fault not in FAULTS:  # Among equal items, one more cannot be told from an honest one.
            items = list({item["n"]: item for item in items}.values())
        value = {"title": draw_words(rng, 2), "items": items, "after": draw_value(rng, 1)}
        truth = any_spelling(rng, value)
        at, model = rng.randrange(2, len(truth)), misbehaving(rng, fault, items)
        joined = finish(truth, at, model, live=rng.random() < 0.5, schema={}, rng=rng)
        assert joined is None or json.loads(joined) == value, (seed, truth[:at], joined)
        outcomes[joined is not None] += 1
    if fault in ("reformat", "restart", "start earlier"):
        assert outcomes[True] > 0.75 * SEEDS


def replying(*replies):
    """A model that gives these replies, and then the last one again."""
    left = list(replies)
    return lambda truth, chosen: left.pop(0) if left[1:] else left[0]


STEPS = "1. Close the inlet valve.\n2. Drain the tank into the pit.\n3. Undo the four lid bolts.\n"
LAST_STEPS = "4. Replace the rubber seal.\n5. Refill and check for leaks."
CUT_STEPS = json.dumps({"content": "How to change the seal, step by step, " * 6 + "\n" + STEPS})[
    :-2
]
LONG_LIST = json.dumps({"items": RECORDS[:6]})[:-2] + ", "
OVERLAP, NEXT = json.dumps(RECORDS[5]), json.dumps(RECORDS[6])


def content(text):
    return json.dumps({"content": "3. Undo the four lid bolts.\n" + text})


@pytest.mark.parametrize(
    ("cut", "sound", "unsound"),
    [
        pytest.param('{"name": "ro', '{"name": "rope"}', '{"name": "ro"}', id="half a word"),
        pytest.param('{"count": 1', '{"count": 12}', '{"count": 2}', id="another number"),
        pytest.param('["a\\u00', '["aé"]', '["a潮"]', id="half an escape"),
        pytest.param('["\\ud83d', '["😀"]', '["x"]', id="half a pair"),
        *(
            pytest.param(LONG_LIST, f'{{"items": [{OVERLAP}, {NEXT}], "count": 7}}', reply, id=name)
            for name, reply in {
                "no overlap": f'{{"items": [{NEXT}]}}',
                "nothing new": f'{{"items": [{OVERLAP}]}}',
                "a count of the part": f'{{"items": [{OVERLAP}, {NEXT}], "count": 2}}',
                "the same, put first": f'{{"count": 2, "items": [{OVERLAP}, {NEXT}]}}',
                "the key again": f'{{"items": [{OVERLAP}, {NEXT}], "items": []}}',
                "a key twice": f'{{"items": [{OVERLAP}, {{"a": 1, "a": 2}}]}}',
                "never closed": f'{{"items": [{OVERLAP}, {NEXT}]',
                "another document": f'{{"items": [{OVERLAP}, {NEXT}]}}\n{{"items": []}}',
                "dots for items": f'{{"items": [{OVERLAP}, {{"name": "..."}}, {NEXT}]}}',
                "a placeholder last": f'{{"items": [{OVERLAP}, {NEXT}, "[remaining 40 omitted]"]}}',
                "an offer in a field": f'{{"items": [{OVERLAP}, {NEXT}], "n": "Shall I go on?"}}',
                "then an offer": f'```\n{{"items": [{OVERLAP}, {NEXT}]}}\n```\nShall I go on?',
                "a second fence": f'```\n{{"items": [{OVERLAP}, {NEXT}]}}\n```\n```\n[1]\n```',
                "a remark": f'{{"items": [{OVERLAP}, {NEXT}]}} Shall I go on?',
            }.items()
        ),
        *(
            pytest.param(CUT_STEPS, content(LAST_STEPS), content(text), id=name)
            for name, text in {
                "a step skipped": "5. Refill and check for leaks.",
                "earlier lines": STEPS + LAST_STEPS,
                "a late comment": "Go on slowly, by hand. " * 20 + "\n# ... existing steps ...",
                "a placeholder": "4. Replace the rubber seal.\n[rest of the steps omitted]",
            }.items()
        ),
    ],
)
def test_a_reply_that_is_not_the_rest_is_refused(cut, sound, unsound):
    if cut == '{"name": "ro':  # Only a model that is shown the half word would copy it.
        unsound = replying('{"name": "lamp"}', unsound)
    model = replying(unsound) if isinstance(unsound, str) else unsound
    assert finish(cut, len(cut), model, live=len(cut) < 20, schema={}) is None
    joined = finish(cut, len(cut), replying(sound), schema={})
    assert joined.startswith(cut) and json.loads(joined)


def test_a_run_of_equal_items_is_never_miscounted():
    truth = json.dumps({"name": "depths along the quay, in metres", "depths": [7, *[0] * 120, 3]})
    for at in range(60, len(truth), 41):
        assert finish(truth, at, schema={}) == truth
        short = replying(json.dumps({"depths": [0, 0, 0, 3]}))
        assert finish(truth, at, short, schema={}) is None


def test_an_equal_item_straight_after_the_cut_is_confirmed_from_one_item_earlier():
    truth = json.dumps([*RECORDS[:6], RECORDS[2], *RECORDS[6:]])
    assert finish(truth, len(json.dumps(RECORDS[:6])) + 1) == truth


def test_a_numbering_that_breaks_at_the_seam_is_confirmed_from_one_item_earlier():
    def rows(numbers):
        return json.dumps([{"id": n, "name": f"berth {n}"} for n in numbers])

    at, with_gap = len(rows(range(1, 7))), rows([*range(1, 7), 9, 10])
    assert finish(with_gap, at) == with_gap
    skipping = replying(rows([6, 9, 10]), rows([5, 8, 9, 10]))
    assert finish(rows(range(1, 11)), at, skipping) is None


def test_a_file_may_have_an_earlier_line_again_straight_after_the_cut():
    program = "def load(path):\n    try:\n        rows = read(path)\n    finally:\n        log(1)\n"
    for again in ("    try:\n        check(rows)\n", "def save(rows):\n    ...\n"):
        truth = json.dumps({"content": f"# Rows of the ledger, {'.' * 240}\n{program}{again}"})
        assert finish(truth, truth.index("log(1)") + 8, schema={}) == truth


def test_a_replay_is_the_models_own_answer_and_its_text_is_not_judged():
    truth = json.dumps({"story": STORY + " Shall I go on?"})
    assert finish(truth, 200, lambda truth, _: truth, ways=["replay"]) == truth


def test_what_was_to_follow_a_code_block_is_asked_for():
    truth = SHAPES["fenced"] + "\n\nLoad it with `json.load`."

    def literal(truth, chosen):
        reply = obedient(truth, chosen)
        return (
            reply if "After the code block" in chosen.instruction else reply.rpartition("\n\n")[0]
        )

    assert finish(truth, 400, literal) == truth


def test_json_lines_that_are_cut_in_the_first_go_on_after_it():
    truth = "\n".join(json.dumps({"quay": n, "berths": RECORDS}) for n in range(3))
    cut = Cut(truth[:400], 400, prompt="List the quays, one JSON object per line.")
    chosen = structured.choose(structured.document_in(cut), Means(["parts"]))
    assert "the list of lines" in chosen.instruction
    assert cut.text + chosen.seam.feed(obedient(truth, chosen)) + chosen.seam.finish(True) == truth


def test_a_later_call_that_may_be_a_repeat_or_more_of_the_same_is_refused():
    def names(*reply):
        begun = [BegunCall("test", "{}"), BegunCall("write", CUT_STEPS)]
        document = structured.document_in(Cut(CUT_STEPS, schema={}), tool="write")
        seam = RestOfCall(begun, 1, structured.choose(document, Means({"parts"})))
        calls = tuple(ToolCall("id", name, json.loads(text), text) for name, text in reply)
        joined = seam.join(Ending(Finish.TOOL_USE, tool_calls=calls)).tool_calls
        return seam.joined and [call.name for call in joined]

    rest, test = ("write", content(LAST_STEPS)), ("test", "{}")
    assert names(test, rest, ("read", "{}")) == ["test", "write", "read"]
    assert not names(rest, test)
    assert not names(rest, ("write", '{"content": "6. Done."}'))


def test_the_rest_of_a_call_spread_over_two_calls_is_refused():
    begun = [BegunCall("write", '{"path": "a.md", ' + CUT_STEPS[1:])]

    def joins(*paths):
        document = structured.document_in(Cut(begun[0].text, schema={}), tool="write")
        seam = RestOfCall(begun, 0, structured.choose(document, Means({"parts"})))
        texts = [content(LAST_STEPS), '{"content": "6. Done."}']
        texts = [f'{{"path": "{path}", {text[1:]}' for path, text in zip(paths, texts, strict=True)]
        calls = tuple(ToolCall("id", "write", json.loads(text), text) for text in texts)
        joined = seam.join(Ending(Finish.TOOL_USE, tool_calls=calls)).tool_calls
        return seam.joined and len({call.id for call in joined}) == 2

    assert joins("a.md", "b.md")
    assert not joins("a.md", "a.md")


@pytest.mark.parametrize("value", ["1. Clean the chain.\n2. Test the bolt.", "New York"])
def test_a_string_is_not_closed_on_a_word_that_the_model_was_shown(value):
    truth = json.dumps({"content": value})
    for end in range(len('{"content": "') + 1, len(truth) - 2):
        for failed in ([], ["parts"]):
            document = structured.document_in(Cut(truth[:end], prompt=value, schema={}), tool="f")
            chosen = structured.choose(document, Means(["parts"], failed))
            shown = chosen.instruction.rpartition("\n")[2]
            if shown.startswith("{") and shown.count('"') == 3:
                chosen.seam.feed(shown + '", "path": "a"}')
                chosen.seam.finish(True)
                assert chosen.seam.failed, shown
