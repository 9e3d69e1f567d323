"""The figures of an audit, which the report, the terminal and the page all show."""

from typing import Any

from msgspec import Struct

from lastword.audit.caps import CapAdvice
from lastword.audit.findings import Finding
from lastword.audit.groups import name_of_group
from lastword.audit.summary import Summary


class Tokens(Struct, frozen=True):
    """As the logs report them. Dropped streams often report none."""

    input: int
    output: int
    wasted: int
    """Input and output of the answers that were never whole."""
    repair: int
    """Input and output of the requests after a call's first."""


class Day(Struct, frozen=True):
    """The answers of one date, in UTC."""

    total: int
    incomplete: int
    first_finish: dict[str, int]


class Counts(Struct, frozen=True, kw_only=True):
    """How some answers ended, and what they cost."""

    total: int
    incomplete: int
    """Answers that were never whole, apart from those that the caller accepted or left."""
    outcomes: dict[str, int]
    finish: dict[str, int]
    """As the answers reached their callers."""
    cause: dict[str, int]
    first_finish: dict[str, int]
    """Before any repair."""
    first_cause: dict[str, int]
    tokens: Tokens
    days: dict[str, Day]

    @property
    def incomplete_share(self) -> float:
        return self.incomplete / (self.total or 1)


class GroupReport(Counts, frozen=True, kw_only=True):
    """The counts of one model under one label."""

    model: str | None
    label: str | None
    cap: int | None
    """The commonest, where the log has the requests."""
    suggested_cap: CapAdvice | None

    @property
    def name(self) -> str:
        return name_of_group(self.model, self.label) or "(no model)"


class Figures(Counts, frozen=True, kw_only=True):
    """The counts of all the logs, with their findings and what could not be counted."""

    unreadable: int
    unrecorded: int
    """Answers whose producer does not record endings. They are not in `total`."""
    unjudged: int
    """Those, and the unreadable records and files, that could hide a cut."""
    findings: list[Finding]
    groups: list[GroupReport]
    """Those with the most faults first."""
    files: int
    formats: dict[str, int]
    ignored: int
    """Records of something other than a generation, such as an embedding."""
    unrecorded_by: dict[str, int]
    altered: int
    """Answers that count as whole on their reason alone, since a logger changed their text."""
    unexplained: int
    """Answers of which the log cannot tell whether a logger broke them. They are not in `total`."""
    repeated: int
    """Answers in a copy of a session. Each is in `total` once."""
    left_out: int
    """Answers of another period or label."""
    undated: int
    """Answers that were left out because a period was asked for and they have no time."""
    unreadable_places: list[dict[str, Any]]
    unclear_times: int
    """Answers that are counted, but on no day."""
    unclear_time_places: list[dict[str, Any]]
    skipped_files: list[dict[str, str]]
    summary: Summary
