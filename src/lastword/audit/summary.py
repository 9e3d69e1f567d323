"""Counts that describe any number of answers in bounded memory. Summaries of parts add up."""

import math
from collections import Counter
from functools import lru_cache
from typing import Any, NamedTuple, Self

from msgspec import Struct, field, structs

from lastword.audit.answer import Answer, Verdict
from lastword.diagnosis.causes import KNOWN_WINDOWS
from lastword.ending import WHOLE, Cause, Finish

MOST_GROUPS = 1000
MOST_NAMES = 100
"""Of upstreams, and in each group, of reasons, categories and exact caps."""
MOST_PLACES = 1000
MOST_DROPS = 10_000
OTHER = "(other)"

SHORTEST_TIMEOUT = 0.2
_SHORTEST_CONNECT_TIMEOUT = 2.0
_GATEWAY_TIMEOUTS = (408, 502, 504, 524)
_BUDGETS = (None, Cause.OUTPUT_BUDGET, Cause.REASONING_BUDGET)

Key = tuple[str | None, str | None]
"""A model and a label."""


class Place(NamedTuple):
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


def name_of_group(model: str | None, label: str | None) -> str:
    return " / ".join(filter(None, (model, label)))


@lru_cache(maxsize=8192)
def rounded(size: int) -> int:
    """Rounds up by at most 3%, so that a histogram has a few hundred entries."""
    shift = size.bit_length() - 6
    return size if shift <= 0 else -(-size >> shift) << shift


class Group(Struct):
    """The answers of one model under one label. Days are counted from the epoch, in UTC."""

    endings: dict[tuple[int | None, Verdict], int] = {}
    input_tokens: int = 0
    output_tokens: int = 0
    wasted_input_tokens: int = 0
    wasted_output_tokens: int = 0
    repair_tokens: int = 0
    lengths: Counter[int] = field(default_factory=Counter)
    """Of whole answers, in tokens, rounded."""
    cut_lengths: Counter[int] = field(default_factory=Counter)
    """Of answers that a budget cut and that were never whole: each needed more than this."""
    cut_at: Counter[int] = field(default_factory=Counter)
    """The tokens at which a budget cut first responses."""
    caps: Counter[int] = field(default_factory=Counter)
    characters: Counter[int] = field(default_factory=Counter)
    """Of whole streams, rounded."""
    reasoning: Counter[int] = field(default_factory=Counter)
    """The reasoning tokens of answers whose budget went on it, rounded."""
    window_totals: Counter[int] = field(default_factory=Counter)
    """Input plus output, of answers that filled a window."""
    round_totals: Counter[tuple[int, int]] = field(default_factory=Counter)
    """Total and rounded output of cuts with no known cause, where the total could be a window."""
    names: Counter[tuple[Finish, str]] = field(default_factory=Counter)
    """Unknown reasons, the categories of filters and refusals, and the statuses of errors."""
    whitespace_stops: Counter[int | None] = field(default_factory=Counter)

    @property
    def usual_cap(self) -> int | None:
        return max(self.caps, key=lambda cap: (self.caps[cap], cap), default=None)

    def take(self, other: "Group") -> None:
        for name, value in structs.asdict(other).items():
            if isinstance(value, int):
                setattr(self, name, getattr(self, name) + value)
            else:
                _add(getattr(self, name), value)


class Summary(Struct):
    """What `summarize` found. It can be pickled, and `a + b` covers the logs of both."""

    groups: dict[Key, Group] = {}
    hours: dict[tuple[int, Verdict], int] = {}
    formats: dict[str, int] = {}
    files: int = 0
    ignored: int = 0
    """Records of something other than a generation."""
    unreadable: Counter[str] = field(default_factory=Counter)
    places: list[Place] = []
    """Of the first unreadable records."""
    unclear_times: int = 0
    unclear_places: list[Place] = []
    skipped: list[tuple[str, str]] = []
    """Files in folders that held nothing readable, and why."""
    redo: list[str] | None = None
    """The ids of answers that were never whole, if they are collected."""
    drops: list[Drop] = []
    """All of them, or a sample that does not depend on the order of reading."""
    timings: dict[str, Counter[tuple[str, float]]] = {}
    """For each upstream, the durations and longest gaps of whole first responses."""

    def add(self, answer: Answer, format_name: str) -> None:
        self.formats[format_name] = self.formats.get(format_name, 0) + 1
        group = self.groups.get((answer.model, answer.label))
        if group is None:
            group = self._group((answer.model, answer.label))
        verdict, day = answer.verdict, None
        if answer.time is not None:
            hour = int(answer.time) // 3600
            day, at = hour // 24, (hour, verdict)
            self.hours[at] = self.hours.get(at, 0) + 1
        on = day, verdict
        group.endings[on] = group.endings.get(on, 0) + 1
        group.input_tokens += answer.input_tokens
        group.output_tokens += answer.output_tokens
        if answer.cap:
            _count(group.caps, answer.cap)
        if answer.whitespace_stop:
            group.whitespace_stops[day] += 1
        if verdict.fate != "whole":
            self._add_fault(group, answer, day)
            return
        if answer.length:
            group.lengths[rounded(answer.length)] += 1
        if answer.characters:
            group.characters[rounded(answer.characters)] += 1
        if answer.duration:
            self._add_timing(answer)

    def _add_fault(self, group: Group, answer: Answer, day: int | None) -> None:
        verdict = answer.verdict
        if self.redo is not None and answer.id and verdict.never_whole:
            self.redo.append(answer.id)
        if not verdict.went_wrong:
            return
        finish, cause = verdict.first_finish, verdict.first_cause
        group.repair_tokens += answer.repair_tokens
        if verdict.never_whole:
            group.wasted_input_tokens += answer.input_tokens
            group.wasted_output_tokens += answer.output_tokens
        needed = answer.length if verdict.finish in WHOLE else None
        if needed:
            group.lengths[rounded(needed)] += 1
        if finish is Finish.LENGTH:
            _add_cut(group, answer, censored=not needed)
            return
        if finish is Finish.UNKNOWN:
            _count(group.names, (finish, str(answer.raw)))
        elif finish is Finish.ERROR and answer.status and answer.status >= 400:
            _count(group.names, (finish, str(answer.status)))
        for category in answer.categories:
            _count(group.names, (finish, category))
        broke_off = finish is Finish.INTERRUPTED and cause is not Cause.STALLED
        if broke_off or answer.status in _GATEWAY_TIMEOUTS:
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
            timings["duration", float(f"{seconds:.3g}")] += 1
        if seconds := _seconds(answer.gap):
            timings["gap", float(f"{seconds:.3g}")] += 1

    def pooled(self) -> Group:
        total = Group()
        for group in self.groups.values():
            total.take(group)
        return total

    def sampled_drops(self) -> list[Drop]:
        # The hash of numbers is the same in every process, unlike that of text.
        return sorted(self.drops, key=lambda drop: hash(drop[3:]))[:MOST_DROPS]

    def _key(self, key: Key) -> Key:
        return key if key in self.groups or len(self.groups) < MOST_GROUPS else (OTHER, None)

    def _group(self, key: Key) -> Group:
        key = self._key(key)
        return self.groups.get(key) or self.groups.setdefault(key, Group())

    def _upstream(self, name: str) -> str:
        if name not in self.timings:
            name = name if len(self.timings) < MOST_NAMES else OTHER
            self.timings.setdefault(name, Counter())
        return name

    def __iadd__(self, other: "Summary") -> Self:
        for key, theirs in other.groups.items():
            self._group(key).take(theirs)
        for upstream, timings in other.timings.items():
            _add(self.timings[self._upstream(upstream)], timings)
        _add(self.hours, other.hours)
        _add(self.formats, other.formats)
        _add(self.unreadable, other.unreadable)
        self.files += other.files
        self.ignored += other.ignored
        self.unclear_times += other.unclear_times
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


def _add_cut(group: Group, answer: Answer, *, censored: bool) -> None:
    cause = answer.verdict.first_cause
    length = answer.first_length or answer.cap
    total = (answer.first_input or 0) + (answer.first_length or 0)
    if cause is Cause.CONTEXT_WINDOW and answer.first_input:
        _count(group.window_totals, total)
    if cause is Cause.REASONING_BUDGET and answer.reasoning_tokens:
        group.reasoning[rounded(answer.reasoning_tokens)] += 1
    if not length or cause not in _BUDGETS:
        return
    _count(group.cut_at, length)
    if censored:
        group.cut_lengths[rounded(length)] += 1
    if cause is None and answer.first_input and (total % 256 == 0 or total in KNOWN_WINDOWS):
        _count(group.round_totals, (total, rounded(length)), most=10 * MOST_NAMES)


def _count(counts: Counter[Any], key: Any, most: int = MOST_NAMES) -> None:
    """When the table is full, its rarer half makes room: only common entries are reported."""
    if key not in counts and len(counts) >= 2 * most:
        for rare, _ in counts.most_common()[most:]:
            del counts[rare]
    counts[key] += 1


def _add(ours: dict[Any, int], theirs: dict[Any, int]) -> None:
    for key, count in theirs.items():
        ours[key] = ours.get(key, 0) + count


def _seconds(value: float | None) -> float:
    return value if value and SHORTEST_TIMEOUT <= value < math.inf else 0.0
