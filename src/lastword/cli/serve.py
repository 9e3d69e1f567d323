"""`lastword serve`."""

from functools import partial
from typing import Annotated

import typer

from lastword.cli.output import fail, needs_extra


def command(
    upstream: Annotated[
        list[str] | None,
        typer.Option(
            metavar="URL",
            help="Where calls go; each request's path is added to it. Repeat it for replicas.",
        ),
    ] = None,
    fallback: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="Another server of the same API, as an SDK's base URL."),
    ] = None,
    fallback_key_env: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="The environment variable that holds its key."),
    ] = None,
    fallback_model: Annotated[
        list[str] | None, typer.Option(metavar="MODEL", help="The model to ask it for.")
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
        str | None,
        typer.Option(
            metavar="FILE", help="TOML: upstreams, policies and limits. SIGHUP reloads it."
        ),
    ] = None,
    workers: Annotated[int | None, typer.Option(metavar="N", help="1 if left out.")] = None,
    host: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="127.0.0.1 if left out.")
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Check the settings and exit, without listening.")
    ] = False,
) -> None:
    """Give any client whole answers or a clear failure: point its base URL here."""
    columns = {"url": fallback or [], "api_key_env": fallback_key_env, "model": fallback_model}
    given = {key: values for key, values in columns.items() if values}
    if any(len(values) != len(fallback or ()) for values in given.values()):
        fail("give --fallback-key-env and --fallback-model once for each --fallback, or not at all")
    fallbacks = [dict(zip(given, row, strict=True)) for row in zip(*given.values(), strict=True)]
    with needs_extra("gateway"):
        from lastword.config import ConfigError
        from lastword.gateway import reloading, service
        from lastword.gateway.config import load

        options = {"host": host, "port": port, "admin_port": admin_port, "workers": workers}
        settings = partial(load, config, upstream, fallbacks, journal=journal, **options)
        try:
            if check:
                reloading.check(settings())
                print("The settings are valid.")
            else:
                service.serve(settings)
        except ConfigError as error:
            fail(error)
