"""Options that several commands share."""

from typing import Annotated

import typer

Reasons = Annotated[
    list[str] | None,
    typer.Option(metavar="RAW=FINISH", help="A server's own reason, as in eos_reached=stop."),
]


def reasons_in(pairs: list[str] | None) -> dict[str, str]:
    """From each `--reason RAW=FINISH`."""
    return dict(pair.rpartition("=")[::2] for pair in pairs or ())
