"""Prefill and replay seams, and the order in which continuations are tried."""

import random

import pytest

from lastword.repair.seams.base import Cut, Means
from lastword.repair.seams.continuation import PROBE_PREFILL, choose, honours_prefill
from tests.repair.test_seam_quotes import ANSWERS

EVERY_WAY = ("prefill", "replay", "quote")
NO_PREFILL = ("replay", "quote")
MID_SENTENCE = "The sky is blue by day. At sunset it turns a deep"


def pick(text, last_piece="", ways=("prefill", "quote"), delivered=None, prompt="", **means):
    cut = Cut(text, len(text) if delivered is None else delivered, last_piece, prompt)
    return choose(cut, Means(ways, **means))


def order(text, ways=EVERY_WAY, **options):
    failed = []
    while continuation := pick(text, ways=ways, failed=failed, **options):
        failed.append(continuation.action)
    return failed


def added(seam, reply, whole=True, size=1):
    text = "".join(seam.feed(reply[i : i + size]) for i in range(0, len(reply), size))
    text += seam.finish(whole)
    assert seam.joined or (seam.failed and not text)
    return None if seam.failed else text


@pytest.mark.parametrize("kind", ANSWERS)
def test_prefill_at_many_cuts(kind):
    answer, rng = ANSWERS[kind], random.Random(kind)
    for cut in range(len(answer), 3, -7):
        text, rest = answer[:cut], answer[cut:]
        piece = rng.choice(["", text[-1:], text[-3:]])
        start = pick(text, piece).assistant
        assert start == start.rstrip() != text
        assert start and text.startswith(start)
        replies = {
            answer[len(start) :]: rest,  # honoured
            answer: rest,  # echoed, or begun again word for word
            "": None,
            "Sure, I can help.": None,
            text[:-1] + "#" + rest: None,
        }
        if cut > 60:
            replies[text[len(start) :] + "\n\n" + answer] = None
        for reply, expected in replies.items():
            size = rng.choice([1, 3, 1000])
            assert added(pick(text, piece).seam, reply, size=size) == expected, (text, reply)


@pytest.mark.parametrize(
    ("text", "last_piece", "start"),
    [
        ("This is a fu", " fu", "This is a"),
        ("The sky is ", "", "The sky"),
        ("One line.\n\nTwo lines.\n\n", "\n", "One line.\n\nTwo"),
        ("潮汐是海水的涨落", "涨落", "潮汐是海水的"),
        ("潮汐是海水的涨落", "", "潮汐是海水的涨"),
        ("我想他知道我", "我", "我想他知"),
        (
            "See https://example.org/a/very/long/path",
            "/path",
            "See https://example.org/a/very/long",
        ),
    ],
)
def test_prefill_backs_off_to_a_token_boundary(text, last_piece, start):
    assert pick(text, last_piece).assistant == start


def test_prefill_passes_text_on_as_soon_as_its_sentence_is_finished():
    seam = pick(MID_SENTENCE).seam
    assert [seam.feed(piece) for piece in (" deep", " red.", " Then")] == ["", "", " red."]
    assert seam.joined


def test_replay_fails_at_the_first_difference():
    seam = pick("The sky", ways=EVERY_WAY).seam
    assert seam.feed("The s") == ""
    assert not seam.failed
    assert seam.feed("e") == ""
    assert seam.failed


@pytest.mark.parametrize(
    ("reply", "expected"), [("The sky is blue.", " is blue."), ("The sky", ""), ("The sk", None)]
)
def test_replay_must_reproduce_all_of_the_text(reply, expected):
    assert added(pick("The sky", ways=EVERY_WAY).seam, reply) == expected


def test_the_order_of_tries():
    assert order("The sky")[0] == "replay"
    assert order(MID_SENTENCE, deterministic=True) == ["prefill", "replay", *["quote"] * 3]
    assert order(MID_SENTENCE, ways=NO_PREFILL) == ["quote", "quote", "quote", "replay"]
    assert order(MID_SENTENCE + " red.", ways=NO_PREFILL)[:3] == ["quote", "quote", "replay"]
    assert order(MID_SENTENCE, ways=["quote"]) == ["quote"] * 3


@pytest.mark.parametrize("text", ["", " \n", "潮汐是海水周期性的涨落现象。月球的引力吸引着\ufffd"])
def test_only_a_replay_can_follow_blank_text_or_half_a_character(text):
    assert set(order(text)) == {"replay"}


def test_an_end_that_is_nowhere_unique_is_not_quoted():
    assert order("All work and no play.\n" * 500, ways=NO_PREFILL) == ["replay"]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (" 5, 6", True),
        ("5, 6,", False),  # SmolLM3-3B, in a new turn
        (PROBE_PREFILL + " 5, 6", True),
        ("1, 2,", False),
        (PROBE_PREFILL, False),
        ("", False),
        ("Sure! Here are 5", False),
    ],
)
def test_the_probe(reply, expected):
    assert honours_prefill(reply) is expected


@pytest.mark.parametrize(
    "options",
    [{}, {"ways": ["quote"]}, {"ways": ["replay"]}],
)
def test_a_long_text_sent_again_one_character_at_a_time(options):
    text = " ".join(f"Sentence {n} says little." for n in range(3000))
    assert added(pick(text, **options).seam, text + " The end.") == " The end."


SHELVES = "Write in capitals: We threw out the wet matches. We replaced the cracked shelves."
HALF_A_WORD = "WE THREW OUT THE WET MATCHES. WE REPLACED THE CRACK"


def test_a_text_with_one_way_to_go_on_is_replayed_unless_it_is_long():
    assert order(HALF_A_WORD, NO_PREFILL, prompt=SHELVES)[:3] == ["replay", "quote", "replay"]
    assert order("a,b,c\n1,2,3\n4,5,6\n7,", NO_PREFILL)[0] == "replay"
    long = "".join(f"row,{n},{n * n}\n" for n in range(300))
    assert order(long, NO_PREFILL)[:2] == ["quote", "replay"]


@pytest.mark.parametrize("tries", range(3))
def test_a_quotation_makes_the_model_find_the_last_word(tries):
    def quote():
        return pick(HALF_A_WORD, ways=["quote"], prompt=SHELVES, failed=["quote"] * tries)

    assert "CRACK" not in quote().assistant + quote().instruction
    shown = quote().assistant
    assert added(quote().seam, shown + " CRACKED SHELVES.") == "ED SHELVES."
    assert added(quote().seam, shown + " CRACK SHELVES.") is None
    assert added(quote().seam, shown + " SHELVES.") is None


@pytest.mark.parametrize("way", ["prefill", "quote"])
@pytest.mark.parametrize(
    ("whole", "cut", "rest"),
    [
        ("The sky is blue by day, and black by night.", " At sunset it", " At dusk it is red."),
        ("name,age,city\nOlek,51,Gdansk\nAiko,39,Sendai\n", "Pilar,2", "Pilar,27,Oviedo"),
    ],
)
def test_text_that_nobody_has_is_dropped_back_to_a_whole_line_or_sentence(way, whole, cut, rest):
    def chosen():
        return pick(whole + cut, ways=[way], delivered=0)

    repeated = whole[len(chosen().assistant) if way == "prefill" else 0 :]
    assert chosen().kept == len(whole)
    assert added(chosen().seam, repeated + rest) == rest
    assert added(chosen().seam, repeated) is None, "more was known to follow"
    assert pick(whole + cut, ways=[way], delivered=len(whole) + 2).kept == len(whole + cut)
