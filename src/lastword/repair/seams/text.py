"""The seams of plain text: a replay, a prefill and a quotation.

Each finds where its reply has caught up with the text, and passes on only what is new and has been
checked. No verdict depends on how the reply was split.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Generator

from lastword.modeltext import LONGEST_TAG, THINK, THINK_END
from lastword.repair.seams import landmarks
from lastword.repair.seams.base import Cut, Seam
from lastword.repair.seams.overlap import Overlap, Quotation
from lastword.repair.seams.rest import Rest

Reading = Generator[int, None, str | None]
"""Yields the length of reply that it waits for; returns the new text, or None for no join."""

_SHORTEST_OPENING = 16  # letters; a shorter start can come again by chance


class _RepeatingSeam(Seam):
    """Owns the start of a reply, until it has repeated what it must. The rest passes freely."""

    def __init__(self) -> None:
        self._caught_up = False
        self._pieces: list[str] = []
        self._length = 0
        self._ended = self._whole = self._calls_follow = False
        self._reading = self._read()
        self._awaited = 0

    def feed(self, text: str) -> str:
        if self.failed:
            return ""
        if not self._caught_up:
            self._pieces.append(text)
            self._length += len(text)
            text = self._advance()
        return self._pass_on(text) if self._caught_up else ""

    def finish(self, whole: bool, *, calls_follow: bool = False) -> str:
        if self.failed or self._ended:
            return ""
        self._ended, self._whole, self._calls_follow = True, whole, calls_follow
        text = "" if self._caught_up else self._advance()
        return self._pass_on(text) if self._caught_up else ""

    def _pass_on(self, text: str) -> str:
        """Takes what follows the repeated text, and returns what may be appended."""
        self.joined = True
        return text

    @abstractmethod
    def _read(self) -> Reading:
        """Judge the reply. After each `yield`, it has that length or has ended."""

    def _advance(self) -> str:
        try:
            while self._ended or self._length >= self._awaited:
                self._awaited = next(self._reading)
        except StopIteration as verdict:
            new_text: str | None = verdict.value
            self._caught_up, self.failed = new_text is not None, new_text is None
            self._pieces.clear()
            return new_text or ""
        return ""

    def _since(self, position: int) -> str:
        """The reply from `position` on, at a cost that does not grow with what came before."""
        wanted, size, latest = self._length - position, 0, []
        for piece in reversed(self._pieces):
            if size >= wanted:
                break
            latest.append(piece)
            size += len(piece)
        return "".join(reversed(latest))[size - wanted :]

    def _match(self, expected: str, start: int = 0) -> Generator[int, None, int]:
        """Follow `expected` from `start`, and return its length, or -1 at the first difference.

        A reply that ends sooner returns how far it got.
        """
        matched = 0
        while matched < len(expected):
            yield start + matched + 1
            piece = self._since(start + matched)[: len(expected) - matched]
            if not piece:
                break
            if not expected.startswith(piece, matched):
                return -1
            matched += len(piece)
        return matched


class ReplaySeam(_RepeatingSeam):
    """The request was sent again, so the reply must reproduce all of `text`.

    What follows is the model's own answer to the caller's own request, so it is not checked.
    """

    def __init__(self, text: str) -> None:
        super().__init__()
        self._text = text

    def _read(self) -> Reading:
        matched = yield from self._match(self._text)
        return self._since(matched) if matched == len(self._text) else None


class BlankSeam(ReplaySeam):
    """The caller has only white space, which any answer can follow."""

    def _read(self) -> Reading:
        yield len(self._text)
        return self._since(landmarks.shared_length(self._text, self._since(0)))


class _CheckedSeam(_RepeatingSeam):
    """Goes on from the first `kept` characters of a cut text, and checks all that it adds."""

    _NEW_TURN: bool

    def __init__(self, cut: Cut, kept: int) -> None:
        super().__init__()
        self._cut = cut
        self._text = cut.text[:kept]
        self._owed = len(cut.text[kept:].strip())
        """What was dropped shows that more must come."""
        self._rest: Rest | None = None
        self._passed: list[str] = []

    def _pass_on(self, text: str) -> str:
        if self._rest is None:
            self._rest = Rest(self._text, self._cut.prompt, new_turn=self._NEW_TURN)
        rest = self._rest
        passed = rest.feed(text)
        if self._ended:
            may_stop = self._calls_follow or (self._cut.has_stops and rest.has_new_text)
            passed += rest.finish(self._whole, may_stop=may_stop)
        self._owed -= len(passed)
        self._passed.append(passed)
        is_answer = self._whole and rest.added and rest.flaw is None
        if self._owed > 0 and not is_answer:  # A part that is this short would lose ground.
            self.failed = self._ended or rest.flaw is not None
            return ""
        passed, self._passed = "".join(self._passed), []
        self.failed = rest.flaw is not None
        self.added_nothing = self.failed and self._whole and not rest.added
        self.joined |= bool(passed) or (self._ended and not self.failed)
        return passed


class PrefillSeam(_CheckedSeam):
    """The reply goes on from `prefill`, a start of the text, so it must reproduce the remainder.

    Some servers send the prefill back first. The text must not itself begin with the remainder,
    or such an echo could not be told from a continuation.
    """

    _NEW_TURN = False
    _MAX_GAP = 8

    def __init__(self, cut: Cut, kept: int, prefill: str) -> None:
        super().__init__(cut, kept)
        self._backed_off = self._text[len(prefill) :]

    def _read(self) -> Reading:
        for expected in (self._backed_off, self._text):
            end = yield from self._match(expected)
            if end == len(expected):
                return (yield from self._unless_restarted(end))
        return None

    def _unless_restarted(self, end: int) -> Reading:
        opening = landmarks.opening(self._text)
        if landmarks.letters(opening) < _SHORTEST_OPENING:
            return self._since(end)
        start = end
        yield start + 1
        while start < end + self._MAX_GAP and self._since(start)[:1].isspace():
            start += 1
            yield start + 1
        matched = yield from self._match(opening, start)
        if matched == len(opening):
            return None
        if matched > 0 and not self._whole:
            return ""  # cut again, on what may be the start of a restart
        return self._since(end)


class QuoteSeam(_CheckedSeam):
    """The model was asked to repeat the end of the text and go on."""

    _NEW_TURN = True

    def __init__(self, cut: Cut, kept: int, quotation: Quotation) -> None:
        super().__init__(cut, kept)
        self._quotation = quotation

    def _read(self) -> Reading:
        if not (yield from self._skip_thinking()):
            return None
        overlap = yield from self._find_overlap()
        if overlap is None:
            return None
        yield overlap.end + overlap.hold
        after = self._since(overlap.end)
        held = after[: overlap.hold]
        if self._quotation.goes_astray(overlap, held):
            return None
        if len(held) == overlap.hold:
            return after
        if not self._whole:
            return self._quotation.safe_part(overlap, held)
        self.added_nothing = not self._quotation.can_end(overlap, held, self._calls_follow)
        return None if self.added_nothing else held

    def _skip_thinking(self) -> Generator[int, None, bool]:
        """Drops inline reasoning, which may well quote the tail. False if it never ends."""
        yield LONGEST_TAG
        if not THINK.match(self._since(0)[:LONGEST_TAG]):
            return True
        searched = 0
        while not (end := THINK_END.search(unread := self._since(searched))):
            if self._ended:
                return False
            searched = max(0, self._length - LONGEST_TAG)
            yield self._length + 1
        self._pieces = [unread[end.end() :]]
        self._length = len(self._pieces[0])
        return True

    def _find_overlap(self) -> Generator[int, None, Overlap | None]:
        anchor, first = self._quotation.anchor, len(self._quotation.next_word) + 1
        yield first
        if overlap := self._quotation.overlap_of_next_word(self._since(0)[:first]):
            return overlap
        searched, checkpoint = 0, self._quotation.patience
        while True:
            yield searched + 1
            if searched == self._length:
                return None
            start = max(0, searched - len(anchor) + 1)
            searched = min(self._length, checkpoint)
            found = self._since(start).find(anchor, 0, searched - start)
            if found >= 0:
                searched = start + found + len(anchor)
                overlap = self._quotation.overlap(self._since(0)[:searched])
                # A preamble may hold the anchor too, by chance or by quoting it.
                if overlap or searched > self._quotation.patience:
                    return overlap
            if searched == checkpoint:
                if not self._quotation.still_repeating(self._since(0)[:searched]):
                    return None
                checkpoint += checkpoint // 2  # ever rarer, so that a long restart stays cheap
