"""Holds what a model writes after a seam until it is known to be the rest of the answer.

Repeating the end of a text shows only that a model can copy. So what it writes next is held, one
passage at a time, until that passage fits. A passage is a line, or a sentence of prose.
"""

import re

from lastword.modeltext import after_thinking, is_thinking
from lastword.repair.seams import landmarks
from lastword.repair.seams.fit import Fit

_LONGEST_PASSAGE = 400
_LOOK_BACK = 6  # characters; the most of a sentence's end that one piece can leave undecided

_PASSAGE_END = re.compile(rf"\n|{landmarks.SENTENCE_STOP.pattern}")
_LINE_END = re.compile(r"\n")


def flaw_in(before: str, added: str, prompt: str = "", *, whole: bool = True) -> str | None:
    """Why `added` is not the rest of the text `before`, or None. `whole`: the text ends there."""
    rest = Rest(before, prompt)
    rest.feed(added)
    rest.finish(whole)
    return rest.flaw


class Rest:
    """Divides the text that is added after a cut into passages, and owns what is still held."""

    def __init__(self, text: str, prompt: str = "", *, new_turn: bool = True) -> None:
        """`new_turn` is false after a prefill, where the model is still writing its own answer."""
        self.flaw: str | None = None
        """Why nothing more will pass. It never quotes the text."""
        self.added = False
        """Some new text has passed."""
        # Reasoning has no shape to keep, and only a prefill goes on with it.
        self._unjudged = is_thinking(text)
        self._fit = Fit(after_thinking(text), prompt, new_turn=new_turn)
        self._passage = self._fit.cut_passage
        """The passage being written."""
        self._known = len(self._passage)
        """How much of it came before the cut."""
        self._held: list[str] = []
        """Text that fits, but must not be the last: white space, or a line that needs another."""

    @property
    def has_new_text(self) -> bool:
        """Whether any new text has come, whether or not it has passed."""
        return bool(self._fit.passages or self._passage[self._known :].strip())

    def feed(self, text: str) -> str:
        """Takes more text, and returns what has now passed."""
        if self._unjudged:
            self.added |= bool(text)
            return text
        searched = len(self._passage) - _LOOK_BACK
        text, start, passed = self._passage + text, 0, []
        while not self.flaw and (end := self._end_of_passage(text, start, searched)):
            passed.append(self._take(text[start:end]))
            start = end
        self._passage = text[start:]
        return "".join(passed)

    def finish(self, whole: bool, *, may_stop: bool = False) -> str:
        """Returns the last of the text. `may_stop`: a call or a stop string may end it anywhere."""
        if self.flaw or self._unjudged:
            return ""
        last = self._passage
        if not whole:
            doubtful = last.isspace() or self._fit.may_go_astray(last)
            return "" if doubtful else self._take(last, complete=False)
        passed = self._take(last, complete=not may_stop, ends_text=not may_stop)
        self.flaw = self.flaw or self._fit.flaw_in_ending(may_stop=may_stop)
        return "" if self.flaw else passed + self._release()

    def _end_of_passage(self, text: str, start: int, searched: int) -> int | None:
        limit = start + self._known + _LONGEST_PASSAGE
        ends = _LINE_END if self._fit.is_among_rows else _PASSAGE_END
        if end := ends.search(text, max(start, searched), limit):
            return end.end()
        if len(text) < limit:
            return None
        space = text.rfind(" ", limit - _LONGEST_PASSAGE // 2, limit)
        return space if space > 0 else limit

    def _take(self, passage: str, *, complete: bool = True, ends_text: bool = False) -> str:
        """Judges a passage, and returns the text that it lets pass."""
        known, self._known = self._known, 0
        self.flaw = self._fit.take(passage, known, complete=complete, ends_text=ends_text)
        if self.flaw:
            return ""
        content = passage[known:].rstrip()
        self._held.append(content)
        passed = self._release() if content and not self._fit.needs_more else ""
        self._held.append(passage[known + len(content) :])
        return passed

    def _release(self) -> str:
        passed = "".join(self._held)
        self._held.clear()
        self.added |= bool(passed.strip())
        return passed
