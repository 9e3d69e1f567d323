"""The rest of a long string that was cut.

Near the seam it gets all the checks that prose gets. Further on, a file changes its shape as it
likes, so it is only watched for earlier lines that come again, and for remarks and placeholders.
"""

import json
import re

from lastword.jsonscan import unescaped
from lastword.repair.seams import asides, landmarks
from lastword.repair.seams.rest import Rest
from lastword.repair.seams.structured.place import characters
from lastword.repair.seams.structured.repeats import Repeats

_CONTEXT = 8000  # characters before the cut that the checks of prose see
_NEAR = 400  # characters after it
_ENDS = 250_000  # characters at each end whose lines are known, so that each part costs the same

_ESCAPED_LETTER = re.compile(r"\\u(?!00[0-7])")
_PASSAGE = re.compile(r"[^\n]{0,400}\n|[^\n]{400}")
_WORDED = re.compile(r"\w")  # Unlike a rule or a bracket, which comes again all the time.
_PIECE = re.compile(r"[^\n]*\n|[^\n]+")


class RestOfString:
    """It owns the new characters of one string until they have been checked."""

    def __init__(self, before: str, prompt: str, *, new_turn: bool) -> None:
        is_long = len(before) > 2 * _ENDS
        *lines, line = (before[:_ENDS] + before[-_ENDS:] if is_long else before).split("\n")
        is_file = bool(lines) and len(before) <= _CONTEXT
        # A line that is taken from the prompt may well end before its source does.
        self._prose = Rest(_context(before), prompt if is_file else "", new_turn=new_turn)
        self._known = (before, prompt) if new_turn else None
        self._checked = 0
        self._unchecked = ""
        self._has_aside = False
        self._line = [line]
        earlier = list(filter(_WORDED.search, map(str.strip, lines))) if new_turn else []
        self._repeats = Repeats(earlier, are_lines=True)
        self._waiting: list[str] = []
        self._escapes_letters = False
        self._rest_of_escape = ""

    @property
    def failed(self) -> bool:
        return self._prose.flaw is not None or self._repeats.found or self._has_aside

    def feed(self, text: str, *, had: int = 0) -> str:
        """Takes and returns text as JSON spells it. `had` is the length of a cut escape in it."""
        self._escapes_letters |= bool(_ESCAPED_LETTER.search(text))
        if had:
            self._rest_of_escape = characters(text[:12])[0][had:]
        passed = []
        for piece in _PIECE.findall(unescaped(text)):
            self._unchecked += piece
            if self._checked < _NEAR:
                passed.append(self._take(len(self._prose.feed(piece))))
            elif passages := _PASSAGE.findall(self._unchecked):
                passed += (self._take_far(len(passage)) for passage in passages)
        return "".join(passed)

    def finish(self, whole: bool) -> str:
        if self._checked < _NEAR:
            passed = self._take(len(self._prose.finish(whole)))
        else:
            passed = self._take_far(len(self._unchecked))
        if not whole:
            return passed
        self._end_line()
        self._repeats.end()
        return passed + self._spelt(self._waiting)

    def _take_far(self, size: int) -> str:
        passage = self._unchecked[:size].rstrip()
        if known := self._known:
            self._has_aside |= bool(asides.aside_in(passage, *known))
            self._has_aside |= asides.elides(passage, *known, in_code=True)
        return self._take(size)

    def _take(self, size: int) -> str:
        text, self._unchecked = self._unchecked[:size], self._unchecked[size:]
        self._checked += size
        passed: list[str] = []
        for piece in _PIECE.findall(text):
            self._line.append(piece)
            self._waiting.append(piece)
            if piece.endswith("\n"):
                self._end_line()
            if not (self._repeats.holds or self.failed):
                passed += self._waiting
                self._waiting = []
        return self._spelt(passed)

    def _end_line(self) -> None:
        line, self._line = "".join(self._line).strip(), []
        if _WORDED.search(line):
            self._repeats.add(line)

    def _spelt(self, pieces: list[str]) -> str:
        text, first = "".join(pieces), ""
        if text and self._rest_of_escape:
            text, first, self._rest_of_escape = text[1:], self._rest_of_escape, ""
        return first + json.dumps(text, ensure_ascii=self._escapes_letters)[1:-1]


def _context(text: str) -> str:
    """The end of a text from the start of a line, inside a code block if the text is."""
    if len(text) <= _CONTEXT:
        return text
    start = text.find("\n", len(text) - _CONTEXT, len(text) - _CONTEXT // 2) + 1
    start = start or len(text) - _CONTEXT
    is_fenced = "```" in text and landmarks.in_fence(text[:start])
    return "```\n" * is_fenced + text[start:]
