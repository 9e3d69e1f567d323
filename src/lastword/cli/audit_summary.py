"""What `lastword audit` prints for people."""

from collections.abc import Iterator

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from lastword.audit import Report
from lastword.audit.findings.finding import percent
from lastword.audit.overview import (
    GROUP_COLUMNS,
    doubt,
    endings,
    group_cells,
    no_findings,
    notes,
    scope,
    was_repaired,
)
from lastword.cli.output import printable

_GROUPS_SHOWN = 15
_FINDINGS_SHOWN = 20
_WIDEST = 110


def print_summary(report: Report) -> None:
    # Names from logs are printed, so nothing may be read as markup.
    console = Console(markup=False, emoji=False, highlight=False)
    console.width = min(console.width, _WIDEST) if console.is_terminal else _WIDEST
    with console.capture() as capture:
        for section in (_headline, _endings, _findings, _groups, _notes):
            if parts := list(section(report)):
                console.print(*parts, "", sep="\n")
    print("\n".join(line.rstrip() for line in capture.get().rstrip().split("\n")))


def _headline(report: Report) -> Iterator[RenderableType]:
    tokens = report.tokens
    spent = tokens.input + tokens.output
    yield Text(scope(report), "bold")
    if report.incomplete:
        count = f"{report.incomplete:,} ({percent(report.incomplete, report.total)}) never whole"
        cost = f", at a cost of {tokens.wasted:,} tokens ({percent(tokens.wasted, spent)})"
        yield Text.assemble((count, "bold red"), cost if tokens.wasted else "")
    elif not report.unjudged:
        yield Text("None was left incomplete", "green")
    elif report.total:
        yield f"No fault in the {report.total:,} that could be judged"
    if report.unjudged:
        yield Text(f"Not everything is counted: {doubt(report)}; see the end", "bold yellow")
    elif report.unreadable:
        yield Text(f"{report.unreadable:,} unreadable and not counted; see the end", "yellow")
    if repaired := report.outcomes.get("repaired"):
        cost = f"; repairs took {tokens.repair:,} tokens ({percent(tokens.repair, spent)})"
        count = f"{repaired:,} ({percent(repaired, report.total)}) repaired"
        yield Text.assemble((count, "yellow"), cost if tokens.repair else "")


def _table(names: list[str], numbers: list[str]) -> Table:
    table = Table(box=None, header_style="dim", pad_edge=False)
    for name in names:
        table.add_column(name, overflow="fold")
    for name in numbers:
        # Headings take two lines, to leave room for names on a narrow terminal.
        table.add_column("\n".join(name.rsplit(" ", 1)), justify="right", no_wrap=True)
    return table


def _endings(report: Report) -> Iterator[RenderableType]:
    if not report.total:
        return
    both = was_repaired(report)
    columns = ["first response", "", "final ending", ""] if both else ["answers", ""]
    table = _table(["finish", "cause"], columns)
    for row in endings(report):
        counts = (row.first, row.final) if both else (row.final,)
        cells = [cell for n in counts for cell in (f"{n:,}", percent(n, report.total))]
        table.add_row(row.finish, row.cause or "", *cells)
    yield table


def _findings(report: Report) -> Iterator[RenderableType]:
    if not report.findings:
        yield no_findings(report)
        return
    grid = Table.grid(padding=(0, 1))
    grid.add_column(justify="right")
    grid.add_column(overflow="fold")
    for number, finding in enumerate(report.findings[:_FINDINGS_SHOWN], 1):
        if number > 1:
            grid.add_row()
        where = f"  {printable(finding.scope)}".rstrip()
        grid.add_row(f"{number}.", Text.assemble((finding.title, "bold"), (where, "cyan")))
        grid.add_row("", printable(finding.evidence))
        grid.add_row("", Text.assemble(("Fix: ", "green"), printable(finding.fix)))
    yield grid
    if (more := len(report.findings) - _FINDINGS_SHOWN) > 0:
        yield f"--json and --html have {more:,} more."


def _groups(report: Report) -> Iterator[RenderableType]:
    if not (groups := report.groups[:_GROUPS_SHOWN]):
        return
    rows = [group_cells(group) for group in groups]
    used = [at for at in range(len(GROUP_COLUMNS)) if any(row[at] for row in rows)]
    heading = "model / label" if any(group.label for group in groups) else "model"
    table = _table([heading], [GROUP_COLUMNS[at] for at in used])
    for group, row in zip(groups, rows, strict=True):
        table.add_row(printable(group.name), *(row[at] for at in used))
    yield table
    if more := len(report.groups) - len(groups):
        yield f"--json and --html have {more:,} more."


def _notes(report: Report) -> Iterator[RenderableType]:
    for sentence, places in notes(report):
        yield sentence
        yield from (f"  {printable(place)}" for place in places)
