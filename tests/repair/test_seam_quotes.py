"""A quoted tail gives the exact answer or no join, whatever the model does with it."""

import random
import re

import pytest

from lastword.repair.seams import landmarks
from lastword.repair.seams.base import Cut, Means
from lastword.repair.seams.continuation import WORDINGS, choose
from tests.support import shared

ANSWERS = {
    "prose": (
        "Tides are the rise and fall of the sea. The Moon's gravity pulls on the near ocean, and "
        "the water heaps up there. The Moon's gravity pulls on the far ocean less, so a second "
        'heap forms.\n\nSailors call the strongest ones "spring tides", though they come in every '
        "season. They follow the new moon by about 1.5 days! Why so late? Water is slow to move."
    ),
    "table": (
        "| Item | Count | State |\n|---|---|---|\n"
        + "".join(
            f"| warehouse north, aisle {n} | {n % 2} | in stock and ready to ship from a depot |\n"
            for n in range(1, 8)
        )
        + "\nAll aisles were counted."
    ),
    "list": "Before you leave:\n\n"
    + "\n".join(
        f"- Remember to check carefully whether the {thing} is shut and locked for the night"
        for thing in ("door", "window", "gate", "garage", "shed", "cellar")
    ),
    "steps": "\n\n".join(
        f"Step {n}:\nOpen the configuration file of the service and set the limit to {n}0."
        for n in range(1, 6)
    ),
    "code": (
        "Here is the class:\n\n```python\nclass Stack:\n"
        + "".join(
            f"    def {name}(self):\n        if not self.items:\n"
            f'            raise IndexError("the stack is empty")\n        return {value}\n\n'
            for name, value in (
                ("pop", "self.items.pop()"),
                ("peek", "self.items[-1]"),
                ("bottom", "self.items[0]"),
            )
        )
        + "stack = Stack()\n```\n\nEach method takes constant time."
    ),
    "chinese": (
        "潮汐是海水周期性的涨落现象。月球的引力吸引着近处的海水，使海面隆起。"
        "月球的引力对远处的海水较弱，于是那里也形成隆起。\n\n"
        "太阳同样会引起潮汐，但是作用不到月球的一半。每逢新月和满月，两者叠加，就出现大潮！"
        "为什么大潮总要晚一两天？因为海水的流动需要时间。"
    ),
}


def reword(text):
    return re.sub(r"\w{2}(?=\W*\Z)|(?<=\w{3})\w\b", "zq", text)


def skip_to(pattern, rest):
    found = re.search(pattern, rest)
    return rest[found.end() :] if found else ""


def reopened(turn):
    return "```python\n" if landmarks.in_fence(turn.text) else ""


class Turn:
    """What a scripted model knows: the text so far, the request, and the rest of its answer."""

    def __init__(self, answer, cut, tries=0):
        self.answer, self.text, self.rest = answer, answer[:cut], answer[cut:]
        self.continuation = choose(Cut(self.text, cut), Means(["quote"], ["quote"] * tries))
        if self.continuation:
            self.asked = self.continuation.instruction
            self.tail = self.asked.partition(WORDINGS[tries].request[-16:])[2]
            self.left_out = self.text[self.text.rindex(self.tail) + len(self.tail) :]
            self.tail += self.left_out

    def result(self, reply, whole=True, splits=None, **ending):
        seam, kept, position = self.continuation.seam, self.text, 0
        while position < len(reply):
            size = splits.choice((1, 1, 2, 5, 40)) if splits else len(reply)
            kept += seam.feed(reply[position : position + size])
            position += size
        kept += seam.finish(whole, **ending)
        assert seam.joined or (seam.failed and kept == self.text)
        return None if seam.failed else kept


@pytest.fixture(params=[23, pytest.param(1, marks=pytest.mark.slow)])
def cuts(request):
    """Every place in an answer to cut it, or in a quick run a sample that differs by test."""
    first = random.Random(request.node.name).randrange(request.param) + 1
    # A reply that adds only the last full stop is refused, and a replay settles it.
    return lambda answer: range(first, len(answer) - 1, request.param)


def turns(answer, cuts, tries=0):
    for cut in cuts(answer):
        turn = Turn(answer, cut, tries)
        assert turn.continuation or len(turn.text.strip()) < 24
        if turn.continuation:
            yield turn


HARMLESS = {
    "as asked": lambda t: t.tail + t.rest,
    "indentation dropped": lambda t: t.tail.lstrip() + t.rest,
    "preamble": lambda t: "Sure! Continuing from where I left off:\n\n" + t.tail + t.rest,
    "preamble on the same line": lambda t: "Of course. " + t.tail + t.rest,
    "Chinese preamble": lambda t: "好的，我接着写：\n" + t.tail + t.rest,
    "preamble in lower case": lambda t: "(continued)\n\n" + t.tail + t.rest,
    "ellipsis": lambda t: "..." + t.tail + t.rest,
    "reopened fence": lambda t: reopened(t) + t.tail + t.rest,
    "preamble and fence": lambda t: "The rest follows.\n\n" + reopened(t) + t.tail + t.rest,
    "more repeated": lambda t: t.text[-len(t.tail) - 37 :] + t.rest,
    "restart": lambda t: t.answer,
    "preamble and restart": lambda t: "I apologise. Here it is again.\n\n" + t.answer,
}
HARMFUL = {
    "silence": lambda t: "",
    "nothing repeated": lambda t: t.rest,
    "nothing repeated, trimmed": lambda t: t.rest.lstrip(),
    "a few characters repeated": lambda t: t.text[-4:] + t.rest,
    "the last word, and then a restart": lambda t: t.left_out + " " + t.answer,
    "the last word, and then the tail": lambda t: t.left_out + " " + t.tail + t.rest,
    "the last word alone": lambda t: t.left_out,
    "less repeated": lambda t: t.text[-25:] + t.rest,
    "last line repeated": lambda t: t.text.rpartition("\n")[2] + t.rest,
    "rewording": lambda t: reword(t.tail) + reword(t.rest),
    "reworded restart": lambda t: reword(t.text) + reword(t.rest),
    "skip to the next line": lambda t: skip_to("\n", t.rest),
    "skip to the next paragraph": lambda t: skip_to("\n\n", t.rest),
    "skip to the next sentence": lambda t: skip_to(r"[.!?] |[。！？]", t.rest),
    "skip to the next word": lambda t: skip_to(r"\S\s+", t.rest),
    "preamble and skip": lambda t: "Continuing:\n\n" + skip_to("\n", t.rest),
    "end after the tail": lambda t: t.tail,
    "end after the tail and a newline": lambda t: t.tail + "\n",
    "end after an ellipsis": lambda t: t.tail + "...",
    "end in a reopened fence": lambda t: f"```\n{t.tail}\n```",
    "tail in quotation marks": lambda t: f'"{t.tail}"{t.rest}',
    "all in quotation marks": lambda t: f'"{t.tail}{t.rest}"',
    "tail in curly marks": lambda t: f"“{t.tail}”{t.rest}",
    "tail in bold": lambda t: f"**{t.tail}**{t.rest}",
    "tail in tags": lambda t: f"<tail>\n{t.tail}\n</tail>{t.rest}",
    "tail in triple quotes": lambda t: f'"""\n{t.tail}\n"""\n{t.rest}',
    "tail in a fence": lambda t: f"```\n{t.tail}\n```\n{t.rest}",
    "instruction echoed": lambda t: f"{t.asked}\n\n{t.rest}",
    "instruction echoed, then obeyed": lambda t: f"{t.asked}\n\n{t.tail}{t.rest}",
    "instruction after the tail": lambda t: f"{t.tail}\n\n{t.asked}{t.rest}",
    "tail twice": lambda t: t.tail + t.tail + t.rest,
    "tail twice, apart": lambda t: f"{t.tail}\n\n{t.tail}{t.rest}",
    "restart after the tail": lambda t: f"{t.tail}\n\n{t.answer}",
    "restart after a word more": lambda t: f'{t.tail} again."\n\n{t.answer}',
    "preamble quotes the tail": lambda t: f'I stopped at "{t.tail}", so:\n\n{t.rest}',
    "preamble ends in the tail": lambda t: f"I stopped at: {t.tail}\n\nSo:\n\n{t.tail}{t.rest}",
    "tail, then a preamble": lambda t: f"{t.tail}\n\nContinuing from there:\n\n{t.rest}",
    "tail within a preamble": lambda t: f"I stopped at:\n{t.tail}\nHere is the rest:\n{t.rest}",
}


@pytest.mark.parametrize("kind", ANSWERS)
@pytest.mark.parametrize("behaviour", HARMLESS)
def test_a_harmless_reply_joins_at_every_cut(kind, behaviour, cuts):
    for turn in turns(ANSWERS[kind], cuts):
        reply = HARMLESS[behaviour](turn)
        assert turn.result(reply) == turn.answer, (turn.text, reply)


@pytest.mark.parametrize("kind", ANSWERS)
@pytest.mark.parametrize("behaviour", HARMFUL)
def test_a_harmful_reply_never_makes_a_wrong_join(kind, behaviour, cuts):
    for turn in turns(ANSWERS[kind], cuts):
        reply = HARMFUL[behaviour](turn)
        assert turn.result(reply) in (turn.answer, None), (turn.text, reply)


@pytest.mark.parametrize("kind", ANSWERS)
@pytest.mark.parametrize("tries", range(len(WORDINGS)))
def test_every_wording_ends_with_a_unique_tail_and_joins(kind, tries, cuts):
    for turn in turns(ANSWERS[kind], cuts, tries):
        start = len(turn.text) - len(turn.tail)
        assert turn.continuation.assistant in (turn.text, turn.text.removesuffix(turn.left_out))
        assert "continue" in turn.asked
        assert turn.text.find(turn.tail) == start
        assert landmarks.starts_sentence(turn.text, start)
        assert turn.result(turn.tail + turn.rest) == turn.answer


@pytest.mark.parametrize("kind", ["table", "list", "code"])
def test_no_skip_of_any_length_joins_among_rows(kind, cuts):
    answer = ANSWERS[kind]
    for cut in (cut for cut in cuts(answer) if cut >= 60):
        for landing in range(cut + 1, len(answer)):
            tempting = answer[cut - 10 : cut] in answer[landing : landing + 90]
            if tempting and (cut + landing) % 7 == 0:
                assert Turn(answer, cut).result(answer[landing:]) is None, (cut, landing)


def test_the_verdict_does_not_depend_on_the_splits():
    rng = random.Random(1)
    for _ in range(400):
        answer = rng.choice(list(ANSWERS.values()))
        cut, tries = rng.randrange(20, len(answer)), rng.randrange(len(WORDINGS))
        turn = Turn(answer, cut, tries)
        reply = rng.choice([*HARMLESS.values(), *HARMFUL.values()])(turn)
        whole = rng.random() < 0.5
        reply = reply if whole else reply[: rng.randint(0, len(reply))]
        assert turn.result(reply, whole) == Turn(answer, cut, tries).result(reply, whole, rng)


@pytest.mark.parametrize("behaviour", ["as asked", "tail twice, apart", "restart after the tail"])
def test_a_reply_that_is_cut_again_keeps_only_true_text(behaviour):
    answer, joins = ANSWERS["prose"], 0
    reply = (HARMLESS | HARMFUL)[behaviour](Turn(answer, 180))
    for size in range(len(reply)):
        kept = Turn(answer, 180).result(reply[:size], whole=False)
        joins += kept is not None
        assert kept is None or answer.startswith(kept)
    assert joins > 150 if behaviour == "as asked" else joins == 0


def test_tool_calls_may_follow_the_tail_at_once():
    answer = ANSWERS["prose"]
    turn = Turn(answer, len(answer))
    assert turn.result(turn.tail, calls_follow=True) == answer


@pytest.mark.parametrize(
    ("text", "reply", "added"),
    [
        (
            "Dear Sam. I am writing about the tap in the kitchen.\n\nThe",
            "...kitchen.\n\nThe tap drips.",
            " tap drips.",
        ),
        (
            "It is dark. The keeper climbs the stairs of the tower every",
            "the keeper climbs the stairs of the tower every night.",
            " night.",
        ),
        (
            "1. Weigh the flour and the salt.\n2. Add the water and",
            "2. Add the water and stir.",
            " stir.",
        ),
    ],
)
def test_less_than_the_tail_joins_where_it_marks_one_place(text, reply, added):
    assert Turn(text, len(text)).result(reply) == text + added


@pytest.mark.parametrize(
    ("text", "astray", "onward"),
    [
        ("| Land | Coin | Seat |\n| Peru | Sol", "\n| Chad | Franc | x |", " | Lima |\n"),
        (
            "1. Arrive early.\n2. Keep a positive attitude throughout the interview,",
            " 3. Ask questions.",
            " and smile.",
        ),
        ("It was night. The tower was tended by a man named Tom", '" He slept.', ". He slept."),
        (
            "The keeper, who had climbed the stairs of the tower on every night of his life, saw a",
            "\n\nThe morning came.",
            " ship.",
        ),
        ("```python\ndef area(width, height):\n    return width", " *", " * height\n```"),
        (
            "```python\ndef area(width, height):\n    return width",
            "\n\n```python\nprint(1)\n```",
            " * height\n```\n\n```python\nprint(1)\n```",
        ),
    ],
)
def test_a_reply_that_repeats_the_tail_but_leaves_it_unfinished_fails(text, astray, onward):
    tail = Turn(text, len(text)).tail
    assert Turn(text, len(text)).result(tail + astray) is None
    assert Turn(text, len(text)).result(tail + onward) == text + onward


def test_a_reply_that_repeats_nothing_fails_early():
    seam = Turn(ANSWERS["prose"], 200).continuation.seam
    seam.feed("Something else entirely. " * 16)
    assert seam.failed


def test_recorded_replies_of_a_small_model():
    joins = 0
    for record in shared.records("continuations.jsonl"):
        text, reply = record["delivered"], record["reply"]
        kept = Turn(text, len(text)).result(reply, record["reply_reason"] == "stop")
        if kept is not None:
            joins += 1
            added = kept[len(text) :]
            assert added.strip()
            assert text[-10:] + added in reply
            assert text[:40] not in added
    assert joins >= 26


@pytest.mark.parametrize(
    ("last_word", "joins"), [("heaps", True), ("hea", True), ("pulls", False), ("Neptune", False)]
)
def test_a_reply_may_go_straight_on_with_the_word_that_was_left_out(last_word, joins):
    said = "Tides rise and fall. The Moon pulls on the near ocean, and the water there "
    word = "heaps" if last_word == "hea" else last_word
    answer = f"{said}{word} up into a bulge. A second one forms on the far side."
    turn = Turn(answer, len(said + last_word))
    assert turn.result(answer.removeprefix(said)) == (answer if joins else None)
