"""The counts that are kept for each model, label and upstream."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from msgspec import Struct, field, structs

from lastword.audit.answer import Answer, Verdict
from lastword.diagnosis.causes import KNOWN_WINDOWS
from lastword.ending import WHOLE, Cause, Finish

MOST_NAMES = 100
"""Of upstreams and producers, and in each group, of reasons, categories and exact caps."""

_BUDGETS = (None, Cause.OUTPUT_BUDGET, Cause.REASONING_BUDGET)

Key = tuple[str | None, str | None]
"""A model and a label."""
Cell = tuple[str | None, str | None, str]
"""A model, a label and an upstream."""


def name_of_group(model: str | None, label: str | None) -> str:
    return " / ".join(filter(None, (model, label)))


@lru_cache(maxsize=8192)
def rounded(size: int) -> int:
    """Rounds up by at most 3%, so that a histogram has a few hundred entries."""
    shift = size.bit_length() - 6
    return size if shift <= 0 else -(-size >> shift) << shift


class Group(Struct):
    """The counts of some answers. Days are counted from the epoch, in UTC."""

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

    def add(self, answer: Answer, day: int | None) -> None:
        verdict = answer.verdict
        on = day, verdict
        self.endings[on] = self.endings.get(on, 0) + 1
        self.input_tokens += answer.input_tokens
        self.output_tokens += answer.output_tokens
        if answer.cap:
            _count(self.caps, answer.cap)
        if answer.whitespace_stop:
            self.whitespace_stops[day] += 1
        if verdict.fate == "whole":
            if answer.length:
                self.lengths[rounded(answer.length)] += 1
            if answer.characters:
                self.characters[rounded(answer.characters)] += 1
        elif verdict.went_wrong:
            self._add_fault(answer)

    def _add_fault(self, answer: Answer) -> None:
        verdict, finish = answer.verdict, answer.verdict.first_finish
        self.repair_tokens += answer.repair_tokens
        if verdict.never_whole:
            self.wasted_input_tokens += answer.input_tokens
            self.wasted_output_tokens += answer.output_tokens
        needed = answer.length if verdict.finish in WHOLE else None
        if needed:
            self.lengths[rounded(needed)] += 1
        if finish is Finish.LENGTH:
            _add_cut(self, answer, censored=not needed)
            return
        if finish is Finish.UNKNOWN:
            _count(self.names, (finish, str(answer.raw)))
        elif finish is Finish.ERROR and answer.status and answer.status >= 400:
            _count(self.names, (finish, str(answer.status)))
        for category in answer.categories:
            _count(self.names, (finish, category))

    def take(self, other: "Group") -> None:
        for name, value in structs.asdict(other).items():
            if isinstance(value, int):
                setattr(self, name, getattr(self, name) + value)
            else:
                add_counts(getattr(self, name), value)


def pooled(groups: Iterable[Group]) -> Group:
    total = Group()
    for group in groups:
        total.take(group)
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


def add_counts(ours: dict[Any, int], theirs: dict[Any, int]) -> None:
    for key, count in theirs.items():
        ours[key] = ours.get(key, 0) + count
