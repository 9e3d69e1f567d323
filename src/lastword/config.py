"""The TOML file that `install`, `lastword run` and the gateway share: a policy, and rules."""

import os
import tomllib
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from lastword.dialects.request import Request
from lastword.policy import Fallback, Policy

# The others are Python objects.
POLICY_KEYS = (
    *(key for key in Policy.__struct_fields__ if key not in ("shrink", "on_ending", "resume")),
    "observe",
)
SHARED_KEYS = ("policy", "rules", "journal")
GATEWAY_KEYS = (
    "upstreams",
    "host",
    "port",
    "admin_host",
    "admin_port",
    "workers",
    "limits",
    "timeouts",
)
"""Only the gateway reads these."""

_RULE_KEYS = ("host", "model", "cap", "label", "policy")
_FALLBACK_KEYS = ("url", "api_key_env", "model")
_KEPT_WHEN_OBSERVING = ("label", "journal", "reasons", "on_ending")
_LARGEST_FILE = 4 * 2**20
_ANY_CAP = 10**15


class ConfigError(ValueError):
    """A setting is wrong. The message has the place and the cause."""


class Rule(NamedTuple):
    """Policy fields for the calls that meet all of its conditions."""

    fields: Mapping[str, Any]
    hosts: tuple[str, ...] = ()
    """These three are shell patterns, of which any one may match."""
    models: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    caps: range | None = None

    def matches(self, request: Request, label: str | None) -> bool:
        route = request.route
        return (
            (not self.labels or _fits(self.labels, label))
            and (not self.models or _fits(self.models, request.model))
            and (not self.hosts or _fits(self.hosts, route.host, route.upstream.split("/")[-1]))
            and (self.caps is None or (request.cap is not None and request.cap in self.caps))
        )


class Rules(tuple[Rule, ...]):
    """A file's rules, in order."""

    def apply(self, policy: Policy, request: Request, label: str | None = None) -> Policy:
        """The policy for one call. Every rule that matches applies, and a later one wins.

        `label` is the call's, if that is not the policy's.
        """
        fields: dict[str, Any] = {}
        for rule in self:
            if rule.matches(request, label or policy.label):
                fields.update(rule.fields)
        return with_fields(policy, fields) if fields else policy


class Config(NamedTuple):
    """What a process takes from the file."""

    policy: Policy
    rules: Rules = Rules()


def load(file: str | os.PathLike[str]) -> Config:
    try:
        table = read_toml(file)
        _check_keys(table, (*SHARED_KEYS, *GATEWAY_KEYS), "")
        journal = policy_fields({key: table[key] for key in table.keys() & {"journal"}}, "")
        fields = journal | policy_fields(table.get("policy", {}), "policy")
        return Config(with_fields(Policy(), fields), rules_from(table.get("rules", [])))
    except ConfigError as error:
        raise ConfigError(f"{os.fspath(file)}: {error}") from None


def read_toml(file: str | os.PathLike[str]) -> dict[str, Any]:
    try:
        with open(file, encoding="utf-8-sig") as opened:
            text = opened.read(_LARGEST_FILE + 1)
        if len(text) > _LARGEST_FILE:
            raise ConfigError("larger than 4 MiB, so it cannot be a config file")
        # With the last line ended, an error in it is reported with its number.
        return tomllib.loads(text + "\n")
    except OSError as error:
        raise ConfigError(f"cannot read it: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise ConfigError(f"byte {error.start} is not UTF-8; save the file as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"not TOML: {error}") from None
    except RecursionError:
        raise ConfigError("nested too deeply") from None


def with_fields(policy: Policy, fields: Mapping[str, Any]) -> Policy:
    """A copy with a policy table's fields. One that observes stays so, and repairs nothing."""
    changes = dict(fields)
    if changes.pop("observe", False) or policy.observing:
        kept = {key: changes.get(key, getattr(policy, key)) for key in _KEPT_WHEN_OBSERVING}
        return Policy.observe(**kept)
    return policy.replace(**changes)


def policy_fields(table: Any, place: str) -> dict[str, Any]:
    """Checks a policy table, and returns its values as `with_fields` takes them."""
    _check_keys(table, POLICY_KEYS, place)
    fields = dict(table)
    if "fallbacks" in fields:
        entries = _tables(fields["fallbacks"], f"{place}.fallbacks")
        fields["fallbacks"] = [_fallback(entry, at) for at, entry in entries]
    if not isinstance(observe := fields.get("observe", False), bool):
        raise _wrong(place, f"observe must be true or false, not {observe!r}")
    try:
        Policy(**{key: value for key, value in fields.items() if key != "observe"})
    except ValueError as error:
        raise _wrong(place, str(error)) from None
    return fields


def rules_from(tables: Any) -> Rules:
    return Rules(_rule(table, place) for place, table in _tables(tables, "rules"))


def unknown_key(key: str, known: Collection[str]) -> str:
    if key in POLICY_KEYS and "policy" in known:
        return f"unknown key {key!r}; it belongs in a policy table"
    near = get_close_matches(key, known, 1)
    hint = f"did you mean {near[0]}?" if near else f"the keys are {', '.join(known)}"
    return f"unknown key {key!r}; {hint}"


def _rule(table: Any, place: str) -> Rule:
    _check_keys(table, _RULE_KEYS, place)
    if "policy" not in table:
        raise _wrong(place, "the key policy is missing")
    fields = policy_fields(table["policy"], f"{place}.policy")
    if fields.get("observe") is False:
        raise _wrong(f"{place}.policy", "a rule can turn observe on, but not off")
    hosts, models, labels = (_patterns(table, key, place) for key in ("host", "model", "label"))
    if any("/" in host for host in hosts):
        raise _wrong(f"{place}.host", "must be a host such as api.openai.com, not a URL")
    caps = _caps(table["cap"], f"{place}.cap") if "cap" in table else None
    return Rule(fields, tuple(host.lower() for host in hosts), models, labels, caps)


def _patterns(table: dict[str, Any], key: str, place: str) -> tuple[str, ...]:
    given = table.get(key, ())
    patterns = tuple(given) if isinstance(given, list | tuple) else (given,)
    if key in table and not (patterns and all(isinstance(each, str) for each in patterns)):
        raise _wrong(f"{place}.{key}", "must be a string, or a list of one or more")
    return patterns


def _caps(given: Any, place: str) -> range:
    bounds = given if isinstance(given, dict) else {"min": given, "max": given}
    _check_keys(bounds, ("min", "max"), place)
    least, most = bounds.get("min", 0), bounds.get("max", _ANY_CAP)
    if not (type(least) is type(most) is int and 0 <= least <= most):
        raise _wrong(place, "must be a whole number, or a range such as { min = 8, max = 64 }")
    return range(least, most + 1)


def _fallback(table: Any, place: str) -> Fallback:
    _check_keys(table, _FALLBACK_KEYS, place)
    key = None
    if "api_key_env" in table and not (key := os.environ.get(str(table["api_key_env"]))):
        # The name is not repeated: it may be the key itself, pasted by mistake.
        raise _wrong(f"{place}.api_key_env", "must name an environment variable that is set")
    try:
        return Fallback(table.get("url"), key, table.get("model"))
    except ValueError as error:
        raise _wrong(place, str(error)) from None


def _tables(value: Any, place: str) -> list[tuple[str, Any]]:
    if not isinstance(value, list):
        raise _wrong(place, f"must be a list of tables, each under [[{place}]]")
    return [(f"{place}[{index}]", table) for index, table in enumerate(value)]


def _check_keys(table: Any, known: Collection[str], place: str) -> None:
    if not isinstance(table, dict):
        raise _wrong(place, "must be a table")
    for key in table:
        if key not in known:
            raise _wrong(place, unknown_key(key, known))


def _wrong(place: str, cause: str) -> ConfigError:
    return ConfigError(f"{place}: {cause}" if place else cause)


def _fits(patterns: tuple[str, ...], *names: str | None) -> bool:
    return any(fnmatchcase(name, pattern) for name in names if name for pattern in patterns)
