"""`lastword probe`."""

import json
import shutil
import sys
import textwrap
from contextlib import nullcontext
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer

from lastword.cli.output import fail, print_json, printable

if TYPE_CHECKING:
    from lastword.probe import Check, Probe, Report

_MAX_WAIT, _PATIENCE = 15, 10  # seconds
_SIDES = {None: "", "route": "The route, not the provider: ", "provider": "The provider itself: "}


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


def command(
    url: Annotated[str, typer.Argument(help="A base URL as the SDK takes it, or a full endpoint.")],
    model: Annotated[str, _option("NAME", "The model to ask.")],
    dialect: Annotated[
        str | None, _option("NAME", "The API of a base URL; openai-chat if left out.")
    ] = None,
    direct: Annotated[
        str | None, _option("URL", "The provider behind the route, to see which is at fault.")
    ] = None,
    timeouts: Annotated[
        bool, typer.Option("--timeouts", help="Also look for idle and total time limits.")
    ] = False,
    max_wait: Annotated[
        float | None,
        _option("SECONDS", f"Look for limits up to this, not {_MAX_WAIT}; implies --timeouts."),
    ] = None,
    patience: Annotated[
        float, _option("SECONDS", "How long to wait for the first answer.")
    ] = _PATIENCE,
    extra: Annotated[
        str, _option("JSON", "Fields for every request, such as one that turns reasoning off.")
    ] = "{}",
    key_env: Annotated[
        str | None, _option("VARIABLE", "Where the key is, if not in the SDK's usual variable.")
    ] = None,
    direct_key_env: Annotated[
        str | None, _option("VARIABLE", "The same for --direct, which does not use --key-env.")
    ] = None,
    direct_model: Annotated[
        str | None, _option("NAME", "The provider's name for the model, if the route renames it.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Test what a route does to answers. Exits 0 if clean, 1 for faults, 2 if not tested."""
    from rich.console import Console

    from lastword.probe import Probe, Target, Unreachable

    try:
        target = Target(url, model, dialect, key_env)
        behind = None
        if direct is not None:
            name = target.api.dialect.name
            behind = Target(direct, direct_model or model, None, direct_key_env, usual=name)
        if timeouts and max_wait is None:
            max_wait = _MAX_WAIT
        probe = Probe(target, patience, behind, max_wait, _fields(extra))
    except ValueError as error:
        fail(error)
    print(_announcement(probe), file=sys.stderr if as_json else sys.stdout, flush=True)
    try:
        with Console(stderr=True).status("Probing") if sys.stderr.isatty() else nullcontext():
            report = probe.run()
    except Unreachable as error:
        fail(error)
    if as_json:
        print_json({"clean": report.clean, "most": probe.most_cost, **_as_json(report)})
    else:
        _print(report)
    raise typer.Exit(0 if report.clean else 1 if report.faults else 2)


def _fields(extra: str) -> dict[str, Any]:
    try:
        return msgspec.json.decode(extra, type=dict[str, Any])
    except (ValueError, RecursionError):
        raise ValueError("--extra must be a JSON object") from None


def _announcement(probe: "Probe") -> str:
    most = probe.most_cost
    said = (
        f"This can cost at most {most.tokens:,} tokens: "
        f"{most.output_tokens:,} of output and about {most.input_tokens:,} of input."
    )
    if probe.max_wait:
        said += f" Each trial of a time limit lasts up to {probe.max_wait:g} s."
    return said


def _as_json(report: "Report") -> dict[str, Any]:
    return msgspec.structs.asdict(report) | {"direct": report.direct and _as_json(report.direct)}


def _print(report: "Report") -> None:
    spent = report.spent
    for side in filter(None, (report.direct, report)):
        role = "Route" if side is report else "Provider"
        print("\n" + printable(f"{role}: {side.url} ({side.dialect}, {side.model})"))
        for check in side.checks:
            _print_check(check)
    if report.direct:
        spent += report.direct.spent
    faults = len(report.faults)
    undecided = sum(check.status == "undecided" and check.ran for check in report.checks)
    found = f"{faults} fault{'s' * (faults > 1)}" if faults else "No faults"
    found = found if faults or report.clean else "Not known to be clean"
    for count, state in ((len(report.not_run), "did not run"), (undecided, "undecided")):
        found += f"; {count} of {len(report.checks)} checks {state}" if count else ""
    print(f"\n{found}. Spent up to {spent.tokens:,} tokens in {spent.requests} requests.")
    if report.policy:
        fields = ", ".join(f"{name}={json.dumps(value)}" for name, value in report.policy.items())
        print(f"Guard this route with:\n\n    lastword.Policy({printable(fields)})")
    elif faults:
        print("No Policy helps further: a guard's defaults do what can be done on your side.")
    elif report.clean:
        print("No Policy is needed.")


def _print_check(check: "Check") -> None:
    status = check.status.upper() if check.status == "fault" else check.status
    status = status if check.ran else "NOT RUN"
    head = f"  {status:11}{check.name:19}"
    message = printable(_SIDES[check.side] + check.message)
    if sys.stdout.isatty():
        width = max(40, shutil.get_terminal_size().columns - len(head))
        message = ("\n" + " " * len(head)).join(textwrap.wrap(message, width))
    print(head + message)
