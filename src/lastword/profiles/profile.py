"""The things that can differ between two servers of one API, and how a row says where."""

import re
from typing import NamedTuple


class Target(NamedTuple):
    """Whom a request is for, and who sends it."""

    host: str = ""
    path: str = ""
    model: str = ""
    agent: str = ""
    """The User-Agent header, which names the SDK."""


class Profile(NamedTuple):
    """How to treat one target. The defaults suit a server that nothing is known about."""

    honours_prefill: bool | None = None
    """Whether the model goes on from a last assistant turn. None: only a probe can tell."""
    prefill_flag: str | None = None
    """The field that marks such a turn, where the host wants one."""
    rejects_unknown_fields: bool = False
    takes_cap: bool = True
    needs_new_cap_field: bool = False
    """The cap is `max_completion_tokens`, and `max_tokens` is rejected or deprecated."""
    least_cap: int = 0
    takes_text_after_result: bool | None = None
    """Whether the user may speak straight after a tool's result. None: as the API usually does."""
    needs_reasoning_with_tools: bool = False
    """Where tools are offered, every assistant turn must have a reasoning field."""
    signs_thinking: bool = False
    """Its thinking can be sent back only with a signature, on an API where not all models sign."""
    binds_thinking: bool = False
    """Its thinking can be sent back only after the very thinking that it followed."""
    caches_when_marked: bool = False
    """It caches a prompt only up to a mark, and is known to take one."""
    is_from_sdk: bool = False
    """A library for models sends it, so it is no request to the application's own service."""
    sdk_path_prefix: str = ""
    """What its own SDK puts between a base URL and the endpoint, and OpenAI's does not."""

    def updated(self, other: "Profile") -> "Profile":
        """A copy with each field that `other` does not leave at its default."""
        defaults = self._field_defaults
        return self._replace(**{k: v for k, v in other._asdict().items() if v != defaults[k]})


class Quirk(NamedTuple):
    """One row of the table. It applies to a target that meets all of its conditions."""

    sets: Profile
    hosts: tuple[str, ...] = ()
    """Domains, with their subdomains."""
    path: str = ""
    """This and the next two are regular expressions, searched for in any letter case."""
    model: str = ""
    agent: str = ""

    def matches(self, target: Target) -> bool:
        patterns = (self.path, target.path), (self.model, target.model), (self.agent, target.agent)
        return (not self.hosts or is_within(target.host, self.hosts)) and all(
            re.search(pattern, text, re.IGNORECASE) for pattern, text in patterns
        )


def is_within(host: str, domains: tuple[str, ...]) -> bool:
    return f".{host}".endswith(tuple(f".{domain}" for domain in domains))
