"""From paths to parts that can be read apart, and from a part to its bytes."""

import bz2
import gzip
import io
import lzma
import os
import re
import stat
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any, NamedTuple

from lastword.errors import LastwordError
from lastword.framing.base import BLANK

STDIN = "-"
BLOCK = 1 << 18

PARQUET = b"PAR1"
_ZSTD = (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")
_COMPRESSED = re.compile(rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|" + b"|".join(map(re.escape, _ZSTD)))
_HAS_ZSTD = sys.version_info >= (3, 14)
_ARCHIVE = "it is an archive; unpack it, and audit the folder"
_NO_LOG = {
    (b"\xff\xfe", b"\xfe\xff"): "it is UTF-16 text; save it as UTF-8",
    (b"PK\3\4", b"7z\xbc\xaf", b"Rar!", b"070701", b"070707"): _ARCHIVE,
    (b"SQLite format",): "it is a database; export it, as `llm logs -n 0 --json` does",
    (b"data:", b"event:"): "it is one saved stream; use `lastword diagnose`",
}
_OPEN_ARRAY = re.compile(rb"\[\s*[\[{]")
_OPEN_LINE = re.compile(rb"^(?:\[|\{(?:.*[\[{,])?)[ \t\r]*\n", re.MULTILINE)
_TWO_RECORD_LINES = re.compile(rb"\}\r?\n\{")
_RECORD_LINE = re.compile(rb"^(?:\{.*\}|\[.*\])[ \t\r]*\n", re.MULTILINE)


class AuditError(LastwordError, ValueError):
    """A path is missing, or holds nothing that can be audited."""


class Refused(Exception):
    """A file cannot be read, although it may be a log. The message says why."""


@contextmanager
def needs_extra(what: str) -> Iterator[None]:
    """Around the import of a library that only the `logs` extra has."""
    try:
        yield
    except ImportError:
        raise Refused(f'it is {what}; in the checkout, run: pip install ".[logs]"') from None


class Part(NamedTuple):
    """The lines of a file that begin in a range of bytes."""

    name: str
    path: str
    """Absolute, since a worker may have another working directory."""
    named: bool
    """The user named the file, and not only its folder."""
    size: int | None
    """None for a pipe."""
    start: int = 0
    end: int | None = None


def files_in(paths: Iterable[str]) -> list[Part]:
    """Each file once. In folders, hidden names and all but regular files are left out."""
    files: dict[str, Part] = {}
    for name in paths:
        if name == STDIN:
            files[name] = Part("standard input", STDIN, True, None)
            continue
        try:
            is_folder = os.path.isdir(name)
            for found in _below(name) if is_folder else [name]:
                status = os.stat(found)
                size = status.st_size if stat.S_ISREG(status.st_mode) else None
                path = found if size is None else os.path.realpath(found)
                if not (is_folder and path in files):
                    shown = found.encode(errors="replace").decode()
                    files[path] = Part(shown, path, not is_folder, size)
        except OSError as error:
            raise AuditError(f"cannot read {error.filename}: {error.strerror}") from None
    return list(files.values())


def _below(folder: str) -> Iterator[str]:
    def stop(error: OSError) -> None:
        raise error

    walked = set()
    for root, folders, names in os.walk(folder, onerror=stop, followlinks=True):
        if (real := os.path.realpath(root)) in walked:  # A link may lead back.
            folders.clear()
            continue
        walked.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = (os.path.join(root, name) for name in sorted(names) if not name.startswith("."))
        yield from filter(os.path.isfile, paths)


def split(file: Part, size: int, is_divisible: Callable[[bytes], bool]) -> list[Part]:
    """Parts of about `size` bytes, if the file's first bytes allow that; else the file itself."""
    if file.size is None or file.size <= size or not os.access(file.path, os.R_OK):
        return [file]
    with open(file.path, "rb") as raw:
        head = raw.read(BLOCK)
    if why_no_log(head) or not is_divisible(head):
        return [file]
    return [file._replace(start=at, end=at + size) for at in range(0, file.size, size)]


def why_no_log(head: bytes) -> str | None:
    if head[257:262] == b"ustar" and b"\0" in head[:257]:
        return _ARCHIVE
    if _COMPRESSED.match(head):
        return "it is compressed twice"
    return next((why for marks, why in _NO_LOG.items() if head.startswith(marks)), None)


def is_document(head: bytes) -> bool:
    """Whether the records span lines, by the look of a file's first bytes."""
    start = head.lstrip(BLANK)
    if _OPEN_ARRAY.match(start) and not _RECORD_LINE.match(start):
        return not _TWO_RECORD_LINES.search(start)
    return not _RECORD_LINE.search(start) and bool(_OPEN_LINE.search(start))


class _Blocks(io.RawIOBase):
    """Fills each read, so that a file's head can be judged however slowly a pipe gives it."""

    damaged = False

    def __init__(self, read: Callable[[Any], int], left: int | None = None) -> None:
        self._read = read
        self._left = left
        self.damage: tuple[type[Exception], ...] = ()
        """What the decompressor raises, if there is one."""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        view, filled = memoryview(buffer)[: self._left], 0
        try:
            while not self.damaged and filled < len(view) and (size := self._read(view[filled:])):
                filled += size
        except self.damage:
            self.damaged = True
        if self._left is not None:
            self._left -= filled
        return filled


class Opened(NamedTuple):
    """A file's bytes, and their source, which knows afterwards whether they were all there."""

    stream: "io.BufferedReader[Any]"
    blocks: _Blocks


@contextmanager
def opened(part: Part, advance: Callable[[int], None] | None = None) -> Iterator[Opened]:
    """The part's bytes, decompressed. `advance` hears how many bytes each read took."""
    with ExitStack() as stack:
        file: Any = sys.stdin.buffer
        if part.path != STDIN:
            file = stack.enter_context(open(part.path, "rb"))
        left = None
        if part.end is not None:
            left = _line_start(file, part.end) - _line_start(file, part.start)

        def read(view: memoryview) -> int:
            size: int = file.readinto(view)
            if advance:
                advance(size)
            return size

        blocks = _Blocks(read, left)
        stream = io.BufferedReader(blocks, BLOCK)
        if not part.start and (magic := _COMPRESSED.match(stream.peek())):
            unpacked, error = _decompressor(magic[0])
            blocks = _Blocks(stack.enter_context(unpacked(stream)).readinto1)
            blocks.damage = (EOFError, OSError, error)
            stream = io.BufferedReader(blocks, BLOCK)
        yield Opened(stream, blocks)


def _decompressor(magic: bytes) -> tuple[Callable[[Any], Any], type[Exception]]:
    if magic in _ZSTD:
        with needs_extra("zstd"):
            zstd = import_module("compression.zstd" if _HAS_ZSTD else "backports.zstd")
        return zstd.open, zstd.ZstdError
    if magic.startswith(b"\xfd"):
        return lzma.open, lzma.LZMAError
    return (bz2.open, OSError) if magic.startswith(b"BZ") else (gzip.open, zlib.error)


def _line_start(file: io.BufferedReader, offset: int) -> int:
    """Moves to the first line that begins at or after the offset."""
    file.seek(max(0, offset - 1))
    while offset and (piece := file.readline(BLOCK)) and not piece.endswith(b"\n"):
        pass
    return file.tell()
