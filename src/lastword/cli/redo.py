"""`lastword redo`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from lastword.cli.options import Reasons, reasons_in
from lastword.cli.output import fail, print_json, printable

if TYPE_CHECKING:
    from lastword.redo import Report

_SHOWN_LINES = 5


def _file(name: str, help: str) -> Any:
    return typer.Option(name, metavar="FILE", help=help)


def command(
    batch: Annotated[Path, typer.Argument(metavar="INPUT", help="The first round's input.")],
    results: Annotated[
        list[Path], typer.Argument(help="Every round's results and errors, the oldest first.")
    ],
    next_round: Annotated[Path | None, _file("--next", "Write the next round's input.")] = None,
    merged: Annotated[Path | None, _file("--merged", "Write each id's whole result.")] = None,
    on_length: Annotated[
        str, typer.Option(metavar="WAY", help="auto, raise_budget, continue, shorten or fail.")
    ] = "auto",
    max_requests: Annotated[
        int | None, typer.Option(min=1, help="The most requests for one answer.")
    ] = None,
    max_repair_tokens: Annotated[
        int | None, typer.Option(min=0, help="The most output that one answer's repairs may take.")
    ] = None,
    reason: Reasons = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Plan a batch job's next round, and merge its results. Exits 0 if every answer is whole."""
    from lastword import redo

    bounds = {
        "on_length": on_length,
        "max_requests": max_requests,
        "max_repair_tokens": max_repair_tokens,
    }
    try:
        report = redo.run(batch, results, next_round, merged, reasons_in(reason), cast(Any, bounds))
    except (redo.BadBatch, ValueError) as error:
        fail(error)
    except OSError as error:
        fail(f"{error.filename or 'a file'}: {error.strerror}")
    if as_json:
        print_json(_as_json(report))
    else:
        _print(report, next_round, merged)
    raise typer.Exit(0 if report.complete else 1)


def _with_flags(advice: str) -> str:
    fields = r"Policy\.(on_length|max_requests|max_repair_tokens)"
    advice = re.sub(fields, lambda found: "--" + found[1].replace("_", "-"), advice)
    return advice.replace("Policy.reasons", "--reason")


def _as_json(report: "Report") -> dict[str, Any]:
    return {
        "complete": report.complete,
        "requests": report.requests,
        "whole": report.whole,
        "repaired": report.repaired,
        "next": report.pending.total(),
        "next_because": dict(report.pending),
        "unrepaired": [
            {
                "finish": why.finish,
                "cause": why.cause,
                "advice": _with_flags(why.advice),
                "ids": ids,
            }
            for why, ids in report.unrepaired.items()
        ],
        "unreadable": {str(path): lines for path, lines in report.unreadable.items()},
        "unmatched": report.unmatched,
    }


def _print(report: "Report", next_round: Path | None, merged: Path | None) -> None:
    from lastword.ending import summary_of

    for path, lines in report.unreadable.items():
        shown = ", ".join(map(str, lines[:_SHOWN_LINES]))
        more = f" and {len(lines) - _SHOWN_LINES:,} more" if len(lines) > _SHOWN_LINES else ""
        print(printable(f"{path}: no result could be read on line {shown}{more}."))
    if report.unmatched:
        print(
            f"Results that match no request: {report.unmatched:,}. "
            "Is the input whole, and are the options those of the earlier rounds?"
        )
    for why, ids in report.unrepaired.items():
        print(printable(f"Cannot be repaired. {_with_flags(why.advice)}"))
        for name in ids:
            print(printable(f"  {name}  {summary_of(why.finish, why.cause)}"))
    repaired = f", {report.repaired:,} of them repaired" if report.repaired else ""
    where = f" Written to {merged}." if merged else ""
    print(printable(f"Whole: {report.whole:,} of {report.requests:,}{repaired}.{where}"))
    if report.pending:
        kinds = ", ".join(f"{count:,} {why}" for why, count in report.pending.most_common())
        how = f"Upload {next_round}, and add its results." if next_round else "Add --next FILE."
        print(printable(f"Next round: {report.pending.total():,} ({kinds}). {how}"))
    if report.unrepaired:
        print(f"Cannot be repaired: {sum(map(len, report.unrepaired.values())):,}, listed above.")
