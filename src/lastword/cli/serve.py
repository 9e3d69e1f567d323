"""`lastword serve`."""

from typing import Annotated

import typer

from lastword.cli.output import fail, needs_extra


def command(
    upstream: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Where calls go; each request's path is added to it."),
    ] = None,
    port: Annotated[
        int | None, typer.Option(metavar="N", help="8787 if left out; 0 takes a free one.")
    ] = None,
    admin_port: Annotated[
        int | None, typer.Option(metavar="N", help="Serve /healthz, /readyz and /metrics here.")
    ] = None,
    journal: Annotated[
        str | None, typer.Option(metavar="FILE", help="Append a record of each call.")
    ] = None,
    config: Annotated[
        str | None, typer.Option(metavar="FILE", help="TOML: upstreams, policies and limits.")
    ] = None,
    workers: Annotated[int | None, typer.Option(metavar="N", help="1 if left out.")] = None,
    host: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="127.0.0.1 if left out.")
    ] = None,
) -> None:
    """Give any client whole answers or a clear failure: point its base URL here."""
    with needs_extra("gateway"):
        from lastword.gateway.config import ConfigError, load
        from lastword.gateway.service import serve

        try:
            serve(
                load(
                    config,
                    upstream,
                    host=host,
                    port=port,
                    admin_port=admin_port,
                    workers=workers,
                    journal=journal,
                )
            )
        except ConfigError as error:
            fail(error)
