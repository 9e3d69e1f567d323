"""`lastword mock`."""

import signal
import time
from contextlib import suppress
from typing import Annotated, Any, cast

import typer

from lastword.cli.output import fail

_KEPT = 256  # Requests and stored responses, so that a long run does not grow.


def command(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8799,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    delay: Annotated[float, typer.Option(min=0, help="Seconds for each token.")] = 0.01,
    prefill: Annotated[str, typer.Option(help="honour, echo, ignore or reject.")] = "honour",
    output_limit: Annotated[
        int | None, typer.Option(min=1, help="The largest cap that the model takes.")
    ] = None,
    context_window: Annotated[
        int | None, typer.Option(min=1, help="Tokens of prompt and answer together.")
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Reject the histories that real APIs reject.")
    ] = False,
) -> None:
    """Serve a fake provider for every API. A header or the model's name chooses the fault."""
    import textwrap

    from lastword.testing import FAULT_HEADER, FAULTS, FakeProvider

    try:
        fake = FakeProvider(
            delay=delay,
            prefill=cast(Any, prefill),
            output_limit=output_limit,
            context_window=context_window,
            strict=strict,
            keep=_KEPT,
        )
        url = fake.serve(port, host)
    except ValueError as error:
        fail(error)
    except OSError as error:
        fail(f"cannot listen on {host}:{port}: {str(error.strerror).partition(' (while')[0]}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with fake, suppress(KeyboardInterrupt):
        print(f"Serving a fake provider at {url}")
        print(f"For a fault, give its name as the model, or in the header {FAULT_HEADER}:")
        print(textwrap.indent(textwrap.fill(", ".join(FAULTS), 76), "  "))
        print("Add a token or a count, as in reset-at-20, cut-times-2, close-always.", flush=True)
        while True:
            time.sleep(3600)
