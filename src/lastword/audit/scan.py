"""Reads one part of one file into a summary."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from io import BufferedReader
from typing import Any, NamedTuple

from lastword.audit.answer import Answer, Unreadable
from lastword.audit.documents import NOT_JSON, Document, is_container
from lastword.audit.formats import FOREIGN, format_of, journal, records_in
from lastword.audit.formats.exchange import Exchange, answer_of
from lastword.audit.formats.plain import SHAPES
from lastword.audit.shortcut import Shortcut
from lastword.audit.sources import BLOCK, Part, is_document, opened, why_no_log
from lastword.audit.summary import MOST_PLACES, Place, Summary
from lastword.audit.times import UnclearTime, seconds_of
from lastword.ending import Finish
from lastword.errors import LimitExceeded, UnrecognizedResponse
from lastword.framing.base import BLANK
from lastword.jsontext import loads
from lastword.limits import MIB

_LONG_LINE = MIB
# A crash or a rotation can leave zeros, and CloudWatch's exports put the time before each record.
_LEAD_IN = re.compile(rb"[\s\0\xef\xbb\xbf]*(?:\d{4}-\d\d-\d\dT[\d:.]+Z\s+(?=\{))?")
_UNCLEAR_TIME = "a time that is ambiguous or in no known form; use ISO 8601"


class Options(NamedTuple):
    reasons: Mapping[str, Finish]
    redo: bool


class Scanned(NamedTuple):
    summary: Summary
    lines: int = 0
    obstacle: str | None = None
    """Why the file could not be read at all."""


def scan(part: Part, options: Options, advance: Callable[[int], None] | None = None) -> Scanned:
    scanner = _Scanner(part.name, options)
    try:
        with opened(part, advance) as (stream, blocks):
            head = b"" if part.start else stream.peek()
            if obstacle := why_no_log(head):
                return Scanned(Summary(), 0, obstacle)
            if is_document(head):
                scanner.read_document(Document(iter(partial(stream.read, BLOCK), b"")))
            else:
                scanner.read_lines(stream)
            if blocks.damaged:
                scanner.fault("gzip data that is cut short or damaged; the rest is lost")
    except OSError as error:
        return Scanned(Summary(), 0, error.strerror or type(error).__name__)
    return Scanned(scanner.summary, scanner.line)


class _Scanner:
    def __init__(self, name: str, options: Options) -> None:
        self.summary = Summary(redo=[] if options.redo else None)
        self.line = 0
        self._name = name
        self._options = options
        self._shortcuts: dict[tuple[str, str], Shortcut] = {}
        self._quick_ways: list[tuple[str, Callable[[bytes], Answer | None]]] = []
        """For the formats that the file has shown so far: each reads a line, or declines."""

    def read_lines(self, stream: BufferedReader) -> None:
        take_plain = self._take_plain
        for self.line, line in enumerate(iter(partial(stream.readline, _LONG_LINE), b""), 1):
            if len(line) == _LONG_LINE:
                self.read_document(Document(_rest_of_line(line, stream), self.line))
            elif not take_plain(line):
                self._take_line(line)

    def read_document(self, document: Document) -> None:
        for self.line, record in document:
            if isinstance(record, Unreadable):
                self.fault(str(record))
            elif not self._take_plain(record):
                try:
                    self._take(loads(record))
                except ValueError:
                    self.fault(NOT_JSON)

    def fault(self, why: str) -> None:
        self.summary.unreadable[why] += 1
        self._locate(self.summary.places, why)

    def _locate(self, places: list[Place], why: str) -> None:
        if len(places) < MOST_PLACES:
            places.append(Place(self._name, self.line, why))

    def _take_plain(self, line: bytes) -> bool:
        for name, read in self._quick_ways:
            if (answer := read(line)) is not None:
                self.summary.add(answer, name)
                return True
        return False

    def _take_line(self, line: bytes) -> None:
        if line[0] != 0x7B and (lead_in := _LEAD_IN.match(line)):
            line = line[lead_in.end() :]
        if not line.startswith((b"{", b"[")):
            if line.strip(BLANK):
                self.fault(NOT_JSON)
            return
        if not is_container(line):
            try:
                value = loads(line)
            except ValueError:
                pass
            else:
                return self._take(value)
        if line.startswith(b"[") and not line[1:].lstrip().startswith(b"{"):
            return self.fault(NOT_JSON)
        # Whole records may lie before the damage, or several may share the line.
        self.read_document(Document(iter([line.rstrip()]), self.line))

    def _take(self, value: Any) -> None:
        for record in records_in(value):
            try:
                self._take_record(record)
            except (Unreadable, LimitExceeded) as error:
                self.fault(str(error))
            except UnrecognizedResponse:
                self.fault(FOREIGN)
            except (LookupError, TypeError, AttributeError, ValueError, OverflowError):
                self.fault("a record with a missing field, or one of the wrong type")
            except RecursionError:
                self.fault("JSON that is nested too deeply")

    def _take_record(self, record: Any) -> None:
        name, _, read = format_of(record)
        found = read(record)
        if found is None:
            self.summary.ignored += 1
            return
        answer = answer_of(found, self._options.reasons) if isinstance(found, Exchange) else found
        try:
            answer.time = seconds_of(found.time)
        except UnclearTime:
            answer.time = None
            self.summary.unclear_times += 1
            self._locate(self.summary.unclear_places, _UNCLEAR_TIME)
        if isinstance(found, Exchange):
            self._learn((name, found.reader.dialect), answer)
        elif name == "journal" and name not in self.summary.formats:
            self._quick_ways.append((name, journal.read_line))
        self.summary.add(answer, name)

    def _learn(self, shape: tuple[str, str], answer: Answer) -> None:
        if shortcut := self._shortcuts.get(shape):
            shortcut.learn(answer)
        elif shape in SHAPES:
            shortcut = self._shortcuts[shape] = Shortcut(SHAPES[shape])
            self._quick_ways.append((shape[0], shortcut.answer))


def _rest_of_line(piece: bytes, stream: BufferedReader) -> Iterator[bytes]:
    while piece:
        yield piece.removesuffix(b"\n")
        piece = b"" if piece.endswith(b"\n") else stream.readline(BLOCK)
