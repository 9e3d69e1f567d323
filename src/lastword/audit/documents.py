"""Finds the records in JSON that is not one record a line, without holding the document.

That covers arrays, indented values one after another, HAR and OTLP. A damaged record costs only
itself where indentation shows where the next one begins.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, cast

from lastword.audit.answer import Unreadable
from lastword.audit.formats.containers import CONTAINERS, OPENS_CONTAINER, is_stream
from lastword.jsontext import is_unclosed, loads, skim
from lastword.limits import MIB

LARGEST_RECORD = 16 * MIB

TORN = "JSON that is cut short"
DAMAGED = "torn or damaged JSON"
NOT_JSON = "not JSON"

Found = tuple[int, Any]
"""A decoded record or an `Unreadable`, with the line on which it begins."""

_TOKEN = re.compile(rb"[^\s,:\xef\xbb\xbf\0]")
_BEFORE_ELEMENT = re.compile(r"\s*[\[,]\s*")
_LOOK_AHEAD = 1 << 17
_LEAST_WINDOW = 4096
_LONGEST_INDENT = 200
_parse = json.JSONDecoder(strict=False).raw_decode


class _Lost(Unreadable):
    """No later record of this document can be found."""


class Document:
    """A window on a stream of JSON, and the position and line that reading has reached."""

    def __init__(self, chunks: Iterator[bytes], line: int = 1) -> None:
        self._chunks = chunks
        self._buffer = bytearray()
        self._at = 0
        self._indent: bytes | None = b""
        """What is before the position on its line, if that is only white space."""
        self._line = line
        self._window = _LEAST_WINDOW
        """Records are mostly alike, so the last one's size saves parsing the next in vain."""
        self._parsed: Any = None
        """The last value, if finding its end has parsed it. Its bytes were taken as Latin-1."""

    def __iter__(self) -> Iterator[Found]:
        while byte := self._peek():
            try:
                if byte == b"[" and is_stream(self._first_elements()):
                    yield self._line, self._decoded()
                elif byte == b"[":
                    yield from self._walk([None])
                elif byte == b"{":
                    yield from self._walk(None)
                else:
                    yield self._line, Unreadable(NOT_JSON)
                    self._skip_to(re.compile(rb"\n"))
            except _Lost:
                self._skip_to(re.compile(rb"\n(?=[\[{])"))
            except Unreadable as fault:
                yield self._line, fault
                self._skip_to(re.compile(rb"\n(?=[\[{])"))

    def _walk(self, shape: Any) -> Iterator[Found]:
        opening, closing = (b"[", b"]") if isinstance(shape, list) else (b"{", b"}")
        if shape is None:
            self._have(_LONGEST_INDENT)
            is_nested = OPENS_CONTAINER.match(self._buffer, self._at)
            yield from self._walk(CONTAINERS) if is_nested else self._record()
        elif self._peek() != opening:
            self._value()
        else:
            self._advance(1)
            while self._peek() != closing:
                inner = shape[0] if isinstance(shape, list) else shape.get(self._key(), False)
                if inner is False:
                    self._value()
                else:
                    yield from self._walk(inner)
            self._advance(1)

    def _record(self) -> Iterator[Found]:
        line, indent = self._line, self._indent
        try:
            yield line, self._decoded()
        except Unreadable as fault:
            sibling = None if indent is None else re.compile(rb"\n%s(?=\{)" % indent)
            goes_on = sibling is not None and self._skip_to(sibling)
            loses_more = indent is None and str(fault) != TORN
            yield (
                line,
                Unreadable(f"{fault}; the rest of the document is lost") if loses_more else fault,
            )
            if not goes_on:
                raise _Lost from None

    def _first_elements(self) -> list[Any]:
        """Up to two of the array ahead, which stays ahead."""
        self._have(_LOOK_AHEAD)
        text, end = self._buffer[self._at : self._at + _LOOK_AHEAD].decode("latin-1"), 0
        elements: list[Any] = []
        with suppress(ValueError, RecursionError):
            while len(elements) < 2 and (before := _BEFORE_ELEMENT.match(text, end)):
                element, end = _parse(text, before.end())
                elements.append(element)
        return elements

    def _key(self) -> str:
        return self._value()[1:-1].decode(errors="replace")

    def _decoded(self) -> Any:
        self._parsed = None
        value = self._value()
        if self._parsed is not None and value.isascii():
            return self._parsed
        try:
            return loads(value)
        except ValueError:
            return Unreadable(DAMAGED)

    def _value(self) -> bytes:
        self._peek()
        size, self._window = self._window, _LEAST_WINDOW
        while (end := self._end_within(size)) is None:
            if size >= LARGEST_RECORD:
                raise Unreadable(f"a record of more than {LARGEST_RECORD // MIB} MiB")
            size = min(4 * size, LARGEST_RECORD)
        self._window = min(_LEAST_WINDOW + 2 * end, MIB)
        value = bytes(memoryview(self._buffer)[self._at : self._at + end])
        self._advance(end)
        return value

    def _end_within(self, size: int) -> int | None:
        """The length of the value ahead; None if it goes on past this many bytes."""
        more = self._have(size + 1)
        with memoryview(self._buffer)[self._at : self._at + size] as window:
            # A skim builds nothing, where parsing a large value may take thirty times its size.
            if more and size >= MIB and is_unclosed(cast(bytes, window)):
                return None
            if not more and size >= MIB:
                with suppress(ValueError, RecursionError):
                    return len(skim(window))
            try:
                # Latin-1 keeps a character to a byte.
                self._parsed, end = _parse(str(window, "latin-1"))
                return end
            except json.JSONDecodeError as error:
                ran_out = error.msg.startswith("Unterminated") or error.pos > len(window) - 16
            except (RecursionError, ValueError):
                raise Unreadable("JSON that is nested too deeply, or an endless number") from None
        if ran_out and more:
            return None
        raise Unreadable(TORN if ran_out else DAMAGED)

    def _peek(self) -> bytes:
        """Passes separators, and gives the byte that follows; nothing at the end."""
        while not (token := _TOKEN.search(self._buffer, self._at)):
            self._advance(len(self._buffer) - self._at)
            if not self._have(1):
                return b""
        self._advance(token.start() - self._at)
        return bytes(token[0])

    def _skip_to(self, pattern: re.Pattern[bytes]) -> bool:
        while not (found := pattern.search(self._buffer, self._at)):
            self._advance(max(0, len(self._buffer) - self._at - _LONGEST_INDENT - 1))
            if not self._have(_LONGEST_INDENT + 2):
                self._advance(len(self._buffer) - self._at)
                return False
        self._advance(found.end() - self._at)
        return True

    def _advance(self, size: int) -> None:
        buffer, start, end = self._buffer, self._at, self._at + size
        if newlines := buffer.count(b"\n", start, end):
            self._line += newlines
            self._indent, start = b"", buffer.rfind(b"\n", start, end) + 1
        if self._indent is not None:
            is_short = len(self._indent) + end - start <= _LONGEST_INDENT
            is_blank = is_short and not buffer[start:end].strip(b" \t")
            self._indent = self._indent + buffer[start:end] if is_blank else None
        self._at = end

    def _have(self, size: int) -> bool:
        """Reads on until this many bytes are ahead, and says whether there are so many."""
        while len(self._buffer) - self._at < size:
            if not (chunk := next(self._chunks, b"")):
                return False
            del self._buffer[: self._at]
            self._at = 0
            self._buffer += chunk
        return True
