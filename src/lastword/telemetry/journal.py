"""The journal: one line of JSON a call, which is its `CallRecord` and the format's version.

The file is opened for each record, and the record is one write in append mode. So processes and
threads need no lock, a fork inherits nothing, and rotation needs no signal.
"""

import errno
import json
import os
from io import FileIO

import msgspec

from lastword.errors import LastwordError
from lastword.record import CallRecord

VERSION = 2
"""Raised when an older reader would misread or reject a line. A new optional field needs none.

Version 2 has more actions. A line of version 1 is a valid one of version 2, so nothing is migrated.
"""


class UnreadableLine(LastwordError, ValueError):
    """The line is no journal record. The message says why, and quotes none of it."""


class NewerJournal(UnreadableLine):
    """A later release wrote the line."""


class _Versioned(msgspec.Struct):
    lastword: int


_OPENING = b'{"lastword":%d,' % VERSION
_encode = msgspec.json.Encoder().encode
_decode_version = msgspec.json.Decoder(_Versioned).decode
_decode_record = msgspec.json.Decoder(CallRecord).decode


def encode(record: CallRecord) -> bytes:
    """The record's line, with its newline."""
    try:
        fields = _encode(record)
    except UnicodeEncodeError:
        # Half a surrogate pair, in a label or a provider's reason, must not cost the record.
        text = json.dumps(msgspec.to_builtins(record), ensure_ascii=False, separators=(",", ":"))
        fields = text.encode(errors="replace")
    return _OPENING + fields[1:] + b"\n"


def decode(line: bytes | str | msgspec.Raw) -> CallRecord:
    """The record in a line of any released version. Raises `UnreadableLine`."""
    try:
        version = _decode_version(line).lastword
    except msgspec.ValidationError:
        raise UnreadableLine(
            'The line is no journal record: it has no "lastword" version.'
        ) from None
    except (ValueError, RecursionError):
        raise UnreadableLine("The line is not whole JSON.") from None
    if version > VERSION:
        raise NewerJournal(
            f"The line has journal version {version}, and this release reads up to {VERSION}."
            " Upgrade lastword."
        )
    if version < 1:
        raise UnreadableLine(f"There is no journal version {version}.")
    try:
        return _decode_record(line)
    except ValueError as error:
        _, at, place = str(error).rpartition(" - at ")
        fault = (
            f"has a wrong or missing value at {place}" if at else "lacks a field or is not UTF-8"
        )
    raise UnreadableLine(f"The journal record {fault}.")


def append(path: str | os.PathLike[str], record: CallRecord) -> None:
    """Adds the record to the file, which is made if need be. Raises OSError."""
    append_lines(path, encode(record))


def append_lines(path: str | os.PathLike[str], lines: bytes) -> None:
    path = os.path.expanduser(path)
    while (glued_at := _write(path, lines)) is not None:
        _blank_out(path, glued_at, lines)


def touch(path: str | os.PathLike[str]) -> None:
    """Makes the file if need be. Raises the OSError that `append` would."""
    _open(os.path.expanduser(path)).close()


def _write(path: str, line: bytes) -> int | None:
    """Appends the line. Returns its offset if it landed on the end of an unfinished one.

    Looking first would be a race: another writer may be part way through, or die just after.
    """
    with _open(path) as file:
        if file.write(line) != len(line):
            raise OSError(errno.ENOSPC, "Only part of the record was written")
        if not file.seekable() or (start := file.tell() - len(line)) <= 0:
            return None
        file.seek(start - 1)
        found = file.read(len(line) + 1)
    return start if found[1:] == line and not found.startswith(b"\n") else None


def _open(path: str) -> FileIO:
    try:
        return FileIO(path, "a+")
    except FileNotFoundError:
        os.makedirs(os.path.dirname(path) or os.curdir, exist_ok=True)
        return FileIO(path, "a+")


def _blank_out(path: str, start: int, line: bytes) -> None:
    """Turns our copy into trailing space, for what came before may lack only its newline."""
    try:
        with FileIO(path, "r+") as file:
            file.seek(start)
            if file.read(len(line)) == line:
                file.seek(start)
                file.write(b" " * (len(line) - 1))
    except OSError:
        # Rotated away, or append-only: the glued line stays, and the record is written again.
        pass
