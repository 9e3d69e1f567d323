"""Reads a response whose dialect and framing may not be known."""

import re

from lastword.dialects import Dialect, dialect_of
from lastword.dialects.problems import own_problem, problem_in
from lastword.dialects.reader import Reader
from lastword.dialects.recognition import COMMONEST, dialect_of_error, marked_dialect, opens_stream
from lastword.errors import LimitExceeded, UnrecognizedResponse
from lastword.framing import DONE, framer_for
from lastword.framing.base import BLANK
from lastword.jsontext import Json, TooDeep, is_unclosed, loads, standard_object
from lastword.limits import LIMITS, MAX_DETAIL_LENGTH

# How many events may come before one that shows the dialect.
_MOST_UNTELLING = 1000
_STREAM_START = re.compile(
    rb"(data|event|id|retry|error|):|(d(a(ta?)?)?|e(v(e(nt?)?)?|r(r(or?)?)?)?)\Z|\0(\0|\Z)"
)


class EventReading:
    """Feeds decoded events to a reader, which it chooses by the first event that tells."""

    def __init__(self, dialect: Dialect | None = None) -> None:
        self.reader = dialect.reader() if dialect else None
        self.damaged: list[bytes] = []
        """Events from before that one which are not valid JSON."""
        self._early: list[Json] = []

    def add(self, event: Json) -> None:
        if self.reader:
            self.reader.take(event)
        elif dialect := dialect_of(event):
            reader = self.settle(dialect)
            for payload in self.damaged[:1]:
                reader.read(payload)
            reader.take(event)
        elif len(self._early) < _MOST_UNTELLING:
            self._early.append(event)
        else:
            raise UnrecognizedResponse(_FOREIGN)

    def settle(self, dialect: Dialect) -> Reader:
        if self.reader is None:
            self.reader = dialect.reader()
            for event in self._early:
                self.reader.take(event)
        return self.reader

    def finish(self, status: int | None = None, likely: Dialect | None = None) -> Reader:
        """The reader, once there are no more events. `likely` settles an error's dialect."""
        last = self._early[-1] if self._early else {}
        reader = self.reader or self.settle(likely or dialect_of_error(last))
        if status is not None and status >= 400:
            _fail_with(reader, last, status)
        elif not (reader.is_answer or _is_providers_error(reader)):
            raise UnrecognizedResponse(_FOREIGN)
        return reader


def read_body(
    body: bytes,
    dialect: Dialect | None = None,
    status: int | None = None,
    likely: Dialect | None = None,
) -> Reader:
    """Reads a whole body, buffered or streamed, in any framing."""
    if len(body) > LIMITS.response:
        raise LimitExceeded(f"The response is larger than {LIMITS.response:,} bytes.")
    start = body.lstrip(BLANK)
    failed = status is not None and status >= 400
    if (whole := _one_object(start)) is not None:
        return read_object(whole, dialect, status, likely)
    if failed and not _STREAM_START.match(start):
        return read_object(error_body(start), dialect, status, likely)
    reading = EventReading(dialect)
    saw_sentinel = _read_frames(body, reading)
    if reading.reader is None:
        if is_cut_response(start) and (marked := marked_dialect(start)):
            reading.settle(marked)
        elif saw_sentinel and not start.startswith(b"["):
            reading.settle(likely or COMMONEST)
    if reading.reader and start and is_cut_response(start):
        reading.reader.recognized = True  # Cut before it said anything.
    try:
        reader = reading.finish(status, likely)
    except UnrecognizedResponse:
        raise UnrecognizedResponse(_describe(start)) from None
    reader.closed |= saw_sentinel
    return reader


def read_object(
    body: Json,
    dialect: Dialect | None = None,
    status: int | None = None,
    likely: Dialect | None = None,
) -> Reader:
    """Reads a buffered body that is already decoded."""
    shown = None if dialect else dialect_of(body)
    reader = (dialect or shown or likely or dialect_of_error(body)).reader()
    reader.recognized = shown is not None
    reader.take(body)
    if status is not None and status >= 400:
        reader.problem = problem_in(body, status)
    elif not (reader.recognized or reader.is_answer or _is_providers_error(reader)):
        raise UnrecognizedResponse(_FOREIGN)
    reader.closed = True
    return reader


def read_into(reader: Reader, body: bytes) -> bool:
    """Reads a body that should be buffered, and says whether it is one JSON object."""
    try:
        reader.body = standard_object(body)
        if (whole := _one_object(body.lstrip(BLANK), reader.body)) is not None:
            reader.take(whole)
        else:
            reading = EventReading()
            reading.reader = reader
            _read_frames(body, reading)
            return False
    except LimitExceeded as error:
        reader.fail(own_problem(str(error), transient=False))
        return False
    reader.closed = True
    return True


def error_body(body: bytes) -> Json:
    """The body of an HTTP error as an object. Some servers put it in an array."""
    try:
        error = loads(body.lstrip(BLANK))
    except ValueError:
        error = body[:MAX_DETAIL_LENGTH].decode(errors="replace")
    error = error[0] if isinstance(error, list) and error else error
    return error if isinstance(error, dict) else {"message": error}


def is_cut_response(body: bytes) -> bool:
    """Whether a body that says nothing could be the beginning of one that does."""
    start = body.lstrip(BLANK)
    return bool(_STREAM_START.match(start)) or is_unclosed(start)


def may_open_response(head: bytes) -> bool:
    start = head.lstrip(BLANK)
    return start[:1] in b"{[" or bool(_STREAM_START.match(start))


def _one_object(start: bytes, decoded: Json | None = None) -> Json | None:
    if start[:1] != b"{":
        return None
    try:
        whole: Json = decoded or loads(start)
    except TooDeep:
        raise LimitExceeded("The JSON is nested too deeply to read.") from None
    except ValueError:
        return None
    return None if opens_stream(whole) else whole


def _read_frames(body: bytes, reading: EventReading) -> bool:
    framer = framer_for(body[:4096], LIMITS.event, ended=True)
    assert framer
    saw_sentinel = False
    step = 1 << 20  # Keeps the list of frames short.
    for at in range(0, len(body), step):
        for _, payload in framer.feed(body[at : at + step]):
            if reading.reader:
                reading.reader.read(payload)
            else:
                saw_sentinel |= _read_early(payload, reading)
    for _, payload in framer.close():
        if reading.reader:
            reading.reader.read_last(payload)
        else:
            saw_sentinel |= _read_early(payload, reading)
    return saw_sentinel


def _read_early(payload: bytes, reading: EventReading) -> bool:
    if payload[:1] == b"{":
        try:
            event = loads(payload)
        except ValueError:
            reading.damaged.append(payload)
        else:
            reading.add(event)
    return payload == DONE


def _is_providers_error(reader: Reader) -> bool:
    problem = reader.problem
    return bool(problem and not problem.fixed and (problem.message or problem.codes))


def _fail_with(reader: Reader, body: Json, status: int) -> None:
    reader.problem = reader.problem or problem_in(body)
    reader.problem.status = status


_FOREIGN = "This is JSON, but no LLM response in a known dialect."


def _describe(start: bytes) -> str:
    if not start:
        return "The input is empty."
    if start[:1] == b"<":
        return "This is HTML or XML, not an LLM response: perhaps a proxy's error page."
    if start.startswith((b"\xff\xfe", b"\xfe\xff")):
        return "This is UTF-16 text. Save the response as UTF-8."
    if start.startswith(b"\x1f\x8b"):
        return "This is gzip data. Decompress it first."
    if start.startswith(b"HTTP/"):
        return "This begins with HTTP headers. Give the body alone."
    if start[:1] in b"{[":
        return "This is cut or damaged JSON, or no LLM response in a known dialect."
    return "This is no LLM response: it is neither JSON nor a known stream format."
