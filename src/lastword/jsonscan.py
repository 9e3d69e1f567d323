"""Where a prefix of JSON stands: its open containers, their whole values, and what may come next.

The scanner takes text in pieces of any size. It does not recurse, and reads each character a
bounded number of times.
"""

import copy
import json
import re
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cache
from typing import NamedTuple, Self

MAX_DEPTH = 1000
_LONGEST_NUMBER = 5000
_SLICE = 1 << 16
_SHALLOW = 3  # Levels that one regular expression takes at once. Its size doubles with each.

_BLANK = r"[ \t\r\n]*+"
_PLAIN = r'[^"\\\x00-\x1f]++|\\["\\/bfnrt]'
_STRING = rf'"(?:{_PLAIN}|\\u[0-9a-fA-F]{{4}})*+"'
_SCALAR = r"-?(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?+(?:[eE][+-]?[0-9]++)?+|true|false|null"
_HALF_ESCAPE = r"(?:\\(?:u[0-9a-fA-F]{0,3})?)?\Z"

_space = re.compile(_BLANK).match
_word = re.compile(r"[-+.0-9a-zA-Z]*+").match
_is_scalar = re.compile(_SCALAR).fullmatch
# The first half of a surrogate pair waits for the second, so that every token decodes alone.
_characters = re.compile(
    rf"(?:{_PLAIN}|\\u(?![dD][89abAB]..{_HALF_ESCAPE})[0-9a-fA-F]{{4}})*+"
).match
_begins_character = re.compile(rf"(?:\\u[dD][89abAB][0-9a-fA-F]{{2}})?{_HALF_ESCAPE}").match


class Expect(Enum):
    """What may come next."""

    VALUE = auto()
    VALUE_OR_CLOSE = auto()
    KEY = auto()
    KEY_OR_CLOSE = auto()
    COLON = auto()
    COMMA_OR_CLOSE = auto()
    REST_OF_KEY = auto()
    REST_OF_STRING = auto()
    DOCUMENT = auto()
    """A document has ended. Another object or array may follow, as in JSON Lines."""
    NOTHING = auto()
    """The unread text is not JSON."""


class Kind(Enum):
    """What a token is."""

    SPACE = auto()
    MARK = auto()
    """A bracket, comma, colon or quotation mark."""
    CHARACTERS = auto()
    """A stretch of a string or key, which never ends inside an escape."""
    VALUE = auto()
    """A whole number or literal, or any whole value when the scanner leaps."""


class Child(NamedTuple):
    """A whole item or member. A member starts at its key."""

    start: int
    end: int
    key: str | None


class Token(NamedTuple):
    """A stretch of the text, and the child of the innermost open container that it completes."""

    kind: Kind
    text: str
    completes: Child | None = None


@dataclass(slots=True)
class Frame:
    """An open container: its whole children, and the one that is being written."""

    closer: str
    """`]` or `}`, or nothing for the top level, whose children are documents."""
    start: int
    children: list[Child] = field(default_factory=list)
    child_start: int = 0
    key: str | None = None
    """Of the member that is being written, once the key is whole."""


class Scanner:
    """Owns the place that has been reached in a text. Offsets count from the text's start."""

    def __init__(self, position: int = 0) -> None:
        self.position = position
        self.expects = Expect.VALUE
        self.frames = [Frame("", position)]
        self.string_start = position
        """Where the characters of the latest string begin."""
        self._text = ""
        self._at = 0
        self._key: list[str] = []

    @property
    def unread(self) -> str:
        """What is no token: half an escape, a number that may go on, or what is not JSON."""
        return self._text[self._at :]

    @property
    def broken(self) -> bool:
        return self.expects is Expect.NOTHING

    @property
    def in_string(self) -> bool:
        return self.expects is Expect.REST_OF_STRING

    @property
    def in_quotes(self) -> bool:
        return self.in_string or self.expects is Expect.REST_OF_KEY

    @property
    def documents(self) -> list[Child]:
        return self.frames[0].children

    def fork(self) -> Self:
        """A copy that can read on alone."""
        twin = copy.copy(self)
        twin.frames = [replace(frame, children=frame.children.copy()) for frame in self.frames]
        twin._key = self._key.copy()
        return twin

    def push(self, text: str) -> None:
        """Adds text for `next` to read."""
        if not self.broken:
            self._text, self._at = self.unread + text, 0

    def feed(self, text: str) -> None:
        """Adds text and reads it."""
        self.push(text)
        while self.next(leap=True):
            pass

    def next(self, *, leap: bool = False) -> Token | None:
        """The next token, if it is whole. With `leap`, a value may come as one token."""
        text, at, expects = self._text, self._at, self.expects
        if at == len(text) or expects is Expect.NOTHING:
            return None
        if expects is Expect.REST_OF_STRING or expects is Expect.REST_OF_KEY:
            return self._in_quotes()
        if (mark := text[at]) in " \t\r\n":
            return Token(Kind.SPACE, self._take(_end_of(_space(text, at))))
        frame = self.frames[-1]
        if mark == frame.closer and expects in _MAY_CLOSE:
            self.frames.pop()
            return self._complete(Kind.MARK, at + 1)
        if expects in _VALUES or (expects is Expect.DOCUMENT and mark in "[{"):
            return self._value(mark, leap)
        if mark == "," and expects is Expect.COMMA_OR_CLOSE:
            return self._mark(Expect.KEY if frame.closer == "}" else Expect.VALUE)
        if mark == ":" and expects is Expect.COLON:
            return self._mark(Expect.VALUE)
        if mark == '"' and expects in _KEYS:
            frame.child_start, self._key = self.position, []
            return self._mark(Expect.REST_OF_KEY)
        self.expects = Expect.NOTHING
        return None

    def skip_siblings(self) -> None:
        """Passes a run of whole children, each with its comma, and keeps no record of them."""
        closer = self.frames[-1].closer
        if self.expects in (_KEYS if closer == "}" else _VALUES) and closer:
            end = _end_of(_siblings(closer).match(self._text, self._at))
            if end > self._at:
                self.position += end - self._at
                self._at, self.expects = end, Expect.KEY if closer == "}" else Expect.VALUE

    def _value(self, mark: str, leap: bool) -> Token | None:
        if self.frames[-1].closer != "}":
            self.frames[-1].child_start = self.position
        if mark not in '"[{':
            return self._scalar()
        if leap and (whole := _shallow_value().match(self._text, self._at)):
            return self._complete(Kind.VALUE, whole.end())
        if mark == '"':
            self.string_start = self.position + 1
            return self._mark(Expect.REST_OF_STRING)
        if len(self.frames) > MAX_DEPTH:
            self.expects = Expect.NOTHING
            return None
        self.frames.append(Frame("]" if mark == "[" else "}", self.position))
        return self._mark(Expect.VALUE_OR_CLOSE if mark == "[" else Expect.KEY_OR_CLOSE)

    def _scalar(self) -> Token | None:
        end = _end_of(_word(self._text, self._at))
        word = self._text[self._at : end]
        if end < len(self._text):
            if _is_scalar(word):
                return self._complete(Kind.VALUE, end)
        elif len(word) <= _LONGEST_NUMBER and _begins_scalar(word):
            return None
        self.expects = Expect.NOTHING
        return None

    def _in_quotes(self) -> Token | None:
        text, at = self._text, self._at
        if (end := _end_of(_characters(text, at))) > at:
            piece = self._take(end)
            if self.expects is Expect.REST_OF_KEY:
                self._key.append(piece)
            return Token(Kind.CHARACTERS, piece)
        if text[at] != '"':
            if not _begins_character(text, at):
                self.expects = Expect.NOTHING
            return None
        if self.in_string:
            return self._complete(Kind.MARK, at + 1)
        self.frames[-1].key = unescaped("".join(self._key))
        return self._mark(Expect.COLON)

    def _mark(self, then: Expect) -> Token:
        self.expects = then
        return Token(Kind.MARK, self._take(self._at + 1))

    def _complete(self, kind: Kind, end: int) -> Token:
        text, frame = self._take(end), self.frames[-1]
        frame.children.append(child := Child(frame.child_start, self.position, frame.key))
        frame.key = None
        self.expects = Expect.COMMA_OR_CLOSE if frame.closer else Expect.DOCUMENT
        return Token(kind, text, child)

    def _take(self, end: int) -> str:
        text = self._text[self._at : end]
        self.position += end - self._at
        self._at = end
        return text


_VALUES = (Expect.VALUE, Expect.VALUE_OR_CLOSE)
_KEYS = (Expect.KEY, Expect.KEY_OR_CLOSE)
_MAY_CLOSE = (Expect.COMMA_OR_CLOSE, Expect.VALUE_OR_CLOSE, Expect.KEY_OR_CLOSE)


def ends_too_soon(text: bytes | str) -> bool:
    """Whether the text is the beginning of one JSON document, and not all of it."""
    scanner = Scanner()
    for start in range(0, len(text), _SLICE):
        piece = text[start : start + _SLICE]
        # Latin-1 keeps a character to a byte, so half of one at the end does no harm.
        scanner.push(piece if isinstance(piece, str) else str(piece, "latin-1"))
        while not scanner.documents and scanner.next():
            scanner.skip_siblings()
        if scanner.broken or scanner.documents:
            return False
    return len(scanner.frames) > 1 or not _is_scalar(scanner.unread)


def whole_values_of(torn: str) -> str:
    """A document of the values that are whole in the beginning of one. It is no answer."""
    scanner = Scanner()
    scanner.feed(torn)
    inner = scanner.frames[-1]
    end = inner.children[-1].end if inner.children else inner.start + 1
    return torn[:end] + "".join(frame.closer for frame in reversed(scanner.frames))


def unescaped(characters: str) -> str:
    """What a stretch of a JSON string stands for."""
    return json.loads(f'"{characters}"') if "\\" in characters else characters


def _begins_scalar(word: str) -> bool:
    is_literal = any(literal.startswith(word) for literal in ("true", "false", "null"))
    return is_literal or bool(_is_scalar(word) or _is_scalar(word + "0"))


def _end_of(match: re.Match[str] | None) -> int:
    assert match  # Each of these patterns matches the empty string.
    return match.end()


def _value_pattern(depth: int) -> str:
    if not depth:
        return f"(?>{_STRING}|{_SCALAR})"
    inner = _value_pattern(depth - 1)
    array = rf"\[{_BLANK}(?:{inner}{_BLANK}(?:,{_BLANK}(?!\])|(?=\])))*+\]"
    member = rf"{_STRING}{_BLANK}:{_BLANK}{inner}"
    members = rf"\{{{_BLANK}(?:{member}{_BLANK}(?:,{_BLANK}(?!\}})|(?=\}})))*+\}}"
    return f"(?>{_STRING}|{_SCALAR}|{array}|{members})"


@cache
def _shallow_value() -> re.Pattern[str]:
    return re.compile(_value_pattern(_SHALLOW))


@cache
def _siblings(closer: str) -> re.Pattern[str]:
    key = f"{_STRING}{_BLANK}:{_BLANK}" if closer == "}" else ""
    return re.compile(f"(?:{_BLANK}{key}{_value_pattern(_SHALLOW)}{_BLANK},)*+")
