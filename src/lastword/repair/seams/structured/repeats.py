"""Entries that come again because a model lost its place, told from those that honestly do."""

from functools import cached_property

_LONGEST_PATTERN = 3
_LONG_RUN = 8
_TELLING_SIZE = 12  # characters, below which one equal value is likely to be chance


class Repeats:
    """It owns the latest run of new items, or lines, that were all there before the cut.

    A run is judged by the earlier entries: it is a copy if it repeats more of them in a row than
    they ever repeated themselves. A lost model writes one straight after the overlap, or last.
    """

    def __init__(
        self, earlier: list[str], *, least_at_seam: int = 1, least_at_end: int = 1
    ) -> None:
        self.found = False
        self._earlier = earlier
        self._known = set(earlier)
        self._least_at_seam, self._least_at_end = least_at_seam, least_at_end
        self._run: list[str] = []
        self._at_seam = True

    @property
    def holds(self) -> bool:
        """The latest entries cannot be judged yet."""
        return bool(self._run)

    def add(self, entry: str) -> None:
        if entry in self._known and self._pattern_size:
            self._run.append(entry)
            if len(self._run) < _LONG_RUN:
                return
        self._judge(len(self._run) >= _LONG_RUN)

    def end(self) -> None:
        run = self._run
        tells = len(run) > 1 or (len(run) >= self._least_at_end and len(run[0]) >= _TELLING_SIZE)
        self._judge(tells)

    def _judge(self, is_suspect: bool) -> None:
        is_suspect |= self._at_seam and len(self._run) >= self._least_at_seam
        run, self._run, self._at_seam = self._run, [], False
        if run and (size := self._pattern_size):
            restarts = len(run) > size and run[: size + 1] == self._earlier[: size + 1]
            copies = is_suspect and not self._patterns.isdisjoint(_stretches(run, size))
            self.found |= restarts or copies

    @cached_property
    def _pattern_size(self) -> int | None:
        """The fewest entries in a row that never came twice before the cut."""
        for size in range(1, _LONGEST_PATTERN + 1):
            self._patterns = set(stretches := _stretches(self._earlier, size))
            if len(self._patterns) == len(stretches):
                return size
        return None


def _stretches(entries: list[str], size: int) -> list[tuple[str, ...]]:
    return list(zip(*(entries[skip:] for skip in range(size)), strict=False))
