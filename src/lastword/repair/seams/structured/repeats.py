"""Entries that come again because a model lost its place, told from those that honestly do."""

from functools import cache, cached_property

from lastword.jsontext import Json, loads

_LONGEST_PATTERN = 3
_LONG_RUN = 8
_LINES_BY_CHANCE = 2
_NUMBERED = 4  # items in a row that show a numbering
_TELLING_SIZE = 12  # characters, below which one equal value is likely to be chance


class Repeats:
    """It owns the latest run of new items, or lines, that were all there before the cut.

    A run is judged by the earlier entries: it is a copy if it repeats more of them in a row than
    they ever repeated themselves. A lost model writes one straight after the overlap, or last, or
    goes back to the beginning.
    """

    def __init__(self, earlier: list[str], *, least_at_seam: int = 1, are_lines: bool = False):
        """Lines are judged more leniently, since programs and manuals repeat whole passages."""
        self.found = False
        self._earlier = earlier
        self._known = set(earlier)
        self._patterns = cache(lambda size: set(_stretches(earlier, size)))
        self._least_at_seam = least_at_seam
        self._are_lines = are_lines
        self._run: list[str] = []
        self._at_seam = True

    @property
    def holds(self) -> bool:
        """The latest entries cannot be judged yet."""
        return bool(self._run)

    def add(self, entry: str) -> None:
        if self._at_seam and not (self._run or self._are_lines) and self._least_at_seam == 1:
            self.found |= _breaks_numbering(self._earlier, entry)
        if entry in self._known and self._pattern_size:
            self._run.append(entry)
            if len(self._run) < _LONG_RUN:
                return
        self._judge(len(self._run) >= _LONG_RUN and not self._are_lines)

    def end(self) -> None:
        run = self._run
        is_telling = bool(run) and len(run[0]) >= _TELLING_SIZE and not self._are_lines
        self._judge(len(run) > 1 or is_telling)

    def _judge(self, is_suspect: bool) -> None:
        is_suspect |= self._at_seam and len(self._run) >= self._least_at_seam
        run, self._run, self._at_seam = self._run, [], False
        if run and (size := self._pattern_size):
            restarts = len(run) > size and run[: size + 1] == self._earlier[: size + 1]
            self.found |= restarts or (is_suspect and self._is_copy(run, size))

    def _is_copy(self, run: list[str], size: int) -> bool:
        if self._are_lines and run[-size:] != self._earlier[-size:]:
            # A line such as `try:` comes again by nature, unless it leads up to the cut once more.
            size += _LINES_BY_CHANCE
        return not self._patterns(size).isdisjoint(_stretches(run, size))

    @cached_property
    def _pattern_size(self) -> int | None:
        """The fewest entries in a row that never came twice before the cut."""
        for size in range(1, _LONGEST_PATTERN + 1):
            if len(self._patterns(size)) > len(self._earlier) - size:
                return size
        return None


def _breaks_numbering(earlier: list[str], entry: str) -> bool:
    """Whether some field has counted the earlier items, and does not count the next."""
    if (count := len(earlier)) < _NUMBERED:
        return False
    latest = {at: _fields(earlier[at]) for at in range(count - _NUMBERED, count)}
    return any(
        type(first) is int
        and all(record.get(key) == first + at for at, record in latest.items())
        and _fields(entry).get(key) != first + count
        for key, first in _fields(earlier[0]).items()
    )


def _fields(item: str) -> Json:
    return value if isinstance(value := loads(item), dict) else {"": value}


def _stretches(entries: list[str], size: int) -> list[tuple[str, ...]]:
    return list(zip(*(entries[skip:] for skip in range(size)), strict=False))
