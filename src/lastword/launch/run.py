"""One run from start to end: the environment, the gateway if it is needed, and the command."""

import json
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from lastword.config import ConfigError, load, read_toml
from lastword.launch import interpreter
from lastword.launch.child import run_to_its_end
from lastword.launch.hook import Settings
from lastword.launch.private_gateway import PrivateGateway
from lastword.launch.redirects import Redirect, Skipped, redirects
from lastword.launch.tally import counts_in, summary
from lastword.telemetry import journal_writer

_GATEWAY_PACKAGES = ("aiohttp", "prometheus_client")
_FOR_THE_PRIVATE_GATEWAY = ("policy", "rules", "limits", "timeouts")
_NOT_FOUND, _NOT_RUNNABLE = 127, 126  # As shells have them.


class Options(NamedTuple):
    config: str | None = None
    journal: str | None = None
    observe: bool = False
    only_gateway: bool = False


def run(command: Sequence[str], options: Options, say: Callable[[str], None]) -> int:
    """Returns the command's status, as `run_to_its_end` does. Raises ConfigError."""
    options = _checked(options)
    with TemporaryDirectory(prefix="lastword-", ignore_cleanup_errors=True) as folder:
        with ExitStack() as stack:
            gateway = None
            if options.only_gateway or not interpreter.guards_itself(command):
                gateway = _start_gateway(command, options, folder, say)
            if gateway:
                stack.callback(gateway.stop)
            variables = gateway.variables if gateway else {}
            environment = {**os.environ, **variables}
            if not options.only_gateway:
                environment |= _hook_variables(options, folder, variables)
            try:
                helpers = [gateway.pid] if gateway else []
                status = run_to_its_end(command, environment, folder, helpers)
            except OSError as error:
                say(f"lastword: cannot run {command[0]}: {_why_not(command[0], error)}")
                return _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_RUNNABLE
        for line in summary(counts_in(folder)):
            say(line)
    return status


def _why_not(program: str, error: OSError) -> str | None:
    if program.endswith(".py") and os.path.isfile(program):
        return f"it is a script. Try: lastword run -- python {program}"
    return error.strerror


def _checked(options: Options) -> Options:
    """With absolute paths, since the command may change its working directory."""
    journal = options.journal
    if options.config:
        policy = load(options.config).policy
        journal = journal or (os.fspath(policy.journal) if policy.journal else None)
        if not os.path.isfile(options.config):
            raise ConfigError(f"{options.config}: must be a file that each process can read again")
    if journal:
        try:
            journal_writer.check(journal)
        except OSError as error:
            raise ConfigError(f"cannot write the journal {journal}: {error.strerror}") from None
    return options._replace(
        config=options.config and os.path.abspath(options.config),
        journal=journal and os.path.abspath(journal),
    )


def _hook_variables(options: Options, folder: str, changed: dict[str, str]) -> dict[str, str]:
    settings = Settings(
        folder=folder,
        config=options.config,
        observe=options.observe,
        journal=options.journal,
        variables={name: (os.environ.get(name), value) for name, value in changed.items()},
        python=sys.implementation.cache_tag,
        packages=interpreter.package_folders(),
    )
    path = filter(None, (interpreter.BOOT, os.environ.get("PYTHONPATH")))
    return {"LASTWORD_RUN": json.dumps(settings), "PYTHONPATH": os.pathsep.join(path)}


def _start_gateway(
    command: Sequence[str], options: Options, folder: str, say: Callable[[str], None]
) -> PrivateGateway | None:
    if not all(map(find_spec, _GATEWAY_PACKAGES)):
        advice = 'In the checkout, run: pip install ".[gateway]"'
        if options.only_gateway:
            raise ConfigError(f"the gateway is not installed. {advice}")
        say(f"lastword: without the gateway, only Python processes are guarded. {advice}")
        return None
    found = list(redirects(os.environ, Path(), command))
    for each in found:
        if isinstance(each, Skipped):
            say(f"lastword: {each.variable} is not sent through the gateway: {each.why}.")
    table = read_toml(options.config) if options.config else {}
    settings: dict[str, Any] = {key: table[key] for key in _FOR_THE_PRIVATE_GATEWAY if key in table}
    policy = settings.setdefault("policy", {})
    policy.update(journal=options.journal, observe=options.observe or policy.get("observe"))
    return PrivateGateway([each for each in found if isinstance(each, Redirect)], settings, folder)
