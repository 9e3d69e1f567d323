"""What a reply adds to a JSON text once it has joined: checked, and passed on at boundaries.

Text passes up to a comma or, in a long string, up to a line or word. So a part that is cut again
leaves no half value behind, and the last bracket waits until the whole document has been checked.
"""

import io
import re
from dataclasses import dataclass, field

from lastword.jsonscan import Child, Expect, Frame, Kind, Token, unescaped
from lastword.jsontext import Json, loads
from lastword.repair.seams.asides import aside_in, elides
from lastword.repair.seams.rest import flaw_in
from lastword.repair.seams.structured.anchor import (
    Anchor,
    Level,
    items_of,
    member,
    spelling_of,
    string_of,
)
from lastword.repair.seams.structured.place import Place
from lastword.repair.seams.structured.repeats import Repeats
from lastword.repair.seams.structured.strings import RestOfString
from lastword.repair.seams.structured.validity import is_valid

_MOST_HELD = 160  # characters, past which a lesser boundary will do
_PROSE = 80  # characters, from which a string is more than a name or a label

_LINES = re.compile(r"(?:(?:[^\\]++|\\[^n])*+\\n)*+")
_COUNTS = re.compile(r"count|total|num|length|size", re.IGNORECASE)
_STRING = re.compile(r'"((?:[^"\\]++|\\.)*+)"')
_AFTER_FENCE = re.compile(r"\s*```")


@dataclass(frozen=True)
class Terms:
    """What a reply is held to."""

    place: Place
    kept: int
    schema: Json | None
    """None if JSON was not asked for, so that other text may follow it."""
    prompt: str
    anchor: Anchor | None = None
    """Set if the reply is a second document, and not the model's own answer going on."""
    must_add: bool = False
    """The model was shown all that is kept, so stopping there would show only that it can copy."""
    may_end_value: bool = True
    is_replay: bool = False
    """The reply is the model's own answer to the caller's request, so its text is not judged."""


@dataclass
class Overlap:
    """What a second document had before the place where it joined."""

    items: int = 0
    members: dict[int, list[str]] = field(default_factory=dict)
    """New members that came too early, by the depth of their object."""


class Remainder:
    """It owns the scanner of the joined text, and what of the reply is still held."""

    def __init__(self, terms: Terms, overlap: Overlap) -> None:
        self.failed = self.met_repeat = False
        self._terms, self._overlap = terms, overlap
        place, anchor = terms.place, terms.anchor
        self._known = place.text, terms.prompt
        self._start = min(terms.kept, place.end)
        self._scanner = scanner = place.scanned_to(self._start)
        self._had = len(scanner.unread)
        """So much of the next token is in the kept text."""
        self._new = io.StringIO(newline="")
        self._passed: list[str] = []
        self._held: list[str] = []
        self._held_size = self._safe = self._almost_safe = 0
        self._depth = anchor.depth if anchor else len(scanner.frames)
        self._owes_entry, self._owes_text = terms.must_add, not terms.may_end_value
        is_part = anchor is not None and anchor.level is not Level.WHOLE
        self._takes_lines = terms.schema is None and (place.has_lines or not is_part)
        self._open = scanner.frames[: self._depth + 1] if is_part else []
        """The frames in which the reply left earlier children out."""
        self._earlier = [len(frame.children) for frame in self._open]
        self._members = [
            {child.key: child for child in f.children if child.key} for f in self._open
        ]
        # A lost model repeats straight after the overlap, so one item further on is honest.
        least = 1 + anchor.passed_over if anchor else 1
        self._repeats = [
            Repeats(items_of(place, frame) if frame.closer != "}" else [], least_at_seam=least)
            for frame in self._open
        ]
        self._space = place.text[self._start : terms.kept]
        """What the kept text has after a document that is closed."""
        self._comma: int | None = None
        """Where in the held text a member begins that may be an earlier one again."""
        self._part_only: int | None = None
        """How many items the reply's own list had, if the joined one has more."""
        self._string: RestOfString | None = None
        said = string_of(place, scanner) if scanner.in_string and not terms.is_replay else ""
        if len(said) >= (1 if anchor and anchor.level is Level.STRING else _PROSE):
            self._string = RestOfString(said, terms.prompt, new_turn=anchor is not None)

    def feed(self, text: str) -> str:
        scanner = self._scanner
        self._new.seek(0, io.SEEK_END)
        self._new.write(text)
        scanner.push(text)
        while not self.failed:
            frame, depth = scanner.frames[-1], len(scanner.frames) - 1
            if not (token := scanner.next(leap=True)):
                break
            self._take(token, frame, depth)
        self.failed |= scanner.broken and len(scanner.frames) > 1
        return "" if self.failed else self._release(self._safe)

    def finish(self, whole: bool) -> str:
        if self.failed:
            return ""
        if not (whole or self._has_left_block):
            if self._string and self._scanner.in_string:
                self._hold_characters(self._string.finish(whole=False))
                self.failed |= self._string.failed
            boundary = self._safe or (0 if self._passed else self._almost_safe)
            return "" if self.failed else self._release(boundary)
        scanner, place = self._scanner, self._terms.place
        if self._open:
            self._end_frame(0)
        self.failed |= len(scanner.frames) > 1 or not scanner.documents or self._owes_entry
        if self.failed:
            return ""
        last = "".join(self._held).rstrip()
        body = place.text[place.start : self._start] + "".join(self._passed) + last
        trailer = self._trailer(whole)
        self.failed = trailer is None or not is_valid(body, self._terms.schema)
        return "" if self.failed else last + (trailer or "")

    # Tokens

    def _take(self, token: Token, frame: Frame, depth: int) -> None:
        """`frame` was the innermost one before the token."""
        scanner, text = self._scanner, token.text[self._had :]
        self._check_debts(token, text)
        if self._space:
            had = self._space[: len(text)] if token.kind is Kind.SPACE else ""
            text, self._space = text[len(had) :], had and self._space[len(had) :]
        if self._string and token.kind is Kind.CHARACTERS:
            self._hold_checked(self._string.feed(token.text, had=self._had))
        elif token.kind is Kind.CHARACTERS and scanner.in_string:
            self._hold_characters(text)
        else:
            if self._string:
                self._hold_checked(self._string.finish(whole=True))
                self._string = None
            if len(scanner.frames) <= depth < len(self._open):
                self._end_frame(depth)
            self._hold(text)
        self._had = 0
        if token.completes:
            self._check_child(token.completes, len(scanner.frames) - 1)
        elif token.kind is Kind.MARK and text == ",":
            self._after_comma(frame, depth)
        elif token.kind is Kind.SPACE and not depth and "\n" in text and self._takes_lines:
            self._mark(is_main=True, upto=len(self._held) if self._terms.place.has_lines else 0)
        elif scanner.expects is Expect.COLON and depth < len(self._open):
            self._after_key(frame, depth)

    def _after_key(self, frame: Frame, depth: int) -> None:
        if self._comma is not None and frame.key not in self._members[depth]:
            comma, self._comma = self._comma, None
            self._mark(is_main=True, upto=comma + 1)

    def _check_debts(self, token: Token, new: str) -> None:
        if self._owes_text:
            if token.kind is Kind.MARK or (token.kind is Kind.VALUE and not new):
                self.failed = True
            self._owes_text = not new.replace("\\n", "").strip()
        if self._owes_entry:
            self._owes_entry = token.kind in (Kind.MARK, Kind.SPACE) or not new
            self.failed |= self._owes_entry and len(self._scanner.frames) <= self._depth

    def _after_comma(self, frame: Frame, depth: int) -> None:
        if depth < len(self._open) and frame.closer == "}":
            self._comma = len(self._held) - 1
        else:
            self._mark(is_main=depth <= self._depth)

    def _check_child(self, child: Child, depth: int) -> None:
        if not depth:
            self._check_document(child)
        if depth >= len(self._open):
            return
        text = self._text_of(child)
        self.failed |= any(elides(each, *self._known) for each in _strings_in(text))
        if self._open[depth].closer != "}":
            self._repeats[depth].add(spelling_of(text))
            self._check_repeats(self._repeats[depth])
        elif earlier := self._members[depth].get(child.key or ""):
            same = member(self._terms.place.text, earlier) == spelling_of("{" + text + "}")
            self.failed |= not same or self._comma is None
            del self._held[self._comma :]
            self._comma = None
        else:
            self._check_count(text)

    def _check_repeats(self, repeats: Repeats) -> None:
        self.met_repeat |= repeats.found
        self.failed |= repeats.found

    def _check_document(self, child: Child) -> None:
        if len(self._scanner.documents) > 1:
            place, first = self._terms.place, self._scanner.documents[0]
            is_spread = "\n" in self._text_of(child) and "\n" not in self._text_of(first)
            is_other_kind = self._text_of(child)[0] != place.text[place.start]
            self.failed |= not self._takes_lines or is_spread or is_other_kind

    def _check_count(self, text: str) -> None:
        """Fails a later field that counts the items of the second document alone."""
        if self._part_only is not None and len(text) < _MOST_HELD:
            ((key, value),) = loads("{" + text + "}").items()
            is_count = type(value) is int and _COUNTS.search(key) is not None
            self.failed |= is_count and value == self._part_only

    def _end_frame(self, depth: int) -> None:
        frame, repeats = self._open.pop(), self._repeats.pop()
        repeats.end()
        self._check_repeats(repeats)
        # Only the last, since a list of replies may well hold an apology.
        for last in frame.children[self._earlier[depth] :][-1:]:
            strings = _strings_in(self._text_of(last))
            self.failed |= any(aside_in(each, *self._known) for each in strings)
        if depth == self._depth and 0 < self._overlap.items < self._earlier[depth]:
            self._part_only = len(frame.children) - self._earlier[depth] + self._overlap.items
        for early in self._overlap.members.get(depth, ()):
            self._check_count(early)
            self._hold(", " + early)

    def _text_of(self, child: Child) -> str:
        start = self._new.seek(max(0, child.start - self._start))
        new = self._new.read(max(0, child.end - self._start - start))
        return self._terms.place.text[child.start : min(child.end, self._start)] + new

    # Holding

    def _hold(self, text: str) -> None:
        self._held.append(text)
        self._held_size += len(text)

    def _hold_checked(self, characters: str) -> None:
        assert self._string
        self.failed |= self._string.failed
        self._hold_characters(characters)

    def _hold_characters(self, text: str) -> None:
        lines = _LINES.match(text)
        line = lines.end() if lines else 0
        word = max(line, text.rfind(" ") + 1)
        if line:
            self._hold(text[:line])
            self._mark(is_main=self._string is not None)
        if word > line:
            self._hold(text[line:word])
            self._mark(is_main=False)
        if text[word:]:
            self._hold(text[word:])
            if not text.isascii() or "\\u" in text or self._held_size > 2 * _MOST_HELD:
                self._mark(is_main=False)

    def _mark(self, *, is_main: bool, upto: int | None = None) -> None:
        """Notes a boundary in the held text."""
        if self._comma is not None or any(repeats.holds for repeats in self._repeats):
            return
        self._almost_safe = max(self._almost_safe, len(self._held) if upto is None else upto)
        if is_main or self._held_size > _MOST_HELD:
            self._safe, self._held_size = self._almost_safe, 0

    def _release(self, pieces: int) -> str:
        text = "".join(self._held[:pieces])
        del self._held[:pieces]
        self._safe, self._almost_safe = 0, max(0, self._almost_safe - pieces)
        if self._comma is not None:
            self._comma -= pieces
        if text:
            self._passed.append(text)
        return text

    @property
    def _after(self) -> str:
        """What the reply has after its last whole document."""
        self._new.seek(max(0, self._scanner.documents[-1].end - self._start))
        return self._new.read()

    @property
    def _has_left_block(self) -> bool:
        """The JSON was a code block in a longer answer, which goes on as plain text."""
        is_block = self._terms.place.is_fenced and self._terms.schema is None
        fence = _AFTER_FENCE.match(self._after) if is_block and self._scanner.documents else None
        return fence is not None and bool(fence.string[fence.end() :].strip())

    def _trailer(self, whole: bool) -> str | None:
        """What is to follow the last bracket, or None if what the reply has there cannot."""
        terms, place = self._terms, self._terms.place
        fence = _AFTER_FENCE.match(after := self._after)
        remarks = after[fence.end() :] if fence else after
        if terms.anchor and flaw_in("", remarks, terms.prompt, whole=whole):
            return None
        if place.is_fenced != bool(fence):
            if "{" in remarks or "[" in remarks:
                return None  # What would be left out may be more of the answer.
            after = "\n```" if place.is_fenced else ""
        elif remarks.strip() and not fence and (terms.anchor or terms.schema is not None):
            return None
        had = ""
        if not "".join(self._held).strip():  # The last bracket has passed, and perhaps more.
            had, passed = place.text[self._start : terms.kept], "".join(self._passed)
            had = passed[len(passed.rstrip()) :] if passed.strip() else had + passed
        if after.startswith(had):
            return after[len(had) :]
        return after.lstrip().removeprefix(had.strip()) if place.is_fenced else ""


def _strings_in(entry: str) -> list[str]:
    """Those of an item or member that is short enough to be a placeholder or a remark."""
    return list(map(unescaped, _STRING.findall(entry))) if len(entry) <= _MOST_HELD else []
