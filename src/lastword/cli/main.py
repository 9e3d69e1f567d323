"""The `lastword` program."""

import sys
from importlib import import_module
from io import TextIOWrapper
from typing import Annotated

import typer

from lastword import __version__

# Each is a module here with a function `command`.
COMMANDS = ("demo", "run", "diagnose", "serve", "audit", "redo", "probe", "mock")

# A traceback with locals would print prompts and keys.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

for name in COMMANDS:
    module = import_module(f"lastword.cli.{name}")
    app.command(name, context_settings=getattr(module, "SETTINGS", None))(module.command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"lastword {__version__}")
        raise typer.Exit


@app.callback()
def _lastword(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """An LLM answer is whole, or you are told exactly why it is not."""


def main() -> None:
    # Names from outside are printed, and a console may lack their characters.
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    app(prog_name="lastword")
