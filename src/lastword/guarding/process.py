"""`install`: one switch that guards every generation that the process sends."""

import os
from typing import Any, Unpack

from lastword.drivers import signing
from lastword.guarding import libraries
from lastword.policy import Policy, PolicyFields

_everything: tuple[Policy, Any] | None = None
"""The policy and the config file's rules, while `install` is in force."""
_litellm: Policy | None = None


def install(
    policy: Policy | None = None,
    *,
    config: str | os.PathLike[str] | None = None,
    **fields: Unpack[PolicyFields],
) -> None:
    """Guards every generation sent through httpx, httpx2, requests, aiohttp or botocore.

    It covers clients that exist already, and imports none of those libraries. A second call only
    changes the policy. A client that `guard` returned keeps its own. `config` is a TOML file; a
    `policy` replaces its policy table, and fields are laid over either.
    """
    global _everything
    earlier, rules = _everything or (None, ())
    if config is not None:
        from lastword.config import load

        earlier, rules = load(config)
    chosen = chosen_policy(policy, earlier, fields)
    libraries.wrap_all(_find_guard)
    _everything = chosen, rules


def uninstall() -> None:
    """Undoes `install` and `guard_litellm`. Calls that have begun end under their guard."""
    global _everything, _litellm
    _everything = _litellm = None
    libraries.unwrap_all()
    signing.forget()


def guard_litellm(policy: Policy | None = None, **fields: Unpack[PolicyFields]) -> None:
    """`install`, for LiteLLM's calls alone. A second call changes the policy."""
    global _litellm
    chosen = chosen_policy(policy, _litellm, fields)
    libraries.wrap_all(_find_guard)
    _litellm = chosen


def chosen_policy(policy: Policy | None, earlier: Policy | None, fields: PolicyFields) -> Policy:
    if policy is not None and not isinstance(policy, Policy):
        raise TypeError(f"policy must be a lastword.Policy, not {type(policy).__name__}.")
    return (policy or earlier or Policy()).replace(**fields)


def _find_guard(route: Any) -> Any:
    from lastword.guarding.process_guard import guard_for  # Not before it is needed: it is slow.

    return guard_for(route, _everything, _litellm)
