"""`install`: one switch that guards every generation that the process sends."""

import os
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

from msgspec import structs

from lastword.dialects.guessing import may_be_applications_own
from lastword.dialects.request import Request, Route
from lastword.drivers import signing
from lastword.drivers.context import overrides
from lastword.guarding import call_sites, libraries
from lastword.policy import Policy, PolicyFields

if TYPE_CHECKING:
    from lastword.drivers.intercept import Guard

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


def _find_guard(route: Route) -> "Guard | None":
    from lastword.drivers.intercept import Guard

    site, everything, litellm = call_sites.current(), _everything, _litellm
    by_litellm = "litellm" in site.packages or "litellm" in route.headers.get("user-agent", "")
    sdk = "litellm" if by_litellm else None
    policy, rules = everything or (None, ())
    if by_litellm and litellm:
        policy = litellm
    label = site.label if everything else None
    return Guard(policy, sdk, adapt=partial(_adapted, rules, label)) if policy else None


def _adapted(rules: Any, site: str | None, policy: Policy, request: Request) -> Policy:
    # Nobody has said that this client talks to a model, so the response has to show it.
    if may_be_applications_own(request) and not request.is_from_sdk:
        request.by_body_only = True
    if site and policy.label is None:
        policy = structs.replace(policy, label=site)
    label = (overrides.get() or {}).get("label")
    adapted: Policy = rules.apply(policy, request, label) if rules else policy
    return adapted
