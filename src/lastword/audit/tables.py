"""The rows of CSV and Parquet files, as records like those of JSON."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from typing import IO, Any, NamedTuple

from lastword.audit.answer import Unreadable
from lastword.audit.documents import LARGEST_RECORD, Found
from lastword.audit.formats import TELLING_KEYS
from lastword.audit.formats.columns import is_name, plain_name
from lastword.audit.formats.exchange import decoded
from lastword.audit.sources import Refused, needs_extra
from lastword.jsontext import Json

_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 20
_ROWS_AT_ONCE = 128
_WORDS = {"true": True, "false": False} | dict.fromkeys(("", "null", "\\n", "nan", "none", "n/a"))
_NUMBER = re.compile(r"(?:0|[1-9]\d{0,18})(\.\d*[1-9]|\.0)?")
_JSON_LINE = re.compile(r'^[^"\n]{0,500}\{\s*"[^"]', re.MULTILINE)


class Header(NamedTuple):
    """Where a CSV file's names are, and what separates them."""

    line: int
    separator: str


def header_in(head: bytes, wanted: Collection[str]) -> Header | None:
    """None if these first bytes are no table's. `wanted` has the columns that the user named."""
    text = head.decode("utf-8-sig", "replace")
    if text.lstrip().startswith(("{", "[")):
        return None
    known = TELLING_KEYS | {plain_name(name.partition(".")[0]) for name in wanted}
    best: tuple[bool, int, Header | None] = False, 1, None
    for number, line in enumerate(islice(io.StringIO(text, None), _MOST_TITLE_LINES)):
        for separator in _SEPARATORS:
            with suppress(csv.Error):
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                names = [plain_name(cell) for cell in cells if cell.strip()]
                named = [name for name in names if is_name(name) or name in known]
                rank = not known.isdisjoint(names), len(named)
                if 4 * len(named) >= 3 * len(names) and rank > best[:2]:
                    best = *rank, Header(number, separator)
        if best[0] and best[1] > 1:
            break
    # A program's log may have a line of plain words too.
    is_sure = best[0] and best[1] > 1
    return best[2] if is_sure or not _JSON_LINE.search(text) else None


def csv_rows(stream: IO[bytes], header: Header) -> Iterator[Found]:
    csv.field_size_limit(max(csv.field_size_limit(), LARGEST_RECORD))
    text = io.TextIOWrapper(stream, "utf-8-sig", "replace", newline="")
    lines = islice(iter(lambda: text.readline(LARGEST_RECORD), ""), header.line, None)
    rows = csv.reader(lines, delimiter=header.separator, skipinitialspace=True, strict=True)
    titles = next(rows)
    names = list(map(plain_name, titles))
    # pandas writes an index that is also a column twice.
    last = {name: at for at, name in enumerate(names)}
    twins = [(at, last[name]) for at, name in enumerate(names) if name and last[name] != at]
    width = max(at for at, name in enumerate(names, 1) if name)
    while True:
        line = header.line + rows.line_num + 1
        try:
            cells = next(rows)
        except StopIteration:
            return
        except csv.Error:
            yield line, Unreadable("a row that is cut short, or has a stray quote")
            continue
        if cells == titles or not any(map(str.strip, cells)):
            continue
        if len(cells) < width or any(cells[len(names) :]):
            yield line, Unreadable("a row with more or fewer cells than the header has")
        elif twin := next((names[a] for a, b in twins if cells[a] != cells[b]), None):
            raise Refused(f"two different columns are named {twin if is_name(twin) else 'alike'}")
        else:
            yield line, dict(zip(names, map(_value, cells), strict=False))


def _value(cell: str) -> Any:
    """A number only if it would be written the same way again, so that an id stays as it is."""
    if (cell := cell.strip(" ")).startswith(("{", "[")):
        return decoded(cell)
    if len(cell) <= 5 and (word := cell.lower()) in _WORDS:
        return _WORDS[word]
    if number := _NUMBER.fullmatch(cell):
        return float(cell) if number[1] else int(cell)
    return cell


def parquet_rows(path: str) -> Iterator[Found]:
    """A row's number stands for its line."""
    with needs_extra("Parquet"):
        import pyarrow
        import pyarrow.parquet

    number = 0
    try:
        with pyarrow.parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            for batch in file.iter_batches(_ROWS_AT_ONCE, use_threads=False):
                names = list(map(plain_name, batch.schema.names))
                for cells in zip(*map(_cells, batch.columns), strict=True):
                    row: Json = dict(zip(names, cells, strict=True))
                    yield (number := number + 1), row
    except (pyarrow.ArrowException, OSError, ValueError):
        raise Refused("it is Parquet that is cut short or damaged") from None


def _cells(column: Any) -> list[Any]:
    from pyarrow import types

    kind = column.type
    if types.is_timestamp(kind):
        column = column.cast("int64")
    elif types.is_decimal(kind):
        column = column.cast("float64" if kind.scale else "int64")
    elif types.is_date(kind):
        column = column.cast("string")
    values = column.to_pylist(maps_as_pydicts="lossy")
    return [decoded(v.decode(errors="replace") if type(v) is bytes else v) for v in values]
