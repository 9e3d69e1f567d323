"""`lastword run`."""

import sys
from contextlib import suppress
from typing import Annotated

import typer

from lastword.cli.output import fail, printable

# Whatever follows the command's name is the command's, with or without a `--` before it.
SETTINGS = {"allow_interspersed_args": False}


def command(
    words: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help="The program and its arguments.")
    ],
    observe: Annotated[
        bool, typer.Option("--observe", help="Record every ending and change nothing.")
    ] = False,
    journal: Annotated[
        str | None, typer.Option(metavar="FILE", help="Append a record of each call.")
    ] = None,
    config: Annotated[
        str | None, typer.Option(metavar="FILE", help="TOML: the policy and its rules.")
    ] = None,
    gateway: Annotated[
        bool, typer.Option("--gateway", help="Send Python's calls through the gateway too.")
    ] = False,
) -> None:
    """Run a program, unchanged, with its calls to models guarded."""
    from lastword.config import ConfigError
    from lastword.launch.child import exit_as
    from lastword.launch.run import Options, run

    try:
        status = run(words, Options(config, journal, observe, gateway), _say)
    except ConfigError as error:
        fail(error)
    exit_as(status)


def _say(line: str) -> None:
    with suppress(OSError):  # A closed terminal must not change the exit status.
        print(printable(line), file=sys.stderr, flush=True)
