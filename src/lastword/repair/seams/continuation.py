"""Choose how to ask for the rest of a cut answer, and the seam that checks the reply."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from lastword.modeltext import HALF_CHARACTER, is_thinking
from lastword.policy import Way
from lastword.repair.seams import breaks, landmarks
from lastword.repair.seams.base import Continuation, Cut, Means
from lastword.repair.seams.overlap import Quotation
from lastword.repair.seams.shape import cells_of
from lastword.repair.seams.source import is_drawn_from
from lastword.repair.seams.text import BlankSeam, PrefillSeam, QuoteSeam, ReplaySeam

PROBE_QUESTION = "Count from 1 to 10, separated by commas."
PROBE_PREFILL = "1, 2, 3, 4,"
PROBE_TOKENS = 5

_VERY_SHORT = 16  # characters that a second answer is likely to begin with as well
_SHORTEST_QUOTE = 10  # characters; fewer could as well be the start of a preamble
_LONGEST_WORD = 24
_LONG_REPLAY = 2000  # characters; about ten seconds in which the caller would get nothing
_WORDS_IN_DATA = 4  # in a list item that names something, and does not discuss it

_SMALL_WORDS = frozenset(
    re.findall(r"\w+", "a an and are as at by for from in is it its of on or that the to was with")
)
_OPEN_WORD = re.compile(r"[ \t]*(?:\d[\d.,]*|\w+)\Z")


class Wording(NamedTuple):
    """A way to ask. The tail follows it, and has at least so many letters."""

    request: str
    tail_letters: int


# Told that it "was cut off", a small model tends to go straight on, which proves nothing. An
# example makes it repeat more often, but finds its way into the answer.
WORDINGS = (
    Wording(
        "Rewrite the last part of your answer with no changes, and continue it to the end. "
        "The last part is:\n",
        32,
    ),
    Wording(
        'Please continue your answer. Your reply must start with "{first_words}" and contain '
        "this whole passage, unchanged:\n\n",
        32,
    ),
    Wording(
        "Give the complete text of your answer from this point on, including these lines, "
        "and continue to the end:\n\n",
        64,
    ),
)


def honours_prefill(reply: str) -> bool:
    """Whether the reply to the probe went on from the prefill, with or without an echo of it."""
    # Five tokens are too few to count this far from the start. A capable model also counts on
    # when the server has closed its turn, but it begins a new turn without the space.
    return re.match(rf"(?:\s*{PROBE_PREFILL})?\s+5\s*,", reply) is not None


def choose(cut: Cut, means: Means) -> Continuation | None:
    """The next try at continuing a text, or None when no safe way is left."""
    predictable = _is_predictable(cut)
    spent = list(means.failed)
    for way in _ways_in_order(cut, predictable or means.deterministic, means.deterministic):
        if way in spent:
            spent.remove(way)
        elif way in means.ways:
            tries = means.failed.count(way)
            if way == "replay":
                return _replay(cut)
            if (
                chosen := _prefill(cut, tries)
                if way == "prefill"
                else _quote(cut, tries, predictable)
            ):
                return chosen
    return None


def _ways_in_order(cut: Cut, predictable: bool, deterministic: bool) -> Iterator[Way]:
    """Every try in order of merit. The caller skips those that are spent or cannot be made."""
    second_replay: tuple[Way, ...] = () if deterministic else ("replay",)
    if cut.text.endswith(HALF_CHARACTER):
        # Most likely half a character, which any continuation would leave in the answer.
        yield "replay"
    elif len(cut.text.strip()) <= _VERY_SHORT:
        yield from ("replay", "prefill", "quote", "quote", "quote", *second_replay * 2)
    elif predictable and 0 < (len(cut.text) if deterministic else cut.delivered) <= _LONG_REPLAY:
        yield from ("prefill", "replay", "quote", *second_replay, "quote", "quote")
    elif predictable:
        yield from ("prefill", "quote", "replay", "quote", "quote")
    elif landmarks.is_unfinished(cut.text):
        yield from ("prefill", "quote", "quote", "quote", "replay")
    else:
        # Perhaps only the ending was lost, which no quotation can show.
        yield from ("prefill", "quote", "quote", "replay", "quote")


def _is_predictable(cut: Cut) -> bool:
    """Whether there seems to be one right way to go on, which a second sample would take too."""
    lines = [line for line in cut.text[-landmarks.MAX_TAIL :].split("\n")[:-1] if line.strip()][-3:]
    in_data = bool(lines) and all(map(_is_data, lines[-2:]))
    repeats = len(set(lines)) < len(lines)  # A quotation cannot tell which copy it has reached.
    return in_data or repeats or is_drawn_from(cut.prompt, cut.text)


def _is_data(line: str) -> bool:
    if item := breaks.ITEM.match(line):
        return len(line[item.end() :].split()) <= _WORDS_IN_DATA and breaks.lacks_full_stop(line)
    return cells_of(line) is not None


def _kept(cut: Cut, tries: int) -> int:
    """How much of the text stays: up to its last whole line or sentence, if that is allowed."""
    boundary = landmarks.last_boundary(cut.text)
    # A short text would lose the words that mark the place, and a second try takes no such risk.
    worthwhile = not tries and boundary >= max(cut.delivered, len(cut.text) // 2, 2 * _VERY_SHORT)
    unfinished = cut.text[boundary:].strip() and not landmarks.ends_sentence(cut.text)
    return boundary if worthwhile and unfinished and not is_thinking(cut.text) else len(cut.text)


def _replay(cut: Cut) -> Continuation:
    delivered = cut.text[: cut.delivered]
    seam = BlankSeam(delivered) if delivered.isspace() else ReplaySeam(delivered)
    return Continuation("replay", cut.delivered, None, None, seam)


def _prefill(cut: Cut, tries: int) -> Continuation | None:
    kept = _kept(cut, tries)
    text = cut.text[:kept]
    if kept == len(cut.text):
        start = _back_off(text, cut.last_piece)
    else:
        # Its last word is whole, so the model need only repeat the marks that follow.
        start = re.sub(r"\W{1,8}\Z", "", text).rstrip()
        start = _back_off(text, "") if text.startswith(text[len(start) :]) else start
    if not start:
        return None
    return Continuation("prefill", kept, start, None, PrefillSeam(cut, kept, start))


def _quote(cut: Cut, tries: int, predictable: bool) -> Continuation | None:
    if is_thinking(cut.text):
        return None  # A new turn would answer, where the text is still thinking.
    kept = _kept(cut, tries)
    text = cut.text[:kept]
    left_out = _open_word(text, cut.last_piece)
    if not predictable and left_out.strip().lower() in _SMALL_WORDS:
        left_out = ""  # Free text can go on from these, whatever they were to become.
    shown = text.removesuffix(left_out)
    wording = WORDINGS[min(tries, len(WORDINGS) - 1)]
    tail = landmarks.tail(shown, wording.tail_letters)
    if tail is None or len(tail.strip()) < _SHORTEST_QUOTE:
        return None
    first_words = " ".join(tail.strip().splitlines()[0].split()[:4])[:40]
    instruction = wording.request.format(first_words=first_words) + tail
    # Where one word is right, the model must find it unseen. In free text it could not.
    in_row = cells_of(text[-landmarks.MAX_TAIL :].rpartition("\n")[2]) is not None
    unseen = predictable or in_row or any(map(str.isdigit, left_out))
    seam = QuoteSeam(cut, kept, Quotation(text, tail, wording.request, left_out))
    return Continuation("quote", kept, shown if unseen else text, instruction, seam)


def _open_word(text: str, last_piece: str) -> str:
    """The last word with the spaces before it, if it may be half of one."""
    line = text[-_LONGEST_WORD:].rpartition("\n")[2]
    word = _OPEN_WORD.search(line)
    if word is None or (breaks.ITEM.fullmatch(line) and not line[-1].isdigit()):
        return ""
    if not landmarks.is_wide(line[-1]):
        return word[0]
    return last_piece if last_piece and word[0].endswith(last_piece) else line[-1]


def _back_off(text: str, last_piece: str) -> str | None:
    """`text` without its last word, since a model cannot go on from the middle of a token."""
    body = text.rstrip()
    word = body.rsplit(None, 1)[-1] if body else ""
    end = len(body) - len(word)
    if not body[:end].strip() or len(word) > _LONGEST_WORD or any(map(landmarks.is_wide, word)):
        known = 0 < len(last_piece) <= _LONGEST_WORD and text.endswith(last_piece)
        end = min(len(text) - len(last_piece) if known else len(body), len(body) - 1)
    for shorter in range(end, max(0, end - _LONGEST_WORD), -1):
        start = text[:shorter].rstrip()
        if start and not text.startswith(text[len(start) :]):
            return start
    return None
