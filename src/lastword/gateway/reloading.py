"""Checks a config before it is used: at the start, for `--check`, and on SIGHUP."""

from collections.abc import Callable

from msgspec import structs

from lastword.config import ConfigError
from lastword.gateway.calllog import CallLog
from lastword.gateway.config import Config
from lastword.gateway.routes import Routes
from lastword.telemetry import journal_writer

_FIXED_AT_START = ("host", "port", "admin_host", "admin_port", "workers")


def check(config: Config) -> Config:
    """Raises ConfigError for the files that it names: authorities to read, and journals."""
    journals = [upstream.policy.journal for upstream in Routes(config).upstreams]
    for path in filter(None, [*journals, *(rule.fields.get("journal") for rule in config.rules)]):
        # A journal that fails never fails a call, so this is the only time that anyone would look.
        try:
            journal_writer.check(path)
        except OSError as error:
            raise ConfigError(f"cannot write the journal {path}: {error.strerror}") from None
    return config


def reloaded(first: Config, load: Callable[[], Config], log: CallLog) -> Config | None:
    """The config for the calls to come; None if it is wrong, and so the old one stays."""
    try:
        new = check(load())
    except ConfigError as error:
        log.say(f"Not reloaded, so the old config stays: {error}", "error")
        return None
    if kept := [key for key in _FIXED_AT_START if getattr(new, key) != getattr(first, key)]:
        log.say(f"Only a restart changes {', '.join(kept)}.", "warning")
    return structs.replace(new, **{key: getattr(first, key) for key in kept})
