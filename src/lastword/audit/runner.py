"""Reads logs, here or on an executor, and adds up their summaries."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterable, Mapping
from contextlib import ExitStack, closing
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, TypedDict, Unpack

from lastword.audit.formats.columns import checked_fields
from lastword.audit.records import Options
from lastword.audit.report import Report
from lastword.audit.scan import Scanned, is_divisible, scan
from lastword.audit.selection import Moment, selection_of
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

PART_SIZE = 8 * MIB
_MOST_IN_FLIGHT = 256


class Settings(TypedDict, total=False):
    """The keyword arguments of `run` and `summarize`."""

    jobs: int | None
    executor: "Executor | None"
    reasons: Mapping[str, str] | None
    fields: Mapping[str, str] | None
    since: Moment | None
    until: Moment | None
    labels: str | Collection[str] | None
    redo: bool
    progress: Progress | None


def run(*paths: Paths, **settings: Unpack[Settings]) -> Report:
    """Audits files, folders and `-` for standard input. The settings are those of `summarize`."""
    summary = summarize(*paths, **settings)
    if not summary.has_answers:
        undated = f"; {summary.undated:,} of them have no time" if summary.undated else ""
        count = summary.left_out + summary.undated
        raise AuditError(f"none of the {count:,} answers has the time and label asked for{undated}")
    return Report.of(summary)


def summarize(
    *paths: Paths,
    jobs: int | None = None,
    executor: "Executor | None" = None,
    reasons: Mapping[str, str] | None = None,
    fields: Mapping[str, str] | None = None,
    since: Moment | None = None,
    until: Moment | None = None,
    labels: str | Collection[str] | None = None,
    redo: bool = False,
    progress: Progress | None = None,
) -> Summary:
    """The counts of these logs, to which those of others can be added. Raises `AuditError`.

    `jobs` is how many processes read; an `executor` takes their place, and its workers must see
    the same paths. `reasons` is as in `Policy`. `fields` names the columns of a log in no known
    format. `redo` collects the ids of answers that were never whole.
    """
    selection = selection_of(since, until, labels)
    options = Options(checked_reasons(reasons or {}), redo, checked_fields(fields or {}), selection)
    named = [
        os.fspath(path)
        for given in paths
        for path in ([given] if isinstance(given, str | os.PathLike) else given)
    ]
    files = files_in(named)
    advance = _meter(files, progress)
    divisible = partial(is_divisible, options=options)
    parts = [part for file in files for part in split(file, PART_SIZE, divisible)]
    total = Summary()
    with ExitStack() as stack:
        if executor is None and (pool := _pool_for(parts, jobs)):
            executor = stack.enter_context(pool)
        if executor is None:
            results = _here(files, options, advance)
        else:
            results = stack.enter_context(closing(_on(executor, parts, options, advance)))
        for _, of_file in groupby(results, key=lambda result: result[0].path):
            total += _of_file(of_file)
    if not total.saw_answers:
        raise AuditError(_nothing_in(named, total))
    for name, column in options.fields.items():
        if name not in total.fields:
            raise AuditError(f"no record has the column {column}, which --field gives as {name}")
    return total


def cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _pool_for(parts: list[Part], jobs: int | None) -> "Executor | None":
    """None if the work is too little to share, or if processes cannot be started safely."""
    size = sum(min(part.end or part.size, part.size) - part.start for part in parts if part.size)
    workers = min(jobs or cores(), len(parts), 1 + size // PART_SIZE)
    if workers < 2:
        return None
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    # A spawned worker runs the caller's main module again, so it is used only when asked for.
    can_fork = sys.platform == "linux" and threading.active_count() == 1
    if multiprocessing.current_process().daemon or not (can_fork or jobs):
        return None
    try:
        context = multiprocessing.get_context("fork" if can_fork else "spawn")
        return ProcessPoolExecutor(workers, context)
    except (OSError, NotImplementedError):  # Some sandboxes have no semaphores.
        return None


def _here(
    files: list[Part], options: Options, advance: Callable[[int], None]
) -> Generator[tuple[Part, Scanned], None, None]:
    counted: set[int] = set()
    for file in files:
        yield file, (scanned := scan(file, options, advance, counted))
        counted |= scanned.keys


def _on(
    executor: "Executor", to_read: list[Part], options: Options, advance: Callable[[int], None]
) -> Generator[tuple[Part, Scanned], None, None]:
    """Results in the order of the parts, so that they do not depend on the executor."""
    parts = deque(to_read)
    flying: deque[tuple[Part, Future[Scanned] | None]] = deque()
    counted: set[int] = set()
    try:
        while parts or flying:
            while parts and len(flying) < _MOST_IN_FLIGHT:
                part = parts.popleft()
                is_pipe = part.size is None  # Only this process can read it.
                flying.append((part, None if is_pipe else executor.submit(scan, part, options)))
            part, future = flying.popleft()
            scanned = future.result() if future else scan(part, options, advance, counted)
            if not counted.isdisjoint(scanned.keys):  # Its worker could not know of the copies.
                scanned = scan(part, options, None, counted)
            counted |= scanned.keys
            yield part, scanned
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
            return _skipped(part, scanned.obstacle, suspect=1)
        of_part = scanned.summary
        of_part.places = _shifted(of_part.places, lines)
        of_part.unclear_places = _shifted(of_part.unclear_places, lines)
        summary += of_part
        lines += scanned.lines
    if summary.saw_answers:
        return summary
    if summary.places:
        why = summary.unreadable.most_common(1)[0][0]
        place = next((p for p in summary.places if p.why.startswith(why)), summary.places[0])
        why = f"no line is a readable record (line {place.line}: {place.why})"
        return _skipped(part, why, summary.suspect)
    if summary.ignored:
        return _skipped(part, f"none of its {summary.ignored:,} records is an LLM's answer")
    return _skipped(part, "it is empty, or has no answer")


def _skipped(file: Part, why: str, suspect: int = 0) -> Summary:
    """`suspect` counts what in the file could hide a cut."""
    if file.named:
        raise AuditError(f"cannot audit {file.name}: {why}")
    return Summary(skipped=[(file.name, why)], suspect=suspect)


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
