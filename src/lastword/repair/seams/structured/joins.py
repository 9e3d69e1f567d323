"""The seams of JSON. Each finds where a reply passes the end of the kept text."""

import io
import json
import re
from abc import abstractmethod
from collections import deque
from collections.abc import Generator, Iterator
from typing import TypeVar

from lastword.jsonscan import Child, Frame, Kind, Scanner, Token, unescaped
from lastword.modeltext import LONGEST_TAG, THINK, THINK_END
from lastword.repair.seams.base import Seam
from lastword.repair.seams.structured.anchor import (
    Anchor,
    Level,
    can_shift,
    items_of,
    member,
    spelling_of,
    string_of,
)
from lastword.repair.seams.structured.place import characters
from lastword.repair.seams.structured.remainder import Overlap, Remainder, Terms

T = TypeVar("T")
Reading = Generator[None, None, T]
"""Yields whenever it needs more of the reply."""

_LONGEST_PREAMBLE = 2000
_SLICE = 4096  # characters; a token is split into them, though the join may come at its start
_NAME_SIZE = 120  # characters of a member that may say which record it is in

_PIECES = re.compile(r'"(?:[^"\\]++|\\.)*+"?|\S', re.DOTALL)


class Unjoined(Exception):
    """The reply is not the rest of this text."""


class JsonSeam(Seam):
    """It owns the reply up to the join. From there on the `Remainder` does."""

    def __init__(self, terms: Terms, *, drops_format: bool = False) -> None:
        self.terms = terms
        self.drops_format = drops_format
        """This server cannot go on from a prefill while it is held to a format."""
        self.ran_out = False
        """The reply was cut before anything was found wrong with it."""
        self._overlap = Overlap()
        self._reply = io.StringIO(newline="")
        self._size = 0
        self._reading = self._join()
        self._remainder: Remainder | None = None
        self._space = ""
        """White space at the end of the kept text, which the reply need not add again."""

    @property
    def met_repeat(self) -> bool:
        """The reply joined, and then had an earlier item again."""
        return self._remainder is not None and self._remainder.met_repeat

    @abstractmethod
    def _join(self) -> Reading[str]:
        """Returns what the reply has had after the kept text, or raises Unjoined."""

    def feed(self, text: str) -> str:
        if self.failed:
            return ""
        self._size += len(text)
        if self._remainder is None:
            self._reply.seek(0, io.SEEK_END)
            self._reply.write(text)
            try:
                next(self._reading)
                return ""
            except Unjoined:
                self.failed = True
                return ""
            except StopIteration as joined:
                self.joined, text = True, joined.value
                self._remainder = Remainder(self.terms, self._overlap)
        passed = self._remainder.feed(self._without_space(text))
        self.failed = self._remainder.failed
        return passed

    def finish(self, whole: bool, *, calls_follow: bool = False) -> str:
        self.ran_out = not (whole or self.failed)
        if self._remainder is None or self.failed:
            self.failed = True
            return ""
        passed = self._remainder.finish(whole)
        self.failed = self._remainder.failed
        return passed

    def _without_space(self, text: str) -> str:
        blank = min(len(self._space), len(text) - len(text.lstrip(" \t\r\n")))
        self._space = self._space[blank:] if blank == len(text) else ""
        return text[blank:]

    def _since(self, start: int, end: int | None = None) -> str:
        self._reply.seek(start)
        return self._reply.read(-1 if end is None else end - start)


class PrefillSeam(JsonSeam):
    """The reply goes on from the first `sent` characters, which some servers send back first."""

    def __init__(self, terms: Terms, sent: int, *, drops_format: bool) -> None:
        super().__init__(terms, drops_format=drops_format)
        self._sent = sent
        self._echoed = False

    def _join(self) -> Reading[str]:
        terms = self.terms
        kept = terms.place.text[: min(terms.kept, terms.place.end)]
        for expected in (kept, kept[self._sent :]):
            matched = 0
            while matched < len(expected):
                while matched == self._size:
                    yield
                piece = self._since(matched, min(self._size, len(expected)))
                if not expected.startswith(piece, matched):
                    break
                matched += len(piece)
            else:
                self._echoed = expected is kept
                return self._since(matched)
        raise Unjoined

    def finish(self, whole: bool, *, calls_follow: bool = False) -> str:
        passed = super().finish(whole)
        # No echo, but a new beginning that was cut in the same place.
        self.failed |= self._echoed and not whole and self._size <= len(self.terms.place.text) + 8
        return "" if self.failed else passed


class DocumentSeam(JsonSeam):
    """The reply is a whole document: the first again, or only its end from the overlap on.

    It is compared by what it says, so it may be laid out and escaped in another way.
    """

    def __init__(self, terms: Terms, shown: Scanner | None = None, *, drops_format: bool) -> None:
        """`shown` stands where the text that the model was shown ends."""
        super().__init__(terms, drops_format=drops_format)
        self._shown = shown
        self._scanner = Scanner()
        self._pushed = 0
        self._again: deque[Token] = deque()
        """Tokens that were read, and are to be read again."""

    def _join(self) -> Reading[str]:
        place, anchor, shown = self.terms.place, self.terms.anchor, self._shown
        self._pushed = yield from self._skip_preamble(place.text[place.start])
        self._scanner = Scanner(self._pushed)
        start, lead = place.start, ""
        if anchor and shown and anchor.level is not Level.WHOLE:
            start, is_string = anchor.end, anchor.level is Level.STRING
            for depth, frame in enumerate(shown.frames[: anchor.depth + 1]):
                if depth and (yield from self._token()).text != (
                    "[" if frame.closer == "]" else "{"
                ):
                    raise Unjoined
                if frame.closer == "}":
                    yield from self._pass_members(depth, depth == anchor.depth and not is_string)
            if is_string:
                lead = yield from self._pass_quote(string_of(place, shown), anchor.quote)
            elif anchor.level is Level.ITEMS:
                yield from self._pass_items(shown.frames[anchor.depth], anchor)
        yield from self._follow(start, lead)
        again = "".join(token.text for token in self._again)
        return again + self._since(self._scanner.position)

    def _skip_preamble(self, opener: str) -> Reading[int]:
        start = searched = 0
        while self._since(0, LONGEST_TAG).lstrip()[:1] in ("", "<") and self._size < LONGEST_TAG:
            yield
        if THINK.match(self._since(0, 2 * LONGEST_TAG)):
            while not (end := THINK_END.search(self._since(searched))):
                searched = max(0, self._size - LONGEST_TAG)
                yield
            start = searched + end.end()
        opening = re.compile(rf"(?:^|```\w*|:)[ \t]*(?={re.escape(opener)})", re.MULTILINE)
        while not (found := opening.search(self._since(start, start + _LONGEST_PREAMBLE))):
            if self._size > start + _LONGEST_PREAMBLE:
                raise Unjoined
            yield
        return start + found.end()

    # Up to the end of the overlap

    def _pass_members(self, depth: int, is_anchor: bool) -> Reading[None]:
        """Reads up to the value of the open key, or at the anchor up to the first new key."""
        assert self._shown and self.terms.anchor
        text, frames = self.terms.place.text, self._shown.frames
        frame = frames[depth]
        earlier = {child.key: child for child in frame.children}
        owed = frame.children[-1] if is_anchor and self.terms.anchor.quote else None
        is_item = any(outer.closer != "}" and outer.children for outer in frames[:depth])
        while True:
            read = yield from self._up_to_value(depth)
            key = self._scanner.frames[-1].key if read[-1].text == ":" else None
            if is_anchor and key not in earlier and not owed:
                if key is not None and not any(t.kind is Kind.MARK and t.text == "," for t in read):
                    read.insert(0, Token(Kind.MARK, ","))
                return self._again.extend(read)
            if key is None or (is_anchor and key not in earlier):
                raise Unjoined
            if key == frame.key and not is_anchor:
                return None
            child = yield from self._child(depth)
            written = self._since(child.start, child.end)
            if (old := earlier.get(key)) is None:
                self._overlap.members.setdefault(depth, []).append(written)
            elif old == owed or (is_item and _is_name(text, old)):
                if member(text, old) != spelling_of("{" + written + "}"):
                    raise Unjoined
                owed = None if old == owed else owed

    def _up_to_value(self, depth: int) -> Reading[list[Token]]:
        """The tokens up to the next colon, or the object's end."""
        read = [(yield from self._token(spaces=True))]
        while len(self._scanner.frames) > depth and read[-1][:2] != (Kind.MARK, ":"):
            read.append((yield from self._token(spaces=True)))
        return read

    def _pass_items(self, frame: Frame, anchor: Anchor) -> Reading[None]:
        """The reply may begin at any earlier item, if it leaves none out from there."""
        depth, count = anchor.depth, anchor.items
        earlier = items_of(self.terms.place, frame)[: len(frame.children) - anchor.passed_over]
        known, overlap = set(earlier), earlier[-count:]
        items: list[str] = []
        while items[-count:] != overlap:
            child = yield from self._child(depth)
            items.append(spelling_of(self._since(child.start, child.end)))
            if items[-1] not in known or len(items) > len(earlier):
                raise Unjoined
        if items != earlier[-len(items) :] or can_shift(items):
            raise Unjoined
        self._overlap.items = len(items) + anchor.passed_over

    def _pass_quote(self, string: str, quote: str) -> Reading[str]:
        """Returns the white space that the string has after the quotation."""
        if (yield from self._token()).text != '"':
            raise Unjoined
        body = string.rstrip()
        said: list[str] = []
        while not (said and said[-1] == quote[-1] and "".join(said[-len(quote) :]) == quote):
            token = yield from self._character()
            if token.kind is not Kind.CHARACTERS or len(said) > len(body) + _NAME_SIZE:
                raise Unjoined
            said.append(unescaped(token.text))
        if not body.endswith("".join(said).lstrip(" \t\r\n.…")):
            raise Unjoined
        return '"' + json.dumps(string[len(body) :])[1:-1]

    # From there to the end of the kept text

    def _follow(self, start: int, lead: str) -> Reading[None]:
        """`lead` opens the string that `start` is in, if it is in one."""
        place = self.terms.place
        end = min(self.terms.kept, place.end)
        scanner = place.scanned_to(end)
        half = scanner.unread if scanner.unread[:1] == "\\" else ""
        tail = lead + place.text[start : end - len(half)]
        expected = _characters_of(tail)
        if lead:
            next(expected)
        for is_quoted, character in expected:
            token = yield from self._character()
            quoted = token.kind is Kind.CHARACTERS
            if (quoted, unescaped(token.text) if quoted else token.text) != (is_quoted, character):
                raise Unjoined
        if half:
            token = yield from self._character()
            self._again.appendleft(Token(Kind.CHARACTERS, _rest_of_escape(half, token)))
        elif not scanner.in_quotes:
            self._space = tail[len(tail.rstrip()) :]

    # Reading

    def _token(self, *, spaces: bool = False, leap: bool = False) -> Reading[Token]:
        while True:
            token = self._again.popleft() if self._again else self._scanner.next(leap=leap)
            if token and (spaces or token.kind is not Kind.SPACE):
                return token
            if token is None:
                if self._scanner.broken:
                    raise Unjoined
                while self._pushed == self._size:
                    yield
                self._scanner.push(piece := self._since(self._pushed, self._pushed + _SLICE))
                self._pushed += len(piece)

    def _character(self) -> Reading[Token]:
        token = yield from self._token()
        first, *others = characters(token.text)
        self._again.extendleft(Token(token.kind, other) for other in reversed(others))
        return Token(token.kind, first)

    def _child(self, depth: int) -> Reading[Child]:
        while True:
            token = yield from self._token(leap=True)
            if len(self._scanner.frames) <= depth:
                raise Unjoined
            if token.completes and len(self._scanner.frames) == depth + 1:
                return token.completes


def _is_name(text: str, child: Child) -> bool:
    return child.end - child.start <= _NAME_SIZE and text[child.end - 1] not in "]}"


def _characters_of(text: str) -> Iterator[tuple[bool, str]]:
    """What a stretch of JSON says, and for each character whether it is inside a string."""
    for found in _PIECES.finditer(text):
        yield False, found[0][0]
        for spelling in characters(found[0][1:]):
            yield spelling != '"', unescaped(spelling)


def _rest_of_escape(half: str, token: Token) -> str:
    """The reply's next character, spelt so that it completes the escape that was cut."""
    if token.kind is Kind.CHARACTERS:
        character = unescaped(token.text)
        code = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
        by_code = "".join("\\u" + unit for unit in code)
        for spelling in (token.text, json.dumps(character)[1:-1], by_code):
            if spelling.lower().startswith(half.lower()):
                return spelling[len(half) :]
    raise Unjoined
