"""Chooses how to ask for the rest of cut JSON: a document, JSON Lines, or a call's arguments.

A model that is shown all of the cut text can pass the seam by copying, and may take half a word
for a whole one. So a try either withholds the last word, which the model must then predict, or
shows it, and the reply must then go on from it.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from lastword.jsonscan import Expect
from lastword.policy import Way
from lastword.repair.seams.base import Continuation, Cut, Means, Seam
from lastword.repair.seams.structured import wording
from lastword.repair.seams.structured.anchor import Level, anchor_for
from lastword.repair.seams.structured.joins import DocumentSeam, JsonSeam, PrefillSeam
from lastword.repair.seams.structured.place import Place, document_start
from lastword.repair.seams.structured.remainder import Terms
from lastword.repair.seams.structured.validity import can_be_checked

_LITERALS = ("true", "false", "null")
_LONGEST_BACK_OFF = 240
_VERY_SHORT = 24  # characters that a second answer is likely to begin with as well
_ASKING = 2000  # characters at each end of a prompt

_NAMES_LINES = re.compile(r"jsonl|ndjson|json.?lines|\b(?:per|each|its own) line\b", re.IGNORECASE)


class LastWord(Enum):
    """What a try does with the last word of the cut text."""

    PREDICT = auto()
    SHOW = auto()
    DROP = auto()


class Document(NamedTuple):
    """A cut text that is JSON as far as it goes."""

    cut: Cut
    place: Place
    tool: str | None
    """The tool whose arguments it is."""
    latest: JsonSeam | None
    """The seam of the latest try."""

    @property
    def drops_format(self) -> bool:
        return self.latest is not None and self.latest.drops_format


def document_in(cut: Cut, previous: Seam | None = None, tool: str | None = None) -> Document | None:
    """`previous` is the seam of the latest try, whose scan need not be done again."""
    start = document_start(cut.text, was_asked_for=cut.schema is not None)
    if start is None:
        return None
    latest = previous if isinstance(previous, JsonSeam) else None
    place = Place(cut.text, start, latest.terms.place if latest else None)
    if not place.is_sound or (place.has_lines and cut.schema is not None):
        return None
    if cut.schema is None and "\n" not in cut.text[start : place.end]:
        # A first line does not show that more follow, and a second document would end with it.
        asked = (cut.text[:start], cut.prompt[:_ASKING], cut.prompt[-_ASKING:])
        place.has_lines |= any(map(_NAMES_LINES.search, asked))
    return Document(cut, place, tool, latest)


def choose(document: Document, means: Means) -> Continuation | None:
    """The next try at the rest, or None when no safe way is left."""
    cut, place, drops_format = document.cut, document.place, document.drops_format
    if not can_be_checked(cut.schema):
        return None
    untried = list(means.failed)
    for way in _ways(cut, means, place, drops_format):
        if way in untried:
            untried.remove(way)
        elif way == "prefill" and (prefill := _prefill(cut, place, means, drops_format)):
            return prefill
        elif way == "parts":
            tried = means.failed.count("parts")
            return _parts(document, _tries(cut, means, place)[tried], insists=tried > 0)
        elif way == "replay":
            terms = Terms(place, len(cut.text), cut.schema, cut.prompt, is_replay=True)
            seam = DocumentSeam(terms, drops_format=drops_format)
            return Continuation(way, terms.kept, None, None, seam)
    return None


def open_word(start: str) -> int | None:
    """Where the last word of cut arguments begins, if it may be half of a value."""
    if not (document := document_in(Cut(start, schema={}))):
        return None
    word, scanner = document.place.word, document.place.scanned_to(len(start))
    is_open = word.may_be_half and scanner.expects is not Expect.REST_OF_KEY
    return word.start if is_open and word.text not in _LITERALS else None


def goes_on_from(start: str, text: str, *, may_end_value: bool = True) -> bool:
    """Whether a document says all that a cut one does, however it is laid out or escaped."""
    if not (document := document_in(Cut(start, schema={}))):
        return False
    terms = Terms(document.place, len(start), {}, "", may_end_value=may_end_value, is_replay=True)
    (seam := DocumentSeam(terms, drops_format=False)).feed(text)
    return seam.joined and not seam.failed


def wants_no_format(chosen: Continuation) -> bool:
    """Some servers begin the document again after a prefill, if they are held to a format."""
    return isinstance(chosen.seam, PrefillSeam) and chosen.seam.drops_format


def _ways(cut: Cut, means: Means, place: Place, drops_format: bool) -> Iterator[Way]:
    """Every try in order of merit."""
    is_short = place.end - place.start <= _VERY_SHORT
    ways: list[Way] = ["prefill"] * (1 if cut.schema is None or drops_format else 2)
    ways += ["parts"] * len(_tries(cut, means, place))
    is_likely = cut.delivered and (is_short or means.deterministic)
    # After a prefill a format no longer steers the model as it did. A replay gives the uncut text.
    is_best = is_likely and (is_short or cut.schema is not None)
    ways.insert(0 if is_best else ways.index("parts") if is_likely else 9, "replay")
    return (way for way in ways if way in means.ways)


def _tries(cut: Cut, means: Means, place: Place) -> list[LastWord]:
    word = place.word
    if word.promises_more or not word.text:
        return [LastWord.SHOW, LastWord.PREDICT]
    if place.is_closed and not place.has_lines:
        return [LastWord.PREDICT, LastWord.PREDICT]
    is_likely = means.deterministic or word.text in cut.prompt
    if not word.may_be_half:
        ends_list = "]" in cut.text[word.end :]
        tries = [LastWord.PREDICT, LastWord.SHOW]
        return tries if is_likely or ends_list else tries[::-1]
    if cut.delivered > word.start:
        return [LastWord.PREDICT, LastWord.SHOW]
    in_prose = cut.text[word.start - 1] == " " and place.scanned_to(word.start).in_string
    if in_prose and not is_likely:
        return [LastWord.DROP, LastWord.PREDICT]
    return [LastWord.PREDICT, LastWord.SHOW, LastWord.DROP]


def _parts(document: Document, last_word: LastWord, *, insists: bool) -> Continuation:
    cut, place, tool, latest = document
    word, shows = place.word, last_word is LastWord.SHOW
    scanner = place.scanned_to(place.end if shows else word.start)
    # An item that came again straight after the overlap is honest if it also comes one further on.
    tight, earlier = (latest.ran_out, latest.met_repeat) if latest else (False, False)
    anchor = anchor_for(place, scanner, tight=tight, earlier=earlier)
    kept = word.start if last_word is LastWord.DROP else max(place.end, cut.delivered)
    is_empty = scanner.position == scanner.string_start
    is_open = (scanner.in_quotes and not is_empty) or bool(scanner.unread)
    # A whole word does not show that its string is whole, so only a number or a literal may end.
    is_scalar = shows and word.may_be_half and not scanner.in_quotes
    may_end = not is_open or (is_scalar and _is_whole_word(word.text, cut.prompt))
    terms = Terms(
        place,
        kept,
        cut.schema,
        cut.prompt,
        anchor,
        must_add=last_word is not LastWord.PREDICT and anchor.level is not Level.STRING,
        may_end_value=last_word is LastWord.PREDICT or may_end,
    )
    return Continuation(
        "parts",
        kept,
        wording.said(place, scanner, anchor, tool),
        wording.instruction(place, scanner, anchor, cut.schema, tool, insists=insists),
        DocumentSeam(terms, scanner, drops_format=document.drops_format),
    )


def _is_whole_word(word: str, prompt: str) -> bool:
    """Whether the prompt has this word, and none that begins with it."""
    literal = re.escape(word)  # A pattern that begins with it is searched for far faster.
    endings = re.findall(rf"{literal}(?<!\w{literal})(\w|[.,]\d|)", prompt)
    return word in _LITERALS or (bool(endings) and not any(endings))


def _prefill(cut: Cut, place: Place, means: Means, drops_format: bool) -> Continuation | None:
    """The prefill stops at the end of a word, since a model cannot go on from half a token."""
    word = place.word
    sent = place.end_of_word_before(word.end if word.promises_more else word.start)
    if (sent := sent or place.start + 1) >= place.end or place.end - sent > _LONGEST_BACK_OFF:
        return None
    can_drop = word.may_be_half and cut.delivered <= word.start and sent < word.start
    kept = word.start if can_drop else max(place.end, cut.delivered)
    drops_format = cut.schema is not None and (drops_format or "prefill" in means.failed)
    seam = PrefillSeam(Terms(place, kept, cut.schema, cut.prompt), sent, drops_format=drops_format)
    return Continuation("prefill", kept, cut.text[:sent], None, seam)
