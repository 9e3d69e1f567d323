"""Whether each passage after a cut fits: it finishes what was cut, and keeps the text's shape."""

import re

from lastword.jsonscan import Scanner
from lastword.jsontext import opens_structure
from lastword.repair.seams import asides, breaks, landmarks
from lastword.repair.seams.echoes import Echoes
from lastword.repair.seams.shape import Shape, promised_items
from lastword.repair.seams.source import Source, is_drawn_from, restates

_BEGUN = 16  # characters; a repeat that had come so far before the cut is the answer's own
_NEAR = 2  # passages after the cut, in which a model shows whether it took up the text
_LONGEST_GAP = 200

_UNCLOSED = "a bracket that was open at the cut is never closed"
_UNFINISHED = "the line that was cut is left unfinished"

_NUMBER_OR_MARKER = re.compile(r"\W*+[^\W\d]*+\W*+\d+\D|\s*[-*+•] ")
_TABLE_RULE = re.compile(r"(?:\| *:?-+:? *)+\|")
_UP_TO_JSON = re.compile(r"(?s:.*)^(?=[\[{])", re.MULTILINE)


class Fit:
    """Judges passages in order, and owns what it has learnt of the text so far.

    In a new turn a model can lose its place at any time. After a prefill, what it writes beyond
    the seam is its own to choose, so there it may repeat itself or leave the prompt.
    """

    def __init__(self, text: str, prompt: str, *, new_turn: bool) -> None:
        self._text, self._prompt, self._new_turn = text, prompt, new_turn
        self._shape, self._echoes = Shape(), Echoes(prompt, text)
        copies = is_drawn_from(prompt, text) and not restates(prompt, text)
        self._source = Source(prompt, text) if copies else None
        *lines, cut_line = text.split("\n")
        *self._line, self.cut_passage = landmarks.sentences(cut_line)
        for line in lines:
            self._shape.add(line, before_cut=True)
            for sentence in filter(None, landmarks.sentences(line)) if line else [line]:
                self._echoes.add(sentence, before_cut=True)
        for sentence in self._line:
            self._echoes.add(sentence, before_cut=True)
        self.passages = 0
        """How many with new text have fitted."""
        self.needs_more = False
        """The latest cannot be the last: it opens a fence, or its line breaks off."""
        self._cut_line = cut_line if cut_line.strip() else None
        """Until that line has ended."""
        self._last_line = next((line for line in reversed(lines) if line.strip()), "")
        self._before_last = ""
        """The line or list item before that one."""
        self._gap: str | None = None
        """The white space after the last line, if that broke off."""
        in_code = self._shape.in_code or breaks.is_code(cut_line)
        self._brackets = self._shape.brackets if in_code else None
        """How deep the code is, until it has closed all that was open at the cut."""
        self._json = _open_json(text) if self._shape.may_hold_json else None

    @property
    def is_among_rows(self) -> bool:
        """Whether only a whole line can be judged here."""
        return bool(self._shape.fence) or self._shape.has_columns

    def may_go_astray(self, start: str) -> bool:
        """Whether the start of a later passage could be that of an aside or a restart."""
        suspect = asides.may_begin_aside(start) or self._echoes.may_begin_echo(start)
        return suspect and self.passages > 0

    def take(self, passage: str, known: int, *, complete: bool, ends_text: bool) -> str | None:
        """Moves past a passage, or says what is wrong with it.

        Its first `known` characters came before the cut. Unless `complete`, it was cut again.
        """
        body, is_new = passage.removesuffix("\n"), bool(passage[known:].strip())
        was_fenced, starts_line = self._shape.fence, not self._line
        if is_new and (flaw := self._flaw_in_passage(body, known, complete)):
            return flaw
        if self._json and not self._json.documents:
            self._json.feed(passage[known:])
            if self._json.broken and not self._json.documents:
                return "the JSON that was cut does not parse"
        if self._gap is not None:
            self._gap = (self._gap + passage)[-_LONGEST_GAP:]
        self._line.append(body)
        if (ends_text or body != passage) and (flaw := self._end_line(ends_text)):
            return flaw
        if body.strip() or starts_line:
            self._echoes.add(body, before_cut=known > 0)
        self.passages += is_new
        opens_fence = not was_fenced and starts_line and body.lstrip().startswith(("``", "~~~"))
        self.needs_more = opens_fence or self._gap is not None
        return None

    def flaw_in_ending(self, *, may_stop: bool) -> str | None:
        """`may_stop`: a call or a stop string may end the text anywhere that it has got to."""
        if may_stop:
            stuck = not self.passages and breaks.prose_breaks_off(self._cut_line or "")
            return _UNFINISHED if stuck or self._gap is not None else None
        shape, last = self._shape, self._last_line.rstrip()
        if shape.fence and shape.has_stray_fence:
            return "a code block is left open"
        if self._brackets or (self._json and not self._json.documents):
            return _UNCLOSED
        is_prose = not (shape.has_columns or breaks.is_code(last))
        announces = last.endswith((":", "：")) and (breaks.is_clause(last) or not self.passages)
        is_unfinished = announces or breaks.prose_breaks_off(last) or self._trails_off(last)
        if self._gap is not None or (is_prose and is_unfinished):
            return "the text ends in the middle of a line"
        is_header = last.startswith("|") and not self._before_last.startswith("|")
        if self._new_turn and (is_header or _TABLE_RULE.fullmatch(last)):
            return "a table has only its header"
        if self._new_turn and self._source and self._source.has_more:
            return "it ends before the end of what it was drawn from"
        if self._new_turn and 0 < shape.numbered_items < promised_items(self._text, self._prompt):
            return "the list has fewer items than were asked for"
        return None

    def _trails_off(self, last: str) -> bool:
        """Whether a passage after the cut one lacks the full stop that the others have."""
        is_judged = self.passages > 1 and (self._new_turn or self.passages <= _NEAR)
        if not (is_judged and breaks.trails_off(last, self._before_last)):
            return False
        is_copied = f"{last[-_BEGUN:]}\n" in f"{self._prompt}\n"
        return not is_copied

    def _flaw_in_passage(self, passage: str, known: int, complete: bool) -> str | None:
        shape, near = self._shape, self.passages < _NEAR
        if self._gap is not None:
            gap, self._gap, wrapped = self._gap, None, shape.wraps or shape.in_code
            if not breaks.carries_on(self._last_line, gap + passage, wrapped=wrapped):
                return _UNFINISHED
        starts_line = not (self._line or _NUMBER_OR_MARKER.match(passage, 0, known))
        if starts_line and (flaw := shape.flaw_in_start(passage, near=near)):
            return flaw
        if aside := asides.aside_in(passage, self._text, self._prompt):
            return f"it holds {aside}"
        if not (near or self._new_turn):
            return None
        in_code = shape.in_code or breaks.is_code(passage)
        if asides.elides(passage, self._text, self._prompt, in_code=in_code):
            return "it holds a placeholder"
        if known and not shape.in_code and breaks.stumbles(self._cut_line or "", passage[known:]):
            return _UNFINISHED
        comparable = complete and known < _BEGUN and not shape.in_code
        if comparable and (flaw := self._echoes.flaw_in(passage, near)):
            return flaw
        if self._source and self._source.ends_in_half_word(passage, known):
            return "half a word was taken for a whole one"
        if self._source and self._new_turn:
            return self._source.take(passage, complete=complete)
        return None

    def _end_line(self, ends_text: bool) -> str | None:
        shape, line = self._shape, "".join(self._line)
        if line.strip():
            if flaw := self._flaw_in_line(line):
                return flaw
            if self._cut_line and self._breaks_off(line, len(self._cut_line), ends_text):
                self._gap = "\n"
            is_item = breaks.ITEM.match(line)
            self._before_last = (shape.sibling_of(line) or "") if is_item else self._last_line
            self._last_line = line
        shape.add(line, before_cut=self._cut_line is not None)
        self._line, self._cut_line = [], None
        return None

    def _flaw_in_line(self, line: str) -> str | None:
        shape, near = self._shape, self.passages < _NEAR
        if flaw := shape.flaw_in_line(line, cut=self._cut_line is not None, near=near):
            return flaw
        begun = len(self._cut_line or "") >= max(_BEGUN, len(line) // 2)
        repeats = (near or self._new_turn) and not begun and shape.repeats_row(line)
        if repeats and not self._echoes.expects_repeats(line):
            return "a row comes again"
        if self._brackets is not None:
            depth = self._brackets + breaks.open_brackets(breaks.bare_code(line))
            self._brackets = depth if depth > 0 else None
        closes_fence = shape.fence and not landmarks.fence_after(line, shape.fence)
        return _UNCLOSED if self._brackets and closes_fence else None

    def _breaks_off(self, line: str, cut: int, ends_text: bool) -> bool:
        """Whether the line that was cut after so many characters stops in the middle."""
        shape, added = self._shape, line[cut:].strip()
        if landmarks.FENCE.match(line) or shape.has_columns:
            return False
        if shape.in_code or breaks.is_code(line):
            return breaks.code_breaks_off(line)
        sibling = shape.sibling_of(line)
        if sibling and sibling[-1] == line[-1] == ",":
            return False
        if breaks.prose_breaks_off(line) or added in ("...", "…"):
            return True
        if self.passages or not breaks.lacks_full_stop(line):
            return False
        # The sentence that was cut has no full stop. Do those around it?
        if sibling is not None:
            return landmarks.ends_sentence(sibling) and (not added or breaks.is_clause(line))
        if len(self._line) > 1:
            return True
        if ends_text and not added:
            return not breaks.lacks_full_stop(self._last_line)
        if breaks.ITEM.match(line) or not breaks.is_clause(line):
            return False
        return not added or (ends_text and landmarks.ends_sentence(self._last_line))


def _open_json(text: str) -> Scanner | None:
    """A scanner at the end of a text that stops inside JSON, which began at the margin."""
    last = text[before.end() :] if (before := _UP_TO_JSON.match(text)) else ""
    if last.rstrip() == "{" or not opens_structure(last):  # A brace alone may open a block of code.
        return None
    (scanner := Scanner()).feed(last)
    return None if scanner.broken else scanner
