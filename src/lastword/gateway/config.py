"""The operator's settings, from a TOML file and the command line."""

import os
import re
from collections.abc import Sequence
from functools import cache
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, structs
from yarl import URL

from lastword.config import (
    ConfigError,
    Rules,
    policy_fields,
    read_toml,
    rules_from,
    unknown_key,
    with_fields,
)
from lastword.limits import LIMITS, MIB, Limits
from lastword.policy import Policy

__all__ = ["Config", "ConfigError", "SizeLimits", "Timeouts", "UpstreamConfig", "load"]

Count = Annotated[int, Meta(ge=1)]
Port = Annotated[int, Meta(ge=0, le=65535)]
Seconds = Annotated[float, Meta(gt=0, le=1e7)]
SecondsOrZero = Annotated[float, Meta(ge=0, le=1e7)]


class Table(Struct, frozen=True, forbid_unknown_fields=True):
    """A table of the file."""


class SizeLimits(Table, frozen=True):
    """What a worker refuses to hold."""

    body: Count = 128 * MIB
    """A generation's request, before and after decompression. Other routes are streamed."""
    values: Count = 1_000_000
    """The JSON values in it."""
    in_flight: Count = 256 * MIB
    """All the requests, and the answers that are held back."""
    event: Count = LIMITS.event
    held: Count = LIMITS.held
    response: Count = LIMITS.response
    text: Count = LIMITS.text
    open_calls: Count = 10_000

    @cache  # noqa: B019 - There is one for each config that was loaded.
    def of_a_response(self) -> Limits:
        return Limits(**{name: getattr(self, name) for name in Limits.__struct_fields__})


class Timeouts(Table, frozen=True):
    """In seconds."""

    connect: Seconds = 10.0
    silence: Seconds = 600.0
    """Without a byte from the upstream, or to or from the client. The SDKs wait as long, but our
    keep-alives stop their clock, so this one takes its place."""
    keep_alive: SecondsOrZero = 15.0
    drain_delay: SecondsOrZero = 0.0
    drain: SecondsOrZero = 600.0


class UpstreamConfig(Table, frozen=True):
    """Where the calls under one prefix go."""

    url: str | Annotated[list[str], Meta(min_length=1)]
    """Several are replicas: servers of the same models, which take the same keys."""
    prefix: str = "/"
    ca_file: str | None = None
    proxy: str | None = None
    policy: dict[str, Any] = {}

    @property
    def urls(self) -> list[str]:
        return [self.url] if isinstance(self.url, str) else list(dict.fromkeys(self.url))


class Config(Table, frozen=True):
    """All the settings. Once loaded, its policies and rules are checked and hold their secrets."""

    upstreams: list[UpstreamConfig] = []
    host: Annotated[str, Meta(min_length=1)] = "127.0.0.1"
    port: Port = 8787
    admin_host: Annotated[str, Meta(min_length=1)] | None = None
    admin_port: Port | None = None
    workers: Annotated[int, Meta(ge=1, le=256)] = 1
    journal: str | None = None
    limits: SizeLimits = SizeLimits()
    timeouts: Timeouts = Timeouts()
    policy: dict[str, Any] = {}
    """What every upstream's own policy starts from."""
    rules: Any = Rules()

    def policy_of(self, upstream: UpstreamConfig) -> Policy:
        return with_fields(Policy(journal=self.journal), self.policy | upstream.policy)


def load(
    file: str | None = None,
    upstream: str | Sequence[str] | None = None,
    fallbacks: Sequence[dict[str, str]] = (),
    **options: Any,
) -> Config:
    """`options` override the file's top-level keys, except where they are None."""
    try:
        config = _from_table(read_toml(file)) if file else Config()
    except ConfigError as error:
        raise ConfigError(f"{file}: {error}") from None
    given = {key: value for key, value in options.items() if value is not None}
    for key, value in given.items():
        try:
            msgspec.convert({key: value}, Config)
        except msgspec.ValidationError as error:
            cause = str(error).partition(" - at ")[0]
            raise ConfigError(f"--{key.replace('_', '-')}: {cause}") from None
    if upstream:
        urls = [upstream] if isinstance(upstream, str) else upstream
        own = _fallbacks(fallbacks) if fallbacks else {}
        added = UpstreamConfig([_base_url(url, "--upstream") for url in urls], policy=own)
        if any(other.prefix.strip("/") == "" for other in config.upstreams):
            raise ConfigError(f"--upstream: {file} already has an upstream for the prefix /")
        given["upstreams"] = [*config.upstreams, added]
    elif fallbacks:
        raise ConfigError("--fallback needs --upstream; in a file, set fallbacks in a policy")
    config = structs.replace(config, **given)
    if not config.upstreams:
        raise ConfigError("name an upstream: --upstream URL, or [[upstreams]] in --config FILE")
    return config


def _fallbacks(tables: Sequence[dict[str, str]]) -> dict[str, Any]:
    try:
        return policy_fields({"fallbacks": list(tables)}, "")
    except ConfigError as error:
        place, _, cause = str(error).partition(": ")
        option = "--fallback-key-env" if place.endswith("env") else "--fallback"
        raise ConfigError(f"{option}: {cause}") from None


def _from_table(table: dict[str, Any]) -> Config:
    try:
        config = msgspec.convert(table, Config)
    except msgspec.ValidationError as error:
        raise ConfigError(_reworded(str(error))) from None
    policy, upstreams = policy_fields(config.policy, "policy"), dict[str, UpstreamConfig]()
    for index, upstream in enumerate(config.upstreams):
        place, prefix = f"upstreams[{index}]", upstream.prefix.rstrip("/")
        if not re.fullmatch(r"(/(?!\.\.?(/|$))[A-Za-z0-9._~-]+)*", prefix):
            raise ConfigError(f"{place}.prefix: must be a path such as /openai, not {prefix!r}")
        if prefix in upstreams:
            raise ConfigError(f"{place}.prefix: an earlier upstream has {upstream.prefix} too")
        upstreams[prefix] = structs.replace(
            upstream,
            url=[_base_url(url, f"{place}.url") for url in upstream.urls],
            proxy=None if upstream.proxy is None else _url(upstream.proxy, f"{place}.proxy"),
            policy=policy_fields(upstream.policy, f"{place}.policy"),
        )
    rules = rules_from(table.get("rules", []))
    return structs.replace(config, policy=policy, rules=rules, upstreams=[*upstreams.values()])


_TABLES: dict[str, type[Table]] = {
    "": Config,
    "limits": SizeLimits,
    "timeouts": Timeouts,
    "upstreams": UpstreamConfig,
}


def _reworded(message: str) -> str:
    """msgspec's message with the place first, and the likely key in place of an unknown one."""
    cause, _, place = message.partition(" - at `$.")
    place = place.rstrip("`")
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", cause, re.DOTALL):
        cause = unknown_key(unknown[1], _TABLES[place.partition("[")[0]].__struct_fields__)
    elif missing := re.fullmatch(r"Object missing required field `(.*)`", cause):
        cause = f"the key {missing[1]} is missing"
    return f"{place}: {cause}" if place else cause


def _url(text: str, place: str) -> str:
    """With each `${NAME}` read from the environment. No error repeats it: it may hold a secret."""

    def variable(found: re.Match[str]) -> str:
        if found[1] not in os.environ:
            raise ConfigError(f"{place}: the environment variable {found[1]} is not set")
        return os.environ[found[1]]

    text = re.sub(r"\$\{(\w+)\}", variable, text)
    try:
        url = URL(text)
        if url.scheme in ("http", "https") and url.host and url.port and " " not in url.host:
            return text
    except ValueError:
        pass
    raise ConfigError(f"{place}: must be a URL such as https://api.openai.com or http://host:8080")


def _base_url(text: str, place: str) -> str:
    url = URL(text := _url(text, place))
    if url.raw_user or url.raw_password or url.raw_query_string or url.raw_fragment:
        raise ConfigError(f"{place}: must have no credentials or query; clients send their own")
    return text
