"""Whether new text is the rest of an answer: it finishes what was cut, and keeps the shape.

Repeating the end of a text shows only that a model can copy. So what it writes next is held, one
passage at a time, until that passage has been checked. A passage is a line, or a sentence of prose.
"""

import re
from collections.abc import Iterator

from lastword.modeltext import after_thinking, is_thinking
from lastword.repair.seams import asides, breaks, landmarks
from lastword.repair.seams.echoes import Echoes
from lastword.repair.seams.landmarks import letters
from lastword.repair.seams.shape import Shape
from lastword.repair.seams.source import Source, is_drawn_from, restates

_LONGEST_PASSAGE = 400
_LOOK_BACK = 6  # characters; the most of a sentence's end that one piece can leave undecided
_BEGUN = 16  # characters; a repeat that had come so far before the cut is the answer's own
_NEAR = 2  # passages after the cut, in which a model shows whether it took up the text

_UNCLOSED = "a bracket that was open at the cut is never closed"

_PASSAGE_END = re.compile(rf"\n|{landmarks.SENTENCE_STOP.pattern}")
_LINE_END = re.compile(r"\n")
_NUMBERS = ("two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_COUNT = re.compile(
    rf"\b(?:here are|list|give|give me|name|top)(?: of| the)? (\d{{1,3}}|{'|'.join(_NUMBERS)}) "
    r"(?!words|sentences|lines|paragraphs|or |to )",
    re.IGNORECASE,
)
_STARTED = re.compile(r"\W*+[^\W\d]*+\W*+\d+\D|\s*[-*+•] ")  # a line's number or marker
_LAST_WORD = re.compile(r"[^\W_]{1,40}\Z")


def flaw_in(before: str, added: str, prompt: str = "", *, whole: bool = True) -> str | None:
    """Why `added` is not the rest of the text `before`, or None. `whole`: the text ends there."""
    rest = Rest(before, prompt)
    rest.feed(added)
    rest.finish(whole)
    return rest.flaw


class Rest:
    """Checks the text that is added after a cut, and owns the part of it that is still held."""

    def __init__(self, text: str, prompt: str = "", *, new_turn: bool = True) -> None:
        """`new_turn` is false after a prefill, where the model is still writing its own answer.

        What it writes beyond the seam is then its own to choose, and fewer rules apply.
        """
        self.flaw: str | None = None
        self.added = False
        """Some new text has passed."""
        self._new_turn = new_turn
        self._thinking = is_thinking(text)
        self._text = text = after_thinking(text)
        self._prompt = prompt
        self._shape, self._echoes = Shape(), Echoes(prompt, text)
        copies = is_drawn_from(prompt, text) and not restates(prompt, text)
        self._source = Source(prompt, text) if copies else None
        *lines, self._cut_line = text.split("\n")
        for line in lines:
            self._shape.add(line, before_cut=True)
        *passages, self._unchecked = _passages(self._cut_line)
        earlier = [p for line in lines for p in _passages(line) if p.strip() or not line.strip()]
        for passage in earlier + passages:
            self._echoes.add(passage, before_cut=True)
        self._line = passages
        """The checked passages of the line being written."""
        self._known = len(self._unchecked)
        """How much of the unchecked text came before the cut."""
        self._in_cut_line = bool(self._cut_line.strip())
        self._last_line = next((line for line in reversed(lines) if line.strip()), "")
        self._broken_line: str | None = None
        """A line that breaks off, and is sound only if the next one carries it on."""
        self._held: list[str] = []
        """Checked text that must not be the last: white space, an opening fence, a broken line."""
        self._gap = ""
        self._passed = 0
        in_code = self._shape.in_code or breaks.is_code(self._cut_line)
        self._brackets = self._shape.brackets if in_code else None
        """How deep the code is, until it has closed all that was open at the cut."""

    @property
    def has_new_text(self) -> bool:
        """Whether any new text has come, whether or not it has passed."""
        return bool(self._passed or self._unchecked[self._known :].strip())

    def feed(self, text: str) -> str:
        """Takes more text, and returns what has now passed."""
        if self._thinking:
            self.added |= bool(text)
            return text  # Reasoning has no shape to keep, and only a prefill goes on with it.
        searched = max(self._known, len(self._unchecked)) - _LOOK_BACK
        unchecked, start, passed = self._unchecked + text, 0, []
        while not self.flaw and (end := self._end_of_passage(unchecked, start, searched)):
            passed.append(self._take(unchecked[start:end]))
            start = end
        self._unchecked = unchecked[start:]
        return "".join(passed)

    def finish(self, whole: bool, *, may_stop: bool = False) -> str:
        """Returns the last of the text. `may_stop`: a call or a stop string may end it anywhere."""
        if self.flaw or self._thinking:
            return ""
        last = self._unchecked
        if not whole or may_stop:
            doubtful = asides.may_begin_aside(last) or self._echoes.may_begin_echo(last)
            if not whole and (last.isspace() or (doubtful and self._passed)):
                return ""
            passed = self._take(last, whole=False)
            return passed + (self._release() if whole and not self.flaw else "")
        passed = self._take(last, ends_text=True)
        self.flaw = self.flaw or self._flaw_in_ending()
        return "" if self.flaw else passed + self._release()

    def _end_of_passage(self, text: str, start: int, searched: int) -> int | None:
        limit = start + max(_LONGEST_PASSAGE, self._known + 1)
        first = (self._line[0] if self._line else text[start : start + 8]).lstrip()
        by_line = self._shape.fence or self._shape.has_columns or first.startswith("|")
        for end in (_LINE_END if by_line else _PASSAGE_END).finditer(
            text, max(start, searched), limit
        ):
            return end.end()
        return limit if len(text) >= limit else None

    def _take(self, passage: str, *, whole: bool = True, ends_text: bool = False) -> str:
        """Checks a passage, and returns the text that it lets pass."""
        known, self._known = self._known, 0
        body, new = passage.removesuffix("\n"), passage[known:]
        fenced, starts_line = self._shape.fence, not self._line
        if new.strip():
            self.flaw = self._flaw_in_passage(body, known, whole and len(body) < _LONGEST_PASSAGE)
        self._line.append(body)
        if not self.flaw and (ends_text or body != passage):
            self.flaw = self._end_line("".join(self._line), ends_text)
        if self.flaw:
            return ""
        if body.strip() or starts_line:
            self._echoes.add(body, before_cut=False)
        content = new.rstrip()
        if not content:
            self._held.append(new)
            self._gap = (self._gap + new)[-_LONGEST_PASSAGE:]
            return ""
        self._passed += 1
        self._held.append(content)
        opens_fence = not fenced and (self._shape.fence or (not whole and "``" in body[:8]))
        passed = "" if self._broken_line is not None or opens_fence else self._release()
        self._gap = new[len(content) :]
        self._held.append(self._gap)
        return passed

    def _release(self) -> str:
        passed = "".join(self._held)
        self._held.clear()
        self.added |= bool(passed.strip())
        return passed

    def _flaw_in_passage(self, passage: str, known: int, whole: bool) -> str | None:
        near = self._passed < _NEAR
        if (broken := self._broken_line) is not None:
            content = passage.lstrip()
            gap, wrapped = self._gap + passage[: -len(content)], self._shape.wraps
            if not breaks.carries_on(broken, gap, content, wrapped=wrapped or self._shape.in_code):
                return "the line that was cut is left unfinished"
            self._broken_line = None
        starts_line = not (self._line or _STARTED.match(passage, 0, known))
        if starts_line and (flaw := self._shape.flaw_in_start(passage, near=near)):
            return flaw
        if aside := asides.aside_in(passage, self._text, self._prompt):
            return f"it holds {aside}"
        if not (near or self._new_turn):
            return None
        if self._in_cut_line and _jumps_to_next_item(self._cut_line, passage[known:]):
            return "the next item begins inside the one that was cut"
        comparable = whole and known < _BEGUN and not self._shape.in_code
        if comparable and (flaw := self._echoes.flaw_in(passage, near)):
            return flaw
        return self._flaw_against_source(passage, known, whole)

    def _flaw_against_source(self, passage: str, known: int, whole: bool) -> str | None:
        if self._source is None:
            return None
        word = _LAST_WORD.search(passage, max(0, known - 40), known)
        if word and not passage[known].isalnum() and self._source.is_half_word(word[0]):
            return "half a word was taken for a whole one"
        return self._source.take(passage, whole=whole) if self._new_turn else None

    def _end_line(self, line: str, ends_text: bool) -> str | None:
        cut, self._in_cut_line = self._in_cut_line, False
        sentences, self._line = len(self._line), []
        shape = self._shape
        if line.strip():
            near = self._passed < _NEAR
            if flaw := shape.flaw_in_line(line, cut=cut, near=near):
                return flaw
            begun = cut and len(self._cut_line) >= max(_BEGUN, len(line) // 2)
            repeats = (near or self._new_turn) and not begun and shape.repeats_row(line)
            if repeats and not self._echoes.expects_repeats(line):
                return "a row comes again"
            if cut and self._breaks_off(line, sentences, ends_text):
                self._broken_line = line
            if self._brackets is not None:
                depth = self._brackets + breaks.open_brackets(breaks.bare_code(line))
                self._brackets = depth if depth > 0 else None
            if self._brackets and shape.fence and not landmarks.fence_after(line, shape.fence):
                return _UNCLOSED
            self._last_line = line
        shape.add(line, before_cut=False)
        return None

    def _breaks_off(self, line: str, sentences: int, ends_text: bool) -> bool:
        """Whether the line that was cut stops in the middle."""
        shape, added = self._shape, line[len(self._cut_line) :].strip()
        if landmarks.FENCE.match(line) or shape.has_columns:
            return False
        if shape.in_code or breaks.is_code(line):
            return breaks.code_breaks_off(line)
        sibling = shape.sibling_of(line)
        if sibling and sibling[-1] == line[-1] == ",":
            return False
        if breaks.prose_breaks_off(line) or added in ("...", "…"):
            return True
        if self._passed or not breaks.lacks_full_stop(line):
            return False
        if sibling is not None:
            return landmarks.ends_sentence(sibling) and (not added or breaks.is_clause(line))
        if sentences > 1:
            return True
        if ends_text and not added:
            return not breaks.lacks_full_stop(self._last_line)
        if breaks.ITEM.match(line) or not breaks.is_clause(line):
            return False
        return not added or (ends_text and landmarks.ends_sentence(self._last_line))

    def _flaw_in_ending(self) -> str | None:
        if self._shape.fence and self._shape.has_stray_fence:
            return "a code block is left open"
        if self._brackets:
            return _UNCLOSED
        last = self._last_line.rstrip()
        prose = not (self._shape.has_columns or breaks.is_code(last))
        announces = last.endswith((":", "：")) and (breaks.is_clause(last) or not self._passed)
        if self._broken_line is not None or (
            prose and (announces or breaks.prose_breaks_off(last))
        ):
            return "the text ends in the middle of a line"
        if self._new_turn and self._source and self._source.has_more:
            return "it ends before the end of what it was drawn from"
        if self._new_turn and self._shape.falls_short_of(_promised(self._prompt, self._text)):
            return "the list has fewer items than were asked for"
        return None


def _promised(prompt: str, text: str) -> int:
    """The number of items that the start of the prompt or of the text names, or 0."""
    found = _COUNT.search(text[:200].partition("\n")[0]) or _COUNT.search(prompt[:200])
    if found is None:
        return 0
    return int(found[1]) if found[1].isdigit() else _NUMBERS.index(found[1].lower()) + 2


def _passages(line: str) -> Iterator[str]:
    """A line's whole sentences, and then what is left of it."""
    start = 0
    for stop in landmarks.SENTENCE_STOP.finditer(line):
        yield line[start : stop.end()]
        start = stop.end()
    yield line[start:]


def _jumps_to_next_item(cut_line: str, added: str) -> bool:
    item = breaks.ITEM.match(cut_line)
    if item is None or not item[2][0].isdigit() or letters(cut_line) < 16:
        return False
    number = int(item[2].rstrip(".)"))
    return re.match(rf"\s+{number + 1}[.)] \w", added) is not None
