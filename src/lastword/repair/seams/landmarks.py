"""The places in a cut text that a seam is checked against: its tail, its opening, its fences."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterable
from itertools import pairwise, takewhile
from operator import eq
from unicodedata import east_asian_width

MAX_TAIL = 2000
"""Characters. A text whose end is not unique within this many cannot be quoted."""

_USUAL_TAIL = 320  # past this many characters, a tail starts at a word instead of a sentence
_LONG_SENTENCE = 80  # letters; enough to identify a place without the sentence before it
_OPENING = 40

FENCE = re.compile(r"^[ \t]*(`{3,}|~{3,})([^`\n]*)$", re.MULTILINE)
_LINE_START = re.compile(r"\n(?=[^\n]*\S)")
_SENTENCE_START = re.compile(
    r"\n(?=[^\n]*\S)|(?<!\d)[.!?][\"'”’)*]{0,3} +(?=\S)|[。！？][”」]?(?=[^\s”」])"
)
_ROW = re.compile(r"[ \t]|[-*+•>#] |\d+[.)、]|.*[|\t=;{}]")
_CELLS = re.compile(r"[|\t]")
SENTENCE_STOP = re.compile(r"(?<=[^\d\s.])[.!?][\"'”’)*]{0,3}(?= )|[。！？]")
"""The end of a sentence that more may follow on the same line. "3." is a number, not an end."""
_SENTENCE_END = re.compile(r"[.!?。！？][\"'”’」)*]*\s*\Z")


def is_wide(character: str) -> bool:
    return east_asian_width(character) == "W"


def letters(text: str) -> float:
    """How much `text` says, in letters: an ideograph is two, and punctuation next to nothing."""
    plain = sum(map(str.isalnum, text))
    wide = 0 if text.isascii() else sum(map(is_wide, filter(str.isalnum, text)))
    return plain + wide + (len("".join(text.split())) - plain) / 8


def ends_sentence(text: str) -> bool:
    return _SENTENCE_END.search(text.rstrip()[-8:]) is not None


def starts_sentence(text: str, position: int) -> bool:
    before = text[max(0, position - 80) : position]
    if not before.strip() or before.rstrip(" \t").endswith("\n"):
        return True
    return ends_sentence(before) and not before.rstrip()[-2:-1].isdigit()  # "4." is a number


def fence_after(line: str, marker: str) -> str:
    """The marker of the code block that is open after `line`, given the one before it, or ""."""
    fence = FENCE.match(line)
    if fence is None:
        return marker
    if not marker:
        return fence[1]
    return "" if fence[1].startswith(marker) and not fence[2].strip() else marker


def open_block(text: str) -> int | None:
    """Where the code block that `text` leaves open begins."""
    marker, start = "", None
    for fence in FENCE.finditer(text):
        start = start if marker else fence.end()
        marker = fence_after(fence[0], marker)
    return start if marker else None


def in_fence(text: str) -> bool:
    return open_block(text) is not None


def is_row(line: str) -> bool:
    """Whether a line looks like part of a table, a list or a program."""
    return _ROW.match(line) is not None


def ends_in_rows(text: str) -> bool:
    """Whether the cut fell among lines, which resemble each other far more than sentences do."""
    *earlier, last = text.rstrip()[-MAX_TAIL:].rsplit("\n", 2)
    return is_row(last) or bool(earlier and earlier[-1].strip()) or in_fence(text)


def ends_in_code(text: str) -> bool:
    return in_fence(text) or text.rstrip().rpartition("\n")[2].startswith(("  ", "\t"))


def is_unfinished(text: str) -> bool:
    """Whether `text` stops inside a code block, or mid-sentence after a punctuated sentence."""
    end = text.rstrip()[-_USUAL_TAIL:]
    starts = [match.end() for match in _SENTENCE_START.finditer(end)]
    punctuated = bool(starts) and ends_sentence(end[: starts[-1]])
    return in_fence(text) or (punctuated and (end[-1].isalnum() or end[-1] in ",，"))


def unique_end(text: str, at_least: float) -> str | None:
    """The shortest end of `text` that has so many letters and occurs nowhere else in it."""

    def serves(size: int) -> bool:
        end = text[-size:]
        enough = size == len(text) or letters(end) >= at_least
        return enough and text.find(end) == len(text) - size

    sizes = range(1, min(len(text), MAX_TAIL) + 1)
    index = bisect_left(sizes, True, key=serves)
    return text[-sizes[index] :] if index < len(sizes) else None


def tail(text: str, at_least: float) -> str | None:
    """The end of `text` to quote: unique in it, and from the start of a sentence or line.

    It takes in the sentence or line before the cut one, because an end that is unique so far
    may still come again in the part of the answer that was never written.
    """
    needed = unique_end(text, at_least)
    if needed is None:
        return None
    window = text[-len(needed) - _USUAL_TAIL :]
    latest = len(window) - len(needed)
    rows = ends_in_rows(text)
    for boundary in (_LINE_START, _SENTENCE_START) if rows else (_SENTENCE_START,):
        starts = [match.end() for match in boundary.finditer(window)]
        if starts and (rows or letters(window[starts[-1] :]) < _LONG_SENTENCE):
            starts.pop()
        if usable := [start for start in starts if start <= latest]:
            if not ends_in_code(text):
                return window[usable[-1] :]
            # Whole lines recur in code, so go back to the head of the block.
            blank_line = window.rfind("\n\n", 0, usable[-1])
            if blank_line >= 0 or len(window) < len(text):
                return window[blank_line + 2 if blank_line >= 0 else usable[0] :]
        if len(window) == len(text):
            return text
    return window[window.find(" ", 0, latest) + 1 :]


def sentences(line: str) -> list[str]:
    """A line's whole sentences, and then what is left of it, which may be nothing."""
    ends = [stop.end() for stop in SENTENCE_STOP.finditer(line)]
    return [line[start:end] for start, end in pairwise([0, *ends, len(line)])]


def last_boundary(text: str) -> int:
    """Where the last whole line ends, or in prose the last whole sentence. 0 if none is near."""
    start = max(0, len(text) - _USUAL_TAIL)
    line = text.rfind("\n", start) + 1
    if in_fence(text) or _CELLS.search(text, max(line, start)):
        return line
    return max([line, *(stop.end() for stop in SENTENCE_STOP.finditer(text, start))])


def opening(text: str) -> str:
    """The start of `text`, long enough that meeting it again means the answer began again."""
    text = text.lstrip()
    size = _OPENING
    while size < _USUAL_TAIL and text.find(text[:size], 1) > 0:
        size += _OPENING
    return text[:size].rstrip()


def shared_length(one: Iterable[str], other: Iterable[str]) -> int:
    """How many characters two texts begin with alike."""
    return sum(takewhile(bool, map(eq, one, other)))
