"""The sentences and rows that the terminal and the page both show."""

from collections import Counter
from typing import NamedTuple

from lastword.audit.figures import Figures, GroupReport
from lastword.audit.findings.finding import percent
from lastword.ending import WHOLE, Cause, Finish

_PLACES_SHOWN = 5
_UNRECORDED = (
    "came from a producer whose endings are not recorded: not counted. Have it log the finish"
    " reason, or use a guard's journal"
)
_ALTERED = "had text that a logger removed or clipped: judged by the provider's reason alone"
_UNEXPLAINED = "lacked text that may have been lost in the call or removed by a logger: not counted"

GROUP_COLUMNS = (
    "answers",
    "never whole",
    "repaired",
    "repair tokens",
    "tokens wasted",
    "cap",
    "cap for 99%",
)


class EndingRow(NamedTuple):
    """How many first responses, and how many final ones, ended in one way."""

    finish: Finish
    cause: Cause | None
    first: int
    final: int


def scope(report: Figures) -> str:
    days = list(report.days)
    period = f", {' to '.join(dict.fromkeys([days[0], days[-1]]))} (UTC)" if days else ""
    formats = f" ({', '.join(report.formats)})" if report.formats else ""
    files = _some(report.files, "file") + formats
    answers = report.total + report.unrecorded + report.unexplained
    return f"{_some(answers, 'answer')} in {files}{period}"


def was_repaired(report: Figures) -> bool:
    """Whether first and final endings differ anywhere."""
    return (report.finish, report.cause) != (report.first_finish, report.first_cause)


def endings(report: Figures) -> list[EndingRow]:
    """Whole endings by finish, and then the others by finish and cause."""
    first: Counter[tuple[Finish, Cause | None]] = Counter()
    final = first.copy()
    for group in report.summary.cells.values():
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
        f"{group.tokens.repair:,}" if group.tokens.repair else "",
        f"{group.tokens.wasted:,}" if group.tokens.wasted else "",
        f"{group.cap:,}" if group.cap else "",
        f"{'>= ' if advice.lower_bound else ''}{advice.tokens:,}" if advice else "",
    ]


def doubt(report: Figures) -> str:
    """Why the figures may be better than the truth; empty if they are not."""
    parts = []
    if report.unrecorded:
        parts.append(f"endings are not recorded for {_some(report.unrecorded, 'answer')}")
    if suspect := report.unjudged - report.unrecorded:
        parts.append(f"{_some(suspect, 'record')} could not be judged")
    return f"{' and '.join(parts)}, which could hide cuts" if parts else ""


def no_findings(report: Figures) -> str:
    if not report.total:
        return "No answer could be judged."
    if report.unjudged and not report.incomplete:
        return "No findings in what could be judged."
    if not report.incomplete:
        return "No findings."
    return "No findings: the answers that were not whole are too few to show a fault."


def notes(report: Figures) -> list[tuple[str, list[str]]]:
    """What the figures leave out: each a sentence, with some places."""

    def places(found: list[dict[str, object]], total: int) -> list[str]:
        shown = [
            f"{place['file']}{':' + str(place['line']) if 'line' in place else ''}: {place['why']}"
            for place in found[:_PLACES_SHOWN]
        ]
        return shown + [f"and {total - len(shown):,} more"] * (total > len(shown))

    skipped: list[dict[str, object]] = [dict(file) for file in report.skipped_files]
    unrecorded: list[dict[str, object]] = [
        {"file": producer, "why": f"{count:,}"} for producer, count in report.unrecorded_by.items()
    ]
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
        (report.unrecorded, "answer", _UNRECORDED, unrecorded),
        (report.altered, "answer", _ALTERED, []),
        (report.unexplained, "answer", _UNEXPLAINED, []),
        (report.repeated, "answer", "came again in a copy of a session: counted once", []),
        (report.left_out, "answer", "of other times or labels: left out", []),
        (report.undated, "answer", "had no time to hold against the period: left out", []),
        (report.ignored, "record", "held no generation (embeddings, other spans or requests)", []),
        (report.unreadable, "record", "could not be read", report.unreadable_places),
        (report.unclear_times, "answer", "could not be dated", report.unclear_time_places),
        (len(skipped), "file", "held no readable log", skipped),
    ]
    return [
        (
            f"{_some(count, thing)} {what}.",
            places(found, len(found) if found is unrecorded else count) if found else [],
        )
        for count, thing, what, found in candidates
        if count
    ]


def _some(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"
