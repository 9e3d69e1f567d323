"""A cut JSON text, scanned: where its document begins, and how its last value stands."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from lastword.jsonscan import Kind, Scanner, unescaped
from lastword.jsontext import opens_structure
from lastword.modeltext import after_thinking, is_thinking
from lastword.repair.seams.landmarks import FENCE, is_wide

_END = 240  # characters that are read one token at a time
_LONGEST_WORD = 24
_LONGEST_PREAMBLE = 2000

_OPENING = re.compile(r"\s*(?:```(?:json\w*)?\s*)?(?=[\[{])", re.IGNORECASE)
_FENCED = re.compile(r"^```(?:json[l]?|ndjson)[ \t\r]*\n\s*(?=[\[{])", re.IGNORECASE | re.MULTILINE)
_CLOSING = re.compile(r"\s*`{0,3}\s*")
_CHARACTER = re.compile(r"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u....|\\.|.", re.DOTALL)


def characters(text: str) -> list[str]:
    """A stretch of a JSON string, split into the spellings of its characters."""
    return _CHARACTER.findall(text)


def document_start(text: str, *, was_asked_for: bool) -> int | None:
    """Where the JSON begins: after any reasoning, or in the first code block after a few words."""
    start = len(text) - len(answer := after_thinking(text))
    if is_thinking(text):
        return None
    if (bare := _OPENING.match(answer)) and (
        was_asked_for or opens_structure(answer[bare.end() :])
    ):
        return start + bare.end()
    fenced = _FENCED.search(answer, 0, _LONGEST_PREAMBLE)
    return start + fenced.end() if fenced and not FENCE.search(answer, 0, fenced.start()) else None


class Word(NamedTuple):
    """The last word, number or literal of a text."""

    start: int
    end: int
    text: str
    may_be_half: bool
    """The text ends in it."""
    promises_more: bool
    """What follows it, such as a comma, shows that it was not the last."""


class Place:
    """It owns the scan of one cut text. The next part's place starts from it."""

    def __init__(self, text: str, start: int, earlier: "Place | None" = None) -> None:
        self.text, self.start = text, start
        self._settled = max(start, len(text) - _END)
        self._items: dict[int, list[str]] = {}
        self.part_size = len(text) - start
        """How much of the text the latest reply brought."""
        self._scanner = Scanner(start)
        scanned = start
        if earlier and earlier._leads_to(self):
            scanned, self._scanner = earlier._settled, earlier._scanner.fork()
            self._items = earlier._items
            self.part_size = max(len(text) - len(earlier.text), 0) or earlier.part_size
        self._scanner.feed(text[scanned : self._settled])
        self._last = self._scanner.fork()
        self._last.push(text[self._settled :])
        self._pieces = list(self._read_end())
        documents = self._last.documents
        self.is_closed = bool(documents) and len(self._last.frames) == 1
        self.end = documents[-1].end if self.is_closed else len(text)
        """Where the JSON stops, and at most a closing fence follows."""
        self.is_fenced = "```" in text[max(0, start - 32) : start]
        self.has_lines = len(documents) > self.is_closed
        """It is JSON Lines."""
        self.word = self._last_word()

    def _leads_to(self, later: "Place") -> bool:
        is_behind = self.start == later.start and self._settled <= later._settled
        return is_behind and later.text.startswith(self.text[: self._settled])

    @property
    def is_sound(self) -> bool:
        """Whether it is JSON as far as it goes."""
        if self._scanner.broken:
            return False
        if self.is_closed:
            return self.end > self._settled and bool(_CLOSING.fullmatch(self.text, self.end))
        return not self._last.broken

    def scanned_to(self, position: int) -> Scanner:
        """A scanner of one's own, at a position near the end."""
        scanner = self._scanner.fork()
        scanner.feed(self.text[self._settled : position])
        return scanner

    def known_items(self, start: int) -> list[str]:
        """Where callers keep what they make of the settled items of the list at `start`."""
        return self._items.setdefault(start, [])

    @property
    def settled(self) -> int:
        """No later try backs off past this position."""
        return self._settled

    def end_of_word_before(self, position: int) -> int | None:
        """The latest place where a word ends, and so where every tokeniser splits."""
        following = ""
        for start, end, character in reversed(self._pieces):
            if end <= position and start >= self._settled and character[-1:].isalnum():
                is_boundary = not (following[:1].isalnum() or following[:1] in ("_", "'", "."))
                if end < self.end and (is_boundary or is_wide(character[-1])):
                    return end
            following = character
        return None

    def _read_end(self) -> Iterator[tuple[int, int, str]]:
        """Each character of a string and each scalar with its text; anything else without."""
        scanner = self._last
        while token := scanner.next():
            start = scanner.position - len(token.text)
            if token.kind is Kind.CHARACTERS:
                for spelling in characters(token.text):
                    yield start, start + len(spelling), unescaped(spelling)
                    start += len(spelling)
            else:
                yield start, scanner.position, token.text if token.kind is Kind.VALUE else ""
        if scanner.unread and not scanner.broken:
            yield scanner.position, len(self.text), "\\" if scanner.in_quotes else scanner.unread

    def _last_word(self) -> Word:
        pieces = [piece for piece in self._pieces if piece[1] <= self.end]
        last = len(pieces) - 1
        while last >= 0 and not pieces[last][2].strip():
            last -= 1
        if last < 0:
            return Word(self.end, self.end, "", False, False)
        first = last
        while first and last - first < _LONGEST_WORD and pieces[first - 1][2].strip():
            if is_wide(pieces[first][2][0]):
                break
            first -= 1
        start, end = max(pieces[first][0], self._settled), pieces[last][1]
        after = self.text[end : self.end]
        promises = any(mark in after for mark in ",:[{") or bool(after and self._last.in_string)
        promises |= self.has_lines and self.is_closed and self.text.endswith("\n")
        word = "".join(piece[2] for piece in pieces[first : last + 1])
        return Word(start, end, word, end == len(self.text), promises)
