"""Counts the calls of all of a command's processes, and words the closing lines."""

import json
import os
from collections import Counter, defaultdict
from contextlib import suppress
from threading import RLock
from typing import NamedTuple

from lastword.record import CallRecord

_COUNT_WIDTH = 16
_MOST_KINDS = 1000
_LONGEST_ORIGIN = 100
_MOST_ORIGINS_SHOWN = 5
_WORDS = {
    "whole": "whole",
    "repaired": "repaired",
    "raised": "failed",
    "marked": "delivered incomplete",
    "observed": "not whole",
    "accepted": "accepted",
    "passed": "with no answer",
    "left": "abandoned",
    "unread": "not checked",
}


class Kind(NamedTuple):
    """Calls that count together."""

    origin: str
    """The label, or else the model and the host."""
    outcome: str
    finish: str = ""
    """Of the first answer."""

    @classmethod
    def of(cls, record: CallRecord) -> "Kind":
        origin = origin_of(record.label, record.model, record.upstream)
        return cls(origin, record.outcome, record.first_finish.value)


def origin_of(label: str | None, model: str | None, upstream: str) -> str:
    return (label or f"{model or 'a model'} at {upstream.rpartition('/')[2]}")[:_LONGEST_ORIGIN]


class Sheet:
    """One process's counts, in a file that is always up to date, since a worker may be killed.

    Each kind has a line that begins with its count. That is overwritten, so the file stays small.
    """

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._begin()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._begin)

    def _begin(self) -> None:
        self._path = os.path.join(self._folder, f"{os.urandom(8).hex()}.tally")
        self._counts: Counter[Kind] = Counter()
        self._places: dict[Kind, int] = {}
        self._size = 0
        self._lock = RLock()

    def add(self, kind: Kind, calls: int = 1) -> None:
        with self._lock:
            if kind not in self._counts and len(self._counts) >= _MOST_KINDS:
                kind = kind._replace(origin="elsewhere")
            self._counts[kind] += calls
            line = b"%*d" % (_COUNT_WIDTH, self._counts[kind])
            if kind not in self._places:
                line += json.dumps(kind).encode() + b"\n"
                self._places[kind] = self._size
                self._size += len(line)
            # Opened each time, since a daemon closes all files. It may also outlive the folder.
            with suppress(OSError):
                flags = os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0)
                with open(os.open(self._path, flags, 0o600), "wb", buffering=0) as file:
                    file.seek(self._places[kind])
                    file.write(line)


def counts_in(folder: str) -> Counter[Kind]:
    counts: Counter[Kind] = Counter()
    for entry in os.scandir(folder):
        if entry.name.endswith(".tally"):
            with open(entry, "rb") as file:
                for line in file:
                    with suppress(ValueError):  # A full disk can tear a line.
                        counts[Kind(*json.loads(line[_COUNT_WIDTH:]))] += int(line[:_COUNT_WIDTH])
    return counts


def summary(counts: Counter[Kind]) -> list[str]:
    """The totals, and then the origins with the most calls that were not whole at once."""
    if not counts:
        return ["lastword: saw no calls to a model."]
    origins: defaultdict[str, Counter[Kind]] = defaultdict(Counter)
    for kind, calls in counts.items():
        origins[kind.origin][kind] = calls

    def rank(origin: str) -> tuple[int, int, int, str]:
        own = origins[origin].items()
        troubled = [(kind, calls) for kind, calls in own if kind.outcome != "whole"]
        lost = sum(calls for kind, calls in troubled if kind.outcome != "repaired")
        return -lost, -sum(calls for _, calls in troubled), -origins[origin].total(), origin

    shown = sorted(origins, key=rank)[:_MOST_ORIGINS_SHOWN]
    lines = [f"lastword: {_outcomes(counts, with_finishes=False)}"]
    lines += [f"  {origin}: {_outcomes(origins[origin], with_finishes=True)}" for origin in shown]
    return lines + [f"  and {len(origins) - len(shown):,} more"] * (len(origins) > len(shown))


def _outcomes(counts: Counter[Kind], *, with_finishes: bool) -> str:
    total = counts.total()
    parts = [f"{total:,} call{'s' * (total != 1)}"]
    for outcome, word in _WORDS.items():
        kinds = [kind for kind in counts if kind.outcome == outcome]
        if kinds:
            finishes = ", ".join(sorted({kind.finish for kind in kinds}))
            why = f" ({finishes})" if with_finishes and finishes and outcome != "whole" else ""
            parts.append(f"{sum(counts[kind] for kind in kinds):,} {word}{why}")
    return ", ".join(parts)
