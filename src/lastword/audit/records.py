"""From a file's lines and values to answers in a summary. Every format takes this one path."""

import re
from collections.abc import Container, Iterable, Mapping
from functools import partial
from hashlib import blake2b
from typing import Any, NamedTuple

from lastword.audit.answer import Answer, Unreadable
from lastword.audit.documents import DAMAGED, NOT_JSON, Document, Found
from lastword.audit.envelopes import Content, Pieces, after_prefix, content_of, is_envelope
from lastword.audit.formats import Call, Format, Session, columns, format_of, journal
from lastword.audit.formats.containers import is_stream, records_within
from lastword.audit.formats.exchange import Exchange
from lastword.audit.judging import answer_of
from lastword.audit.selection import Selection
from lastword.audit.summary import MOST_PLACES, Place, Summary
from lastword.audit.times import UnclearTime, seconds_of
from lastword.ending import Finish
from lastword.errors import LimitExceeded, UnrecognizedResponse
from lastword.jsontext import WRONG_SHAPE, Json, loads, objects

# A crash or a rotation can leave zeros, and joined files a byte order mark.
_BLANK = b" \t\r\n\0\xef\xbb\xbf"
_LAST_OF_RECORD = re.compile(rb'(?:"|\}\])[}\]]*\}\s*\Z')
_MOST_ENVELOPES = 6
_UNCLEAR_TIME = "a time that is ambiguous or in no known form; use ISO 8601"
_TOO_DEEP = "JSON that is nested too deeply"


class Options(NamedTuple):
    """What the user asked of an audit, as each worker needs it."""

    reasons: Mapping[str, Finish]
    redo: bool
    fields: Mapping[str, str]
    selection: Selection | None


class Records:
    """The summary of one part of a file, and what must be remembered between its records."""

    def __init__(self, name: str, options: Options, counted: Container[int] = ()) -> None:
        """`counted` has the keys of the calls that earlier files had."""
        self.summary = Summary(redo=[] if options.redo else None)
        self.line = 0
        self.keys: set[int] = set()
        self._counted = counted
        self._name = name
        self._options = options
        self._pieces = Pieces()
        self._sessions: dict[str, Session] = {}
        self._envelopes = 0
        self._envelope_time: Any = None
        """It dates a record that has no time of its own."""
        self._envelope_values: Json = {}
        """The user's columns that an envelope has, such as the name of a pod."""

    def take_line(self, line: bytes) -> None:
        is_own = line.startswith(journal.OPENING) and not self._options.fields
        if is_own and (answer := journal.read_line(line)):
            return self._count(answer, "journal")
        try:
            value = loads(line)
        except ValueError:
            self._take_odd_line(line)
        else:
            self.take(value)

    def take_all(self, found: Iterable[Found]) -> None:
        for self.line, value in found:
            if isinstance(value, Unreadable):
                self.fault(str(value))
            else:
                self.take(value)

    def take(self, value: Any) -> None:
        """Takes a record, or an envelope or a container of them."""
        try:
            if type(value) is not dict:
                self._take_wrapper(value)
            elif is_envelope(value) and not self._options.fields and (inner := content_of(value)):
                self._open(inner)  # This spares asking every format.
            elif not self._take_record(value):
                self._take_wrapper(value)
        except (Unreadable, LimitExceeded) as error:
            self.fault(str(error))
        except UnrecognizedResponse:
            self._foreign(value)
        except (*WRONG_SHAPE, OverflowError):
            self.fault("a record with a missing field, or one of the wrong type")
        except RecursionError:
            self.fault(_TOO_DEEP)

    def close(self) -> None:
        for line in self._pieces.close():
            self.take_line(line)
        for name, session in self._sessions.items():
            try:
                for call in session.close():
                    self._count(call, name)
            except (UnrecognizedResponse, LimitExceeded, *WRONG_SHAPE):
                self.fault("a session whose last records are of the wrong shape")

    def fault(self, why: str, may_hide_cut: bool = True, about: Any = None) -> None:
        """Counts a record that cannot be judged. The note on it names the keys of `about`."""
        summary = self.summary
        summary.unreadable[why] += 1
        summary.suspect += may_hide_cut
        if len(summary.places) < MOST_PLACES:
            summary.places.append(Place(self._name, self.line, why + columns.advice_on(about)))

    def _take_odd_line(self, line: bytes) -> None:
        if not (text := line.lstrip(_BLANK)):
            return
        is_json = text.startswith((b"{", b"[")) and text.lstrip(b"[ ").startswith(b"{")
        if is_json and len(text) < len(line):
            self.take_line(text)
        elif is_json:
            # Whole records may lie before the damage, or several may share the line.
            self.take_all(Document(iter([text.rstrip()]), self.line))
        elif content := after_prefix(text):
            self._open(content)
        else:
            # The second half of a torn record is not JSON either.
            is_tail = b'":' in text and text.rstrip().endswith((b"}", b"]"))
            is_tail = is_tail or _LAST_OF_RECORD.search(text[-16:]) is not None
            self.fault(NOT_JSON, is_tail or columns.may_be_answer(text))

    def _take_record(self, record: Json) -> bool:
        fields = self._options.fields
        values = self._envelope_values | columns.mapped(record, fields) if fields else None
        if values and ("response" in values or "finish_reason" in values):
            format = Format("fields", "", bool, partial(columns.read_mapped, values=values))
        elif fitting := format_of(record):
            format = fitting
        else:
            return False
        found = format.read(record) if format.read else self._in_session(format, record)
        if not found:
            self.summary.ignored += format.session is None
        elif isinstance(found, list):
            for call in found:
                self._count(call, format.name, values)
        else:
            self._count(found, format.name, values)
        return True

    def _in_session(self, format: Format, record: Json) -> list[Exchange]:
        assert format.session
        if format.name not in self._sessions:
            self._sessions[format.name] = format.session()
        return list(self._sessions[format.name].take(record))

    def _take_wrapper(self, value: Any) -> None:
        listed = value if isinstance(value, list) else self._records_within(value)
        if listed and is_stream(listed):
            self.take({"response": listed})
        elif listed is not None and (records := [one for one in listed if _is_holder(one)]):
            for record in records:
                self.take(record)
        elif listed == [] and isinstance(value, dict):
            self.summary.ignored += 1
        elif isinstance(value, dict) and (content := self._content_of(value)):
            self._open(content, columns.mapped(value, self._options.fields))
        else:
            self._foreign(value)

    def _records_within(self, value: Any) -> list[Any] | None:
        """None if this is a record of its own that happens to have a list such as `events`."""
        listed = records_within(value)
        if not listed or len(value) == 1 or self._options.fields:
            return listed
        return listed if any(format_of(one) or content_of(one) for one in objects(listed)) else None

    def _content_of(self, envelope: Json) -> Content | None:
        """None if it holds a program's own words, beside which the envelope may be the record."""
        content = content_of(envelope)
        if content is None or content.continues or self._pieces.awaits(content):
            return content
        if isinstance(content.value, dict):
            return content if "role" not in content.value else None
        return content if b"{" in content.value else None

    def _open(self, content: Content, values: Json | None = None) -> None:
        if self._envelopes >= _MOST_ENVELOPES:
            return self.fault(DAMAGED)
        outer = self._envelope_time, self._envelope_values
        self._envelope_time = content.time or outer[0]
        if values:
            self._envelope_values = outer[1] | {
                k: v for k, v in values.items() if k in columns.NAMES
            }
        self._envelopes += 1
        try:
            if isinstance(content.value, dict):
                self.take(content.value)
            else:
                for line in list(self._pieces.add(content)):
                    self.take_line(line)
        finally:
            self._envelope_time, self._envelope_values = outer
            self._envelopes -= 1

    def _foreign(self, value: Any) -> None:
        try:
            self.fault(*columns.why_foreign(value), about=value)
        except (ValueError, TypeError, RecursionError):
            self.fault(_TOO_DEEP)

    def _count(self, call: Call, format_name: str, values: Json | None = None) -> None:
        options, summary = self._options, self.summary
        if values:
            columns.renamed(call, values)
            summary.fields.update(values)
        if isinstance(call, Answer):
            answer = call
        elif call.key and self._is_copy(call.key):
            summary.repeated += 1
            return
        else:
            answer = answer_of(call, options.reasons)
        try:
            answer.time = seconds_of(call.time or self._envelope_time)
        except UnclearTime:
            answer.time = None
            summary.unclear_times += 1
            if len(summary.unclear_places) < MOST_PLACES:
                summary.unclear_places.append(Place(self._name, self.line, _UNCLEAR_TIME))
        if options.selection is None or (holds := options.selection.holds(answer)):
            summary.add(answer, format_name)
        else:
            summary.leave_out(answer, undated=holds is None)

    def _is_copy(self, name: str) -> bool:
        key = int.from_bytes(blake2b(name.encode(errors="replace"), digest_size=8).digest())
        if key in self.keys or key in self._counted:
            return True
        self.keys.add(key)
        return False


def _is_holder(value: Any) -> bool:
    """Fluent Bit lists a time before each record."""
    return isinstance(value, dict) or (isinstance(value, list) and any(objects(value)))
