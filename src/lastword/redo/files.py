"""Reads a batch's files a line at a time, and writes files whole or not at all."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from hashlib import blake2b
from pathlib import Path
from typing import IO, NamedTuple

from lastword.dialects.batches import BatchResponse, RequestLine, id_of, is_result, response_in
from lastword.errors import LastwordError
from lastword.framing import BOM
from lastword.jsontext import Json, dig, is_unclosed, loads
from lastword.limits import LIMITS

_FORMAT = "A batch's files are JSON Lines in UTF-8, with one object on each line"


class BadBatch(LastwordError):
    """A file is not what it was given as."""


class Result(NamedTuple):
    line: bytes
    fields: Json
    response: BatchResponse


def requests_in(path: Path) -> Iterator[RequestLine]:
    """No line of the input is ever skipped, since its request would be lost without a word."""
    seen: set[bytes] = set()
    with _opened(path) as file:
        for number, _, line in _lines(file, path):
            if (fields := _object_in(line)) is None:
                raise BadBatch(f"{path}: line {number} is not a JSON object. {_FORMAT}.")
            try:
                request = RequestLine(fields)
            except ValueError as lack:
                raise BadBatch(f"{path}: line {number} {lack}.") from None
            if (key := _key(request.id)) in seen:
                raise BadBatch(f"{path}: line {number} repeats the id {request.id[:80]!r}.")
            seen.add(key)
            yield request
    if not seen:
        raise BadBatch(f"{path} has no requests.")


class Results:
    """It owns the open result files, and where each id's lines are. The lines stay on disk."""

    def __init__(self, paths: Sequence[Path], closing: ExitStack) -> None:
        paths = list({path.resolve(): path for path in paths}.values())
        self.count = 0
        self.unreadable: dict[Path, list[int]] = {}
        """The numbers of the lines that are torn, or are no results."""
        self._files = [closing.enter_context(_opened(path)) for path in paths]
        self._places: dict[bytes, list[int]] = {}
        self._asked: list[bytes] = []
        for index, path in enumerate(paths):
            self._scan(index, path)

    def _scan(self, index: int, path: Path) -> None:
        before, skipped, line = self.count, [], b""
        for number, offset, line in _lines(self._files[index], path):
            fields = _object_in(line)
            if fields and is_result(fields) and (name := id_of(fields)) is not None:
                self._places.setdefault(_key(name), []).append(offset * len(self._files) + index)
                self.count += 1
            else:
                skipped.append(number)
        is_one_torn_line = len(skipped) == 1 and line.startswith(b"{") and is_unclosed(line)
        if skipped and self.count == before and not is_one_torn_line:
            raise BadBatch(f"{path}: no line is a batch's result with an id. {_FORMAT}.")
        if skipped:
            self.unreadable[path] = skipped

    def of(self, name: str) -> Iterator[Result]:
        """The results under an id, in the order of the files. Copies are left out."""
        earlier: dict[bytes, int] = {}
        self._asked.append(key := _key(name))
        for place in self._places.get(key, ()):
            offset, index = divmod(place, len(self._files))
            self._files[index].seek(offset)
            fields = loads(line := _bare(self._files[index].readline()))
            result = Result(line, fields, response_in(fields))
            # A failure that has no id of its own can come again, byte for byte, in the next round.
            may_recur = result.response.status != 200 and not _has_own_id(result)
            if line not in earlier or (may_recur and earlier[line] != index):
                earlier[line] = index
                yield result

    def forget_asked(self) -> None:
        """Once their request is dealt with. What is left in the end matches no request."""
        while self._asked:
            self._places.pop(self._asked.pop(), None)

    @property
    def left(self) -> int:
        return sum(map(len, self._places.values()))


def _has_own_id(result: Result) -> bool:
    has_line_id = "custom_id" in result.fields and result.fields.get("id")
    return bool(has_line_id or dig(result.response.body, "request_id"))


@contextmanager
def written_whole(path: Path | None) -> Iterator[IO[bytes]]:
    """The file takes the place of an earlier one only if the block ends without an exception."""
    path = path or Path(os.devnull)
    if path.exists() and not path.is_file():
        with path.open("wb") as device:
            yield device
        return
    path = path.resolve()
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        if path.exists():
            shutil.copymode(path, partial)
        partial.replace(path)
    except OSError as error:
        error.filename = str(path) if error.filename == str(partial) else error.filename
        raise
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    """A file that can be read twice, which a pipe cannot."""
    with ExitStack() as closing:
        file = sys.stdin.buffer if str(path) == "-" else closing.enter_context(path.open("rb"))
        if not file.seekable() or file.tell():
            copy = closing.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(file, copy)
            copy.seek(0)
            file = copy
        yield file


def _lines(file: IO[bytes], path: Path) -> Iterator[tuple[int, int, bytes]]:
    """The number, the offset and the content of each line that is not blank."""
    number = offset = 0
    while raw := file.readline(LIMITS.held + 1):
        number += 1
        if len(raw) > LIMITS.held:
            raise BadBatch(f"{path}: line {number} is longer than {LIMITS.held:,} bytes.")
        if line := _bare(raw):
            yield number, offset, line
        offset += len(raw)


def _bare(line: bytes) -> bytes:
    return line.removeprefix(BOM).strip()


def _object_in(line: bytes) -> Json | None:
    try:
        value = loads(line.decode())
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def _key(name: str) -> bytes:
    """Of one size, so that memory does not depend on how long the ids are."""
    return blake2b(name.encode(errors="surrogatepass"), digest_size=15).digest()
