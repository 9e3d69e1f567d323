"""The shape that a text's lines have had so far: fences, numbering, columns and rows."""

import re
from typing import NamedTuple

from lastword.repair.seams import breaks, landmarks
from lastword.repair.seams.breaks import ITEM

_NUMBER = re.compile(
    r"([ \t]*)((?:#+ |\| ?)?(?:\*\*)?(?:[A-Z][a-z]+ |第)?)(\d{1,6})([.)](?!\d)|[、:：,|\t章]| [-|])"
)
_QUOTED_CELL = re.compile(r'"[^"]*+"|`[^`]*+`|\\\|')
_DIRECTIVE = re.compile(r"#\s*[a-z]+[ \t]")  # C aligns these with tabs.
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)")
_NUMBERS = ("two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_COUNT = re.compile(
    rf"\b(?:here are|list|give|give me|name|top)(?: of| the)? (\d{{1,3}}|{'|'.join(_NUMBERS)}) "
    r"(?!words|sentences|lines|paragraphs|or |to )",
    re.IGNORECASE | re.ASCII,
)
_NOT_CODE = ("csv", "tsv", "text", "txt", "plaintext", "markdown", "md")
_RUN = 3  # numbers that show a sequence, where one list marker would
_WORDS_IN_A_CELL = 3
_DISTINCT_ROW = 4  # letters; shorter rows, such as "yes" or "0,0", repeat by nature


class _Sequence(NamedTuple):
    """The numbers that have begun lines of one kind."""

    last: int
    length: int = 1
    step: int = 1
    """0 once they have shown no order."""
    interrupted: bool = False
    """Other text has come since the last, so a new list may begin."""

    def after(self, number: int) -> "_Sequence":
        if self.interrupted and number <= 1:
            return _Sequence(number)
        step = number - self.last
        orderly = abs(step) == 1 if self.length == 1 else step == self.step
        return _Sequence(number, self.length + 1, step if orderly else 0)

    def allows(self, number: int, *, marker: bool) -> bool:
        if number == self.last + self.step or not self.step:
            return True
        if self.interrupted and (number <= 1 or not marker):
            return True
        if marker and self.length == 1:
            return self.last > 1 or number == self.last  # a countdown, or every item is "1."
        return not marker and self.length < _RUN


class _Cells(NamedTuple):
    """How a row is divided."""

    delimiter: str
    dividers: int
    ends_empty: bool
    unmistakable: bool
    """One such line is a row, where others could be a phrase with commas."""


def _cells(line: str, delimiter: str) -> _Cells:
    cells = _QUOTED_CELL.sub("0", line.strip(" \r")).split(delimiter)
    inner = cells[1:-1] if not cells[0] and delimiter == "|" else cells
    unmistakable = not cells[0] or (len(cells) > 2 and " " not in line.strip())
    return _Cells(delimiter, len(cells) - 1, not "".join(inner[-1:]).strip(), unmistakable)


def cells_of(line: str) -> _Cells | None:
    """How a line is divided, if it looks like a row of a table or of CSV."""
    if line.lstrip().startswith("|"):
        return _cells(line, "|")
    if ITEM.match(line) or line[:1].isspace() or _DIRECTIVE.match(line) or line.count('"') % 2:
        return None
    bare = _QUOTED_CELL.sub("0", line.rstrip())
    if " " in bare:
        bare = _THOUSANDS.sub("", bare)
    if breaks.is_code(bare) or bare.endswith((".", "!", "?", ":")):
        return None
    for delimiter in "\t|,;":
        first, *others = bare.split(delimiter)
        tight = not any(cell.startswith(" ") for cell in others) and any(others)
        terse = len(bare.split()) <= _WORDS_IN_A_CELL * len(others) and len(others) > 1
        if first and (tight or terse):
            return _cells(line, delimiter)
    return None


def promised_items(*texts: str) -> int:
    """The number of items that the first line of one of the texts names, or 0."""
    for text in texts:
        if found := _COUNT.search(text[:200].partition("\n")[0]):
            return int(found[1]) if found[1].isdigit() else _NUMBERS.index(found[1].lower()) + 2
    return 0


class Shape:
    """Reads a text's lines in order, and owns the pattern that the next line has to fit."""

    def __init__(self) -> None:
        self.fence = ""
        """The marker of the open code block."""
        self.in_code = False
        """That block is not known to hold prose or data."""
        self.brackets = 0
        """Left open by that block's lines."""
        self.has_stray_fence = False
        """An odd number of fences has come, wherever in their lines."""
        self.wraps = False
        """Some line of prose has gone on in the next."""
        self.repeats = False
        """Some row has come twice, so repetition is part of this text."""
        self.numbered_items = 0
        self._language = ""
        self._nests_fences = False
        self._sequences: dict[tuple[int, str, str], _Sequence] = {}
        self._rows: set[str] = set()
        self._cells: _Cells | None = None
        self._rows_alike = 0
        self._after_blank = self._in_sentence = False
        self._last_items: dict[int, str] = {}

    def add(self, line: str, *, before_cut: bool) -> None:
        if not line.strip():
            self._after_blank = True
            return
        self.has_stray_fence ^= (line.count("```") + line.count("~~~")) % 2 == 1
        if fence := landmarks.FENCE.match(line):
            self._add_fence(line, fence[2].strip().lower())
        else:
            if self.in_code:
                # A statement at the margin ends any miscount, as of a bracket in a long string.
                outer = 0 if line[0].isalpha() else self.brackets
                self.brackets = outer + breaks.open_brackets(breaks.bare_code(line))
            self._add_number(line)
            self._add_row(line, before_cut)
            self.wraps |= self._in_sentence and not (self._after_blank or ITEM.match(line))
        self._in_sentence = not (self.fence or self._cells) and breaks.runs_on(line)
        self._after_blank = False

    def flaw_in_start(self, start: str, *, near: bool) -> str | None:
        """What is wrong with how a line begins. `near` says that it is the first after a seam."""
        if self._holds_program:
            return None
        if found := _NUMBER.match(start):
            sequence = self._sequences.get(_kind_of(found))
            marker = found[4] in ".)、" or found[2].endswith("Step ")
            if sequence and not sequence.allows(int(found[3]), marker=marker):
                return "the numbering breaks"
        if near and (item := ITEM.match(start)) and not self._after_blank:
            sibling = self._last_items.get(len(item[1]), "0").lstrip()[0]
            if sibling != item[2] and not (sibling.isdigit() or item[2][0].isdigit()):
                return "the list's marker changes"
        return None

    def flaw_in_line(self, line: str, *, cut: bool, near: bool) -> str | None:
        """What is wrong with a whole line. `cut` says that it is the one that was cut."""
        if fence := landmarks.FENCE.match(line):
            reopens = self.fence and fence[1].startswith(self.fence) and fence[2].strip()
            return "a fence is opened twice" if reopens and not self._nests_fences else None
        if self._cells is None or not self.has_columns:
            return None
        cells = _cells(line, self._cells.delimiter)
        fits = cells.dividers == self._cells.dividers
        if self._after_blank:
            return "a blank line splits the rows" if near and fits and cells_of(line) else None
        is_row = cells_of(line) or line.strip().isalnum()
        if not fits and (is_row or (cut and not landmarks.ends_sentence(line))):
            return "a row has the wrong number of cells"
        if cut and fits and cells.ends_empty and not self._cells.ends_empty:
            return "the cut row ends with an empty cell"
        return None

    def repeats_row(self, line: str) -> bool:
        return not self.repeats and self._row_of(line) in self._rows

    def sibling_of(self, line: str) -> str | None:
        """The item before this one in its list."""
        item = ITEM.match(line)
        return self._last_items.get(len(item[1])) if item else None

    @property
    def has_columns(self) -> bool:
        """Whether the latest lines were rows with the same number of cells."""
        if self._cells is None or self._holds_program:
            return False
        return self._rows_alike >= (1 if self._cells.unmistakable else 2)

    @property
    def may_hold_json(self) -> bool:
        return not self._holds_program or self._language in ("json", "jsonl")

    @property
    def _holds_program(self) -> bool:
        return self.in_code and bool(self._language)

    def _add_fence(self, line: str, language: str) -> None:
        before, self.fence = self.fence, landmarks.fence_after(line, self.fence)
        if not (before and self.fence):
            self._language, self.brackets = language, 0
        self._nests_fences |= bool(before and self.fence) or language in ("markdown", "md")
        self.in_code = bool(self.fence) and self._language not in _NOT_CODE
        self._cells = None
        self._interrupt(0)

    def _add_number(self, line: str) -> None:
        if self._holds_program:
            return
        found = _NUMBER.match(line)
        kind = found and _kind_of(found)
        sequence = self._sequences.get(kind) if kind else None
        self._interrupt(len(line) - len(line.lstrip()))
        if found and kind:
            number = int(found[3])
            self.numbered_items += found[4] in ".)、"
            self._sequences[kind] = sequence.after(number) if sequence else _Sequence(number)
            if len(self._sequences) > _RUN * _RUN:
                del self._sequences[next(iter(self._sequences))]

    def _interrupt(self, indentation: int) -> None:
        for kind, sequence in self._sequences.items():
            if kind[0] >= indentation and not sequence.interrupted:
                self._sequences[kind] = sequence._replace(interrupted=True)

    def _add_row(self, line: str, before_cut: bool) -> None:
        item, cells = ITEM.match(line), cells_of(line)
        if self._cells and not self._after_blank and cells and cells[:2] == self._cells[:2]:
            self._cells = cells._replace(ends_empty=cells.ends_empty or self._cells.ends_empty)
            self._rows_alike += 1
        else:
            ragged = self._cells and not self._after_blank
            self._cells, self._rows_alike = cells, -_RUN if ragged else 1
        if item:
            self._last_items[len(item[1])] = line
        elif not line[0].isspace():
            self._last_items.clear()
        if row := self._row_of(line):
            self.repeats |= row in self._rows
            if before_cut:
                self._rows.add(row)
        elif not (item or cells or line[0].isspace()):
            self._rows.clear()

    def _row_of(self, line: str) -> str | None:
        """What a top-level item or a row says, without its marker and its padding."""
        item = ITEM.match(line)
        if self._holds_program or line[:1].isspace() or not (item or cells_of(line)):
            return None
        row = " ".join(line[item.end() if item else 0 :].split())
        return row if sum(map(str.isalpha, row)) >= _DISTINCT_ROW else None


def _kind_of(numbered: re.Match[str]) -> tuple[int, str, str]:
    return len(numbered[1]), numbered[2].replace("**", ""), numbered[4].strip(" ")
