"""The rest of a long string that was cut, which gets the checks that prose gets."""

import json
import re

from lastword.jsonscan import unescaped
from lastword.repair.seams import landmarks
from lastword.repair.seams.rest import Rest
from lastword.repair.seams.structured.place import characters
from lastword.repair.seams.structured.repeats import Repeats

_CONTEXT = 8000  # characters before the cut that the checks of prose see
_ESCAPED_LETTER = re.compile(r"\\u(?!00[0-7])")


class RestOfString:
    """It owns the new characters of one string until they have been checked."""

    def __init__(self, before: str, prompt: str, *, new_turn: bool) -> None:
        *lines, line = before.split("\n")
        is_file = bool(lines) and len(before) <= _CONTEXT
        # A line that is taken from the prompt may well end before its source does.
        self._prose = Rest(_context(before), prompt if is_file else "", new_turn=new_turn)
        self._line = [line]
        earlier = [line for line in map(str.strip, lines) if line] if new_turn else []
        self._repeats = Repeats(earlier, least_at_end=2)
        self._waiting: list[str] = []
        self._escapes_letters = False
        self._rest_of_escape = ""

    @property
    def failed(self) -> bool:
        return self._prose.flaw is not None or self._repeats.found

    def feed(self, text: str, *, had: int = 0) -> str:
        """Takes and returns text as JSON spells it. `had` is the length of a cut escape in it."""
        self._escapes_letters |= bool(_ESCAPED_LETTER.search(text))
        if had:
            self._rest_of_escape = characters(text[:12])[0][had:]
        return self._pass(self._prose.feed(unescaped(text)))

    def finish(self, whole: bool) -> str:
        passed = self._pass(self._prose.finish(whole))
        if not whole:
            return passed
        self._end_line()
        self._repeats.end()
        return passed + self._spelt(self._waiting)

    def _pass(self, text: str) -> str:
        passed: list[str] = []
        for piece in re.findall(r"[^\n]*\n|[^\n]+", text):
            self._line.append(piece)
            self._waiting.append(piece)
            if piece.endswith("\n"):
                self._end_line()
            if not (self._repeats.holds or self._repeats.found):
                passed += self._waiting
                self._waiting = []
        return self._spelt(passed)

    def _end_line(self) -> None:
        line, self._line = "".join(self._line).strip(), []
        if line:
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
