"""`lastword diagnose`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import lastword
from lastword.cli.options import Reasons, reasons_in
from lastword.cli.output import fail, print_json, printable
from lastword.limits import LIMITS


def command(
    file: Annotated[str, typer.Argument(help="A saved response or stream; - for standard input.")],
    request: Annotated[
        str | None, typer.Option(metavar="FILE", help="The request, which sharpens the cause.")
    ] = None,
    dialect: Annotated[str | None, typer.Option(help="Found from the shape if left out.")] = None,
    status: Annotated[int | None, typer.Option(help="The HTTP status, if not 200.")] = None,
    reason: Reasons = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with the text.")] = False,
) -> None:
    """Say how one response ended, and why. Exits 0 if it is whole, and 1 if not."""
    reasons = reasons_in(reason)
    try:
        sent = None if request is None else _read(request)
        ending = lastword.diagnose(
            _read(file), sent, dialect=dialect, status=status, reasons=reasons
        )
    except OSError as error:
        fail(f"cannot read {error.filename}: {error.strerror}")
    except lastword.UnrecognizedResponse as error:
        fail(f"{'standard input' if file == '-' else file}: {error}")
    except ValueError as error:
        fail(error)
    if as_json:
        print_json(_as_json(ending))
    else:
        _print(ending)
    raise typer.Exit(0 if ending.complete else 1)


def _read(name: str) -> bytes:
    if name == "-":
        return sys.stdin.buffer.read(LIMITS.response + 1)
    with Path(name).open("rb") as file:
        return file.read(LIMITS.response + 1)


def _as_json(ending: lastword.Ending) -> dict[str, Any]:
    left_out = ("choices", "attempts", "record")
    fields = {
        name: getattr(ending, name) for name in ending.__struct_fields__ if name not in left_out
    }
    return {"complete": ending.complete, **fields, "choices": list(map(_as_json, ending.choices))}


def _print(ending: lastword.Ending) -> None:
    usage = ending.usage
    counts = {
        "in": usage.input_tokens,
        "out": usage.output_tokens,
        "reasoning": usage.reasoning_tokens,
    }
    rows = {
        "dialect": ending.dialect,
        "reason": ending.raw,
        "text": f"{len(ending.text):,} characters",
        "calls": ", ".join(call.name for call in ending.tool_calls),
        "tokens": ", ".join(f"{count:,} {name}" for name, count in counts.items() if count),
        "choices": ", ".join(choice.summary for choice in ending.choices),
        "advice": ending.advice,
    }
    print(f"{'whole' if ending.complete else 'NOT WHOLE'}: {ending.summary}")
    for name, value in rows.items():
        if value not in (None, ""):
            print(f"  {name:8}{printable(value)}")
