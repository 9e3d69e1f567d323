"""The sentences and rows that the terminal and the page both show."""

from collections import Counter
from typing import NamedTuple

from lastword.audit.findings.finding import percent
from lastword.audit.report import GroupReport, Report
from lastword.ending import WHOLE, Cause, Finish

_PLACES_SHOWN = 5

GROUP_COLUMNS = ("answers", "never whole", "repaired", "tokens wasted", "cap", "cap for 99%")


class EndingRow(NamedTuple):
    finish: Finish
    cause: Cause | None
    first: int
    final: int


def scope(report: Report) -> str:
    days = list(report.days)
    period = f", {' to '.join(dict.fromkeys([days[0], days[-1]]))} (UTC)" if days else ""
    files = f"{_some(report.files, 'file')} ({', '.join(report.formats)})"
    return f"{_some(report.total, 'answer')} in {files}{period}"


def was_repaired(report: Report) -> bool:
    """Whether first and final endings differ anywhere."""
    return (report.finish, report.cause) != (report.first_finish, report.first_cause)


def endings(report: Report) -> list[EndingRow]:
    """Whole endings by finish, and then the others by finish and cause."""
    first: Counter[tuple[Finish, Cause | None]] = Counter()
    final = first.copy()
    for group in report.summary.groups.values():
        for (_, v), count in group.endings.items():
            first[v.first_finish, None if v.first_finish in WHOLE else v.first_cause] += count
            final[v.finish, None if v.finish in WHOLE else v.cause] += count
    rows = [EndingRow(*ending, first[ending], final[ending]) for ending in first | final]
    return sorted(rows, key=lambda row: (row.finish not in WHOLE, -row.first, str(row)))


def group_cells(group: GroupReport) -> list[str]:
    """In the order of GROUP_COLUMNS; empty where there is nothing to say."""
    repaired, advice = group.outcomes.get("repaired"), group.suggested_cap
    return [
        f"{group.total:,}",
        percent(group.incomplete, group.total),
        percent(repaired, group.total) if repaired else "",
        f"{group.tokens.wasted:,}" if group.tokens.wasted else "",
        f"{group.cap:,}" if group.cap else "",
        f"{'>= ' if advice.lower_bound else ''}{advice.tokens:,}" if advice else "",
    ]


def no_findings(report: Report) -> str:
    if not report.incomplete:
        return "No findings."
    return "No findings: the answers that were not whole are too few to show a fault."


def notes(report: Report) -> list[tuple[str, list[str]]]:
    """What the figures leave out: each a sentence, with some places."""

    def places(found: list[dict[str, object]], total: int) -> list[str]:
        shown = [
            f"{place['file']}{':' + str(place['line']) if 'line' in place else ''}: {place['why']}"
            for place in found[:_PLACES_SHOWN]
        ]
        return shown + [f"and {total - len(shown):,} more"] * (total > len(shown))

    skipped: list[dict[str, object]] = [dict(file) for file in report.skipped_files]
    outcomes = report.outcomes
    candidates = [
        (
            outcomes.get("accepted"),
            "answer",
            "ended as the caller wanted: not counted as faults",
            [],
        ),
        (outcomes.get("left"), "caller", "hung up before the end: not counted as faults", []),
        (
            outcomes.get("http_error"),
            "call",
            "got an HTTP error, which a client may have retried",
            [],
        ),
        (report.ignored, "record", "held no generation (embeddings, other spans or requests)", []),
        (report.unreadable, "record", "could not be read", report.unreadable_places),
        (report.unclear_times, "answer", "could not be dated", report.unclear_time_places),
        (len(skipped), "file", "held no readable log", skipped),
    ]
    return [
        (f"{_some(count, thing)} {what}.", places(found, count) if found else [])
        for count, thing, what, found in candidates
        if count
    ]


def _some(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"
