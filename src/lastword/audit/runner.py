"""Reads logs, here or on an executor, and adds up their summaries."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import groupby
from typing import TYPE_CHECKING

from lastword.audit.report import Report
from lastword.audit.scan import Options, Scanned, scan
from lastword.audit.sources import AuditError, Part, files_in, split
from lastword.audit.summary import Place, Summary
from lastword.limits import MIB
from lastword.policy import checked_reasons

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

StrPath = str | os.PathLike[str]
Paths = StrPath | Iterable[StrPath]
Progress = Callable[[int, int | None], None]
"""Takes the bytes read, and the bytes in all if that is known."""

PART_SIZE = 32 * MIB
_MOST_IN_FLIGHT = 256


def run(
    *paths: Paths,
    executor: "Executor | None" = None,
    reasons: Mapping[str, str] | None = None,
    redo: bool = False,
    progress: Progress | None = None,
) -> Report:
    """Audits files, folders and `-` for standard input. Raises `AuditError`.

    `executor` reads files, and parts of large ones, in parallel; its workers must see the same
    paths. `reasons` is as in `Policy`. `redo` collects the ids of answers that were never whole.
    """
    return Report.of(
        summarize(*paths, executor=executor, reasons=reasons, redo=redo, progress=progress)
    )


def summarize(
    *paths: Paths,
    executor: "Executor | None" = None,
    reasons: Mapping[str, str] | None = None,
    redo: bool = False,
    progress: Progress | None = None,
) -> Summary:
    """Like `run`, but stops at the counts, to which those of other logs can be added."""
    options = Options(checked_reasons(reasons or {}), redo)
    named = [
        os.fspath(path)
        for given in paths
        for path in ([given] if isinstance(given, str | os.PathLike) else given)
    ]
    files = files_in(named)
    advance = _meter(files, progress)
    results: Iterator[tuple[Part, Scanned]]
    if executor is None:
        results = ((file, scan(file, options, advance)) for file in files)
    else:
        results = _on(executor, files, options, advance)
    total = Summary()
    for _, of_file in groupby(results, key=lambda result: result[0].path):
        total += _of_file(of_file)
    if not total.groups:
        raise AuditError(_nothing_in(named, total))
    return total


def _on(
    executor: "Executor", files: list[Part], options: Options, advance: Callable[[int], None]
) -> Iterator[tuple[Part, Scanned]]:
    """Results in the order of the parts, so that they do not depend on the executor."""
    parts = deque(part for file in files for part in split(file, PART_SIZE))
    flying: deque[tuple[Part, Future[Scanned] | None]] = deque()
    try:
        while parts or flying:
            while parts and len(flying) < _MOST_IN_FLIGHT:
                part = parts.popleft()
                is_pipe = part.size is None  # Only this process can read it.
                flying.append((part, None if is_pipe else executor.submit(scan, part, options)))
            part, future = flying.popleft()
            yield part, future.result() if future else scan(part, options, advance)
            if part.size:
                advance(min(part.end or part.size, part.size) - part.start)
    finally:
        for _, future in flying:
            if future:
                future.cancel()


def _of_file(results: Iterable[tuple[Part, Scanned]]) -> Summary:
    summary, lines = Summary(files=1), 0
    for part, scanned in results:
        if scanned.obstacle:
            return _skipped(part, scanned.obstacle)
        of_part = scanned.summary
        of_part.places = _shifted(of_part.places, lines)
        of_part.unclear_places = _shifted(of_part.unclear_places, lines)
        summary += of_part
        lines += scanned.lines
    if summary.groups:
        return summary
    if summary.places:
        why = summary.unreadable.most_common(1)[0][0]
        line = next((place.line for place in summary.places if place.why == why), 1)
        return _skipped(part, f"no line is a readable record (line {line}: {why})")
    if summary.ignored:
        return _skipped(part, f"none of its {summary.ignored:,} records is an LLM's answer")
    return _skipped(part, "it is empty")


def _skipped(file: Part, why: str) -> Summary:
    if file.named:
        raise AuditError(f"cannot audit {file.name}: {why}")
    return Summary(skipped=[(file.name, why)])


def _shifted(places: list[Place], lines: int) -> list[Place]:
    return [place._replace(line=place.line + lines) for place in places]


def _nothing_in(paths: list[str], summary: Summary) -> str:
    if not paths:
        return "no path was given"
    where = ", ".join(paths)
    if not summary.skipped:
        return f"there are no files in {where}"
    name, why = summary.skipped[0]
    return f"no file in {where} is a readable log; the first is {name}: {why}"


def _meter(files: list[Part], progress: Progress | None) -> Callable[[int], None]:
    sizes = [file.size for file in files]
    total = None if None in sizes else sum(filter(None, sizes))
    done = 0

    def advance(size: int) -> None:
        nonlocal done
        done += size
        if progress:
            progress(done, total)

    return advance
