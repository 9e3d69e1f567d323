"""Reads one part of one file into a summary, in whichever layout the file has."""

from collections.abc import Callable, Container, Iterator, Set
from functools import partial
from io import BufferedReader
from typing import NamedTuple

from lastword.audit.documents import Document
from lastword.audit.envelopes import SPLITS_LINES, after_prefix
from lastword.audit.formats import SESSION_MARKS
from lastword.audit.records import Options, Records
from lastword.audit.sources import BLOCK, PARQUET, Part, Refused, is_document, opened, why_no_log
from lastword.audit.summary import Summary
from lastword.audit.tables import csv_rows, header_in, parquet_rows
from lastword.limits import MIB

_LONG_LINE = MIB


class Scanned(NamedTuple):
    """What one part of a file gave."""

    summary: Summary
    lines: int = 0
    obstacle: str | None = None
    """Why the file could not be read at all."""
    keys: Set[int] = frozenset()
    """Of the calls that were counted, and that another file may have too."""


def scan(
    part: Part,
    options: Options,
    advance: Callable[[int], None] | None = None,
    counted: Container[int] = (),
) -> Scanned:
    records = Records(part.name, options, counted)
    try:
        with opened(part, advance) as (stream, blocks):
            head = b"" if part.start else stream.peek()
            if obstacle := why_no_log(head):
                raise Refused(obstacle)
            if head.startswith(PARQUET):
                if part.size is None or blocks.damage:
                    raise Refused("it is Parquet, which must be a plain file and not a stream")
                records.take_all(parquet_rows(part.path))
            elif header := header_in(head, options.fields.values()):
                records.take_all(csv_rows(stream, header))
            elif is_document(head):
                records.take_all(Document(iter(partial(stream.read, BLOCK), b"")))
            else:
                _read_lines(stream, records)
            records.close()
            if blocks.damaged:
                records.fault("gzip or other compressed data is cut or damaged; the rest is lost")
    except Refused as refusal:
        return Scanned(Summary(), 0, str(refusal))
    except OSError as error:
        return Scanned(Summary(), 0, error.strerror or type(error).__name__)
    return Scanned(records.summary, records.line, None, records.keys)


def is_divisible(head: bytes, options: Options) -> bool:
    """Whether each line of a file that begins so can be read without those before it."""
    if head.startswith(PARQUET) or is_document(head) or header_in(head, options.fields.values()):
        return False
    return not (SPLITS_LINES.match(head) or SESSION_MARKS.search(head))


def _read_lines(stream: BufferedReader, records: Records) -> None:
    take_line, number = records.take_line, 0
    while line := stream.readline(_LONG_LINE):
        records.line = (number := number + 1)
        if len(line) < _LONG_LINE:
            take_line(line)
        else:
            content = after_prefix(line)
            rest = _rest_of_line(content.value if content else line, stream, line.endswith(b"\n"))
            records.take_all(Document(rest, records.line))


def _rest_of_line(piece: bytes, stream: BufferedReader, ended: bool) -> Iterator[bytes]:
    while piece:
        yield piece.removesuffix(b"\n")
        piece = b"" if ended or piece.endswith(b"\n") else stream.readline(BLOCK)
