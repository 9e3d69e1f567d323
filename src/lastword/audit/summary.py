"""Counts that describe any number of answers in bounded memory. Summaries of parts add up."""

import math
from collections import Counter
from typing import NamedTuple, Self

from msgspec import Struct, field, structs

from lastword.audit.answer import Answer, Verdict
from lastword.audit.groups import MOST_NAMES, Cell, Group, Key, add_counts, pooled
from lastword.ending import Cause, Finish

MOST_GROUPS = 1000
MOST_CELLS = 5000
MOST_PLACES = 1000
MOST_DROPS = 10_000
OTHER = "(other)"

SHORTEST_TIMEOUT = 0.2
_SHORTEST_CONNECT_TIMEOUT = 2.0
_GATEWAY_TIMEOUTS = (408, 502, 504, 524)
_LEAST_HABIT = 0.25
"""A logger that removes text does so from many answers. Fewer than this share are the model's."""
_LEAST_ALIKE = 3
"""So many answers that are broken in the same way are no accident."""
_SUMS = (
    *("files", "ignored", "suspect", "unclear_times", "altered", "unexplained"),
    *("repeated", "left_out", "undated"),
)


class Place(NamedTuple):
    """Where a record is, and what is the matter with it."""

    file: str
    line: int
    why: str


class Drop(NamedTuple):
    """A first response that broke off. A measure that the log lacks is 0."""

    upstream: str
    key: Key
    day: int | None
    duration: float
    gap: float
    characters: int
    tokens: int
    time: float


class Summary(Struct):
    """What `summarize` found. It can be pickled, and `a + b` covers the logs of both."""

    cells: dict[Cell, Group] = {}
    keys: set[Key] = set()
    hours: dict[tuple[int, Verdict], int] = {}
    formats: dict[str, int] = {}
    files: int = 0
    ignored: int = 0
    """Records of something other than a generation."""
    unreadable: Counter[str] = field(default_factory=Counter)
    suspect: int = 0
    """Records and files that were not judged and could hide a cut, apart from `unended`."""
    places: list[Place] = []
    """Of the first unreadable records."""
    unclear_times: int = 0
    unclear_places: list[Place] = []
    altered: int = 0
    """Answers that count as whole on their reason alone, since a logger changed their text."""
    unexplained: int = 0
    """Answers of which the log cannot tell whether a logger broke them."""
    repeated: int = 0
    """Answers in a copy of a session, which were counted once already."""
    left_out: int = 0
    """Answers of another period or label."""
    undated: int = 0
    """Answers that have no time, where a period was asked for."""
    skipped: list[tuple[str, str]] = []
    """Files in folders that held nothing readable, and why."""
    redo: list[str] | None = None
    """The ids of answers that were never whole, if they are collected."""
    drops: list[Drop] = []
    """All of them, or a sample that does not depend on the order of reading."""
    timings: dict[str, Counter[tuple[str, float]]] = {}
    """For each upstream, the durations and longest gaps of whole first responses."""
    unended: "dict[str, Summary]" = {}
    """For each producer, the answers that have no ending, counted as if they were dropped."""
    doubtful: "dict[tuple[str, int], tuple[Summary, Summary]]" = {}
    """By format and size, answers with no text or the longest: as a logger's work, and as is."""
    longest: dict[str, int] = {}
    """For each format, the size of the longest text. A logger that clips leaves none longer."""
    recording: set[str] = set()
    """The producers that have recorded some answer's ending."""
    fields: set[str] = set()
    """Those of the user's columns that some record had."""

    @property
    def has_answers(self) -> bool:
        return bool(self.cells or self.unended or self.doubtful)

    @property
    def saw_answers(self) -> bool:
        """Also true if the selection left them all out."""
        return bool(self.has_answers or self.repeated or self.left_out or self.undated)

    def add(self, answer: Answer, format_name: str) -> None:
        if answer.size and answer.size > self.longest.get(format_name, 0):
            self._note_longest(format_name, answer.size)
        if producer := answer.producer:
            if answer.unended:
                answer.unended, answer.is_doubtful, answer.producer = False, False, None
                return self._unended(producer).add(answer, format_name)
            if producer not in self.recording:
                self._note_recording(producer)
        if answer.is_doubtful and answer.size in (0, self.longest.get(format_name)):
            return self._hold(answer, format_name)
        self.formats[format_name] = self.formats.get(format_name, 0) + 1
        if answer.text_altered:
            self.altered += 1
        cell = answer.model, answer.label, answer.upstream
        verdict, day = answer.verdict, None
        if answer.time is not None:
            hour = int(answer.time) // 3600
            day, at = hour // 24, (hour, verdict)
            self.hours[at] = self.hours.get(at, 0) + 1
        (self.cells.get(cell) or self._group(cell)).add(answer, day)
        if verdict.fate != "whole":
            self._add_fault(answer, day)
        elif answer.duration:
            self._add_timing(answer)

    def leave_out(self, answer: Answer, *, undated: bool) -> None:
        """For an answer that the selection does not hold. It still shows what producers record."""
        if answer.producer and not answer.unended:
            self._note_recording(answer.producer)
        self.left_out += not undated
        self.undated += undated
        self.suspect += undated and answer.verdict.never_whole

    def settled(self) -> "Summary":
        """A copy in which the whole log has decided the answers that lack an ending or text."""
        total = Summary()
        total += structs.replace(self, unended={}, doubtful={})
        for name, size in sorted(self.doubtful):
            total += self._decided(name, size)
        for producer, answers in sorted(self.unended.items()):
            if producer in self.recording:
                total += answers
            else:
                total.unended[producer] = answers
        return total

    def _note_recording(self, producer: str) -> None:
        if len(self.recording) < MOST_GROUPS:
            self.recording.add(producer)

    def _unended(self, producer: str) -> "Summary":
        if producer not in self.unended:
            producer = producer if len(self.unended) < MOST_NAMES else OTHER
            self.unended.setdefault(producer, self._blank())
        return self.unended[producer]

    def _decided(self, format_name: str, size: int) -> "Summary":
        as_altered, as_is = self.doubtful[format_name, size]
        count = as_is.formats[format_name]
        if size:
            # Answers that also have the same count of tokens may be one answer, given many times.
            is_one_answer = len(pooled(as_altered.cells.values()).lengths) == 1
            return as_altered if count >= _LEAST_ALIKE and not is_one_answer else as_is
        if count < _LEAST_HABIT * (count + self.formats.get(format_name, 0)):
            return as_is
        is_habit = count >= _LEAST_ALIKE and format_name not in self.longest
        return as_altered if is_habit else Summary(unexplained=count)

    def _hold(self, answer: Answer, format_name: str) -> None:
        as_altered, as_is = self._doubtful((format_name, answer.size))
        answer.is_doubtful = False
        as_is.add(answer, format_name)
        if altered := answer.if_altered:
            altered.time = answer.time
            as_altered.add(altered, format_name)
        else:
            as_altered.unexplained += 1

    def _doubtful(self, key: tuple[str, int]) -> tuple["Summary", "Summary"]:
        if key not in self.doubtful:
            self.doubtful[key] = self._blank(), self._blank()
        return self.doubtful[key]

    def _note_longest(self, format_name: str, size: int) -> None:
        before, self.longest[format_name] = self.longest.get(format_name), size
        if before and (held := self.doubtful.pop((format_name, before), None)):
            self.__iadd__(held[1])

    def _blank(self) -> "Summary":
        return Summary(redo=None if self.redo is None else [])

    def _add_fault(self, answer: Answer, day: int | None) -> None:
        verdict = answer.verdict
        if self.redo is not None and answer.id and verdict.never_whole:
            self.redo.append(answer.id)
        finish, cause = verdict.first_finish, verdict.first_cause
        broke_off = finish is Finish.INTERRUPTED and cause is not Cause.STALLED
        if verdict.went_wrong and (broke_off or answer.status in _GATEWAY_TIMEOUTS):
            self._add_drop(answer, day)

    def _add_drop(self, answer: Answer, day: int | None) -> None:
        duration = _seconds(answer.duration)
        if answer.verdict.fate == "http_error" and duration < _SHORTEST_CONNECT_TIMEOUT:
            return  # Refusals to connect all take one round trip.
        sizes = answer.characters or 0, answer.first_length or 0
        key = self._key((answer.model, answer.label))
        place = self._upstream(answer.upstream), key, day
        self.drops.append(Drop(*place, duration, _seconds(answer.gap), *sizes, answer.time or 0))
        if len(self.drops) >= 2 * MOST_DROPS:
            self.drops = self.sampled_drops()

    def _add_timing(self, answer: Answer) -> None:
        timings = self.timings[self._upstream(answer.upstream)]
        if seconds := _seconds(answer.duration):
            timings["duration", _three_digits(seconds)] += 1
        if seconds := _seconds(answer.gap):
            timings["gap", _three_digits(seconds)] += 1

    def groups(self) -> dict[Key, Group]:
        """The cells of each model and label, added up."""
        groups: dict[Key, Group] = {}
        for (model, label, _), cell in self.cells.items():
            groups.setdefault((model, label), Group()).take(cell)
        return groups

    def sampled_drops(self) -> list[Drop]:
        # The hash of numbers is the same in every process, unlike that of text.
        return sorted(self.drops, key=lambda drop: hash(drop[3:]))[:MOST_DROPS]

    def _key(self, key: Key) -> Key:
        return key if key in self.keys or len(self.keys) < MOST_GROUPS else (OTHER, None)

    def _group(self, cell: Cell) -> Group:
        self.keys.add(key := self._key(cell[:2]))
        cell = *key, self._upstream(cell[2])
        if cell not in self.cells and len(self.cells) >= MOST_CELLS:
            cell = *key, OTHER
        return self.cells.get(cell) or self.cells.setdefault(cell, Group())

    def _upstream(self, name: str) -> str:
        if name not in self.timings:
            name = name if len(self.timings) < MOST_NAMES else OTHER
            self.timings.setdefault(name, Counter())
        return name

    def __iadd__(self, other: "Summary") -> Self:
        for cell, theirs in other.cells.items():
            self._group(cell).take(theirs)
        for upstream, timings in other.timings.items():
            add_counts(self.timings[self._upstream(upstream)], timings)
        add_counts(self.hours, other.hours)
        add_counts(self.formats, other.formats)
        add_counts(self.unreadable, other.unreadable)
        for name in _SUMS:
            setattr(self, name, getattr(self, name) + getattr(other, name))
        for producer, answers in other.unended.items():
            self._unended(producer).__iadd__(answers)
        for name, size in other.longest.items():
            if size > self.longest.get(name, 0):
                self._note_longest(name, size)
        for (name, size), versions in other.doubtful.items():
            if size not in (0, self.longest.get(name)):
                self.__iadd__(versions[1])
                continue
            for ours, version in zip(self._doubtful((name, size)), versions, strict=True):
                ours += version
        self.recording |= other.recording
        self.fields |= other.fields
        self.places += other.places[: MOST_PLACES - len(self.places)]
        self.unclear_places += other.unclear_places[: MOST_PLACES - len(self.unclear_places)]
        self.skipped += other.skipped
        if other.redo is not None:
            self.redo = self.redo or []
            self.redo += other.redo
        self.drops += other.drops
        if len(self.drops) >= 2 * MOST_DROPS:
            self.drops = self.sampled_drops()
        return self

    def __add__(self, other: "Summary") -> "Summary":
        total = Summary()
        total += self
        total += other
        return total


def _seconds(value: float | None) -> float:
    return value if value and SHORTEST_TIMEOUT <= value < math.inf else 0.0


def _three_digits(seconds: float) -> float:
    return float(f"{seconds:.3g}")
